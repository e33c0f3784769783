"""Which samples are copies of training images, judged against real images that no model saw."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .neighbours import K, distances_to, nearest

VERSION = 1  # of `closeness`, whose values are cached. Raise it when they change.
FALSE_ALARMS = 0.05
ROWS = 4096


class Closeness(NamedTuple):
    """Of each sample to its nearest training sample. For a copy, all but its row are near 0."""

    row: Tensor
    distance: Tensor
    ratio: Tensor  # that distance over the distance to the K-th nearest
    shortfall: Tensor  # the share that it lacks of what sets that sample apart from the next nearest


def closeness(samples: Tensor, training: Tensor) -> Closeness:
    index = nearest(samples, training, min(K, len(training)))
    first, last = (distances_to(samples, training, index[:, k]).sqrt() for k in (0, -1))
    shortfalls = []
    for rows, neighbours in zip(samples.split(ROWS), index.split(ROWS), strict=True):
        closest = training[neighbours[:, 0]]
        apart = (closest[:, None] - training[neighbours[:, 1:]]).mean(1).double()
        shortfalls.append(((closest - rows) * apart).sum(1) / apart.square().sum(1))
    return Closeness(index[:, 0], first, (first / last).nan_to_num(0), torch.cat(shortfalls).nan_to_num(0, 0, 0))


def copied(fake: Closeness, held_out: Closeness, training_count: int) -> float:
    """Return the share of samples that copy a training image. Fresh images read about 0.05, and copies 1.

    A sample counts if its ratio is at most a third of the square of the held-out median. It also counts if its ratio
    is in the lowest quarter of the held-out ones and its shortfall is smaller than 95% of theirs. Samples of that
    second kind count at most ⌈3 · samples / training images⌉ times for one training image.

    Blur draws samples towards the plainest training images, which lowers the ratio but not the shortfall.
    """
    plain = held_out.ratio.median() ** 2 / 3  # squared, since in few dimensions chance alone gives small ratios
    fresh, certain = held_out.ratio > plain, fake.ratio <= plain
    if not fresh.any():
        return float(certain.double().mean())
    faithful = fake.shortfall.abs() <= held_out.shortfall[fresh].abs().quantile(FALSE_ALARMS)
    likely = ~certain & faithful & (fake.ratio <= held_out.ratio[fresh].quantile(0.25))
    # Flat or collapsed samples all raise the same false alarm, so an image counts only as often as chance would hit it.
    hits = fake.row[likely].bincount().clamp(max=math.ceil(3 * len(likely) / training_count))
    return float(certain.sum() + hits.sum()) / len(likely)
