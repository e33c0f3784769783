"""Controls: spoilt copies of the held-out samples. Their distances show what a model's distance means."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from bench.data import Samples
from bench.system.devices import CPU

from .frechet import Gaussian, frechet_distance

SEED = 0
COVARIANCE_SAMPLES = 5000  # of the training set, which the noise takes its covariance from
FEW = 5  # samples, which `few_images` repeats
BLUR = 1 / 16  # the blur's standard deviation, as a share of the image's side
RESAMPLES = 10  # for the sampling noise of a distance
ROWS = 256  # of noise at a time, which bounds the memory


def _like(real: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return values as the real samples are stored: images in 8 bits, and points as they are."""
    if real.dtype == np.uint8:
        values = values.round().clip(0, 255)
    return values.astype(real.dtype)


def gaussian(train: Samples, count: int, device: torch.device = CPU) -> np.ndarray:
    """Return Gaussian noise with the training set's mean and covariance.

    Each sample is the mean plus a random sum of centred training samples, so the covariance is never formed.
    """
    real = train.take(slice(COVARIANCE_SAMPLES))
    rows = real.reshape(len(real), -1).astype(np.float32)
    mean = rows.mean(0)
    rows -= mean
    rows /= np.sqrt(len(rows) - 1)
    random = np.random.default_rng(SEED)
    blocks, basis = [], torch.from_numpy(rows).to(device)
    for start in range(0, count, ROWS):
        weights = random.standard_normal((min(ROWS, count - start), len(rows)), np.float32)
        blocks.append(_like(real, mean + (torch.from_numpy(weights).to(device) @ basis).cpu().numpy()))
    return np.concatenate(blocks).reshape(count, *real.shape[1:])


def blends(real: np.ndarray) -> np.ndarray:
    """Return the mean of each sample and the next. Samples come shuffled, so that is a random pair."""
    return _like(real, (real.astype(np.float32) + np.roll(real, 1, axis=0)) / 2)


def blur(real: np.ndarray) -> np.ndarray:
    from scipy.ndimage import gaussian_filter  # slow to import, and only calibration needs it

    sigma = BLUR * real.shape[1]
    return _like(real, gaussian_filter(real, (0, sigma, sigma, 0), output=np.float32))


def _repeated(samples: Samples, count: int) -> np.ndarray:
    """Return the first `count` samples, starting again if there are fewer."""
    return samples.take(np.arange(count) % len(samples))


def controls(
    train: Samples, held_out: Samples, count: int, device: torch.device = CPU
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each control's name and samples. Each has `count` samples, or as many as are held out if that is less."""
    real = held_out.take(slice(count))
    yield "gaussian", gaussian(train, len(real), device)
    yield "blends", blends(real)
    yield "few_images", _repeated(held_out.subset(slice(min(FEW, len(real) // 2))), len(real))
    if len(train.classes) > 1:
        first_half = train.classes[: len(train.classes) // 2]
        # Held-out samples may have come without labels. Then training samples stand in for them.
        half = held_out.of_classes(first_half) if set(first_half) & set(held_out.classes) else None
        yield "half_classes", _repeated(half or train.of_classes(first_half), len(real))
    if real.dtype == np.uint8:
        yield "blur", blur(real)


def sampling_noise(reference: Gaussian, features: Tensor) -> float:
    """Return the standard deviation of these samples' distance from the reference, by the bootstrap."""
    random = torch.Generator().manual_seed(SEED)
    distances = []
    for _ in range(RESAMPLES):
        rows = torch.randint(len(features), (len(features),), generator=random).to(features.device)
        distances.append(frechet_distance(reference, Gaussian.fit(features[rows])))
    return float(np.std(distances, ddof=1))
