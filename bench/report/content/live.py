"""What the page shows of a run in progress: each cell's curves, losses and samples so far."""

import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bench.experiment import status
from bench.experiment.experiments import Experiment
from bench.spec import Job
from bench.store import Damaged, Result, hints
from bench.system.console import duration

from .. import thumbnails
from ..charts import Chart, Series, chart
from ..text import joined
from ..view import BETWEEN, View
from . import claims, controls, judges, tuning
from .entries import IN_PERCENT, LOSSES, MISSING, Entry, Table, several, summary

MOST_LINES = 16  # in one legend
MOST_SEEDS = 5  # of each
MOST_TUNINGS = 8
MOST_RUNNING = 64
MOST_FAILURES = 10
MOST_LOSS_POINTS = 40


class Picture(NamedTuple):
    title: str
    caption: str
    png: bytes


class Part(NamedTuple):
    """The cells that share charts: the reported ones, or one row's trials."""

    title: str
    legend: dict[int, str]  # the name of each style of line
    charts: list[Chart]
    pictures: list[Picture]
    note: str


class Content(NamedTuple):
    progress: str
    failures: list[str]
    running: Table | None
    parts: list[Part]
    tables: list[Table]


class _Cell:
    """One reading of a cell's folder. Its losses and picture are read only if they are shown."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.job = result.job
        self.status = result.status

    @cached_property
    def step(self) -> int:
        return self.result.progress()

    @property
    def has_started(self) -> bool:
        return self.status != "waiting" or self.step > 0

    @cached_property
    def losses(self) -> dict[str, list[float]]:
        """The step and each loss, with neighbours averaged down to MOST_LOSS_POINTS."""
        keys = ["step", *LOSSES]
        rows = [[losses[key] for key in keys] for losses in self.result.losses if losses["step"] <= self.job.steps]
        values = np.array(rows, float).reshape(-1, len(keys))
        values = values[np.isfinite(values).all(axis=1)]
        if len(values) > MOST_LOSS_POINTS:
            values = np.array([stretch.mean(axis=0) for stretch in np.array_split(values, MOST_LOSS_POINTS)])
        return dict(zip(keys, values.T.tolist(), strict=True))

    @cached_property
    def samples(self) -> hints.Preview | None:
        """The snapshot's samples, or else the latest preview."""
        file = self.result.picture("samples")
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):  # the finished page names damage
            if file and file.suffix == ".png":
                return hints.Preview(self.job.steps, file.read_bytes())
            if file:
                with np.load(io.BytesIO(file.read_bytes())) as stored:
                    return hints.Preview(self.job.steps, thumbnails.of_points(stored["points"]))
        preview = hints.read_preview(self.result.folder)
        return preview if preview and preview.step <= self.job.steps else None


Lines = dict[str, list[_Cell]]  # the seeds of each row or setting, by its name


def _most_active(groups: Lines, most: int) -> Lines:
    """Return at most so many groups, in their order. Those that are running stay, and then those that have started."""

    def activity(name: str) -> tuple[bool, bool]:
        cells = groups[name]
        return any(cell.status == "running" for cell in cells), any(cell.has_started for cell in cells)

    kept = set(sorted(groups, key=activity, reverse=True)[:most])
    return {name: cells for name, cells in groups.items() if name in kept}


def _shown_seeds(cells: Sequence[_Cell]) -> list[_Cell]:
    """Return the seeds to draw: the running ones, and then the first of the others."""
    started = [cell for cell in cells if cell.has_started]
    return sorted(started, key=lambda cell: cell.status != "running")[:MOST_SEEDS]


def _picture(name: str, cells: Sequence[_Cell]) -> Picture | None:
    for cell in cells:
        if cell.samples is None:
            continue
        caption = f"seed {cell.result.seed}"
        if cell.samples.step < cell.job.steps or cell.job.is_at_rung:
            caption += f" at step {cell.samples.step:,}"
        if cell.status != "done":
            caption += f", {cell.status}" if cell.result.cause else ", unfinished"
        return Picture(name, caption, cell.samples.png)
    return None


def _progress(cells: Sequence[_Cell]) -> str:
    counts = Counter(cell.status for cell in cells)
    parts = [f"{counts['done']:,} of {several(len(cells), 'cell')} done"]
    parts += [f"{counts[ending]:,} {ending}" for ending in ("diverged", "failed") if counts[ending]]
    return ", ".join(parts)


class Board:
    """Reads the cells of one round again and again. A cell that has ended is read once."""

    def __init__(self, experiment: Experiment, results: list[Result], earlier: "Board | None" = None) -> None:
        self.view = View(experiment, experiment.name, has_short_names=True)
        self.results = results
        self.ended: dict[tuple, _Cell] = earlier.ended if earlier else {}

    def _cell(self, result: Result) -> _Cell:
        job = result.job
        key = (result.folder.path, job.steps, job.label, job.settings, job.trial)
        if key in self.ended:
            return self.ended[key]
        if not result.is_settled:
            with suppress(Damaged):
                result = Result(job, result.folder.read())
        cell = _Cell(result)
        if result.is_settled:
            self.ended[key] = cell
        return cell

    def _running_table(self, cells: Sequence[_Cell]) -> Table | None:
        running = [cell for cell in cells if cell.status == "running"]
        rows = []
        for cell in running[:MOST_RUNNING]:
            distance = status.latest_distance(cell.result)
            seconds = status.seconds_left(cell.result)
            steps = Entry(f"{cell.step:,} of {cell.job.steps:,}", cell.step) if cell.job.steps else Entry(MISSING)
            latest = summary([distance.value])._replace(remark=f"step {distance.step:,}") if distance else None
            left = Entry(MISSING) if seconds is None else Entry(duration(seconds), seconds)
            if cell.job.files:
                steps = Entry("from a file")
            rows.append([Entry(self.view.title_of(cell.job)), steps, latest or Entry(MISSING), left])
        note = f"{MOST_RUNNING} of {len(running):,} are shown." if len(running) > MOST_RUNNING else ""
        return Table("Running", ["cell", "step", "latest distance", "time left"], rows, note) if rows else None

    def _metric_chart(self, name: str, styled: Sequence[tuple[int, _Cell]], last_step: int) -> Chart | None:
        scale = 100 if name in IN_PERCENT else 1
        all_series = []
        extractor = None
        for style, cell in styled:
            readings = status.values_so_far(cell.result, name)
            if readings:
                extractor = readings[-1].extractor
                steps = [reading.step for reading in readings]
                values = [scale * reading.value for reading in readings]
                all_series.append(Series(style, steps, values, cell.status != "done"))
        if extractor is None:
            return None
        measure = self.view.measure(name, extractor)
        title = f"{measure.heading} (%)" if name in IN_PERCENT else measure.heading
        return chart(title, all_series, last_step, is_distance=measure.metric.ratio)

    def _charts(self, lines: Lines) -> list[Chart]:
        styled = []
        for style, cells in enumerate(lines.values()):
            styled += [(style, cell) for cell in cells]
        styled.sort(key=lambda pair: pair[1].status == "running")  # which puts their lines on top
        last_step = max(cell.job.steps for _, cell in styled)
        names = dict.fromkeys([self.view.plan.select_on, "fd", BETWEEN, "off_support"])
        charts = [self._metric_chart(name, styled, last_step) for name in names]
        for key, title in LOSSES.items():
            all_series = [
                Series(style, cell.losses["step"], cell.losses[key], cell.status != "done") for style, cell in styled
            ]
            charts.append(chart(title, all_series, last_step))
        return [each for each in charts if each]

    def _real_pictures(self, job: Job) -> list[Picture]:
        try:
            return [Picture("real images", "", self.view.experiment.folder.real_picture(job).read_bytes())]
        except OSError:  # 2-D data has none
            return []

    def _part(self, title: str, cells: Sequence[_Cell]) -> Part | None:
        """Return the charts and samples of these cells, or None if none has started."""
        groups: Lines = defaultdict(list)
        for cell in cells:
            has_settings = cell.job.trial or self.view.plan.sweep
            name = joined(" at ", [self.view.label_text(cell.job.label), cell.job.settings if has_settings else ""])
            groups[name].append(cell)
        lines = {name: _shown_seeds(seeds) for name, seeds in _most_active(groups, MOST_LINES).items()}
        if not any(lines.values()):
            return None
        pictures = [_picture(name, seeds) for name, seeds in lines.items()]
        shown = [picture for picture in pictures if picture]
        if shown:
            shown = self._real_pictures(cells[0].job) + shown
        note = f"A line for each seed, up to {MOST_SEEDS}. A ring marks where an unfinished one stands."
        if len(groups) > len(lines):
            note += f" {len(lines)} of {len(groups):,} are shown."
        charts = self._charts(lines)
        styles = {line.style for each in charts for line in each.lines}
        legend = {style: name for style, name in enumerate(lines) if style in styles}
        return Part(title, legend, charts, shown, note)

    def _parts(self, cells: Sequence[_Cell]) -> list[Part]:
        trials: Lines = defaultdict(list)
        for cell in cells:
            if cell.job.trial:
                # Under `lam=best` the rows themselves compete, and have no settings.
                name = self.view.label_text(cell.job.label) if cell.job.settings else ""
                trials[joined(": ", ["Tuning", name])].append(cell)
        parts = [self._part("So far", [cell for cell in cells if not cell.job.trial])]
        parts += [self._part(title, group) for title, group in _most_active(trials, MOST_TUNINGS).items()]
        return [part for part in parts if part]

    @cached_property
    def _tables(self) -> list[Table]:
        """The tables as they stood when the round began. A claim is in them only once it has had a whole look."""
        view = self.view
        looked_at = [finding for finding in view.standing if any(each.interval for each in finding.comparisons)]
        verdicts = claims.verdict_table(view, looked_at)
        if verdicts:
            note = joined(" ", ["Only of looks that are complete.", verdicts.note, judges.status(view)])
            verdicts = verdicts._replace(note=note)
        has_winner = any(each.winner for each in view.experiment.tunings)
        tables = [verdicts, tuning.tuning_table(view) if has_winner else None, controls.control_table(view)]
        return [table for table in tables if table]

    def read(self) -> Content:
        """Return what the cells' folders hold now."""
        cells = [self._cell(result) for result in self.results]
        failures = [
            f"{self.view.title_of(cell.job)} {cell.status}: {cell.result.cause}" for cell in cells if cell.result.cause
        ]
        running = self._running_table(cells)
        return Content(_progress(cells), failures[:MOST_FAILURES], running, self._parts(cells), self._tables)
