"""Records to JSON and back. Reading tells a damaged file from one that a newer release wrote."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from bench.system.console import log
from bench.system.errors import InputError
from bench.system.files import write_atomically

from .records import FORMAT, Damaged, Stored

S = TypeVar("S", bound=Stored)


def from_newer_release(path: Path, evidence: str) -> InputError:
    """Return the error that refuses a file which has something, the `evidence`, that this release does not know."""
    return InputError(
        f"{path} has {evidence}, so a newer release wrote it; upgrade this one, which reads format {FORMAT}"
    )


def log_left_out(damage: Damaged) -> None:
    """Tell the user that reading goes on without a damaged file."""
    log(f"{damage}, so it is left out; running its matrix again rebuilds it")


def check_format(fields: Any, path: Path) -> None:
    """Refuse a file's content unless it carries a format number that this release reads."""
    version = fields.get("format") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise Damaged(f"{path} is damaged")
    if version > FORMAT:
        raise from_newer_release(path, f"format {version}")


def parse(content: bytes | str, path: Path) -> dict[str, Any]:
    """Return the fields of a JSON text. `path` is only for messages."""
    try:
        fields = json.loads(content)
    except ValueError:
        raise Damaged(f"{path} is damaged") from None
    check_format(fields, path)
    return fields


def validate[S: Stored](fields: Any, kind: type[S], path: Path) -> S:
    """Return the fields as a record of this kind."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise invalid(error, path) from None


def invalid(error: ValidationError, path: Path) -> Exception:
    """Return the error to raise for a file whose fields do not validate."""
    problems = error.errors()
    if all(problem["type"] == "extra_forbidden" for problem in problems):  # damage does not add whole fields
        field = problems[0]["loc"][-1]
        return from_newer_release(path, f"a field '{field}' that is unknown here")
    return Damaged(f"{path} is damaged")


def checked[S: Stored](fields: Any, kind: type[S], path: Path) -> S:
    """Return the fields as a record of this kind, if they are in a format that this release reads."""
    check_format(fields, path)
    return validate(fields, kind, path)


def read[S: Stored](path: Path, kind: type[S]) -> S:
    """Return the record in a file."""
    return validate(parse(path.read_bytes(), path), kind, path)


def _is_nested(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(isinstance(entry, dict | list) for entry in value)


def _as_text(value: Any, level: int, depth: int) -> str:
    if level == depth or not _is_nested(value):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        opening, closing = "{", "}"
        entries = [f"{json.dumps(key)}: {_as_text(entry, level + 1, depth)}" for key, entry in value.items()]
    else:
        opening, closing = "[", "]"
        entries = [_as_text(entry, level + 1, depth) for entry in value]
    indent = " " * level
    lines = ",\n".join(f"{indent} {entry}" for entry in entries)
    return f"{opening}\n{lines}\n{indent}{closing}"


def encode(stored: Stored, depth: int = 2) -> str:
    """Return JSON with a line for each entry down to `depth`, which is short and still fit to diff."""
    return _as_text(stored.model_dump(mode="json"), 0, depth) + "\n"


def write(path: Path, stored: Stored, depth: int = 2) -> None:
    """Write a record to a file, atomically."""
    write_atomically(path, encode(stored, depth).encode())
