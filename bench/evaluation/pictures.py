"""Small files that let a report show what a generator draws, without the generator."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bench.data import Samples
from bench.spec import Job, Protocol
from bench.spec.classifier import CLASSIFIER
from bench.store.cells import Picture

from .classifier import Classifier
from .evaluator import Evaluator, SampleSource
from .features import Features
from .given import GivenSamples
from .loaded import dataset_of, reference_of
from .margins import between_limit
from .neighbours import kth_nearest
from .sampling import Sampler

COLUMNS, MOST_ROWS, PATHS = 10, 20, 5
CROSSING_ENDS = 100  # samples, among which the two ends of a path are found
CROSSING_POINTS = 73  # so that every eighth makes a row of ten
FRAMED_SAMPLES = 6 * COLUMNS
FRAME_COLOUR = (255, 40, 40)
PLOTTED_POINTS, PLANE_SIDE, PLANE_RADIUS = 3000, 96, 3.0


def _grid(images: np.ndarray) -> np.ndarray:
    """(rows · COLUMNS, H, W, C) -> (rows · H, COLUMNS · W, C)."""
    return np.vstack([np.hstack(list(row)) for row in np.split(images, len(images) // COLUMNS)])


def _png(images: np.ndarray) -> bytes:
    Image.fromarray(_grid(images).squeeze()).save(content := io.BytesIO(), "PNG", optimize=True)
    return content.getvalue()


def _parts(sizes: Sequence[int]) -> torch.Tensor:
    """For each row of a grid: one for each of the first classes, or a square of the only one."""
    return torch.arange(min(len(sizes), MOST_ROWS)) if len(sizes) > 1 else torch.zeros(COLUMNS, dtype=torch.long)


def _given_samples(given: GivenSamples, classes: np.ndarray) -> np.ndarray:
    """Return the first samples of the class that each tile asks for. A tile for which none is left stays white."""
    tiles = np.full((len(classes), *given.pixels.shape[1:]), 255, np.uint8)
    for label in np.unique(classes):
        places = np.flatnonzero(classes == label)
        chosen = np.flatnonzero(given.labels == label)[: len(places)]
        tiles[places[: len(chosen)]] = given.pixels[chosen]
    return tiles


def _samples(sampler: SampleSource, job: Job) -> np.ndarray:
    y = _parts(job.part_sizes).repeat_interleave(COLUMNS)
    if isinstance(sampler, GivenSamples):
        return _given_samples(sampler, y.numpy() if job.model.follows_classes else np.zeros(len(y), int))
    return sampler.render(sampler.draw(len(y), job.sample_seed)[0], y)


def sample_grid(sampler: SampleSource, job: Job) -> np.ndarray:
    return _grid(_samples(sampler, job))


def real_grid(train: Samples) -> bytes:
    """A class of fewer than ten images repeats them."""
    rows = _parts(train.counts.tolist()).tolist()
    indices = [np.resize(np.flatnonzero(train.labels == k), rows.count(k) * COLUMNS) for k in dict.fromkeys(rows)]
    return _png(train.take(np.concatenate(indices)))


def _nearest(sampler: SampleSource, evaluator: Evaluator, protocol: Protocol) -> np.ndarray:
    """Return the first samples that were scored, and below each its nearest training image in a protocol's features."""
    job = evaluator.job
    samples = Samples.of(evaluator.first_samples(sampler, COLUMNS)[0])
    features = evaluator.features(protocol)
    nearest = kth_nearest(features.of(samples), reference_of(job.data, features).features, 1)[1]
    return np.concatenate([samples.take(slice(None)), dataset_of(job.data).train.take(nearest.cpu().numpy())])


def _interpolation(sampler: Sampler, job: Job) -> np.ndarray:
    """Return samples along a path between two latents, for each of the first classes."""
    y = _parts(job.part_sizes)[:PATHS]
    start, end = sampler.draw(2 * len(y), job.sample_seed)[0].unsqueeze(1).chunk(2)  # each (paths, 1, L)
    return sampler.render(_path(start, end, COLUMNS).flatten(0, 1), y.repeat_interleave(COLUMNS))


def _path(start: Tensor, end: Tensor, count: int) -> Tensor:
    """Return latents (..., count, L) along a quarter circle, where each point is as likely as its ends."""
    angle = torch.linspace(0, torch.pi / 2, count).unsqueeze(1)
    return angle.cos() * start + angle.sin() * end


def row_of(images: np.ndarray) -> bytes:
    """Return a PNG of the first ten images, side by side. If there are fewer, they repeat."""
    return _png(images[np.arange(COLUMNS) % len(images)])


def most_doubtful(samples: Samples, features: Tensor, classifier: Classifier | None) -> bytes:
    """Return a PNG of the ten samples with the least margins, the least first. `features` are the classifier's."""
    assert classifier is not None
    margins = classifier.margins(features)
    return row_of(samples.take(margins.argsort(stable=True)[:COLUMNS].cpu().numpy()))


def _judged(images: np.ndarray, features: Features) -> tuple[Tensor, Tensor]:
    """Return the classifier's margin and class for each of these images, in their order."""
    classifier = features.classifier
    assert classifier is not None
    samples = Samples.of(images)
    in_order = features.of(samples)[samples.rows.argsort()]
    return classifier.margins(in_order).cpu(), classifier.classes(in_order).cpu()


def _limit(evaluator: Evaluator, features: Features) -> float:
    """Return the margin under which a sample is between the classes."""
    held_out = reference_of(evaluator.job.scored_against, features).held_out
    assert features.classifier is not None and held_out is not None
    return between_limit(features.classifier, held_out)


def _framed(sampler: SampleSource, evaluator: Evaluator, protocol: Protocol) -> bytes:
    """Return a PNG of a random choice of the scored samples, with a frame on each that is between the classes."""
    scored = evaluator.draw(sampler, protocol.samples)
    order = np.random.default_rng(evaluator.job.sample_seed).permutation(len(scored))
    images = scored.take(np.resize(order, FRAMED_SAMPLES))  # if there are fewer, they repeat
    features = evaluator.features(protocol)
    margins, _ = _judged(images, features)

    tiles = np.broadcast_to(images, (*images.shape[:3], 3)).copy()
    thickness = max(1, images.shape[1] // 14)
    is_frame = np.ones(images.shape[1:3], bool)
    is_frame[thickness:-thickness, thickness:-thickness] = False
    for index in np.flatnonzero(margins < _limit(evaluator, features)):
        tiles[index, is_frame] = FRAME_COLOUR
    return _png(tiles)


def _crossing(sampler: Sampler, evaluator: Evaluator, protocol: Protocol) -> bytes:
    """Return one latent path from a class to another, with its samples, their margins and their classes.

    It joins the first sample whose margin is above the median to the first such sample of another class.
    """
    features = evaluator.features(protocol)
    z = sampler.draw(CROSSING_ENDS, evaluator.job.sample_seed)[0]
    margins, classes = _judged(sampler.render(z, torch.zeros(len(z), dtype=torch.long)), features)
    first, *others = torch.nonzero(margins >= margins.median()).flatten().tolist()
    last = next((other for other in others if classes[other] != classes[first]), others[0])

    path = _path(z[first], z[last], CROSSING_POINTS)
    images = sampler.render(path, torch.zeros(len(path), dtype=torch.long))
    margins, classes = _judged(images, features)
    content = io.BytesIO()
    limit = _limit(evaluator, features)
    np.savez_compressed(content, images=images, margins=margins.numpy(), classes=classes.numpy(), limit=limit)
    return content.getvalue()


def _planes(sampler: SampleSource, evaluator: Evaluator) -> bytes:
    """For 2-D data: samples and, given a generator, the component that each point of each latent plane lands on."""

    def component(points: np.ndarray) -> np.ndarray:
        distances = evaluator.to_support(points)
        return np.where(distances.min(1) > evaluator.job.protocol.margin, -1, distances.argmin(1)).astype(np.int8)

    points = evaluator.first_samples(sampler, PLOTTED_POINTS)[0].reshape(-1, 2)
    stored: dict[str, Any] = {"points": points.astype(np.float16), "component": component(points)}
    if isinstance(sampler, Sampler):
        axis = torch.linspace(-PLANE_RADIUS, PLANE_RADIUS, PLANE_SIDE)
        z = torch.zeros(PLANE_SIDE**2, sampler.latents)
        z[:, :2] = torch.cartesian_prod(axis, axis)[:, : sampler.latents]
        parts = range(min(len(sampler.pi), MOST_ROWS))
        planes = [component(sampler.render(z, torch.full((len(z),), k))) for k in parts]
        stored |= {"planes": np.reshape(planes, (-1, PLANE_SIDE, PLANE_SIDE)), "radius": PLANE_RADIUS}
    content = io.BytesIO()
    np.savez_compressed(content, **stored)
    return content.getvalue()


def pictures(sampler: SampleSource, evaluator: Evaluator) -> list[tuple[Picture, str, Callable[[], bytes]]]:
    """Each one's kind and suffix, and how to make it."""
    job = evaluator.job
    if job.data.facts.is_points:
        return [("samples", ".npz", lambda: _planes(sampler, evaluator))]
    kinds: list[tuple[Picture, str, Callable[[], bytes]]] = [("samples", ".png", lambda: _png(_samples(sampler, job)))]
    if isinstance(sampler, Sampler):
        kinds.append(("interpolation", ".png", lambda: _png(_interpolation(sampler, job))))
    copy_protocol = job.copy_protocol
    if copy_protocol:
        kinds.append(("nearest", ".png", lambda: _png(_nearest(sampler, evaluator, copy_protocol))))
    protocol = next((request.protocol for request in job.final if request.protocol.extractor == CLASSIFIER), None)
    if protocol is None or job.data.facts.held_out is None:
        return kinds

    def doubtful() -> bytes:
        samples = evaluator.draw(sampler, protocol.samples)
        features = evaluator.features_of_draw(sampler, protocol)
        return most_doubtful(samples, features, evaluator.features(protocol).classifier)

    kinds.append(("doubtful", ".png", doubtful))
    kinds.append(("framed", ".png", lambda: _framed(sampler, evaluator, protocol)))
    if isinstance(sampler, Sampler) and job.model.is_unconditional:
        kinds.append(("crossing", ".npz", lambda: _crossing(sampler, evaluator, protocol)))
    return kinds
