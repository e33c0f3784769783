"""Plain values -> a validated description, or the first problem with them in one line."""

from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from bench.system.errors import InputError, unknown

M = TypeVar("M", bound=BaseModel)


def _unknown_key(path: list[str], model: type[BaseModel], prefix: str) -> InputError:
    *sections, key = path
    for section in sections:
        annotation: Any = model.model_fields[section].annotation
        model = (get_args(annotation) or [annotation])[0]
        prefix += f"{section}."
    return unknown("key", key, model.model_fields, prefix)


def _explain(error: ValidationError, model: type[BaseModel], prefix: str) -> InputError:
    """Return the first problem, preferring a misspelt key, which often causes the others."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = [part for part in problem["loc"] if isinstance(part, str)]
    if problem["type"] == "extra_forbidden":
        return _unknown_key(path, model, prefix)
    # After these keys, the path names the branches of a union.
    if path[:1] == ["variant"]:
        path = path[:2]
    if "decay_steps" in path:
        path = path[: path.index("decay_steps") + 1]
    key = (prefix + ".".join(path)).rstrip(".")
    if problem["type"] == "missing":
        return InputError(f"{key} must be given")
    if problem["type"] == "value_error":
        return InputError(f"{key or 'matrix'}: {problem['msg'].removeprefix('Value error, ')}")
    return InputError(f"{key}: {problem['msg'].replace('Input should', 'must')}, not {problem['input']!r}")


def _check_booleans(given: Any, accepted: Any, key: str) -> None:
    """Refuse a boolean where a number is due. Pydantic would take `steps: yes` for one step."""
    if isinstance(given, bool) and not isinstance(accepted, bool):
        raise InputError(f"{key.rstrip('.')}: must be a number, not yes, no, true or false")
    if isinstance(given, dict) and isinstance(accepted, BaseModel):
        for name, item in given.items():
            _check_booleans(item, getattr(accepted, name), f"{key}{name}.")
    if isinstance(given, list) and isinstance(accepted, tuple | list):
        for item, accepted_item in zip(given, accepted, strict=False):
            _check_booleans(item, accepted_item, key)


def validated[M: BaseModel](model: type[M], values: dict[str, Any], prefix: str = "") -> M:
    """Return the values as a `model`. In a message, `prefix` goes before each key."""
    try:
        accepted = model.model_validate(values)
    except ValidationError as error:
        raise _explain(error, model, prefix) from None
    _check_booleans(values, accepted, prefix)
    return accepted
