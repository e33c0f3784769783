"""What the results folder's JSON files hold. `encoding.py` reads and writes them."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from bench.spec import Job, MetricRequest, Plan, Protocol, Signature, Value

FORMAT = 2  # of every file in a results folder
PACK_FORMAT = 3  # of a pack, whose lines are in `FORMAT`. Both count in one series, so the next of either is 4


class Damaged(Exception):
    """A stored file that cannot be read as what it should be."""


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Measurement(Stored):
    """Metrics of one set of samples under one protocol. It gains metrics, and never changes one."""

    protocol: Protocol
    truncation: str = ""
    samples: int
    dimensions: int | None = None  # of the features
    values: dict[str, Value]  # by the metric's key


class Measured(Stored):
    """Something that has at most one measurement for each protocol and truncation."""

    measurements: list[Measurement] = []

    def find(self, protocol: Protocol, truncation: str = "") -> Measurement | None:
        """Return the measurement under this protocol and truncation, if there is one."""
        for measurement in self.measurements:
            if measurement.truncation == truncation and measurement.protocol == protocol:
                return measurement
        return None

    def lacking(self, requests: Iterable[MetricRequest]) -> list[MetricRequest]:
        """Return the part of each request that is still to be measured."""
        lacking = []
        for request in requests:
            measurement = self.find(request.protocol, request.truncation)
            measured = measurement.values if measurement else {}
            keys = tuple(key for key in request.metrics if key not in measured)
            if keys:
                lacking.append(request.replace(metrics=keys))
        return lacking

    def add(self, new: Measurement) -> None:
        """Take in a measurement. A value that is already here stays as it is."""
        existing = self.find(new.protocol, new.truncation)
        if existing:
            existing.values = new.values | existing.values
            existing.dimensions = existing.dimensions or new.dimensions
        else:
            self.measurements.append(new)


class Point(Measured):
    """The measurements of the generator at one step."""

    step: int
    train_seconds: float
    on_curve: bool = True  # False if it was measured only for the health marks, and so has the distance alone


class Snapshot(Stored):
    """A generator at a budget. Its measurements are in its own file, so they cannot pass to other weights."""

    format: int = FORMAT
    cell: str  # hash
    weights: str  # hash
    curve: list[Point]  # the points that its training passed, and last the snapshot itself

    @property
    def final(self) -> Point:
        return self.curve[-1]


class Provenance(Stored):
    """One run that trained or measured the cell."""

    from_step: int
    command: str
    device: str
    commit: str | None
    versions: dict[str, str]
    kernels: str | None = (
        None  # `triton` or `torch`. None if the run did not train, or if its release did not record it
    )


class Divergence(Stored):
    step: int
    cause: str


class Record(Stored):
    """A cell's training so far."""

    format: int = FORMAT
    job: Job  # the one last worked on. Plans, not this, say what a report shows.
    signature: Signature  # of the code that began it; empty until training begins
    step: int = 0  # of the checkpoint
    curve: list[Point] = []  # since the last snapshot
    divergence: Divergence | None = None
    failure: str | None = None  # why `job` was left undone
    provenance: list[Provenance] = []


class Scale(Stored):
    """What a difference between two Fréchet distances is held against."""

    variance: float  # of the reference set's features, summed over them
    sampling_noise: float  # the standard deviation of the held-out samples' distance


class Calibration(Stored):
    """Real samples and their controls, measured as a model's samples are."""

    format: int = FORMAT
    rows: dict[str, Measured]  # `replay`, and if any samples are held out, `held_out` and each control
    scale: Scale | None = None


class StoredPlan(Stored):
    """A plan, with when and how it was run."""

    format: int = FORMAT
    at: float  # when it was last run, in seconds since 1970. The latest plan is the current one.
    command: str
    plan: Plan
