"""The `.pt` files: named tensors beside a few plain fields. Loading one runs no code from it."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.system.files import write_atomically

from . import encoding
from .records import FORMAT, Damaged

State = dict[str, Tensor]

UNREADABLE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError, ValueError)


def fingerprint(state: State) -> str:
    """Return a hash of the tensors' names and bytes."""
    hasher = hashlib.sha256()
    for key, tensor in sorted(state.items()):
        as_bytes = tensor.cpu().flatten().contiguous().view(torch.uint8)
        hasher.update(key.encode() + as_bytes.numpy().tobytes())
    return hasher.hexdigest()[:16]


def save(path: Path, state: State, **fields: Any) -> None:
    """Write tensors and further fields to a file, atomically."""
    on_cpu = {key: tensor.cpu() for key, tensor in state.items()}
    content = io.BytesIO()
    torch.save({"format": FORMAT, "state": on_cpu, **fields}, content)
    write_atomically(path, content.getbuffer())


def _load_checked(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if archive.testzip():  # torch.load skips the checksums
            raise zipfile.BadZipFile
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


@contextmanager
def loaded(path: Path, whole: bool = True) -> Iterator[dict[str, Any]]:
    """Give a file's fields. Unless `whole`, its tensors are neither read nor checked.

    Raises `Damaged` if the file cannot be loaded, or if the block finds a field missing or of the wrong type.
    """
    try:
        if whole:
            fields = _load_checked(path.read_bytes())  # read apart from loading, so a disk's error stays an OSError
        else:
            fields = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        encoding.check_format(fields, path)
        yield fields
    except UNREADABLE:
        raise Damaged(f"{path} is damaged") from None
