"""How much memory one cell may take here."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePath

import torch

from .errors import InputError

ELSEWHERE = 200 << 30  # about the largest GPU's

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


def _list_cgroup_limit_files() -> Iterator[Path]:
    """Yield the limit's file of this process's cgroup and of each ancestor, in cgroup v2 and v1."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for ancestor in (PurePath(group), *PurePath(group).parents):
                    yield Path("/sys/fs/cgroup", controllers, ancestor.relative_to("/"), name)


def host_memory() -> int:
    """The machine's, or less if a container, a scheduler or `ulimit -v` says so."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for file in _list_cgroup_limit_files():
        with suppress(OSError, ValueError):  # there may be no such file, and "max" is no limit
            limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit > 0)


@contextmanager
def for_other_machines() -> Iterator[None]:
    """For planning cells that a cluster will run."""
    token = _limit.set(ELSEWHERE)
    try:
        yield
    finally:
        _limit.reset(token)


def check_fits(needed: int, what: str, remedy: str) -> None:
    gpu = not _limit.get() and torch.cuda.is_available()
    limit = _limit.get() or (torch.cuda.get_device_properties(0).total_memory if gpu else host_memory())
    if needed > limit:
        raise InputError(
            f"{what} need about {needed / 1e9:,.1f} GB of memory, past the limit of {limit / 1e9:,.1f}; {remedy}"
        )
