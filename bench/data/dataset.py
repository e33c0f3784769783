"""From the `data` section of a matrix to a training set and its held-out images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.spec import MIN_SAMPLES, Data, DataFacts
from bench.spec.data import Split
from bench.system.errors import InputError, unknown

from . import arrays, folders, idx, toy
from .cache import decoded
from .images import IMAGE_SUFFIX
from .named import NAMED, digits
from .samples import Samples
from .source import Labels, Source, natural_order, not_read, readable, setting, some
from .trees import Archive, Folder, split_pattern

EMBEDDED = ("digits", *toy.SUPPORTS)
ON_DISK = ("folder", "npz", "parquet")
NOT_DOWNLOADED = "not downloaded"  # in place of a fingerprint
SOURCES = (*EMBEDDED, *NAMED, *ON_DISK)


@dataclass(frozen=True)
class Dataset:
    train: Samples
    held_out: Samples | None  # it may lack the labels that its files have; see `labelled_held_out`
    facts: DataFacts
    notes: list[str]


def kind_of(path: Path) -> str:
    if arrays.SUFFIX.search(split_pattern(path)[0].name):
        return "npz"
    if path.suffix.lower() == ".parquet":
        return "parquet"
    if shards := [*path.glob("*.parquet"), *path.glob("data/*.parquet")]:
        from .parquet import holds_images  # Arrow is slow to import

        return "parquet" if any(map(holds_images, shards)) else "folder"
    return "folder"


def _opened(path: Path, labels: Labels | None, kind: str) -> Source:
    if kind == "parquet":
        from .parquet import parquet

        if labels and labels.file:
            raise InputError(f"{path} is Parquet, whose labels are one of its own columns, so takes no file of labels")
        column = labels.by if labels else "none"
        return parquet(path, column != "none", column=column)
    root, pattern = split_pattern(path)
    if not root.is_file():
        return folders.folder(Folder(root, pattern), labels)
    if root.suffix.lower() == ".zip":
        return folders.folder(Archive(root, pattern), labels)
    if idx.IMAGES.fullmatch(root.name):
        return idx.open_idx(Folder(root.parent, root.name), labels)
    if IMAGE_SUFFIX.search(root.name):
        raise InputError(f"{root} is one image; give a folder that has a file for each")
    if arrays.SUFFIX.search(root.name) or (kind == "npz" and not root.suffix):
        return arrays.npz(root, pattern, labels)
    raise not_read(f"{root} is a file with", [root])


def open_source(path: Path, labels: Labels | None = None, kind: str | None = None) -> Source:
    """Return the images at a path, which may end in a pattern. Without `labels`, they are one class."""
    if labels and labels.file and labels.by in ("none", "folders"):
        raise InputError(f"the labels cannot be both {labels.by} and in {labels.file}; leave out one of the two")
    if labels and labels.file and not split_pattern(labels.file)[0].is_file():  # it may be in an archive
        raise InputError(f"there is no file of labels {labels.file}")
    source = _opened(path, labels, kind or kind_of(path))
    if labels is None or labels == Labels():
        return source
    files = [*source.files, str(split_pattern(labels.file)[0])] if labels.file else source.files
    test = source.test and replace(source.test, choice=repr(labels))
    return replace(source, files=files, choice=repr(labels), test=test)


def _labels(spec: Data) -> Labels:
    return Labels(spec.labels, Path(spec.label_file) if spec.label_file else None)


def _test_source(spec: Data, labelled: bool) -> Source:
    assert spec.test_path
    labels = _labels(spec).for_held_out(Path(spec.test_label_file) if spec.test_label_file else None)
    test = open_source(Path(spec.test_path), labels if labelled else None)
    return test.test or test


def check_labels(samples: Samples, where: str, can_select: bool = True) -> None:
    """Refuse a negative label, and a class whose images are copies of other classes' images."""
    is_repeat = samples.keys[1:] == samples.keys[:-1]  # samples are sorted by key, and then by label
    is_copy = np.isin(samples.keys, samples.keys[1:][is_repeat & (samples.labels[1:] != samples.labels[:-1])])
    copies = np.bincount(samples.labels, is_copy, len(samples.classes))
    copies[copies <= 0.9 * samples.counts] = 0
    if invalid := [name for name in samples.classes if re.fullmatch(r"-\d+", name)]:
        cause = f"some images have the label {invalid[0]}, which usually marks them as unlabelled"
    elif copies.max() > 1:
        invalid = [samples.classes[copies.argmax()]]
        cause = f"the class {invalid[0]} repeats images of other classes, as when an archive is unpacked into itself"
    else:
        return
    valid = ",".join(name for name in samples.classes if name not in invalid)
    choices = (
        f", exclude them with {setting('classes', f'[{valid}]')}, add {invalid[0]} to that list to keep it as a class, "
        f"or ignore all labels with {setting('labels', 'none')}"
    )
    raise InputError(f"in {where}, {cause}; remove or relabel those images{choices if can_select else ''}")


def read(spec: Data, validate_labels: bool = True) -> tuple[Samples, Source | None, list[str]]:
    """All samples that come with classes, and the source's own test set if it has one."""
    path = Path(spec.path) if spec.path else None
    if spec.source in EMBEDDED and path:
        raise InputError(f"data={spec.source} takes no data.path; add data=folder, data=npz or data=parquet")
    if spec.source in (*EMBEDDED, *NAMED) and (spec.labels or spec.label_file):
        raise InputError(f"data={spec.source} has its own labels, so takes no data.labels or data.label_file")
    if spec.test_label_file and not spec.test_path:
        raise InputError("data.test_label_file labels the images of data.test_path, so give that too")
    if spec.source in toy.SUPPORTS:
        if spec.classes:
            raise InputError(f"data={spec.source} takes no data.classes, since its support is that of all components")
        return toy.toy(spec.source), None, []
    if spec.source == "digits":
        source = digits()
    elif spec.source in NAMED:
        source = replace(NAMED[spec.source].source(path, True), test=NAMED[spec.source].source(path, False))
    elif spec.source not in ON_DISK:
        raise unknown("data.source", spec.source, SOURCES)
    elif path is None:
        raise InputError(f"data={spec.source} needs data.path")
    else:
        source = open_source(path, _labels(spec), spec.source)
    test = _test_source(spec, labelled=spec.classes is not None) if spec.test_path else source.test
    samples, notes, *_ = decoded(source, spec.size, spec.white_level)
    if validate_labels and not spec.classes:
        check_labels(samples, source.name)
    return samples, test, notes


def _named_part(path: Path) -> str:
    return path.name if path.suffix.lower() == ".parquet" else split_pattern(path)[0].name


def _name(spec: Data) -> str:
    if spec.source in NAMED:
        return spec.name or NAMED[spec.source].title
    return spec.name or (readable(_named_part(Path(spec.path))) if spec.path else spec.source)


def chosen_classes(typed: Sequence[str], classes: Sequence[str]) -> list[str]:
    """In the order of `classes`. A bare 7, which may have been typed 007, finds the class 007."""
    chosen = set()
    for name in map(readable, typed):
        padded = [known for known in classes if name.isdigit() and known.lstrip("0") == name.lstrip("0")]
        if name not in classes and len(padded) != 1:
            raise unknown("class in data.classes", name, classes)
        chosen.add(name if name in classes else padded[0])
    return [name for name in classes if name in chosen]


def held_out_of(test: Source, spec: Data, chosen: Sequence[str] | None) -> tuple[Samples, list[str]]:
    try:
        samples, notes, *_ = decoded(test, spec.size, spec.white_level)
    except InputError as error:  # the reader's remedies are in the training set's keys
        raise InputError(str(error).replace("data.label_file", "data.test_label_file")) from None
    if chosen is None:
        return samples, notes
    if lacking := [name for name in chosen if name not in samples.classes]:
        raise InputError(
            f"data.classes needs the same labels on the held-out images, but {test.name} has no class "
            f"{some(lacking)}, only {some(samples.classes)}; label them alike, "
            "give their table as data.test_label_file, or hold out a share with no test set"
        )
    return samples.of_classes(chosen), notes


def _split_sizes(counts: np.ndarray, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Return how many images of each class train, and how many are held out."""
    if split.per_class:
        counts = counts.clip(max=split.per_class)
    held_out = (counts * split.holdout).astype(int)
    return counts - held_out, held_out


def _ranks_between(pool: Samples, start: np.ndarray, end: np.ndarray) -> Samples:
    """Return the images of each class k from the `start[k]`-th up to, but without, the `end[k]`-th."""
    rank = pool.rank_in_class()
    return pool.subset((start[pool.labels] <= rank) & (rank < end[pool.labels]))


def _split(pool: Samples, spec: Data) -> tuple[Samples, Samples, Samples]:
    """Return the training set, the images set aside, and those of them that have no copy among the training images.

    Each class starts with the images that are set aside. A smaller point of a sweep sets aside what the largest does,
    and trains on the end of the largest's training set, so the sets are nested and none has a held-out image.
    """
    split = Split(per_class=spec.per_class, holdout=spec.holdout)
    train_counts, _ = _split_sizes(pool.counts, split)
    largest_counts, aside_counts = _split_sizes(pool.counts, spec.nested_in or split)
    end = aside_counts + largest_counts
    set_aside = _ranks_between(pool, np.zeros_like(end), aside_counts)
    largest = _ranks_between(pool, aside_counts, end)
    train = _ranks_between(pool, end - train_counts, end)
    return train, set_aside, set_aside.without(largest)


def load(spec: Data, validate_labels: bool = False) -> Dataset:
    """Return the data set. `validate_labels` is off by default, so that a stored plan's data always loads."""
    pool, test, notes = read(spec, validate_labels)
    chosen = chosen_classes(spec.classes, pool.classes) if spec.classes else None
    if chosen:
        pool = pool.of_classes(chosen)
    if test is None:
        train, offered, held_out = _split(pool, spec)
    else:
        train = pool.subset(pool.rank_in_class() < spec.per_class) if spec.per_class else pool
        offered, test_notes = held_out_of(test, spec, chosen)
        notes = notes + test_notes
        held_out = offered.without(pool)  # not just `train`, so that one held-out set serves every data.per_class
        if train.shape != held_out.shape:
            train, held_out = train.in_colour(), held_out.in_colour()
    if overlap := len(offered) - len(held_out):
        notes = [*notes, f"{overlap:,} of {len(offered):,} held-out images are also in training, so are not held out"]
    enough = len(held_out) >= MIN_SAMPLES
    facts = DataFacts(
        name=_name(spec),
        classes=train.classes,
        counts=tuple(train.counts.tolist()),
        shape=train.shape,
        fingerprint=train.fingerprint,
        held_out=held_out.content if enough else None,
    )
    return Dataset(train, held_out if enough else None, facts, notes)


def labelled_held_out(spec: Data, held_out: Samples) -> Samples:
    """Return the same held-out samples with their labels, if they have any.

    `load` reads a `test_path` without them, since only a classifier's accuracy and one control need them.
    """
    if not spec.test_path or spec.classes:
        return held_out
    try:
        labelled = decoded(_test_source(spec, labelled=True), spec.size, spec.white_level).samples
    except InputError:  # its layout gives no classes
        if spec.test_label_file:
            raise
        return held_out
    labelled = labelled.subset(np.isin(labelled.keys, held_out.keys))
    if len(labelled) != len(held_out):
        return held_out
    return replace(held_out, labels=labelled.labels, classes=labelled.classes)


def facts_without_download(spec: Data) -> DataFacts:
    if spec.source not in NAMED or spec.path:
        return load(spec, validate_labels=True).facts
    named = NAMED[spec.source]
    count = named.images // named.classes
    # CIFAR-100's names come with its files, so any pass until then.
    classes = sorted(named.names or spec.classes or map(str, range(named.classes)), key=natural_order)
    classes = chosen_classes(spec.classes or classes, classes)
    return DataFacts(
        name=_name(spec),
        classes=tuple(classes),
        counts=(min(count, spec.per_class or count),) * len(classes),
        shape=(named.channels, spec.size, spec.size),
        fingerprint=NOT_DOWNLOADED,
        held_out=None,
    )
