"""What is refused of rows of samples: too few samples, samples that count twice, and what needs a generator."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bench.data import Dataset, Samples
from bench.spec import Eval, Row
from bench.spec.samples import SampleSet
from bench.system.errors import InputError

CHANCE_OVERLAP = 0.01  # of a file's samples. Independent draws of a small, plain image may coincide
SKETCH_VALUES = 128  # of each sample, by which it is known again after rounding or compression
COMPARED_SAMPLES = 50
TREE_DIMENSIONS = 8  # principal components in which a k-d tree finds the candidates for near copies
NEAR_COPY = 0.25  # of the distance to the nearest sample in its own file


class SeedFile(NamedTuple):
    """What is kept of a file while the others are read."""

    label: str  # of its row
    seed: int
    path: str
    facts: SampleSet
    own_keys: np.ndarray
    sketches: np.ndarray  # (own samples, SKETCH_VALUES)


def own_keys(samples: Samples, dataset: Dataset | None) -> np.ndarray:
    """Return the keys of the samples that another seed has no reason to draw.

    A model that repeats a sample, or copies a training image, may well do the same under another seed.
    """
    if dataset is None:  # it is not downloaded yet, so any of them may be a copy
        return samples.keys[:0]
    keys, counts = np.unique(samples.keys, return_counts=True)
    return np.setdiff1d(keys[counts == 1], dataset.train.keys)


def sketches(samples: Samples, keys: np.ndarray) -> np.ndarray:
    """Return some values of each sample that has one of these keys, from the same places in every file."""
    values = samples.pixels.reshape(len(samples.pixels), -1)
    places = np.random.default_rng(0).permutation(values.shape[1])[:SKETCH_VALUES]
    return values[:, places][samples.rows[np.isin(samples.keys, keys)]]


def _find_near_copies(files: Sequence[SeedFile], label: str) -> Iterator[tuple[int, int]]:
    """Yield pairs of one row's files where most probed samples lie far nearer to the other file than to their own."""
    indices = [k for k, file in enumerate(files) if file.label == label and len(file.sketches) >= COMPARED_SAMPLES]
    if len(indices) < 2:
        return
    pool = np.concatenate([files[k].sketches for k in indices])
    owners = np.repeat(indices, [len(files[k].sketches) for k in indices])
    subset = pool[:: 1 + len(pool) // 1000]
    axes = np.linalg.svd(subset - subset.mean(0), full_matrices=False).Vh[:TREE_DIMENSIONS].T
    tree = KDTree(np.concatenate([files[k].sketches @ axes for k in indices]))
    for first in indices:
        probes = files[first].sketches[:COMPARED_SAMPLES].astype(float)
        to_own = np.partition(cdist(probes, files[first].sketches), 1, axis=1)[:, 1:2]  # the nearest is the probe
        _, neighbours = tree.query(probes @ axes, COMPARED_SAMPLES)
        is_near = np.linalg.norm(pool[neighbours] - probes[:, None], axis=2) < NEAR_COPY * to_own
        matches = np.where(is_near, owners[neighbours], -1)
        for second in np.unique(matches[matches > first]):
            if (matches == second).any(axis=1).mean() > 0.5:
                yield first, second


def _find_overlaps(files: Sequence[SeedFile]) -> dict[tuple[int, int], str]:
    """Return what each pair of files shares beyond chance, by their indices. The work is linear in the samples."""
    overlaps: dict[tuple[int, int], str] = {}
    for label in {file.label for file in files}:
        overlaps |= dict.fromkeys(_find_near_copies(files, label), "the same samples, but for rounding")
    _, columns = np.unique(np.concatenate([file.own_keys for file in files]), return_inverse=True)
    starts = np.cumsum([0, *(len(file.own_keys) for file in files)])
    membership = csr_array((np.ones_like(columns), columns, starts), shape=(len(files), len(columns) + 1))
    for (first, second), count in (membership @ membership.T).todok().items():
        if first < second and count > max(1, CHANCE_OVERLAP * min(files[first].facts.count, files[second].facts.count)):
            overlaps[first, second] = f"{count:,} of the same samples"
    first_by_content: dict[str, int] = {}
    for second, file in enumerate(files):
        if (first := first_by_content.setdefault(file.facts.content, second)) != second:
            overlaps[first, second] = "the same samples"
    return overlaps


def check_overlaps(files: Sequence[SeedFile]) -> list[str]:
    """Refuse the same samples under two seeds or two rows. Return a note for each two rows that share only some.

    One row may fairly be made from another, as by rejecting its worst samples.
    """
    notes: dict[tuple[str, str], str] = {}
    for pair, shared in sorted(_find_overlaps(files).items()) if files else ():
        first, second = (files[index] for index in pair)
        overlap = f"{first.path} and {second.path} hold {shared}"
        if first.label == second.label:
            raise InputError(
                f"variant {first.label}: {overlap}, so seeds {first.seed} and {second.seed} are not independent; "
                "train and sample the model afresh for each seed"
            )
        if first.facts.content == second.facts.content:
            raise InputError(f"variants {first.label} and {second.label}: {overlap}; give each its own files")
        notes.setdefault((first.label, second.label), f"{first.label} and {second.label} overlap: {overlap}.")
    return list(notes.values())


def check_counts(rows: Sequence[Row], evaluation: Eval) -> None:
    """Refuse fewer samples than the protocol takes, since a distance rises as their number falls."""
    for row in rows:
        if row.files is None:
            continue
        seed, fewest = min(row.files.sets.items(), key=lambda item: item[1].count)
        if fewest.count < evaluation.samples:
            raise InputError(
                f"variant {row.label}: {row.files.path_of(seed)} has too few samples, {fewest.count:,} where "
                f"eval.samples is {evaluation.samples:,}; draw more, or lower eval.samples"
            )


def check_truncation(evaluation: Eval, variants: Sequence[str]) -> None:
    """Refuse to truncate one of these variants, which have only samples."""
    for name in variants:
        if name in evaluation.truncate:
            raise InputError(f"eval.truncate needs a generator, and {name} has only samples; leave it out")


def check_training_sets(rows: Sequence[Row], swept_keys: Sequence[str]) -> None:
    """Refuse one path at two points of a sweep over the data, since its model was trained on only one of them."""
    data_of_path: dict[str, int] = {}
    for row in rows:
        if row.files and data_of_path.setdefault(row.files.path, row.data) != row.data:
            keys = "-".join(f"{{{key}}}" for key in swept_keys if key.partition(".")[0] == "data")
            raise InputError(
                f"variant {row.label} has the same files for every training set of the sweep; "
                f"train it on each, and put {keys} in its path"
            )
