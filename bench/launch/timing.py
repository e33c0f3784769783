"""How long this machine takes for a piece of work. It is timed at a small size, on noise, and scaled in proportion."""

import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from bench.data import Samples
from bench.evaluation.classifier import Classifier, network_count
from bench.evaluation.copying import closeness
from bench.evaluation.features import Features
from bench.evaluation.metrics import METRICS
from bench.evaluation.products import inner_products
from bench.evaluation.reference import Reference
from bench.spec import Corpus, DataFacts, Job, MetricRequest, Protocol
from bench.spec.classifier import CLASSIFIER
from bench.system.devices import synchronise

TIMED_IMAGES = {"cpu": 128, "cuda": 1024}  # that are rendered, or passed through an extractor
TIMED_FEATURES = 2000  # of the generated samples, and of the real ones
COPY_METRICS = {"copied", "nearest_ratio", "class_fd"}  # they seek each sample's neighbours in the whole real set
FEATURE_RANK = 16  # k-means is slower on pure noise than on any real features


def seconds_per_call(work: Callable[[], object], device: torch.device, at_least: float = 0.2) -> float:
    """Return the median time of `work`, leaving out the first call, which is slow."""
    work()
    synchronise(device)
    times: list[float] = []
    while len(times) < 2 or sum(times) < at_least:
        started = time.perf_counter()
        work()
        synchronise(device)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def peak_flops(device: torch.device) -> float:
    """Return the FLOPs a second of a large matrix product, under the current threads and precision."""
    side = 1536 if device.type == "cpu" else 8192
    matrix = torch.ones(side, side, device=device)
    return 2 * side**3 / seconds_per_call(lambda: inner_products(matrix, matrix), device)


def noise_samples(shape: tuple[int, int, int], classes: int, device: torch.device) -> Samples:
    channels, height, width = shape
    labels = np.arange(max(classes, TIMED_IMAGES[device.type])) % classes
    pixels = np.random.default_rng(0).integers(256, size=(len(labels), height, width, channels), dtype=np.uint8)
    is_points = height == 1
    return Samples.of(pixels / np.float32(255) if is_points else pixels, labels, tuple(map(str, range(classes))))


@cache
def _features(extractor: str, real: DataFacts, device: torch.device) -> Features:
    """Return an extractor. A classifier that is not fitted takes as long as one that is."""
    classifier = None
    if extractor == CLASSIFIER:
        classifier = Classifier(real.shape, len(real.counts), network_count(sum(real.counts))).eval()
    return Features(extractor, device, classifier)


class Rates(NamedTuple):
    """What an extractor costs."""

    image_seconds: float  # to extract one image's features
    pair_seconds: float  # to compare one sample with one real image, in a search for neighbours
    dimensions: int


@cache
def _rates(features: Features, shape: tuple[int, int, int]) -> Rates:
    device, images = features.device, noise_samples(shape, 1, features.device)
    image_seconds = seconds_per_call(lambda: features.of(images), device) / len(images)
    dimensions = features.of(images.subset(slice(1))).shape[1]
    fake, real = torch.randn(5 * TIMED_FEATURES, dimensions, device=device).tensor_split([TIMED_FEATURES // 2])
    pair_seconds = seconds_per_call(lambda: closeness(fake, real), device) / (len(fake) * len(real))
    return Rates(image_seconds, pair_seconds, dimensions)


@cache
def _scoring_seconds(
    features: Features, metrics: tuple[str, ...], real_set: DataFacts, real_count: int, samples: int
) -> float:
    """Return the time to score the features of so many samples against those of so many real images."""
    device, rates = features.device, _rates(features, real_set.shape)
    mixing = torch.randn(FEATURE_RANK, rates.dimensions, device=device)

    def made_up(count: int) -> torch.Tensor:
        count = min(count, TIMED_FEATURES)
        signal = torch.randn(count, FEATURE_RANK, device=device) @ mixing
        return signal + 0.1 * torch.randn_like(signal)

    real, fake = made_up(real_count), made_up(samples)
    reference = Reference(real, torch.arange(len(real), device=device) % len(real_set.counts), held_out=made_up(100))
    # A copy each time, since a reference remembers its work on the latest samples.
    scoring = seconds_per_call(
        lambda: reference.evidence(fake.clone, equal_counts=lambda: True).values(metrics), device
    )
    seconds = scoring * samples / len(fake)
    if COPY_METRICS & set(metrics):
        seconds += samples * (real_count - len(real)) * rates.pair_seconds
    return seconds


def real_count(corpus: Corpus, protocol: Protocol) -> int:
    """Return how many training images an extractor takes."""
    count = sum(corpus.facts.counts)
    return min(count, protocol.limits.training) if protocol.limits else count


def request_seconds(job: Job, request: MetricRequest, samples: int, device: torch.device) -> float:
    """Return the time of a request's metrics on so many samples, whose features are at hand."""
    real = job.scored_against
    features = _features(request.protocol.current_extractor, real.facts, device)
    on_features = tuple(name for name in metric_names(request) if METRICS[name].metric.on_features)
    return _scoring_seconds(features, on_features, real.facts, real_count(real, request.protocol), samples)


def metric_names(request: MetricRequest) -> list[str]:
    return [key.partition("@")[0] for key in request.metrics]


def rates_of(extractor: str, real: DataFacts, device: torch.device) -> Rates:
    return _rates(_features(extractor, real, device), real.shape)
