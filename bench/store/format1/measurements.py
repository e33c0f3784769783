"""Format 1's metrics, and its scores as measurements."""

from pathlib import Path
from typing import Any

from bench.spec import Metric, Protocol
from bench.store.records import Calibration, Damaged, Measured, Measurement

Fields = dict[str, Any]

METRICS = (
    Metric(name="fd", title="FD", better=-1, on_features=True, curve=True, ratio=True),
    Metric(name="prd_precision", title="PRD precision", better=1, unit="F⅛", on_features=True, curve=True),
    Metric(name="prd_recall", title="PRD recall", better=1, unit="F₈", on_features=True, curve=True),
    Metric(name="mse", title="MSE", better=-1, unit="per value", curve=True, ratio=True),
    Metric(name="off_support", title="off support", better=-1, unit="share", curve=True),
    Metric(name="kid", title="KID", better=-1, table="neighbours", on_features=True),
    Metric(
        name="precision", title="precision", better=1, unit="share", table="neighbours", on_features=True, curve=True
    ),
    Metric(name="recall", title="recall", better=1, unit="share", table="neighbours", on_features=True, curve=True),
    Metric(name="density", title="density", better=1, table="neighbours", on_features=True, curve=True),
    Metric(name="coverage", title="coverage", better=1, unit="share", table="neighbours", on_features=True, curve=True),
    Metric(name="nearest_ratio", title="nearest ratio", better=0, table="copying", on_features=True),
    Metric(name="copied", title="copied", better=0, unit="share", table="copying", on_features=True),
    Metric(name="duplicates", title="duplicates", better=0, unit="share", table="other", curve=True),
    Metric(name="distinct_params", title="distinct", better=0, table="other", curve=True),
    Metric(name="class_fd", title="FD by class", better=0, table="other", on_features=True),
    Metric(name="class_recall", title="recall by class", better=0, table="other", on_features=True),
    Metric(name="kept", title="kept", better=0, unit="share"),
)


def measurement_of(scores: Fields, protocol: Protocol, truncation: str, is_final: bool) -> Measurement:
    """Return stored scores as a measurement, with each metric at version 1."""
    # A metric that was taken but undefined was simply absent. Today it is None, so that it is not taken again.
    values = {metric.name: None for metric in METRICS if is_final or metric.curve}
    values |= scores["metrics"]
    for name, by_class in scores["per_class"].items():
        values[f"class_{name}"] = by_class
    return Measurement(
        protocol=protocol,
        truncation=truncation,
        samples=scores["samples"],
        dimensions=scores["dimensions"],
        values={f"{name}@1": value for name, value in values.items()},
    )


def read_calibration(fields: Fields, protocol: Protocol, path: Path) -> Calibration:
    """Return the rows of a calibration file, which did not say what its protocol was."""
    rows = {}
    try:
        for kind, scores in fields["rows"].items():
            rows[kind] = Measured(measurements=[measurement_of(scores, protocol, truncation="", is_final=True)])
    except (KeyError, TypeError, AttributeError, ValueError):
        raise Damaged(f"{path} is damaged") from None
    return Calibration(rows=rows)
