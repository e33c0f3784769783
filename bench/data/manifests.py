"""Labels in a table beside the images. Its column of files is the one whose cells name them."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bench.system.errors import InputError

from .images import IMAGE_SUFFIX
from .source import IntegerLabel, label_column, readable, some
from .splits import check_column, split_of
from .tables import Rows

FILE_COLUMN = re.compile(r"(.*[\s_-])?file[\s_-]?name", re.IGNORECASE)
INDEX_COLUMN = re.compile(r"|index|level_0|Unnamed: [\d.]+|X|\.\.\.1")  # as pandas and R name row numbers
NO_LABEL = re.compile(r"|n/?a|nan|null|<na>|-?inf(inity)?|#n/a|#[a-z/0]+[!?]")  # as R, pandas and spreadsheets write it
TITLE_ROWS = 30


def _text(cell: object) -> str:
    text = readable("" if cell is None else str(cell)).strip()
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0\d", text) and float(text).is_integer():  # as numpy.savetxt writes 1
        return str(int(float(text)))
    whole = re.fullmatch(r"(-?\d+)[.,]0{1,2}", text)  # pandas writes 1.0 once a cell is empty
    return whole[1] if whole else text


def _parts(path: str) -> tuple[str, ...]:
    """Without the ending, or the leading zeros that a spreadsheet drops."""
    *folders, name = IMAGE_SUFFIX.sub("", path).split("/")
    return *folders, name.lstrip("0") if name.isdigit() and name.strip("0") else re.sub("^0+$", "0", name)


class Images:
    """Finds the images of one folder by the names that a table gives them."""

    def __init__(self, root: str, names: list[str]) -> None:
        self.root = posixpath.join(readable(root), "")
        self.by_path = {self.root + readable(name): name for name in names}

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], str | None]:
        """None for a tail that several images have."""
        found: dict[tuple[str, ...], str | None] = {}
        for path, name in self.by_path.items():
            parts = _parts(path)
            for start in range(max(self.root.count("/") - 1, 0), len(parts)):
                found[parts[start:]] = None if parts[start:] in found else name
        return found

    def at_paths(self, paths: list[str]) -> dict[int, str]:
        return {row: self.by_path[path] for row, path in enumerate(paths) if path in self.by_path}

    def by_tails(self, cells: list[str]) -> dict[int, str]:
        """For bare names, and paths from elsewhere. Only the rows that lose the fewest folders count."""
        by_folders_lost: dict[int, dict[int, str]] = defaultdict(dict)
        for row, parts in enumerate(map(_parts, cells)):
            for lost in range(len(parts)):
                name = self._by_tail.get(parts[lost:])
                if name and not (lost and split_of(parts[lost - 1]) and split_of(self.root.split("/")[-2])):
                    by_folders_lost[lost][row] = name  # but test/1.png is never train/1.png
        return by_folders_lost[min(by_folders_lost, default=0)]


class Manifest(NamedTuple):
    where: str
    images: list[str]  # the one that each row names
    columns: dict[str, list[Any]]  # the rest of those rows
    gone: list[str]  # what the other rows name
    faults: list[str]  # which matter only if its labels are used

    def labels(self, column: str) -> dict[str, str]:
        """Return the class of each image that has one."""
        if self.faults:
            raise InputError(f"{self.where} {self.faults[0]}")
        for name, values in self.columns.items():
            if name.lower() == "split" and name != column:
                check_column(self.where, values)
        labels: dict[str, str] = {}
        for name, value in zip(self.images, self.columns[column], strict=True):
            label = self._label(value, name)
            if label and labels.setdefault(name, label) != label:
                raise InputError(f"{self.where} gives {name} two labels, {labels[name]} and {label}; keep one")
        spellings: dict[str, str] = {}
        for label in sorted(set(labels.values())):
            plain = unicodedata.normalize("NFKC", label)
            if len(label) > 1:  # a and A may well be two classes
                plain = plain.lower().rstrip(".")
            if spellings.setdefault(plain, label) != label:
                raise InputError(
                    f"{self.where} has the labels {spellings[plain]} and {label}; spell each class one way"
                )
        return labels

    def _label(self, value: object, name: str) -> str:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        elif isinstance(value, list) and value.count(0) == len(value) - 1 and 1 in value:  # one-hot
            value = value.index(1)
        if isinstance(value, list | dict) or re.fullmatch(r"\[.*,.*\]", str(value)):
            raise InputError(f"{self.where} gives {name} the label {value}; an image needs one class, a number or name")
        text = " ".join(_text(value).split())
        return "" if NO_LABEL.fullmatch(text.lower()) else IntegerLabel(text) if text.isdigit() else text


def _header_row(rows: Rows, images: Images, wanted: str | None) -> int | None:
    """The first row with a known column's name, or else the first of several cells unless it names an image."""
    first = [[_text(cell) for cell in row] for row in rows[:TITLE_ROWS]]
    for is_known in (FILE_COLUMN.fullmatch, lambda cell: cell == wanted or label_column([cell])):
        for number, cells in enumerate(first):
            if len(cells) > 1 and any(map(is_known, cells)):
                return number
    number = next((number for number, cells in enumerate(first) if sum(map(bool, cells)) > 1), 0)
    return None if images.by_tails(first[number]) else number


def manifest_of(rows: Rows, where: str, images: Images, wanted: str | None = None) -> Manifest:
    """Return a sheet's rows by the images that they name. Paths start at the folder of `where`, the table's own."""
    if not any(rows):
        return Manifest(where, [], {}, [], [])
    start = _header_row(rows, images, wanted)
    if start is None:
        header = [""] * max(map(len, rows))
    else:
        header = [_text(cell) for cell in rows[start]]
        rows = [row for row in rows[start + 1 :] if row != rows[start]]
    columns = [[row[k] if k < len(row) else None for row in rows] for k in range(len(header))]

    folder = posixpath.dirname(readable(where))
    cells = [[_text(cell).replace("\\", "/") for cell in column] for column in columns]
    paths = [[posixpath.normpath(posixpath.join(folder, cell)) for cell in column] for column in cells]
    named = [images.at_paths(column) for column in paths]
    is_by_path = any(named)
    if not is_by_path:
        named = [images.by_tails(column) for column in cells]

    counts = [len(set(names.values())) for names in named]
    is_label = [name == wanted or bool(label_column([name])) for name in header]
    is_index = [bool(INDEX_COLUMN.fullmatch(name)) for name in header]

    def rank(k: int) -> tuple[bool, bool, bool, int]:
        """Row numbers match 0.png, 1.png and so on by chance, and may match more images than an ID column does."""
        has_endings = any(IMAGE_SUFFIX.search(cells[k][row]) for row in named[k])
        is_declared = bool(FILE_COLUMN.fullmatch(header[k])) and (bool(named[k]) or not is_by_path)
        return has_endings, is_declared, 2 * counts[k] > max(counts) and not (is_index[k] or is_label[k]), counts[k]

    files = max(range(len(header)), key=rank)
    faults = []
    for k in range(len(header)):
        is_id = counts[k] and len(set(cells[k])) > 0.9 * len(rows) and (rank(k)[2] or is_index[files])
        is_ambiguous = rank(k) == rank(files) or (is_id and rank(k)[:2] == rank(files)[:2])
        if is_ambiguous and named[k] != named[files] and not is_label[k]:
            faults.append(f"has columns {files + 1} and {k + 1}, which both name images; call the right one file_name")
        if header[k] in header[:k] and header[k] and header[k] in (wanted, label_column(header)):
            faults.append(f"has two columns named {header[k]}; keep one")
    for number in named[files]:
        if any(map(_text, rows[number][len(header) :])):
            faults.append(f"has more cells than columns in the row of {cells[files][number]}; quote its text")

    unmatched = [number for number, cell in enumerate(cells[files]) if cell and number not in named[files]]
    gone = [cells[files][number] for number in unmatched if paths[files][number].startswith(images.root)]
    others = {}
    for k, column in enumerate(columns):
        if k != files and (header[k] or (start is None and any(cells[k]))):
            others[header[k] or str(k + 1)] = [column[number] for number in named[files]]
    return Manifest(where, list(named[files].values()), others, gone, faults)


def chosen_column(manifest: Manifest, wanted: str | None) -> str:
    """Return the column that the user names, or the one named like labels, or the only one."""
    names = list(manifest.columns)
    column = wanted or label_column(names) or (names[0] if len(names) == 1 else None)
    if column is None or column not in names:
        raise InputError(
            f"{manifest.where} has no column {wanted or 'label'}, beside its files, only {some(names, 12) or 'those'}; "
            "add it, or give the one with the classes as data.labels or --labels"
        )
    return column
