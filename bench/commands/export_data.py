"""The exact training and held-out images of a matrix, for training a model elsewhere."""

import io
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench import data
from bench.data.writing import as_arrays, write_pngs
from bench.plan import sweeps
from bench.plan.config import compose
from bench.spec import Data
from bench.spec.claims import assignments
from bench.store import slug
from bench.system.console import log
from bench.system.errors import InputError
from bench.system.files import PARTIAL, check_absent, write_new


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _targets(matrix: str, overrides: Sequence[str], out: Path) -> dict[Path, Data]:
    """Return where each training set of a matrix goes. A sweep over the data has several, named by their points."""
    names: dict[Data, str] = {}
    for point in compose(matrix, overrides).points:
        of_the_data = {key: value for key, value in point.values.items() if key.partition(".")[0] == "data"}
        names.setdefault(point.matrix.data, slug(assignments(of_the_data).replace("data.", "")))
    sources = list(names)
    if len(sources) == 1:
        return {out: sources[0]}
    targets = {}
    for number, (source, name) in enumerate(names.items()):
        if list(names.values()).count(name) > 1:  # long values were cut
            name = f"{number}-{name}"
        path = out.with_stem(f"{out.stem}-{name}") if _is_npz(out) else out / name
        targets[path] = sweeps.nested(source, sources)
    return targets


def _check_free(path: Path) -> None:
    """Refuse a path with anything at it but an empty folder. The working folder cannot be replaced."""
    is_empty_folder = path.is_dir() and not path.is_symlink() and not any(path.iterdir())
    if _is_npz(path) or not is_empty_folder or path.samefile(Path.cwd()):
        check_absent(path)


def _write_folder(train: data.Samples, held_out: data.Samples | None, path: Path) -> None:
    """Write it whole or not at all, since a part of a training set would pass for all of it."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}")
    try:
        write_pngs(train, partial / "train")
        if held_out is not None:
            write_pngs(held_out, partial / "held_out")
        _check_free(path)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write(source: Data, path: Path) -> None:
    dataset = data.load(source, validate_labels=True)
    held_out = None if dataset.held_out is None else data.labelled_held_out(source, dataset.held_out)
    if _is_npz(path):
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **as_arrays(dataset.train, held_out))
        write_new(path, content.getbuffer())
    elif dataset.facts.is_points:
        raise InputError("2-D points cannot be PNGs; give --out a name that ends in .npz")
    else:
        _write_folder(dataset.train, held_out, path)
    log(
        f"Wrote {len(dataset.train):,} training and {len(held_out or ()):,} held-out samples of {dataset.facts.name} "
        f"to {path}. Their fingerprint is {dataset.facts.fingerprint}."
    )


def export_data(matrix: str, overrides: Sequence[str], out: Path) -> list[Path]:
    """Write a matrix's data to an `.npz` or a folder of PNGs, and return what was written."""
    targets = _targets(matrix, overrides, out)
    for path in targets:
        _check_free(path)
    for path, source in targets.items():
        _write(source, path)
    return list(targets)
