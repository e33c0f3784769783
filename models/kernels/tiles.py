"""Tile configurations. They follow from the shapes alone, never from timing, so a seed fixes its result."""

import math
from typing import Literal, NamedTuple

Operation = Literal["convolve", "convolve_transposed", "compute_weight_gradient"]

TARGET_PROGRAMS = 528  # four for each multiprocessor of an H100


class Geometry(NamedTuple):
    """The shapes of one convolution. `side` is that of the coarse maps."""

    members: int
    batch: int
    side: int
    size: int
    coarse_channels: int
    fine_channels: int

    @property
    def pixel_count(self) -> int:
        return self.batch * self.side**2

    @property
    def has_all_phases(self) -> bool:
        """Whether one program of the transpose computes all four phases."""
        return self.size == 4 and self.fine_channels <= 16


class Tiles(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int = 4
    stages: int = 3
    programs: int = TARGET_PROGRAMS


def select_normalization_tiles(channels: int) -> Tiles:
    """Here `depth` is the most programs among which one group's pixels are split."""
    columns = math.gcd(channels, 32)
    return Tiles(4096 // columns, columns, 64, stages=1)


def select_tiles(operation: Operation, geometry: Geometry, element_bytes: int) -> Tiles:
    members, _, _, _, coarse_channels, fine_channels = geometry
    column_count = coarse_channels
    if operation == "convolve_transposed":
        column_count = 4 * fine_channels if geometry.has_all_phases else fine_channels
    columns = max(16, min(128, 1 << (column_count - 1).bit_length()))
    depth = 128 // element_bytes
    if operation == "compute_weight_gradient":
        return Tiles(128 if fine_channels >= 64 and members > 1 else 64, columns, depth)
    phases = 4 if operation == "convolve_transposed" else 1
    if members * phases * math.ceil(geometry.pixel_count / 128) * math.ceil(column_count / columns) < 100:
        return Tiles(64, min(columns, 64), depth)
    return Tiles(128, columns, 32 if 4 < fine_channels <= 32 else depth)
