"""The table of controls, which shows what a distance means and which extractors can judge."""

from collections.abc import Sequence

from bench.experiment.judges import LEAST_DEVIATIONS, LEAST_SHARE, Check
from bench.spec import Row

from ..view import BETWEEN, Measure, View
from . import classes
from .calibration import NOISE, RealRow, real_rows_at
from .entries import MISSING, Entry, Table, count, listed, summary
from .tables import swept

TITLE = "Controls"
DESCRIPTIONS = {
    "held_out": "real, and kept out of training",
    NOISE: "noise with the data's mean and covariance",
    "blends": "each is the mean of two held-out {things}",
    "few_images": "a handful of held-out {things}, repeated",
    "half_classes": "real {things} of just half the classes",
    "blur": "held-out {things}, blurred",
}


def measures(view: View) -> list[Measure]:
    """Return what the controls were measured by: the distance under each extractor, and `between` if there is one."""
    if view.has_metric(BETWEEN):
        return view.measures("fd") + view.measures(BETWEEN)
    return view.measures("fd")


def rows_at(view: View, row: Row) -> list[RealRow]:
    """Return the held-out samples and each control, on one row's data."""
    return real_rows_at(view, row, list(DESCRIPTIONS))


def rule(view: View) -> str:
    """Return the sentence that says when an extractor passes."""
    return (
        f"An extractor passes if the noise, the blends and the few {view.things} each have a distance above the "
        f"held-out {view.things}' by more than both {LEAST_DEVIATIONS} standard deviations of its sampling noise and "
        f"{LEAST_SHARE:.0%} of the real features' total variance."
    )


def outcome(view: View) -> str:
    """Return the sentences that say which extractors passed, and which failed."""
    passed = view.experiment.judges or ()
    failed = [extractor for extractor in view.extractors if extractor not in passed]
    sentences = []
    if passed:
        sentences.append(f"Passed: {listed(passed)}.")
    if failed:
        sentences.append(f"Failed: {listed(failed)}.")
    return " ".join(sentences)


def _entry(real: RealRow, measure: Measure, checks: dict[str, Check]) -> Entry:
    entry = real.entry(measure)
    check = checks.get(measure.extractor)
    if measure.metric.name == "fd" and check and real.kind in check.missed:
        return entry._replace(text=f"{entry.text} (too low)")
    return entry


def _threshold(measure: Measure, checks: dict[str, Check]) -> Entry:
    if measure.metric.name == "fd" and measure.extractor in checks:
        return summary([checks[measure.extractor].threshold])
    return Entry(MISSING)


def _lines(view: View, row: Row, columns: Sequence[Measure]) -> list[list[Entry]]:
    """Return the table's lines for one row's data: the held-out samples, each control, and the distance to pass."""
    reals = rows_at(view, row)
    if not reals:
        return []
    checks = view.experiment.checks(row.point)
    point = [entries[0] for _, entries in swept(view, [view.point_of_data(row)])]
    lines = []
    for real in reals:
        description = DESCRIPTIONS[real.kind].format(things=view.things)
        scores = [_entry(real, measure, checks) for measure in columns]
        lines.append([Entry(real.name), *point, Entry(description), count(real.samples), *scores])
    description = f"what noise, blends and a few {view.things} must exceed"
    thresholds = [_threshold(measure, checks) for measure in columns]
    lines.append([Entry("threshold"), *point, Entry(description), Entry(MISSING), *thresholds])
    return lines


def control_table(view: View) -> Table | None:
    """Return the table of controls, or None if they were not measured."""
    if not view.is_checked:
        return None
    columns = measures(view)
    lines = []
    for row in view.data_rows:
        lines += _lines(view, row, columns)
    if not lines:
        return None
    keys = ["control", *view.plan.sweep]
    header = [*keys, "what it is", "samples", *(measure.title for measure in columns)]
    sentences = [f"Controls are spoilt copies of real {view.things}, scored as a model's samples are."]
    sentences += [rule(view), outcome(view)]
    if view.has_metric(BETWEEN):
        sentences.append(classes.DEFINITION)
    return Table(TITLE, header, lines, " ".join(sentences), len(keys))
