"""Workers on this machine. Each is a process, so a crash takes only its own cell with it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

import torch

from bench.spec import Plan, Task, digest
from bench.store import Busy, JobOutcome
from bench.system.console import log
from bench.system.gpu_sharing import LOCK_VARIABLE, get_shareable_bytes
from bench.system.memory import host_memory
from bench.system.signals import Interrupted, recording_signals

from .progress import Tracker
from .runner import record_failure

WORKER_BYTES = 1 << 30  # before it has a model
GPU_WORKER_HOST_BYTES = 4 << 30  # with CUDA's libraries and the compiler
GPU_WORKER_BYTES = 6 << 30  # on the device, beside the model: the context, the data, an extractor and its features
MAX_WORKERS_PER_GPU = 8
RETRY_SECONDS = 2.0  # between tries at a cell that another runner holds
REPEAT_SECONDS = 0.5  # within which a second signal is the first again, sent both directly and through a group


def _visible_gpus() -> list[str]:
    """Return the name by which CUDA_VISIBLE_DEVICES selects each GPU that torch sees."""
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible:
        return visible.split(",")[:count]
    return [str(index) for index in range(count)]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def slots(threads: int, workers: int | None, memory: int = 0) -> list[str | None]:
    """Return each worker's GPU, or None for a worker on the CPU.

    By default there are as many as fit the cores and the memory, that of each GPU included.
    """
    gpus = _visible_gpus()
    if gpus:
        if not workers:
            on_host = min(_usable_cores() // threads, host_memory() // GPU_WORKER_HOST_BYTES) // len(gpus)
            on_device = min(map(get_shareable_bytes, range(len(gpus)))) // (memory + GPU_WORKER_BYTES)
            workers = len(gpus) * max(1, min(on_host, on_device, MAX_WORKERS_PER_GPU))
        return [gpus[index % len(gpus)] for index in range(workers)]
    if not workers:
        by_cores = _usable_cores() // threads
        by_memory = host_memory() // (memory + WORKER_BYTES)
        workers = max(1, min(by_cores, by_memory))
    return [None] * workers


def slots_for(plan: Plan, workers: int | None) -> list[str | None]:
    """Return the slots of workers that can each take any of a plan's cells."""
    threads = max(candidate.cell.train.threads for candidate in plan.candidates())
    memory = max(candidate.model.memory for candidate in plan.candidates())
    return slots(threads, workers, memory)


class Event(NamedTuple):
    worker: "Worker"
    message: dict[str, Any] | None  # a line of its output, as worker.py describes; None once the process has ended


class Worker:
    """The launcher's end of one worker process."""

    def __init__(self, gpu: str | None, events: SimpleQueue[Event], lock_directory: str) -> None:
        self.gpu = gpu
        self.events = events
        self.task: Task | None = None
        # TTY_COMPATIBLE silences the worker's progress bars, since the launcher draws its own.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "TTY_COMPATIBLE": "0"}
        if gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
            environment[LOCK_VARIABLE] = f"{lock_directory}/{digest(gpu)}"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench.launch.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        threading.Thread(target=self._relay_output, daemon=True).start()

    def _relay_output(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for line in pipe:
                self.events.put(Event(self, json.loads(line)))
        self.events.put(Event(self, None))

    def send(self, task: Task) -> None:
        """Hand the worker its next task."""
        assert self.process.stdin
        self.task = task
        with suppress(BrokenPipeError):  # its death arrives as an event
            self.process.stdin.write(task.model_dump_json().encode() + b"\n")
            self.process.stdin.flush()

    def kill(self) -> None:
        """End the process at once, and wait for it."""
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self.process.stdin.close()

    def cause_of_exit(self) -> str:
        """Wait for the process, and return how it ended, as the cause of its cell's failure."""
        code = self.process.wait()
        if code == -signal.SIGKILL:
            return "its worker was killed (SIGKILL), perhaps for lack of memory"
        if code < 0:
            return f"its worker crashed ({signal.strsignal(-code)})"
        return f"its worker crashed (exit code {code})"


class Pool:
    """A launcher whose workers start when first needed, and serve every round."""

    tracker: Tracker  # of the round in progress

    def __init__(self, plan: Plan, workers: int | None) -> None:
        self.free_slots = slots_for(plan, workers)
        self.workers: list[Worker] = []
        self.lock_directory = tempfile.TemporaryDirectory(prefix="bench-gpu-locks-")
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.queue: deque[Task] = deque()
        self.retries: deque[tuple[float, Task]] = deque()  # each with the time at which it rejoins the queue

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.kill()
        self.lock_directory.cleanup()

    def __call__(self, tasks: list[Task], tracker: Tracker) -> None:
        """Run a round of tasks. A signal stops it, and raises `Interrupted`."""
        self.queue = deque(tasks)
        self.tracker = tracker
        with recording_signals(signal.SIGINT, signal.SIGTERM) as received:
            while any(self.free_slots):  # a GPU's workers import torch while the first measures the controls
                self._start_worker()
            while not received and (self.queue or self.retries or self._is_busy()):
                self._assign_tasks()
                self._handle_next_event(received)
            if received:
                self._stop_workers(received)
        if received:
            raise Interrupted(received[0])

    def _is_busy(self) -> bool:
        return any(worker.task for worker in self.workers)

    def _idle_worker(self) -> Worker | None:
        """Return a worker that has no task, starting one if there is none and a slot is free."""
        for worker in self.workers:
            if worker.task is None:
                return worker
        return self._start_worker() if self.free_slots else None

    def _start_worker(self) -> Worker:
        worker = Worker(self.free_slots.pop(0), self.events, self.lock_directory.name)
        self.workers.append(worker)
        return worker

    def _assign_tasks(self) -> None:
        while self.retries and self.retries[0][0] <= time.monotonic():
            _, task = self.retries.popleft()
            self.queue.append(task)
        while self.queue:
            worker = self._idle_worker()
            if worker is None:
                return
            worker.send(self.queue.popleft())

    def _retire(self, worker: Worker) -> None:
        worker.kill()
        self.workers.remove(worker)
        self.free_slots.append(worker.gpu)

    def _handle_next_event(self, received: list[int]) -> None:
        """Wait a moment for a worker's message, and act on it. `received` has the signals so far."""
        try:
            worker, message = self.events.get(timeout=0.1)
        except Empty:
            return
        if worker not in self.workers:  # it has been retired
            return
        task = worker.task
        if task is None:  # it died while idle
            self._retire(worker)
        elif message is None and received:
            self._finish(worker, task, JobOutcome("waiting", worker.cause_of_exit()))
        elif message is None:
            cause = worker.cause_of_exit()
            with suppress(OSError, Busy):
                record_failure(task, cause)
            self._finish(worker, task, JobOutcome("failed", cause))
        elif "step" in message:
            self.tracker.advance(task, message["step"])
        else:
            self._finish(worker, task, JobOutcome(**message))

    def _finish(self, worker: Worker, task: Task, outcome: JobOutcome) -> None:
        worker.task = None
        if outcome.status in ("failed", "waiting"):  # its device may be in a bad state, or it was told to stop
            self._retire(worker)
        if outcome.status in ("running", "waiting"):
            self.retries.append((time.monotonic() + RETRY_SECONDS, task))
        self.tracker.settle(task, outcome.status, outcome.cause)

    def _stop_workers(self, received: list[int]) -> None:
        """Ask every worker to write a checkpoint and stop. Wait until they have, or until a second signal."""
        for worker in self.workers:
            worker.process.terminate()
        if self._is_busy():
            log("Writing checkpoints. Press Ctrl-C again to stop without waiting.")
        stopped_at = time.monotonic()
        while self._is_busy() and len(received) < 2:
            self._handle_next_event(received)
            if time.monotonic() - stopped_at < REPEAT_SECONDS:
                del received[1:]
