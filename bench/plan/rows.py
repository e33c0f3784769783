"""A matrix -> its rows: every variant, with every value of its options, at one point of the sweep."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

from bench.models import BUILDERS
from bench.models.registry import Builder
from bench.spec import Matrix, Model, Spec, Train
from bench.spec.claims import BEST, Selector, option_text
from bench.spec.recipe import BUDGETS, RecipeKeys
from bench.system.errors import InputError, unknown
from bench.system.parameters import get_parameters, resolve_annotation
from bench.training.objectives import OBJECTIVES

from . import documents
from .config import Point
from .grids import Values, as_list, check_size, combinations, is_matrix_wide
from .recipes import fitted_to_objective
from .sample_entries import is_from_files
from .validation import validated

S = TypeVar("S", bound=Spec)


class Setting(NamedTuple):
    """One way to train a row."""

    values: Values  # of the tuned keys
    options: Values  # all of the builder's
    chosen: Values  # those that are not its defaults
    model: Model
    train: Train
    written: dict[str, str]  # each dotted key that the user gave a value -> the key under which it was given


class Variant(NamedTuple):
    """A row, before its networks have been examined."""

    name: str
    label: str
    builder: str
    settings: list[Setting]


@cache
def _options_model(builder: Builder) -> type[BaseModel]:
    """Return a model that validates the builder's keyword arguments."""
    _setup, *parameters = get_parameters(builder).values()
    fields: Values = {}
    for parameter in parameters:
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[parameter.name] = (resolve_annotation(builder, parameter), default)
    return create_model("Options", __config__=ConfigDict(extra="forbid", protected_namespaces=()), **fields)


def entries(matrix: Matrix, variant: str) -> Iterator[tuple[str, Values]]:
    """Yield the builder of each entry under `variant.NAME`, with the entry's other keys. Samples have none."""
    if is_from_files(matrix, variant):
        return
    if matrix.variant.get(variant) == []:
        raise InputError(f"variant.{variant} is an empty list")
    for entry in as_list(matrix.variant.get(variant, {})):
        entry = dict(entry)
        builder = str(entry.pop("builder", variant))
        if builder not in BUILDERS:
            raise unknown("variant", builder, {*BUILDERS, *matrix.variant} - {builder})
        yield builder, entry


def tunable_keys(builder: str) -> list[str]:
    """Return the keys that may differ between the rows of this builder."""
    model_keys = [f"model.{key}" for key in Model.model_fields]
    recipe_keys = [f"train.{key}" for key in RecipeKeys.model_fields]
    return [*model_keys, *recipe_keys, *_options_model(BUILDERS[builder]).model_fields]


def _part_for(grid: Values, variant: str, builder: str) -> Values:
    """Return the part of a grid that this variant has. What is said of it by name replaces what is said of all."""
    prefix = f"variant.{variant}."
    by_name = {key.removeprefix(prefix): value for key, value in grid.items() if key.startswith(prefix)}
    keys = tunable_keys(builder)
    return {key: value for key, value in (grid | by_name).items() if key in keys}


def _changed_section[S: Spec](spec: S, section: str, values: Values, prefix: str) -> S:
    """Return the matrix's `model` or `train` with a variant's changes, which may be nested or have dotted keys."""
    nested = values.get(section, {})
    if not isinstance(nested, dict):
        raise InputError(f"{prefix}{section} must hold keys and values")
    dotted = {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{section}.")}
    return validated(type(spec), spec.model_dump() | nested | dotted, f"{prefix}{section}.")


def _setting(point: Point, name: str, builder: str, fixed: Values, tuned: Values) -> Setting:
    matrix = point.matrix
    prefix = f"variant.{name}."
    values = fixed | tuned
    written = {key: key for key in point.written}
    written |= {key: prefix + key for key, _ in documents.leaves(fixed)}
    written |= {key: f"tune.{key}" for key in tuned}
    model = _changed_section(matrix.model, "model", values, prefix)
    train = _changed_section(matrix.train, "train", values, prefix)
    if any(getattr(train, key) != getattr(matrix.train, key) for key in BUDGETS):
        raise InputError(f"{prefix}train: all variants share one budget, so set it in train")
    if train.objective not in OBJECTIVES:
        raise unknown("train.objective", train.objective, OBJECTIVES)
    train = fitted_to_objective(train, point.recipe, written)
    given_options = {key: value for key, value in values.items() if not is_matrix_wide(key)}
    options = validated(_options_model(BUILDERS[builder]), given_options, prefix)
    return Setting(tuned, options.model_dump(), options.model_dump(exclude_defaults=True), model, train, written)


def _label(name: str, entry: Values, setting: Setting, tune: Values, swept: Values) -> str:
    """Return a row's label, which stays the same through a sweep and whatever tuning chooses."""
    shown = {}
    for key, value in setting.options.items():
        if key not in entry or key in swept:
            continue
        if len(tune.get(key, ())) > 1:
            shown[key] = BEST
        elif key in setting.chosen:
            shown[key] = option_text(value)
    return str(Selector(name, shown))


def _rows_of(point: Point, name: str) -> Iterator[Variant]:
    matrix = point.matrix
    swept_for_variants = {key: value for key, value in point.values.items() if not is_matrix_wide(key)}
    for builder, entry in entries(matrix, name):
        tune = _part_for(matrix.tune, name, builder)
        swept = _part_for(swept_for_variants, name, builder)
        listed = {}
        for key, value in entry.items():
            if value == []:
                raise InputError(f"variant.{name}.{key} is an empty list")
            if key not in tune and key not in swept:
                listed[key] = as_list(value)
        check_size(*map(len, listed.values()), *map(len, tune.values()))
        for fixed in combinations(listed):
            settings = [_setting(point, name, builder, fixed | swept, tuned) for tuned in combinations(tune)]
            yield Variant(name, _label(name, entry, settings[0], tune, swept), builder, settings)


def variants(point: Point) -> list[Variant]:
    """Return the rows that are trained, at a point of the sweep."""
    rows: list[Variant] = []
    for name in dict.fromkeys(point.matrix.variants):
        rows += _rows_of(point, name)
    return rows
