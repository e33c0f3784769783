"""The kernel distance of Bińkowski et al. 2018: unbiased MMD² with the kernel (x·y / d + 1)³.

It is the mean over `SUBSETS` random subsets of up to `SUBSET_SIZE` samples from each side.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .products import inner_products

SUBSETS = 100
SUBSET_SIZE = 1000
ROWS = 512
FLOAT32_REACH = 1e3  # features past this would overflow the kernel, or drown it in rounding


class Subsets(NamedTuple):
    features: Tensor
    rows: Tensor  # (SUBSETS, size)

    def members(self) -> Tensor:
        """(N, SUBSETS): whether each sample is in each subset."""
        return self.features.new_zeros(len(self.features), SUBSETS).scatter_(0, self.rows.T, 1)


def _kernel(a: Tensor, b: Tensor) -> Tensor:
    return inner_products(a, b).div_(a.shape[1]).add_(1).pow_(3)


def _mean_kernel(a: Subsets, b: Subsets) -> float:
    """Over the pairs within each subset, and over the subsets. A sample is never paired with itself."""
    size, totals = a.rows.shape[1], []
    if 2 * len(a.features) * len(b.features) < SUBSETS * size**2:
        # The subsets overlap heavily: take each pair once, weighted by how many of them hold it.
        ours, theirs = a.members(), b.members()
        for start in range(0, len(a.features), ROWS):
            kernel = _kernel(a.features[start : start + ROWS], b.features)
            if a is b:
                kernel.diagonal(start).zero_()
            totals.append(kernel.mul_(inner_products(ours[start : start + ROWS], theirs)).sum(1))
    else:
        for rows, columns in zip(a.rows, b.rows, strict=True):
            kernel = _kernel(a.features[rows], b.features[columns])
            totals.append((kernel.fill_diagonal_(0) if a is b else kernel).sum(1))
    return float(torch.cat(totals).sum(dtype=torch.float64)) / (SUBSETS * size * (size - (a is b)))


def _safe(features: Tensor) -> Tensor:
    return features.double() if max(map(abs, features.aminmax())) > FLOAT32_REACH else features


class KernelDistance:
    """From one real set. The subsets depend only on the counts, so the real set's own term is taken once."""

    def __init__(self, real: Tensor) -> None:
        self.real = _safe(real)
        self.drawn: dict[int, tuple[Tensor, Tensor, float]] = {}

    def _draw(self, count: int) -> tuple[Tensor, Tensor, float]:
        counts, random = (len(self.real), count), torch.Generator().manual_seed(0)
        size = min(SUBSET_SIZE, *counts)
        rows = [torch.randperm(n, generator=random)[:size].clone() for _ in range(SUBSETS) for n in counts]
        real_rows, fake_rows = torch.stack(rows).view(SUBSETS, 2, size).to(self.real.device).unbind(1)
        real = Subsets(self.real, real_rows)
        return real_rows, fake_rows, _mean_kernel(real, real)

    def to(self, fake: Tensor) -> float:
        if len(fake) not in self.drawn:
            self.drawn[len(fake)] = self._draw(len(fake))
        real_rows, fake_rows, within_real = self.drawn[len(fake)]
        dtype = torch.promote_types(self.real.dtype, _safe(fake).dtype)
        x, y = Subsets(self.real.to(dtype), real_rows), Subsets(fake.to(dtype), fake_rows)
        return within_real + _mean_kernel(y, y) - 2 * _mean_kernel(x, y)
