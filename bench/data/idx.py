"""MNIST's IDX format: a file of images and a file of labels for each split, plain or gzipped."""

import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.system.errors import InputError

from .arrays import array_listing, class_names
from .source import UNLABELLED, Labels, Listing, Source, some
from .trees import Folder

IMAGES = re.compile(r"(.*)images([-.])idx3-ubyte(\.gz)?")


def _read_array(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        axes = content[3]
        shape = np.frombuffer(content, ">u4", axes, 4).tolist()
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is not a whole IDX file; fetch it again") from None


def open_split(images: Path, labelled: bool, names: Sequence[str] | None = None) -> Source:
    """Return the source of one file of images. Its labels are in the same directory."""
    labels = images.with_name(IMAGES.sub(r"\1labels\2idx1-ubyte", images.name))
    labels = labels if labels.is_file() else labels.with_name(f"{labels.name}.gz")
    if labelled and not labels.is_file():
        raise InputError(f"there is no {labels.stem} or {labels.name} in {labels.parent}; add it")

    def read() -> Listing:
        pixels = _read_array(images)
        classes = class_names(_read_array(labels), names, labels) if labelled else [UNLABELLED] * len(pixels)
        if len(pixels) != len(classes):
            raise InputError(f"{images} has {len(pixels):,} images but {labels} has {len(classes):,} labels")
        return array_listing(pixels, classes, str(images))

    files = [str(images), str(labels)] if labelled else [str(images)]
    return Source(str(images), files, read, labelled, choice=repr(names))


def open_idx(tree: Folder, labels: Labels | None) -> Source:
    """Return the source of a directory's IDX files. Beside a training split, the test split is held out."""
    if labels not in (None, Labels(), Labels("none")):
        raise InputError(f"the IDX files in {tree.root} have their own labels; leave out data.labels and label files")
    files = {match[1]: name for name in tree.chosen if (match := IMAGES.fullmatch(name))}  # by split
    train, *others = sorted(files, key=lambda split: "train" not in split)
    if others and others not in ([re.sub("train(?=.$)", word, train)] for word in ("t10k", "test")):
        raise InputError(f"{tree.root} holds several sets of IDX files ({some(list(files.values()))}); give one's path")
    source, *test = (open_split(tree.root / files[split], labels == Labels()) for split in (train, *others))
    return replace(source, test=test[0] if test else None)
