"""The data of a sweep over `data.per_class` or `data.holdout`: nested training sets, and one held-out set."""

import math
from collections.abc import Sequence

from bench.spec import Data
from bench.spec.data import Split


def largest(source: Data, sources: Sequence[Data]) -> Data:
    """Return the source with the most training images, among those that differ from `source` only in their number."""
    same_images = []
    for other in sources:
        if other.replace(per_class=source.per_class, holdout=source.holdout) == source:
            same_images.append(other)
    return max(same_images, key=lambda other: (other.per_class or math.inf, -other.holdout))


def nested(source: Data, sources: Sequence[Data]) -> Data:
    """Return `source`, set to train on a part of the largest point's training set and to share its held-out set."""
    whole = largest(source, sources)
    if whole == source:
        return source
    return source.replace(nested_in=Split(per_class=whole.per_class, holdout=whole.holdout))
