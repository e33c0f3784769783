"""The operations of the built-in layers, in two backends that have the same functions.

| name | module | activations | convolutions |
|---|---|---|---|
| `torch` | folded.py | (B, M·C, H, W), channels-last | PyTorch's grouped convolution |
| `triton` | member_major.py | (M, B, H, W, C), with C padded | Triton kernels, BatchNorm too |

A layer calls `get_backend()`, so each network is written once. Parameters have the same shapes under both.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal

from . import folded, member_major

Kernels = Literal["torch", "triton"]

_backend: ModuleType = folded  # `torch.export` can trace a global, but not a context variable


def get_backend() -> ModuleType:
    return _backend


@contextmanager
def use_kernels(kernels: Kernels) -> Iterator[None]:
    """Run the built-in layers on this backend."""
    global _backend
    previous, _backend = _backend, member_major if kernels == "triton" else folded
    try:
        yield
    finally:
        _backend = previous
