"""The rows whose samples are in files: which seeds each has, and what their files hold."""

import re
from itertools import chain

import numpy as np

from bench.data import Samples
from bench.data.dataset import NOT_DOWNLOADED
from bench.data.generated import read_generated
from bench.data.sample_files import has_files, seeds_with_files
from bench.data.source import some
from bench.evaluation.loaded import dataset_of
from bench.spec import Candidate, Cell, Corpus, Matrix, ModelFacts, Row
from bench.spec.samples import SEED, SampleFiles, SampleSet
from bench.system.errors import InputError

from .config import Point
from .sample_checks import SeedFile, check_overlaps, own_keys, sketches
from .sample_entries import SampleEntry, sample_entries
from .sample_history import SampleHistory, Sets

ORDER = 1000  # in a table, after every builder
DATA_KEY = re.compile(
    r"(?:data|variant\.NAME)\.(white_level|labels|label_encoding)(=\S+)?( or --[a-z-]+| \(--[^)]*\))?"
)


def _seeds_present(entry: SampleEntry, files: SampleFiles, matrix: Matrix) -> list[int]:
    """Return the seeds that have a file. A path without `{seed}` has one."""
    if entry.seeds:
        return [seed for seed in sorted(set(entry.seeds)) if has_files(files.path_of(seed))]
    if SEED.search(files.path):
        return seeds_with_files(files.path)
    return [matrix.seeds[0]] if has_files(files.path) else []


def _check_seeds(name: str, entry: SampleEntry, files: SampleFiles, matrix: Matrix) -> None:
    """Refuse a row without files, or with a gap among them. The seeds that happened to finish are no fair sample."""
    if not files.sets:
        hint = "; check the folder, and write {seed:03d} if the numbers are padded" if SEED.search(files.path) else ""
        raise InputError(f"variant {name}: there are no files {files.path}{hint}")
    expected = entry.seeds or ()
    if not expected and SEED.search(files.path) and files.sets.keys() & set(matrix.seeds):
        expected = matrix.seeds
    # Seeds at least 10 apart, such as 42, 123 and 1234, are arbitrary values and not a sequence.
    is_sequence = not entry.seeds and files.sets.keys() - set(matrix.seeds) and (np.diff(list(files.sets)) < 10).any()
    sequence = range(min(files.sets), max(files.sets)) if is_sequence else ()
    missing = next((seed for seed in chain(expected, sequence) if seed not in files.sets), None)
    if missing is not None:
        present = ",".join(map(str, files.sets))
        raise InputError(
            f"variant {name}: seed {missing} has no file {files.path_of(missing)}; "
            f"add it, or give variant.{name}.seeds=[{present}] to go without"
        )


def _has_labels(name: str, files: SampleFiles) -> bool:
    """Return whether its samples say which class they were asked of. All seeds must agree."""
    unlabelled = [seed for seed, each in files.sets.items() if each.labels is None]
    if 0 < len(unlabelled) < len(files.sets):
        raise InputError(
            f"variant {name}: {files.path_of(unlabelled[0])} has no labels, but other seeds have; "
            f"label it too, or give variant.{name}.labels=none"
        )
    return not unlabelled


def _count_among(samples: Samples, real: Samples | None) -> int:
    return 0 if real is None else int(np.isin(samples.keys, real.keys).sum())


class SampleRows:
    """Makes one draft's rows of samples. It reads each file once, however many points of a sweep have it."""

    def __init__(self, history: SampleHistory) -> None:
        self.history = history
        self.notes: list[str] = []
        self._read: dict[tuple[str, str, Corpus], list[SeedFile]] = {}

    def _seed_file(self, name: str, files: SampleFiles, seed: int, corpus: Corpus) -> SeedFile:
        try:
            samples, notes = read_generated(files, seed, corpus.facts, corpus.source.source == "folder")
        except InputError as error:
            cause = DATA_KEY.sub(lambda match: f"variant.{name}.{match[1]}{match[2] or ''}", str(error))
            raise InputError(f"variant {name}: {cause}") from None
        self.notes += [f"{name}: {note}" for note in notes]
        dataset = None if corpus.facts.fingerprint == NOT_DOWNLOADED else dataset_of(corpus)
        facts = SampleSet(
            content=samples.content,
            labels=samples.fingerprint if len(samples.classes) > 1 else None,
            count=len(samples),
            from_training=_count_among(samples, dataset.train if dataset else None),
            from_held_out=_count_among(samples, dataset.held_out if dataset else None),
        )
        keys = own_keys(samples, dataset)
        return SeedFile(name, seed, files.path_of(seed), facts, keys, sketches(samples, keys))

    def _seed_files(self, name: str, entry: SampleEntry, point: Point, corpus: Corpus) -> list[SeedFile]:
        files = entry.files_at(point.values)
        key = name, files.path, corpus
        if key not in self._read:
            seeds = _seeds_present(entry, files, point.matrix)
            self._read[key] = [self._seed_file(name, files, seed, corpus) for seed in seeds]
        return self._read[key]

    def _row(self, name: str, entry: SampleEntry, present: Sets, point: Point, corpus: Corpus) -> Row:
        files = entry.files_at(point.values)
        identity, earlier = self.history.continued(name, files.path, present)
        gone = {seed: each for seed, each in earlier.items() if seed in (entry.seeds or earlier)}
        gone = {seed: each for seed, each in sorted(gone.items()) if seed not in present}
        if gone:
            paths = some([files.path_of(seed) for seed in gone])
            self.notes.append(f"{name}: the results folder's copy stands in for what is gone: {paths}")
        files = files.replace(sets=dict(sorted((present | gone).items())))
        _check_seeds(name, entry, files, point.matrix)
        if not SEED.search(files.path):
            self.notes.append(
                f"{name}: its path has no {{seed}}, so all its samples are one seed. A verdict needs two."
            )

        cell = Cell.of_samples(identity, corpus.facts.fingerprint, point.matrix.train.threads)
        model = ModelFacts.of_samples(follows_classes=_has_labels(name, files))
        candidate = Candidate(cell=cell, model=model, steps=0, files=files, options={})
        return Row(variant=name, label=name, order=ORDER, point=point.values, candidates=(candidate,))

    def at(self, point: Point, corpus: Corpus) -> list[Row]:
        """Return the rows of samples at one point of the sweep."""
        entries = sample_entries(point.matrix)
        read = {name: self._seed_files(name, entry, point, corpus) for name, entry in entries.items()}
        self.notes += check_overlaps([file for files in read.values() for file in files])
        rows = []
        for name, entry in entries.items():
            present = {file.seed: file.facts for file in read[name]}
            rows.append(self._row(name, entry, present, point, corpus))
        return rows
