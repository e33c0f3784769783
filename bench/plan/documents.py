"""A user's YAML file -> a tree of dicts, lists and `Scalar`s, within limits on its size."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bench.system.errors import InputError

from .scalars import Scalar

Tree = dict[str, Any]

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 100_000
TAG = "tag:yaml.org,2002:"


class Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, and keeps the spelling of numbers and booleans, which OmegaConf's loses."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"duplicate key {key.value}", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_with_spelling(self, node: yaml.ScalarNode) -> Scalar:
        return Scalar(yaml.SafeLoader.yaml_constructors[node.tag](self, node), node.value)


# YAML 1.1 reads 1e-3 as text, and a name that looks like a date as a date. Hydra's overrides do neither.
Loader.add_implicit_resolver(f"{TAG}float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789")
Loader.add_constructor(f"{TAG}timestamp", lambda loader, node: node.value)
for kind in ("bool", "int", "float"):
    Loader.add_constructor(TAG + kind, Loader.construct_with_spelling)


def _too_large(where: object) -> InputError:
    return InputError(
        f"{where} nests more than {MAX_DEPTH} levels or expands to more than {MAX_VALUES:,} values, which are the "
        "limits; look for an alias that repeats or holds itself"
    )


def _check_size(content: bytes, path: Path) -> None:
    """Count the values from the parser's events, before any alias is expanded."""
    open_nodes: list[tuple[str | None, int]] = []  # each one's anchor, and the count when it began
    sizes: dict[str | None, int] = {}  # by anchor
    count = 0
    for event in yaml.parse(content, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES + 1  # until it closes, an alias of it is endless
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        if count > MAX_VALUES or len(open_nodes) > MAX_DEPTH:
            raise _too_large(path)


def check_depth(value: Any, where: object, depth: int = 0) -> None:
    """Refuse a value that nests too deeply, as aliases and dotted keys can make it."""
    if depth > MAX_DEPTH:
        raise _too_large(where)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            check_depth(item, where, depth + 1)


def read(path: Path) -> dict[Any, Any]:
    """Return the keys and values of a matrix file."""
    if not path.is_file():
        raise InputError(f"there is no matrix file {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than a matrix file may be ({MAX_FILE_BYTES >> 20} MiB)")
    content = path.read_bytes()
    try:
        _check_size(content, path)
        document = yaml.load(content, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        message = f"{path}, line {line}: {error.problem}"
        if "\xa0".encode() in content:
            message += "; retype the file's no-break spaces as plain ones"
        raise InputError(message) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not YAML in UTF-8 ({' '.join(str(error).split())})") from None
    check_depth(document, path)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{path} must hold keys and values, such as `variants: [wgan, cwgan]`, not {document!r:.40}")
    return document


def leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value that is not a dict, with its dotted key."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
