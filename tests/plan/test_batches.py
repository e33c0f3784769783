"""One batch for all variants, whatever the numbers of classes and members."""

import numpy as np
import pytest

from bench.training.feed import Feed
from tests.helpers import bench, plan_of

BOTH = "variants=[wgan,cluster_ensemble]"


def with_classes(folder, classes):
    labels = np.arange(360) % classes
    images = np.random.default_rng(0).integers(256, size=(360, 16, 16), dtype=np.uint8)
    np.savez(folder / "images.npz", images=images, labels=labels)
    source = ["data=npz", f"data.path={folder}/images.npz", "data.per_class=null", "eval.extractor=pixels"]
    return [*source, "claims=[]", "+variant.cluster_ensemble.width=1"]


def members(count):
    return f"+variant.cluster_ensemble.members={count}"


@pytest.mark.usefixtures("here")
def test_with_many_classes_every_variant_trains_on_the_batch_that_the_report_states(tmp_path, monkeypatch):
    batches, draw = set(), Feed.__call__

    def recording(feed, update):
        real, labels = draw(feed, update)
        batches.add(tuple(labels.shape))
        return real, labels

    monkeypatch.setattr(Feed, "__call__", recording)
    overrides = [*with_classes(tmp_path, 120), BOTH, "train.batch=40", "train.steps=1", "model.width=2"]
    assert bench("run", "--matrix", "smoke", "--out", tmp_path / "out", *overrides).code == 0
    assert batches - {(3, 4)} == {(1, 480), (10, 48)}  # the signatures' trials have three members
    report = bench("report", tmp_path / "out").out
    assert "batch 480" in report
    assert "train.batch" not in report.partition("Not equal")[2].partition("\n")[0]


@pytest.mark.parametrize(
    ("classes", "batch", "count", "used", "in_recipe"),
    [
        (10, 40, 10, [40, 40], 40),
        (10, 35, 10, [40, 40], 35),
        (10, 45, 5, [50, 50], 50),
        (120, 40, 60, [480, 480], 480),
        (120, 40, 7, [480, 483], 483),
        (3, 80, 10, [81, 80], 80),
    ],
)
def test_a_cluster_ensembles_cell_changes_only_with_its_batch(tmp_path, classes, batch, count, used, in_recipe):
    overrides = [*with_classes(tmp_path, classes), f"train.batch={batch}", members(count)]
    single, clusters = (row.candidates[0] for row in plan_of(*overrides, BOTH).rows)
    assert [single.model.batch, clusters.model.batch] == used
    assert (single.cell.train.batch, clusters.cell.train.batch) == (batch, in_recipe)
    assert plan_of(*overrides, "variants=[cluster_ensemble]").rows[0].candidates[0] == clusters


def test_members_that_need_a_larger_batch_than_the_other_rows_are_refused(tmp_path):
    overrides = [*with_classes(tmp_path, 2), members(20), "train.batch=40"]
    dry_run = ["run", "--matrix", "smoke", "--dry-run", "--out", tmp_path / "out", *overrides]
    bench(*dry_run, BOTH).refused("20 members of cluster_ensemble", "wgan takes 40", "train.batch=80")
    assert [row.candidates[0].model.batch for row in plan_of(*overrides, BOTH, "train.batch=80").rows] == [80, 80]
    assert plan_of(*overrides, "variants=[cluster_ensemble]").rows[0].candidates[0].model.batch == 80
    unsplit = plan_of(*overrides, BOTH, "train.split_batch=false")
    assert [row.candidates[0].model.batch for row in unsplit.rows] == [40, 800]
