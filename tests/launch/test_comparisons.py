"""Tuning, budgets, looks, sweeps, clusters and data without labels, from the command to the report."""

import shutil

import numpy as np
import pytest
from PIL import Image

import bench as api
from bench import store
from bench.building.networks import build_job
from bench.evaluation.loaded import dataset_of
from bench.launch import campaign
from bench.plan.partitions import partitioned
from tests.helpers import PIXELS, bench, image_folder, load_matrix, plan_of, records, report_of, results_of, tasks_of

pytestmark = pytest.mark.usefixtures("here")

TINY = [
    "model.width=8",
    "train.steps=4",
    "train.critic_steps=1",
    "eval.samples=20",
    "eval.mse.steps=1",
    "eval.points=1",
    PIXELS,
]
BOTH = ["variants=[wgan,cwgan]", "claims=['cwgan beats wgan on fd']"]


def run(out, *overrides, code=0):
    result = bench("run", "--matrix", "smoke", "--out", out, *TINY, *overrides)
    assert result.code == code, result.err
    return result


def test_every_variant_is_tuned_alike_and_then_trained_at_its_best(tmp_path):
    run(tmp_path / "a", *BOTH, "selection_seeds=[100]", "extra_selection_seeds=0", "+tune.train.lr=[1e-5,1e-3,1e30]")
    table, (experiment,) = api.load_results(tmp_path / "a"), report_of(tmp_path / "a")
    trials = table[table.selection & table.at_budget]
    assert (len(trials), set(trials.seed), trials.final.any()) == (4, {100}, False)  # the third rate diverges
    assert trials[["mse", "kid", "precision", "prd_recall"]].isna().all(axis=None)
    assert not list(tmp_path.glob("a/smoke/*seed100*/*.png"))
    best = trials.loc[trials.groupby("label").fd.idxmin()].set_index("label")["train.lr"].to_dict()
    assert table[table.final].set_index("label")["train.lr"].to_dict() == best
    assert [[trial["lost"] for trial in tuning["trials"]] for tuning in experiment["tuning"]] == [
        [False, False, True]
    ] * 2

    run(tmp_path / "b", "variants=[wgan]", f"train.lr={best['wgan']}")
    assert report_of(tmp_path / "b")[0]["rows"][0]["metrics"] == experiment["rows"][0]["metrics"]
    assert bench("eval", tmp_path / "a", "--samples", 25).code == 0  # with the same winners, and no training
    assert [(row["tuned"], row["n"]) for row in report_of(tmp_path / "a")[0]["rows"]] == [
        (row["tuned"], 1) for row in experiment["rows"]
    ]
    run(tmp_path / "c", "variants=[wgan]", "selection_seeds=[100]", "tune.train.lr=[1e30,1e31]", code=1)


def test_any_model_recipe_or_builder_key_can_be_tuned():
    tune = ["tune.latents=[2,4]", "tune.lam=[0.1,1]", "tune.train.lr=[1,2]", "tune.variant.wgan.train.lr=[3,4]"]
    wgan, regularized = plan_of("variants=[wgan,regularized_ensemble]", "selection_seeds=[9]", *tune).rows
    assert [(c.cell.options["latents"], c.cell.train.lr) for c in wgan.candidates] == [(2, 3), (2, 4), (4, 3), (4, 4)]
    assert (regularized.label, len(regularized.candidates)) == ("regularized_ensemble(lam=best, reading=mean)", 8)
    assert all(c.model.generator_params <= row.allowance for row in (wgan, regularized) for c in row.candidates)


def test_equal_flops_put_every_variant_in_one_table(tmp_path):
    run(tmp_path, "variants=[wgan,equivalent_ensemble]", "seeds=[0,1]", "train.flops=1e8")
    (experiment,) = report_of(tmp_path)
    single, ensemble = experiment["rows"]
    assert all(row["flops"] <= 1e8 < row["flops"] * (1 + 1 / row["steps"]) for row in (single, ensemble))
    assert ensemble["steps"] > 3 * single["steps"]
    assert experiment["claims"][0]["comparisons"][0]["interval"]


def test_a_list_of_seeds_means_exactly_those_and_later_seeds_avoid_the_selection_seeds():
    assert (load_matrix("quick").looks(), load_matrix("quick", ["seeds=[4,5]"]).looks()) == ((3, 5), (2,))
    matrix = load_matrix("quick", ["max_seeds=9", "seeds=[7,1,2]", "selection_seeds=[9]"])
    assert (matrix.looks(), matrix.planned_seeds()) == ((3, 5, 8, 9), (7, 1, 2, 8, 10, 11, 12, 13, 14))


def test_looks_and_tuning_end_the_same_through_shards(tmp_path):
    overrides = [*BOTH[:1], "claims=['cwgan matches wgan on fd within 0.001%', 'wgan matches wgan on fd within 1%']"]
    overrides += ["seeds=[0,1]", "max_seeds=3", "selection_seeds=[9]", "tune.train.lr=[1e-7,2e-7]"]  # a near tie
    tables = []
    campaign.run(
        "smoke", [*TINY, *overrides], tmp_path / "whole", after_look=lambda e: tables.append(len(e.models[0].finished))
    )
    assert (tables, report_of(tmp_path / "whole")[0]["rows"][0]["n"]) == ([2], 3)

    for rounds in range(1, 7):  # noqa: B007
        advice = [run(tmp_path / shard[0], *overrides, "--shard", shard).err for shard in ("1/2", "2/2")]
        for source, target in ("12", "21"):
            shutil.copytree(tmp_path / source, tmp_path / target, dirs_exist_ok=True)
        if not any("run each shard again" in text for text in advice):
            break
    assert (rounds, report_of(tmp_path / "1")) == (5, report_of(tmp_path / "whole"))
    assert {len(record.provenance) for record in records(tmp_path / "1")} == {1}


def test_the_first_table_does_not_wait_for_rows_that_no_claim_is_about(tmp_path):
    seen, overrides = [], [*TINY, BOTH[1], "variants=[wgan,cwgan,gmgan]", "seeds=[0,1]", "max_seeds=3"]
    campaign.run(
        "smoke", overrides, tmp_path, after_look=lambda e: seen.append([len(row.finished) for row in e.models])
    )
    assert (seen, report_of(tmp_path)[0]["rows"][2]["n"]) == ([[2, 2, 1]], 2)  # but for their first seed


def test_a_sweep_over_sizes_is_one_table_against_one_reference(tmp_path):
    run(tmp_path, "variants=[wgan]", "+sweep.data.per_class=[10,30]")
    (experiment,), final = report_of(tmp_path), api.load_results(tmp_path).query("final")
    assert [(row["label"], row["point"]) for row in experiment["rows"]] == [
        ("wgan", {"data.per_class": n}) for n in (10, 30)
    ]
    small, large = final.sort_values("data.per_class").itertuples()
    images = api.load_generator(small.folder).sample()[0]
    reference = dataset_of(store.open_cell(tmp_path / large.folder).job.data).train.take(slice(None))
    assert api.score(reference, images, "pixels", ["fd"])["fd"] == pytest.approx(small.fd)
    assert api.score(small.folder, images, metrics=["fd"])["fd"] == pytest.approx(small.fd)
    assert small.fingerprint != large.fingerprint


def test_a_sweep_reaches_references_options_and_budgets(tmp_path):
    plan = plan_of("variants=[wgan]", "train.decay_steps=budget", "sweep.train.steps=[3,6]", matrix="toy")
    assert [(c.steps, c.cell.train.decay_steps) for row in plan.rows for c in row.candidates] == [(3, 3), (6, 6)]
    plan = plan_of("variants=[wgan]", "train.lr=0.01", "sweep.train=[wgan_gp,hinge_sn]", "sweep.train.critic_steps=[7]")
    recipes = [row.candidates[0].cell.train for row in plan.rows]
    assert [(r.objective, r.lr, r.critic_steps) for r in recipes] == [("wgan_gp", 0.01, 7), ("hinge", 0.01, 7)]

    run(tmp_path, "variants=[wgan,cluster_ensemble]", "sweep.members=[2,3]", "sweep.train.steps=[4,2]")
    table = bench("report", tmp_path, "--columns", "fd,members", "--format", "csv").out
    assert ("ensemble of 3" in table, table.partition("\n")[0].count("members")) == (False, 1)
    rows = report_of(tmp_path)[0]["rows"]
    assert [(row["label"], row["n"]) for row in rows] == [("wgan", 1), ("cluster_ensemble", 1)] * 4
    assert sorted([run.from_step for run in r.provenance] for r in records(tmp_path)) == [[0, 2]] * 3


@pytest.fixture
def flat(tmp_path):
    """Three kinds of picture, 30, 20 and 10 of each, in one folder."""
    (folder := tmp_path / "flat").mkdir()
    for i, level in enumerate([20] * 30 + [120] * 20 + [220] * 10):
        Image.fromarray(np.random.default_rng(i).integers(level, level + 20, (16, 16), np.uint8)).save(
            folder / f"{i}.png"
        )
    return ["data=folder", f"data.path={folder}", "data.per_class=null", "data.holdout=0", "eval.extractor=pixels"]


def test_without_labels_the_variants_and_claims_suit(tmp_path, flat):
    run(tmp_path / "out", *flat, "model.width=16")
    (experiment,) = report_of(tmp_path / "out")
    assert [(row["label"], row["n"]) for row in experiment["rows"]] == [
        ("wgan", 1),
        ("cluster_ensemble", 1),
        ("shared_critic_clusters(critic=shared)", 1),
        ("cluster_cgan", 1),
        ("mgan", 1),
    ]
    assert [claim["verdict"] for claim in experiment["claims"]] == ["undecided"] * 2
    assert "no classes, so the variants are wgan, cluster_ensemble" in bench("run", "--dry-run", *flat).err
    assert "no classes" not in bench("run", "--dry-run", *flat, "variants=[wgan]").err
    for variant in ("cwgan", "full_ensemble", "random_ensemble", "shared_critic_ensemble"):
        bench("run", "--dry-run", *flat, f"variants=[wgan,{variant}]").refused(variant, "needs data with classes")


def test_clusters_are_found_stored_and_part_of_the_identity(tmp_path, flat):
    overrides = [*flat, "variants=[cluster_ensemble]", "variant.cluster_ensemble.members=3"]
    (task,), home = tasks_of(tmp_path, *TINY, *overrides), store.MatrixFolder(tmp_path / "smoke")
    train = dataset_of(task.job.data).train
    parts = partitioned(train, build_job(task.job), task.job, home)
    assert len({*zip(parts.labels, train.take(slice(None)).mean((1, 2, 3)) // 100, strict=True)}) == 3
    run(tmp_path, *overrides)
    assert sorted(np.bincount(api.load_generator(task.folder).sample(6000)[1]) / 100) == pytest.approx(
        [10, 20, 30], abs=1
    )

    (file,) = tmp_path.glob("smoke/clusters/*.npy")
    file.unlink()
    before = results_of(tmp_path)
    run(tmp_path, *overrides)
    assert (results_of(tmp_path), file.exists()) == (before, True)
    file.unlink()
    home.save_clusters(file.name.partition("-")[0], np.arange(60) % 3)  # as another machine might have found
    (other,) = tasks_of(tmp_path, *TINY, *overrides)
    assert (other.folder != task.folder, other.job.data) == (True, task.job.data)


def test_an_empty_cluster_is_refused_before_anything_is_written(tmp_path):
    np.savez(tmp_path / "twins.npz", images=np.uint8([0, 255]).repeat(10 * 256).reshape(20, 16, 16))
    overrides = ["data=npz", f"data.path={tmp_path}/twins.npz", "eval.extractor=pixels", "data.holdout=0"]
    bench("run", "--matrix", "smoke", "--out", tmp_path / "out", *overrides).refused("8 of 10 clusters", "empty")
    assert not (tmp_path / "out").exists()


def test_own_images_get_a_pretrained_extractor_and_digits_and_points_need_no_download(tmp_path):
    own = ["data=folder", f"data.path={image_folder(tmp_path / '${odd', {'a': 12, 'b': 5})}"]
    assert plan_of(*own, matrix="quick").eval.extractor == ("resnet18_64px", "classifier")
    assert plan_of(*own, "data.classes=[a]", "data.holdout=0", "variants=[wgan]").eval.extractor == ("resnet18_64px",)
    assert plan_of(*own, PIXELS).eval.extractor == ("pixels",)
    assert plan_of(matrix="quick").eval.extractor == plan_of(matrix="toy").eval.extractor == ("classifier",)


def test_a_matrix_names_its_rows(tmp_path):
    (tmp_path / "m.yaml").write_text(
        'extends: smoke\nnames: {regularized_ensemble: R, "regularized_ensemble(lam=1e-2)": S}'
    )
    assert [row.name for row in plan_of(matrix=tmp_path / "m.yaml").rows][2:5] == [None, "R", "S"]
