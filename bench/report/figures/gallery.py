"""The grids of images that runs stored."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from bench.experiment.rows import RowResults
from bench.store.cells import File, Picture
from bench.system.console import log

from ..view import View, point_text

MOST_GRIDS = 24
SAMPLES_NOTE = "From each model's lowest finished seed, unpicked."

# The title and note of each gallery.
KINDS: dict[Picture, tuple[str, str]] = {
    "samples": ("Samples", SAMPLES_NOTE),
    "nearest": (
        "Nearest training images",
        "Samples, each above the training image that is nearest to it, by the first extractor that sees them all.",
    ),
    "interpolation": ("Latent interpolations", "Each line walks from one latent vector to another."),
}


class Grid(NamedTuple):
    title: str
    png: bytes
    tile_size: int  # in pixels
    line_labels: tuple[str, ...]  # what each line of tiles shows, if they differ
    across: int  # tiles
    down: int


class Gallery(NamedTuple):
    title: str
    note: str
    grids: list[Grid]


def stored_file(row: RowResults, kind: Picture) -> File | None:
    """Return the file of this kind from the row's lowest seed that has one."""
    result = row.pictured(kind)
    return result.picture(kind) if result else None


def _class_labels(row: RowResults) -> tuple[str, ...]:
    classes = row.data.facts.classes
    return classes if len(classes) > 1 else ()


def _line_labels(row: RowResults, kind: Picture) -> tuple[str, ...]:
    """Return what each line of the row's grid shows, or nothing if they are all alike."""
    model = row.candidate.model
    if kind == "nearest":
        return "sample", "nearest"
    if model.cluster_sizes:
        return tuple(f"cluster {i + 1}" for i in range(len(model.cluster_sizes)))
    if model.follows_classes:
        return _class_labels(row)
    if model.members > 1:
        return tuple(f"member {i + 1}" for i in range(model.members))
    return ()


def read_grid(title: str, file: File | None, tile_size: int, line_labels: tuple[str, ...] = ()) -> Grid | None:
    """Return the grid in this file, or None if it is absent or damaged."""
    if not file or not file.exists():
        return None
    try:
        png = file.read_bytes()
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            image.load()
        if image.height % tile_size or image.width % tile_size:
            raise ValueError("not whole tiles")
    except (OSError, ValueError, SyntaxError):
        log(f"{file} is damaged, so it is left out")
        return None
    across = image.width // tile_size
    down = image.height // tile_size
    labels = line_labels[:down] if len(line_labels) >= down else ()
    return Grid(title, png, tile_size, labels, across, down)


def with_gaps(pixels: np.ndarray, tile_size: int) -> np.ndarray:
    """Return a picture of shape (height, width, 3) with a white gap around each of its tiles."""
    down = pixels.shape[0] // tile_size
    across = pixels.shape[1] // tile_size
    tiles = pixels.reshape(down, tile_size, across, tile_size, 3)
    gap = tile_size // 16
    padded = np.pad(tiles, [(0, 0), (gap, gap), (0, 0), (gap, gap), (0, 0)], constant_values=255)
    padded_size = tile_size + 2 * gap
    return padded.reshape(down * padded_size, across * padded_size, 3)


def framed(grid: Grid) -> np.ndarray:
    """Return the grid as (height, width, 3), with a white gap around each tile."""
    with Image.open(io.BytesIO(grid.png)) as image:
        return with_gaps(np.asarray(image.convert("RGB")), grid.tile_size)


def grids(view: View, kind: Picture, rows: Sequence[RowResults]) -> list[Grid]:
    """Return the rows' grids of this kind. Samples follow the real images that they should look like."""
    in_order = []
    real_files = set()
    for row in rows[:MOST_GRIDS]:
        tile_size = row.data.facts.shape[-1]
        grid = read_grid(view.name_at(row), stored_file(row, kind), tile_size, _line_labels(row, kind))
        if grid and kind == "samples":
            real_file = view.experiment.folder.real_picture(row.finished[0].job)
            if real_file not in real_files:
                real_files.add(real_file)
                title = f"real images at {point_text(row.point)}" if len(view.plan.data) > 1 else "real images"
                in_order.append(read_grid(title, real_file, tile_size, _class_labels(row)))
        in_order.append(grid)
    return [grid for grid in in_order if grid]


def beside_real(view: View, compared: Sequence[RowResults]) -> Gallery:
    """Return the real images and the samples of these rows, or of the first two if there are none."""
    rows = [row for row in compared if row.finished] or [row for row in view.drawn if row.finished][:2]
    shown = [] if view.data.is_points else grids(view, "samples", rows)
    note = SAMPLES_NOTE
    if shown and not view.experiment.folder.real_picture(rows[0].finished[0].job).exists():
        note += " This folder has no real images to show, since bench pack leaves them out."
    return Gallery("Samples", note, shown)


def galleries(view: View) -> list[Gallery]:
    """Return the page's galleries. A sweep with too many rows for them shows only one of its points."""
    if view.data.is_points:
        return []
    rows = view.finished if len(view.finished) <= MOST_GRIDS else view.drawn[:MOST_GRIDS]
    shown = []
    for kind, (title, note) in KINDS.items():
        if len(rows) < len(view.finished):
            note += f" {len(rows)} of {len(view.finished):,} rows are shown."
        shown.append(Gallery(title, note, grids(view, kind, rows)))
    return [gallery for gallery in shown if gallery.grids]
