"""Tuning's rungs, on made-up results."""

import pytest

import bench as api
from bench.experiment import verdicts
from bench.experiment.schedule import due
from bench.spec.rungs import rungs_for, samples_at, share_of
from tests.helpers import bench, report_of
from tests.report import made

RUNGS = (0.25, 0.5)
TERMS = {"selection_seeds": (9,), "extra_seeds": (10009, 20009), "rungs": RUNGS}
TUNE = {"train.lr": list(range(1, 10))}
EARLY = dict(zip(TUNE["train.lr"], [9, 4, 8, 1, 7, 2, 6, 3, 5], strict=True))  # 4, 6, 8 and 2 lead


def ask(folder, labels=("wgan",)):
    rows = [made.row(label, tune=TUNE, steps=100) for label in labels]
    return made.ask(folder, made.plan(rows, tune=TUNE, seeds=[0], **TERMS))


def finish(folder, plan, share, distances, seed=9, label="wgan"):
    for rate, distance in distances.items():
        made.finish(folder, plan, label, [distance], seeds=[seed], values={"train.lr": rate}, share=share)


def waiting(folder):
    """Return the rate, seed and steps of each job that is due and not done."""
    jobs = [result.job for result in due(made.experiment(folder)) if not result.is_settled]
    return sorted((job.cell.train.lr, job.cell.seed, job.steps) for job in jobs)


def to_step(step, *rates, seed=9):
    return [(rate, seed, step) for rate in rates]


def to_the_finalists(folder, plan, label="wgan"):
    """Leave the rates 2 and 8 to be trained to the budget."""
    finish(folder, plan, 0.25, EARLY, label=label)
    finish(folder, plan, 0.5, {2: 0.5, 4: 0.9, 6: 0.8, 8: 0.6}, label=label)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (2, [(1, 2)]),
        (3, [(0.5, 3), (1, 2)]),
        (5, [(0.5, 5), (1, 2)]),
        (6, [(0.25, 6), (0.5, 3), (1, 2)]),
        (9, [(0.25, 9), (0.5, 4), (1, 2)]),
        (27, [(0.25, 27), (0.5, 13), (1, 6)]),
    ],
)
def test_each_rung_halves_the_grid_and_a_small_one_skips_the_earliest(settings, expected):
    assert list(rungs_for(settings, RUNGS)) == expected
    assert list(rungs_for(settings, ())) == [(1, settings)]


def test_steps_and_samples_at_a_rung():
    assert [share_of(100, 0.07), share_of(10, 0.25), share_of(1, 0.25)] == [7, 3, 1]
    assert [samples_at(0.25, samples) for samples in (60, 1000, 10_000)] == [60, 500, 2500]


def test_the_better_half_goes_on_once_the_whole_rung_has_ended(tmp_path):
    plan = ask(tmp_path)
    assert waiting(tmp_path) == to_step(25, *range(1, 10))
    finish(tmp_path, plan, 0.25, {rate: EARLY[rate] for rate in range(1, 9)})
    assert waiting(tmp_path) == to_step(25, 9)
    finish(tmp_path, plan, 0.25, {9: 5})
    assert waiting(tmp_path) == to_step(50, 2, 4, 6, 8)
    finish(tmp_path, plan, 0.5, {2: 0.5, 4: 0.9, 6: 0.8, 8: 0.6})
    assert waiting(tmp_path) == to_step(100, 2, 8)
    assert report_of(tmp_path)[0]["tuning"][0]["winner"] is None
    finish(tmp_path, plan, 1, {2: 0.4, 8: 0.2})
    assert waiting(tmp_path) == to_step(100, 8, seed=0)


def test_a_dropped_setting_neither_wins_nor_ties_whatever_its_scores(tmp_path):
    plan = ask(tmp_path)
    to_the_finalists(tmp_path, plan)
    finish(tmp_path, plan, 1, {2: 40, 8: 20, 1: 0.01})  # both finalists got worse, and another run trained the first
    (tuning,) = report_of(tmp_path)[0]["tuning"]
    assert (tuning["winner"], tuning["near_ties"], tuning["cost_in_budgets"]) == ({"train.lr": 8}, [], 4.25)
    assert [trial["dropped_at_step"] for trial in tuning["trials"]] == [25, None, 25, 50, 25, 50, 25, None, 25]
    assert [trial["scores"] for trial in tuning["trials"]] == [[], [40], [], [], [], [], [], [20], []]
    assert tuning["trials"][3]["rungs"] == [
        {"share": 0.25, "step": 25, "scores": [1]},
        {"share": 0.5, "step": 50, "scores": [0.9]},
    ]

    lines = bench("report", tmp_path, "--format", "md").out.splitlines()
    table = [[entry.strip() for entry in line.split("|")[2:-1]] for line in lines]
    assert ["train.lr=4", "1.00", "0.900", "–", "dropped at step 50"] in table
    assert ["train.lr=8", "3.00", "0.600", "20.0", "won"] in table

    trials = api.load_results(tmp_path).dropna(subset="experiment").query("selection")
    assert trials.groupby(["step", "at_budget"]).size().to_dict() == {(25, False): 9, (50, False): 4, (100, True): 2}


def test_finalists_in_a_near_tie_get_half_of_the_extra_seeds_and_the_report_counts_them(tmp_path):
    plan = ask(tmp_path, ["wgan", "cwgan"])
    for label, distances in (("wgan", {2: 0.2, 8: 0.21}), ("cwgan", {2: 0.2, 8: 0.4})):
        to_the_finalists(tmp_path, plan, label)
        finish(tmp_path, plan, 1, distances, label=label)
    made.finish(tmp_path, plan, "cwgan", [1], values={"train.lr": 2})
    assert waiting(tmp_path) == to_step(100, 2, 8, seed=10009)
    finish(tmp_path, plan, 1, {2: 0.3, 8: 0.2}, seed=10009)
    assert waiting(tmp_path) == to_step(100, 8, seed=0)
    made.finish(tmp_path, plan, "wgan", [1], values={"train.lr": 8})
    assert [tuning["cost_in_budgets"] for tuning in report_of(tmp_path)[0]["tuning"]] == [6.25, 4.25]
    assert "Not equal: tuning trials (9 to 11)" in bench("report", tmp_path, "--format", "md").out


def test_an_exact_tie_or_an_undefined_score_is_no_reason_to_drop(tmp_path):
    plan = ask(tmp_path)
    finish(tmp_path, plan, 0.25, EARLY | {1: None, 9: 4})
    assert waiting(tmp_path) == to_step(50, 1, 2, 4, 6, 8, 9)


def test_a_setting_that_diverges_takes_no_place_and_if_all_finalists_do_the_next_best_go_on(tmp_path):
    plan = ask(tmp_path)

    def diverge(step, *rates):
        for rate in rates:
            made.diverge(tmp_path, plan, "wgan", 9, values={"train.lr": rate}, step=step)

    finish(tmp_path, plan, 0.25, {rate: EARLY[rate] for rate in EARLY if rate != 4})
    diverge(10, 4)
    assert waiting(tmp_path) == to_step(50, 2, 6, 8, 9)
    finish(tmp_path, plan, 0.5, {2: 1, 6: 2, 8: 3, 9: 4})
    diverge(70, 2)
    assert waiting(tmp_path) == to_step(100, 6)
    diverge(70, 6)
    assert waiting(tmp_path) == to_step(100, 8, 9)
    diverge(70, 8, 9)
    assert waiting(tmp_path) == to_step(50, 1, 3, 5, 7)
    diverge(30, 1, 3, 5, 7)
    assert (waiting(tmp_path), made.experiment(tmp_path).tunings[0].has_failed) == ([], True)


def test_best_in_a_claim_has_rungs_and_other_rungs_leave_its_verdict(tmp_path):
    labels = [f"regularized_ensemble(lam={lam})" for lam in (0.1, 0.2, 0.3)]
    claims = ["regularized_ensemble(lam=best) beats wgan on fd"]
    plan = made.ask(tmp_path, made.plan(["wgan", *labels], claims=claims, **TERMS))
    made.finish(tmp_path, plan, "wgan", [2, 2.01, 2.02])
    for label, early, reported in zip(labels, (1, 2, 3), (9, 4, 1), strict=True):
        made.finish(tmp_path, plan, label, [early], seeds=[9], share=0.5)
        made.finish(tmp_path, plan, label, [reported, reported + 0.01, reported + 0.02])
    assert [result.job.label for result in due(made.experiment(tmp_path)) if not result.is_settled] == labels[:2]
    for label, distance in zip(labels, (9, 4, 1), strict=True):
        made.finish(tmp_path, plan, label, [distance], seeds=[9])

    made.ask(tmp_path, plan.replace(rungs=(), declarations=None))
    findings = [(each.left.label, each.verdict) for each in verdicts.findings(made.experiment(tmp_path))]
    assert findings == [(labels[1], "fails"), (labels[2], "holds")]


def test_rungs_make_another_experiment_only_where_they_can_drop_a_setting():
    def hashes(rates):
        tune = {"train.lr": rates}
        plan = made.plan([made.row("wgan", tune=tune)], tune=tune, **TERMS)
        return {plan.replace(rungs=rungs).experiment() for rungs in ((), (0.5,), RUNGS)}

    assert [len(hashes(list(range(1, count + 1)))) for count in (2, 4, 9)] == [1, 2, 3]
