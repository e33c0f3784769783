"""A process that runs the tasks on its standard input, and reports on its standard output.

Each line is one JSON object. It writes `{"step": …}` now and then, and `{"status": …, "cause": …}` when a task ends.
"""

import json
import os
import signal
import sys
import threading
import time
from queue import SimpleQueue
from typing import TextIO

from bench.system.signals import recording_signals

REPORT_SECONDS = 0.5  # the least time between two reports of the step


def _read_tasks(tasks: SimpleQueue[bytes], descriptor: int) -> None:
    with os.fdopen(descriptor, "rb") as pipe:
        for line in pipe:
            tasks.put(line)
    os._exit(0)  # the pipe closes when the launcher ends, even if it is killed


def _reserve_standard_output() -> TextIO:
    """Return the pipe to the launcher. Whatever else is printed, as by a plug-in, goes to standard error."""
    pipe = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipe


def main() -> None:
    """Run tasks, one after another, until the launcher ends."""
    launcher = _reserve_standard_output()
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_tasks, args=(tasks, os.dup(0)), daemon=True).start()

    reported_at = 0.0

    def report_step(step: int) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > REPORT_SECONDS:
            reported_at = time.monotonic()
            print(json.dumps({"step": step}), file=launcher)

    with recording_signals(signal.SIGINT, signal.SIGTERM) as received:
        # Late, so that signals and a dead launcher are already handled during these slow imports.
        from bench.launch.runner import run_cell
        from bench.spec import Task
        from bench.store import Busy, JobOutcome
        from bench.system.devices import prepare_process
        from bench.system.errors import InputError, describe

        prepare_process()
        while True:
            task = Task.model_validate_json(tasks.get())
            try:
                outcome = run_cell(task, should_stop=lambda: bool(received), on_step=report_step)
            except Busy:
                outcome = JobOutcome("running")
            except (OSError, InputError) as error:
                outcome = JobOutcome("failed", describe(error))
            print(json.dumps(outcome._asdict()), file=launcher)


if __name__ == "__main__":
    main()
