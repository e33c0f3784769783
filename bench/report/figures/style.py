"""What all figures share: one column wide, legible in grey, and with the better direction on each axis.

Margins are fixed, in inches. A layout engine would measure every label, which doubles the time to draw.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from rich.cells import cell_len

from ..content.entries import IN_PERCENT
from ..text import cut, joined
from ..view import BETWEEN, Measure, View, point_text

RC: Any = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titley": 1,
    "axes.titlepad": 3,
    "axes.formatter.useoffset": False,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.columnspacing": 1,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.pad": 2,
    "ytick.major.pad": 1.5,
    "axes.labelpad": 2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.dpi": 220,
    "pdf.fonttype": 42,
    "text.usetex": False,
    "text.parse_math": False,  # a dollar sign in a name stays one
}
COLUMN = 3.5  # inches
MOST_LINES = 16  # in one panel

RED = "#d62728"
BLUE = "#1f4fd8"
COLOURS = (RED, BLUE, "black", "#009e73", "#e69f00", "#8e44ad", "#56b4e9", "#8c564b", "#cc79a7", "#7f7f7f")
DASHES = (":", "-", "--", "-.")
MARKERS = "os^vDPX<>"

# What a figure's title says of its spreads.
BANDS = "bands: ± 1 s.d. across seeds"
BARS = "bars: ± 1 s.d. across seeds"


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


class Line(NamedTuple):
    """A line's style, under matplotlib's own names."""

    color: str
    linestyle: str
    marker: str = ""


Legend = Sequence[tuple[str, Line]]
SeedValues = Sequence[float] | np.ndarray  # at one point of a line


def nth_line(index: int) -> Line:
    """Return the style of a panel's line. Neighbours differ in colour, dashes and marker."""
    return Line(COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)], MARKERS[index % len(MARKERS)])


def first_of(total: int, most: int = MOST_LINES, noun: str = "rows") -> str:
    """Return the sentence that ends a caption if the figure leaves some out, or else ""."""
    return f" The first {most} of {total:,} {noun} are shown." if total > most else ""


def add_title(figure: Figure, title: str) -> None:
    """Write a title along the figure's top edge."""
    figure.text(0.5, 1 - 0.05 / figure.get_figheight(), title, ha="center", va="top")


def canvas(title: str, height: float, legend: Legend) -> tuple[Figure, float]:
    """Return a figure with `height` inches between its title and the legend at its foot, and that legend's height."""
    labels = [cut(label, 56) for label, _ in legend]
    columns = 2 if all(cell_len(label) < 26 for label in labels) else 1
    legend_height = 0.06 + 0.135 * math.ceil(len(labels) / columns)
    figure = Figure((COLUMN, legend_height + height + 0.22))
    add_title(figure, cut(title, 64))
    if legend:
        handles = [Line2D([], [], **line._asdict()) for _, line in legend]
        figure.legend(handles, labels, loc="lower center", ncols=columns, borderaxespad=0)
    return figure, legend_height


def place(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Return new axes at this place, which is given in inches."""
    figure_width, figure_height = figure.get_size_inches()
    return figure.add_axes((left / figure_width, bottom / figure_height, width / figure_width, height / figure_height))


def panels(
    view: View, count: int, legend: Legend, subtitle: str, columns: int = 2, one_point: bool = True
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels in reading order, each with room for its own labels.

    With `one_point`, the title names the point of the sweep that the figure shows.
    """
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width = COLUMN / columns
    height = 1.5 if count > 1 else 2.1
    point = point_text(view.drawn[0].point) if one_point else ""
    subject = joined(", ", [cut(view.data.name, 28), point])
    figure, legend_height = canvas(f"{subject}; {subtitle}", rows * height, legend)
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        left = column * width
        bottom = legend_height + (rows - 1 - row) * height
        axes.append(place(figure, left + 0.54, bottom + 0.36, width - 0.63, height - 0.42))
    return figure, axes


def plain_ticks(axis: Axis, most: int = 4) -> None:
    """Give the axis a few round ticks, in plain digits or as in "20k"."""
    axis.set_major_locator(MaxNLocator(most))
    if np.abs(axis.get_view_interval()).max() >= 1e4:
        axis.set_major_formatter(EngFormatter(sep=""))
    else:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def logarithmic(axis: Axis, low: float, high: float, most: int = 6) -> None:
    """Give a logarithmic axis ticks in plain digits: at 1, 2 and 5, or over a wide range at powers of ten."""
    plain_ticks(axis)
    if high > 4 * low:
        multiples = (1,) if high > 10 * most * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=most))
    axis.set_minor_locator(NullLocator())


def _y_title(measure: Measure) -> str:
    """Return the metric's title, with its unit or with the extractor that its distances are in."""
    metric = measure.metric
    if measure.failed:
        return f"{metric.title} ({measure.features})"
    if metric.name in IN_PERCENT:
        return "between the classes" if metric.name == BETWEEN else metric.title  # the ticks have the unit
    return f"{metric.title} ({metric.unit})" if metric.unit else metric.title


def label_y(axes: Axes, measure: Measure, means: Sequence[float]) -> None:
    """Name the metric on the y axis, which is logarithmic for a distance whose means span a wide range."""
    metric = measure.metric
    axes.set_ylabel(cut(_y_title(measure), 24) + metric.arrow)
    low = min(means, default=0)
    high = max(means, default=0)
    if metric.better < 0 and low > 0 and high > 8 * low:
        axes.set_yscale("log")
        axes.set_ylim(0.7 * low, 1.4 * high)
        logarithmic(axes.yaxis, low, high)
    else:
        plain_ticks(axes.yaxis)
    if metric.name in IN_PERCENT:
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def _means_and_spreads(points: Iterable[SeedValues]) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's mean and standard deviation across seeds. A point without values is a gap in the line."""
    means = []
    spreads = []
    for values in points:
        means.append(np.mean(values) if len(values) else np.nan)
        spreads.append(np.std(values, ddof=1) if len(values) > 1 else 0)
    return np.array(means, float), np.array(spreads, float)


def band(axes: Axes, x: Sequence[float], points: Iterable[SeedValues], line: Line, mark_every: int = 1) -> list[float]:
    """Draw a line through the means, in a band of one standard deviation, and return the means."""
    means, spreads = _means_and_spreads(points)
    if len(x) == 1 and not line.marker:  # a line of one point would not show
        line = line._replace(marker="o")
    axes.plot(x, means, markevery=mark_every, **line._asdict())
    if spreads.any():
        axes.fill_between(x, means - spreads, means + spreads, color=line.color, alpha=0.15, linewidth=0)
    return list(means[~np.isnan(means)])


def bars(axes: Axes, x: Sequence[float], points: Iterable[SeedValues], line: Line) -> list[float]:
    """Draw a line through the means, with bars of one standard deviation, and return the means."""
    means, spreads = _means_and_spreads(points)
    axes.plot(x, means, **line._asdict())
    axes.vlines(x, means - spreads, means + spreads, color=line.color, linewidth=0.6)
    return list(means[~np.isnan(means)])
