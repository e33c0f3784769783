"""Training over time: the paper's Figures 1–3, every variant together, and the losses."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.experiment.rows import Curve, RowResults

from ..content import calibration, classes
from ..content.calibration import NOISE
from ..content.entries import LOSSES
from ..names import builder_of, is_built_in
from ..text import joined
from ..view import BETWEEN, Measure, View
from . import style
from .style import BLUE, RED, Line, Plot


def _seconds(row: RowResults, curve: Curve, step: int) -> float:
    return fmean(point.train_seconds for point in curve.points[step])


# For each choice of `--x`: the axis's label, and where a row's step lies on it.
X_AXES: dict[str, tuple[str, Callable[[RowResults, Curve, int], float]]] = {
    "images": ("real samples seen", lambda row, curve, step: row.candidate.images(step)),
    "updates": ("generator updates", lambda row, curve, step: step),
    "flops": ("training FLOPs", lambda row, curve, step: row.candidate.flops(step)),
    "seconds": ("training time (s)", _seconds),
}


class PaperModel(NamedTuple):
    """A model of the paper: every row that has this builder and these options."""

    builder: str
    options: dict[str, Any]

    def matches(self, row: RowResults) -> bool:
        options = row.candidate.options
        has_options = all(options.get(key) == value for key, value in self.options.items())
        return builder_of(row.row) == self.builder and has_options


SINGLE = PaperModel("wgan", {})
CONDITIONAL = PaperModel("cwgan", {})
FULL = PaperModel("full_ensemble", {})
EQUIVALENT = PaperModel("equivalent_ensemble", {})
WEAKLY_TIED = PaperModel("regularized_ensemble", {"lam": 0.001, "reading": "mean"})
STRONGLY_TIED = PaperModel("regularized_ensemble", {"lam": 0.01, "reading": "mean"})

PAPER_MODELS = (SINGLE, CONDITIONAL, FULL, EQUIVALENT, WEAKLY_TIED, STRONGLY_TIED)

DOTTED_RED = Line(RED, ":")
SOLID_BLUE = Line(BLUE, "-")
DASHED_BLACK = Line("black", "--")

# The caption of each of the paper's figures, and the paper's line for each of its models.
PAPER = {
    "figure1": (
        "Figure 1: the single GAN against the ensembles.",
        [(SINGLE, DOTTED_RED), (EQUIVALENT, SOLID_BLUE), (FULL, DASHED_BLACK)],
    ),
    "figure2": (
        "Figure 2: the equivalent ensemble at several λ.",
        [(EQUIVALENT, DOTTED_RED), (WEAKLY_TIED, DASHED_BLACK), (STRONGLY_TIED, SOLID_BLUE)],
    ),
    "figure3": (
        "Figure 3: the regularized ensemble against the single and conditional GANs.",
        [(SINGLE, SOLID_BLUE), (CONDITIONAL, DOTTED_RED), (WEAKLY_TIED, DASHED_BLACK)],
    ),
}

LEFT_TO_TABLES = ("precision", "recall", "density", "coverage", "duplicates", "distinct_params")
MOST_LOSS_POINTS = 60
MOST_PANELS = 12

# The real rows whose levels cross a metric's panel, and their lines.
LEVELS = {"fd": [NOISE], BETWEEN: ["held_out", NOISE]}
LEVEL_LINES = {"held_out": Line("#777777", ":"), NOISE: Line("#b4b4b4", "-")}

RowLines = list[tuple[RowResults, Line]]


class Panel(NamedTuple):
    measure: Measure
    curves: list[Curve]  # one for each line
    levels: dict[str, float]  # of real rows, by kind


def _paper_metrics(view: View) -> list[str]:
    return ["fd", "off_support" if view.data.is_points else "mse", "prd_precision", "prd_recall"]


def _all_metrics(view: View) -> list[str]:
    """Return the paper's metrics, then the claims', then the rest of the plan's."""
    names = _paper_metrics(view)
    names += [claim.metric for claim in view.experiment.claims]
    names += [metric.name for metric in view.plan.metrics if metric.name not in LEFT_TO_TABLES]
    return list(dict.fromkeys(names))


def _panel(view: View, rows: Sequence[RowResults], name: str) -> Panel | None:
    """Return what one metric's panel shows, or None if no row has a curve of it."""
    if not view.has_metric(name) or not view.plan.metric(name).curve:
        return None
    metric = view.plan.metric(name)
    curves = [row.curve_of(metric) for row in rows]
    extractors = {curve.protocol.extractor for curve in curves if curve.values(metric.key)}
    if not extractors:
        return None
    planned = view.plan.curve_protocol(rows[0].row, metric).extractor
    if len(extractors) > 1:  # some curves are from an earlier protocol, so no one level holds for all
        return Panel(view.measure(name, planned), curves, {})

    measure = view.measure(name, extractors.pop())
    levels = {}
    if view.is_checked and name in LEVELS and measure.extractor in view.extractors:
        for real in calibration.real_rows_at(view, rows[0].row, LEVELS[name]):
            level = real.entry(measure).value
            if level is not None:
                levels[real.kind] = level
    return Panel(measure, curves, levels)


def _draw_panel(axes: Axes, panel: Panel, lines: RowLines, x_axis: str) -> None:
    x_label, position = X_AXES[x_axis]
    means = []
    for (row, line), curve in zip(lines, panel.curves, strict=True):
        values = curve.values(panel.measure.metric.key)
        x = [position(row, curve, step) for step in values]
        means += style.band(axes, x, values.values(), line, mark_every=1 + len(x) // 12)
    for kind, level in panel.levels.items():
        axes.axhline(level, zorder=1, **LEVEL_LINES[kind]._asdict())
        means.append(level)
    style.label_y(axes, panel.measure, means)
    style.plain_ticks(axes.xaxis, 3)
    axes.set_xlabel(x_label)


def _curve_figure(view: View, lines: RowLines, metric_names: Sequence[str], x_axis: str) -> Figure | None:
    """Return a figure with a panel for each of these metrics that some row has a curve of, if there is any."""
    rows = [row for row, _ in lines]
    candidates = [_panel(view, rows, name) for name in metric_names]
    panels = [panel for panel in candidates if panel][:MOST_PANELS]
    if not panels:
        return None

    legend = [(view.name(row), line) for row, line in lines]
    for kind, line in LEVEL_LINES.items():
        if any(kind in panel.levels for panel in panels):
            legend.append((calibration.name_of(view, kind), line))
    figure, all_axes = style.panels(view, len(panels), legend, style.BANDS)
    for axes, panel in zip(all_axes, panels, strict=True):
        _draw_panel(axes, panel, lines, x_axis)
    return figure


def _losses(row: RowResults) -> dict[str, np.ndarray]:
    """Return the step and each loss as (points, seeds), or nothing if no seed's losses are stored.

    Only the steps that every seed has are used, and neighbours are averaged down to MOST_LOSS_POINTS.
    """
    seeds = []  # for each, its stored losses by step
    for result in row.results:
        stored = result.folder.losses() if result.is_settled else []
        if stored:
            # The cell may have trained on since, for a larger budget.
            seeds.append({losses["step"]: losses for losses in stored if losses["step"] <= row.candidate.steps})
    if not seeds:
        return {}
    steps = sorted(set(seeds[0]).intersection(*seeds))
    if not steps:
        return {}

    columns = {}
    for key in ("step", *LOSSES):
        values = np.empty((len(steps), len(seeds)))
        for index, losses_by_step in enumerate(seeds):
            values[:, index] = [losses_by_step[step][key] for step in steps]
        values[~np.isfinite(values)] = np.nan
        stretches = np.array_split(values, min(len(steps), MOST_LOSS_POINTS))
        columns[key] = np.array([stretch.mean(axis=0) for stretch in stretches])
    return columns


def _loss_figure(view: View, lines: RowLines) -> Figure | None:
    """Return a figure with a panel for each loss, if any row's are stored."""
    losses = {row: _losses(row) for row, _ in lines}
    lines = [(row, line) for row, line in lines if losses[row]]
    if not lines:
        return None
    # A packed folder keeps the losses of one seed.
    has_spread = any(losses[row]["step"].shape[1] > 1 for row, _ in lines)
    legend = [(view.name(row), line) for row, line in lines]
    figure, panels = style.panels(view, len(LOSSES), legend, style.BANDS if has_spread else "one seed")
    for axes, (key, title) in zip(panels, LOSSES.items(), strict=True):
        for row, line in lines:
            steps = losses[row]["step"][:, 0].tolist()
            style.band(axes, steps, losses[row][key], line, mark_every=1 + len(steps) // 5)
        axes.set(xlabel="generator updates", ylabel=title)
        style.plain_ticks(axes.xaxis, 3)
        style.plain_ticks(axes.yaxis)
    return figure


def _has_another_lambda(row: RowResults) -> bool:
    """Return whether it is the paper's regularized ensemble at another λ, which some losses need for any effect."""
    is_regularized = PaperModel("regularized_ensemble", {"reading": "mean"}).matches(row)
    return is_regularized and not WEAKLY_TIED.matches(row) and not STRONGLY_TIED.matches(row)


def _has_curve(row: RowResults) -> bool:
    """Return whether the row was trained here and measured on the way."""
    return any(result.job.curve for result in row.finished)


def _winners(view: View, rows: Sequence[RowResults]) -> list[RowResults]:
    """Return the best row under each extractor, and each that won a claim and is none of the paper's models."""
    winners = []
    for measure in view.measures(view.headline):
        values = {row: row.values(view.headline, measure.extractor) for row in rows}
        merits = {row: measure.metric.better * each.mean() for row, each in values.items() if len(each)}
        if merits and not measure.failed:
            winners.append(max(merits, key=merits.__getitem__))
    for finding in view.standing:
        winner = {"holds": finding.left, "fails": finding.right}.get(finding.verdict)
        if winner and finding.claim.metric == view.headline and finding.claim.margin is None:
            is_in_the_paper = any(model.matches(winner) for model in PAPER_MODELS) or _has_another_lambda(winner)
            if not is_in_the_paper:
                winners.append(winner)
    return [row for row in rows if row in winners]


def _paper_plots(view: View, x_axis: str) -> Iterator[Plot]:
    """Yield each of the paper's figures of which at least two models were run.

    The models of plug-ins join them all, other values of λ the last two, and the winners the first. A figure
    whose rows take unequal numbers of images for an update is drawn against the updates too.
    """
    rows = [row for row in view.drawn if _has_curve(row)]
    plug_in_rows = [row for row in rows if not is_built_in(row.row)]
    for name, (caption, models) in PAPER.items():
        lines: RowLines = []
        models_run = 0
        for model, line in models:
            matching = [row for row in rows if model.matches(row)]
            if matching:
                models_run += 1
            # Several rows of one model share its line, and markers tell them apart.
            for row, marker in zip(matching, itertools.cycle(["", *style.MARKERS])):
                lines.append((row, line._replace(marker=marker)))
        if models_run < 2:
            continue
        if models_run < len(models):
            caption += " Not all of the paper's rows were run."
        if name == "figure1":
            present = [row for row, _ in lines] + plug_in_rows
            further_rows = [row for row in _winners(view, rows) if row not in present]
            if further_rows:
                caption += " The rows that did best, or won a claim, are added."
        else:
            further_rows = [row for row in rows if _has_another_lambda(row)]
        further_rows += plug_in_rows
        # The first three styles have the colours of the paper's lines.
        lines += [(row, style.nth_line(index)) for index, row in enumerate(further_rows, start=3)]
        caption += style.first_of(len(lines))
        versions = [(name, caption, x_axis)]
        if x_axis == "images" and len({row.candidate.images(1) for row, _ in lines}) > 1:
            versions.append((f"{name}_updates", f"{caption} Against generator updates.", "updates"))
        for version_name, version_caption, axis in versions:
            figure = _curve_figure(view, lines[: style.MOST_LINES], _paper_metrics(view), axis)
            if figure:
                yield Plot(version_name, version_caption, figure)


def plots(view: View, x_axis: str) -> Iterator[Plot]:
    """Yield the figures over training that have something to show."""
    yield from _paper_plots(view, x_axis)
    lines = [(row, style.nth_line(index)) for index, row in enumerate(view.drawn[: style.MOST_LINES])]
    left_out = style.first_of(len(view.drawn))
    if any(row.row.files for row in view.drawn):
        left_out += " Rows from sample files have no curve."
    finished_lines = [(row, line) for row, line in lines if _has_curve(row)]
    figure = _curve_figure(view, finished_lines, _all_metrics(view), x_axis)
    if figure:
        yield Plot("variants", f"Every variant over training.{left_out}", figure)
    figure = _curve_figure(view, finished_lines, [BETWEEN], x_axis)
    if figure:
        caption = joined(
            " ", ["Samples between the classes, over training.", classes.DEFINITION, classes.caution(view)]
        )
        yield Plot("between", caption + left_out, figure)
    figure = _loss_figure(view, lines)
    if figure:
        caption = "The losses for each member, and how much higher the critic scores real samples than generated ones."
        yield Plot("losses", caption + left_out, figure)
