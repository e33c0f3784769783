"""Results to publish beside a paper."""

from pathlib import Path

from bench import store
from bench.experiment.folders import experiments
from bench.system.errors import InputError


def pack(folder: Path, out: Path) -> list[Path]:
    """Copy each matrix under `folder` to a new folder in `out`, and return the new folders."""
    targets: dict[Path, store.MatrixFolder] = {}
    for matrix_folder in store.matrix_folders(folder):
        source = matrix_folder.path
        target = (out / source.name).absolute()
        if matrix_folder.only:
            raise InputError(f"{folder} is one cell; pack its matrix's folder, {source}")
        if target in targets:
            raise InputError(f"{targets[target].path} and {source} have one name; pack them into different folders")
        if target.exists():
            raise InputError(f"{target} exists already; remove it, or give another --out")
        targets[target] = matrix_folder
    for target, matrix_folder in targets.items():
        store.pack(matrix_folder, target, _pictured(matrix_folder))
    return list(targets)


def _pictured(matrix_folder: store.MatrixFolder) -> list[store.Result]:
    """Return the results whose samples a report shows, one for each row that has any."""
    results = []
    for experiment in experiments(matrix_folder):
        results += [row.pictured("samples") for row in experiment.models]
    return [result for result in results if result]
