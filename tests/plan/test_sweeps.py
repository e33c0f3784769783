"""The data of a sweep over how many images are used."""

from itertools import pairwise

import numpy as np
import pytest

from bench import data
from bench.spec import Data
from tests.helpers import bench, plan_of, report_of

ONE_ROW = ["variants=[wgan]", "claims=[]"]
SWEEPS = [
    ["+sweep.data.per_class=[20,60,170]"],
    ["+sweep.data.per_class=[null,15,500,40]"],
    ["+sweep.data.holdout=[0.5,0.1,0.3]"],
    ["+sweep.data.per_class=[20,60]", "+sweep.data.holdout=[0.2,0.5,0.8]"],
]


def images(samples):
    return {image.tobytes() for image in samples.take(slice(None))}


def check_nested(plan):
    datasets = sorted((data.load(corpus.source) for corpus in plan.data), key=lambda dataset: len(dataset.train))
    for smaller, larger in pairwise(datasets):
        assert images(smaller.train) <= images(larger.train)
        assert images(smaller.held_out) == images(larger.held_out)
    assert not images(datasets[-1].train) & images(datasets[0].held_out)


@pytest.mark.parametrize("sweep", SWEEPS, ids=" ".join)
def test_training_sets_are_nested_and_share_one_held_out_set(sweep):
    plan = plan_of(*ONE_ROW, *sweep)
    check_nested(plan)
    largest = max(plan.rows, key=lambda row: sum(plan.data[row.data].facts.counts))
    for row in plan.rows:
        (alone,) = plan_of(*ONE_ROW, *(f"{key}={value or 'null'}" for key, value in row.point.items())).data
        assert plan.data[row.data].facts.counts == alone.facts.counts
        assert plan.scored_against(row).facts == plan.data[largest.data].facts
        if row is largest:
            assert plan.data[row.data].facts == alone.facts


def test_copies_and_unequal_classes_leave_one_held_out_set(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(90, 16, 16), dtype=np.uint8)
    pixels[40:70] = pixels[:30]  # the second class has copies of the first's images
    np.savez(tmp_path / "copies.npz", images=pixels, labels=np.repeat([0, 1, 2], [40, 42, 8]))
    source = ["data=npz", f"data.path={tmp_path}/copies.npz", "data.holdout=0.4", "eval.extractor=pixels"]
    check_nested(plan_of(*ONE_ROW, *source, "+sweep.data.per_class=[5,12,40]"))


def test_data_that_was_stored_without_nesting_loads_as_it_did():
    """The fields and hashes are those of a sweep that was run before sweeps were nested."""
    stored = {
        20: ("09ff9be220ea1a51", "7a2d40009ffec06e"),
        60: ("b025fc7c68877de4", "28ce50f89bd5c9d6"),
        170: ("b49d369f6bdcbb18", "7766bfc2a0a2d41d"),
    }
    for per_class, hashes in stored.items():
        source = Data(source="digits", path=None, test_path=None, name=None, size=16, holdout=0.3, per_class=per_class)
        facts = data.load(source).facts
        assert (facts.fingerprint, facts.held_out) == hashes


@pytest.mark.usefixtures("here")
def test_nesting_is_kept_by_bench_eval_and_cannot_be_typed(tmp_path):
    run = ["run", "--matrix", "smoke", "--out", tmp_path, *ONE_ROW, "train.steps=1", "eval.points=1"]
    assert bench(*run, "+sweep.data.per_class=[10,30]").code == 0
    assert bench("eval", tmp_path, "eval.samples=30").code == 0
    assert [[row["n"] for row in experiment["rows"]] for experiment in report_of(tmp_path)] == [[1, 1], [1, 1]]

    nesting = "+data.nested_in={per_class:30,holdout:0.3}"
    bench(*run, nesting).refused("nested_in")
    bench("eval", tmp_path, nesting).refused("nested_in")


def test_a_refusal_names_its_point_of_the_sweep():
    words = "run", "--matrix", "smoke", "--dry-run", "variants=[equivalent_ensemble]", "+sweep.model.width=[16,2]"
    bench(*words).refused("at model.width=2", "already exceed")
