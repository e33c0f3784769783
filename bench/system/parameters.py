"""The parameters of a user's function, whose annotations may use names that exist only under `TYPE_CHECKING`."""

import inspect
import sys
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, get_type_hints


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    if sys.version_info < (3, 14):
        return inspect.signature(function).parameters
    from annotationlib import Format

    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def resolve_annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Return a parameter's type, or `Any` if it has no annotation or one that cannot be evaluated."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        return get_type_hints(holder, namespace, include_extras=True)[parameter.name]
    except NameError:
        return Any
