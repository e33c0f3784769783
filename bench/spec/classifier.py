"""What a classifier turned out to be, and what its margins on held-out samples say about the data."""

import math
from typing import Any

from .base import Spec

CLASSIFIER = "classifier"  # the extractor's name
BETWEEN_SHARE = 0.02  # of the held-out samples lie between the classes, by the definition of the limit
LEAST_HELD_OUT = 50  # so that at least one sample is in that share
CLEAR_MARGIN = 1.0  # the right class is then e times as likely as any other
MOST_DOUBTFUL = 0.05  # of the held-out samples, if the classes are apart


class ClassifierFacts(Spec):
    weights: str  # hash
    held_out: int  # how many samples the figures below rest on
    accuracy: float | None  # None if the held-out samples have no labels
    doubtful: float | None  # the share that it gets wrong, or right by less than a clear margin

    @property
    def classes_are_apart(self) -> bool | None:
        """Whether the classes are disconnected, as far as it can see. None if too few samples are held out to tell."""
        if self.doubtful is None or self.held_out < LEAST_HELD_OUT:
            return None
        if self.doubtful <= MOST_DOUBTFUL:
            return True
        standard_error = math.sqrt(MOST_DOUBTFUL * (1 - MOST_DOUBTFUL) / self.held_out)
        return False if self.doubtful > MOST_DOUBTFUL + 2 * standard_error else None

    def summary(self) -> dict[str, Any]:
        """Return it as plain data, with its conclusion."""
        return self.model_dump() | {"classes_are_apart": self.classes_are_apart, "answer": self.answer()}

    def answer(self) -> str:
        """Return a sentence that answers "are my data disconnected?"."""
        if self.doubtful is None or self.held_out < LEAST_HELD_OUT:
            return (
                f"Whether the classes are disconnected cannot be told from {self.held_out:,} held-out samples; "
                f"it takes {LEAST_HELD_OUT}."
            )
        evidence = f"a classifier is in doubt about {self.doubtful:.1%} of {self.held_out:,} held-out samples"
        if self.accuracy is not None:
            evidence += f", and gets {self.accuracy:.1%} right"
        if self.classes_are_apart is None:
            return f"Whether the classes are disconnected is too close to tell: {evidence}."
        if self.classes_are_apart:
            return f"The classes look disconnected, so the theorem applies: {evidence}."
        return f"The classes overlap, so a continuous generator may fit them: {evidence}."
