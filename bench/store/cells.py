"""One cell's folder: its files, and the lock on them."""

import csv
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from bench.spec import Job
from bench.system.console import log
from bench.system.errors import InputError
from bench.system.files import PARTIAL, set_aside, write_atomically
from bench.system.locks import NoLocks, locked

from . import encoding, format1, paths
from .records import Damaged, Record, Snapshot

Picture = Literal["samples", "nearest", "interpolation", "doubtful", "framed", "crossing"]

RECORD = "record.json"
LOSS_COLUMNS = ("step", "critic_loss", "generator_loss", "gap")

Losses = list[dict[str, float]]  # a row of `LOSS_COLUMNS` for each logged step


@dataclass(frozen=True)
class PackedFile:
    """A file from within another, which reads as a `Path` does."""

    within: Path
    name: str
    content: bytes

    def __str__(self) -> str:
        return f"{self.name} in {self.within}"

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix

    def exists(self) -> bool:
        return True

    def read_bytes(self) -> bytes:
        return self.content


File = Path | PackedFile


class Busy(Exception):
    """Another runner holds this cell's lock."""


class Contents(NamedTuple):
    """What a cell's JSON files held when they were read."""

    folder: "CellFolder"
    record: Record | None
    snapshots: dict[int, Snapshot]  # by step


def decode_snapshot(content: bytes | str, path: Path) -> Snapshot:
    """Return the snapshot in a text, which was read from `path`."""
    fields = encoding.parse(content, path)
    format1.fill_snapshot(fields)
    return encoding.validate(fields, Snapshot, path)


def loss_texts(row: Sequence[float]) -> list[str]:
    """Return the values of `LOSS_COLUMNS` as they are stored."""
    step, *values = row
    return [str(int(step)), *(f"{value:.5g}" for value in values)]


@dataclass(frozen=True)
class CellFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    def side_checkpoint(self, steps: int) -> Path:
        """Return the checkpoint's path for training afresh to a budget that the cell's own checkpoint has passed."""
        return self.path / f"checkpoint-toward-{steps}.pt"

    def weights(self, step: int) -> Path:
        """Return the path of a snapshot's generator."""
        return self.path / f"snapshot-{step}.pt"

    @property
    def loss_table(self) -> Path:
        return self.path / "losses.csv"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def traceback(self) -> Path:
        return self.path / "traceback.txt"

    def picture(self, kind: Picture, step: int | None, suffix: str) -> Path:
        """Return the path of a snapshot's picture. Without a step, it is the copy that shows the furthest snapshot."""
        if step is None:
            return self.path / f"{kind}{suffix}"
        return self.path / f"{kind}-{step}{suffix}"

    def find(self, path: Path) -> File | None:
        """Return the file at one of this folder's paths, if there is one."""
        return path if path.exists() else None

    def write_progress(self, step: int) -> None:
        """Leave the step for `bench status` to show between checkpoints."""
        with suppress(OSError):  # it is only a hint, so it is not worth failing or waiting for the disk
            (self.path / ".step").write_text(str(step))

    def read_progress(self) -> int | None:
        """Return the step that `write_progress` left, if it can be read."""
        try:
            return int((self.path / ".step").read_text())
        except (OSError, ValueError):
            return None

    def decode(self, content: bytes | str) -> Record:
        """Return the record in a text, with absolute paths."""
        path = self.path / RECORD
        fields = encoding.parse(content, path)
        if fields["format"] == 1:
            return format1.read_record(fields, path)
        format1.fill_record(fields)
        record = encoding.validate(fields, Record, path)
        record.job = paths.absolute(record.job, self.path)
        return record

    def encode(self, record: Record) -> str:
        """Return a record's text, in which paths are relative to this folder."""
        job = paths.relative(record.job, self.path)
        return encoding.encode(record.model_copy(update={"job": job}))

    def read(self) -> Contents:
        """Return the record and the snapshots. Raises `Damaged` if the record is."""
        try:
            record = self.decode((self.path / RECORD).read_bytes())
        except FileNotFoundError:
            return Contents(self, None, {})
        snapshots = self.snapshots(record.job.cell.digest())
        if isinstance(record, format1.Format1Record):
            snapshots = record.snapshots | snapshots
        return Contents(self, record, snapshots)

    def snapshots(self, cell_hash: str) -> dict[int, Snapshot]:
        """Return the snapshots that have files, by step. A damaged one, or another cell's, is named and left out."""
        snapshots = {}
        for path in self.path.glob("snapshot-*[0-9].json"):
            try:
                snapshot = decode_snapshot(path.read_bytes(), path)
                if snapshot.cell != cell_hash:
                    raise Damaged(f"{path} belongs to another cell")
            except Damaged as damage:
                encoding.log_left_out(damage)
                continue
            if path.stem == f"snapshot-{snapshot.final.step}":  # under any other name, it is a user's backup
                snapshots[snapshot.final.step] = snapshot
        return snapshots

    def write(self, record: Record) -> None:
        """Replace the record."""
        write_atomically(self.path / RECORD, self.encode(record).encode())

    def write_snapshot(self, snapshot: Snapshot) -> None:
        """Write a snapshot's measurements. Those of other weights at the same step are kept under another name."""
        path = self.path / f"snapshot-{snapshot.final.step}.json"
        try:
            earlier = decode_snapshot(path.read_bytes(), path)
            if earlier.cell != snapshot.cell or earlier.weights != snapshot.weights:
                path.rename(path.with_name(f"{path.name}.of-weights-{earlier.weights}"))
        except FileNotFoundError:
            pass
        except Damaged:
            set_aside(path)
        encoding.write(path, snapshot)

    def write_losses(self, rows: Sequence[Sequence[float]]) -> None:
        """Replace the table of losses. Each row has the values of `LOSS_COLUMNS`."""
        lines = [",".join(LOSS_COLUMNS)]
        lines += [",".join(loss_texts(row)) for row in rows]
        write_atomically(self.loss_table, ("\n".join(lines) + "\n").encode())

    def losses(self) -> Losses:
        """Return the logged losses, per member. There are none if the file is missing or unreadable."""
        rows = []
        try:
            with self.loss_table.open(newline="") as file:
                for row in csv.DictReader(file):
                    rows.append({column: float(row[column]) for column in LOSS_COLUMNS})
        except (OSError, ValueError, KeyError, TypeError):
            return []
        return rows

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the right to write here, or raise `Busy`. The system drops the lock however its holder dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(locked(self.path / ".lock", "--out", timeout=0.1))  # outlasts another's `is_locked`
            except TimeoutError:
                raise Busy from None
            for leftover in self.path.glob(f"{PARTIAL}*"):
                leftover.unlink()
            yield

    def is_locked(self) -> bool:
        """Return whether a runner is at work here."""
        if not (self.path / ".lock").exists():
            return False
        try:
            with locked(self.path / ".lock", "--out", timeout=0):
                return False
        except TimeoutError:
            return True
        except (OSError, NoLocks):  # the file is not ours to lock, or nobody's
            return False

    def check_writable(self) -> None:
        """Refuse a folder that exists and is read-only."""
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path} is read-only; make it writable, or copy the results and use --out")

    def record_for(self, job: Job) -> Record:
        """Return the record with which to work on a job here, not yet written. The caller holds the lock."""
        try:
            _, record, snapshots = self.read()
        except Damaged as damage:
            kept = set_aside(self.path / RECORD)
            log(f"{damage}; it is kept as {kept.name}")
            record = None
        if record is None:
            return Record(job=job, signature={})
        if record.job.cell != job.cell:
            raise InputError(f"{self.path} holds {record.job.title}, not {job.title}; move it away")
        if isinstance(record, format1.Format1Record) and snapshots:
            self._give_own_files(snapshots)
        return record.model_copy(update={"job": job, "failure": None})

    def _give_own_files(self, snapshots: dict[int, Snapshot]) -> None:
        """Write out the snapshots that a record in format 1 held, before it is replaced, and number their picture."""
        for snapshot in snapshots.values():
            self.write_snapshot(snapshot)
        for picture in self.path.glob("samples.*"):
            numbered = self.picture("samples", max(snapshots), picture.suffix)
            if not numbered.exists():
                shutil.copyfile(picture, numbered)

    def fail(self, job: Job, cause: str) -> None:
        """Record a failure for a runner that died without recording it."""
        with self.lock():
            record = self.record_for(job)
            record.failure = cause
            self.write(record)
