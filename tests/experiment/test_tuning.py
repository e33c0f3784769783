"""Near ties in tuning, on made-up results."""

from dataclasses import replace

import numpy as np
import pytest

import bench as api
from bench.experiment import verdicts
from bench.experiment.schedule import due
from bench.experiment.tuning import Trial, Tuning
from tests.helpers import bench, report_of
from tests.report import made

RATES = [1, 2, 3, 4, 5]
TUNE = {"train.lr": RATES}
EXTRA = (10009, 20009)
FD = next(metric for metric in made.METRICS if metric.name == "fd")


def first_round(folder, distances, extra_seeds=EXTRA, **metrics):
    """Store a plan that tunes the rate of one row, and the score of each rate on the selection seed."""
    fields = {"select_on": next(iter(metrics), "fd"), "selection_seeds": (9,), "extra_seeds": extra_seeds}
    plan = made.ask(folder, made.plan([made.row("wgan", tune=TUNE)], tune=TUNE, seeds=[0], **fields))
    for index, rate in enumerate(RATES):
        others = {name: [scores[index]] for name, scores in metrics.items()}
        made.finish(folder, plan, "wgan", [distances[index]], seeds=[9], values={"train.lr": rate}, **others)
    return plan


def second_round(folder, plan, distances_by_rate):
    for rate, distances in distances_by_rate.items():
        made.finish(folder, plan, "wgan", distances, seeds=EXTRA, values={"train.lr": rate})


def waiting(folder):
    results = due(made.experiment(folder))
    return sorted((result.job.cell.train.lr, result.seed) for result in results if not result.is_settled)


def on_extra_seeds(*rates):
    return [(rate, seed) for rate in rates for seed in EXTRA]


def outcome(folder):
    """Return the winning rate and those that nearly tie with it, as the report's JSON has them."""
    (tuning,) = report_of(folder)[0]["tuning"]
    return tuning["winner"] and tuning["winner"]["train.lr"], [values["train.lr"] for values in tuning["near_ties"]]


# On one seed, two standard errors of a difference are 2 × 0.1 × √2 on the logarithm, which is a ratio of 1.327.
@pytest.mark.parametrize(
    ("distances", "expected"),
    [
        ([9, 1.33, 1, 9, 9], [(3, 0)]),
        ([9, 1.32, 1, 9, 9], on_extra_seeds(2, 3)),
        ([1.2, 1.1, 1.3, 1, 1.05], on_extra_seeds(2, 4, 5)),
    ],
)
def test_at_most_three_near_ties_get_the_extra_seeds_and_a_clear_winner_none(tmp_path, distances, expected):
    first_round(tmp_path, distances)
    assert waiting(tmp_path) == expected


def test_another_metrics_spread_is_a_tenth_of_the_median_score(tmp_path):
    first_round(tmp_path, [1] * 5, recall=[0.1, 0.2, 0.5, 0.51, 0.645])  # 2 × 0.05 × √2 is 0.141
    assert waiting(tmp_path) == on_extra_seeds(4, 5)


def test_a_lucky_seed_is_overruled_once_every_contender_has_ended(tmp_path):
    plan = first_round(tmp_path, [9, 1, 1.1, 9, 9])
    second_round(tmp_path, plan, {3: [0.8, 0.9]})
    assert (outcome(tmp_path), waiting(tmp_path)) == ((None, []), on_extra_seeds(2))
    second_round(tmp_path, plan, {2: [1.6, 1.7]})
    assert (outcome(tmp_path), waiting(tmp_path)) == ((3, []), [(3, 0)])
    assert "no clear winner" not in bench("report", tmp_path, "--format", "md").out

    table = api.load_results(tmp_path)
    extra = table[table.seed.isin(EXTRA)]
    assert (sorted(extra.fd), extra.selection.all(), extra.final.any()) == ([0.8, 0.9, 1.6, 1.7], True, False)


@pytest.mark.parametrize(("scatter", "near_ties"), [(0.02, []), (0.2, [3])])
def test_the_trials_own_spread_decides_whether_the_winner_is_clear(tmp_path, scatter, near_ties):
    """The lead is 0.15. The pooled spreads are 0.06 and 0.17, so two standard errors are 0.10 and 0.28."""
    plan = first_round(tmp_path, [9, 1, np.exp(0.15), 9, 9])
    deviations = np.array([scatter, -scatter])
    second_round(tmp_path, plan, {2: np.exp(deviations), 3: np.exp(0.15 + deviations)})
    assert outcome(tmp_path) == (2, near_ties)


def test_the_report_names_what_the_winner_does_not_clearly_beat(tmp_path):
    plan = first_round(tmp_path, [1, 1.01, 1.02, 1.03, 9])
    second_round(tmp_path, plan, {1: [2, 2], 2: [1.1, 1.1], 3: [1.1, 1.1]})
    made.finish(tmp_path, plan, "wgan", [1], values={"train.lr": 2})
    # The fourth now has the best mean, but on one seed, so it cannot win.
    assert outcome(tmp_path) == (2, [4, 3])
    text = bench("report", tmp_path, "--format", "md").out
    assert "not clearly better than (train.lr=4) and (train.lr=3)" in text
    assert "no clear winner for" in text
    assert "selection seeds (9, 10009, 20009)" in text


def test_a_contender_that_diverges_loses_and_if_all_do_the_best_of_the_rest_wins(tmp_path):
    for folder, diverging, winner in ((tmp_path / "one", [1], 2), (tmp_path / "both", [1, 2], 4)):
        plan = first_round(folder, [1, 1.2, 9, 5, 9])
        for rate in (1, 2):
            made.finish(folder, plan, "wgan", [rate], seeds=EXTRA[:1], values={"train.lr": rate})
            if rate in diverging:
                made.diverge(folder, plan, "wgan", EXTRA[1], values={"train.lr": rate})
            else:
                made.finish(folder, plan, "wgan", [rate], seeds=EXTRA[1:], values={"train.lr": rate})
        assert waiting(folder) == [(winner, 0)]


def test_cells_of_a_setting_that_was_no_contender_do_not_count(tmp_path):
    plan = first_round(tmp_path, [1, 1.1, 2, 9, 9])
    second_round(tmp_path, plan, {1: [1, 1], 2: [2, 2], 3: [0.01, 0.01]})
    assert outcome(tmp_path) == (1, [])


def test_extra_seeds_make_another_experiment_and_the_earlier_one_keeps_its_winner(tmp_path):
    distances = [9, 1, 1.1, 9, 9]
    earlier = first_round(tmp_path, distances, extra_seeds=())
    assert (outcome(tmp_path), waiting(tmp_path)) == ((2, [3]), [(2, 0)])
    made.finish(tmp_path, earlier, "wgan", [1], values={"train.lr": 2})
    (before,) = report_of(tmp_path)

    second_round(tmp_path, first_round(tmp_path, distances), {2: [2, 2], 3: [1, 1]})
    assert (outcome(tmp_path), report_of(tmp_path)[1]) == ((3, []), before)


def test_best_in_a_claim_breaks_ties_alike_and_an_earlier_verdict_stays(tmp_path):
    rows = [f"regularized_ensemble(lam={lam})" for lam in (0.1, 0.2, 0.3)]
    claims = ["regularized_ensemble(lam=best) beats wgan on fd"]
    earlier = made.ask(tmp_path, made.plan(["wgan", *rows], claims=claims, selection_seeds=(9,)))
    made.finish(tmp_path, earlier, "wgan", [2, 2.01, 2.02])
    for row, trial, reported in zip(rows, (1, 1.1, 9), (4, 1, 9), strict=True):
        made.finish(tmp_path, earlier, row, [trial], seeds=[9])
        made.finish(tmp_path, earlier, row, [reported, reported + 0.01, reported + 0.02])

    def findings():
        return [(each.left and each.left.label, each.verdict) for each in verdicts.findings(made.experiment(tmp_path))]

    plan = made.ask(tmp_path, earlier.replace(extra_seeds=EXTRA, declarations=None))
    left = {(result.job.label, result.seed) for result in due(made.experiment(tmp_path)) if not result.is_settled}
    assert left == {(row, seed) for row in rows[:2] for seed in EXTRA}
    assert findings() == [(rows[0], "fails"), (None, "undecided")]
    made.finish(tmp_path, plan, rows[0], [4, 4], seeds=EXTRA)
    made.finish(tmp_path, plan, rows[1], [1, 1], seeds=EXTRA)
    assert findings() == [(rows[0], "fails"), (rows[1], "holds")]
    assert api.load_results(tmp_path).query("selection").seed.value_counts().to_dict() == {9: 3, 10009: 2, 20009: 2}


def test_a_seed_that_an_earlier_plan_reported_leaves_the_table_when_it_may_tune(tmp_path):
    earlier = made.ask(tmp_path, made.plan(["wgan"], seeds=[0, EXTRA[0]]))
    made.finish(tmp_path, earlier, "wgan", [1, 2])
    made.ask(tmp_path, made.plan(["wgan"], seeds=[0], selection_seeds=(9,), extra_seeds=EXTRA))
    assert [result.seed for result in made.experiment(tmp_path).models[0].results] == [0]


def simulated(grids, spread, seeds, extra_seeds, repeats):
    """Return how often the best setting wins, and the cells for each setting.

    Each grid has its settings' true log distances.
    """
    rng = np.random.default_rng(0)
    outcomes = []
    for truths in grids * repeats:
        scores = np.exp(truths[:, None] + spread * rng.normal(size=(len(truths), seeds + extra_seeds)))
        trials = [Trial(None, None, {"index": index}, [], row[:seeds]) for index, row in enumerate(scores)]
        tuning = Tuning("", {}, FD, trials)
        if extra_seeds:
            contenders = tuning.contenders()
            trials = [
                replace(trial, scores=row, has_extra_seeds=True) if trial in contenders else trial
                for trial, row in zip(trials, scores, strict=True)
            ]
            tuning = Tuning("", {}, FD, trials)
        loss = truths[tuning.winner.values["index"]] - truths.min()
        cells = sum(len(trial.scores) for trial in trials) / len(truths)
        outcomes.append((loss == 0, cells))
    return np.mean(outcomes, axis=0)


def test_the_extra_seeds_choose_nearly_as_well_as_three_seeds_for_every_setting():
    grids = [np.array([0, 0.1, 0.3, 0.6, 1, 2])]
    one, near_ties, three = (simulated(grids, 0.1, *seeds, repeats=1000) for seeds in ((1, 0), (1, 2), (3, 0)))
    # Of two settings that are one spread apart, the better wins with Φ(√(seeds / 2)).
    assert (one[0], three[0]) == pytest.approx((0.76, 0.89), abs=0.035)
    assert near_ties[0] == pytest.approx(0.89, abs=0.035)
    assert near_ties[1] < 2
