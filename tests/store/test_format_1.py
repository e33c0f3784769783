"""The fixtures were written by earlier releases. Never regenerate one: add another beside it.

`format-1-history` has a raised budget, an edit that was undone, truncation, a second protocol, an interrupted cell and
a diverged one. Its long_table.csv is what that release read from it. `format-1-hinge` has a critic with neither
BatchNorm nor biases. `format-1-continued` is one cell of that history after commit b8c6887 trained it from 4 steps
to 6, which wrote format 2 with null for the signature, and for the hash and probe outputs of the weights at step 4.
"""

import json
import shutil

import pandas as pd
import pytest
import torch

import bench as api
from bench.building import signatures
from bench.building.probes import WEIGHTED_NORM
from bench.models import BUILDERS, backbones
from bench.store import format1
from bench.system.errors import InputError
from tests.helpers import PIXELS, ROOT, bench, plan_of, records, replace_slope, report_of, run_here, tasks_of

TINY = ["model.width=4", "model.latents=2", "train.steps=4", "train.critic_steps=1", "eval.samples=20"]
TINY += ["data.per_class=10", "train.batch=8", "eval.mse.steps=2", PIXELS]
CONTINUED = "smoke/wgan-seed1-ddd737801165"


def copy(tmp_path, name="format-1-history"):
    return shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "out")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(out, *overrides):
    result = bench("run", "--matrix", "smoke", "--out", out, *TINY, *overrides)
    assert result.code == 0, result.err


def has_every_old_number(out, metrics):
    old = pd.read_csv(out / "long_table.csv").fillna({"truncation": ""})
    new = api.load_results(out).assign(folder=lambda table: table.folder.str.rpartition("/")[2])
    columns = [
        "folder",
        "variant",
        "seed",
        "lam",
        "step",
        "images",
        "flops",
        "protocol",
        "truncation",
        "samples",
        *metrics,
    ]
    return {*old[columns].fillna(-1).round(9).itertuples(index=False)} <= {
        *new[columns].fillna(-1).round(9).itertuples(index=False)
    }


def test_it_opens_whole_and_reading_rewrites_nothing(tmp_path):
    before = files(out := copy(tmp_path))
    assert has_every_old_number(out, ["fd", "kid", "mse", "precision", "copied", "kept", "train_seconds"])
    rows = [[(row["label"][:5], row["n"], row["diverged"]) for row in e["rows"]] for e in report_of(out)]
    assert rows == [[("wgan", 2, False), ("gmgan", 0, True)], [("regul", 1, False)], [("regul", 1, False)]]
    assert [(e["samples"], e["earlier"], "held_out" in e["calibration"]) for e in report_of(out)] == [
        (20, ["wgan"], True),
        (21, [], True),
        (20, [], True),
    ]
    assert sorted(cell["status"] for cell in bench("status", out, "--json").json()) == [
        "diverged",
        *["done"] * 4,
        "waiting",
    ]
    assert "data:image/png" in bench("report", out, "--format", "html").out
    for final in api.load_results(out).query("final and samples == 20").itertuples():
        images, _ = api.load_generator(final.folder).sample(20)
        assert api.score(final.folder, images, metrics=["fd"])["fd"] == pytest.approx(final.fd, rel=1e-3)
    assert files(out) == before


def test_it_trains_further_and_loses_nothing(tmp_path, here):
    out, cell = copy(tmp_path), "smoke/wgan-seed1-ddd737801165"
    samples, picture = api.load_generator(out / cell).sample()[0], (out / cell / "samples.png").read_bytes()
    before = [{row["label"]: row["metrics"].get("fd") for row in e["rows"]} for e in report_of(out)]
    for folder in (out, tmp_path / "fresh"):
        run(folder, "variants=[wgan,cwgan]", "seeds=[0,1]", "train.steps=6")

    assert {r.job.title: r.provenance[-1].from_step for r in records(out) if r.job.steps == 6} == {
        "wgan seed 0": 4,
        "wgan seed 1": 4,
        "cwgan seed 0": 3,
        "cwgan seed 1": 0,
    }
    further, *others = report_of(out)
    for ours, theirs in zip(further["rows"], report_of(tmp_path / "fresh")[0]["rows"], strict=True):
        assert ours["metrics"]["fd"]["values"] == pytest.approx(theirs["metrics"]["fd"]["values"], rel=1e-2)
    assert [{row["label"]: row["metrics"].get("fd") for row in e["rows"]} for e in others] == before
    assert has_every_old_number(out, ["fd", "mse", "precision"])
    assert (api.load_generator(out / cell, step=4).sample()[0] == samples).all()
    assert (out / cell / "samples-4.png").read_bytes() == picture


def test_asking_for_it_again_trains_nothing(tmp_path, here, monkeypatch):
    out = copy(tmp_path)
    before = report_of(out)[0]["rows"][0]
    monkeypatch.setattr("bench.launch.runner.train", None)
    run(out, "variants=[wgan]", "seeds=[0,1]")
    assert bench("eval", out).code == 0
    (after,) = (row for experiment in report_of(out) for row in experiment["rows"] if row["label"] == "wgan")
    assert (after["metrics"]["fd"], "diversity" in after["metrics"]) == (before["metrics"]["fd"], True)


def test_todays_default_extractor_measures_its_weights_in_another_table(tmp_path, here, monkeypatch):
    out = copy(tmp_path)
    before = report_of(out)
    monkeypatch.setattr("bench.launch.runner.train", None)
    run(out, "variants=[wgan]", "seeds=[0,1]", "eval.extractor=auto")
    new, *old = report_of(out)
    assert (list(new["controls"]), new["rows"][0]["n"], old) == (["classifier"], 2, before)


def test_a_critic_without_biases_opens_and_trains_on_only_when_asked_for(tmp_path, here):
    out, cell = copy(tmp_path, "format-1-hinge"), "smoke/wgan-seed0-f193a1f1c938"
    (old,) = api.load_results(out).query("final").fd
    images, _ = api.load_generator(out / cell).sample(20)
    assert api.score(out / cell, images, metrics=["fd"])["fd"] == pytest.approx(old, rel=1e-3)

    before, further = files(out / cell), ["train=hinge_sn", "variants=[wgan]", "seeds=[0]", "train.steps=6"]
    run(out, *further)
    assert files(out / cell) == before

    out = copy(tmp_path / "kept", "format-1-hinge")
    run(out, *further, "--changed-code", "keep")
    assert [(r.job.cell.train.critic_bias, r.provenance[-1].from_step) for r in records(out)] == [(False, 4)]


def test_a_lost_record_comes_back_from_its_checkpoint(tmp_path):
    out = copy(tmp_path, "format-1")
    final = api.load_results(out).query("final").iloc[0]
    next(out.rglob("record.json")).unlink()
    (task,) = tasks_of(out, "variants=[cwgan]", "model.width=2", "model.latents=2", PIXELS)
    assert (task.folder, run_here(task).status) == (final.folder, "done")
    assert api.load_results(out).query("final").fd.tolist() == [pytest.approx(final.fd, rel=1e-3)]
    assert records(out)[0].provenance[-1].from_step == 10


def test_the_nulls_of_a_continued_cell_are_filled_as_it_is_read(tmp_path, here):
    out = copy(tmp_path, "format-1-continued")
    before = files(out)
    original = ROOT / "tests/fixtures/format-1-history" / CONTINUED
    images, _ = api.load_generator(out / CONTINUED, step=4).sample()
    assert (images == api.load_generator(original).sample()[0]).all()
    assert set(api.load_results(original).fd) < set(api.load_results(out).fd)
    assert files(out) == before

    assert bench("eval", out, "--samples", 22).code == 0
    run(out, "variants=[wgan]", "seeds=[1]", "train.steps=7")
    (record,) = records(out)
    assert record.provenance[-1].from_step == 6
    assert set(api.load_results(original).fd) < set(api.load_results(out).fd)
    assert not list(out.rglob("*.of-weights-*"))


def test_a_budget_whose_weights_are_gone_is_sampled_only_from_the_checkpoint(tmp_path):
    cell = copy(tmp_path) / CONTINUED
    shutil.copy(ROOT / "tests/fixtures/format-1-continued" / CONTINUED / "checkpoint.pt", cell)
    assert api.load_generator(cell).step == 6
    with pytest.raises(InputError, match="no checkpoint or snapshot of step 4"):
        api.load_generator(cell, step=4)


@pytest.mark.parametrize("fixture", ["format-1-history", "format-1-continued"])
def test_its_weights_are_not_sampled_through_an_edited_generator(tmp_path, monkeypatch, fixture):
    out = copy(tmp_path, fixture)
    monkeypatch.setattr(*replace_slope(0, 0.1))
    monkeypatch.setattr(signatures, "_outcomes", {})
    with pytest.raises(InputError, match="generator's code has changed"):
        api.load_generator(out / CONTINUED, step=4)


@pytest.mark.parametrize("fixture", ["format-1-history", "format-1-continued"])
def test_its_results_are_not_passed_off_as_changed_codes(tmp_path, monkeypatch, fixture):
    out = copy(tmp_path, fixture)
    monkeypatch.setattr(*replace_slope(0.2, 0.25))
    monkeypatch.setattr(signatures, "_outcomes", {})
    bench("run", "--matrix", "smoke", "--out", out, *TINY, "variants=[wgan]").refused("code has changed")


def test_todays_code_computes_what_format_1_did_but_for_the_proximal_step_at_zero(tmp_path):
    overrides = ["variants=[wgan,cwgan,gmgan,projection_cgan,full_ensemble,random_ensemble,regularized_ensemble]"]
    overrides += ["lam=[0,0.1]", "solver=proximal", "sweep.train=[wgan,wgan_gp,hinge_sn,relativistic]"]
    cells = [task.job.cell for task in tasks_of(tmp_path, *TINY, "data.per_class=20", "model.width=8", *overrides)]
    cells = [cell.replace(train=cell.train.replace(critic_bias=False)) for cell in cells]
    cells += [cell.replace(model=cell.model.replace(backbone=name)) for name in ("resnet", "mlp") for cell in cells[:3]]
    cells += [cell.replace(builder="a_plug_in") for cell in cells[:3]]
    of_later_features = {WEIGHTED_NORM, "the loop of mgan", "the loop with a further network"}
    changed = set()
    for cell in cells:
        converted = format1.missing.signature_of(cell.model_dump())
        assert signatures.signature(cell).keys() - of_later_features <= converted.keys()
        changed.update(signatures.changes(converted, cell))
    assert changed == {"the proximal solver (mean) at λ = 0"}
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("backbone", backbones.BACKBONES)
def test_every_builder_has_a_signature_on_every_backbone(backbone):
    cell = plan_of("variants=[wgan]", f"model.backbone={backbone}").rows[0].candidates[0].cell
    outcomes = [next(iter(signatures.signature(cell.replace(builder=name)).values())) for name in BUILDERS]
    assert all(0 < value < 1e6 for outcome in outcomes for value in outcome)


def test_a_field_from_a_newer_release_is_no_damage(tmp_path):
    path = next(copy(tmp_path, "format-1").rglob("record.json"))
    fields = json.loads(path.read_text())
    fields["job"]["cell"]["train"]["warmth"] = 1
    path.write_text(json.dumps(fields))
    bench("report", tmp_path).refused("'warmth'", "newer")
