"""What every reader returns."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.system.errors import InputError

from .images import FORMATS, Picture

MAX_CLASSES = 1000
MAX_IMAGES = 5_000_000
UNLABELLED = "all"  # the one class of data without labels
LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "class_name", "category", "target")  # the first found
UNREAD_FORMATS = {".mat": "MATLAB", ".mdb": "LMDB", ".lmdb": "LMDB", ".h5": "HDF5", ".hdf5": "HDF5", ".pt": "PyTorch"}
UNREAD_FORMATS |= dict.fromkeys((".pkl", ".pickle"), "Python pickle")


class IntegerLabel(str):
    """A label that was stored as an integer, so it may be a class name or a class index."""


@dataclass(frozen=True)
class Labels:
    """What the user says of the labels. By default, the source's layout tells."""

    by: str | None = None  # none, folders, or the name of a column or array
    file: Path | None = None  # the table that holds them

    def for_held_out(self, file: Path | None) -> "Labels":
        """Held-out images never take the training set's table, whose 1.png is another image."""
        return Labels() if self.file and not file else Labels(self.by, file)


@dataclass(frozen=True)
class Listing:
    pictures: Iterable[Picture]
    labels: Sequence[str]  # each picture's class
    notes: list[str] = field(default_factory=list)  # about anything left out


@dataclass(frozen=True)
class Source:
    name: str
    files: list[str]  # while none of these changes, the decoded copy in the cache is good
    read: Callable[[], Listing]
    labelled: bool  # whether classes were asked for
    test: "Source | None" = None  # held-out images that come with it
    parts: list[str] = field(default_factory=list)  # the subfolders, or the files of arrays, that it joins
    choice: str = ""  # of labels, since each has its own copy in the cache


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Sorts "2" before "10", so that numbered folders and integer labels give the same classes."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))], name


def check_count(where: object, images: int) -> None:
    if images > MAX_IMAGES:
        raise InputError(f"{where} has more than {MAX_IMAGES:,} images, which is the limit")


def check_classes(where: object, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"{where} has {classes:,} classes; the limit is {MAX_CLASSES:,}")


def label_column(columns: Iterable[str]) -> str | None:
    spelled = {re.sub(r"[\s-]+", "_", column.strip().lower()): column for column in columns}
    return next((spelled[name] for name in LABEL_COLUMNS if name in spelled), None)


def readable(name: str) -> str:
    """A file's name as text. Bytes that are not UTF-8 are spelled out, and macOS's decomposed accents are joined."""
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def setting(key: str, value: object) -> str:
    """Return a remedy as a run spells it, and as the other commands do."""
    return f"data.{key}={value} (--{key.replace('_', '-')} {value})"


def not_read(opening: str, paths: list[Path]) -> InputError:
    """Return the error for files in no format that is read."""
    for path in paths:
        if cifar := re.search(r"data_batch_\d+$|cifar-(100?)-python(\.tar\.gz|/train)$", path.as_posix()):
            name = f"cifar{cifar[1] or 10}"
            return InputError(
                f"{path} is in CIFAR's format of Python pickles, and loading a pickle can run code; for the original "
                f"files, unpacked, use data={name} data.path=DIRECTORY (bench data {name} --path DIRECTORY), which "
                "verifies their checksums; save other data as .npz"
            )
    suffixes = dict.fromkeys("".join(path.suffixes[-2 if path.suffix == ".gz" else -1 :]).lower() for path in paths)
    names = [f"{end} ({UNREAD_FORMATS[end]})" if end in UNREAD_FORMATS else end or "no ending" for end in suffixes]
    return InputError(
        f"{opening} {some(names)}, a format that is not read; unpack or convert it to images ({', '.join(FORMATS)}) "
        "in a folder or .zip, to .npz or .npy arrays, or to Parquet with an image column"
    )
