"""From a path that a user typed to the matrices or the cell there."""

import os
from collections.abc import Collection
from pathlib import Path

from bench.spec import Cell, Job
from bench.system.console import log
from bench.system.errors import InputError

from .cells import RECORD, CellFolder
from .matrices import PLAN_NAME, MatrixFolder
from .pack_files import is_pack, packs_in
from .packed import Packed
from .records import Damaged
from .results import Result


def _is_packed_cell(path: Path) -> bool:
    """Return whether a path is the one that `bench status` gives for a cell that is only in a pack."""
    return not (path / RECORD).is_file() and path.name in Packed(packs_in(path.parent)).cells


def is_cell(path: Path) -> bool:
    """Return whether a path is a cell's folder."""
    return not is_pack(path) and ((path / RECORD).is_file() or _is_packed_cell(path))


def matrix_folders(root: Path) -> list[MatrixFolder]:
    """Read every matrix's folder under `root`. If that is one cell's folder, read its matrix with that cell alone."""
    if is_pack(root.absolute()):
        return [MatrixFolder(root.absolute().parent).read()]
    if is_cell(root):
        return [MatrixFolder(root.absolute().parent, only=root).read()]
    if not root.is_dir():
        raise InputError(f"there is no folder {root}")
    matrix_paths = set()
    for name, _, files in os.walk(root):
        folder = Path(name)
        has_plans = folder.name == "plans" and folder != root and any(PLAN_NAME.fullmatch(file) for file in files)
        if RECORD in files or has_plans or is_pack(folder):
            matrix_paths.add(folder.parent)
    if not matrix_paths:
        raise InputError(f"there are no results in {root}; make some with `bench run --out {root}`")
    return [MatrixFolder(path).read() for path in sorted(matrix_paths)]


def taking_work(folders: list[MatrixFolder]) -> list[MatrixFolder]:
    """Return the folders in which cells can be measured, and name the others. Refuse them all if there is none."""
    usable = [folder for folder in folders if not packs_in(folder.path)]
    for folder in folders:
        if not usable:
            folder.check_takes_work()
        if folder not in usable:
            log(f"Skipping {folder.path}, which is packed, and so has no weights.")
    return usable


def _latest_job(folder: MatrixFolder, cell: Cell, budgets: Collection[int]) -> Job | None:
    """Return the job of the latest plan that trains this cell's design to one of these budgets."""
    for stored in reversed(folder.plans):
        for row in stored.plan.rows:
            for candidate in row.candidates:
                if candidate.steps in budgets and candidate.cell_of(cell.seed) == cell:
                    return stored.plan.job(row, candidate, cell.seed)
    return None


def open_cell(path: Path, step: int | None = None) -> Result:
    """Return a cell at that step, or else at the budget last asked of it that it has reached."""
    if is_pack(path) or packs_in(path) or _is_packed_cell(path):
        raise InputError(
            f"{path} is in a copy that `bench pack` made, which has no weights and no path to the data; "
            "give a cell of the folder that was packed, or train one with `bench run` in another --out"
        )
    try:
        contents = CellFolder(path).read()
    except Damaged as damage:
        raise InputError(f"{damage}; running its matrix again rebuilds it") from None
    if contents.record is None:
        raise InputError(f"{path} is not a cell's folder; `bench status` lists those")
    if step is not None and not contents.snapshots:
        record = contents.record
        raise InputError(
            f"{path} has no snapshot, since its training stands at step {record.step:,} of {record.job.steps:,}; "
            "finish it with `bench run`, or leave out --step for its latest checkpoint"
        )
    if step is not None and step not in contents.snapshots:
        raise InputError(f"{path} has no snapshot at step {step}, only at {sorted(contents.snapshots)}")

    budgets = list(contents.snapshots) if step is None else [step]
    last_job = contents.record.job
    matrix_folder = MatrixFolder(path.absolute().parent, only=path).read()
    job = _latest_job(matrix_folder, last_job.cell, budgets)
    if job is None:
        job = last_job.replace(steps=max(budgets, default=last_job.steps))
    return Result(job, contents)
