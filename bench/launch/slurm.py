"""A job array through submitit. State is read from the results folder, so accounting need not be on."""

import os
import re
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.spec import Slurm, Task, digest
from bench.store import Busy, CellFolder, Damaged, JobOutcome, Result
from bench.system.console import log
from bench.system.devices import check_driver, prepare_process, require_gpu
from bench.system.errors import InputError, describe
from bench.system.signals import recording_signals

from .progress import Tracker
from .runner import record_failure, run_cell, stored_outcome
from .slurm_commands import NoAnswer, list_queued_jobs, submitting

POLL_SECONDS = 5
QUEUE_POLLS = 6  # reads of the folder for each query of the queue, since SLURM's controller is shared
MAX_UNANSWERED = 60  # queries in a row, which is at least half an hour
MAX_ARRAY = 1000  # SLURM's default MaxArraySize
FAILURE = "This job failed: "  # begins the line of its log that gives the cause


def check_available() -> None:
    """Refuse to go on unless jobs can be submitted from here."""
    if not find_spec("submitit"):
        raise InputError("--launcher slurm needs submitit; install this package with its [slurm] extra")
    for program in ("sbatch", "srun", "squeue"):
        if not shutil.which(program):
            raise InputError(f"--launcher slurm needs {program}, which is not on the PATH")


def _record_failure(task: Task, cause: str) -> None:
    with suppress(Busy, OSError, InputError):  # what failed the job may forbid this too, and the cause is printed
        record_failure(task, cause)


@dataclass(frozen=True)
class Requeueing:
    """What a node runs. submitit requeues a callable only if it has a `checkpoint` method."""

    needs_gpu: bool = False

    def _run(self, task: Task, should_stop: Callable[[], bool]) -> JobOutcome:
        try:
            if self.needs_gpu:
                require_gpu("slurm.gpus=1", "set slurm.gpus=0")
            check_driver()
            return run_cell(task, should_stop, on_step=lambda step: None)
        except Busy:
            return JobOutcome("running")
        except (OSError, InputError) as error:
            _record_failure(task, describe(error))
            return JobOutcome("failed", describe(error))

    def __call__(self, task_json: str) -> None:
        prepare_process()
        task = Task.model_validate_json(task_json)
        # submitit would requeue in mid-step on SIGUSR2, and ignores the SIGTERM that precedes pre-emption.
        with recording_signals(signal.SIGUSR2, signal.SIGTERM) as received:
            outcome = self._run(task, should_stop=lambda: bool(received))
        log(f"{task.title}: {outcome.status}")
        if outcome.status == "failed":
            log(f"{FAILURE}{outcome.cause}")
            raise SystemExit(1)
        if outcome.is_settled:  # there is nothing left to requeue
            return
        if signal.SIGUSR2 in received:
            os.kill(os.getpid(), signal.SIGUSR2)  # now submitit's handler may requeue
        elif received:
            raise SystemExit(128 + signal.SIGTERM)  # SLURM itself requeues a job that it pre-empts

    def checkpoint(self, task_json: str) -> Any:
        """Return what submitit is to requeue: the same task, which resumes from its checkpoint."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, task_json)


def _submit(tasks: list[Task], config: Slurm, logs: Path, name: str) -> dict[str, Path]:
    """Submit a job for each task, and return each job's log, by its task's folder."""
    import submitit

    parameters: dict[str, Any] = {
        "job_name": name,
        "partition": config.partition,
        "account": config.account,
        "time": config.minutes,
        "gres": f"gpu:{config.gpus}" if config.gpus else None,
        "cpus_per_task": max(task.job.cell.train.threads for task in tasks),
        "mem": f"{config.memory_gb}G" if config.memory_gb else None,
        "array_parallelism": config.parallel,
        "signal_delay_s": config.grace_seconds,
    }
    further = {"requeue": True, **config.extra}
    executor = submitit.SlurmExecutor(logs, max_num_timeout=10_000)
    executor.update_parameters(
        **parameters, stderr_to_stdout=True, setup=["export OMP_NUM_THREADS=1"], additional_parameters=further
    )
    options = [option for option, value in parameters.items() if value is not None]
    job_logs: dict[str, Path] = {}
    for start in range(0, len(tasks), MAX_ARRAY):
        array = tasks[start : start + MAX_ARRAY]
        try:
            with submitting([*options, *further, "output", "error"]):
                jobs = executor.map_array(Requeueing(config.gpus > 0), [task.model_dump_json() for task in array])
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"SLURM refused the jobs: {error}") from None
        job_logs |= {task.folder: job.paths.stdout for task, job in zip(array, jobs, strict=True)}
        array_id = jobs[0].job_id.partition("_")[0]
        log(f"Submitted job {array_id}. Ctrl-C leaves it running; `scancel -n {name}` ends it.")
    return job_logs


def _cause_of_failure(task: Task, job_log: Path) -> str:
    """Return why a job left its task unsettled: in its own words, or else in Python's or SLURM's."""
    try:
        lines = job_log.read_text(errors="replace").splitlines()
    except OSError:
        lines = []
    for line in reversed(lines):
        if FAILURE in line:
            return line.partition(FAILURE)[2]
    errors = [line for line in lines if re.match(r"\S.*[Ee]rror: ", line)]
    if errors:  # the very last is often just srun's word that the task has exited
        return f"its SLURM job ended early ({'; '.join(errors[-2:])}); see {job_log}"
    return stored_outcome(task).cause or f"its SLURM job ended early, or was cancelled; see {job_log}"


def _poll(tasks: list[Task], tracker: Tracker) -> list[Task]:
    """Show what each task's folder holds now, and return the tasks that are not settled."""
    unsettled = []
    for task in tasks:
        outcome = stored_outcome(task)
        if outcome.is_settled:
            tracker.settle(task, outcome.status, outcome.cause)
            continue
        unsettled.append(task)
        folder = CellFolder(Path(task.folder))
        if folder.is_locked():
            with suppress(Damaged):
                tracker.advance(task, Result(task.job, folder.read()).progress())
    return unsettled


class Queue:
    """The jobs of one name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unanswered = 0  # queries in a row
        self.logged_reasons = {"None"}  # which squeue gives before the scheduler has seen a job

    def may_hold_jobs(self) -> bool:
        """Return False only if SLURM says so, since submitting or giving up on a guess would double or lose jobs."""
        try:
            jobs = list_queued_jobs(self.name)
        except NoAnswer as error:
            self.unanswered += 1
            if self.unanswered == MAX_UNANSWERED:
                raise InputError(
                    f"squeue keeps failing ({error}); any submitted jobs go on, and this command picks them up again"
                ) from None
            if self.unanswered == 1:
                log(f"squeue failed ({error}); trying again.")
            return True
        self.unanswered = 0
        reasons = {job.reason for job in jobs if job.state == "PD"}
        if jobs and all(job.is_blocked for job in jobs):
            raise InputError(
                f"SLURM cannot start the jobs ({', '.join(sorted(reasons))}); run `scancel -n {self.name}`, and change "
                "slurm.minutes, slurm.partition or whichever slurm key that reason refers to"
            )
        for reason in sorted(reasons - self.logged_reasons):
            log(f"Jobs are pending in SLURM's queue: {reason}.")
        self.logged_reasons |= reasons
        return bool(jobs)


def _watch(tasks: list[Task], queue: Queue, tracker: Tracker) -> list[Task]:
    """Follow tasks until all are settled or the queue holds none of their jobs, and return the unsettled ones."""
    polls = 0
    while True:
        tasks = _poll(tasks, tracker)
        if not tasks:
            return []
        if polls % QUEUE_POLLS == 0 and not queue.may_hold_jobs():
            return _poll(tasks, tracker)  # a job may have finished between the last read and the query
        polls += 1
        time.sleep(POLL_SECONDS)


@dataclass(frozen=True)
class SlurmLauncher:
    """A launcher that submits each round as a job array, and waits for it."""

    config: Slurm
    logs: Path
    command: str  # a hash, so that running it again finds its jobs rather than doubling them

    def __call__(self, tasks: list[Task], tracker: Tracker) -> None:
        queue = Queue(f"bench-{digest(str(self.logs), self.command)}")
        if queue.may_hold_jobs():
            if not queue.unanswered:
                log(f"Jobs named {queue.name} are still in the queue; waiting for them.")
            tasks = _watch(tasks, queue, tracker)
        if not tasks:
            return
        job_logs = _submit(tasks, self.config, self.logs, queue.name)
        for task in _watch(tasks, queue, tracker):
            cause = _cause_of_failure(task, job_logs[task.folder])
            _record_failure(task, cause)
            tracker.settle(task, "failed", cause)
