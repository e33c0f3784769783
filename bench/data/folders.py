"""The images of a folder or a zip archive, and their classes."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench.system.errors import InputError

from . import arrays, idx, layout, tables
from .images import IMAGE_SUFFIX, is_picture
from .layout import top
from .manifests import Images, Manifest, chosen_column, manifest_of
from .source import UNLABELLED, Labels, Listing, Source, check_classes, label_column, not_read, readable, setting, some
from .splits import split_of
from .trees import Folder

MANIFESTS = ("dataset.json", "metadata.csv", "metadata.jsonl", "metadata.parquet")  # StyleGAN's and Hugging Face's
TABLES_SEEN = 20
MAX_TABLE_BYTES = 1 << 28  # of one that nobody has asked for

Classes = tuple[list[str], list[str]]  # each image's, and notes


def _is_image(tree: Folder, name: str) -> bool:
    if IMAGE_SUFFIX.search(name):
        return True
    try:
        with tree.open(name) as file:
            return is_picture(file)
    except OSError:
        return False


def _by_folder(tree: Folder, images: list[str]) -> Classes:
    tops = list(map(top, images))
    if not any(tops):
        return [UNLABELLED] * len(images), []
    check_classes(tree.root, len(tree.subfolders))
    if loose := [f"{tree.root}/{name}" for name in images if "/" not in name]:
        raise InputError(
            f"images without a class: {some(loose)}; move each into a folder named after its class, "
            f"leave them out with the path '{tree.root}/*/*', or give {setting('labels', 'none')}"
        )
    empty = [str(tree.root / name) for name in sorted(set(tree.subfolders) - set(tops))]
    if empty and not tree.pattern:
        raise InputError(f"no images in class folder {some(empty)}; add some, or leave it out with '{tree.root}/*'")
    names = {folder: readable(folder) for folder in set(tops)}
    notes = [f"the name of class {name} is not UTF-8" for name in names.values() if "\\x" in name]
    if len(names) == 1 and all(name.count("/") > 1 for name in images):
        notes.append(f"the one class has subfolders; if those are the classes, use {tree.root / tops[0]}")
    return [names[folder] for folder in tops], notes


def _by_manifests(used: list[tuple[Manifest, str]], images: list[str]) -> Classes:
    """`used` has each manifest with its column of labels."""
    labels: dict[str, str] = {}
    where = some([manifest.where for manifest, _ in used])
    gone = [name for manifest, _ in used for name in manifest.gone]
    for manifest, column in used:
        for name, label in manifest.labels(column).items():
            if labels.setdefault(name, label) != label:
                raise InputError(f"{where} give {name} different labels; keep one of them")
    if not labels and not gone:
        return [UNLABELLED] * len(images), [f"{where} labels no image"]
    if missing := [name for name in images if name not in labels]:
        stray = f" (it lists {gone[0]}, which is not there)" if gone else ""
        raise InputError(f"{where} gives no label for {some(missing)}{stray}; label or remove them")
    notes = [f"{len(gone):,} listed images are not there, or not chosen: {some(gone)}"] if gone else []
    return [labels[name] for name in images], notes


def _manifest(content: bytes, path: Path, images: Images, column: str | None, errors: str = "strict") -> Manifest:
    """Of a workbook's sheets, the one that names the most images."""
    where = os.path.normpath(path.absolute())
    sheets = [manifest_of(rows, where, images, column) for rows in tables.read_sheets(content, where, errors)]
    return max(sheets, key=lambda manifest: len(manifest.images))


def _declared(tree: Folder) -> list[str]:
    """Return the manifests with a standard name. One may serve all the splits beside it."""
    holding = {""} | set(map(top, tree.chosen))
    names = [name for name in tree.names if name.rpartition("/")[2].lower() in MANIFESTS and top(name) in holding]
    if not names and split_of(tree.root.name):
        return [name for name in tree.beside() if name.removeprefix("../") in MANIFESTS]
    return names


def _other_tables(tree: Folder, images: Images, is_flat: bool) -> Iterator[Manifest]:
    """Yield the tables in a folder, or beside one without classes, that turn out to list its images."""
    stems = {posixpath.splitext(name)[0] for name in images.by_path.values()}
    names = [name for name in [*tree.names, *(tree.beside() if is_flat else ())] if tables.SUFFIX.search(name)]
    names = [name for name in names if posixpath.splitext(name)[0] not in stems]  # those describe one image each
    for name in sorted(names, key=lambda name: name.count("/"))[:TABLES_SEEN]:
        with suppress(InputError, OSError):  # nobody has said that it is a table of images
            if tree.size(name) <= MAX_TABLE_BYTES:
                manifest = _manifest(tree.read(name), tree.root / name, images, None, errors="replace")
                if len(set(manifest.images)) >= (0.9 if name.startswith("../") else 0.25) * len(stems):
                    yield manifest


def _classes(tree: Folder, names: list[str], labels: Labels) -> Classes:
    if labels.by == "folders":
        return _by_folder(tree, names)
    if not (labels.by == "none" and tree.pattern):
        layout.check_splits(tree, names)
    if labels.by == "none":
        return [UNLABELLED] * len(names), []
    images = Images(os.path.normpath(tree.root.absolute()), names)
    if labels.file:
        name = os.path.relpath(labels.file, tree.root)
        is_packed = tree.file and name in (*tree.names, *tree.beside())
        content = tree.read(name) if is_packed else labels.file.read_bytes()
        manifest = _manifest(content, labels.file, images, labels.by)
        if not manifest.images:
            raise InputError(f"no column of {labels.file} names images of {tree.root}, such as {names[0]}")
        column = chosen_column(manifest, labels.by)
        if not manifest.labels(column):
            raise InputError(f"the column {column} of {labels.file} is empty; fill it in, or choose another")
        return _by_manifests([(manifest, column)], names)

    declared = [_manifest(tree.read(name), tree.root / name, images, labels.by) for name in _declared(tree)]
    for manifest in declared:  # StyleGAN's may say that there are no labels, and one for all splits may skip this one
        is_inside = manifest.where.startswith(images.root)
        if is_inside and not (manifest.images or manifest.gone or manifest.where.lower().endswith(".json")):
            raise InputError(f"{manifest.where} lists no images; fill it in, or remove it")
    used = [manifest for manifest in declared if (labels.by or label_column(manifest.columns)) in manifest.columns]
    if used:
        return _by_manifests([(manifest, chosen_column(manifest, labels.by)) for manifest in used], names)
    is_flat = len(set(map(top, names))) == 1
    listing = [manifest for manifest in declared if manifest.images] or list(_other_tables(tree, images, is_flat))
    if labels.by and len(listing) == 1:
        return _by_manifests([(listing[0], chosen_column(listing[0], labels.by))], names)
    if labels.by:
        raise InputError(
            f"the labels '{labels.by}' are not none, folders, or a column of a table in {tree.root}; "
            "give the table as data.label_file or --label-file"
        )
    for manifest in listing:
        layout.check_table(manifest, any_column=is_flat or manifest in declared)
    layout.check_shards(tree, names)
    classes, notes = _by_folder(tree, names)
    return classes, [*(f"found no labels in {manifest.where}" for manifest in declared), *notes]


def _listing(tree: Folder, labels: Labels | None) -> Listing:
    images = [name for name in tree.chosen if _is_image(tree, name)]
    others = sorted(set(tree.chosen) - {*images, *_declared(tree)})
    if not tree.pattern:
        arrays.check_beside(tree, [name for name in others if arrays.SUFFIX.search(name)], len(images))
        layout.check_twins(tree, images)
    classes, notes = _classes(tree, images, labels) if labels else ([UNLABELLED] * len(images), [])
    if labels and labels.file:
        others = [name for name in others if (tree.root / name).absolute() != labels.file]
    if others:
        notes.append(f"left out files that are not images: {some(others)}")
    return Listing(map(tree.picture, images), classes, notes)


def _shard_listing(tree: Folder, names: list[str], labels: Labels | None) -> Listing:
    """Arrays that bring no labels have those of their subfolders, as image files do."""
    listing, counts = arrays.shard_listing(tree, names, labels)
    if labels and set(listing.labels) == {UNLABELLED}:
        classes, notes = _classes(tree, list(counts), labels)
        repeated = [name for name, count in zip(classes, counts.values(), strict=True) for _ in range(count)]
        return replace(listing, labels=repeated, notes=listing.notes + notes)
    return listing


def folder(tree: Folder, labels: Labels | None) -> Source:
    """Return the source of a tree's image files or, if it has none, of its arrays. Without `labels`, none are read."""
    name, files = str(tree.root / (tree.pattern or "")), tree.files([*tree.chosen, *_declared(tree)])
    if any(map(IMAGE_SUFFIX.search, tree.chosen)) or any(_is_image(tree, name) for name in tree.chosen):
        parts = sorted({top(name) for name in tree.chosen if IMAGE_SUFFIX.search(name)} - {""})
        if labels and labels.by not in (None, "none", "folders"):  # the column may be in any table
            files += tree.files([name for name in [*tree.names, *tree.beside()] if tables.SUFFIX.search(name)])
        return Source(name, files, lambda: _listing(tree, labels), labels is not None, parts=parts)
    if shards := [name for name in tree.chosen if arrays.SUFFIX.search(name)]:
        if tree.file:
            raise InputError(f"{tree.file} holds NumPy files, which are not read from an archive; unpack it")
        return Source(name, files, lambda: _shard_listing(tree, shards, labels), labels is not None, parts=shards)
    if not tree.chosen:
        raise InputError(f"no file matches {name}" if tree.pattern else f"there are no images in {name}")
    if not tree.file and any(map(idx.IMAGES.fullmatch, tree.chosen)):
        return idx.open_idx(tree, labels)
    by_size = sorted(tree.chosen, key=tree.size, reverse=True)
    if by_size[0].lower().endswith(".parquet"):
        raise InputError(f"{name} holds Parquet; give the path '{tree.root}/**/*.parquet', in a run with data=parquet")
    raise not_read(f"there are no images in {name}, only", [tree.root / name for name in by_size])
