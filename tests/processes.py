"""Real runs, and ways to kill them. `python -m tests.processes 20` kills a run at 20 random moments."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.helpers import results_of


def start(out, *arguments):
    command = [sys.executable, "-m", "bench", "run", "--matrix", "smoke", "--out", out, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def finish(process):
    _, err = process.communicate(timeout=600)  # the pipes close only when the workers, too, have gone
    return process.returncode, err


def wait_for(condition, process, pause=0.0):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(pause)


def checkpoint_times(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("*/*/checkpoint.pt")}


def until_it_trains(process, out):
    before = checkpoint_times(out)
    wait_for(lambda: checkpoint_times(out) != before, process, 0.005)


def kill_once(out, arguments, pause, mid_write):
    """Returns whether a half-written file was left behind."""
    process = start(out, *arguments)
    until_it_trains(process, out)
    time.sleep(pause)
    partial = lambda: any(out.glob("*/*/.partial-*"))  # noqa: E731
    if mid_write:
        wait_for(partial, process)
    os.killpg(process.pid, signal.SIGKILL)
    assert finish(process)[0] == -signal.SIGKILL
    return partial()


def main(kills):
    arguments = [
        "variants=[full_ensemble,regularized_ensemble]",
        "lam=0.01",
        f"train.steps={15 * kills}",
        "eval.points=20",
    ]
    with tempfile.TemporaryDirectory() as folder:
        whole, broken = Path(folder, "whole"), Path(folder, "broken")
        assert finish(start(whole, *arguments))[0] == 0
        arguments.append("checkpoint_seconds=0")
        torn = sum(kill_once(broken, arguments, random.uniform(0, 0.25), i % 2) for i in range(kills))
        assert finish(start(broken, *arguments))[0] == 0
        assert results_of(broken) == results_of(whole)
    print(f"{kills} kills, {torn} of them in mid-write: bit-identical to an unbroken run")


if __name__ == "__main__":
    main(int(sys.argv[1]))
