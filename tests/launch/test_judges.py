"""Controls, judges and the stored classifier, from the command to the report."""

import shutil

import pytest

import bench as api
from bench import store
from bench.evaluation import classifier
from bench.launch import runner
from tests.helpers import ROOT, bench, image_folder, plan_of, report_of

pytestmark = pytest.mark.usefixtures("here")

DIGITS = ["data.per_class=null", "eval.samples=500", "eval.extractor=classifier"]
TINY = ["model.width=4", "train.steps=2", "train.critic_steps=1", "eval.points=1", "eval.mse.steps=1"]
BOTH = ["variants=[wgan,cwgan]", "seeds=[0,1]", "claims=['cwgan beats wgan on fd']"]
BLIND = """from bench.plugin import register_extractor


@register_extractor
def blind(device):
    return lambda x: x.mean((1, 2))
"""


def run(out, *overrides):
    result = bench("run", "--matrix", "smoke", "--out", out, *TINY, *DIGITS, *overrides)
    assert result.code == 0, result.err
    return result


@pytest.fixture
def blind(tmp_path):
    """An extractor that sees only each column's brightness, which Gaussian noise has right."""
    (tmp_path / "blind.py").write_text(BLIND)
    return f"plugins=[{tmp_path}/blind.py]"


def test_on_digits_the_classifier_passes_and_pixels_and_a_blind_extractor_lose_their_vote(tmp_path, blind):
    result = run(tmp_path / "out", *BOTH, blind, "eval.extractor=[blind,pixels,classifier]")
    (experiment,) = report_of(tmp_path / "out")
    assert experiment["judges"] == ["classifier"]
    assert [comparison["votes"] for comparison in experiment["claims"][0]["comparisons"]] == [False, False, True]
    names = {"held_out", "gaussian", "blends", "few_images", "half_classes", "blur"}
    assert [distances.keys() for distances in experiment["controls"].values()] == [names] * 3
    assert experiment["controls"]["classifier"]["gaussian"] > 20 * experiment["controls"]["classifier"]["held_out"]
    assert experiment["controls"]["pixels"]["held_out"] == experiment["other_calibration"]["pixels"]["held_out"]["fd"]
    assert result.err.index("blind fails its controls") < result.err.index("cells to run")
    assert {mark for row in experiment["rows"] for mark in row["health"]} >= {"no better than noise"}


def test_the_extractors_are_checked_before_any_training(tmp_path, monkeypatch):
    def train(task, *others, plain=runner.train):
        stored = store.MatrixFolder(tmp_path / "smoke").read()
        seen.append((stored.plans[-1].plan.judges, stored.uncalibrated(task.job)))
        return plain(task, *others)

    seen = []
    monkeypatch.setattr(runner, "train", train)
    run(tmp_path, "variants=[wgan]")
    assert seen == [(("classifier",), [])]


def test_without_held_out_images_nothing_is_checked(tmp_path):
    result = run(tmp_path, "variants=[wgan]", "data.per_class=10", "data.holdout=0", "eval.samples=20")
    (experiment,) = report_of(tmp_path)
    assert (experiment["judges"], experiment["controls"], "cannot be checked" in result.err) == (None, {}, True)
    claim = "claims=['cwgan beats wgan on between']"
    bench("run", "--dry-run", "data.holdout=0", claim).refused("between", "held-out")
    bench("run", "--dry-run", "eval.extractor=pixels", claim).refused("between", "classifier")


def test_a_stored_experiment_keeps_its_verdict_and_is_checked_by_eval(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # as a release without controls would run it
        patch.setattr("bench.launch.campaign.with_judges", lambda plan, folder: plan)
        run(tmp_path, *BOTH, "eval.extractor=[pixels,classifier]")
    shutil.rmtree(tmp_path / "smoke/calibration")
    (before,) = report_of(tmp_path)
    assert (before["judges"], before["controls"]) == (None, {})
    for command in (["eval", tmp_path], ["eval", tmp_path], None):
        result = bench(*command) if command else run(tmp_path, *BOTH, "eval.extractor=[pixels,classifier]")
        (after,) = report_of(tmp_path)
        assert (result.code, after["judges"]) == (0, ["classifier"])
        assert [claim["comparisons"] for claim in after["claims"]] == [before["claims"][0]["comparisons"]]
        (again,) = after["repeats"]
        assert [comparison["votes"] for comparison in again["comparisons"]] == [False, True]


def test_the_first_judge_stands_in_for_a_main_extractor_that_failed(tmp_path):
    run(tmp_path, "variants=[wgan]", "eval.extractor=[pixels,classifier]", "eval.points=2")
    table, (experiment,) = api.load_results(tmp_path), report_of(tmp_path)
    (final,) = table[table.final].itertuples()
    assert (final.extractor, final.fd) == (
        "classifier",
        experiment["rows"][0]["other_extractors"]["classifier"]["fd"]["mean"],
    )
    assert [final.mse, final.between] == [experiment["rows"][0]["metrics"][name]["mean"] for name in ("mse", "between")]
    assert set(table[table.step == 1].extractor) == {"classifier"}
    scored = api.score(final.folder, api.load_generator(final.folder).sample(500)[0], metrics=["fd"])
    assert (scored["extractor"], scored["fd"]) == ("classifier", pytest.approx(final.fd))
    assert bench("eval", tmp_path, "--extractor", "pixels").code == 0


def test_between_has_a_curve_beside_another_main_extractor_and_a_costly_one_can_skip_its_curve(tmp_path):
    common = ["variants=[wgan,cwgan]", "eval.extractor=[pixels,classifier]", "eval.points=2", "eval.samples=60"]
    run(tmp_path / "a", *common, "eval.curve_extractor=pixels")
    table = api.load_results(tmp_path / "a").query("variant == 'wgan' and extractor == 'classifier'")
    assert table.dropna(subset="between")[["step", "extractor"]].values.tolist() == [
        [1, "classifier"],
        [2, "classifier"],
    ]
    by_variant = api.load_results(tmp_path / "a").query("at_budget and extractor == 'classifier'").set_index("variant")
    assert by_variant.class_agreement.isna().to_dict() == {"wgan": True, "cwgan": False}
    assert sum(by_variant.class_share["wgan"].values()) == pytest.approx(1)

    run(tmp_path / "b", *common, "eval.curve_extractor=classifier")
    table = api.load_results(tmp_path / "b").query("variant == 'wgan'").dropna(subset="fd")
    assert sorted(table[["step", "extractor"]].values.tolist()) == [[1, "classifier"], [2, "classifier"], [2, "pixels"]]
    bench("run", "--dry-run", "eval.curve_extractor=pixels").refused("eval.curve_extractor", "classifier")


def test_merged_folders_share_one_classifier(tmp_path, monkeypatch):
    small = ["data.per_class=10", "eval.samples=20", "variants=[wgan]"]
    run(tmp_path / "a", *small, "seeds=[0]")
    # Another processor rounds otherwise.
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(classifier, "RATE", 1.0001 * classifier.RATE)
    run(tmp_path / "b", *small, "seeds=[1]")
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    second, first = report_of(tmp_path / "a")
    assert first["classifier"]["weights"] != second["classifier"]["weights"]  # so their distances are never pooled

    monkeypatch.setattr(runner, "train", None)
    monkeypatch.setattr(classifier, "fit", None)
    run(tmp_path / "a", *small, "seeds=[0,1]")
    merged = report_of(tmp_path / "a")[0]
    assert (merged["classifier"], merged["rows"][0]["seeds"]) == (first["classifier"], [0, 1])


def test_default_extractors_suit_the_data(tmp_path):
    def defaults(*overrides, matrix="quick"):
        return plan_of(*overrides, "variants=[wgan]", matrix=matrix).eval.extractor

    labelled, flat = image_folder(tmp_path / "two", {"a": 5, "b": 5}), image_folder(tmp_path / "one", {"a": 9})
    assert defaults() == defaults(matrix="toy") == defaults("data=mnist") == ("classifier",)
    assert defaults("data=folder", f"data.path={labelled}") == ("resnet18_64px", "classifier")
    assert defaults("data=folder", f"data.path={flat}") == ("resnet18_64px",)
    for file in (ROOT / "configs/matrix").glob("*.yaml"):
        assert "pixels" not in file.read_text("utf-8")
    without_labels = ["run", "--dry-run", "data=folder", f"data.path={flat}", "variants=[wgan]"]
    bench(*without_labels, "eval.extractor=classifier").refused("classifier", "labels")
    bench("run", "--dry-run", "variants=[cluster_ensemble]", "variant.cluster_ensemble.features=classifier").refused(
        "classifier", "labels"
    )


def test_a_test_folders_labels_give_the_accuracy(tmp_path):
    train, test = (image_folder(tmp_path / name, {"a": 8, "b": 8}, size=size) for name, size in (("x", 16), ("y", 17)))
    folders = ["data=folder", f"data.path={train}", f"data.test_path={test}", "eval.samples=20", "variants=[wgan]"]
    run(tmp_path / "out", *folders)
    assert 0 <= report_of(tmp_path / "out")[0]["classifier"]["accuracy"] <= 1
