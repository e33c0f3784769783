"""The registry of metrics. A metric is a function, and its parameters name the evidence that it needs."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar

from bench.data import Samples
from bench.spec.metric import CELL_COLUMNS, Metric, Value
from bench.system.errors import InputError, unknown
from bench.system.parameters import get_parameters

F = TypeVar("F", bound=Callable[..., Any])

BUILT_IN_MODULE = "bench.evaluation.metrics"

PLAIN_EVIDENCE = (
    "images",  # the generated samples: uint8 (N, H, W, C), or float32 points
    "real_images",  # as many training samples, if there are that many
    "samples",  # the generated `Samples`
    "train",  # the training `Samples`, labelled with the parts that the model was trained on
    "generator",  # its `Sampler`
    "protocol",
    "kept_share",  # of the latents, if they were truncated
    "asked_classes",  # (N,): the class that each sample was asked of, if the model follows the classes
    "to_support",  # (N, K): from each generated 2-D point to each component
)
FEATURE_EVIDENCE = (
    "fake",  # features (N, D) of the generated samples
    "real",  # of the reference set
    "reference",  # that set as a `Reference`
    "training",  # the model's own training and held-out sets as a `Reference`; the same, but in a sweep over sizes
    "classifier",  # the fitted `Classifier`, if the features are its own
    "equal_counts",  # whether the neighbour metrics compare equally many samples, as in a run
)


class Registered(NamedTuple):
    metric: Metric
    function: Callable[..., Any]
    needs: frozenset[str]


METRICS: dict[str, Registered] = {}
SHARED: dict[str, Callable[..., Any]] = {}


def shared[F: Callable[..., Any]](function: F) -> F:
    """Work on features that several metrics need. It is done once, and they name it as a parameter."""
    SHARED[function.__name__] = function
    return function


def register_metric(
    better: Literal["lower", "higher"] | None, title: str = "", curve: bool = True, **details: Any
) -> Callable[[F], F]:
    """Measure a function, under its own name, in every run. `details` are further fields of `Metric`."""
    if better not in ("lower", "higher", None):
        raise ValueError("write @register_metric(better=...) with 'lower', 'higher' or None")

    def register(function: F) -> F:
        name, needs = function.__name__, get_parameters(function).keys()
        if name in METRICS:
            raise ValueError(f"a metric named {name!r} is already registered")
        if name in CELL_COLUMNS:
            raise ValueError(f"{name!r} is a column of the long table; give the metric another name")
        if odd := needs - (known := {*PLAIN_EVIDENCE, *FEATURE_EVIDENCE, *SHARED}):
            raise unknown(f"parameter of metric {name}", min(odd), known)
        fields = {"better": {"lower": -1, "higher": 1, None: 0}[better], **details}
        on_features = not needs <= set(PLAIN_EVIDENCE)
        metric = Metric(name=name, title=title or name, curve=curve, on_features=on_features, **fields)
        METRICS[name] = Registered(metric, function, frozenset(needs))
        return function

    return register


def _private_copy(evidence: Any) -> Any:
    """Return a copy of a piece of evidence that may be changed in any way."""
    if isinstance(evidence, Samples) and not evidence.pixels.flags.writeable:
        # The pixels are a whole data set, mapped read-only, so the copy shares them.
        return copy.deepcopy(evidence, {id(evidence.pixels): evidence.pixels})
    return copy.deepcopy(evidence)


class Evidence:
    """What metrics are computed from. Each piece is made when first needed; a piece not given is None."""

    def __init__(self, **makers: Callable[[], Any]) -> None:
        self.makers = makers
        self.made: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self.made:
            self.made[name] = self._call(SHARED[name]) if name in SHARED else self.makers.get(name, lambda: None)()
        return self.made[name]

    def _call(self, function: Callable[..., Any]) -> Any:
        """Call a metric on the evidence that it names, or return None if a piece is lacking.

        The evidence serves other metrics and later cells too, and torch has no read-only tensors. So a plug-in gets
        copies.
        """
        names = get_parameters(function)
        if any(self[name] is None for name in names):
            return None
        if function.__module__ == BUILT_IN_MODULE:
            return function(**{name: self[name] for name in names})
        return function(**{name: _private_copy(self[name]) for name in names})

    def value(self, name: str) -> Value:
        """None if the metric lacks a piece of evidence, or is undefined for it."""
        value = self._call(METRICS[name].function)
        if value is None or isinstance(value, list):
            return value
        try:
            value = float(value)
        except (TypeError, ValueError):
            raise InputError(f"the {type(value).__name__} that metric {name} returned is not one number") from None
        if not math.isfinite(value):
            raise InputError(f"metric {name} returned {value}; it must return a finite number, or None")
        return value

    def values(self, names: Iterable[str]) -> dict[str, Value]:
        return {name: self.value(name) for name in names}
