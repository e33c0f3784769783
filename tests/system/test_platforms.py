"""Other file systems, processors, operating systems and Pythons."""

import errno
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tomllib

import pytest
import torch
import torch.nn.functional as F
from packaging.requirements import Requirement

from bench.system.devices import arithmetic
from tests.helpers import PIXELS, ROOT, bench, image_folder, tasks_of

MATRIX = [PIXELS, "variants=[wgan]", "train.steps=1"]
WITHOUT_LOCKS = pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])


def break_flock(monkeypatch, number):
    def flock(descriptor, operation):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


@WITHOUT_LOCKS
def test_a_run_without_locks_is_refused_and_its_folder_still_reads(tmp_path, monkeypatch, here, number):
    assert bench("run", "--matrix", "smoke", "--out", tmp_path, *MATRIX).code == 0
    tasks_of(tmp_path, *MATRIX, "train.steps=2")
    break_flock(monkeypatch, number)
    result = bench("run", "--matrix", "smoke", "--out", tmp_path, *MATRIX, "train.steps=2")
    result.refused(tmp_path, "flock", os.strerror(number), "--out")
    assert [cell["status"] for cell in bench("status", tmp_path, "--json").json()] == ["done", "waiting"]


@WITHOUT_LOCKS
def test_a_cache_without_locks_is_named_and_done_without(tmp_path, monkeypatch, number):
    folder = image_folder(tmp_path / "photos", {"cat": 3, "dog": 2})
    expected = bench("data", folder, "--json").json()
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    break_flock(monkeypatch, number)
    result = bench("data", folder, "--json")
    assert (result.json(), result.err.count("BENCH_CACHE"), "flock" in result.err) == (expected, 1, True)


def uses_nnpack(batch=64, kernel=3, stride=1, groups=1):
    x, weight = torch.randn(batch, 4, 8, 8), torch.randn(4, 4 // groups, kernel, kernel)
    with torch.profiler.profile() as profile:
        F.conv2d(x, weight, stride=stride, groups=groups)
    return any("nnpack_spatial" in event.name for event in profile.events())


def test_nnpack_is_off_where_torch_would_use_it(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # as on Apple's CPUs
    if not uses_nnpack():
        pytest.skip("this PyTorch or CPU has no NNPACK")
    with arithmetic(tf32=False):
        assert not uses_nnpack()
    assert uses_nnpack()  # the caller's setting is back


@pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86")
def test_on_x86_torch_never_chose_nnpack():
    for batch in (1, 15, 16, 64):
        assert not any(uses_nnpack(batch, *layer) for layer in [(1, 1, 1), (3, 1, 1), (4, 2, 1), (4, 2, 2), (3, 1, 4)])


@pytest.mark.parametrize("module", ["bench", "bench.commands.cli", "bench.plugin"])
def test_windows_is_pointed_to_wsl(module):
    program = f"import pathlib, sys; sys.platform = 'win32'; sys.modules['resource'] = None; import {module}"
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines()), "WSL" in result.stderr) == (1, 1, True)


def test_git_for_windows_checks_the_scripts_out_with_plain_line_ends(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for attributes in ROOT.glob(".gitattributes"):
        shutil.copy(attributes, tmp_path)
    for command in (["init"], ["add", "."], ["-c", "core.autocrlf=true", "checkout-index", "--all", "--prefix=copy/"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "copy/scripts/install").read_bytes() == (ROOT / "scripts/install").read_bytes()


# A stand-in for Python whose `venv`, like the real one, keeps an interpreter that is there. Its pip installs nothing.
PYTHON = """#!/usr/bin/env bash
case $1 in
  --version) echo "Python 3.{minor}.0" ;;
  -c) exec {real} -I -S -c "import sys; sys.version_info = (3, {minor}, 0); $2" ;;
  -m)
    venv=${{@: -1}}
    [ "$3" != --clear ] || rm -rf "$venv"
    mkdir -p "$venv/bin" "$venv/lib/pip-23.dist-info"
    touch "$venv/pyvenv.cfg"
    [ -e "$venv/bin/python" ] || ln -s "$0" "$venv/bin/python"
    printf '#!/bin/sh\\n[ {minor} -ge 15 ]' >"$venv/bin/pip"
    chmod +x "$venv/bin/pip"
esac
"""


@pytest.fixture
def install(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for minor in (14, 15):
        (tmp_path / f"python3.{minor}").write_text(PYTHON.format(minor=minor, real=sys.executable))
        (tmp_path / f"python3.{minor}").chmod(0o755)

    def run(python):
        environment = os.environ | {"PYTHON": str(tmp_path / python)}
        return subprocess.run([tmp_path / "scripts/install"], env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("python", "words"), [("python3.14", "is Python 3.14.0"), ("absent", "is missing")])
def test_a_python_that_will_not_do_is_named_and_leaves_nothing(install, tmp_path, python, words):
    result = install(python)
    assert (result.returncode, words in result.stderr, "PYTHON=" in result.stderr) == (2, True, True)
    assert not (tmp_path / ".venv").exists()
    assert install("python3.15").returncode == 0


def test_what_a_try_under_an_old_python_left_is_replaced_unless_it_holds_packages(install, tmp_path):
    subprocess.run([tmp_path / "python3.14", "-m", "venv", tmp_path / ".venv"], check=True)
    (package := tmp_path / ".venv/lib/mine-1.dist-info").mkdir()
    assert "remove that folder" in install("python3.15").stderr
    package.rmdir()
    assert install("python3.15").returncode == 0
    assert (tmp_path / ".venv/bin/python").resolve().name == "python3.15"


@pytest.mark.parametrize(
    ("name", "too_old"),
    [
        ("numpy", "2.1.3"),  # its `savez` stores `allow_pickle` as an array
        ("filelock", "3.29.7"),  # has no `fallback_to_soft`
        ("pydantic", "2.9.0"),  # refuses a path that is not UTF-8 before we can say what to do about it
        ("tifffile", "2025.9.9"),  # its error for a damaged file is no `ValueError`
        ("rich", "14.2.0"),  # prints an empty line for each hidden progress bar
        ("pandas", "2.2.1"),  # needs NumPy 1
        ("huggingface-hub", "1.2.0"),  # transformers 5 refuses this and the next
        ("safetensors", "0.4.2"),
    ],
)
def test_releases_that_do_not_work_are_ruled_out(name, too_old):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    (requirement,) = [requirement for requirement in map(Requirement, dependencies) if requirement.name == name]
    assert too_old not in requirement.specifier


def test_a_command_that_has_imported_triton_ends_without_a_leak_report():
    pytest.importorskip("triton")
    program = "import sys, triton; from bench.commands.cli import main; sys.argv[1:] = ['--version']; main()"
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
