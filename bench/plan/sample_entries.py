"""`variant.NAME.samples`: what a matrix says of a row whose samples are in files."""

import re
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bench.models import BUILDERS
from bench.spec import Matrix, Spec
from bench.spec.claims import option_text
from bench.spec.samples import SAMPLES, SEED, Costs, LabelEncoding, SampleFiles
from bench.system.errors import InputError

from .grids import Values, as_list
from .sample_checks import check_truncation
from .validation import validated

PLACEHOLDER = re.compile(r"\{([\w.]+)\}")


class SampleEntry(Spec):
    samples: Annotated[str, Field(min_length=1)]
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None  # by default, those with a file
    labels: str | None = None
    label_encoding: LabelEncoding | None = None
    white_level: PositiveFloat | None = None
    generator_params: PositiveInt | None = None
    critic_params: PositiveInt | None = None
    steps: PositiveInt | None = None
    images: PositiveInt | None = None
    flops: PositiveFloat | None = None
    seconds: PositiveFloat | None = None

    def files_at(self, point: Values) -> SampleFiles:
        """Return its files at a point of the sweep, whose keys the path may have in braces. None is read yet."""

        def swept_value(match: re.Match[str]) -> str:
            if match[1] not in point:
                return match[0]
            return "null" if point[match[1]] is None else option_text(point[match[1]])

        declared = Costs(**self.model_dump(include=set(Costs.model_fields)))
        path = PLACEHOLDER.sub(swept_value, self.samples)
        return SampleFiles(path=path, declared=declared, **self.model_dump(include=set(SampleFiles.model_fields)))


def _names_files(name: str, entry: dict[str, Any]) -> bool:
    if SAMPLES not in entry or "builder" in entry:
        return False
    return isinstance(entry[SAMPLES], str) or name not in BUILDERS  # a plug-in may have a count of that name


def is_from_files(matrix: Matrix, name: str) -> bool:
    """Return whether a variant's samples are in files, so that nothing trains it."""
    return any(_names_files(name, entry) for entry in as_list(matrix.variant.get(name, {})))


def trains_nothing(matrix: Matrix) -> bool:
    return all(is_from_files(matrix, name) for name in matrix.variants)


def _entry(matrix: Matrix, name: str) -> SampleEntry:
    given = matrix.variant[name]
    if not isinstance(given, dict):
        raise InputError(f"variant.{name} has samples, so it is one row and no list; give each model its own name")
    entry = validated(SampleEntry, given, f"variant.{name}.")
    if entry.samples != entry.samples.encode(errors="replace").decode():
        raise InputError(f"variant.{name}.samples is not UTF-8, so no record could hold it; rename it, or link to it")
    check_truncation(matrix.eval, [name])
    if entry.seeds and len(entry.seeds) > 1 and not SEED.search(entry.samples):
        raise InputError(f"variant.{name} would have the same samples under each seed; put {{seed}} in its path")
    return entry


def sample_entries(matrix: Matrix) -> dict[str, SampleEntry]:
    """Return the entry of each of the matrix's variants whose samples are in files."""
    return {name: _entry(matrix, name) for name in matrix.variants if is_from_files(matrix, name)}
