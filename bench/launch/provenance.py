"""What produced a result. It names no host and no user, since records get published."""

import platform
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from bench import __version__
from bench.store.records import Provenance
from bench.system.devices import device_name

PACKAGES = ("torch", "torchvision", "numpy", "pillow")


@cache
def _commit() -> str | None:
    """Return the commit of this package's checkout, with "-dirty" if it is edited, or None if it is no checkout."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None

    def git(*arguments: str) -> str:
        return subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True).stdout.strip()

    commit = git("rev-parse", "--short=12", "HEAD")
    edits = git("--no-optional-locks", "status", "--porcelain", "--", "bench", "models", "configs")
    return f"{commit}-dirty" if edits else commit


def provenance(step: int, command: str, device: torch.device, kernels: str | None = None) -> Provenance:
    """Return the description of this run, which takes up a cell at this step."""
    versions = {"python": platform.python_version(), "gan-ensemble-bench": __version__}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):  # a checkout runs without what its matrix does not import
            versions[package] = version(package)
    return Provenance(
        from_step=step,
        command=command,
        device=device_name(device),
        commit=_commit(),
        versions=versions,
        kernels=kernels,
    )
