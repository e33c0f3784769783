"""One row's results, across seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bench.spec import Candidate, Corpus, Metric, Plan, Protocol, Row, Value
from bench.spec.claims import TRUNCATED_BY
from bench.store import MatrixFolder, Result
from bench.store.cells import Picture
from bench.store.records import Point

from .definitions import Definition
from .tuning import Tuning


class Curve(NamedTuple):
    protocol: Protocol
    points: dict[int, list[Point]]  # by step, one for each finished seed

    def values(self, key: str) -> dict[int, list[float]]:
        """Return a metric's value for each seed, by step, at the steps where every seed has one."""
        by_step = {}
        for step, points in self.points.items():
            measurements = [point.find(self.protocol) for point in points]
            values = [measurement.values.get(key) for measurement in measurements if measurement]
            numbers = [value for value in values if isinstance(value, float)]
            if len(numbers) == len(points):
                by_step[step] = numbers
        return by_step


@dataclass(frozen=True, eq=False)
class RowResults:
    plan: Plan  # the experiment's latest, which says how to read the results
    row: Row
    results: list[Result]  # of the reported seeds, in order
    tuning: Tuning | None = None
    is_asked_for: bool = True  # by the latest plan
    earlier: str = ""  # a short hash, if this definition of the row is no longer in force
    # Of seeds that an earlier plan reported and the latest one tunes on. Only the earlier plan's verdicts use them.
    unreported: list[Result] = field(default_factory=list)
    # The noise control's distance under each judge, or each extractor if none is.
    noise: dict[str, float] = field(default_factory=dict)
    truncation: str = ""
    has_parameter_budget: bool = True  # an experiment that trains nothing has none

    def qualified(self, name: str) -> str:
        """Return the row's label or short name, with what sets this row apart from the main one of that name."""
        if self.earlier:
            name += f" [earlier, {self.earlier}]"
        if self.truncation:
            name += TRUNCATED_BY + self.truncation
        return name

    @property
    def label(self) -> str:
        return self.qualified(self.row.label)

    @property
    def point(self) -> dict[str, Any]:
        return self.row.point

    @property
    def data(self) -> Corpus:
        return self.plan.data[self.row.data]

    @property
    def is_being_tuned(self) -> bool:
        """Whether it is tuned and has no winner, so that its settings are not known."""
        return self.tuning is not None and self.tuning.winner is None

    @property
    def candidate(self) -> Candidate:
        """What was trained. Until tuning has a winner there are no results, and the first stands in."""
        if self.tuning and self.tuning.winner:
            return self.tuning.winner.candidate
        return self.row.candidates[0]

    @property
    def lam(self) -> float:
        return self.candidate.lam

    @property
    def is_over_budget(self) -> bool:
        """Whether its generators together, as counted or as declared, exceed the parameter budget."""
        if self.row.allowance is None or not self.has_parameter_budget:
            return False
        return (self.candidate.costs().generator_params or 0) > self.row.allowance

    @cached_property
    def protocols(self) -> dict[str, Protocol]:
        """Its protocols by extractor, the main one first."""
        return {protocol.extractor: protocol for protocol in self.plan.protocols(self.row)}

    def _is_finished(self, result: Result) -> bool:
        main = self.protocols[self.plan.eval.extractor[0]]
        return bool(result.snapshot and result.snapshot.final.find(main, self.truncation))

    def has_ended(self, result: Result) -> bool:
        """Return whether one of its cells has been measured, or has diverged."""
        return self._is_finished(result) or result.outcome[0] == "diverged"

    @cached_property
    def finished(self) -> list[Result]:
        return [result for result in self.results if self._is_finished(result)]

    def on_seeds(self, seeds: Sequence[int]) -> "RowResults":
        """Return the same row with the results of just these seeds, in their order."""
        by_seed = {result.seed: result for result in self.results + self.unreported}
        return replace(self, results=[by_seed[seed] for seed in seeds if seed in by_seed], unreported=[])

    def pictured(self, kind: Picture) -> Result | None:
        """Return the lowest seed that has this picture, so that nobody picks the prettiest."""
        return next((result for result in self.finished if result.picture(kind)), None)

    @property
    def diverged(self) -> bool:
        """Whether a seed diverged, or every trial of its tuning lost."""
        if self.tuning and self.tuning.has_failed:
            return True
        return any(result.outcome[0] == "diverged" for result in self.results)

    def measured(self, metric: Metric, extractor: str | None = None) -> dict[int, Value]:
        """Return the value of each finished seed that has one. Only a metric on features depends on the extractor."""
        extractor = metric.extractor or extractor
        if extractor is None or not metric.on_features:
            extractor = self.plan.eval.extractor[0]
        values: dict[int, Value] = {}
        for result in self.finished:
            value = result.value(metric.key, self.protocols[extractor], self.truncation)
            if value is not None:
                values[result.seed] = value
        return values

    def by_seed(self, name: str, extractor: str | None = None) -> dict[int, Value]:
        """Return the same for the latest plan's metric of this name, or nothing if it has none."""
        for metric in self.plan.metrics:
            if metric.name == name:
                return self.measured(metric, extractor)
        return {}

    def values(self, name: str, extractor: str | None = None) -> np.ndarray:
        """Return shape (seeds,), or (seeds, K) for a metric by class, where an undefined value is NaN."""
        return np.array(list(self.by_seed(name, extractor).values()), float)

    def curve(self, protocol: Protocol) -> Curve:
        """Return the curve at the steps that all finished seeds have, so that n is the same throughout."""
        seeds = []
        for result in self.finished:
            assert result.snapshot
            points = [point for point in result.snapshot.curve if point.on_curve and point.find(protocol)]
            seeds.append({point.step: point for point in points})
        if not seeds or self.row.files:
            return Curve(protocol, {})

        steps = set(seeds[0]).intersection(*seeds)
        # A run that went on from a smaller budget also has that budget's points, and may lack some of its own.
        planned_steps = self.plan.job(self.row, self.candidate, 0).curve_steps()
        if planned_steps <= steps:
            steps = planned_steps
        return Curve(protocol, {step: [points[step] for points in seeds] for step in sorted(steps)})

    def curve_of(self, metric: Metric) -> Curve:
        """Return the curve that has this metric."""
        if metric.extractor:
            return self.curve(self.plan.curve_protocol(self.row, metric))
        return self.best_curve

    @cached_property
    def best_curve(self) -> Curve:
        """The curve under the plan's protocol. If that came after the training, then under the one that it had."""
        planned = self.curve(self.plan.curve_protocol(self.row))
        if len(planned.points) >= min(2, self.plan.eval.points) or not self.finished:
            return planned
        snapshot = self.finished[0].snapshot
        assert snapshot
        points = [point for point in snapshot.curve if point.on_curve]
        protocols = [measurement.protocol for point in points for measurement in point.measurements]
        curves = [planned, *map(self.curve, dict.fromkeys(protocols))]
        return max(curves, key=lambda curve: len(curve.points))


def _earlier_name(definition: Definition) -> str:
    """Return a hash for a definition that is not in force. It is the same at every point of a sweep."""
    if definition.is_in_force:
        return ""
    at_first_point = next(row for row in definition.plan.rows if row.label == definition.row.label)
    return definition.plan.identity(at_first_point)[:6]


def _same_candidate(candidate: Candidate, row: Row) -> Candidate:
    """Return the candidate as another plan's row of the same definition has it."""
    return next(each for each in row.candidates if each.cell == candidate.cell)


def results_of(definition: Definition, folder: MatrixFolder, latest: Plan) -> RowResults:
    """Return a row's results on every seed that any plan has asked for."""
    row = definition.row
    is_asked_for = definition.plan is latest
    tuning = None
    if len(row.candidates) > 1:
        metric = definition.plan.metric(definition.plan.select_on)
        tuning = Tuning.of(folder, definition.plan, row.label, metric, [row])
    without_results = RowResults(latest, row, [], tuning, is_asked_for, _earlier_name(definition))
    if without_results.is_being_tuned:
        return without_results

    first_look = set(latest.seeds_new_at(0, row))
    results: dict[int, Result] = {}
    for plan, planned_row in definition.requests:
        for seed in plan.seeds_of(planned_row):
            if seed in results:
                continue
            result = folder.result(plan.job(planned_row, _same_candidate(without_results.candidate, planned_row), seed))
            # A seed that was asked for earlier, and never came to anything, has been given up.
            is_expected = plan is latest and seed in first_look and (result.record or not folder.only)
            if is_expected or result.snapshot or result.cause:
                results[seed] = result

    in_order = [results[seed] for seed in sorted(results)]
    trial_seeds = () if row.files else latest.trial_seeds
    reported = [result for result in in_order if result.seed not in trial_seeds]
    unreported = [result for result in in_order if result.seed in trial_seeds]
    return replace(without_results, results=reported, unreported=unreported)
