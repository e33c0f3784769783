"""Rows of ten images, each under its numbers: the controls, and the samples that the classifier doubts most."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from bench.experiment.rows import RowResults
from bench.spec.classifier import CLASSIFIER

from ..content import calibration, classes, controls
from ..content.calibration import RealRow
from ..content.entries import MISSING, metric_entry
from ..text import cut, joined
from ..view import BETWEEN, View, point_text
from . import gallery, style
from .gallery import Grid
from .style import Plot

LINE_LENGTH = 72  # characters

# In inches.
MARGIN = 0.1
STRIP_WIDTH = style.COLUMN - 2 * MARGIN
LINE_HEIGHT = 0.115
GAP_HEIGHT = 0.1


class Strip(NamedTuple):
    grid: Grid
    numbers: str  # at the right of its title
    details: list[str]  # further lines, below the title

    @property
    def picture_height(self) -> float:
        return STRIP_WIDTH * self.grid.down / self.grid.across

    @property
    def height(self) -> float:
        return GAP_HEIGHT + LINE_HEIGHT * (1 + len(self.details)) + self.picture_height


def _figure(title: str, strips: Sequence[Strip]) -> Figure:
    figure, foot = style.canvas(title, sum(strip.height for strip in strips), [])
    inches = figure.dpi_scale_trans
    bottom = foot + sum(strip.height for strip in strips)
    for strip in strips:
        bottom -= strip.height
        axes = style.place(figure, MARGIN, bottom, STRIP_WIDTH, strip.picture_height)
        axes.imshow(gallery.framed(strip.grid), interpolation="none")
        axes.set_axis_off()
        baseline = bottom + strip.picture_height + LINE_HEIGHT * len(strip.details) + 0.03
        figure.text(MARGIN, baseline, cut(strip.grid.title, 40), transform=inches)
        figure.text(MARGIN + STRIP_WIDTH, baseline, strip.numbers, transform=inches, ha="right", size=6.3)
        for number, line in enumerate(strip.details, start=1):
            figure.text(MARGIN, baseline - number * LINE_HEIGHT, line, transform=inches, size=6, color="#444444")
    return figure


def _share_between(text: str) -> str:
    return "" if text == MISSING else f"{text} between"


def _real_between(view: View, real: RealRow) -> str:
    if not view.has_metric(BETWEEN):
        return ""
    return _share_between(real.entry(view.measure(BETWEEN, CLASSIFIER)).text)


def _control_plots(view: View) -> Iterator[Plot]:
    row = view.drawn[0].row if view.drawn else view.plan.rows[-1]
    job = view.plan.job(row, row.candidates[0], 0)
    measures = view.measures("fd")
    strips = []
    for real in controls.rows_at(view, row):
        file = view.experiment.folder.control_picture(job, real.kind)
        grid = gallery.read_grid(real.name, file, job.data.facts.shape[-1])
        if not grid:
            continue
        distances = "; ".join(f"{measure.title} {real.entry(measure).text}" for measure in measures)
        between = _real_between(view, real)
        if len(measures) == 1:
            strips.append(Strip(grid, joined("; ", [distances, between]), []))
        else:
            strips.append(Strip(grid, between, textwrap.wrap(distances, LINE_LENGTH)))
    if strips:
        subject = joined(", ", [cut(view.data.name, 28), point_text(view.point_of_data(row))])
        caption = "The controls: spoilt copies of real images, with the distance that each gets."
        yield Plot("controls", f"{caption} {controls.outcome(view)}", _figure(f"{subject}; controls", strips))


def _doubtful_of_model(view: View, row: RowResults) -> Strip | None:
    """Return the most doubtful samples of the row's lowest seed, with that seed's share between the classes."""
    result = row.pictured("doubtful")
    if not result:
        return None
    grid = gallery.read_grid(view.name(row), result.picture("doubtful"), row.data.facts.shape[-1])
    share = metric_entry(BETWEEN, row.on_seeds([result.seed]).values(BETWEEN))
    return Strip(grid, _share_between(share.text), []) if grid else None


def _doubtful_of_real(view: View, row: RowResults) -> list[Strip]:
    """Return the most doubtful held-out images, or nothing in a packed folder."""
    file = view.experiment.folder.doubtful_picture(row.finished[0].job, row.protocols[CLASSIFIER])
    grid = gallery.read_grid(calibration.name_of(view, "held_out"), file, row.data.facts.shape[-1])
    if not grid:
        return []
    reals = calibration.real_rows_at(view, row.row, ["held_out"])
    return [Strip(grid, _real_between(view, real), []) for real in reals]


def _doubtful_plots(view: View) -> Iterator[Plot]:
    rows = [row for row in view.drawn if row.finished]
    of_models = [_doubtful_of_model(view, row) for row in rows[: style.MOST_LINES]]
    strips = [strip for strip in of_models if strip]
    if not strips:
        return
    subject = joined(", ", [cut(view.data.name, 28), point_text(rows[0].point)])
    figure = _figure(f"{subject}; the most doubtful samples", _doubtful_of_real(view, rows[0]) + strips)
    caption = (
        "The ten samples of whose class the classifier is least sure, from each model's lowest finished seed, with "
        "that seed's share between the classes. Some may be hybrids of two classes, and others just poor samples."
    )
    yield Plot("doubtful", joined(" ", [caption, classes.caution(view)]) + style.first_of(len(rows)), figure)


def plots(view: View) -> Iterator[Plot]:
    """Yield the figures of the controls and of the most doubtful samples, where their pictures are stored."""
    if view.data.is_points:
        return
    if view.is_checked:
        yield from _control_plots(view)
    if view.has_metric(BETWEEN):
        yield from _doubtful_plots(view)
