"""What `bench score` compares: images, features or statistics, from a file or from memory."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bench.data import Labels, Samples, arrays
from bench.data.cache import decoded
from bench.data.dataset import check_labels
from bench.data.decoding import MAX_SIZE
from bench.data.images import Picture, Sizes, values_of
from bench.data.sample_files import open_samples
from bench.data.samples import content_keys
from bench.data.source import UNLABELLED, Listing, Source
from bench.evaluation.features import Features
from bench.evaluation.frechet import Gaussian
from bench.system.console import log
from bench.system.errors import InputError

from . import statistics
from .paths import user_path

Given = str | os.PathLike[str] | np.ndarray | Tensor | Sequence[Any]
MIN_SIZE = 8
NO_EXTRACTOR = "none"  # says that tables are features, whatever they look like


@dataclass
class ScoreInput:
    """A source becomes images, and they become features. A file may hold statistics instead, or as well."""

    role: str
    source: Source | None = None
    images: Samples | None = None
    features: Tensor | None = None
    gaussian: Gaussian | None = None
    origin: statistics.Origin = field(default_factory=statistics.Origin)
    sizes: Sizes = field(default_factory=dict)  # of its smallest and largest images, before any resizing
    parts: list[str] = field(default_factory=list)  # the folders or files that it joins

    @property
    def has_images(self) -> bool:
        return self.source is not None or self.images is not None

    @property
    def has_samples(self) -> bool:
        return self.has_images or self.features is not None

    @property
    def count(self) -> int | None:
        samples = self.features if self.images is None else self.images
        return self.origin.sample_count if samples is None else len(samples)

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        return self.origin.image_shape if self.images is None else self.images.shape

    @property
    def width(self) -> int:
        return len(self.fitted().mean) if self.features is None else self.features.shape[1]

    def keys(self) -> np.ndarray:
        if self.images is not None:
            return self.images.keys
        assert self.features is not None
        return content_keys(self.features.double().cpu().numpy()[:, None, None])

    def keep(self, rows: np.ndarray) -> None:
        if self.images is not None:
            self.images = self.images.subset(rows)
        elif self.features is not None:
            self.features = self.features[torch.from_numpy(rows)]

    def decode(self, size: int | None, white: float | None) -> None:
        if self.source is not None:
            self.images, notes, self.sizes, _ = decoded(self.source, size, white)
            if self.role == "REAL":
                check_labels(self.images, self.source.name, can_select=False)
            for note in notes:
                log(f"{self.role}: {note}")

    def extract(self, features: Features) -> None:
        if self.images is None:
            return
        self.features = features.of(self.images) if self.role == "FAKE" else features.of_real(self.images)
        if self.gaussian is not None:
            # A reference batch's statistics stand for its whole data set, so published distances are taken to them.
            if len(self.gaussian.mean) == self.width and features.classifier is None:
                log(f"{self.role}: fd uses the file's mu and sigma, and any other metric its images.")
            else:
                log(f"{self.role}: mu and sigma are not from the {features.name} extractor, so the images are used.")
                self.gaussian = None

    def fitted(self) -> Gaussian:
        if self.gaussian is None:
            assert self.features is not None
            self.gaussian = Gaussian.fit(self.features)
        return self.gaussian


def _array(given: Any, role: str) -> np.ndarray:
    if isinstance(given, Tensor):
        given = given.detach().cpu()
        return (given.float() if given.dtype == torch.bfloat16 else given).numpy()
    try:
        if isinstance(given, list | tuple) and given and isinstance(given[0], Tensor):
            given = [_array(item, role) for item in given]
        return np.asarray(given)
    except ValueError:
        raise InputError(f"the items of {role} differ in shape; resize them, or save them in a folder") from None


def _features(table: np.ndarray, where: str, are_features: bool) -> Tensor:
    if not are_features:
        arrays.check_not_pixels(table, where)
    return statistics.numbers(table, where)


def _source_of(images: Sequence[np.ndarray] | np.ndarray, role: str) -> Source:
    """It has no file, so its content names it in the cache."""
    content = hashlib.sha256()
    for image in images:
        content.update(f"{image.shape} {image.dtype.str}".encode() + image.tobytes())
    pictures = [Picture(f"image {i} of {role}", image) for i, image in enumerate(images)]
    return Source(
        f"{role} {content.hexdigest()[:16]}", [], lambda: Listing(pictures, [UNLABELLED] * len(images)), False
    )


def _in_memory(given: Any, role: str, are_features: bool) -> ScoreInput:
    if isinstance(given, list | tuple) and any(isinstance(item, Image.Image) for item in given):
        if not all(isinstance(item, Image.Image) for item in given):
            raise InputError(f"{role} mixes Pillow images with other items; make them all of one kind")
        return ScoreInput(role, _source_of([values_of(image) for image in given], role))
    if isinstance(given, Image.Image):
        raise InputError(f"{role} is one image; give a list of them")
    array = _array(given, role)
    if array.ndim == 2:
        return ScoreInput(role, features=_features(array, role, are_features))
    if array.ndim < 2:
        raise InputError(f"{role} must be a path, an array or list of images, or a 2-D array of features")
    return ScoreInput(role, _source_of(arrays.image_array(array, role), role))


def open_input(given: Given, role: str, labels: Labels | None = None, are_features: bool = False) -> ScoreInput:
    """`labels` is None if no classes are needed. With `are_features`, no table is suspected of being pixels."""
    if not isinstance(given, str | os.PathLike):
        return _in_memory(given, role, are_features)
    opened = open_samples(Path(os.path.normpath(user_path(given).absolute())), labels)
    score_input = ScoreInput(role, opened.source, parts=list(opened.parts))
    if opened.statistics:
        score_input.gaussian, score_input.origin = statistics.read(opened.statistics, str(given))
    if opened.table is not None:
        score_input.features = _features(opened.table, str(given), are_features)
    if role == "HELD-OUT" and opened.source and opened.source.test:
        score_input.source = opened.source.test
    return score_input


def agreed_extractor(inputs: Sequence[ScoreInput], requested: str | None) -> str | None:
    """Return the one extractor that the user and the inputs' statistics name, or None if none of them names any."""
    agreed, named_by = requested, "--extractor is"
    for score_input in inputs:
        role, extractor = score_input.role, score_input.origin.extractor
        if not extractor:
            continue
        if agreed and extractor != agreed:
            raise InputError(f"the statistics of {role} were made with extractor {extractor}, but {named_by} {agreed}")
        agreed, named_by = extractor, f"those of {role} with"
    return agreed


def agreed_size(inputs: Sequence[ScoreInput], requested: int | None) -> int | None:
    if requested is not None and not MIN_SIZE <= requested <= MAX_SIZE:
        raise InputError(f"the size must be from {MIN_SIZE} to {MAX_SIZE} px, not {requested}")
    size = requested or next((score_input.origin.size for score_input in inputs if score_input.origin.size), None)
    for score_input in inputs:
        shape = score_input.image_shape
        if size and shape and shape[1:] != (size, size):
            raise InputError(
                f"{score_input.role} is fixed at {shape[2]}×{shape[1]} px, so it cannot be scored at size {size}; "
                "leave out --size, or give the original images"
            )
    return size


def share_channels(inputs: Sequence[ScoreInput], extractor: str) -> None:
    """Beside colour images, grey ones count as three equal channels."""
    shapes = [score_input.image_shape for score_input in inputs]
    if {shape[0] for shape in shapes if shape} != {1, 3}:
        return
    for score_input, shape in zip(inputs, shapes, strict=True):
        if score_input.images is not None:
            score_input.images = score_input.images.in_colour()
        elif extractor == "pixels" and shape and shape[0] == 1:  # networks see three channels anyway
            grey = score_input.fitted()
            score_input.gaussian = Gaussian(grey.mean.repeat(3), grey.covariance.repeat(3, 3))
