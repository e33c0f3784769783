"""Where a job stands, as its cell's folder tells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from bench.spec import Job, Protocol, Value

from .cells import CellFolder, Contents, File, Losses, Picture
from .records import Record, Snapshot

Status = Literal["waiting", "running", "done", "diverged", "failed"]


class JobOutcome(NamedTuple):
    status: Status
    cause: str | None = None  # of a divergence or a failure

    @property
    def is_settled(self) -> bool:
        """Whether running the job again would change nothing."""
        return self.status in ("done", "diverged")


@dataclass(frozen=True)
class Result:
    """What a cell's folder holds of one job."""

    job: Job
    contents: Contents

    @property
    def folder(self) -> CellFolder:
        return self.contents.folder

    @property
    def record(self) -> Record | None:
        return self.contents.record

    @property
    def seed(self) -> int:
        return self.job.cell.seed

    @property
    def snapshot(self) -> Snapshot | None:
        """The snapshot at the job's budget, if the cell has reached it."""
        return self.contents.snapshots.get(self.job.steps)

    @cached_property
    def outcome(self) -> JobOutcome:
        """The job's status and its cause, which only this decides. It does not look whether a runner is at work."""
        job = self.job
        record = self.record
        if self.snapshot and not self.snapshot.final.lacking(job.final):
            return JobOutcome("done")
        if record and record.divergence and record.divergence.step <= job.steps:
            return JobOutcome("diverged", record.divergence.cause)
        if record and record.failure and record.job.steps == job.steps:
            return JobOutcome("failed", record.failure)
        return JobOutcome("waiting")

    @property
    def status(self) -> Status:
        """The outcome's status, or "running" while a runner holds the lock of a waiting job's cell."""
        if self.outcome.status == "waiting" and self.folder.is_locked():
            return "running"
        return self.outcome.status

    @property
    def cause(self) -> str | None:
        return self.outcome.cause

    @property
    def is_settled(self) -> bool:
        return self.outcome.is_settled

    @cached_property
    def losses(self) -> Losses:
        return self.folder.losses()

    def progress(self) -> int:
        """Return how many of the job's steps are trained."""
        if self.snapshot:
            return self.job.steps
        if self.status == "running":
            step = self.folder.read_progress()
            if step is not None:
                return min(self.job.steps, step)
        if self.record and self.record.step <= self.job.steps:
            return self.record.step
        return 0  # a checkpoint that has passed the budget is of no use to it

    def value(self, key: str, protocol: Protocol, truncation: str = "") -> Value:
        """Return a metric of the snapshot, or None if it is undefined or was not measured."""
        if not self.snapshot:
            return None
        measurement = self.snapshot.final.find(protocol, truncation)
        return measurement.values.get(key) if measurement else None

    def picture(self, kind: Picture) -> File | None:
        """Return the snapshot's picture of this kind, if it has one: a PNG, or for 2-D samples an `.npz`."""
        if not self.snapshot:
            return None
        steps: list[int | None] = [self.job.steps]
        if self.job.steps == max(self.contents.snapshots):
            steps.append(None)  # the picture without a step in its name shows the furthest snapshot
        for step in steps:
            for suffix in (".png", ".npz"):
                file = self.folder.find(self.folder.picture(kind, step, suffix))
                if file:
                    return file
        return None
