"""A real set, with all that is worth computing only once."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from bench.data import Samples
from bench.store.tensors import fingerprint

from . import copying
from .copying import Closeness, closeness, copied
from .features import Features
from .frechet import Gaussian, frechet_distance
from .kid import KernelDistance
from .neighbours import Overlap, overlap, radii
from .registry import Evidence

CLASS_SAMPLES = 1000  # of each class, for its recall in a run
KEPT_BYTES = 1 << 29  # for the classes' covariances


def spread(rows: Tensor, count: int) -> Tensor:
    """Up to `count` rows, evenly spaced. Samples come shuffled, but with duplicates side by side."""
    return rows if len(rows) <= count else rows[torch.arange(count, device=rows.device) * len(rows) // count]


def _uncached(quantity: str, compute: Callable[[], Tensor]) -> Tensor:
    return compute()


@dataclass
class Reference:
    features: Tensor
    labels: Tensor | None = None
    held_out: Tensor | None = None
    cache: Callable[[str, Callable[[], Tensor]], Tensor] = _uncached

    def __post_init__(self) -> None:
        self._radii_of: dict[int, Tensor] = {}  # of the subset that matches a count of samples
        self._class_gaussians: dict[int, Gaussian] = {}
        self._latest: tuple[Tensor, Closeness] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return a copy without the cache, whose entries must not be computed from features that were changed."""
        duplicate = copy.copy(self)
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        duplicate.cache = _uncached
        return duplicate

    @classmethod
    def of(cls, real: Samples, held_out: Samples | None, features: Features) -> Self:
        return cls(
            features.of_real(real),
            torch.from_numpy(real.labels).to(features.device),
            None if held_out is None else features.of_real(held_out),
            lambda quantity, compute: features.cached(real, quantity, compute),
        )

    @cached_property
    def gaussian(self) -> Gaussian:
        return Gaussian.fit(self.features)

    @cached_property
    def radii(self) -> Tensor:
        return self.cache("radii", lambda: radii(self.features))

    @cached_property
    def kernel(self) -> KernelDistance:
        return KernelDistance(self.features)

    @cached_property
    def _usual_closeness(self) -> Closeness:
        """Of the held-out samples. It is cached, since each worker needs it and it takes longer than a cell's own."""
        held_out = self.held_out
        assert held_out is not None

        def as_table() -> Tensor:
            return torch.stack([column.double() for column in closeness(held_out, self.features)])

        name = f"closeness-{copying.VERSION}-{fingerprint({'held_out': held_out})}"
        row, *others = self.cache(name, as_table)
        return Closeness(row.long(), *others)

    @cached_property
    def _class_rows(self) -> tuple[Tensor, ...]:
        assert self.labels is not None
        return self.labels.argsort(stable=True).split(self.labels.bincount().tolist())

    def _class_gaussian(self, k: int) -> Gaussian:
        gaussian = self._class_gaussians.get(k) or Gaussian.fit(self.features[self._class_rows[k]])
        if len(self._class_rows) * gaussian.covariance.nbytes <= KEPT_BYTES:
            self._class_gaussians[k] = gaussian
        return gaussian

    def _closeness(self, fake: Tensor) -> Closeness:
        """Several metrics ask about the same samples in turn."""
        if self._latest is None or self._latest[0] is not fake:
            self._latest = fake, closeness(fake, self.features)
        return self._latest[1]

    def overlap(self, fake: Tensor, equal_counts: bool = False) -> Overlap:
        """Return how the two sets' neighbourhoods overlap.

        With `equal_counts`, as in a run, the larger set is thinned evenly. A perfect model's coverage is then 0.97.
        """
        if not equal_counts or len(fake) >= len(self.features):
            return overlap(self.features, spread(fake, len(self.features)) if equal_counts else fake, self.radii)
        real = spread(self.features, count := len(fake))
        if count not in self._radii_of:
            self._radii_of[count] = self.cache(f"radii-{count}", lambda: radii(real))
        return overlap(real, fake, self._radii_of[count])

    def class_recall(self, fake: Tensor, balls: Overlap) -> list[float | None] | None:
        """Return each class's recall. If `balls` has thinned the real set, up to `CLASS_SAMPLES` of each are used."""
        if self.labels is None:
            return None
        labels, recalled = self.labels, balls.recalled
        if len(recalled) < len(labels):  # equal counts may have left a small class with few images, or none
            rows = torch.cat([spread(rows, CLASS_SAMPLES) for rows in self._class_rows])
            no_balls = self.features.new_zeros(len(rows), dtype=torch.float64)
            labels, recalled = labels[rows], overlap(self.features[rows], fake, no_balls).recalled
        sizes = labels.bincount()
        return list((labels[recalled].bincount(minlength=len(sizes)).double() / sizes).tolist())

    def class_distances(self, fake: Tensor) -> list[float | None] | None:
        """A sample has the class of its nearest real one: a rule that serves unconditional models too."""
        if self.labels is None:
            return None
        classes = self.labels[self._closeness(fake).row]
        distances: list[float | None] = []
        for k, rows in enumerate(self._class_rows):
            if min(len(rows), len(ours := fake[classes == k])) < 2:
                distances.append(None)
                continue
            # The distance is symmetric, and cheaper with the smaller set first.
            real, generated = self._class_gaussian(k), Gaussian.fit(ours)
            distances.append(frechet_distance(*((real, generated) if len(rows) <= len(ours) else (generated, real))))
        return distances

    def memorisation(self, fake: Tensor) -> dict[str, float] | None:
        """Return `copied`, and `nearest_ratio`: the median distance to a training sample, over the held-out one."""
        if self.held_out is None:
            return None
        ours, usual = self._closeness(fake), self._usual_closeness
        values = {"copied": copied(ours, usual, len(self.features))}
        if not usual.distance.median():  # most held-out images are themselves copies
            return values
        return values | {"nearest_ratio": float(ours.distance.median() / usual.distance.median())}

    def evidence(self, fake: Callable[[], Tensor], **more: Callable[[], Any]) -> Evidence:
        """For judging the features `fake` against this set."""
        of_this_set = {"real": lambda: self.features, "reference": lambda: self, "training": lambda: self}
        return Evidence(fake=fake, **{**of_this_set, "equal_counts": lambda: False, **more})
