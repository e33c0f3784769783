"""Nearest neighbours in blocks, and from them precision, recall, density and coverage (Naeem et al. 2020).

All distances are squared. Blocks use the fast form ‖a‖² + ‖b‖² − 2a·b in float32, which is slightly
wrong; each distance that decides something is then taken again in float64, from the differences.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .products import inner_products

K = 5
BLOCK = 1024  # on a CPU; a GPU takes eight times as many
ROUNDING = 1e-5  # a generous bound on the fast form's error, relative to ‖a‖² + ‖b‖²


def _blocks(a: Tensor, b: Tensor, slack: float = 0) -> Iterator[tuple[slice, slice, Tensor]]:
    """Blocks of distances, lowered by `slack` times the norms. If `a is b`, only one triangle of blocks."""
    size = BLOCK if a.is_cpu else 8 * BLOCK
    centre = a.mean(0)  # an offset would cost digits
    columns = [(block - centre).float() for block in b.split(size)]
    norms = [block.square().sum(1) * (1 - slack) for block in columns]
    for i, block in enumerate(a.split(size)):
        rows = (block - centre).float()
        row_norms, rows = rows.square().sum(1, keepdim=True) * (1 - slack), -2 * rows
        for j in range(i if a is b else 0, len(columns)):
            distances = inner_products(rows, columns[j]).add_(row_norms).add_(norms[j])
            yield slice(i * size, (i + 1) * size), slice(j * size, (j + 1) * size), distances


def _exact(a: Tensor, i: Tensor, b: Tensor, j: Tensor) -> Tensor:
    pairs = zip(i.split(256), j.split(256), strict=True)
    return torch.cat([(a[rows].double() - b[columns]).square_().sum(1) for rows, columns in pairs])


def distances_to(a: Tensor, b: Tensor, index: Tensor) -> Tensor:
    """From each row of `a` to the row of `b` that `index` names."""
    return _exact(a, torch.arange(len(a), device=a.device), b, index)


def nearest(a: Tensor, b: Tensor, k: int) -> Tensor:
    """(len(a), k): each row's nearest rows of `b`, the nearest first."""
    best = torch.full((len(a), k), torch.inf, device=a.device)
    index = torch.zeros((len(a), k), dtype=torch.long, device=a.device)

    def merge(rows: slice, start: int, distances: Tensor) -> None:
        values, columns = distances.topk(min(k, distances.shape[1]), largest=False, sorted=False)
        best[rows], kept = torch.cat([best[rows], values], 1).topk(k, largest=False)
        index[rows] = torch.cat([index[rows], columns + start], 1).gather(1, kept)

    for rows, columns, distances in _blocks(a, b):
        merge(rows, columns.start, distances)
        if a is b and rows != columns:
            merge(columns, rows.start, distances.T.contiguous())
    return index


def kth_nearest(a: Tensor, b: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """For each row of `a`: the distance to its k-th nearest row of `b`, and that row's index."""
    index = nearest(a, b, k)[:, -1]
    return distances_to(a, b, index), index


def radii(features: Tensor) -> Tensor:
    """To each sample's K-th nearest neighbour, itself excluded."""
    return kth_nearest(features, features, K + 1)[0]


def ideal_coverage(real: int, fake: int) -> float:
    """The expected coverage when both sets come from one distribution."""
    return 1 - math.prod((real - i) / (real + fake - i) for i in range(1, K + 1))


class Overlap(NamedTuple):
    balls: Tensor  # for each generated sample: how many real samples' balls it lies in
    covered: Tensor  # for each real sample: whether its ball holds a generated one
    recalled: Tensor  # for each real sample: whether it lies in a generated one's ball

    def metrics(self) -> dict[str, float]:
        return {
            "precision": float((self.balls > 0).double().mean()),
            "recall": float(self.recalled.double().mean()),
            "density": float(self.balls.double().mean() / K),
            "coverage": float(self.covered.double().mean()),
        }


def overlap(real: Tensor, fake: Tensor, real_radii: Tensor) -> Overlap:
    """Comparisons are strict, as in prdc: a sample with K copies has a ball that holds nothing."""
    fake_radii = radii(fake)
    centre = real.mean(0)
    real_norms, fake_norms = (torch.cat([(x - centre).square().sum(1) for x in s.split(BLOCK)]) for s in (real, fake))
    balls = torch.zeros(len(fake), dtype=torch.long, device=real.device)
    covered, recalled = torch.zeros(2, len(real), dtype=torch.bool, device=real.device)

    for rows, columns, lower in _blocks(real, fake[:], slack=ROUNDING):
        reach = torch.maximum(real_radii[rows, None].float(), fake_radii[columns].float())
        i, j = (lower < reach).nonzero(as_tuple=True)
        distances, i, j = lower[i, j].double(), i + rows.start, j + columns.start
        upper = distances + 2 * ROUNDING * (real_norms[i] + fake_norms[j])
        real_radius, fake_radius = real_radii[i], fake_radii[j]
        unsure = ((distances < real_radius) & (real_radius <= upper)) | (
            (distances < fake_radius) & (fake_radius <= upper)
        )
        distances[unsure] = _exact(real, i[unsure], fake, j[unsure])
        distances.clamp_(min=0)
        balls += j[distances < real_radius].bincount(minlength=len(fake))
        covered[i[distances < real_radius]] = True
        recalled[i[distances < fake_radius]] = True
    return Overlap(balls, covered, recalled)
