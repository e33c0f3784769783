"""A key can get a value from the matrix, from `variant.NAME`, from `tune` and from `sweep`. None may be lost unsaid.

The one given last is used, with a note of what it replaced. Where that would make a label untrue, both are refused.
"""

from collections import defaultdict

from bench.spec import Matrix
from bench.system.errors import InputError

from . import documents
from .grids import GRIDS, as_list, is_matrix_wide
from .keys import BUDGET_KEYS
from .layers import Layers, Origin

OPTIONS_OF_THE_MATRIX = ("lam", "reading", "solver")  # top-level keys that stand for a builder's options


def _in_a_grid(origin: Origin) -> bool:
    return origin.key.partition(".")[0] in GRIDS


def _rivals(layers: Layers) -> list[list[Origin]]:
    """Return the settings in force, grouped by the key that they decide, each group in the order given."""
    tree = layers.tree()
    groups = defaultdict(list)
    for origin in sorted(layers.origins.values(), key=lambda origin: origin.position):
        key = origin.key
        if _in_a_grid(origin):
            grid, _, key = key.partition(".")
            if not isinstance(tree[grid], dict) or key not in tree[grid]:
                continue
        elif not origin.by_user or (key in BUDGET_KEYS and origin.value is None):
            continue
        groups["the budget" if key in BUDGET_KEYS else key].append(origin)
    return list(groups.values())


def settle_grids(layers: Layers) -> None:
    """Take out of `tune` and `sweep` each key that was given again later. The three budgets count as one key."""
    for *earlier, last in _rivals(layers):
        for origin in earlier:
            if _in_a_grid(origin) and _in_a_grid(last) and origin.layer == last.layer:
                raise InputError(f"{origin.key} and {last.key} cannot both apply; choose one")
            if _in_a_grid(origin):
                layers.remove(origin.key)
            layers.notes.append(f"{last} replaces {origin}.")


def _values_of(matrix: Matrix, name: str, origins: dict[str, Origin]) -> dict[str, Origin]:
    """Return the origin of each dotted key that `variant.NAME` sets."""
    values = {}
    for entry in as_list(matrix.variant.get(name, {})):
        for key, _ in documents.leaves(entry):
            # A list of entries, or a reference to a section, is the origin of all that it holds.
            full_key = f"variant.{name}.{key}"
            parts = full_key.split(".")
            enclosing = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
            latest = max((origins[key] for key in enclosing if key in origins), key=lambda origin: origin.position)
            values[key] = Origin(full_key, latest.value, latest.layer, latest.position)
    return values


def _grid_keys_for(matrix: Matrix, name: str) -> dict[str, str]:
    """Return the grid key that decides each of a variant's keys. Refuse a swept key that another would override."""
    prefix = f"variant.{name}."
    deciding: dict[str, str] = {}
    for grid_name, grid in (("sweep", matrix.sweep), ("tune", matrix.tune)):
        for_all = [key for key in grid if not key.startswith("variant.")]
        by_name = [key for key in grid if key.startswith(prefix)]
        for grid_key in for_all + by_name:
            key = grid_key.removeprefix(prefix)
            if deciding.get(key, "").startswith("sweep."):
                raise InputError(f"{deciding[key]} and {grid_name}.{grid_key} cannot both apply to {name}; choose one")
            deciding[key] = f"{grid_name}.{grid_key}"
    return deciding


def _check_against_grids(matrix: Matrix, name: str, origins: dict[str, Origin]) -> list[str]:
    """Refuse a variant's value that a grid would ignore or be mislabelled by. Return notes on those it replaces."""
    notes = []
    deciding = _grid_keys_for(matrix, name)
    if "train" in matrix.sweep:
        deciding.setdefault("train.objective", "sweep.train")
    for key, value in _values_of(matrix, name, origins).items():
        grid_key = deciding.get(key)
        if grid_key is None or grid_key not in origins:
            continue
        if grid_key.startswith("sweep.") and is_matrix_wide(grid_key.removeprefix("sweep.")):
            raise InputError(f"{value.key} would hold at every point of {grid_key}; drop one of the two")
        if value.position > origins[grid_key].position:
            raise InputError(f"{origins[grid_key]} would replace {value.key}; drop that value, or add '~{grid_key}'")
        if value.by_user:
            notes.append(f"{origins[grid_key]} replaces {value}.")
    return notes


def _check_against_later_values(matrix: Matrix, origins: dict[str, Origin]) -> list[str]:
    """Refuse a value for all variants that none takes, as each inherits its own. Return notes where some do."""
    keeping = defaultdict(list)  # a key for all variants -> the variants' values that stand in its place
    taken = set()
    for name in dict.fromkeys(matrix.variants):
        for key, value in _values_of(matrix, name, origins).items():
            if key not in origins or not (is_matrix_wide(key) or key in OPTIONS_OF_THE_MATRIX):
                continue
            refers_to_it = f"${{{key}}}" in str(value.value)
            if refers_to_it or value.layer.number >= origins[key].layer.number:
                taken.add(key)
            else:
                keeping[key].append(value)
    notes = []
    for key, values in keeping.items():
        others_take_it = key in taken or (is_matrix_wide(key) and len(values) < len(set(matrix.variants)))
        if not others_take_it:
            raise InputError(f"{origins[key]} would change no row, because of {values[0]}; set that key instead")
        notes += [f"{value} stands in place of {origins[key]}." for value in values]
    return notes


def check_variants(matrix: Matrix, origins: dict[str, Origin]) -> list[str]:
    """Refuse a variant's value that conflicts with the rest of the matrix. Return notes on what replaces what."""
    notes = []
    for name in dict.fromkeys(matrix.variants):
        notes += _check_against_grids(matrix, name, origins)
    return notes + _check_against_later_values(matrix, origins)
