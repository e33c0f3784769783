"""OmegaConf's references and resolvers, such as `${train.lr}` and `${oc.env:HOME}`, within limits.

OmegaConf evaluates a reference afresh each time that it is met, so a few lines can ask it for billions of values. Here
it evaluates one at a time, while all that are still to come are hidden from it, and each result is measured and kept.
"""

import re
from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from omegaconf import MISSING, OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from bench.system.errors import InputError

from .documents import MAX_VALUES, Tree

Place = tuple[str | int, ...]  # the keys and indices that lead to a value

MAX_REFERENCES = 1000
MAX_ATTEMPTS = 3 * MAX_REFERENCES
MAX_EXPANSION = 10_000  # values, where a hundred characters of text count as one
NOT_YET = "not_yet_resolved"  # no resolver has this name, so whatever leads to a call of it fails


class TooLarge(InputError):
    def __init__(self, place: Place) -> None:
        super().__init__(
            f"{_key(place)} passes the limit of {MAX_REFERENCES:,} references, or of {MAX_EXPANSION:,} values that "
            "they expand to; look for references that repeat each other"
        )


def _key(place: Place) -> str:
    return ".".join(part for part in place if isinstance(part, str))


def _texts(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, (*place, index))


def _parent(root: Any, place: Place) -> Any:
    for part in place[:-1]:
        root = root[part]
    return root


def _size(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return 1 + sum(map(_size, value))
    return 1 + len(value) // 100 if isinstance(value, str) else 1


def escaped(value: Any) -> Any:
    """Return the value written so that OmegaConf takes its text as it is."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    if isinstance(value, str) and "${" in value:
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def explain(key: str, error: Exception) -> InputError:
    """Return one line for an error that OmegaConf raised about a key's value."""
    if isinstance(error, GrammarParseError | RecursionError):
        return InputError(f"{key} has a ${{ that starts no valid reference; write \\${{ for those very characters")
    cause = str(error).partition("\n")[0]
    missing_key = re.search(r"Interpolation key '(.*)' not found", cause)
    if missing_key:
        return InputError(f"{key} refers to ${{{missing_key[1]}}}, but there is no such key")
    if re.search("Recursive interpolation|Interpolation to parent node", cause):
        return _circular(key)
    return InputError(f"{key}: {cause.rpartition('while resolving interpolation: ')[2]:.200}")


def _circular(key: str) -> InputError:
    return InputError(f"{key} leads to a reference that holds itself, and so would expand without limit")


def _evaluate(config: Any, place: Place, text: str) -> Any:
    """Return the plain value of a text at its place in the config, and leave that place hidden."""
    parent, key = _parent(config, place), place[-1]
    try:
        parent[key] = text
        value = parent[key]
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
    finally:
        parent[key] = f"${{{NOT_YET}:}}"


def _values(tree: Tree, references: dict[Place, str]) -> dict[Place, Any]:
    """Return the value of each reference."""
    hidden = deepcopy(tree)
    for place in references:
        _parent(hidden, place)[place[-1]] = f"${{{NOT_YET}:}}"
    config = OmegaConf.create(hidden)

    values: dict[Place, Any] = {}
    waiting = deque(references)
    size, expansion, failures_in_a_row = _size(tree), 0, 0
    for _ in range(MAX_ATTEMPTS):
        place = waiting.popleft()
        # One text is built before it can be measured, and each of its references might give the whole tree.
        if references[place].count("${") * (size + expansion) > 10 * MAX_VALUES:
            raise TooLarge(place)
        try:
            value = _evaluate(config, place, references[place])
        except (OmegaConfBaseException, RecursionError) as error:
            if NOT_YET not in str(error):
                raise explain(_key(place), error) from None
            waiting.append(place)
            failures_in_a_row += 1
            if failures_in_a_row > len(waiting):
                raise _circular(_key(place)) from None
            continue
        failures_in_a_row = 0
        expansion += _size(value)
        if expansion > MAX_EXPANSION:
            raise TooLarge(place)
        values[place] = value
        _parent(config, place)[place[-1]] = escaped(value)
        if not waiting:
            return values
    raise TooLarge(waiting[0])


class Resolver:
    """Resolves trees that mostly agree, as a sweep's points do, asking OmegaConf only when the answer may differ."""

    def __init__(self) -> None:
        self.last_reachable = ""
        self.last_values: dict[Place, Any] = {}

    def resolved(self, tree: Tree) -> Tree:
        """Return a copy of the tree with each reference replaced by its value."""
        references = {}
        count = 0
        for place, text in _texts(tree):
            if text == MISSING:
                raise InputError(f"{_key(place)} must be given")
            if "${" in text:
                references[place] = text
                count += text.count("${")
            if count > MAX_REFERENCES:
                raise TooLarge(place)
        tree = deepcopy(tree)
        if not references:
            return tree

        # A reference can reach only the top-level keys that it lies under or names.
        names = {place[0] for place in references} | set(re.findall(r"\w+", " ".join(references.values())))
        reachable = {key: value for key, value in tree.items() if key in names}
        if repr(reachable) != self.last_reachable:
            self.last_values = _values(reachable, references)
            self.last_reachable = repr(reachable)
        for place, value in self.last_values.items():
            _parent(tree, place)[place[-1]] = deepcopy(value)
        return tree
