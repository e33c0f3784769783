"""Scoring anyone's samples, and saving their statistics."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import store
from bench.data import Labels
from bench.evaluation import classifiers
from bench.evaluation import metrics as registered
from bench.evaluation.features import Features
from bench.evaluation.frechet import frechet_distance
from bench.evaluation.loaded import held_out_within
from bench.evaluation.neighbours import ideal_coverage
from bench.evaluation.reference import Reference
from bench.spec import MIN_SAMPLES
from bench.spec.classifier import CLASSIFIER
from bench.spec.dinov2 import DINOV2, DINOV2_224PX, DINOV2_LIMITS
from bench.system.console import log
from bench.system.devices import arithmetic, default_device
from bench.system.errors import InputError, unknown

from . import score_checks, statistics
from .paths import user_path
from .score_cells import Run, take_as_points
from .score_inputs import NO_EXTRACTOR, Given, ScoreInput, agreed_extractor, agreed_size, open_input, share_channels

PRDC = ("precision", "recall", "density", "coverage")
METRICS = {  # what each word of --metrics stands for
    "fd": ("fd",),
    "kid": ("kid",),
    "prdc": PRDC,
    "prd": ("prd_precision", "prd_recall"),
    "classes": (*PRDC, "class_fd", "class_recall"),
    "memorisation": ("copied", "nearest_ratio"),
    "between": ("between",),
}
DEFAULT_METRICS = ("fd", "kid", "prdc", "prd")
NEED_HELD_OUT = ("memorisation", "between")

WhiteLevel = float | Sequence[float] | None
LabelFile = str | Path | Sequence[str | Path] | None


def _wanted(metrics: Sequence[str] | None) -> list[str]:
    names = metrics.replace(",", " ").split() if isinstance(metrics, str) else list(metrics or ())
    for name in names:
        if name not in METRICS:
            raise unknown("metric", name, METRICS)
    return names


def _decode(inputs: Sequence[ScoreInput], size: int | None, white_level: WhiteLevel) -> None:
    levels = np.ravel(() if white_level is None else white_level).tolist()
    if len(levels) > 2 or not all(0 < level < np.inf for level in levels):
        raise InputError("the white level must be a positive number, or two: REAL's and then FAKE's")
    for score_input in inputs:
        score_input.decode(size, float(levels[-1 if score_input.role == "FAKE" else 0]) if levels else None)


def _check_counts(inputs: Sequence[ScoreInput], wanted: Sequence[str]) -> dict[str, int]:
    """Refuse too few samples. Return the count of exact duplicates in each input that has any."""
    counts = {}
    for score_input in inputs:
        if not score_input.has_samples:
            if set(wanted) != {"fd"}:
                raise InputError(f"{score_input.role} holds statistics alone, which give only fd")
            continue
        needs_neighbours = {"prdc", "classes", "memorisation"} if score_input.role == "REAL" else {"prdc", "classes"}
        least = MIN_SAMPLES if needs_neighbours & set(wanted) else 2
        keys = score_input.keys()
        if len(keys) < least:
            samples = "1 sample" if len(keys) == 1 else f"{len(keys)} samples"
            raise InputError(f"{score_input.role} has {samples}, but these metrics need {least}")
        if duplicates := len(keys) - len(np.unique(keys)):
            counts[f"{score_input.role.lower().replace('-', '_')}_duplicates"] = duplicates
            log(f"{score_input.role} has {duplicates:,} exact duplicates; five copies leave a sample no neighbourhood.")
    return counts


def _remove_seen(held_out: ScoreInput, real: ScoreInput) -> dict[str, int]:
    if held_out.has_samples and real.has_samples and (seen := np.isin(held_out.keys(), real.keys())).any():
        log(f"{seen.sum():,} of {len(seen):,} held-out samples are also in REAL, so are not held out.")
        held_out.keep(~seen)
        return {"held_out_in_real": int(seen.sum())}
    return {}


def _measure(inputs: Sequence[ScoreInput], features: Features, wanted: list[str], equal_counts: bool) -> dict[str, Any]:
    real, fake, *held_out = inputs
    if len({score_input.width for score_input in inputs}) > 1:
        widths = " and ".join(f"{score_input.role} has {score_input.width:,}" for score_input in inputs)
        raise InputError(
            f"the features differ in number ({widths}); they must come from one extractor, "
            "and images must not be flat rows"
        )
    values: dict[str, Any] = {"fd": frechet_distance(real.fitted(), fake.fitted())} if "fd" in wanted else {}
    if real.features is None or fake.features is None:
        return values
    dtype = torch.promote_types(real.features.dtype, fake.features.dtype)
    reference = Reference(real.features) if real.images is None else Reference.of(real.images, None, features)
    reference.features, generated = reference.features.to(dtype), fake.features.to(dtype)
    if held_out and held_out[0].features is not None:
        reference.held_out = held_out[0].features.to(dtype)
    names = [name for name in registered.METRICS if name != "fd" and any(name in METRICS[word] for word in wanted)]
    evidence = reference.evidence(
        lambda: generated, equal_counts=lambda: equal_counts, classifier=lambda: features.classifier
    )
    values |= evidence.values(names)
    if "coverage" in values and not equal_counts and len(real.features) != len(generated):
        values["ideal_coverage"] = ideal_coverage(len(real.features), len(generated))
        log(
            f"With {len(generated):,} samples against {len(real.features):,} real ones, a perfect model would read a "
            f"coverage of {values['ideal_coverage']:.3f} (0.97 at equal counts) and a density of 1. "
            "Precision and recall shift too, so compare only scores taken at the same counts."
        )
    classes = () if real.images is None else real.images.classes
    by_class = {name: dict(zip(classes, v, strict=True)) for name, v in values.items() if isinstance(v, list)}
    return {name: value for name, value in values.items() if value is not None} | by_class


def _labels(by: str | None, label_file: LabelFile, is_cell: bool) -> tuple[Labels, Labels]:
    """Return what the user says of REAL's labels, and of HELD-OUT's. A cell has its own."""
    given = [label_file] if isinstance(label_file, str | Path) else label_file or []
    files = [user_path(file).absolute() for file in given]
    if len(files) > (1 if is_cell else 2):
        raise InputError("give one file of labels for REAL, unless that is a cell, and then one for HELD-OUT")
    real, held_out, *_ = [None, *files, None] if is_cell else [*files, None, None]
    return Labels(by, real), Labels(by, real).for_held_out(held_out)


def _check_all_are_features(inputs: Sequence[ScoreInput]) -> None:
    for score_input in inputs:
        if score_input.has_images:
            raise InputError(f"{score_input.role} holds images, which need another extractor than {NO_EXTRACTOR}")


def _open(
    real: Given,
    fake: Given,
    held_out: Given | None,
    run: Run | None,
    wanted: list[str],
    extractor: str | None,
    labels: tuple[Labels, Labels],
) -> list[ScoreInput]:
    """Return REAL, FAKE and, if there is one, HELD-OUT."""
    are_features = extractor == NO_EXTRACTOR
    if run:
        first = ScoreInput("REAL", images=run.dataset.train)
    else:
        needs_classes = "classes" in wanted or extractor == CLASSIFIER
        first = open_input(real, "REAL", labels[0] if needs_classes else None, are_features)
    inputs = [first, open_input(fake, "FAKE", None, are_features)]

    needing_held_out = [word for word in NEED_HELD_OUT if word in wanted]
    if held_out is not None:
        inputs.append(open_input(held_out, "HELD-OUT", labels[1] if "between" in wanted else None, are_features))
    elif needing_held_out:
        if run:
            accompanying = ScoreInput("HELD-OUT", images=run.labelled_held_out())
        else:
            accompanying = ScoreInput("HELD-OUT", first.source and first.source.test)
        if not accompanying.has_images:
            raise InputError(
                f"{needing_held_out[0]} needs real images that the model never saw; give them with --held-out"
            )
        inputs.append(accompanying)
    if "classes" in wanted and not first.has_images:
        raise InputError("the classes metric needs REAL to be images with classes")
    if run and run.dataset.facts.is_points:
        take_as_points(inputs[1:])
    return inputs


def _default_metrics(inputs: Sequence[ScoreInput]) -> list[str]:
    if not all(score_input.has_samples for score_input in inputs):
        return ["fd"]
    if len(inputs) > 2:
        return [*DEFAULT_METRICS, "memorisation"]
    return list(DEFAULT_METRICS)


def _check_extractor(inputs: Sequence[ScoreInput], extractor: str, wanted: Sequence[str]) -> None:
    if "between" in wanted and extractor != CLASSIFIER:
        raise InputError(f"between is measured by the {CLASSIFIER}, not {extractor}; give --extractor {CLASSIFIER}")
    for score_input in inputs:
        if extractor == CLASSIFIER and not score_input.has_images:
            kind = "features" if score_input.has_samples else "statistics"
            raise InputError(
                f"the {CLASSIFIER} extractor is fitted to REAL's labels, so it needs images, "
                f"but {score_input.role} holds {kind}"
            )


def _fitted_to(real: ScoreInput) -> Features:
    assert real.images is not None
    classifiers.check_labels("REAL", len(real.images.classes))
    if real.images.shape[1:] == (1, 1):
        raise InputError(f"the {CLASSIFIER} extractor cannot be fitted to images of one pixel")
    return Features(CLASSIFIER, default_device(), classifiers.cached(real.images))


def _note_differences(inputs: Sequence[ScoreInput], features: Features) -> None:
    """Say where an input may not reach the extractor as the user expects."""
    for score_input in inputs:
        role, images = score_input.role, score_input.images
        if features.classifier and images is not None and images.shape[0] > features.classifier.channels:
            log(f"{role} is in colour, but the {CLASSIFIER} was fitted to grey images, so it is made grey.")
        is_computed = score_input.gaussian is not None or score_input.features is not None
        if features.name == DINOV2 and is_computed and not score_input.origin.extractor:
            log(
                f"{role} does not say how it was computed. {DINOV2} takes images at {DINOV2_LIMITS.size} px; "
                f"if {role} took them at 224 px, give --extractor {DINOV2_224PX}."
            )


def _about_the_classes(real: ScoreInput, held_out: ScoreInput, features: Features) -> dict[str, Any]:
    """Return what the held-out images say of the classifier, and so of `between`."""
    assert features.classifier is not None and real.images is not None
    facts = classifiers.facts_of(features.classifier, real.images, held_out.images)
    if facts.accuracy is None:
        log("HELD-OUT is not labelled with REAL's classes, so there is no accuracy.")
    return {"accuracy": facts.accuracy, "classes_are_apart": facts.classes_are_apart, "answer": facts.answer()}


def score(
    real: Given,
    fake: Given,
    extractor: str | None = None,
    metrics: Sequence[str] | None = None,
    size: int | None = None,
    held_out: Given | None = None,
    white_level: WhiteLevel = None,
    trust_plugins: bool = False,
    labels: str | None = None,
    label_file: LabelFile = None,
) -> dict[str, Any]:
    """Score `fake` against `real`. If `real` is a cell's folder, they are measured as in its run."""
    wanted = _wanted(metrics)
    if wanted == ["between"] and extractor is None:
        extractor = CLASSIFIER
    run = None
    if isinstance(real, str | os.PathLike) and store.is_cell(user_path(real)):
        run = Run(user_path(real))
    inputs = _open(real, fake, held_out, run, wanted, extractor, _labels(labels, label_file, run is not None))
    if extractor == NO_EXTRACTOR:
        _check_all_are_features(inputs)
        extractor = None
    is_size_given = size is not None or any(score_input.origin.size for score_input in inputs)
    wanted = wanted or _default_metrics(inputs)
    extractor = agreed_extractor(inputs, extractor) or (run.extractor if run else "inception")
    _check_extractor(inputs, extractor, wanted)
    if run and size is None and not run.dataset.facts.is_points:
        size = run.dataset.facts.shape[-1]
    size = agreed_size(inputs, size)

    # Statistics name their extractor as it is today, which need not be as the run had it.
    if run and not any(score_input.origin.extractor for score_input in inputs):
        features = run.features(extractor, trust_plugins)
    else:
        features = Features(extractor, default_device())
    if any(score_input.has_images for score_input in inputs):
        features.extractor.fetch()
    if run and held_out is None and "memorisation" in wanted:
        inputs[2].images = held_out_within(features.extractor.limits, inputs[2].images)
    _decode(inputs, size, white_level)
    about_inputs = score_checks.compare_sizes(inputs[0], inputs[1], is_size_given)
    about_inputs |= score_checks.doubts(inputs[0], inputs[1], run.dataset.held_out if run else None)
    for score_input in inputs[2:]:
        about_inputs |= _remove_seen(score_input, inputs[0])
    if run:
        inputs[0].images = run.real_images(features, wanted)
    if extractor != CLASSIFIER:  # which takes every input as it took REAL, so that no FAKE changes the network
        share_channels(inputs, extractor)
    about_inputs |= _check_counts(inputs, wanted)
    if extractor == CLASSIFIER and not run:
        features = _fitted_to(inputs[0])
    _note_differences(inputs, features)

    with arithmetic(tf32=False, threads=run.job.cell.train.threads if run else None):
        for score_input in inputs:
            score_input.extract(features)
        result = _measure(inputs, features, wanted, equal_counts=run is not None)
    if "between" in wanted:
        result |= _about_the_classes(inputs[0], inputs[2], features)

    first, second = inputs[:2]
    few = any(score_input.count and score_input.count <= score_input.width for score_input in (first, second))
    if few:
        log(f"Few samples: no more than the {first.width:,} features, which biases the distance upward.")
    result |= {"real_samples": first.count, "fake_samples": second.count, "few_samples": few}
    known = any(score_input.has_images or score_input.origin.extractor for score_input in inputs)
    result |= {"extractor": features.name if known else None, "size": size if known else None}
    return result | about_inputs


def save_statistics(source: Given, out: Path, extractor: str | None, size: int | None, white_level: WhiteLevel) -> None:
    """As pytorch-fid's --save-stats writes them."""
    if out.exists():
        raise InputError(f"{out} already exists; remove it or choose another name")
    if extractor == CLASSIFIER:
        raise InputError(f"statistics cannot hold a fitted {CLASSIFIER}; give bench score the labelled images instead")
    if out.suffix.lower() != ".npz":
        raise InputError(f"statistics are known by the ending .npz, which {out} lacks")
    score_input = open_input(source, "SOURCE", are_features=extractor == NO_EXTRACTOR)
    if extractor == NO_EXTRACTOR:
        _check_all_are_features([score_input])
        extractor = None
    if not score_input.has_samples:
        raise InputError(f"{source} holds statistics already")
    score_input.gaussian = None
    features, size = Features(extractor or "inception", default_device()), agreed_size([score_input], size)
    if score_input.has_images:
        features.extractor.fetch()
    _decode([score_input], size, white_level)
    _check_counts([score_input], ["fd"])
    with arithmetic(tf32=False):
        score_input.extract(features)
        gaussian = score_input.fitted()
    origin = statistics.Origin(extractor=extractor, size=size, sample_count=score_input.count)
    if score_input.images is not None:
        origin = origin.replace(extractor=features.name, image_shape=score_input.images.shape)
    statistics.write(out, gaussian, origin)
