"""A matrix and its overrides -> one validated `Matrix` for each point of its sweep.

Hydra composes the shipped matrix at the root. Over it go the files that extend it, then the command line.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bench.spec import Matrix, digest
from bench.system.errors import InputError, unknown

from . import conflicts, documents, overrides, references, scalars, shipped
from .documents import Tree
from .grids import GRIDS, MAX_POINTS, SECTIONS, Values, as_list, check_size, combinations, is_matrix_wide
from .keys import BUDGET_KEYS, GROUPS, INHERITED, LISTS, absolute_path, changes, flattened, literal_path
from .layers import Layers, Origin, with_inherited
from .recipes import fitted_to_objective
from .validation import validated

COMMAND_LINE = "the command line"


class Point(NamedTuple):
    """A point of the sweep. A matrix that sweeps nothing has one."""

    values: Values  # of the swept keys
    matrix: Matrix  # with those of them that are for the data, model and recipe
    recipe: Tree  # as chosen, without the user's changes
    written: frozenset[str]  # the dotted keys that the user gave a value


@dataclass
class Config:
    """All that the user has asked for."""

    tree: Tree  # with its references unresolved
    origins: dict[str, Origin]
    recipe: Tree
    notes: list[str]  # on what has replaced what
    file: str  # a shipped matrix's name, or an absolute path
    content: str | None  # hash of that file
    written_claims: set[str]  # as written on the command line, or in that file
    resolver: references.Resolver = field(default_factory=references.Resolver)

    def matrix(self) -> Matrix:
        """Return the matrix without any swept value."""
        return self._unswept.matrix

    @cached_property
    def points(self) -> list[Point]:
        """Every combination of the swept values."""
        matrix = self.matrix()
        grid = combinations(matrix.sweep)
        if len(grid) > MAX_POINTS:
            raise InputError(f"the sweep has {len(grid):,} points; the limit is {MAX_POINTS:,}")
        check_size(len(grid), len(matrix.seeds) + len(matrix.selection_seeds))
        return [self._at(values) for values in grid]

    def inherited_claims(self) -> set[str]:
        """Return the claims, with their references resolved, that the user did not write for this run."""
        matrix = self.points[0].matrix
        lists = [
            (self.tree["claims"], matrix.claims),
            (self.tree["without_labels"]["claims"], matrix.without_labels.claims),
        ]
        inherited = set()
        for typed, resolved in lists:
            if isinstance(typed, list):
                pairs = zip(typed, resolved or (), strict=True)
                inherited |= {claim for text, claim in pairs if text not in self.written_claims}
        return inherited

    @cached_property
    def _written(self) -> frozenset[str]:
        return frozenset(key for key, origin in self.origins.items() if origin.by_user)

    @cached_property
    def _unswept(self) -> Point:
        return self._point({}, self.tree, self.recipe, self._written)

    def _at(self, values: Values) -> Point:
        matrix = self.matrix()
        if not any(map(is_matrix_wide, values)):
            return self._unswept._replace(values=values)
        tree: Tree = self.tree | {"sweep": {}}
        for section in SECTIONS:  # they are flat, and OmegaConf would take a second for each few hundred points
            given = tree[section]
            tree[section] = dict(given) if isinstance(given, dict) else getattr(matrix, section).model_dump()

        recipe, written = self.recipe, set(self._written)
        for key, value in flattened([(key, value) for key, value in values.items() if is_matrix_wide(key)]):
            sweep = self._origin_of_sweep(key)
            changed = changes(key, value, sweep.layer.folder)
            if key in GROUPS:
                changed = self._beneath_later_values(changed, sweep)
                written -= changed.keys()
            if key == "train":
                recipe = shipped.choice(key, value)
            written.add(key)
            for changed_key, item in changed.items():
                section, _, name = changed_key.partition(".")
                if not name:
                    raise InputError(f"sweep.{key} cannot take the value {value!r:.60}")
                tree[section][name] = item
        point = self._point(values, tree, recipe, frozenset(written))
        return point._replace(matrix=point.matrix.replace(sweep=matrix.sweep))

    def _origin_of_sweep(self, key: str) -> Origin:
        """Return the setting that sweeps a key, which may be one that sweeps its whole section."""
        candidates = (f"sweep.{key}", f"sweep.{key.partition('.')[0]}", "sweep")
        return next(self.origins[candidate] for candidate in candidates if candidate in self.origins)

    def _beneath_later_values(self, changed: Values, sweep: Origin) -> Values:
        """Return what a swept choice changes. Like any choice, it yields to values beside it and in later layers."""
        remaining = {}
        for key, value in changed.items():
            origin = self.origins.get(key)
            if origin is None or origin.layer.number < sweep.layer.number:
                remaining[key] = value
            if origin and origin.by_user and key in remaining:
                self.notes.append(f"{sweep} replaces {origin}.")
        return remaining

    def _point(self, values: Values, tree: Tree, recipe: Tree, written: frozenset[str]) -> Point:
        _check_budget_references(tree)
        tree = _resolved(tree, self.resolver)
        for grid in GRIDS:
            tree[grid] = tree[grid] or {}
            if isinstance(tree[grid], dict):
                tree[grid] = {key: as_list(listed) for key, listed in tree[grid].items()}
        matrix = validated(Matrix, tree)
        train = fitted_to_objective(matrix.train, recipe, written)
        return Point(values, matrix.replace(train=train), recipe, written)


def _resolved(tree: Tree, resolver: references.Resolver) -> Tree:
    """Return the tree with its references resolved. Where a list is due, one that gives a single value makes one."""
    tree = resolver.resolved(tree)
    for key in LISTS - {"seeds", "selection_seeds"}:  # a bare number of seeds could be a count
        *section, name = key.split(".")
        parent = tree.get(section[0]) if section else tree
        if isinstance(parent, dict) and name in parent:
            parent[name] = as_list(parent[name])
    return tree


def _check_budget_references(tree: Tree) -> None:
    """Refuse a reference to a budget that another has replaced. It would give null, which turns some keys off."""
    if not isinstance(tree["train"], dict):
        return
    unused = [key for key in BUDGET_KEYS if tree["train"].get(key.removeprefix("train.")) is None]
    for key, value in documents.leaves(tree):
        for target in re.findall(r"\$\{([\w.]+)\}", str(value)):
            if target in unused or (key.startswith("train.") and f"train{target}" in unused):
                raise InputError(f"{key} refers to ${{{target}}}, which is not this run's budget; give it a value")


class MatrixFile(NamedTuple):
    path: Path
    settings: Tree
    content: str  # hash


def _files(matrix: str) -> tuple[Layers, list[MatrixFile]]:
    """Return the shipped matrix at the root, and the user's files that extend it, from the root outwards."""
    files: list[MatrixFile] = []
    folder = Path.cwd()
    while matrix not in shipped.names("matrix"):
        path = Path(absolute_path(matrix, folder))
        if not path.is_file() and not path.suffix:
            raise unknown("matrix", matrix, shipped.names("matrix"))
        if len(files) > documents.MAX_DEPTH or any(path.resolve() == file.path.resolve() for file in files):
            raise InputError(f"{path} extends itself, or more than {documents.MAX_DEPTH} other files")
        document = documents.read(path)
        settings = {"name": references.escaped(path.stem)} | scalars.as_meant(document)
        files.insert(0, MatrixFile(path, settings, digest(repr(scalars.as_parsed(document)))))
        if "defaults" in settings and "extends" in settings:
            raise InputError(f"{path} has both defaults and extends; choose one")
        parent = settings.pop("extends", "quick")
        if "defaults" in settings or not parent:
            return _root(shipped.matrix_of(settings.pop("defaults", []), path), "its defaults"), files
        matrix, folder = literal_path("extends", parent), path.parent
    return _root(shipped.matrix(matrix) | {"name": matrix}, matrix), files


def _root(tree: Tree, title: str) -> Layers:
    if INHERITED in tree["claims"]:  # Hydra replaces a list whole
        tree["claims"] = with_inherited(tree["claims"], shipped.base()["claims"])
    return Layers(tree, title)


def _claims_in(settings: list[tuple[str, Any]]) -> set[str]:
    claims: set[str] = set()
    for key, value in settings:
        for leaf, listed in documents.leaves({key: value}):
            if leaf in ("claims", "without_labels.claims"):
                claims.update(map(str, as_list(listed)))
    return claims


def compose(matrix: str, override_texts: Sequence[str] = ()) -> Config:
    """Return a shipped matrix or a matrix file under the command line's overrides."""
    layers, files = _files(matrix)
    for file in files:
        # A file's keys have no order, so its grids count as given after its values.
        settings = sorted(file.settings.items(), key=lambda setting: setting[0].partition(".")[0] in GRIDS)
        layers.add(settings, file.path.name, file.path.parent)
    typed = [overrides.parse(text) for text in override_texts]
    layers.add(typed, COMMAND_LINE, Path.cwd())
    conflicts.settle_grids(layers)

    written_claims = _claims_in(typed)
    name, content = matrix, None
    if files:
        name, content = str(files[-1].path), files[-1].content
        written_claims |= _claims_in(list(files[-1].settings.items()))
    return Config(layers.tree(), layers.origins, layers.recipe, layers.notes, name, content, written_claims)


def overridden(stored: Tree, override_texts: Sequence[str]) -> Tree:
    """Return some sections of a stored matrix under overrides. Only the overrides can hold references."""
    typed = [overrides.parse(text) for text in override_texts]
    for key, _ in typed:
        if key.partition(".")[0] not in stored:
            raise unknown("key", key.partition(".")[0], stored)
    layers = Layers(references.escaped(stored), "the stored plan")
    layers.add(typed, COMMAND_LINE, Path.cwd())
    return _resolved(layers.tree(), references.Resolver())
