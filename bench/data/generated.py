"""One seed's sample file -> samples with the data's own shape and classes, as a generator here would draw them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.spec import DataFacts
from bench.spec.samples import SampleFiles
from bench.system.errors import InputError

from . import arrays
from .cache import Decoded, decoded
from .sample_files import open_samples
from .samples import Samples
from .source import UNLABELLED, Labels, natural_order, some
from .writing import class_folders

LARGEST_COORDINATE = 1e12


def _images(path: Path, labels: Labels | None, white_level: float | None) -> Decoded:
    opened = open_samples(path, labels)
    if opened.source:
        return decoded(opened.source, None, white_level)
    contents = "statistics alone" if opened.table is None else f"a table of shape {opened.table.shape}"
    raise InputError(
        f"{path} holds {contents}, but a row needs the images, as {arrays.SHAPES}; "
        "`bench score` takes features and statistics"
    )


def _labelled_images(path: Path, files: SampleFiles) -> Decoded:
    """Return the images, with labels if the user names some or the layout gives them beyond doubt."""
    if files.labels:
        return _images(path, Labels(files.labels), files.white_level)
    with suppress(InputError):  # any fault but the labels' shows again below
        return _images(path, Labels(), files.white_level)
    return _images(path, None, files.white_level)


def _in_shape(images: Decoded, path: Path, data: DataFacts) -> Samples:
    """Refuse another size, since resizing would smooth one model's samples and not the others'."""
    channels, height, width = data.shape
    for (found_width, found_height), where in images.sizes.items():
        if (found_width, found_height) != (width, height):
            raise InputError(
                f"{where} is {found_width}×{found_height} px, but the data is {width}×{height}; train on what "
                "`bench export-data` writes, or set data.size. If it is no sample, choose the files with a pattern"
            )
    samples = images.samples
    if samples.shape[0] > channels:
        raise InputError(f"{path} is in colour, but {data.name} is grey; save one channel, or three equal ones")
    return samples.in_colour() if channels == 3 else samples


def _points(path: Path, files: SampleFiles) -> Samples:
    table = open_samples(path).table
    if table is None or table.shape[1] != 2 or table.dtype.kind not in "iuf" or not len(table):
        raise InputError(f"the data are 2-D points, so {path} must hold one array of numbers, of shape (N, 2)")
    if not (np.abs(table) < LARGEST_COORDINATE).all():
        raise InputError(f"{path} contains NaN, infinity or values past {LARGEST_COORDINATE:g}")
    points = np.array(table, np.float32).reshape(-1, 1, 1, 2)
    stored = arrays.read_numpy(path) if path.is_file() else {}
    labels = stored.get(files.labels or "labels")
    if labels is None or labels.shape != (len(points),):
        if files.labels not in (None, "none"):
            raise InputError(f"{path} has no array {files.labels} with a label for each point")
        return Samples.of(points)
    names = arrays.class_names(labels, None, path)
    classes = sorted(set(names), key=natural_order)
    index = {name: k for k, name in enumerate(classes)}
    return Samples.of(points, np.array([index[name] for name in names]), tuple(classes))


def _map_labels(names: tuple[str, ...], classes: tuple[str, ...], has_directories: bool) -> dict[str, list[int]]:
    """Return the class indices of `names` under each `label_encoding` that covers them all."""
    directories = class_folders(classes)
    labels_by_encoding = {
        "name": list(classes) if set(names) <= set(classes) else directories,
        "index": list(map(str, range(len(classes)))),
        "imagefolder": list(map(str, np.argsort(np.argsort(directories)))) if has_directories else [],
    }
    return {
        encoding: list(map(labels.index, names))
        for encoding, labels in labels_by_encoding.items()
        if set(names) <= set(labels)
    }


def read_generated(
    files: SampleFiles, seed: int, data: DataFacts, has_directories: bool = False
) -> tuple[Samples, list[str]]:
    """Return a seed's samples, and notes on what was left out. They have the data's classes, or else just one.

    `has_directories` says that torchvision's ImageFolder could have read the data, and indexed its classes.
    """
    path, encoding = Path(files.path_of(seed)), files.label_encoding
    if data.is_points:
        samples, notes, has_integer_labels = _points(path, files), [], False
    else:
        images = _labelled_images(path, files)
        samples, notes = _in_shape(images, path, data), [note for note in images.notes if "no labels" not in note]
        has_integer_labels = images.has_integer_labels

    if len(samples.classes) > 1:
        mappings = _map_labels(samples.classes, data.classes, has_directories or encoding == "imagefolder")
        is_name = "name" in mappings and not has_integer_labels
        if not (encoding or is_name) and len(set(map(tuple, mappings.values()))) > 1:
            choices = " or ".join(
                f"{key} ({some([data.classes[k] for k in indices], 4)})" for key, indices in mappings.items()
            )
            raise InputError(
                f"the labels of {path} ({some(samples.classes, 4)}) can be class names or indices; "
                f"set variant.NAME.label_encoding to {choices}"
            )
        if indices := mappings.get(encoding) if encoding else next(iter(mappings.values()), None):
            return replace(samples, labels=np.array(indices)[samples.labels], classes=data.classes), notes
        mismatch = f"the labels of {path} ({some(samples.classes)}) are not classes of {data.name}"
        if files.labels or encoding:
            raise InputError(f"{mismatch}, which has {some(data.classes)}; give their names or their numbers from 0")
        notes.append(f"{mismatch}, so its samples count as one set without labels")
    return replace(samples, labels=np.zeros_like(samples.labels), classes=(UNLABELLED,)), notes
