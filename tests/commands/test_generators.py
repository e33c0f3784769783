"""Handing on a cell's samples and its generator."""

import contextlib
import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import bench as api
from tests.helpers import ROOT, bench, report_of, results_of, run_here, tasks_of


def test_an_interrupted_export_of_samples_finishes_when_run_again(smoke, tmp_path, monkeypatch):
    command, saves = ["sample", smoke.cell("cwgan"), "--out", tmp_path / "samples", "--by-class"], iter(range(7))

    def save(image, path, plain=Image.Image.save):
        if next(saves, None) is None:
            path.write_bytes(b"half")
            raise KeyboardInterrupt
        plain(image, path)

    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "save", save)
        assert bench(*command).code == 130
    bench(*command, "-n", 3).refused("already exists")
    assert bench(*command).code == 0
    files = sorted((path for path in (tmp_path / "samples").rglob("*") if path.is_file()), key=lambda path: path.name)
    assert (np.stack([Image.open(file) for file in files]) == api.load_generator(command[1]).sample()[0][..., 0]).all()
    bench(*command).refused("already exists")


def test_an_exported_generator_gives_the_runs_own_samples(smoke, tmp_path):
    cell, out = smoke.cell("equivalent_ensemble"), tmp_path / "G.pt2"
    assert bench("export", cell, "--out", out).code == 0
    generator, facts = api.load_generator(cell), json.loads((tmp_path / "G.json").read_text())
    x = torch.export.load(out).module()(*generator.draw())
    assert np.abs((x.movedim(1, -1).numpy() + 1) * 127.5 - generator.sample()[0]).max() < 0.501
    assert (facts["classes"], facts["pi"], facts["latents"]) == (list("0123456789"), pytest.approx([0.1] * 10), 8)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/scoring.md").read_text("utf-8"), re.DOTALL)
    with contextlib.chdir(tmp_path):
        exec(example, names := {})
    assert names["images"].shape == (64, 1, 16, 16)
    bench("export", cell, "--out", out).refused("already exists")
    bench("export", cell, "--out", tmp_path / "G.pt").refused(".pt2")
    bench("export", cell, "--out", tmp_path / "H.pt2", "--step", 5).refused("step 5", "[10]")


def test_eval_adds_a_protocol_without_training_and_the_report_keeps_it_apart(smoke, tmp_path, here):
    out = shutil.copytree(smoke.out, tmp_path / "out")
    bench("eval", out, "train.lr=1").refused("train")
    bench("eval", out, "eval.truncate=[wgna]").refused("wgna", "wgan")
    assert bench("eval", out, "--samples", 33).code == 0
    new, old = report_of(out)
    assert (new["samples"], {row["n"] for row in new["rows"]}, [old]) == (33, {1}, report_of(smoke.out))
    assert [cell[1] for cell in results_of(out).values()] == [cell[1] for cell in results_of(smoke.out).values()]


def test_eval_checks_extractors_as_a_run_does(tmp_path, here):
    brief = ["variants=[wgan]", "seeds=[0]", "train.steps=1", "eval.samples=20", "eval.mse.steps=1", "eval.truncate=[]"]
    run_here(*tasks_of(tmp_path, *brief, matrix="toy"))
    bench("eval", tmp_path, "--extractor", "resnet18").refused("2-D points")
    assert bench("eval", tmp_path, "--extractor", "auto").code == 0
