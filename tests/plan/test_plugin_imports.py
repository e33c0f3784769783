"""Which of the files that a plug-in imports count toward its hash."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

from tests.helpers import PIXELS, bench, plan_of, run_here, tasks_of

MODEL = """
from bench.models import BUILDERS, register

@register
def mine(setup):
    {inside}
    return BUILDERS["wgan"](setup)
"""
ON_THE_PATH = "import pathlib, sys\nLIB = pathlib.Path(__file__).parents[1] / 'lib'\nsys.path.append(str(LIB))\n"
BY_ITS_PATH = """
import importlib.util
spec = importlib.util.spec_from_file_location("anything", LIB / "slopes.py")
spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""
FILES = {
    "lib/slopes.py": "SLOPE = 0.2\n",
    "lib/unused.py": "",
    "lib/lab/__init__.py": "",
    "lib/lab/layers.py": "from . import constants\n",
    "lib/lab/constants.py": "SLOPE = 0.2\n",
    "lib/lab/later.py": "def slope():\n    from .constants import SLOPE\n",
    "lib/lab/cyclic.py": "lazy from . import partner\nSLOPE = 0.2\n",
    "lib/lab/partner.py": "from .cyclic import SLOPE\n",
    "lib/bare/inner/slopes.py": "SLOPE = 0.2\n",
    "lib/wheel_package/__init__.py": "",
    "lib/wheel_package-1.dist-info/RECORD": "wheel_package/__init__.py,,\n",
    "env/site-packages/installed_module.py": "",
    "plugins/neighbour.py": "SLOPE = 0.2\n",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "env/site-packages")])
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in (
            "slopes",
            "unused",
            "lab",
            "bare",
            "wheel_package",
            "installed_module",
            "neighbour",
        ):
            del sys.modules[name]


def plugged(root, top="", inside="pass"):
    (root / "plugins/mine.py").write_text(ON_THE_PATH + top + MODEL.format(inside=inside))
    return [f"plugins=[{root}/plugins/mine.py]", "variants=[mine]", "train.steps=1", PIXELS]


def code_of(overrides):
    return plan_of(*overrides).rows[0].candidates[0].cell.code


def edit(path):
    path.write_text(path.read_text() + "EDITED = True\n")


@pytest.mark.parametrize(
    ("top", "inside", "helper"),
    [
        ("import slopes", "pass", "lib/slopes.py"),
        ("from lab import layers", "pass", "lib/lab/constants.py"),
        ("import bare.inner.slopes", "pass", "lib/bare/inner/slopes.py"),
        (BY_ITS_PATH, "pass", "lib/slopes.py"),
        ("", "import slopes", "lib/slopes.py"),
        ("", "from lab.layers import constants", "lib/lab/constants.py"),
        ("", "from bare.inner import slopes", "lib/bare/inner/slopes.py"),
        ("import lab.later", "lab.later.slope()", "lib/lab/constants.py"),
        ("lazy import slopes", "slopes.SLOPE", "lib/slopes.py"),
        ("lazy import neighbour", "neighbour.SLOPE", "plugins/neighbour.py"),
        ("__lazy_modules__ = ['neighbour']\nfrom neighbour import SLOPE", "SLOPE", "plugins/neighbour.py"),
        ("lazy import lab.layers\nlazy import lab.later", "lab.layers.constants", "lib/lab/constants.py"),
        ("lazy from lab import cyclic\nlazy import not_installed", "cyclic.partner.SLOPE", "lib/lab/partner.py"),
    ],
    ids=[
        *("module", "in turn", "no init", "by path", "late", "late in turn", "late no init", "a helper's late"),
        *("lazy", "lazy beside", "lazy by list", "lazy submodules", "lazy cycle and optional"),
    ],
)
def test_an_imported_file_counts_wherever_it_is(tmp_path, top, inside, helper):
    overrides = plugged(tmp_path, top, inside)
    before = code_of(overrides)
    edit(tmp_path / "lib/unused.py")
    assert code_of(overrides) == before
    edit(tmp_path / helper)
    assert code_of(overrides) != before


def test_neither_what_the_caller_has_loaded_nor_a_move_changes_the_hash(tmp_path, tmp_path_factory):
    overrides = plugged(tmp_path, "from lab import layers")
    before = code_of(overrides)
    loaded = [importlib.import_module(name) for name in ("unused", "lab.later")]
    assert (code_of(overrides), sys.modules["unused"]) == (before, loaded[0])
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "project")
    shutil.rmtree(tmp_path / "lib")
    assert code_of(plugged(moved, "from lab import layers")) == before


def test_a_plugin_without_such_files_has_the_hash_that_0_2_stored(tmp_path):
    top = "import colorsys, installed_module, wheel_package, torchvision\nimport neighbour"
    assert code_of(plugged(tmp_path, top, "import json, scipy.linalg")) == "222c4baca342"


def test_an_edited_helper_trains_afresh_and_is_noticed_by_a_stored_cell(tmp_path):
    overrides = plugged(tmp_path, "import slopes")
    (first,) = tasks_of(tmp_path / "out", *overrides)
    run_here(first)
    edit(tmp_path / "lib/slopes.py")
    (second,) = tasks_of(tmp_path / "out", *overrides)
    assert not Path(second.folder).exists()
    bench("sample", first.folder, "--out", tmp_path / "samples.npz").refused("has changed")


def test_a_cell_that_0_2_hashed_without_its_helper_can_still_be_sampled(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bench.building.imports._is_installed", lambda name, file: True)
        (task,) = tasks_of(tmp_path / "out", *plugged(tmp_path, "import slopes"))
        run_here(task)
    assert task.job.cell.code != code_of(plugged(tmp_path, "import slopes"))
    assert bench("sample", task.folder, "--out", tmp_path / "samples.npz").code == 0


ANNOTATED = """
from typing import TYPE_CHECKING
from bench.models import BUILDERS, register
from bench.plugin import register_metric
if TYPE_CHECKING:
    from torch import Tensor
    from bench.models import GAN, Setup
    from mine import Gain

@register
def mine(setup: Setup, gain: Gain | None = None, depth: int = 1) -> GAN:
    return BUILDERS["wgan"](setup)

@register_metric("lower")
def column_count(fake: Tensor) -> float:
    return fake.shape[1]
"""


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_annotations_may_use_names_that_exist_only_for_a_type_checker(tmp_path, header):
    overrides = plugged(tmp_path)
    (tmp_path / "plugins/mine.py").write_text(header + ANNOTATED)
    (task,) = tasks_of(tmp_path / "out", *overrides, "+variant.mine.gain=2")
    assert (task.job.cell.options, run_here(task).status) == ({"gain": 2}, "done")
    bench("run", "--matrix", "smoke", *overrides, "+variant.mine.depth=deep", "--dry-run").refused("depth", "integer")
