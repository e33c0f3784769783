"""The matrix product that the kernel and neighbour metrics spend their time in."""

import torch
import torch.nn.functional as F
from torch import Tensor


def inner_products(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T. On a CPU, oneDNN matches the default BLAS or, on AMD processors, doubles its speed."""
    if a.is_cpu and a.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return F.linear(a.to_mkldnn(), b).to_dense()
    return a @ b.T
