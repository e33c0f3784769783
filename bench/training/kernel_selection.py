"""Which convolution kernels train a cell: `BENCH_KERNELS` asks for them, and a check on this device confirms them."""

import os
from importlib.util import find_spec
from typing import get_args

import torch

from bench.models.kernels import Kernels
from bench.models.kernels.verification import verify_kernels
from bench.models.layers import has_convolution
from bench.system.console import log
from bench.system.devices import seeded
from bench.system.errors import InputError, describe

from .graphs import Batch
from .schedule import kinds_of
from .updates import Updates

CHOICES = ("auto", *get_args(Kernels))
MIN_CAPABILITY = (8, 0)  # Ampere, the first with bfloat16


def read_kernel_choice() -> str:
    choice = os.environ.get("BENCH_KERNELS") or "auto"
    if choice not in CHOICES:
        raise InputError(f"BENCH_KERNELS is '{choice}', but must be one of {', '.join(CHOICES)}")
    return choice


def _requests_triton(updates: Updates) -> bool:
    choice, device = read_kernel_choice(), updates.device
    if choice == "torch" or not has_convolution(updates.networks):
        return False
    if choice == "triton":
        return True
    is_nvidia_gpu = device.type == "cuda" and torch.version.cuda is not None
    is_supported = is_nvidia_gpu and torch.cuda.get_device_capability(device) >= MIN_CAPABILITY
    return is_supported and updates.recipe.precision == "bfloat16" and find_spec("triton") is not None


def select_kernels(updates: Updates, batch: Batch) -> None:
    """Set `updates.kernels` to Triton if that is requested and agrees with PyTorch in each kind of update.

    No other state changes.
    """
    if not _requests_triton(updates):
        return
    start = updates.copy_of_state()
    updates.kernels = "triton"

    def run_each_kind() -> None:
        for kind in kinds_of(updates.recipe):
            updates.run(kind, *batch)

    try:
        with seeded(0, updates.device):
            verify_kernels(run_each_kind)
    except Exception as error:
        log(f"Training with PyTorch's kernels, since the Triton kernels are unusable here: {describe(error)[:300]}")
        updates.kernels = "torch"
    updates.load(start)
