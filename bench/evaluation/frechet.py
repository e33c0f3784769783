"""The Fréchet distance between two Gaussians, in float64, without a matrix square root."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

ROWS = 8192  # converted to float64 at a time
STRIPS = 8


def _gram(x: Tensor) -> Tensor:
    """x.T @ x, computing little more than one triangle."""
    size = x.shape[1]
    width = -(-size // STRIPS)
    product = x.new_empty(size, size)
    for start in range(0, size, width):
        strip = x[:, start:].T @ x[:, start : start + width]
        product[start:, start : start + width] = strip
        product[start : start + width, start:] = strip.T
    return product


def _sandwich(upper: Tensor, middle: Tensor) -> Tensor:
    """The lower triangle of upper @ middle @ upper.T, skipping the zeros of an upper-trapezoidal matrix."""
    rank = len(upper)
    width = -(-rank // STRIPS)
    starts = range(0, rank, width)
    left = torch.cat([upper[i : i + width, i:] @ middle[i:] for i in starts])
    product = upper.new_zeros(rank, rank)
    for i in starts:
        product[i:, i : i + width] = left[i:, i:] @ upper[i : i + width, i:].T
    return product


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    covariance: Tensor
    centred: Tensor | None = None  # kept if there are fewer samples than dimensions

    @classmethod
    def fit(cls, features: Tensor) -> Self:
        count, dimensions = features.shape
        mean = torch.stack([rows.double().sum(0) for rows in features.split(ROWS)]).sum(0) / count
        covariance = mean.new_zeros(dimensions, dimensions)
        for rows in features.split(ROWS):
            covariance += _gram(rows - mean)
        centred = (features - mean) / (count - 1) ** 0.5 if count <= dimensions else None
        return cls(mean, covariance / (count - 1), centred)

    @cached_property
    def factor(self) -> Tensor:
        """An upper-trapezoidal U with UᵀU = Σ. It is computed once for a reference set."""
        root = self.centred
        if root is None:
            upper, singular = torch.linalg.cholesky_ex(self.covariance, upper=True)
            if not singular:
                return upper
            values, vectors = torch.linalg.eigh(self.covariance)
            root = (vectors * values.clamp(min=0).sqrt()).T
        return torch.linalg.qr(root, mode="r").R


def frechet_distance(real: Gaussian, fake: Gaussian) -> float:
    """‖μ₁ − μ₂‖² + tr Σ₁ + tr Σ₂ − 2 tr (Σ₁Σ₂)^½, where Σ₁Σ₂ has the eigenvalues of the symmetric UΣ₂Uᵀ."""
    values = torch.linalg.eigvalsh(_sandwich(real.factor, fake.covariance))
    # The square root would lift the rounding error in a zero eigenvalue from 1e-16 to 1e-8.
    values = values[values > values[-1].abs() * torch.finfo(values.dtype).eps]
    spread = real.covariance.trace() + fake.covariance.trace() - 2 * values.sqrt().sum()
    return max(0.0, float((real.mean - fake.mean).square().sum() + spread))
