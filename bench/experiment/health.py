"""Signs that a row's number is about its training, and not about its kind of model."""

from collections import defaultdict
from typing import Literal

import numpy as np

from bench.spec import Protocol
from bench.store import Result

from .rows import RowResults

Mark = Literal[
    "copying", "collapsed", "no better than noise", "stalled", "never improved", "still improving", "got worse"
]

COPYING = 0.5  # of the samples. Fresh images read about 0.05
COLLAPSED = 0.1  # of the real samples' diversity
LIKE_NOISE = 0.9  # of the noise control's distance
POOR = 1 / 3  # of the same
STALLED = 0.5  # the critic's mean gap over the second half of training, in standard deviations from batch to batch
LEAST_LOGGED = 10  # batches in that half
IMPROVED = 0.95  # of the untrained generator's distance
IMPROVING = 0.9  # of the distance after two thirds of the budget
WORSE = 1.25  # of the same. It is further from 1, since a settled GAN's distance wanders by a tenth


def _distances(result: Result, key: str) -> dict[int, float]:
    """Return a seed's Fréchet distance by step, under the protocol that followed its training furthest."""
    assert result.snapshot
    curves: dict[Protocol, dict[int, float]] = defaultdict(dict)
    for point in result.snapshot.curve:
        for measurement in point.measurements:
            distance = measurement.values.get(key)
            if isinstance(distance, float) and not measurement.truncation:
                curves[measurement.protocol][point.step] = distance
    to_the_end = [curve for curve in curves.values() if result.job.steps in curve]
    return max(to_the_end, key=len, default={})


def _distance_at(step: int, distances: dict[int, float]) -> float | None:
    """Return the distance at a step. A cell that passed it on the way to another budget has only those around it."""
    if step in distances:
        return distances[step]
    steps = sorted(distances.keys() - {0})  # the fall from the untrained generator is far from a straight line
    if not steps or step < steps[0]:
        return None
    return float(np.interp(step, steps, [distances[each] for each in steps]))


def _last_over_earlier(curves: list[dict[int, float]], earlier_step: int, last_step: int) -> float | None:
    """Return the mean distance at the end over that at an earlier step, among the seeds that have both."""
    last_total = 0.0
    earlier_total = 0.0
    for distances in curves:
        earlier = _distance_at(earlier_step, distances)
        if earlier is not None:
            earlier_total += earlier
            last_total += distances[last_step]
    return last_total / earlier_total if earlier_total > 0 else None


def _is_like_noise(row: RowResults) -> bool:
    """Return whether every judge puts its mean distance about as far away as Gaussian noise, or further."""
    distances = {judge: row.values("fd", judge) for judge in row.noise}
    measured = {judge: values.mean() for judge, values in distances.items() if len(values)}
    return bool(measured) and all(mean > LIKE_NOISE * row.noise[judge] for judge, mean in measured.items())


def _critic_cannot_tell(result: Result) -> bool:
    """Return whether, late in training, the critic scored real and generated samples alike."""
    steps = result.job.steps
    gaps = [losses["gap"] for losses in result.losses if steps / 2 < losses["step"] <= steps]
    return len(gaps) >= LEAST_LOGGED and bool(np.mean(gaps) <= STALLED * np.std(gaps))


def _has_stalled_critic(row: RowResults) -> bool:
    """Return whether a seed's critic cannot tell its samples from real ones, although the first judge easily can.

    A small gap alone is also what convergence gives.
    """
    if not row.plan.judges or not row.noise:
        return False
    judge = next(iter(row.noise))
    distances = row.by_seed("fd", judge)
    for result in row.finished:
        distance = distances.get(result.seed)
        if isinstance(distance, float) and distance > POOR * row.noise[judge] and _critic_cannot_tell(result):
            return True
    return False


def marks(row: RowResults) -> list[Mark]:
    """Return a row's marks. They read the distance at fixed steps, so `eval.points` cannot change them."""
    if row.truncation or not row.finished:
        return []
    found: list[Mark] = []
    if (row.values("copied") > COPYING).any():
        found.append("copying")
    if (row.values("diversity") < COLLAPSED).any():
        found.append("collapsed")
    if _is_like_noise(row):
        found.append("no better than noise")
    if row.row.files:  # the other marks read the training
        return found

    job = row.finished[0].job
    curves = [_distances(result, row.plan.metric("fd").key) for result in row.finished]
    since_the_start = _last_over_earlier(curves, 0, job.steps)
    lately = _last_over_earlier(curves, max(job.health_steps()), job.steps)
    is_improving = lately is not None and lately < IMPROVING
    if not is_improving and _has_stalled_critic(row):  # a generator that still learns has a critic that teaches
        found.append("stalled")
    if since_the_start is not None and since_the_start > IMPROVED:
        found.append("never improved")
    elif is_improving:
        found.append("still improving")
    elif lately is not None and lately > WORSE:
        found.append("got worse")
    return found
