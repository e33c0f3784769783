"""What makes the `dinov2` extractor cheap. Protocols hold it, since it changes the numbers."""

from .base import Spec
from .data import DataFacts

DINOV2 = "dinov2"
DINOV2_224PX = "dinov2_224px"  # the field's usual form, and what `dinov2` means in a protocol that has no limits


class Limits(Spec):
    """How much of the images an extractor sees."""

    size: int  # in pixels, to which it resizes them
    training: int  # how many training images a run is scored against. Each class's part of that is rounded up
    held_out: int  # how many held-out images calibrate the copy check and the sampling noise

    def leaves_out(self, facts: DataFacts) -> bool:
        """Return whether a training set has more images than the extractor takes."""
        return sum(facts.counts) > self.training


DINOV2_LIMITS = Limits(size=98, training=10_000, held_out=2000)
