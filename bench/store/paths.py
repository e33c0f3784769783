"""Stored paths are relative, so a project can move."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bench.spec import Candidate, Corpus, Job, Plan, Row
from bench.spec.data import PATH_FIELDS

T = TypeVar("T", Job, Plan)
B = TypeVar("B", Job, Candidate)


def _corpus_with_paths(corpus: Corpus, convert: Callable[[str], str]) -> Corpus:
    source = corpus.source
    for field in PATH_FIELDS:
        if getattr(source, field):
            source = source.replace(**{field: convert(getattr(source, field))})
    return corpus if source is corpus.source else corpus.replace(source=source)


def _with_sample_path[B: (Job, Candidate)](spec: B, convert: Callable[[str], str]) -> B:
    if spec.files is None:
        return spec
    return spec.replace(files=spec.files.replace(path=convert(spec.files.path)))


def _row_with_paths(row: Row, convert: Callable[[str], str]) -> Row:
    if row.files is None:
        return row
    return row.replace(candidates=tuple(_with_sample_path(candidate, convert) for candidate in row.candidates))


def converted[T: (Job, Plan)](spec: T, convert: Callable[[str], str]) -> T:
    """Return a job or a plan with each of its paths converted."""
    plugins = tuple(convert(plugin) for plugin in spec.plugins)
    if isinstance(spec, Job):
        reference = _corpus_with_paths(spec.reference, convert) if spec.reference else None
        job = spec.replace(plugins=plugins, data=_corpus_with_paths(spec.data, convert), reference=reference)
        return _with_sample_path(job, convert)
    data = tuple(_corpus_with_paths(corpus, convert) for corpus in spec.data)
    file = spec.file
    if file and spec.content:  # without content, `file` is a shipped matrix's name
        file = convert(file)
    rows = tuple(_row_with_paths(row, convert) for row in spec.rows)
    return spec.replace(plugins=plugins, data=data, file=file, rows=rows)


def relative[T: (Job, Plan)](spec: T, folder: Path) -> T:
    """Return a job or a plan as it is stored in this folder."""
    return converted(spec, lambda path: os.path.relpath(path, folder.resolve()))


def absolute[T: (Job, Plan)](spec: T, folder: Path) -> T:
    """Return a job or a plan that was stored in this folder, with paths that work from anywhere."""
    return converted(spec, lambda path: os.path.normpath(folder.resolve() / path))
