"""One latent path of the single GAN from a class to another: its samples, above the classifier's margin."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.experiment.rows import RowResults
from bench.store import File
from bench.system.console import log

from ..content import classes
from ..names import builder_of
from ..text import cut, joined
from ..view import BETWEEN, View
from . import gallery, style
from .style import Line, Plot

SHOWN = 10  # images, evenly spaced along the path
MARGIN_LINE = Line(style.BLUE, "-")
LIMIT_LINE = Line(style.RED, "--")

# In inches.
LEFT = 0.45
WIDTH = style.COLUMN - LEFT - 0.08
AXIS_HEIGHT = 0.36
PLOT_HEIGHT = 1.1
LABEL_HEIGHT = 0.16


class Crossing(NamedTuple):
    images: np.ndarray  # (points, height, width, channels)
    margins: np.ndarray  # (points,)
    classes: list[str]  # that the classifier gives each point
    limit: float  # under which a margin is between the classes


def _read(file: File, class_names: Sequence[str]) -> Crossing | None:
    """Return the path in this file, or None if it is damaged."""
    try:
        with np.load(io.BytesIO(file.read_bytes())) as stored:
            names = [class_names[index] for index in stored["classes"]]
            return Crossing(stored["images"], stored["margins"], names, float(stored["limit"]))
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile):
        log(f"{file} is damaged, so it is left out")
        return None


def _draw_images(axes: Axes, crossing: Crossing, shown: np.ndarray) -> None:
    """Draw the shown samples side by side, each under its class. That is red if it lies between the classes."""
    images = crossing.images[shown]
    in_colour = np.broadcast_to(images, (*images.shape[:3], 3))
    axes.imshow(gallery.with_gaps(np.hstack(list(in_colour)), images.shape[1]), interpolation="none")
    axes.set_axis_off()
    for place, index in enumerate(shown):
        colour = style.RED if crossing.margins[index] < crossing.limit else "black"
        label = cut(crossing.classes[index], 7)
        axes.text((place + 0.5) / SHOWN, 1.08, label, transform=axes.transAxes, ha="center", size=5, color=colour)
    axes.text(-0.01, 1.08, "class", transform=axes.transAxes, ha="right", size=5.5)


def _draw_margins(axes: Axes, crossing: Crossing, shown: np.ndarray) -> None:
    """Draw the margin along the path, with a dot below each of the shown samples."""
    x = np.linspace(0, 1, len(crossing.margins))
    axes.plot(x, crossing.margins, markevery=shown.tolist(), **MARGIN_LINE._replace(marker="o")._asdict())
    axes.axhline(crossing.limit, **LIMIT_LINE._asdict())
    axes.axhspan(0, crossing.limit, color=style.RED, alpha=0.12, linewidth=0)
    half_image = 0.5 / (SHOWN - 1)
    axes.set(xlim=(-half_image, 1 + half_image), xticks=[0, 0.5, 1], xlabel="along the latent path", ylabel="margin")
    axes.set_ylim(0, 1.1 * max(crossing.margins.max(), crossing.limit) or 1)
    style.plain_ticks(axes.yaxis)


def _figure(title: str, crossing: Crossing) -> Figure:
    legend = [("the classifier's margin", MARGIN_LINE), ("limit: below it is between", LIMIT_LINE)]
    image_height = WIDTH / SHOWN
    figure, foot = style.canvas(title, AXIS_HEIGHT + PLOT_HEIGHT + image_height + LABEL_HEIGHT, legend)
    shown = np.linspace(0, len(crossing.margins) - 1, SHOWN).round().astype(int)
    _draw_margins(style.place(figure, LEFT, foot + AXIS_HEIGHT, WIDTH, PLOT_HEIGHT - 0.05), crossing, shown)
    _draw_images(style.place(figure, LEFT, foot + AXIS_HEIGHT + PLOT_HEIGHT, WIDTH, image_height), crossing, shown)
    return figure


def _caption(view: View, row: RowResults, crossing: Crossing) -> str:
    start, end = crossing.classes[0], crossing.classes[-1]
    route = f"from class {start} to class {end}" if start != end else f"which starts and ends in class {start}"
    caption = (
        f"One latent path ({view.name_at(row)}, lowest finished seed), {route}. The margin is the classifier's score "
        f"for its first choice of class, less that for its second. A class in red marks a sample under the limit."
    )
    return joined(" ", [caption, classes.caution(view) or classes.THEOREM])


def plots(view: View) -> Iterator[Plot]:
    """Yield the figure of the single GAN's path. Without that row, another of one generator and no classes serves."""
    if not view.has_metric(BETWEEN):
        return
    for row in sorted(view.drawn, key=lambda row: builder_of(row.row) != "wgan"):
        file = gallery.stored_file(row, "crossing")
        crossing = _read(file, view.plan.scored_against(row.row).facts.classes) if file else None
        if crossing:
            title = f"{cut(view.data.name, 20)}; one latent path, {view.name(row)}"
            yield Plot("crossing", _caption(view, row, crossing), _figure(title, crossing))
            return
