"""A set of samples in an order that depends on their content alone."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .source import UNLABELLED


def content_keys(pixels: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each sample. Sorting by it is a shuffle that no file name can change."""
    if pixels.shape[-1] == 1:  # a grey picture is the same picture in three channels
        pixels = np.broadcast_to(pixels, (*pixels.shape[:3], 3))
    keys = (hashlib.blake2b(sample.tobytes(), digest_size=8).digest() for sample in pixels)
    return np.frombuffer(b"".join(keys), "<u8")


@dataclass(frozen=True)
class Samples:
    """Some rows of `pixels`, in the order of their content keys.

    `pixels` is (N, H, W, C) and often a mapped file: uint8 images, or float32 points with H = W = 1.
    """

    pixels: np.ndarray
    rows: np.ndarray
    keys: np.ndarray
    labels: np.ndarray  # int64 indices into `classes`
    classes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        labels: np.ndarray | None = None,
        classes: tuple[str, ...] = (UNLABELLED,),
        keys: np.ndarray | None = None,
    ) -> Self:
        keys = content_keys(pixels) if keys is None else keys
        labels = np.zeros(len(pixels), np.int64) if labels is None else labels.astype(np.int64)
        rows = np.lexsort((labels, keys))
        return cls(pixels, rows, keys[rows], labels[rows], classes)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self.pixels)[self.rows[indices]]

    def subset(self, indices: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[indices], keys=self.keys[indices], labels=self.labels[indices])

    def of_classes(self, names: Collection[str]) -> Self:
        kept = np.array([name in names for name in self.classes])
        chosen, classes = self.subset(kept[self.labels]), tuple(name for name in self.classes if name in names)
        return replace(chosen, labels=(kept.cumsum() - 1)[chosen.labels], classes=classes)

    def without(self, other: "Samples") -> Self:
        return self.subset(~np.isin(self.keys, other.keys))

    def in_colour(self) -> Self:
        return replace(self, pixels=np.broadcast_to(self.pixels, (*self.pixels.shape[:3], 3)))

    @property
    def shape(self) -> tuple[int, int, int]:
        """(C, H, W), as networks see a sample."""
        _, height, width, channels = self.pixels.shape
        return channels, height, width

    @property
    def nbytes(self) -> int:
        return len(self) * self.pixels[0].nbytes

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes))

    def rank_in_class(self) -> np.ndarray:
        starts = np.cumsum(self.counts) - self.counts
        return np.argsort(np.argsort(self.labels, kind="stable")) - starts[self.labels]

    @cached_property
    def content(self) -> str:
        """A hash of the pixels, without their classes."""
        return hashlib.sha256(repr(self.shape).encode() + self.keys.tobytes()).hexdigest()[:16]

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.content.encode() + self.labels.astype("<i8").tobytes()).hexdigest()[:16]
