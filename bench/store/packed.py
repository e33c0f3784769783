"""Reading the packs in a matrix's folder. Their cells pass for folders, so no other room knows of packs."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from . import encoding, pack_files, pack_lines
from .cells import LOSS_COLUMNS, CellFolder, Contents, File, Losses, PackedFile
from .pack_files import CALIBRATION, CELLS, CLUSTERS, LOSSES, PICTURES, PLANS, SHARED, from_lines, reading
from .records import Damaged, Record, StoredPlan

FOLDER_NAME = re.compile(r"(?!\.\.?$)[^/\0]+")  # one name, which cannot lead out of the matrix's folder
PICTURE_NAME = re.compile(r"[^/]+/[a-z]+-\d+\.(png|npz)")
CLUSTERS_NAME = re.compile(r"[0-9a-f]+-[0-9a-f]+\.npy")


@dataclass(frozen=True)
class PackedCell(CellFolder):
    """A cell in a pack. Its path is the one that its folder would have, and a file that is there comes first."""

    packed: "Packed" = field(compare=False, repr=False)

    def losses(self) -> Losses:
        return super().losses() or self.packed.losses.get(self.path.name, [])

    def find(self, path: Path) -> File | None:
        return super().find(path) or self.packed.pictures.get(f"{self.path.name}/{path.name}")


def _progress(record: Record) -> tuple[int, bool, int]:
    return record.step, record.divergence is not None, len(record.provenance)


def _joined(first: Contents, second: Contents) -> Contents:
    """Return all that two copies of a cell hold. Where they disagree, the first is taken."""
    if first.record is None or second.record is None:
        return first if first.record else second
    if first.record.job.cell != second.record.job.cell:
        return first
    for step, snapshot in second.snapshots.items():
        kept = first.snapshots.setdefault(step, snapshot)
        if kept.weights == snapshot.weights:
            for measurement in snapshot.final.measurements:
                kept.final.add(measurement)
    return first._replace(record=max(first.record, second.record, key=_progress))


class Packed:
    """All that some packs hold. Losses and calibrations only grow, so of two versions the longer is taken."""

    def __init__(self, packs: list[Path]) -> None:
        self.plans: list[StoredPlan] = []
        self.cells: dict[str, Contents] = {}  # by the name of the cell's folder
        self.losses: dict[str, Losses] = {}  # likewise
        self.calibrations: dict[str, PackedFile] = {}  # by the file's name
        self.pictures: dict[str, PackedFile] = {}  # by the path from the matrix's folder
        self.clusters: dict[str, bytes] = {}  # by the file's name
        for pack in packs:
            files = pack_files.read_checked(pack)
            self._add_plans(pack / PLANS, files[PLANS])
            self._add_cells(pack, files[CELLS], files[SHARED])
            self._add_losses(pack / LOSSES, files[LOSSES])
            self._add_calibrations(pack / CALIBRATION, files[CALIBRATION])
            for name, content in pack_files.read_zip(pack / PICTURES, PICTURE_NAME).items():
                self.pictures.setdefault(name, PackedFile(pack / PICTURES, name, content))
            self.clusters |= pack_files.read_zip(pack / CLUSTERS, CLUSTERS_NAME)

    def _add_plans(self, path: Path, content: bytes) -> None:
        with reading(path):
            plans = [encoding.checked(line, StoredPlan, path) for line in from_lines(content)]
        self.plans += [stored for stored in plans if stored not in self.plans]

    def _add_cells(self, pack: Path, content: bytes, shared_content: bytes) -> None:
        with reading(pack / SHARED):
            shared = {line["name"]: line["value"] for line in from_lines(shared_content)}
        with reading(pack / CELLS):
            for line in from_lines(content):
                name = line["name"]
                if not FOLDER_NAME.fullmatch(name):
                    raise Damaged
                record, snapshots = pack_lines.cell_of(line, shared, pack / CELLS)
                contents = Contents(CellFolder(pack.parent / name), record, snapshots)
                self.cells[name] = _joined(self.cells[name], contents) if name in self.cells else contents

    def _add_losses(self, path: Path, content: bytes) -> None:
        by_cell = defaultdict(list)
        with reading(path):
            for row in pack_files.from_table(content):
                by_cell[row["name"]].append({column: float(row[column]) for column in LOSS_COLUMNS})
        for name, losses in by_cell.items():
            self.losses[name] = max(self.losses.get(name, []), losses, key=len)

    def _add_calibrations(self, path: Path, content: bytes) -> None:
        with reading(path):
            for line in from_lines(content):
                file = PackedFile(path, line["name"], json.dumps(line["calibration"]).encode())
                earlier = self.calibrations.get(file.name)
                if earlier is None or len(file.content) > len(earlier.content):
                    self.calibrations[file.name] = file

    def added_to(self, on_disk: Contents) -> Contents:
        """Return what a cell's folder holds, which may be nothing, together with what the packs hold of that cell."""
        path = on_disk.folder.path
        if path.name not in self.cells:
            return on_disk
        return _joined(on_disk, self.cells[path.name])._replace(folder=PackedCell(path, self))
