"""A matrix's folder: its plans, its cells, and what they share."""

import io
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from bench.spec import Job, MetricRequest, Plan, Protocol, digest
from bench.system.errors import InputError
from bench.system.files import write_atomically

from . import encoding, format1, paths
from .cells import RECORD, CellFolder, Contents
from .pack_files import is_pack, packs_in
from .packed import Packed
from .records import Calibration, Damaged, Measured, Measurement, Scale, StoredPlan
from .results import Result

CELL_NAME = re.compile(r".*-seed\d+-[0-9a-f]{12}")
PLAN_NAME = re.compile(r"[0-9a-f]{12}\.json")
MAX_SLUG_BYTES = 80
CALIBRATION_LOCK = ".calibrating-"  # how the names of such folders start


def slug(text: str) -> str:
    """Return the text made safe as a file's name. Letters of any script stay."""
    safe = re.sub(r"[^\w.]+", "-", text).strip("-.")
    shortened = safe.encode()[:MAX_SLUG_BYTES].decode(errors="ignore")
    return shortened or "unnamed"


def _preference(result: Result) -> tuple[bool, bool, bool]:
    """Rank the copies of one cell: the one that got furthest, and then the one that the user has not renamed."""
    has_original_name = bool(CELL_NAME.fullmatch(result.folder.path.name))
    return result.is_settled, result.snapshot is not None, has_original_name


def _best_copy(job: Job, copies: list[Contents]) -> Result:
    results = [Result(job, contents) for contents in copies]
    return results[0] if len(results) == 1 else max(results, key=_preference)


def _order(stored: StoredPlan) -> tuple[float, str]:
    return stored.at, stored.command


class MatrixFolder:
    """A matrix's folder as it was when `read`. Reading writes nothing."""

    def __init__(self, path: Path, only: Path | None = None) -> None:
        """With `only`, a cell's folder, reading gives every plan but just that cell."""
        self.path = path
        self.only = only
        self.plans: list[StoredPlan] = []  # the current one last
        self.cells: dict[str, list[Contents]] = defaultdict(list)  # by hash; a user may have copied a folder
        self.damaged: list[CellFolder] = []
        self.packed = Packed([])

    @staticmethod
    def path_of(out: Path, matrix: str) -> Path:
        """Return where a matrix of this name keeps its results."""
        return (out / slug(matrix)).absolute()

    def read(self) -> "MatrixFolder":
        """Return a new `MatrixFolder` with the plans and cells that are on disk now."""
        folder = MatrixFolder(self.path, self.only)
        folder.packed = Packed(packs_in(self.path))
        folder._read_cells()
        folder._read_plans()
        return folder

    def check_takes_work(self) -> None:
        """Refuse to train or measure in a folder that holds a pack."""
        packs = packs_in(self.path)
        if packs:
            raise InputError(
                f"{packs[0]} was made by `bench pack`, which leaves out the weights, so nothing can be trained or "
                f"measured in {self.path}; use the folder that was packed, or `bench run` with another --out"
            )

    def _cell_paths(self) -> list[Path]:
        if self.only:
            return [self.only]
        on_disk = {path.parent for path in self.path.glob(f"*/{RECORD}") if not is_pack(path.parent)}
        return sorted(on_disk | {self.path / name for name in self.packed.cells})

    def _read_cells(self) -> None:
        for path in self._cell_paths():
            cell_folder = CellFolder(path)
            try:
                contents = self.packed.added_to(cell_folder.read())
            except Damaged as damage:
                encoding.log_left_out(damage)
                self.damaged.append(cell_folder)
                continue
            if contents.record:
                self.cells[contents.record.job.cell.digest()].append(contents)

    def read_plans(self) -> list[StoredPlan]:
        """Return the plans that have files, the latest last, without reading any cell."""
        plans = []
        for path in self.path.glob("plans/*.json"):
            if not PLAN_NAME.fullmatch(path.name):
                continue
            try:
                stored = encoding.read(path, StoredPlan)
            except Damaged as damage:
                encoding.log_left_out(damage)
                continue
            stored.plan = paths.absolute(stored.plan, self.path)
            plans.append(stored)
        return sorted(plans, key=_order)

    def _read_plans(self) -> None:
        self.plans = self.packed.plans + self.read_plans()
        records = []
        for copies in self.cells.values():
            records += [contents.record for contents in copies]
        self.plans += format1.plans_of(records, [stored.plan for stored in self.plans])
        self.plans.sort(key=_order)

    def make_current(self, plan: Plan, command: str) -> None:
        """Make a plan the latest one, in memory. `save_plans` stores it."""
        if self.plans and self.plans[-1].plan == plan:
            return
        at = time.time()
        for stored in self.plans:
            at = max(at, stored.at + 1e-3)  # another machine's clock may be ahead
        others = [stored for stored in self.plans if stored.plan != plan]
        self.plans = [*others, StoredPlan(at=at, command=command, plan=plan)]

    def save_plans(self) -> None:
        """Write each plan that has no file yet, or has been run again since its file was written."""
        for stored in self.plans:
            portable = paths.relative(stored.plan, self.path)
            path = self.path / "plans" / f"{portable.digest()}.json"
            try:
                is_saved = encoding.read(path, StoredPlan).at >= stored.at
            except (FileNotFoundError, Damaged):
                is_saved = False
            if not is_saved:
                encoding.write(path, stored.model_copy(update={"plan": portable}), depth=3)

    def result(self, job: Job) -> Result:
        """Return what this folder holds of a job.

        A cell is found by its record and not by its folder's name, so a seed counts once however it is copied.
        """
        cell_hash = job.cell.digest()
        copies = self.cells.get(cell_hash)
        if not copies:
            new_folder = CellFolder(self.path / f"{slug(job.label)}-seed{job.cell.seed}-{cell_hash}")
            return Result(job, Contents(new_folder, None, {}))
        return _best_copy(job, copies)

    def contents(self) -> Iterator[Contents]:
        """Yield the contents of each cell, once however many copies it has."""
        for copies in self.cells.values():
            if copies and copies[0].record:
                yield _best_copy(copies[0].record.job, copies).contents

    def _calibration_path(self, job: Job, protocol: Protocol) -> Path:
        return self.path / "calibration" / f"{job.data.facts.fingerprint}-{protocol.digest()}.json"

    def calibration(self, job: Job, protocol: Protocol) -> Calibration:
        """Return the measurements of the job's real samples under a protocol. It has no rows if there are none yet."""
        path = self._calibration_path(job, protocol)
        file = path if path.exists() else self.packed.calibrations.get(path.name, path)
        try:
            fields = encoding.parse(file.read_bytes(), path)
            if fields["format"] == 1:
                return format1.read_calibration(fields, protocol, path)
            return encoding.validate(fields, Calibration, path)
        except Damaged as damage:
            encoding.log_left_out(damage)
        except FileNotFoundError:
            pass
        return Calibration(rows={})

    def calibration_lock(self, job: Job, protocol: Protocol) -> Path:
        """Return the folder that a runner locks while it measures a calibration."""
        return self.path / f"{CALIBRATION_LOCK}{self._calibration_path(job, protocol).stem}"

    def remove_calibration_locks(self) -> None:
        """Remove those that no runner holds. They have nothing else in them."""
        for path in self.path.glob(f"{CALIBRATION_LOCK}*"):
            if not CellFolder(path).is_locked():
                shutil.rmtree(path, ignore_errors=True)  # a finished folder may be read-only

    def uncalibrated(self, job: Job) -> list[MetricRequest]:
        """Return the requests that the real samples, or their controls, still lack."""
        lacking = []
        for request in job.calibration():
            calibration = self.calibration(job, request.protocol)
            lacks_controls = job.data.facts.held_out is not None and calibration.scale is None
            if lacks_controls or calibration.rows.get("replay", Measured()).lacking([request]):
                lacking.append(request)
        return lacking

    def calibrate(self, job: Job, rows: dict[str, Measurement], scale: Scale | None = None) -> None:
        """Add measurements of real samples and controls, all under one protocol, to the stored ones."""
        protocol = rows["replay"].protocol
        calibration = self.calibration(job, protocol)
        for kind, measurement in rows.items():
            calibration.rows.setdefault(kind, Measured()).add(measurement)
        calibration.scale = calibration.scale or scale
        encoding.write(self._calibration_path(job, protocol), calibration)

    def control_picture(self, job: Job, control: str) -> Path:
        """Return the path of a row of ten images: of `held_out`, or of a control."""
        return self.path / "calibration" / f"{job.data.facts.fingerprint}-{job.data.facts.held_out}-{control}.png"

    def doubtful_picture(self, job: Job, protocol: Protocol) -> Path:
        """Return the path of the ten held-out images with the least margins, under the classifier's protocol."""
        return self.control_picture(job, f"doubtful-{protocol.code}")

    def classifier_path(self, inputs_hash: str, weights_hash: str) -> Path:
        return self.path / "classifiers" / f"{inputs_hash}-{weights_hash}.pt"

    def classifier_files(self, inputs_hash: str, weights_hash: str) -> list[Path]:
        """Return the stored classifiers with these hashes, either of which may be `*`."""
        pattern = self.classifier_path(inputs_hash, weights_hash)
        return sorted(pattern.parent.glob(pattern.name))

    def real_picture(self, job: Job) -> Path:
        """Return the path of a grid of training images, laid out as the samples' are."""
        return self.path / "calibration" / f"{job.data.facts.fingerprint}.png"

    def clusters(self, inputs_hash: str, assignment_hash: str = "*") -> np.ndarray | None:
        """Return each training image's cluster, if an intact assignment is stored for these inputs of k-means.

        Assignments are stored because k-means may round otherwise on another machine.
        """
        for path in sorted(self.path.glob(f"clusters/{inputs_hash}-{assignment_hash}.npy")):
            with suppress(ValueError, EOFError):
                assignment = np.load(path)
                if path.stem == f"{inputs_hash}-{digest(assignment.tolist())}":
                    return assignment
        return None

    def save_clusters(self, inputs_hash: str, assignment: np.ndarray) -> None:
        """Store each training image's cluster, under the hashes of k-means' inputs and of the assignment itself."""
        content = io.BytesIO()
        np.save(content, assignment.astype("<i2"))
        path = self.path / "clusters" / f"{inputs_hash}-{digest(assignment.tolist())}.npy"
        write_atomically(path, content.getbuffer())

    def reported_files(self) -> list[Path]:
        """Return every file that a report reads, but for the plans."""
        files = []
        for path in self.path.glob("*/*"):
            if path.suffix in (".json", ".png", ".npz", ".csv") and path.parent.name not in ("figures", "plans"):
                files.append(path)
        return sorted(files)

    @property
    def figures(self) -> Path:
        return self.path / "figures"

    @property
    def page(self) -> Path:
        return self.path / "report.html"

    @property
    def slurm_logs(self) -> Path:
        return self.path / "slurm"
