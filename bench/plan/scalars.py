"""Numbers and booleans, read as they were meant. The key decides: 1.10 is a number as a rate, but text as a class."""

import re
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel

from bench.spec import Matrix

OCTAL_OR_SEXAGESIMAL = re.compile(r"[-+]?0[\d_]+|.*:.*")  # YAML 1.1 reads 010 as 8, and 1:30 as 90
TEXT_OUTSIDE_THE_MATRIX = re.compile(r"extends|(data|train)(\.use)?|variant\..+\.builder")


@dataclass(frozen=True)
class Scalar:
    """What a parser made of a word, and the word itself."""

    value: bool | int | float
    text: str

    def __repr__(self) -> str:
        return self.text


def _types_in(annotation: Any) -> set[type]:
    types = {annotation} if isinstance(annotation, type) else set()
    for argument in get_args(annotation):
        types |= _types_in(argument)
    return types


def _takes_text(key: str) -> bool:
    """Return whether a dotted key's values can only be text."""
    key = key.removeprefix("tune.").removeprefix("sweep.")
    if TEXT_OUTSIDE_THE_MATRIX.fullmatch(key):
        return True
    annotation: Any = Matrix
    for part in key.split("."):
        if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
            break  # the rest are the keys of a dict
        if part not in annotation.model_fields:
            return False
        annotation = annotation.model_fields[part].annotation
    types = _types_in(annotation)
    return str in types and not types & {bool, int, float, Any}


def _meant(value: Any, key: str, takes_text: bool) -> Any:
    if isinstance(value, dict):
        return {str(name): as_meant(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [_meant(item, key, takes_text) for item in value]
    if not isinstance(value, Scalar):
        return value
    if OCTAL_OR_SEXAGESIMAL.fullmatch(value.text):
        return value.text  # validation reads 010 as ten where it wants a number, and refuses 1:30
    # A number that prints as it was typed stays one, since a swept value is part of an experiment's hash.
    if takes_text and (isinstance(value.value, bool) or str(value.value) != value.text):
        return value.text
    return value.value


def as_meant(value: Any, key: str = "") -> Any:
    """Return the value of a dotted key with each `Scalar` replaced, and with text for its own keys."""
    return _meant(value, key, _takes_text(key))


def as_parsed(value: Any) -> Any:
    """Return the value as YAML 1.1 reads it. Stored plans know a file by a hash of that."""
    if isinstance(value, dict):
        return {str(as_parsed(name)): as_parsed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [as_parsed(item) for item in value]
    return value.value if isinstance(value, Scalar) else value
