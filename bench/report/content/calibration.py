"""The rows of real samples and controls that stand below the models, scored as a model's samples are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bench.spec import Row

from ..view import Measure, View
from .entries import Entry, metric_entry

NOISE = "gaussian"
REFERENCES = ("held_out", NOISE)  # about the best and the worst that a model can do
LABELS = {
    "held_out": "held-out real {things}",
    "replay": "replayed training set",
    NOISE: "Gaussian noise",
    "blends": "blends",
    "few_images": "a few {things}",
    "half_classes": "half the classes",
    "blur": "blurred",
}


class RealRow(NamedTuple):
    kind: str  # a key of LABELS
    name: str
    samples: int
    label: str  # the name, and the count of samples if the models have more
    point: dict[str, Any]  # empty if every point of the sweep shares this row
    classes: tuple[str, ...]
    scores: dict[str, dict[str, Any]]  # by extractor, then by metric

    def values(self, name: str, extractor: str) -> np.ndarray:
        """Return the metric in the shape of a model's values with one seed, or with none if it was not measured."""
        scores = self.scores[extractor]
        return np.array([scores[name]] if name in scores else [], float)

    def entry(self, measure: Measure) -> Entry:
        """Return its entry in a metric's column."""
        name = measure.metric.name
        return metric_entry(name, self.values(name, measure.extractor).flat)


def name_of(view: View, kind: str) -> str:
    """Return what a reader calls the real samples, or the control, of this kind."""
    return LABELS[kind].format(things=view.things)


def real_rows_at(view: View, row: Row, kinds: Sequence[str]) -> list[RealRow]:
    """Return the rows of these kinds that were measured on one row's data."""
    experiment = view.experiment
    calibrations = {extractor: experiment.calibration(row.point, extractor) for extractor in experiment.extractors}
    main = calibrations[experiment.extractors[0]]
    classes = view.plan.scored_against(row).facts.classes
    reals = []
    for kind in kinds:
        if kind not in main:
            continue
        name = name_of(view, kind)
        samples = main[kind]["samples"]
        label = name if samples == view.plan.eval.samples else f"{name} (only {samples:,})"
        scores = {extractor: calibration.get(kind, {}) for extractor, calibration in calibrations.items()}
        reals.append(RealRow(kind, name, samples, label, view.point_of_data(row), classes, scores))
    return reals


def real_rows(view: View, kinds: Sequence[str]) -> list[RealRow]:
    """Return the rows of these kinds for each data set. Points that share their data share these rows."""
    reals = []
    for row in view.data_rows:
        reals += real_rows_at(view, row, kinds)
    return reals


def references(view: View, row: Row) -> list[RealRow]:
    """Return the held-out samples and the noise on one row's data, or nothing if the controls were not measured."""
    return real_rows_at(view, row, REFERENCES) if view.is_checked else []
