"""Where samples lie among the classes, by a classifier's margins."""

import math

import torch
from torch import Tensor

from bench.spec.classifier import BETWEEN_SHARE

from .classifier import Classifier


def between_limit(classifier: Classifier, held_out: Tensor) -> float:
    """Return the margin under which a sample is between the classes. `held_out` are real samples' features."""
    margins = classifier.margins(held_out).sort().values
    return float(margins[math.floor(BETWEEN_SHARE * len(margins))])


def share_between(classifier: Classifier, held_out: Tensor, fake: Tensor) -> float:
    return float((classifier.margins(fake) < between_limit(classifier, held_out)).double().mean())


def class_shares(classifier: Classifier, fake: Tensor) -> list[float]:
    """Return the share of the samples that it puts in each class."""
    counts = classifier.classes(fake).bincount(minlength=classifier.class_count)
    return (counts.double() / len(fake)).tolist()


def class_agreement(classifier: Classifier, fake: Tensor, asked: Tensor) -> list[float | None]:
    """Return, for each class, the share of the samples that were asked of it which are of it. None if none was."""
    classes = classifier.class_count
    agrees = classifier.classes(fake).cpu() == asked
    totals = asked.bincount(minlength=classes).tolist()
    agreeing = torch.bincount(asked[agrees], minlength=classes).tolist()
    return [count / total if total else None for count, total in zip(agreeing, totals, strict=True)]
