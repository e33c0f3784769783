"""Users' own objectives, metrics and extractors, and whose plug-ins are run."""

import shutil

import numpy as np
import pytest
import torch

import bench as api
from bench import store
from bench.evaluation.loaded import dataset_of
from tests.helpers import ROOT, bench, plan_of, records, report_of

pytestmark = pytest.mark.usefixtures("here")

PARTS, MODEL = ((ROOT / f"docs/example/my_{name}.py").read_text() for name in ("parts", "model"))
EXTRACTOR = """from bench.plugin import register_extractor

@register_extractor
def rows(device):
    return lambda x: x.mean((1, 3))
"""
TINY = ["model.width=8", "train.steps=2", "train.critic_steps=1", "eval.samples=20", "eval.mse.steps=1"]


def plugged(tmp_path, source):
    (tmp_path / "mine.py").write_text(source)
    return f"plugins=[{tmp_path}/mine.py]"


def run(tmp_path, source, *overrides):
    return bench("run", "--matrix", "smoke", "--out", tmp_path / "out", plugged(tmp_path, source), *TINY, *overrides)


def test_a_loss_and_a_metric_reach_tables_curves_the_csv_and_claims(tmp_path):
    assert len(PARTS.splitlines()) < 20
    overrides = ["variants=[wgan,cwgan]", "seeds=[0,1]", "claims=['cwgan beats wgan on mean_gap']"]
    assert run(tmp_path, PARTS, *overrides, "train=hinge_sn", "train.objective=least_squares").code == 0
    (tmp_path / "mine.py").unlink()  # a report runs no code
    table, (experiment,) = api.load_results(tmp_path), report_of(tmp_path)
    assert (len(table), table.mean_gap.notna().all()) == (8, True)
    assert "mean gap ↓" in bench("report", tmp_path).out
    assert experiment["claims"][0]["comparisons"][0]["interval"]
    assert experiment["calibration"]["held_out"]["mean_gap"] < table.mean_gap.min()


def test_each_part_is_in_the_identity_of_what_it_decides(tmp_path):
    def identities(source):
        overrides = ["variants=[wgan,my_gan]", "eval.extractor=rows", "variant.my_gan.train.objective=least_squares"]
        plan = plan_of(plugged(tmp_path, source), *overrides)
        cells = [row.candidates[0].cell.digest() for row in plan.rows]
        return np.array([*cells, plan.metric("mean_gap").key, plan.protocols(plan.rows[0])[0].digest()])

    source = MODEL + "\n\n" + PARTS.partition("\n")[2] + "\n\n" + EXTRACTOR
    before = identities(source)
    edits = [("(real - 1)", "(real - 2)"), (".norm()", ".abs().sum()"), ("x.mean", "x.amax")]
    assert [(identities(source.replace(*edit)) != before).tolist() for edit in edits] == [
        [False, True, False, False],
        [False, False, True, False],
        [False, False, False, True],
    ]


def test_an_extractor_stands_beside_pixels_and_an_edit_measures_again(tmp_path):
    for source, pool in ((EXTRACTOR, torch.mean), (EXTRACTOR.replace("x.mean", "x.amax"), torch.amax)):
        assert run(tmp_path, source, "variants=[wgan]", "eval.extractor=[pixels,rows]").code == 0
        table = api.load_results(tmp_path).query(
            f"experiment == '{report_of(tmp_path)[0]['experiment']}' and at_budget"
        )
        leading, *_ = report_of(tmp_path)[0]["judges"] or ["pixels"]
        assert table.set_index("extractor").final.to_dict() == {name: name == leading for name in ("pixels", "rows")}
        cell = table.folder.iloc[0]
        sides = (
            dataset_of(store.open_cell(tmp_path / cell).job.data).train.take(slice(None)),
            api.load_generator(cell).sample()[0],
        )
        expected = api.score(*(pool(torch.tensor(side) / 255, (2, 3)).numpy() for side in sides), metrics=["fd"])["fd"]
        assert table.fd.iloc[1] == pytest.approx(expected, rel=1e-4)
    assert [run.from_step for run in records(tmp_path)[0].provenance] == [0, 2]


def test_a_metric_that_returns_nan_is_named_and_loses_nothing(tmp_path):
    assert run(tmp_path, PARTS, "variants=[wgan]").code == 0
    before = report_of(tmp_path)[0]["rows"][0]["metrics"]
    result = run(tmp_path, PARTS.replace(".norm()", ".norm() * float('nan')"), "variants=[wgan]")
    result.refused("metric mean_gap returned nan")  # on the real samples, before any cell is touched
    assert report_of(tmp_path)[0]["rows"][0]["metrics"] == before

    of_models_alone = PARTS.replace("def mean_gap(real, fake)", "def mean_gap(real, fake, generator)")
    result = run(tmp_path, of_models_alone.replace(".norm()", ".norm() * float('nan')"), "variants=[wgan]")
    assert (result.code, result.err.count("metric mean_gap returned nan"), "Traceback" in result.err) == (1, 1, False)
    assert report_of(tmp_path)[0]["rows"][0]["metrics"]["fd"] == before["fd"]
    assert run(tmp_path, PARTS, "variants=[wgan]").code == 0
    assert report_of(tmp_path)[0]["rows"][0]["metrics"] == before
    assert [run.from_step for run in records(tmp_path)[0].provenance] == [0, 2]  # the second only measured


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("def mean_gap(real, fake)", "def mean_gap(real, fakes)", ["'fake'"]),
        ("def mean_gap", "def fd", ["'fd' is already registered"]),
        ("def mean_gap", "def seed", ["'seed'", "column"]),
        ('(better="lower", title="mean gap")', "", ["better="]),
        (", (fake - 1).square()", "", ["least_squares", "two tensors"]),
    ],
)
def test_a_faulty_part_is_refused_before_training(tmp_path, old, new, words):
    assert old in PARTS
    run(tmp_path, PARTS.replace(old, new), "train.objective=least_squares").refused(*words)


def test_a_plugin_critic_with_batch_norm_is_refused_under_a_penalty(tmp_path):
    source = MODEL.replace("nn.LeakyReLU(0.2)", "nn.Sequential(nn.BatchNorm1d(4 * width))")
    run(tmp_path, source, "variants=[my_gan]", "train=wgan_gp").refused("my_gan", "BatchNorm")


def test_a_plugin_may_read_values_while_it_builds(tmp_path):
    source = "import torch\n" + MODEL.replace("nn.LeakyReLU(0.2)", "nn.LeakyReLU(torch.linspace(0, 1, 6)[1].item())")
    assert run(tmp_path, source, "variants=[my_gan]", "--dry-run").code == 0


def test_a_generator_of_one_image_is_called_collapsed(tmp_path):
    source = MODEL.replace("nn.BatchNorm1d(4 * width), nn.ReLU()", "nn.Hardtanh(-0.02, 0.02)")
    assert run(tmp_path, source, "variants=[my_gan]").code == 0
    (row,) = report_of(tmp_path)[0]["rows"]
    assert ("collapsed" in row["health"], row["metrics"]["duplicates"]["mean"]) == (True, 0)


def test_someone_elses_plugin_runs_only_when_trusted(tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    assert run(theirs, MODEL + "open(__file__ + '.ran', 'w').close()\n", "variants=[my_gan]").code == 0
    assert bench("sample", *theirs.glob("out/*/my_gan-*"), "--out", tmp_path / "own.npz").code == 0

    got = shutil.copytree(theirs, tmp_path / "got", ignore=shutil.ignore_patterns("*.ran"))
    (cell,) = got.glob("out/*/my_gan-*")
    for command in (
        ["sample", cell, "--out", tmp_path / "s.npz"],
        ["export", cell, "--out", tmp_path / "G.pt2"],
        ["eval", got],
    ):
        bench(*command).refused(got / "mine.py", "--trust-plugins")
    with pytest.raises(api.InputError, match="trust_plugins=True"):
        api.load_generator(cell)
    assert (bench("report", got).code, bench("status", got).code, list(got.glob("*.ran"))) == (0, 0, [])
    assert len(api.load_generator(cell, trust_plugins=True).sample()[0]) == 20
    assert list(got.glob("*.ran"))
