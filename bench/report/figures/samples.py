"""What each model draws, as one figure."""

import io
import math
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from bench.experiment.rows import RowResults
from bench.spec import ModelFacts
from bench.store import File
from bench.system.console import log

from ..text import cut
from ..view import View, point_text
from . import gallery, style
from .gallery import Grid
from .style import Plot

PER_LINE = 4

# In inches.
MODEL_WIDTH = 2.0  # of a picture and the labels on its left
PICTURE_WIDTH = 1.45
TITLE_HEIGHT = 0.25

# A 2-D sample is black off the support, which is stored as -1, and else has the colour of its component.
COMPONENT_COLOURS: dict[str, Any] = {
    "cmap": ListedColormap(["black", "#9ecae1", "#fdd49e", "#a1d99b", "#d4b9da"]),
    "vmin": -1.5,
    "vmax": 3.5,
}


def _sheet(count: int, picture_height: float, point: str) -> tuple[Figure, list[tuple[float, float]]]:
    """Return a figure headed by its point of the sweep, if any, and the top left corner of each picture."""
    lines = math.ceil(count / PER_LINE)
    columns = min(PER_LINE, count)
    line_height = picture_height + TITLE_HEIGHT
    heading_height = TITLE_HEIGHT if point else 0
    figure = Figure((MODEL_WIDTH * columns + 0.1, line_height * lines + heading_height + 0.05))
    if point:
        style.add_title(figure, cut(point, 32 * columns))
    top = figure.get_figheight() - heading_height - TITLE_HEIGHT
    corners = []
    for index in range(count):
        line, column = divmod(index, PER_LINE)
        corners.append(((column + 1) * MODEL_WIDTH - PICTURE_WIDTH, top - line * line_height))
    return figure, corners


def _draw_grid(axes: Axes, title: str, picture: np.ndarray, line_labels: Sequence[str]) -> None:
    height, width, _ = picture.shape
    axes.imshow(picture, interpolation="none")
    # A long title ends at the picture's right edge, so that it runs over the labels' room and not the next picture.
    axes.set_title(cut(title, 34), loc="right" if len(title) > 26 else "center")
    axes.set_axis_off()
    for index, label in enumerate(line_labels):
        y = (index + 0.5) * height / len(line_labels)
        axes.text(-0.01 * width, y, cut(label, 11), size=5.5, ha="right", va="center")


def _image_figure(grids: Sequence[Grid], point: str) -> Figure:
    pictures = [gallery.framed(grid) for grid in grids]
    heights = [PICTURE_WIDTH * picture.shape[0] / picture.shape[1] for picture in pictures]
    figure, corners = _sheet(len(grids), max(heights), point)
    for grid, picture, height, (left, top) in zip(grids, pictures, heights, corners, strict=True):
        axes = style.place(figure, left, top - height, PICTURE_WIDTH, height)
        title = grid.title.removesuffix(f" at {point}")  # which heads the whole figure
        _draw_grid(axes, title, picture, grid.line_labels)
    return figure


def _draw_scatter(axes: Axes, points: np.ndarray, components: np.ndarray) -> None:
    """Draw samples of shape (n, 2), with those off the support on top."""
    order = np.argsort(-components, kind="stable")
    x, y = points[order].T
    axes.scatter(x, y, c=components[order], s=1.2, linewidths=0, rasterized=True, **COMPONENT_COLOURS)
    axes.set(xlim=(-1.8, 1.8), ylim=(-1.8, 1.8), aspect="equal", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    axes.set_xlabel(f"{np.mean(components < 0):.1%} off support (black)")


def _tiled(planes: np.ndarray) -> np.ndarray:
    """Return (members, x, y) as one picture, in columns from the bottom left as the four components lie."""
    side = math.ceil(math.sqrt(len(planes)))
    blanks = side**2 - len(planes)
    planes = np.pad(planes.astype(float), [(0, blanks), (2, 2), (2, 2)], constant_values=np.nan)
    lines = []
    for line in reversed(range(side)):
        lines.append([planes[column * side + line].T for column in range(side)])
    return np.block(lines)


def _draw_latents(axes: Axes, model: ModelFacts, planes: np.ndarray, radius: float) -> None:
    """Draw the component on which each point of a plane of latents lands, for each member or class."""
    if not model.is_unconditional:
        axes.imshow(_tiled(planes), interpolation="nearest", **COMPONENT_COLOURS)
        owner = "class" if model.follows_classes else "member"
        if model.clusters:
            owner = "cluster"
        axes.set_xlabel(f"each {owner}'s latents, ±{radius:g}")
    else:
        axes.imshow(planes[0].T, origin="lower", interpolation="nearest", **COMPONENT_COLOURS)
        axes.set_xlabel(f"latent plane, ±{radius:g}")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def _point_figure(view: View, files: dict[RowResults, File], point: str) -> Figure:
    """Return each model's 2-D samples above its plane of latents."""
    side = PICTURE_WIDTH
    figure, corners = _sheet(len(files), 2 * side + 0.6, point)
    for (row, file), (left, top) in zip(files.items(), corners, strict=True):
        upper = style.place(figure, left, top - side, side, side)
        lower = style.place(figure, left, top - (2 * side + 0.38), side, side)
        upper.set_title(cut(view.name(row), 28))
        try:
            with np.load(io.BytesIO(file.read_bytes())) as stored:
                _draw_scatter(upper, stored["points"], stored["component"])
                if row.row.files:
                    lower.set_axis_off()
                else:
                    _draw_latents(lower, row.candidate.model, stored["planes"], stored["radius"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            log(f"{file} is damaged, so it is left out")
    return figure


def plots(view: View) -> Iterator[Plot]:
    """Yield the figure of samples, if any are stored."""
    if not view.drawn:
        return
    rows = view.drawn[: gallery.MOST_GRIDS]
    point = point_text(rows[0].point)
    caption = gallery.SAMPLES_NOTE + style.first_of(len(view.drawn), gallery.MOST_GRIDS)
    if view.data.is_points:
        files = {}
        for row in rows:
            file = gallery.stored_file(row, "samples")
            if file:
                files[row] = file
        if files:
            yield Plot("samples", caption, _point_figure(view, files, point))
    else:
        grids = gallery.grids(view, "samples", rows)
        if grids:
            yield Plot("samples", caption, _image_figure(grids, point))
