"""Several workers on one GPU.

While one trains, the others compile, save checkpoints and do the host's part of evaluation. A GPU runs one process at a
time in any case, so sustained work holds a lock. That costs no throughput, and keeps others' work out of a cell's
training time.
"""

import fcntl
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import BinaryIO

import torch

from .devices import CPU, default_device, synchronise

LOCK_VARIABLE = "BENCH_GPU_LOCK"  # the launcher sets it to a file for each GPU
MIN_LOCKED_SAMPLES = 1000  # work on fewer is bound by the host


def get_shareable_bytes(index: int) -> int:
    """Return a GPU's free memory, or 0 unless several processes may use it. This creates no CUDA context."""
    uuid = torch.cuda.get_device_properties(index).uuid
    query = ["nvidia-smi", f"--id=GPU-{uuid}", "--query-gpu=compute_mode,memory.free", "--format=csv,noheader,nounits"]
    try:
        mode, mebibytes = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout.split(
            ","
        )
        return int(mebibytes) << 20 if mode == "Default" else 0
    except (OSError, ValueError, subprocess.SubprocessError):
        return 0


@cache
def get_launcher_device() -> torch.device:
    """Return the device for work in the launcher: the first GPU, unless using it would shut out the workers."""
    return default_device() if torch.cuda.is_available() and get_shareable_bytes(0) else CPU


@cache
def _open_lock_file() -> BinaryIO | None:
    return open(os.environ[LOCK_VARIABLE], "ab") if LOCK_VARIABLE in os.environ else None  # noqa: PTH123


def acquire_gpu() -> None:
    """Wait for the lock, unless this process holds it or has the GPU to itself."""
    if lock_file := _open_lock_file():
        fcntl.flock(lock_file, fcntl.LOCK_EX)


def release_gpu() -> None:
    if lock_file := _open_lock_file():
        fcntl.flock(lock_file, fcntl.LOCK_UN)


@contextmanager
def reserve_gpu(device: torch.device, sample_count: int) -> Iterator[None]:
    """Hold the lock around work on `sample_count` samples, if that many keep the device busy."""
    if device.type != "cuda" or sample_count < MIN_LOCKED_SAMPLES:
        yield
        return
    acquire_gpu()
    try:
        yield
        synchronise(device)
    finally:
        release_gpu()
