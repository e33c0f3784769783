"""Looks, extractors, tuning and health, on made-up results whose right answers are known."""

import numpy as np
import pytest
from scipy import stats

from bench.experiment import health, verdicts
from bench.experiment.schedule import due
from tests.report import made

CLAIM = "cwgan beats wgan on fd"
LOW, HIGH = [1, 1.01, 0.99, 1.02, 0.98, 1, 1, 1], [2, 2.02, 1.98, 2.04, 1.96, 2, 2, 2]
NOISY = [1.5, 1.2, 1.7, 1.4, 1.45, 1.3, 1.5, 1.4]


def finding(folder, index=0):
    return verdicts.findings(made.experiment(folder))[index]


def waiting(folder):
    return sorted((r.job.label, r.seed) for r in due(made.experiment(folder)) if not r.is_settled)


def test_a_distance_is_judged_as_a_ratio_and_a_share_as_a_difference(tmp_path):
    claims = [
        CLAIM,
        "cwgan beats wgan on recall",
        "cwgan matches wgan on fd within 60%",
        "cwgan matches wgan on fd within 0.5",
    ]
    plan = made.ask(tmp_path, made.plan(["wgan", "cwgan"], claims=claims))
    made.finish(tmp_path, plan, "wgan", HIGH[:3], recall=[0.8, 0.81, 0.82])
    made.finish(tmp_path, plan, "cwgan", LOW[:3], recall=[0.1, 0.11, 0.12])
    found = verdicts.findings(made.experiment(tmp_path))
    assert [(f.verdict, f.comparisons[0].is_ratio) for f in found] == [
        ("holds", True),
        ("fails", False),
        ("holds", True),
        ("fails", False),
    ]
    assert found[0].comparisons[0].estimate == pytest.approx(stats.gmean(LOW[:3]) / stats.gmean(HIGH[:3]))
    assert np.prod(found[0].comparisons[0].interval) == pytest.approx(0.25)
    assert found[2].comparisons[0].band == pytest.approx((0.4, 1.6))


@pytest.mark.parametrize(
    ("other", "verdict"), [(LOW, "holds"), ([4, 4.04, 3.96], "depends on the extractor"), ([1, 2, 4], "undecided")]
)
def test_a_claim_needs_every_extractor(tmp_path, other, verdict):
    claims = [CLAIM, "cwgan beats wgan on mse"]
    plan = made.ask(tmp_path, made.plan(["wgan", "cwgan"], claims=claims, extractors=["pixels", "dinov2"]))
    made.finish(tmp_path, plan, "wgan", HIGH[:3], mse=HIGH)
    made.finish(tmp_path, plan, "cwgan", {"pixels": LOW[:3], "dinov2": other}, mse=LOW)
    assert (finding(tmp_path).verdict, len(finding(tmp_path).comparisons)) == (verdict, 2)
    assert [(c.extractor, c.verdict) for c in finding(tmp_path, 1).comparisons] == [(None, "holds")]


def test_seeds_go_only_to_rows_in_undecided_claims(tmp_path):
    claims, rows = [CLAIM, "gmgan beats wgan on fd"], ["wgan", "cwgan", "gmgan", "full_ensemble"]
    plan = made.ask(tmp_path, made.plan(rows, claims=claims, seeds=range(8), looks=(3, 5, 8)))
    assert waiting(tmp_path) == sorted((row, seed) for row in rows for seed in range(3))
    for row, values in zip(rows, (HIGH, LOW, NOISY, LOW), strict=True):
        made.finish(tmp_path, plan, row, values[:3])
    first = finding(tmp_path).comparisons
    assert (finding(tmp_path).verdict, finding(tmp_path, 1).verdict) == ("holds", "undecided")
    assert waiting(tmp_path) == [("gmgan", 3), ("gmgan", 4), ("wgan", 3), ("wgan", 4)]

    made.finish(tmp_path, plan, "wgan", HIGH[:5])
    made.finish(tmp_path, plan, "gmgan", NOISY[:4])  # enough to decide, but no look is planned at four
    assert (finding(tmp_path, 1).verdict, finding(tmp_path, 1).seeds) == ("undecided", (3, 3))
    made.finish(tmp_path, plan, "gmgan", NOISY[:5])
    assert (finding(tmp_path, 1).verdict, finding(tmp_path, 1).seeds, waiting(tmp_path)) == ("holds", (5, 5), [])
    assert finding(tmp_path).comparisons == first  # a decided claim is not looked at again
    assert verdicts.error_rates(claims=2, points=1, looks=3) == pytest.approx([0.005, 0.01, 0.01])


def test_best_passes_over_an_earlier_row_and_never_reports_the_seed_that_chose(tmp_path):
    rows = [f"regularized_ensemble(lam={lam})" for lam in (0.1, 0.2, 0.3)]
    earlier = made.ask(tmp_path, made.plan(["wgan", *rows[:2]], seeds=[0, 1]))
    made.finish(tmp_path, earlier, rows[0], [1], seeds=[1])
    made.finish(tmp_path, earlier, rows[1], [1, 1])
    claims = ["regularized_ensemble(lam=best) beats wgan on fd"]
    plan = made.ask(tmp_path, made.plan(["wgan", *rows[1:]], claims=claims, seeds=[1, 2], selection_seeds=(0,)))
    made.finish(tmp_path, plan, rows[2], [5], seeds=[0])
    assert (finding(tmp_path).left.label, [result.seed for result in finding(tmp_path).left.results]) == (
        rows[1],
        [1, 2],
    )


def test_a_diverged_seed_blocks_a_verdict_and_further_seeds(tmp_path):
    plan = made.ask(tmp_path, made.plan(["wgan", "cwgan"], claims=[CLAIM], seeds=range(5), looks=(3, 5)))
    made.finish(tmp_path, plan, "wgan", HIGH[:3])
    made.finish(tmp_path, plan, "cwgan", LOW[:2])
    made.diverge(tmp_path, plan, "cwgan", 2)
    assert (finding(tmp_path).verdict, finding(tmp_path).remark, waiting(tmp_path)) == (
        "undecided",
        "a seed diverged",
        [],
    )


def test_tuning_waits_for_every_trial_and_a_diverged_one_loses(tmp_path):
    tune = {"train.lr": [1e-4, 1e-3, 1e-2]}
    plan = made.ask(tmp_path, made.plan([made.row("wgan", tune=tune)], tune=tune, selection_seeds=(100, 101)))
    made.finish(tmp_path, plan, "wgan", [5, 5], seeds=[100, 101], values={"train.lr": 1e-4})
    made.finish(tmp_path, plan, "wgan", [3, 4], seeds=[100, 101], values={"train.lr": 1e-3})
    made.finish(tmp_path, plan, "wgan", [1], seeds=[100], values={"train.lr": 1e-2})
    assert waiting(tmp_path) == [("wgan", 101)]
    made.diverge(tmp_path, plan, "wgan", 101, values={"train.lr": 1e-2})
    (tuning,) = made.experiment(tmp_path).tunings
    assert (tuning.winner.values, tuning.edges, waiting(tmp_path)) == (
        {"train.lr": 1e-3},
        [],
        [("wgan", s) for s in range(3)],
    )
    made.finish(tmp_path, plan, "wgan", [2, 2], seeds=[100, 101], values={"train.lr": 1e-4})
    assert made.experiment(tmp_path).tunings[0].edges == ["train.lr"]


def test_the_best_lambda_is_chosen_on_other_seeds(tmp_path):
    rows = [f"regularized_ensemble(lam={lam})" for lam in (0.1, 0.2, 0.3)]
    claims = ["regularized_ensemble(lam=best) beats wgan on fd"]
    plan = made.ask(tmp_path, made.plan(["wgan", *rows], claims=claims, selection_seeds=(100,)))
    assert [label for label, seed in waiting(tmp_path) if seed == 100] == rows
    for row, reported in zip(["wgan", *rows], (HIGH, LOW, [3, 3.03, 2.97], LOW), strict=True):
        made.finish(tmp_path, plan, row, reported[:3])
    assert finding(tmp_path).remark == "waits for its trials"
    for row, score in zip(rows, (9, 2, 8), strict=True):
        made.finish(tmp_path, plan, row, [score], seeds=[100])
    assert (finding(tmp_path).left.label, finding(tmp_path).verdict) == (rows[1], "fails")


def test_a_sweeps_claims_share_one_correction(tmp_path):
    points = [{"train.lr": lr} for lr in (1e-4, 1e-3)]
    rows = [made.row(name, point=point) for point in points for name in ("wgan", "cwgan")]
    plan = made.ask(tmp_path, made.plan(rows, claims=[CLAIM], sweep={"train.lr": [1e-4, 1e-3]}))
    for point, values in zip(points, ((HIGH, LOW), (LOW, HIGH)), strict=True):
        for name, own in zip(("wgan", "cwgan"), values, strict=True):
            made.finish(tmp_path, plan, name, own[:3], point=point)
    assert [f.verdict for f in verdicts.findings(made.experiment(tmp_path))] == ["holds", "fails"]
    assert verdicts.strictest_error_rate(made.experiment(tmp_path)) == 0.025


def falling(step):
    """A model that is at 2 after two thirds of 60 steps, and has nearly levelled off at 1 by step 57."""
    return np.interp(step, [0, 40, 57, 60], [9, 2, 1.01, 1])


@pytest.mark.parametrize("points", [1, 3, 20])
@pytest.mark.parametrize(
    ("distance", "diversity", "marks"),
    [
        (lambda step: 9 if step == 0 else 1, 1, []),  # it converged before the first evaluation
        (falling, 1, ["still improving"]),
        (lambda step: 1.02 if step < 60 else 1, 1, ["never improved"]),
        (lambda step: 9 if step == 0 else 0.7 if step < 60 else 1, 1, ["got worse"]),
        (lambda step: 9 if step == 0 else 0.9 if step < 60 else 1, 1, []),  # a GAN's distance wanders
        (lambda step: 0.7 if step < 60 else 1, 1, ["never improved"]),
        (lambda step: 9 if step == 0 else 1, 0.02, ["collapsed"]),
    ],
)
def test_health_marks_rows_and_verdicts_however_often_they_were_measured(tmp_path, points, distance, diversity, marks):
    rows = [made.row(name, steps=60) for name in ("wgan", "cwgan")]
    plan = made.ask(tmp_path, made.plan(rows, claims=[CLAIM], evaluation={"points": points}))
    made.finish(tmp_path, plan, "wgan", HIGH[:3])
    made.finish(tmp_path, plan, "cwgan", LOW[:3], curve=distance, diversity=[1, diversity, 1])
    assert list(map(health.marks, made.experiment(tmp_path).models)) == [[], marks]
    assert [(row.label, mark) for row, mark in finding(tmp_path).marks] == [("cwgan", mark) for mark in marks]


def test_a_cell_that_lacks_the_health_steps_is_read_from_its_curve(tmp_path):
    plan = made.ask(tmp_path, made.plan([made.row(name, steps=60) for name in ("wgan", "cwgan")]))
    made.finish(tmp_path, plan, "wgan", HIGH[:3], curve=[1.15, 1])  # so 1.1 after two thirds
    made.finish(tmp_path, plan, "cwgan", HIGH[:3], curve=[1.2, 1])
    assert list(map(health.marks, made.experiment(tmp_path).models)) == [[], ["still improving"]]
