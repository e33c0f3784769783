"""A copy of a matrix's folder in a few files, which hold no weights, no real image and no path of this machine."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.system.files import PARTIAL

from . import encoding, pack_files, pack_lines
from .anonymization import Anonymizer
from .cells import LOSS_COLUMNS, Contents, Picture, loss_texts
from .matrices import MatrixFolder
from .pack_files import Fields, to_lines
from .records import Damaged
from .results import Result

PACKED_PICTURES: tuple[Picture, ...] = ("samples", "doubtful", "framed", "crossing")  # none holds a real image


def pack(folder: MatrixFolder, target: Path, shown: Iterable[Result]) -> None:
    """Make `target` a matrix's folder with a pack of every plan, record, measurement and loss, and `shown` samples."""
    files = _files(folder, shown)
    partial = target.with_name(f"{PARTIAL}{target.name}")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        pack_files.write(partial, files)
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _files(folder: MatrixFolder, shown: Iterable[Result]) -> dict[str, bytes]:
    """Return the content of each of the pack's files."""
    anonymizer = Anonymizer(folder)
    shared: dict[str, Any] = {}
    cells, lines, names = {}, {}, {}
    for contents in folder.contents():
        assert contents.record
        name, record = anonymizer.convert_cell(contents)
        update = {"cell": record.job.cell.digest()}
        snapshots = [contents.snapshots[step].model_copy(update=update) for step in sorted(contents.snapshots)]
        cells[name], names[contents.record.job.cell.digest()] = contents, name
        lines[name] = pack_lines.line_of(name, record, snapshots, shared)
    plans = map(anonymizer.convert_plan, folder.plans)
    files = {
        pack_files.PLANS: to_lines(stored.model_dump(mode="json") for stored in plans),
        pack_files.CELLS: to_lines(lines[name] for name in sorted(lines)),
        pack_files.SHARED: to_lines({"name": name, "value": shared[name]} for name in sorted(shared)),
        pack_files.CALIBRATION: to_lines(_calibration_lines(folder)),
        pack_files.LOSSES: pack_files.to_table(_loss_rows(cells)),
    }
    for name, members in ((pack_files.PICTURES, _pictures(shown, names)), (pack_files.CLUSTERS, _clusters(folder))):
        if members:
            files[name] = pack_files.to_zip(members)
    return files


def _calibration_lines(folder: MatrixFolder) -> list[Fields]:
    """Return each calibration as it is stored, since one in format 1 cannot be converted without its protocol."""
    files = folder.packed.calibrations | {path.name: path for path in folder.path.glob("calibration/*.json")}
    lines = []
    for name in sorted(files):
        try:
            fields = encoding.parse(files[name].read_bytes(), folder.path / "calibration" / name)
        except Damaged as damage:
            encoding.log_left_out(damage)
            continue
        lines.append({"name": name, "calibration": fields})
    return lines


def _loss_rows(cells: dict[str, Contents]) -> list[list[str]]:
    """Return a header, and the losses of every seed that is reported. They show a stalled critic."""
    rows = [["name", *LOSS_COLUMNS]]
    for name, (cell_folder, record, _) in sorted(cells.items()):
        if record and not record.job.trial:
            for losses in cell_folder.losses():
                rows.append([name, *loss_texts([losses[column] for column in LOSS_COLUMNS])])
    return rows


def _pictures(shown: Iterable[Result], names: dict[str, str]) -> dict[str, bytes]:
    """Return the results' pictures, each by its path in the pack. `names` has the cells' names by their hashes."""
    pictures = {}
    for result in shown:
        for kind in PACKED_PICTURES:
            picture = result.picture(kind)
            if picture:
                path = result.folder.picture(kind, result.job.steps, picture.suffix)
                pictures[f"{names[result.job.cell.digest()]}/{path.name}"] = picture.read_bytes()
    return pictures


def _clusters(folder: MatrixFolder) -> dict[str, bytes]:
    return folder.packed.clusters | {path.name: path.read_bytes() for path in folder.path.glob("clusters/*.npy")}
