"""Judging each declared claim, look by look, on the terms of its declaration. `judge` decides every verdict."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bench.spec import Declaration, Metric
from bench.spec.claims import Claim

from . import health, statistics
from .experiments import Experiment, SweepPoint, sides_of
from .judges import why_no_verdict
from .rows import RowResults
from .statistics import Interval, Verdict

LARGEST_EXPONENT = 700  # a float overflows soon after


class Comparison(NamedTuple):
    """Left against right under one extractor: a ratio of geometric means, or a difference of means."""

    extractor: str | None  # None for a metric that uses no features
    is_ratio: bool
    estimate: float
    interval: Interval | None
    band: Interval | None  # within which a claim calls the two alike
    verdict: Verdict
    seeds_to_decide: int | None  # about how many a side, in all; MOST_SEEDS stands for that or more
    votes: bool = True  # False if its extractor failed its controls while another passed
    is_fragile: bool = False  # it is decided, but rare bad seeds of the side with the greater spread could undo that


@dataclass(frozen=True)
class Finding:
    """What has come of one declaration."""

    declaration: Declaration
    claim: Claim
    point: SweepPoint
    metric: Metric  # in the version that was declared
    verdict: Verdict
    left: RowResults | None = None
    right: RowResults | None = None
    comparisons: list[Comparison] = field(default_factory=list)  # the main extractor's first
    seeds: tuple[int, int] = (0, 0)  # how many the comparisons rest on, left and right
    look: int = 0  # the one that the comparisons are from, counted from 0
    remark: str = ""  # why there can be no verdict
    can_be_decided: bool = True  # False if its metric means nothing here, so that no seeds would give a verdict
    seeds_needed: tuple[int, ...] = ()  # of its trained rows, by the looks so far and the one that is waited for

    @property
    def votes(self) -> list[Comparison]:
        """The comparisons that decide it."""
        return [comparison for comparison in self.comparisons if comparison.votes]

    @property
    def is_fragile(self) -> bool:
        """Whether it holds or fails, but rare bad seeds of the row with the greater spread could undo that."""
        return self.verdict in ("holds", "fails") and any(comparison.is_fragile for comparison in self.votes)

    @property
    def seeds_to_decide(self) -> int | None:
        if self.verdict != "undecided":
            return None
        counts = [comparison.seeds_to_decide for comparison in self.votes if comparison.seeds_to_decide]
        return max(counts, default=None)

    @cached_property
    def marks(self) -> list[tuple[RowResults, health.Mark]]:
        """The health marks of its rows, on the seeds that it rests on. A truncated row has those of its model."""
        if self.left is None or self.right is None:
            return []
        sides = {self.left: self.declaration.left, self.right: self.declaration.right}
        marks = []
        for row, side in sides.items():
            judged = row.on_seeds(self.declaration.seeds_at(self.look, side))
            marks += [(row, mark) for mark in health.marks(replace(judged, truncation=""))]
        return marks


def error_rates(claims: int, points: int, looks: int) -> list[float]:
    """Return one claim's error rate at each look. The plan's 5% is divided among its claims, points and looks."""
    tests = max(1, claims * points)
    return [statistics.ALPHA * share / tests for share in statistics.spending(looks)]


def strictest_error_rate(experiment: Experiment) -> float:
    """Return the least error rate that any claim has at its last look."""
    terms = {(declaration.claims_in_plan, len(declaration.looks)) for declaration in experiment.shown_declarations}
    terms = terms or {(1, len(experiment.plan.looks))}
    return min(error_rates(claims, len(experiment.points), looks)[-1] for claims, looks in terms)


def _band(claim: Claim, is_ratio: bool, right: np.ndarray) -> Interval | None:
    """Return the differences that a `matches` claim calls alike, on the scale that it is judged on."""
    if claim.margin is None:
        return None
    if is_ratio:
        share = claim.margin / 100
        low = math.log1p(-share) if share < 1 else -math.inf
        return Interval(low, math.log1p(share))
    margin = claim.margin
    if claim.relative:
        margin *= abs(right.mean()) / 100
    return Interval(-margin, margin)


def _ratio(logarithm: float) -> float:
    return math.exp(min(logarithm, LARGEST_EXPONENT))


def _ratios(logarithms: Interval | None) -> Interval | None:
    if logarithms is None:
        return None
    return Interval(_ratio(logarithms.low), _ratio(logarithms.high))


def _verdict(interval: Interval | None, band: Interval | None, metric: Metric) -> Verdict:
    return statistics.matches(interval, band) if band else statistics.beats(interval, metric.better)


def compare(
    claim: Claim, metric: Metric, extractor: str | None, left: np.ndarray, right: np.ndarray, alpha: float
) -> Comparison:
    """Judge a claim under one extractor. `left` and `right` have a value for each seed."""
    has_absolute_margin = claim.margin is not None and not claim.relative
    is_ratio = statistics.on_logarithm(metric.ratio, (left, right)) and not has_absolute_margin
    band = _band(claim, is_ratio, right)
    if is_ratio:
        left = np.log(left)
        right = np.log(right)

    estimate = float(left.mean() - right.mean())
    interval = statistics.difference_interval(left, right, alpha)
    verdict = _verdict(interval, band, metric)
    seeds_to_decide = None
    is_fragile = False
    if interval and verdict == "undecided":
        seeds_to_decide = statistics.seeds_to_clear(left, right, band or [0], alpha)
    elif interval:
        widened = statistics.with_unseen_bad_seeds(interval, left, right, metric.better)
        is_fragile = _verdict(widened, band, metric) != verdict

    if is_ratio:
        estimate = _ratio(estimate)
        interval = _ratios(interval)
        band = _ratios(band)
    return Comparison(extractor, is_ratio, estimate, interval, band, verdict, seeds_to_decide, is_fragile=is_fragile)


def _compared(finding: Finding, left: RowResults, right: RowResults, look: int, alpha: float) -> Finding | None:
    """Return the finding on whichever seeds of these rows have a value, or None if a row has none."""
    extractors: list[str | None] = [None]
    if finding.metric.on_features:
        extractors = [name for name in left.plan.eval.extractor if finding.metric.is_taken_under(name)]
    voters = finding.declaration.voters or extractors
    comparisons = []
    left_counts = []
    right_counts = []
    for extractor in extractors:
        left_values = np.array(list(left.measured(finding.metric, extractor).values()), float)
        right_values = np.array(list(right.measured(finding.metric, extractor).values()), float)
        if not len(left_values) or not len(right_values):
            return None
        comparison = compare(finding.claim, finding.metric, extractor, left_values, right_values, alpha)
        comparisons.append(comparison._replace(votes=extractor in voters))
        left_counts.append(len(left_values))
        right_counts.append(len(right_values))
    verdict = statistics.under_all([comparison.verdict for comparison in comparisons if comparison.votes])
    seeds = min(left_counts), min(right_counts)
    return replace(finding, verdict=verdict, comparisons=comparisons, seeds=seeds, look=look)


def _without_verdict(finding: Finding) -> Finding:
    """Keep only the estimates, since the seeds that happen to have a value are not a fair sample."""
    estimates = [
        comparison._replace(interval=None, verdict="undecided", seeds_to_decide=None, is_fragile=False)
        for comparison in finding.comparisons
    ]
    return replace(finding, verdict="undecided", comparisons=estimates)


def _through_the_looks(finding: Finding, left_row: RowResults, right_row: RowResults, points: int) -> Finding:
    """Return the finding at the first look that decides it, or else at the last that has all its seeds."""
    declaration = finding.declaration
    rates = error_rates(declaration.claims_in_plan, points, len(declaration.looks))
    for look, alpha in enumerate(rates):
        left_seeds = declaration.seeds_at(look, declaration.left)
        right_seeds = declaration.seeds_at(look, declaration.right)
        left = left_row.on_seeds(left_seeds)
        right = right_row.on_seeds(right_seeds)
        compared = _compared(finding, left, right, look, alpha)
        seeds_to_train = right_seeds if declaration.left.is_from_files else left_seeds

        has_every_seed = compared is not None and compared.seeds == (len(left_seeds), len(right_seeds))
        if compared and has_every_seed:
            finding = replace(compared, seeds_needed=seeds_to_train)
            if declaration.has_one_seed:
                return replace(finding, remark="needs two seeds a side")
            if finding.verdict != "undecided":
                return finding
            continue

        if left.diverged or right.diverged:
            return replace(_without_verdict(compared or finding), remark="a seed diverged")
        if look == 0:
            finding = _without_verdict(compared or finding)
        settled = [result for result in (*left.results, *right.results) if result.is_settled]
        if len(settled) < len(left_seeds) + len(right_seeds):
            return replace(finding, remark="waits for seeds", seeds_needed=seeds_to_train)
        return replace(finding, remark=f"{finding.claim.metric} was not measured, or is undefined here")
    return finding


def judge(experiment: Experiment, declaration: Declaration) -> Finding:
    """Return the verdict on one declaration. It reads the results of just the rows and seeds that were declared."""
    claim = Claim.parse(declaration.claim)
    metric = experiment.plan_of_declaration[declaration].metric(claim.metric)
    finding = Finding(declaration, claim, experiment.point_of(declaration), metric, "undecided")

    left, right = (experiment.rows_on(declaration, side, selector) for side, selector in sides_of(declaration))
    if not left or not right or not all(map(experiment.is_in_table, left + right)):
        return replace(finding, verdict="not run")
    for side, selector in sides_of(declaration):
        choice = experiment.choice(declaration, side, selector)
        if choice and choice.has_failed:
            return replace(finding, remark="every trial diverged")
        if choice and not choice.winner:
            return replace(finding, remark="waits for its trials")
    if len(left) > 1 or len(right) > 1:
        return replace(finding, remark="a name fits several rows; add their options")

    left_row = experiment.truncated(left[0], claim.left.truncation)
    right_row = experiment.truncated(right[0], claim.right.truncation)
    finding = replace(finding, left=left_row, right=right_row)
    finding = _through_the_looks(finding, left_row, right_row, len(experiment.points))
    reason = why_no_verdict(claim.metric, experiment.plan, left_row.row)
    if not reason and claim.metric == "between" and any(mark == "no better than noise" for _, mark in finding.marks):
        # A classifier can be sure of the class of something that looks like none, so such a model may read 0.
        reason = "between gives no verdict on a model that is no better than noise"
    if reason:
        return replace(_without_verdict(finding), remark=reason, can_be_decided=False, seeds_needed=())
    return finding


def findings(experiment: Experiment) -> list[Finding]:
    """Return a finding for each declaration that a report shows."""
    return [judge(experiment, declaration) for declaration in experiment.shown_declarations]
