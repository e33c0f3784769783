"""The check keeps its results and leaves nothing behind, whatever its steps do. `.ci/run` rehearses all of it."""

import importlib.metadata
import json
import os
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from bench import __version__
from bench.launch import provenance
from tests.gpu_check.__main__ import check
from tests.gpu_check.steps import NO_GPU, Step, steps
from tests.gpu_check.summary import summary
from tests.gpu_check.trials import ENSEMBLE
from tests.helpers import CPU, ROOT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def contents(archive):
    with tarfile.open(archive) as tar:
        return {Path(member.name).name: tar.extractfile(member).read().decode() for member in tar}


def living():
    """Each process's number and session."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, session, *_ = path.read_text().rpartition(")")[2].split()
            if state != "Z":
                found[int(path.parent.name)] = int(session)
    return found


def soon(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def checked(tmp_path, **programs):
    (folder := tmp_path / "gpu-check").mkdir()
    made = [Step(name, seconds, ["-c", program]) for name, (seconds, program) in programs.items()]
    return check(made, tmp_path, folder, tmp_path / "archive.tar.gz", rehearse=False)


def test_the_limits_fit_in_twelve_minutes(tmp_path):
    assert sum(step.seconds for step in steps(False, [], tmp_path, tmp_path)) <= 12 * 60 - 15


@on_linux
def test_a_step_that_hangs_or_fails_costs_only_itself(tmp_path):
    hang = "import subprocess; child = subprocess.Popen(['sleep', '60']); print(child.pid); child.wait()"
    slow = "import sys; print('Training eagerly, since', file=sys.stderr)"
    code = checked(tmp_path, a=(2, hang), b=(30, "import absent"), c=(30, "1 / 0"), d=(30, slow), e=(30, "print(7)"))
    found = contents(tmp_path / "archive.tar.gz")
    assert (code, found["e.out"], list(found)[-1]) == (1, "7\n", "summary.md")
    outcomes = [line.partition(" s, ")[2] for line in found["summary.md"].splitlines() if " s, " in line]
    assert outcomes == [
        "FAILED: stopped at its time limit",
        "FAILED: needs absent",
        "FAILED: ZeroDivisionError: division by zero",
        "FAILED: Training eagerly, since",
        "passed",
    ]
    soon(lambda: int(found["a.out"]) not in living(), 5)


def test_without_a_gpu_an_earlier_archive_stays(tmp_path):
    (tmp_path / "archive.tar.gz").write_text("earlier")
    assert checked(tmp_path, machine=(30, f"raise SystemExit({NO_GPU})")) == 2
    assert (tmp_path / "archive.tar.gz").read_text() == "earlier"


@on_linux
def test_a_killed_rehearsal_leaves_its_finished_steps_and_nothing_else(tmp_path):
    archive, temporary = tmp_path / "archive.tar.gz", tmp_path / "temporary"
    temporary.mkdir()
    environment = os.environ | {"BENCH_PYTHON": sys.executable, "TMPDIR": str(temporary)}
    command = [ROOT / "scripts/gpu-check", "--rehearse", "--out", archive]
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:  # until it, its two shells and the second step are running
            soon(lambda: archive.exists() and list(living().values()).count(process.pid) >= 4, 60)
        finally:
            process.kill()
    soon(lambda: process.pid not in living().values(), 3)
    assert not any(temporary.iterdir())
    text = contents(archive)["summary.md"]
    assert all(words in text for words in ("REHEARSAL", f"torch {torch.__version__}", "passed", "not measured"))


def test_the_summary_answers_from_what_was_written(tmp_path):
    trial = {"size": "paper", "variant": ENSEMBLE, "triton": 0.004, "torch": 0.03, "plain": 0.2, "kernels": "triton"}
    line = json.dumps(trial | {"precision": "bfloat16", "images_per_step": 100, "compile_seconds": 36})
    (tmp_path / "trials.out").write_text(f"{line}\n{line[:20]}")
    (tmp_path / "plan.out").write_text(json.dumps(2 * [{"variant": ENSEMBLE, "images": 18_000_000}], indent=1))
    assert "(target 1 h): not measured" in summary(tmp_path, {}, rehearse=False)
    estimate = {"variant": ENSEMBLE, "eval_seconds": 144, "preparation_seconds": 72}
    (tmp_path / "estimate.out").write_text(json.dumps([estimate], indent=1))
    text = summary(tmp_path, {}, rehearse=False)
    assert "0.52 h (0.40 h of training, 0.10 h of evaluation, 0.02 h of compilation)" in text
    assert all(words in text for words in ("40×): 50.0×", "8×): not measured", "| 4.00 | 30.00 | 200.00 | 50.0× |"))


def test_the_archive_stays_small_whatever_the_steps_write(tmp_path):
    picture = f"import os; open({str(tmp_path / 'gpu-check/samples.png')!r}, 'wb').write(os.urandom(8 << 20))"
    assert checked(tmp_path, a=(30, picture), b=(30, "import os; print(os.urandom(8 << 20).hex(), 'end')")) == 0
    assert (tmp_path / "archive.tar.gz").stat().st_size < 1 << 20
    assert contents(tmp_path / "archive.tar.gz")["b.out"].endswith("end\n")


def test_a_checkout_needs_neither_an_install_nor_git(monkeypatch):
    def version(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(provenance, "version", version)
    monkeypatch.setattr(provenance, "_commit", provenance._commit.__wrapped__)
    monkeypatch.setenv("PATH", "")
    made = provenance.provenance(0, "test", CPU)
    assert (made.versions["gan-ensemble-bench"], made.commit) == (__version__, None)
