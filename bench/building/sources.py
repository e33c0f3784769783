"""A plug-in's source: whether the user trusts it, running it, and hashing it."""

import ast
import hashlib
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from bench.spec import digest
from bench.system.errors import InputError
from bench.system.files import cache_folder, write_atomically

from . import imports


class Helpers(NamedTuple):
    """The sources of the user's files that a plug-in imports."""

    beside: list[bytes]  # those found by way of its own folder
    elsewhere: list[bytes]


def check_trust(path: Path, source: bytes, trust: bool) -> None:
    """Refuse a file unless the user trusts it now or has done before, with this content and in this place."""
    name = hashlib.sha256(os.fsencode(path.resolve()) + b"\0" + source).hexdigest()
    with suppress(OSError):  # without a usable cache, only `trust` counts
        marker = cache_folder("trusted") / name
        if trust and not marker.exists():
            write_atomically(marker, b"")
        trust = marker.exists()
    if not trust:
        raise InputError(
            f"these results name the plug-in {path}, which you have not run, or which has changed since; "
            "read it, and then pass --trust-plugins (trust_plugins=True in Python)"
        )


def _modules_in(folder: Path) -> dict[str, Path]:
    """Return the file of each loaded module that was found by way of this folder, by the module's name.

    A virtual environment inside the folder does not count, since its files' paths do not follow from their names.
    """
    files = {}
    for name, file in imports.loaded_files().items():
        if file.startswith(str(folder / name.partition(".")[0])):
            files[name] = Path(file)
    return files


def _run(path: Path, source: bytes) -> None:
    module = ModuleType(f"bench_plugin_{digest(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    dont_write_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # bytecode can outlive a quick edit
    sys.path.insert(0, str(path.parent))
    try:
        with redirect_stdout(sys.stderr), imports.resolving_lazy_imports():
            exec(compile(source, path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = dont_write_bytecode


def execute(path: Path, source: bytes) -> Helpers:
    """Run a plug-in's source, and return the sources of the user's files that it imports."""
    for name in _modules_in(path.parent):  # a notebook may hold an older copy
        del sys.modules[name]
    with imports.recording(path) as imported:
        _run(path, source)
        beside = [file for _, file in sorted(_modules_in(path.parent).items())]
    elsewhere = {module.file.resolve() for module in imported} - {file.resolve() for file in beside}
    # The order does not depend on the folders, so that moving them keeps the hash.
    named_sources = sorted((file.name, _with_plain_line_ends(file.read_bytes())) for file in elsewhere)
    return Helpers([file.read_bytes() for file in beside], [content for _, content in named_sources])


def without_functions(source: bytes, functions: set[str]) -> bytes:
    """Return a source less these top-level functions and its imports from `bench.plugin`.

    A function stays if the source refers to it by name, since what is left may then call it.
    """
    module = ast.parse(source)
    lines = source.splitlines(keepends=True)
    referred_to = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    removable = functions - referred_to
    for node in reversed(module.body):  # from the end, so that the line numbers still to come stay right
        if isinstance(node, ast.ImportFrom) and node.module == "bench.plugin":
            del lines[node.lineno - 1 : node.end_lineno]
        elif isinstance(node, ast.FunctionDef) and node.name in removable:
            start = (node.decorator_list[0].lineno if node.decorator_list else node.lineno) - 1
            while start > 0 and not lines[start - 1].strip():  # the blank lines above it go too
                start -= 1
            del lines[start : node.end_lineno]
    return b"".join(lines)


def _with_plain_line_ends(source: bytes) -> bytes:
    return source.replace(b"\r\n", b"\n")


def hash_of(sources: list[bytes]) -> str:
    """Return one hash of these sources, whichever line endings they have."""
    return digest([_with_plain_line_ends(source).hex() for source in sources])
