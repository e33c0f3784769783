"""The sample files of a model that was trained elsewhere."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from .base import Spec, digest

SAMPLES = "samples"  # the key under `variant.NAME` that names them, and what their cells have for a builder
SEED = re.compile(r"\{seed(?::(\d*)d?)?\}")  # in a path: {seed}, or {seed:03d}
LabelEncoding = Literal["name", "index", "imagefolder"]


def with_seed(path: str, seed: int) -> str:
    """Return a path with the seed in the place of `{seed}`."""
    return SEED.sub(lambda match: format(seed, match[1] or ""), path)


class Costs(Spec):
    """A model's size and what its training took. None is not known."""

    generator_params: int | None = None
    critic_params: int | None = None
    steps: int | None = None
    images: int | None = None
    flops: int | float | None = None
    seconds: float | None = None

    def known(self) -> Mapping[str, Any]:
        return self.model_dump(exclude_none=True)


class SampleSet(Spec):
    """What one seed's file held when it was planned."""

    content: str  # hash of the pixels
    labels: str | None  # hash of the class that each sample was asked of
    count: int
    from_training: int  # how many are training images, pixel for pixel
    from_held_out: int

    def identity(self) -> str:
        return digest(self.content, self.labels)


class SampleFiles(Spec):
    """Where a row's samples are, how to read them, and what they turned out to be."""

    path: str  # with `{seed}`
    labels: str | None = None
    label_encoding: LabelEncoding | None = None
    white_level: float | None = None
    declared: Costs = Costs()
    sets: dict[int, SampleSet] = {}  # by seed, in order

    def path_of(self, seed: int) -> str:
        return with_seed(self.path, seed)
