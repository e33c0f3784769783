"""Builders by name. A builder takes a `Setup` and its own keyword options, and returns a `GAN`."""

from collections.abc import Callable
from typing import TypeVar

from .gan import GAN

Builder = Callable[..., GAN]
B = TypeVar("B", bound=Builder)

BUILDERS: dict[str, Builder] = {}


def register[B: Builder](builder: B) -> B:
    """Make a function available, under its own name, to the `variants` list of a matrix."""
    if builder.__name__ in BUILDERS:
        raise ValueError(f"a builder named {builder.__name__!r} is already registered")
    BUILDERS[builder.__name__] = builder
    return builder
