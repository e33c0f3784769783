"""The few files of a pack, and the checksums that tell whether they are whole.

A pack is one folder inside a matrix's. It is named by its content, so copying one packed matrix onto another replaces
nothing, and both are read.
"""

import csv
import gzip
import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.spec import digest
from bench.system.errors import InputError
from bench.system.files import write_atomically

from . import encoding
from .cells import RECORD
from .records import PACK_FORMAT, Damaged

PACK_NAME = re.compile(r"packed-[0-9a-f]{12}")

# Named as a cell's record, so that a release from before packs reads its format number and asks to be upgraded.
MANIFEST = RECORD
PLANS = "plans.jsonl"
CELLS = "cells.jsonl"
SHARED = "shared.jsonl"
CALIBRATION = "calibration.jsonl"
LOSSES = "losses.csv.gz"
CHECKED = (PLANS, CELLS, SHARED, CALIBRATION, LOSSES)
# No number depends on these two, so a user may remove them. A zip has checksums of its own.
PICTURES = "pictures.zip"
CLUSTERS = "clusters.npz"

MALFORMED = (Damaged, ValueError, LookupError, TypeError, AttributeError, RuntimeError, csv.Error)
BADLY_COMPRESSED = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)

Fields = dict[str, Any]


def is_pack(path: Path) -> bool:
    """Return whether a path is a pack's folder, even one that has lost a file."""
    return bool(PACK_NAME.match(path.name)) and any((path / name).is_file() for name in (MANIFEST, CELLS))


def packs_in(matrix_path: Path) -> list[Path]:
    """Return the packs in a matrix's folder. It has several if packed copies were merged."""
    return sorted(path for path in matrix_path.glob("packed-*") if is_pack(path))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a pack if the block cannot read this file of it. Going on without so many cells would change verdicts."""
    remedy = "restore it, or pack the results again"
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing; {remedy}") from None
    except (*MALFORMED, *BADLY_COMPRESSED):
        raise InputError(f"{path} is damaged, or has been edited; {remedy}") from None


def _checksum(name: str, content: bytes) -> str:
    if name.endswith(".jsonl"):
        content = content.replace(b"\r\n", b"\n")  # git may check text out with either
    return hashlib.sha256(content).hexdigest()


def write(matrix_path: Path, files: Mapping[str, bytes]) -> None:
    """Write a pack of these files, which are given by name, into a matrix's folder."""
    checksums = {name: _checksum(name, files[name]) for name in CHECKED}
    pack = matrix_path / f"packed-{digest(checksums)}"
    for name, content in files.items():
        write_atomically(pack / name, content)
    manifest = json.dumps({"format": PACK_FORMAT, "sha256": checksums}, indent=1) + "\n"
    write_atomically(pack / MANIFEST, manifest.encode())


def read_checked(pack: Path) -> dict[str, bytes]:
    """Return by name the files that have checksums, or refuse the pack if one does not match."""
    with reading(pack / MANIFEST):
        manifest = json.loads((pack / MANIFEST).read_bytes())
        if manifest["format"] > PACK_FORMAT:
            raise encoding.from_newer_release(pack / MANIFEST, f"format {manifest['format']}")
        checksums = {name: manifest["sha256"][name] for name in CHECKED}
    files = {}
    for name, checksum in checksums.items():
        with reading(pack / name):
            files[name] = (pack / name).read_bytes()
            if _checksum(name, files[name]) != checksum:
                raise Damaged
    return files


def to_lines(entries: Iterable[Fields]) -> bytes:
    """Return JSON Lines."""
    lines = [json.dumps(entry, ensure_ascii=False, separators=(",", ":")) + "\n" for entry in entries]
    return "".join(lines).encode()


def from_lines(content: bytes) -> list[Fields]:
    """Return the entries of JSON Lines."""
    return [json.loads(line) for line in content.splitlines()]


def to_table(rows: Iterable[Sequence[str]]) -> bytes:
    """Return a compressed CSV file, which does not say when it was made."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return gzip.compress(text.getvalue().encode(), mtime=0)


def from_table(content: bytes) -> Iterator[dict[str, str]]:
    """Return the rows of a compressed CSV file."""
    return csv.DictReader(io.StringIO(gzip.decompress(content).decode()))


def to_zip(members: Mapping[str, bytes]) -> bytes:
    """Return a zip archive, which does not say when it was made."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(members):
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16  # its permissions, for whoever unzips it
            archive.writestr(member, members[name], zipfile.ZIP_DEFLATED)
    return content.getvalue()


def read_zip(path: Path, wanted: re.Pattern[str]) -> dict[str, bytes]:
    """Return the members of an archive whose names are wanted, or none if there is no such file."""
    if not path.exists():
        return {}
    content = io.BytesIO(path.read_bytes())
    with reading(path), zipfile.ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist() if wanted.fullmatch(name)}
