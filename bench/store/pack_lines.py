"""A cell as one line of a pack. The parts that many cells repeat are stored once, and the line gives their names."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bench.spec import digest

from . import encoding
from .pack_files import Fields
from .records import Damaged, Record, Snapshot

SHARED_IN_RECORD = ("signature", "provenance")
SHARED_IN_JOB = ("model", "data", "final", "curve", "more_curves")
SHARED_IN_CELL = ("model", "train")


def _shared_places(line: Fields) -> Iterator[tuple[Fields, str]]:
    """Yield each dictionary in a line that has a shared part, with that part's key."""
    record = line["record"]
    job = record["job"]
    for holder, keys in ((record, SHARED_IN_RECORD), (job, SHARED_IN_JOB), (job["cell"], SHARED_IN_CELL)):
        for key in keys:
            if holder.get(key):
                yield holder, key
    for with_curve in (record, *line["snapshots"]):
        for point in with_curve["curve"]:
            for measurement in point["measurements"]:
                yield measurement, "protocol"


def line_of(name: str, record: Record, snapshots: Iterable[Snapshot], shared: dict[str, Any]) -> Fields:
    """Return the line of the cell whose folder has this name, and add the parts that it names to `shared`."""
    line = {
        "name": name,
        "record": record.model_dump(mode="json"),
        "snapshots": [snapshot.model_dump(mode="json") for snapshot in snapshots],
    }
    for holder, key in _shared_places(line):
        part = holder[key]
        prefix = part["extractor"] if key == "protocol" else key  # so that a line alone tells its extractors apart
        part_name = f"{prefix}-{digest(part)}"
        shared[part_name] = part
        holder[key] = part_name
    return line


def cell_of(line: Fields, shared: Mapping[str, Any], path: Path) -> tuple[Record, dict[int, Snapshot]]:
    """Return a line's record, and its snapshots by step. `path` is only for messages."""
    for holder, key in _shared_places(line):
        holder[key] = shared[holder[key]]
    record = encoding.checked(line["record"], Record, path)
    snapshots = [encoding.checked(fields, Snapshot, path) for fields in line["snapshots"]]
    cell_hash = record.job.cell.digest()
    if any(snapshot.cell != cell_hash for snapshot in snapshots):
        raise Damaged(f"{path} has a snapshot of another cell")
    return record, {snapshot.final.step: snapshot for snapshot in snapshots}
