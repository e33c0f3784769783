"""Section 3.3's ways to sample a model, beside drawing from all of its latent space."""

import math
from collections.abc import Callable

import numpy as np

from bench.spec import DataFacts, Eval

from .sampling import Sampler

SUPPORT_DRAWS = 20  # times the sample count, to find enough samples on the support


def truncations(evaluation: Eval, variant: str, data: DataFacts) -> tuple[str, ...]:
    """Return the names of the truncations under which this variant is also measured."""
    if variant not in evaluation.truncate:
        return ()
    names = [f"jacobian {keep:g}" for keep in evaluation.keep]
    if data.is_points:
        names.append("support")
    return tuple(names)


def truncated(
    sampler: Sampler, truncation: str, count: int, seed: int, to_support: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray | None, float]:
    """Exactly `count` samples, or None if too few remain, and the share of latents that was kept."""
    if truncation == "support":
        points = sampler.render(*sampler.draw(SUPPORT_DRAWS * count, seed))
        inside = to_support(points).min(1) == 0  # Theorem 2's set Z
        return points[inside][:count] if inside.sum() >= count else None, float(inside.mean())
    kept = float(truncation.split()[1])
    z, y = sampler.draw(math.ceil(count / kept), seed)
    smoothest = sampler.jacobian_norms(z, y).argsort(stable=True)[:count]
    return sampler.render(z[smoothest], y[smoothest]), kept
