"""The fixtures were written by commit b8c6887, whose plans hold no declarations. Never regenerate one.

Each report.json is what that commit's `bench report --format json` printed. Only the last two have weights.

| fixture | commands, after `bench run --matrix smoke` and TINY |
|---|---|
| tuned, swept, best | One each, as in `COMMANDS` |
| late | Two variants under the inherited claims, and then under another claim |
| added | Seeds 0 and 1, and then seed 2 |
| packed | `BOTH`, and then `bench pack`, which wrote a folder for each cell |
| interrupted, no-critic-bias | One cell, stopped on its way to 600 steps |
"""

import json
import shutil

import pytest

import bench as api
from tests.helpers import PIXELS, ROOT, bench, records, report_of

TINY = ["model.width=4", "model.latents=2", "train.critic_steps=1", "eval.samples=20", "eval.mse.steps=1", PIXELS]
BOTH = ["train.steps=6", "variants=[wgan,cwgan]", "claims=['cwgan beats wgan on fd']", "seeds=[0,1]"]
MARKS = ["collapsed", "no better than noise"]
COMMANDS = {
    "tuned": [*BOTH, "max_seeds=3", "selection_seeds=[9]", "+tune.train.lr=[1e-4,3e-3]"],
    "best": [
        *["train.steps=6", "variants=[wgan,regularized_ensemble]", "variant.regularized_ensemble.width=1"],
        *["lam=[0.01,1]", "selection_seeds=[9]", "seeds=[0,1]"],
        "claims=['regularized_ensemble(lam=best) beats wgan on fd']",
    ],
}


def copy(tmp_path, name):
    out = shutil.copytree(ROOT / "tests/fixtures/format-2" / name, tmp_path / "out")
    return out, json.loads((out / "report.json").read_bytes())[0] if (out / "report.json").exists() else None


def run(out, *overrides):
    result = bench("run", "--matrix", "smoke", "--out", out, *TINY, *overrides)
    assert result.code == 0, result.err


def verdicts(claims):
    fields = ("claim", "point", "left", "right", "seeds", "verdict")
    return [[claim[field] for field in fields] for claim in claims]


def with_failed_controls(claims):
    """The claims as they read once the controls, which that commit did not measure, have failed the pixels.

    After six steps, every model has collapsed, and is then also no better than noise.
    """
    remark = "no extractor passed its controls"
    checked = []
    for claim in claims:
        health = [f"{claim[side]}: {mark}" for side in ("left", "right") for mark in MARKS]
        checked.append(claim | {"remark": "; ".join(filter(None, [claim["remark"], remark])), "health": health})
    return checked


def intervals(claims):
    return [end for claim in claims for comparison in claim["comparisons"] for end in comparison["interval"]]


@pytest.mark.parametrize("name", ["tuned", "swept", "best", "packed"])
def test_it_gives_the_same_numbers_and_verdicts_and_reading_rewrites_nothing(tmp_path, name):
    out, old = copy(tmp_path, name)
    files = sorted(out.rglob("*"))
    (new,) = report_of(out)
    assert verdicts(new["claims"]) == verdicts(old["claims"])
    assert intervals(new["claims"]) == pytest.approx(intervals(old["claims"]))
    for key in ("label", "point", "tuned", "seeds", "metrics"):
        assert [row[key] for row in new["rows"]] == [row[key] for row in old["rows"]]
    assert [new[key] for key in ("experiment", "calibration", "repeats")] == [old["experiment"], old["calibration"], []]
    assert [tuning["winner"] for tuning in new["tuning"]] == [tuning["winner"] for tuning in old["tuning"]]
    assert sorted(out.rglob("*")) == files


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_without_extra_seeds_trains_nothing_and_declares_nothing(tmp_path, name, here, monkeypatch):
    out, _ = copy(tmp_path, name)
    (before,) = report_of(out)
    monkeypatch.setattr("bench.launch.runner.train", None)
    run(out, *COMMANDS[name], "extra_selection_seeds=0")
    (after,) = report_of(out)
    assert (before["judges"], before["controls"], list(after["controls"])) == (None, {}, ["pixels"])
    of_the_controls = {key: after[key] for key in ("controls", "thresholds", "findings")}
    of_the_controls["rows"] = [row | {"health": MARKS} for row in before["rows"]]
    assert after == before | of_the_controls | {"judges": [], "claims": with_failed_controls(before["claims"])}
    assert after["findings"][0] == before["findings"][0].removesuffix(".") + " (no extractor passed its controls)."


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_breaks_near_ties_and_keeps_the_verdicts(tmp_path, name, here):
    out, old = copy(tmp_path, name)
    run(out, *COMMANDS[name])
    assert {10009, 20009} <= {record.job.cell.seed for record in records(out)}
    (same,) = [experiment for experiment in report_of(out) if experiment["experiment"] == old["experiment"]]
    assert verdicts(same["claims"][:1]) == verdicts(old["claims"])
    assert intervals(same["claims"][:1]) == pytest.approx(intervals(old["claims"]))
    assert sum(len(experiment["claims"]) for experiment in report_of(out)) == 2


def test_claims_that_a_later_run_had_hidden_come_back(tmp_path):
    out, old = copy(tmp_path, "late")
    first, second = report_of(out)[0]["claims"]
    assert (first["claim"], first["seeds"], first["remark"]) == ("cwgan matches wgan on fd within 10%", [2, 2], "")
    assert (verdicts([second]), second["remark"]) == (verdicts(old["claims"]), "declared after its seeds were seen")


def test_a_verdict_on_seeds_that_were_added_by_hand_becomes_a_repeat_and_stays(tmp_path, here):
    out, old = copy(tmp_path, "added")
    (before,) = report_of(out)
    assert [claim["seeds"] for claim in before["claims"]] == [[2, 2]]
    assert intervals(before["repeats"]) == pytest.approx(intervals(old["claims"]))
    run(out, "train.steps=6", "variants=[wgan]", "seeds=[3]")
    (after,) = report_of(out)
    for kind in ("claims", "repeats"):
        assert after[kind] == with_failed_controls(before[kind])
    assert after["rows"][0]["n"] == 4


def test_an_interrupted_cell_trains_on(tmp_path, here):
    out, _ = copy(tmp_path, "interrupted")
    (step,) = [record.step for record in records(out)]
    for folder in (out, tmp_path / "fresh"):
        run(folder, "variants=[wgan]", f"train.steps={step + 3}")
    assert [run.from_step for run in records(out)[0].provenance] == [0, step]
    resumed, fresh = (api.load_results(folder).query("final").fd.item() for folder in (out, tmp_path / "fresh"))
    assert resumed == pytest.approx(fresh, rel=1e-2)


def test_a_critic_without_biases_trains_on_only_when_asked_to(tmp_path, here):
    out, _ = copy(tmp_path, "no-critic-bias")
    (step,) = [record.step for record in records(out)]
    further = ["train=hinge_sn", "variants=[wgan]", f"train.steps={step + 1}"]
    run(out, *further, "--changed-code", "keep")
    (record,) = records(out)
    assert (record.job.cell.train.critic_bias, record.provenance[-1].from_step) == (False, step)
    assert "kept on request" in bench("report", out).out
    run(out, *further)
    assert {r.job.cell.train.critic_bias: r.provenance[-1].from_step for r in records(out)} == {True: 0, False: step}
