"""Whatever a folder has been through, its report is true to the last command."""

import json
import os
import random
import shutil
from typing import NamedTuple

import pytest
import torch

import bench as api
from bench import store
from bench.building import plugins, signatures
from bench.experiment.folders import experiments
from bench.models import backbones, builders
from bench.training import objectives, updates
from tests.helpers import (
    PIXELS,
    InProcess,
    bench,
    image_folder,
    records,
    replace_slope,
    report_of,
    results_of,
    tasks_of,
)

pytestmark = pytest.mark.usefixtures("here")

TINY = ["model.width=4", "model.latents=2", "train.critic_steps=1", "eval.samples=20", "eval.mse.steps=1", PIXELS]
SLOW = "+variant.wgan.train.lr=1e-7"
CLAIM = "claims=['cwgan beats wgan on fd']"


@pytest.fixture(autouse=True)
def few_metrics(monkeypatch):
    """The others take most of a tiny cell's time."""
    metrics = plugins.BUILT_IN["metric"]
    names = "fd", "mse", "distinct_params", "between"  # the smoke matrix's claims name the last
    monkeypatch.setitem(plugins.BUILT_IN, "metric", {name: metrics[name] for name in names})


def attempt(out, *overrides, matrix="smoke"):
    return bench("run", "--matrix", matrix, "--out", out, *TINY, *overrides)


def run(out, *overrides, matrix="smoke"):
    """Returns the current experiment."""
    result = attempt(out, *overrides, matrix=matrix)
    assert result.code == 0, result.err
    return report_of(out)[0]


def interrupted(out, *overrides, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(InProcess, "stop_at", step)
        return attempt(out, *overrides).code


def distances(experiment):
    return {row["label"]: row["metrics"]["fd"]["values"] for row in experiment["rows"]}


def runs_recorded(out):
    return sum(len(record.provenance) for record in records(out))


def test_an_undone_edit_leaves_the_model_asked_for_last(tmp_path):
    first = run(tmp_path, "variants=[wgan]")
    edited = run(tmp_path, "variants=[wgan]", SLOW)
    assert distances(edited) != distances(first)
    assert run(tmp_path, "variants=[wgan]") == first | {"earlier": ["wgan"]}
    assert runs_recorded(tmp_path) == 2

    table = api.load_results(tmp_path)
    assert table[table.final].groupby("label").fd.agg(list).to_dict() == distances(first)
    assert set(table.groupby(["label", "fingerprint", "setting", "protocol"], dropna=False).folder.nunique()) == {1}
    assert table.folder.nunique() == 2  # the other is still there


def test_a_seed_counts_once_however_it_is_copied(tmp_path):
    before = run(tmp_path, "variants=[wgan,cwgan]", "seeds=[0,1]", CLAIM)
    length = len(api.load_results(tmp_path))
    for cell in list(tmp_path.glob("smoke/*-seed*")):
        shutil.copytree(cell, f"{cell}.bak")
        shutil.copytree(cell, cell.with_name(f"A copy of {cell.name} (2)"))
    assert (report_of(tmp_path), len(api.load_results(tmp_path))) == ([before], length)
    assert len(bench("status", tmp_path, "--json").json()) == 4
    run(tmp_path, "variants=[wgan]", "train.steps=11")
    assert [path.parent.name[:5] + path.parent.suffix for path in tmp_path.glob("smoke/*/snapshot-11.pt")] == ["wgan-"]


@pytest.mark.parametrize("file", ["checkpoint.pt", "snapshot-10.pt"])
def test_another_seeds_weights_are_refused_by_name(tmp_path, file):
    run(tmp_path, "variants=[wgan]", "seeds=[0,1]")
    zero, one = sorted(tmp_path.glob("smoke/wgan-*"))
    shutil.copy(one / file, zero / file)
    bench("sample", zero, "--out", tmp_path / "samples").refused(zero / file, "another cell")
    if file == "checkpoint.pt":
        attempt(tmp_path, "variants=[wgan]", "train.steps=12").refused(zero / file, "wgan seed 1")
    assert (zero / file).read_bytes() == (one / file).read_bytes()


def test_every_budget_stays_whole_and_a_smaller_one_equals_a_fresh_run(tmp_path):
    out, both = tmp_path / "out", ["variants=[wgan,cwgan]", "seeds=[0,1]", CLAIM]
    ten = run(out, *both)
    samples = api.load_generator(cell := next(out.glob("smoke/wgan-seed0-*"))).sample()[0]
    twelve = run(out, "variants=[wgan]", "train.steps=12")
    assert interrupted(out, *both, "train.steps=100000", step=14) == 130
    assert report_of(out)[1:] == [twelve, ten]

    furthest = (cell / "checkpoint.pt").read_bytes()
    assert interrupted(out, "variants=[wgan]", "train.steps=7", step=5) == 130
    assert run(out, "variants=[wgan]", "train.steps=7") == run(tmp_path / "fresh", "variants=[wgan]", "train.steps=7")
    assert report_of(out)[1:] == [twelve, ten]  # the mistyped budget has been given up
    assert results_of(out)[cell.name][2][7] == results_of(tmp_path / "fresh")[cell.name][2][7]
    assert ((cell / "checkpoint.pt").read_bytes(), list(cell.glob("checkpoint-*"))) == (furthest, [])
    assert api.load_generator(cell).step == 7
    assert (api.load_generator(cell, step=10).sample()[0] == samples).all()


@pytest.mark.parametrize("names", [("a/study", "b/study"), ("実験", "研究")])
def test_two_matrix_files_stay_apart(tmp_path, names):
    files = [tmp_path / f"{name}.yaml" for name in names]
    for file, variant in zip(files, ("cwgan", "gmgan"), strict=True):
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"extends: smoke\nvariants: [wgan, {variant}]\nclaims: [{variant} beats wgan on fd]")
    for file in (*files, files[0]):
        run(tmp_path / "out", matrix=file)
    files[0].write_text(files[0].read_text().replace("[wgan, cwgan]", "[projection_cgan]"))  # still the same study
    run(tmp_path / "out", matrix=files[0])
    found = {e["claims"][0]["claim"][:5]: list(distances(e)) for e in report_of(tmp_path / "out")}
    assert found == {"cwgan": ["wgan", "cwgan", "projection_cgan"], "gmgan": ["wgan", "gmgan"]}


def test_one_files_results_pool_when_merged_and_its_copy_is_another_study(tmp_path):
    file = tmp_path / "study.yaml"
    for seed, out in enumerate("ab"):
        file.write_text(f"extends: smoke\nvariants: [wgan]\nseeds: [{seed}]")
        run(tmp_path / out, matrix=file)
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    assert [experiment["rows"][0]["n"] for experiment in report_of(tmp_path / "a")] == [2]
    (tmp_path / "copy").mkdir()
    run(tmp_path / "b", matrix=(copy := shutil.copy(file, tmp_path / "copy")))
    assert list(distances(run(tmp_path / "b", "variants=[cwgan]", matrix=copy))) == ["wgan", "cwgan"]
    assert list(distances(run(tmp_path / "b", matrix=file))) == ["wgan"]


def test_eval_follows_data_that_moved_and_keeps_the_commands(tmp_path):
    own = ["data=folder"]
    run(tmp_path / "out", *own, f"data.path={image_folder(tmp_path / 'a', {'x': 9, 'y': 9})}", "variants=[wgan]")
    run(tmp_path / "out", *own, f"data.path={(tmp_path / 'a').rename(tmp_path / 'b')}", "variants=[cwgan]")
    assert bench("eval", *tmp_path.glob("out/smoke/wgan-*"), "--samples", 21).code == 0
    assert [[row["n"] for row in experiment["rows"]] for experiment in report_of(tmp_path / "out")] == [[1, 0], [1, 1]]
    assert bench("eval", tmp_path / "out").code == 0
    assert all(f"variants=[{name}]" in bench("report", tmp_path / "out").out for name in ("wgan", "cwgan"))


@pytest.fixture
def edit(monkeypatch):
    """Changes the package's code, as far as a new process would see."""

    def edit(*change):
        monkeypatch.setattr(*change) if change else None
        monkeypatch.setattr(signatures, "_outcomes", {})

    return edit


STEEPER = replace_slope(0.2, 0.25)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (STEEPER, "dcgan networks of wgan"),
        ((updates, "to_signed", lambda x, plain=updates.to_signed: plain(x) * 0.999), "wgan loop"),
        ((objectives, "_mean", lambda per_sample: per_sample.sum(1)), "wgan loop"),
    ],
)
def test_changed_code_stops_a_run_and_offers_both_choices(tmp_path, edit, change, word):
    run(tmp_path, "variants=[wgan]")
    edit(*change)
    for more in ([], ["seeds=[1]"], ["train.steps=11"]):
        attempt(tmp_path, "variants=[wgan]", *more).refused(word, "--changed-code retrain", "--changed-code keep")


def test_retraining_keeps_the_old_results_and_keeping_is_remembered(tmp_path, edit):
    old = run(tmp_path / "a", "variants=[wgan,cwgan]")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    edit(*STEEPER)
    new = run(tmp_path / "a", "variants=[wgan]", "--changed-code", "retrain")
    assert distances(new) == distances(run(tmp_path / "fresh", "variants=[wgan]")) != {"wgan": distances(old)["wgan"]}
    assert sorted(new["earlier"]) == ["cwgan", "wgan"]  # nor does the old cWGAN share the new code's table
    assert run(tmp_path / "a", "variants=[wgan]") == new

    run(tmp_path / "b", "variants=[wgan,cwgan]", "--changed-code", "keep")
    assert distances(run(tmp_path / "b", "variants=[wgan,cwgan]")) == distances(old)
    assert "kept" in bench("report", tmp_path / "b").out
    run(tmp_path / "b", "variants=[wgan]", "train.steps=11")

    edit(*replace_slope(0.2, 0.2))
    attempt(tmp_path / "b", "variants=[wgan]", "train.steps=11").refused("code has changed")  # both have trained it
    assert distances(run(tmp_path / "a", "variants=[wgan,cwgan]")) == distances(old)
    assert runs_recorded(tmp_path / "a") == 3


def test_an_edit_that_computes_the_same_retrains_nothing(tmp_path, edit, monkeypatch):
    before = run(tmp_path, "variants=[wgan]")
    edit(updates, "to_signed", lambda x: (x.movedim(-1, -3).to(torch.get_default_dtype()) / 255 - 0.5) * 2)
    monkeypatch.setitem(backbones.BACKBONES, "resnet", None)

    def wgan(setup, latents: int | None = None, gain: float = 1.0):  # an option more
        return builders.wgan(setup, latents)

    monkeypatch.setitem(plugins.BUILT_IN["builder"], "wgan", wgan)
    assert (run(tmp_path, "variants=[wgan]"), runs_recorded(tmp_path)) == (before, 1)


def test_weights_are_not_sampled_through_another_generator(tmp_path, edit):
    run(tmp_path, "variants=[wgan]")
    (cell,) = tmp_path.glob("smoke/wgan-*")
    edit(*STEEPER)  # the critic's
    assert bench("sample", cell, "--out", tmp_path / "a.npz").code == 0
    edit(*replace_slope(0, 0.1))
    bench("sample", cell, "--out", tmp_path / "b.npz").refused("generator's code has changed")
    assert bench("eval", tmp_path, "--samples", 21).code == 1


def test_another_variant_moves_no_verdict(tmp_path):
    (before,) = run(tmp_path, "variants=[wgan,cwgan]", "seeds=[0,1]")["claims"]
    after = run(
        tmp_path, "variants=[full_ensemble,equivalent_ensemble]", "seeds=[0,1]", "variant.equivalent_ensemble.width=1"
    )
    assert (after["claims"][0], before["comparisons"][0]["interval"] is None) == (before, False)
    assert after["claims"][1]["verdict"] != "not run"


def test_measurements_belong_to_their_weights(tmp_path, monkeypatch):
    before = run(tmp_path, "variants=[wgan]")
    (cell,) = tmp_path.glob("smoke/wgan-*")
    (cell / "checkpoint.pt").unlink()
    assert bench("eval", tmp_path, "--samples", 21).code == 0  # from the snapshot
    assert not (cell / "checkpoint.pt").exists()

    (cell / "snapshot-10.pt").unlink()
    bench("eval", tmp_path, "--samples", 22).refused("no cell", "weights")
    assert (run(tmp_path, "variants=[wgan]"), list(cell.glob("*.pt"))) == (before, [])

    # As on another processor, the same seed now trains to other weights.
    monkeypatch.setattr("bench.building.networks.derive_seed", lambda *arguments: 5)
    run(tmp_path, "variants=[wgan]", "eval.samples=23")
    assert [e["samples"] for e in report_of(tmp_path)] == [23]
    after = run(tmp_path, "variants=[wgan]")
    assert distances(after) != distances(before)
    assert [api.score(cell, api.load_generator(cell).sample()[0], metrics=["fd"])["fd"]] == distances(after)["wgan"]
    assert len(list(cell.glob("snapshot-10.json.of-weights-*"))) == 1


def test_a_metric_that_a_finished_cell_lacks_comes_from_its_snapshot(tmp_path, monkeypatch):
    before = run(tmp_path, "variants=[wgan]")
    run(tmp_path, "variants=[wgan]", "train.steps=12")
    monkeypatch.setitem(plugins.BUILT_IN["metric"], "kid", plugins.METRICS["kid"])
    with monkeypatch.context() as patch:
        patch.setattr("bench.launch.runner.train", None)
        after = run(tmp_path, "variants=[wgan]")
    assert after["rows"][0]["metrics"].keys() - before["rows"][0]["metrics"].keys() == {"kid"}
    assert after == run(tmp_path / "fresh", "variants=[wgan]")


@pytest.mark.parametrize("change", ["eval.curve_samples=30", "eval.samples=30", "eval.points=3"])
def test_curves_outlive_a_change_of_evaluation(tmp_path, change):
    def curve():
        (row,) = experiments(*store.matrix_folders(tmp_path))[0].models
        return row.best_curve.values("fd@1")

    run(tmp_path, "variants=[wgan]")
    before = curve()
    run(tmp_path, "variants=[wgan]", change)
    assert (curve(), list(before)) == (before, [5, 10])


LOSS = """from bench.plugin import register_objective


@register_objective
def mine(real, fake):
    return (real - TARGET).square() + fake.square(), (fake - TARGET).square()
"""
METRIC = """from bench.plugin import register_metric


@register_metric(better="lower")
def gap(real, fake):
    return (real.mean(0) - fake.mean(0)).norm() + OFFSET
"""


def write_loss(folder, target):
    (folder / "loss.py").write_text(LOSS.replace("TARGET", str(target)))
    return folder / "loss.py"


@pytest.mark.parametrize("for_all", [True, False])
def test_no_verdict_crosses_two_versions_of_a_loss(tmp_path, for_all):
    keys = ["train.objective"] if for_all else [f"variant.{name}.train.objective" for name in ("wgan", "cwgan")]
    common = [f"plugins=[{write_loss(tmp_path, 1)}]", *(f"{key}=mine" for key in keys), "seeds=[0,1]", CLAIM]
    before = run(tmp_path / "out", *common, "variants=[wgan,cwgan]")
    write_loss(tmp_path, 2)
    after = run(tmp_path / "out", *common, "variants=[wgan]")
    assert after["claims"][-1]["verdict"] == "not run"
    if for_all:
        assert (list(distances(after)), report_of(tmp_path / "out")[1:]) == (["wgan"], [before])
    else:
        old = after["claims"][0]
        assert (old["comparisons"], "[earlier" in old["left"]) == (before["claims"][0]["comparisons"], True)


def test_a_run_that_starts_meanwhile_hides_no_verdict(tmp_path, monkeypatch):
    def launch(self, tasks, tracker, plain=InProcess.launch):
        if not tasks[0].calibrate:
            monkeypatch.setattr(InProcess, "launch", plain)
            tasks_of(tmp_path, *TINY, "variants=[wgan,cwgan]", "seeds=[0,1,2]", CLAIM)
        plain(self, tasks, tracker)

    monkeypatch.setattr(InProcess, "launch", launch)
    (printed,) = run(tmp_path, "variants=[wgan,cwgan]", "seeds=[0,1]", CLAIM)["claims"][-1:]
    assert printed["seeds"] == [2, 2]
    assert printed in run(tmp_path, "variants=[wgan,cwgan]", "seeds=[0,1,2]", CLAIM)["claims"]


def test_each_new_protocol_adds_one_experiment(tmp_path):
    run(tmp_path, "variants=[wgan,cwgan]", "seeds=[0,1]", CLAIM)
    counts = []
    for overrides in (["eval.samples=21"], ["eval.mse.steps=2"], ["eval.margin=0.3"], [], ["eval.samples=21"]):
        assert bench("eval", tmp_path, *overrides).code == 0
        counts.append(len(report_of(tmp_path)))
    assert counts == [2, 3, 4, 4, 4]
    claims = [claim for experiment in report_of(tmp_path) for claim in experiment["claims"]]
    assert [(claim["seeds"], claim["remark"]) for claim in claims] == [([2, 2], "no extractor passed its controls")] * 4


def test_health_does_not_depend_on_the_number_of_points(tmp_path):
    overrides = ["variants=[wgan,cwgan]", "train=wgan_gp", "train.lr=0.01", "train.steps=40"]
    few, many = (run(tmp_path / str(points), *overrides, f"eval.points={points}") for points in (1, 20))
    assert few["rows"] == many["rows"]
    assert any("still improving" in row["health"] for row in few["rows"])


class Command(NamedTuple):
    variants: list[str]
    seeds: list[int]
    experiment: tuple[str, ...]  # the overrides that decide which table it joins
    others: list[str]  # its claims and looks


def copy_if_missing(source, target):
    if not os.path.exists(target):  # noqa: PTH110 (copytree gives text)
        shutil.copy(source, target)


class History:
    """Random commands, edits and mishaps."""

    def __init__(self, seed, root):
        self.choose, self.root, self.out = random.Random(seed).choice, root, root / "out"
        self.slow = {}  # for each experiment, whether the WGAN was last asked for with its edit
        self.edit_loss()
        self.edit_metric()

    def edit_loss(self):
        self.loss = self.choose([1, 2])
        write_loss(self.root, self.loss)

    def edit_metric(self):
        (self.root / "metric.py").write_text(METRIC.replace("OFFSET", self.choose("012")))

    def command(self):
        variants = self.choose([["wgan"], ["cwgan"], *[["wgan", "cwgan"]] * 4])
        seeds = self.choose([[0], [1], [0, 1], [0, 1], [0, 1, 2], [2, 3]])
        experiment = self.choose([*[("train.steps=2",)] * 5, ("train.steps=3",), *[("train.objective=mine",)] * 2])
        if "wgan" in variants:
            self.slow[self.table(experiment)] = self.choose([False, False, True])
        claims = ["cwgan beats wgan on fd", "wgan beats cwgan on mse", "cwgan matches wgan on gap within 1%"]
        claims = [claim for claim in claims if self.choose([True, True, False])]
        looks = self.choose([[], [], ["max_seeds=3"], ["max_seeds=4"]])
        return Command(variants, seeds, experiment, [f"claims={claims}", *looks])

    def table(self, experiment):
        return experiment, self.loss if "train.objective=mine" in experiment else None

    def words(self, command):
        lists = [f"variants={command.variants}", f"seeds={command.seeds}"]
        edits = [SLOW] if self.slow.get(self.table(command.experiment)) else []
        plugins = f"plugins=[{self.root}/loss.py,{self.root}/metric.py]"
        return [*lists, plugins, "train.steps=2", *command.experiment, *command.others, *edits]

    def mishap(self):
        """Returns whether results may have been lost."""
        cells = sorted(self.out.glob("smoke/*-seed*"))
        events = ["interrupt", "merge", "overwrite", "edit the loss", "edit the metric"]
        event = self.choose(events + ["copy", "delete", "lose a file"] * bool(cells))
        if event == "interrupt":
            interrupted(self.out, *self.words(self.command()), step=1)
        elif event in ("merge", "overwrite"):
            shutil.rmtree(other := self.root / "other", ignore_errors=True)
            run(other, *self.words(self.command()))
            copy = shutil.copy if event == "overwrite" else copy_if_missing
            shutil.copytree(other, self.out, dirs_exist_ok=True, copy_function=copy)
        elif event == "edit the loss":
            self.edit_loss()
        elif event == "edit the metric":
            self.edit_metric()
        elif event == "copy":
            shutil.copytree(cell := self.choose(cells), f"{cell}.bak", dirs_exist_ok=True)
        elif event == "delete":
            shutil.rmtree(self.choose(cells))
        else:
            self.choose(sorted(self.choose(cells).iterdir())).unlink()
        return event in ("overwrite", "delete", "lose a file")


def verdicts_of(out):
    """Every verdict that has an interval and waits for nothing, with all that it rests on."""
    verdicts = set()
    for experiment in report_of(out) if out.exists() else []:
        for kind in ("claims", "repeats"):
            for claim in experiment[kind]:
                if claim["comparisons"] and claim["comparisons"][0]["interval"] and "waits" not in claim["remark"]:
                    fields = [claim[key] for key in ("claim", "verdict", "seeds", "comparisons")]
                    verdicts.add(json.dumps([experiment["experiment"], kind, *fields, claim["declared"]]))
    return verdicts


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 3))))
def test_after_any_history_no_verdict_has_moved_and_the_rows_are_those_of_an_empty_folder(tmp_path, seed):
    history = History(seed, tmp_path)
    verdicts = set()
    for turn in range(7):
        if history.mishap():
            verdicts &= verdicts_of(history.out)
        command = history.command()
        report = run(history.out, *history.words(command))
        assert verdicts <= verdicts_of(history.out)
        verdicts = verdicts_of(history.out)

        rows = {row["label"]: row for row in report["rows"]}
        for claim in report["claims"] + report["repeats"]:
            assert claim["verdict"] == "not run" or {claim["left"], claim["right"]} <= rows.keys()
        for variant in command.variants:  # earlier commands may have left more seeds, and other metrics
            row = rows[variant]
            assert set(command.seeds) <= set(row["seeds"])
            alone = command._replace(variants=[variant], seeds=row["seeds"], others=["claims=[]"])
            (fresh,) = run(tmp_path / f"fresh-{turn}-{variant}", *history.words(alone))["rows"]
            for each in (row, fresh):
                del each["health"], each["metrics"]["gap"]
            assert row == fresh
    assert verdicts or seed >= 3  # the histories that are always run have something to keep
