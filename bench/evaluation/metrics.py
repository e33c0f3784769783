"""The built-in metrics, in the order of a table's columns. Raise a version when a change moves its value.

The files beside this one define them: frechet.py, kid.py, prd.py, neighbours.py, recovery.py (`mse`), copying.py,
margins.py (`between`) and reference.py (those by class).
"""

import numpy as np
import torch
from torch import Tensor

from bench.data import Samples
from bench.spec import Protocol
from bench.spec.classifier import CLASSIFIER
from bench.training.sharing import distinct_parameters

from . import margins, prd
from .classifier import Classifier
from .frechet import Gaussian, frechet_distance
from .neighbours import Overlap, kth_nearest
from .reference import Reference, spread
from .registry import METRICS as METRICS
from .registry import register_metric, shared
from .sampling import Sampler

DIVERSITY_SAMPLES = 500


@shared
def prd_summary(real: Tensor, fake: Tensor) -> dict[str, float] | None:
    """With fewer samples than clusters, even real ones would share no cluster with the others."""
    return prd.prd(real, fake) if min(len(real), len(fake)) >= prd.CLUSTERS else None


@shared
def overlap(reference: Reference, fake: Tensor, equal_counts: bool) -> Overlap:
    return reference.overlap(fake, equal_counts)


@shared
def memorisation(training: Reference, fake: Tensor) -> dict[str, float] | None:
    return training.memorisation(fake)


@register_metric("lower", "FD", ratio=True)
def fd(reference: Reference, fake: Tensor) -> float:
    return frechet_distance(reference.gaussian, Gaussian.fit(fake))


@register_metric("lower", unit="share", extractor=CLASSIFIER)
def between(classifier: Classifier, reference: Reference, fake: Tensor) -> float | None:
    if reference.held_out is None:
        return None
    return margins.share_between(classifier, reference.held_out, fake)


@register_metric("higher", "PRD precision", unit="F⅛")
def prd_precision(prd_summary: dict[str, float]) -> float:
    return prd_summary["prd_precision"]


@register_metric("higher", "PRD recall", unit="F₈")
def prd_recall(prd_summary: dict[str, float]) -> float:
    return prd_summary["prd_recall"]


@register_metric("lower", "MSE", unit="per value", ratio=True)
def mse(generator: Sampler, train: Samples, protocol: Protocol) -> float:
    return generator.mse(train, protocol.mse)


@register_metric("lower", "off support", unit="share")
def off_support(to_support: np.ndarray, protocol: Protocol) -> float:
    return float((to_support.min(1) > protocol.margin).mean())


@register_metric("lower", "KID", curve=False, table="neighbours")
def kid(reference: Reference, fake: Tensor) -> float:
    return reference.kernel.to(fake)


@register_metric("higher", unit="share", table="neighbours", version="2")
def precision(overlap: Overlap) -> float:
    return overlap.metrics()["precision"]


@register_metric("higher", unit="share", table="neighbours", version="2")
def recall(overlap: Overlap) -> float:
    return overlap.metrics()["recall"]


@register_metric("higher", table="neighbours", version="2")
def density(overlap: Overlap) -> float:
    return overlap.metrics()["density"]


@register_metric("higher", unit="share", table="neighbours", version="2")
def coverage(overlap: Overlap) -> float:
    return overlap.metrics()["coverage"]


@register_metric(None, "nearest ratio", curve=False, table="copying")
def nearest_ratio(memorisation: dict[str, float]) -> float | None:
    return memorisation.get("nearest_ratio")


@register_metric(None, unit="share", curve=False, table="copying", version="2")
def copied(memorisation: dict[str, float]) -> float:
    return memorisation["copied"]


@register_metric(None, curve=False, table="copying", version="2")
def diversity(images: np.ndarray, real_images: np.ndarray) -> float | None:
    """How far a sample usually is from its nearest fellow, in pixels, over the same among as many real ones."""
    count = min(len(images), len(real_images), DIVERSITY_SAMPLES)

    def usual_distance(pixels: np.ndarray) -> Tensor:
        rows = spread(torch.from_numpy(pixels), count).flatten(1).float()
        return kth_nearest(rows, rows, 2)[0].sqrt().median()

    among_real = usual_distance(real_images)
    return float(usual_distance(images) / among_real) if among_real else None


@register_metric(None, unit="share", table="other")
def duplicates(samples: Samples) -> float:
    return 1 - len(np.unique(samples.keys)) / len(samples)


@register_metric(None, "distinct", table="other")
def distinct_params(generator: Sampler) -> float:
    return distinct_parameters(generator.network)


@register_metric(None, "FD by class", curve=False, table="other")
def class_fd(reference: Reference, fake: Tensor) -> list[float | None] | None:
    return reference.class_distances(fake)


@register_metric(None, "recall by class", curve=False, table="other", version="2")
def class_recall(reference: Reference, fake: Tensor, overlap: Overlap) -> list[float | None] | None:
    return reference.class_recall(fake, overlap)


@register_metric(None, "share by class", curve=False, table="other", extractor=CLASSIFIER)
def class_share(classifier: Classifier, fake: Tensor) -> list[float]:
    return margins.class_shares(classifier, fake)


@register_metric(None, "agreement by class", curve=False, table="other", extractor=CLASSIFIER)
def class_agreement(classifier: Classifier, fake: Tensor, asked_classes: np.ndarray) -> list[float | None]:
    return margins.class_agreement(classifier, fake, torch.from_numpy(asked_classes))


@register_metric(None, unit="share", curve=False)
def kept(kept_share: float) -> float:
    return kept_share
