"""Decode a source once into a file that later runs map. An entry that fails its checksums is built again."""

import hashlib
import json
import os
import shutil
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
from rich import filesize

from bench.spec import digest
from bench.system.console import log, progress_bars
from bench.system.errors import InputError
from bench.system.files import cache_folder, read_checked, write_checked, writing

from .decoding import MixedSizes, decoded_chunks, usual_size
from .depth import Depth
from .images import Sizes
from .samples import Samples, content_keys
from .source import IntegerLabel, Source, check_classes, natural_order, readable

VERSION = 4  # raise it when decoding changes
ALWAYS_CHECKED = 1 << 24  # bytes; a larger file is read through only once something has touched it


class Decoded(NamedTuple):
    samples: Samples
    notes: list[str]  # on anything that was left out
    sizes: Sizes  # the smallest and the largest, by their longer sides
    has_integer_labels: bool


def _status(file: str | Path) -> str:
    """Any write moves a file's ctime, even one that restores its size and mtime."""
    status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files is slow)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _stamp(source: Source) -> str:
    stamp = hashlib.sha256(f"{VERSION} {PIL.__version__}".encode())
    for file in source.files:
        try:
            stamp.update(os.fsencode(f"{file} {_status(file)}\n"))
        except FileNotFoundError:
            raise InputError(f"{file} is a broken link; mend or remove it") from None
    return stamp.hexdigest()[:16]


def _check_space(source: Source, needed: int, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"decoding {source.name} needs {filesize.decimal(needed)} in {folder.parent}, "
            f"which has {filesize.decimal(free)} free; "
            "free some space, lower the size, or set BENCH_CACHE to another disk"
        )


def _build(source: Source, size: int | None, white: float | None, folder: Path, notes: tuple[str, ...] = ()) -> None:
    listing, depth = source.read(), Depth(white)
    count = len(listing.labels)
    if not count:
        raise InputError(f"there are no images in {source.name}")
    classes = sorted(set(listing.labels), key=natural_order)
    check_classes(source.name, len(classes))

    keys: list[np.ndarray] = []
    sizes: Sizes = {}
    checksums = {3: 0, 1: 0}  # of the file for each number of channels that the set may turn out to have
    try:
        with ExitStack() as stack, progress_bars() as bars:
            files = {channels: stack.enter_context((folder / str(channels)).open("wb")) for channels in checksums}
            bar = bars.add_task(f"Decoding {count:,} images", total=count)
            for chunk in decoded_chunks(listing.pictures, size, depth, sizes):
                if not keys:
                    _check_space(source, 4 * count * chunk[0, ..., 0].size, folder)
                if 1 in checksums and not (chunk == chunk[..., :1]).all():  # whatever its files claim
                    del checksums[1]
                for channels, checksum in checksums.items():
                    files[channels].write(content := np.ascontiguousarray(chunk[..., :channels]).data)
                    checksums[channels] = zlib.crc32(content, checksum)
                keys.append(content_keys(chunk))
                bars.advance(bar, len(chunk))
            kept = files[channels := min(checksums)]
            kept.flush()
            os.fsync(kept.fileno())
    except MixedSizes:
        size = usual_size(source.read().pictures, count)
        note = f"the images differ in size, so each is cropped square and resized to {size} px; --size sets another"
        return _build(source, size, white, folder, (note,))
    depth.check(source.name)
    (folder / str(4 - channels)).unlink()

    index = {name: k for k, name in enumerate(classes)}
    write_checked(folder / "keys", np.concatenate(keys).tobytes())
    write_checked(folder / "labels", np.array([index[name] for name in listing.labels], "<i8").tobytes())
    by_side = sorted(sizes, key=lambda size: (max(size), size))
    facts = {
        "sizes": [[*size, readable(sizes[size])] for size in (by_side[0], by_side[-1])],
        "shape": [count, *chunk.shape[1:3], channels],
        "classes": classes,
        "has_integer_labels": all(isinstance(name, IntegerLabel) for name in classes),
        "notes": [readable(note) for note in (*listing.notes, *notes)],
        "checksum": checksums[channels],
        "status": _status(folder / str(channels)),
    }
    return write_checked(folder / "facts", json.dumps(facts).encode())  # last: it marks the entry whole


def _read(folder: Path) -> Decoded | None:
    """None if the entry is missing or damaged."""
    described, labels, keys = (read_checked(folder / name) for name in ("facts", "labels", "keys"))
    if described is None or labels is None or keys is None:
        return None
    facts = json.loads(bytes(described))
    try:
        pixels = np.memmap(path := folder / str(facts["shape"][3]), np.uint8, "r", shape=tuple(facts["shape"]))
        doubted = pixels.nbytes <= ALWAYS_CHECKED or _status(path) != facts["status"]
    except (OSError, ValueError):
        return None
    if doubted and zlib.crc32(pixels.data) != facts["checksum"]:
        return None
    samples = Samples.of(pixels, np.frombuffer(labels, "<i8"), tuple(facts["classes"]), np.frombuffer(keys, "<u8"))
    sizes = {(width, height): where for width, height, where in facts["sizes"]}
    return Decoded(samples, facts["notes"], sizes, facts["has_integer_labels"])


def _built(source: Source, size: int | None, white: float | None, folder: Path) -> Decoded:
    _build(source, size, white, folder)
    if (entry := _read(folder)) is None:
        raise InputError(f"{folder} did not keep what was written to it; set BENCH_CACHE to another disk")
    return entry


def decoded(source: Source, size: int | None, white: float | None = None) -> Decoded:
    """Without a size, pictures keep their own if they share one."""
    name = digest(source.name + source.choice, source.files[:1], size, source.labelled, white)
    source_folder = cache_folder("data") / name
    folder = source_folder / _stamp(source)
    if entry := _read(folder):
        return entry
    with writing(source_folder) as writable:
        if not writable:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spare:  # a mapped file outlives its name
                return _built(source, size, white, Path(spare))
        if entry := _read(folder):  # another process was building it
            return entry
        if folder.exists():
            log(f"The cached copy of {source.name} is damaged, so it is decoded again.")
        shutil.rmtree(source_folder, ignore_errors=True)  # also what the same source held before it changed
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return _built(source, size, white, folder)
        except BaseException:
            shutil.rmtree(source_folder, ignore_errors=True)
            raise
