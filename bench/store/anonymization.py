"""Plans and records for a pack: without commands, error messages or any path of the user's.

A swept path or a builder's option tells rows apart, so it gets an alias, as does each hash that covers it.
"""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bench.spec import Corpus, digest
from bench.spec.claims import Claim
from bench.spec.data import PATH_FIELDS

from . import paths
from .cells import Contents
from .matrices import CELL_NAME, MatrixFolder, slug
from .records import Record, StoredPlan

PATH_KEYS = [f"data.{field}" for field in PATH_FIELDS]  # a sweep stores their values as typed, perhaps with no slash


def _get_alias(path: str) -> str:
    return path if re.fullmatch(r"path-[0-9a-f]{12}", path) else f"path-{digest(path)}"


def _anonymize_name(corpus: Corpus) -> Corpus:
    """Return the corpus without its default name, which is the last component of `data.path`."""
    if corpus.source.name or not corpus.source.path:
        return corpus
    return corpus.replace(facts=corpus.facts.replace(name=f"data-{corpus.facts.fingerprint[:6]}"))


class Anonymizer:
    """Converts the plans and records of one matrix with one table of aliases, so that references stay valid."""

    def __init__(self, folder: MatrixFolder) -> None:
        self.directory = folder.path.resolve()
        plans = [stored.plan for stored in folder.plans]
        options = [contents.record.job.cell.options for contents in folder.contents() if contents.record]
        for plan in plans:
            claims = [Claim.parse(text) for text in plan.claims]
            options += [dict(side.options) for claim in claims for side in (claim.left, claim.right)]
            options += [candidate.options for candidate in plan.candidates()] + [row.point for row in plan.rows]
            options += [{key: value} for key, values in (plan.tune | plan.sweep).items() for value in values]
        self.aliases: dict[str, str] = {}
        for key, value in (item for mapping in options for item in mapping.items()):
            if isinstance(value, str) and key in PATH_KEYS:
                self.aliases[f"{key}={value}"] = f"{key}={_get_alias(value)}"
            elif isinstance(value, str) and ("/" in value or value.startswith("~")):
                self.aliases[value] = _get_alias(value)

        for plan in plans:
            for row in plan.rows:
                self._add_hash(plan.identity(row), plan.identity(self._convert(row)))
            for candidate in plan.candidates():
                self._add_hash(candidate.cell.digest(), self._convert(candidate.cell).digest())
        declarations = {declaration for plan in plans for declaration in plan.declarations or ()}
        for declaration in sorted(declarations, key=lambda each: each.number):  # `replaces` has earlier ones' hashes
            self._add_hash(declaration.digest(), self._convert(declaration).digest())

    def _add_hash(self, original: str, converted: str) -> None:
        if original != converted:
            self.aliases[original] = converted

    def _convert[M: BaseModel](self, model: M) -> M:
        """Return a copy with the aliases substituted in every string, the longest match first."""
        if not self.aliases:
            return model
        pattern = re.compile("|".join(map(re.escape, sorted(self.aliases, key=len, reverse=True))))

        def substitute(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: substitute(item, name) for name, item in value.items()}
            if isinstance(value, list):
                return [substitute(item, key) for item in value]
            if not isinstance(value, str):
                return value
            return _get_alias(value) if key in PATH_KEYS else pattern.sub(lambda match: self.aliases[match[0]], value)

        return model.model_validate(substitute(model.model_dump(mode="json")))

    def convert_plan(self, stored: StoredPlan) -> StoredPlan:
        plan, file = stored.plan, stored.plan.file
        if file and plan.content and Path(file).is_absolute():  # plans from one file pool, so its path is hashed
            file = f".../{digest(os.path.relpath(file, self.directory))[:6]}/{Path(file).name}"
        plan = paths.converted(plan.replace(data=tuple(map(_anonymize_name, plan.data))), lambda _: "")
        return StoredPlan(at=stored.at, command="", plan=self._convert(plan).replace(file=file))

    def convert_cell(self, contents: Contents) -> tuple[str, Record]:
        """Return the name that the cell has in the pack, and its record."""
        assert contents.record
        record, name = contents.record.model_copy(deep=True), contents.folder.path.name
        job = record.job
        reference = job.reference and _anonymize_name(job.reference)
        job = job.replace(data=_anonymize_name(job.data), reference=reference, settings="")
        job = self._convert(paths.converted(job, lambda _: ""))
        if job.cell != record.job.cell or not CELL_NAME.fullmatch(name):
            name = f"{slug(job.label)}-seed{job.cell.seed}-{job.cell.digest()}"
        record.job = job
        record.failure = record.failure and "a pack has no error messages"
        for run in record.provenance:
            run.command = ""
        return name, record
