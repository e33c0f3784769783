"""The sentences in which a matrix states what it expects, and the names of rows within them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from bench.system.errors import InputError

SENTENCE = re.compile(r"(.+?) (beats|matches) (.+) on (\w+)(?: within (\d*\.?\d+(?:e-?\d+)?) ?(%?))?")
BEST = "best"
TRUNCATED_BY = ", truncated by "


def option_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(option_text, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={option_text(value)}" for key, value in values.items())


def _same(text: str, value: Any) -> bool:
    try:
        return float(text) == value
    except ValueError:
        return text.lower() == str(value).lower()


@dataclass(frozen=True)
class Selector:
    """`variant` or `variant(key=value, …)`, as rows are labelled. `key=best` stands for any value.

    It may end as a truncated row's label does, as in `wgan, truncated by jacobian 0.9`.
    """

    variant: str
    options: dict[str, str]
    truncation: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        label, _, truncation = text.partition(TRUNCATED_BY)
        match = re.fullmatch(r"(.+?) ?\((\w+ ?=.*)\)", label)
        if not match:
            return cls(label, {}, truncation)
        pairs = (pair.partition("=") for pair in match[2].split(","))
        return cls(match[1], {key.strip(): value.strip() for key, _, value in pairs}, truncation)

    def __str__(self) -> str:
        text = self.variant
        if self.options:
            text += f"({assignments(self.options)})"
        if self.truncation:
            text += TRUNCATED_BY + self.truncation
        return text

    @property
    def best(self) -> list[str]:
        """The options to choose on the selection seeds."""
        return [key for key, text in self.options.items() if text == BEST]

    def selects(self, variant: str, options: Mapping[str, Any]) -> bool:
        return variant == self.variant and all(
            key in options and (text == BEST or _same(text, options[key])) for key, text in self.options.items()
        )


@dataclass(frozen=True)
class Claim:
    text: str
    left: Selector
    right: Selector
    metric: str
    margin: float | None  # None for "beats"
    relative: bool  # the margin is a percentage of the right side's mean

    @classmethod
    def parse(cls, text: str) -> Self:
        text = " ".join(text.split())
        match = SENTENCE.fullmatch(text)
        if not match:
            raise InputError(f"claim '{text}' must read 'A beats B on METRIC' or 'A matches B on METRIC within 10%'")
        left, verb, right, metric, margin, percent = match.groups()
        if (verb == "matches") != (margin is not None):
            raise InputError(f"claim '{text}': 'matches' needs a margin, such as 'within 10%', and 'beats' takes none")
        sides = Selector.parse(left), Selector.parse(right)
        return cls(text, *sides, metric, None if margin is None else float(margin), bool(percent))
