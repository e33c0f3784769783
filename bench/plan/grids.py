"""The grids of `tune` and `sweep`: dotted keys, each with a list of values."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from bench.system.errors import InputError

Values = dict[str, Any]

GRIDS = ("tune", "sweep")
SECTIONS = ("data", "model", "train")
MAX_CELLS = 100_000
MAX_POINTS = 1000


def check_size(*counts: int) -> None:
    """Refuse a matrix in which these counts multiply to too many cells."""
    if math.prod(counts) > MAX_CELLS:
        raise InputError(f"the matrix has more than {MAX_CELLS:,} cells, which is the limit")


def combinations(grid: Mapping[str, list[Any]]) -> list[Values]:
    """Return every way to give each key one of its values."""
    check_size(*map(len, grid.values()))
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def is_matrix_wide(key: str) -> bool:
    """Return whether a key belongs to the data, model or recipe, and not to a variant."""
    return key.partition(".")[0] in SECTIONS


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]
