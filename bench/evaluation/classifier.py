"""A few small networks that are fitted to a training set's labels, and together make one classifier.

Their last hidden layers give the features of the `classifier` extractor. Its *margin* on a sample, the greatest mean
logit less the second, tells how far from the nearest boundary between two classes the sample lies.

Each network has four convolutions, or two hidden layers for 2-D points. The bounds on its input's size and on its steps
keep the fit to about a minute of one core, whatever the size of the data.
"""

import math
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.data import Samples
from bench.store.tensors import State, fingerprint
from bench.system.devices import CPU, arithmetic, seeded

VERSION = 2  # of the network and of its fitting. Raise it when either changes.
FEATURES = 128  # of each network
LARGEST_SIDE = 32  # larger images are shrunk to this, which bounds the cost
BATCH = 64
EPOCHS = 20
STEPS = (100, 1000)  # the least and the most for one network, whatever the size of the data
# Which flaws in a sample one network notices depends on its seed. Three halve that chance in a ratio of two distances.
MOST_NETWORKS = 3
TOTAL_STEPS = 1200  # that the networks share, so large data sets get just one
RATE = 3e-3
WEIGHT_DECAY = 0.05
SHIFT = 1 / 16  # of the side: how far a training image is moved at most


def _convolution(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


def _layers_for_images(channels: int) -> nn.Module:
    return nn.Sequential(
        *_convolution(channels, 32, stride=1),
        *_convolution(32, 64, stride=2),
        *_convolution(64, 128, stride=2),
        *_convolution(128, FEATURES, stride=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


def _layers_for_points(coordinates: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(coordinates, FEATURES), nn.ReLU(), nn.Linear(FEATURES, FEATURES), nn.ReLU()
    )


def fitting_steps(samples: int) -> int:
    """Return for how many steps each network is fitted to a training set of this size."""
    return int(np.clip(math.ceil(EPOCHS * samples / BATCH), *STEPS))


def network_count(samples: int) -> int:
    """Return how many networks are fitted to a training set of this size."""
    return min(MOST_NETWORKS, TOTAL_STEPS // fitting_steps(samples))


class Classifier(nn.Module):
    """Called on samples (B, C, H, W), it returns their features (B, networks · FEATURES). Images are in [0, 1]."""

    def __init__(self, shape: tuple[int, int, int], classes: int, networks: int) -> None:
        super().__init__()
        self.channels, height, width = shape
        self.class_count = classes
        self.takes_points = height == width == 1
        self.size = min(height, LARGEST_SIDE), min(width, LARGEST_SIDE)
        layers = _layers_for_points if self.takes_points else _layers_for_images
        self.bodies = nn.ModuleList(layers(self.channels) for _ in range(networks))
        self.heads = nn.ModuleList(nn.Linear(FEATURES, classes) for _ in range(networks))

    @classmethod
    def of(cls, state: State, shape: tuple[int, int, int], classes: int) -> Self:
        """Return a frozen classifier with these weights."""
        networks = sum(key.startswith("heads.") and key.endswith(".weight") for key in state)
        with torch.device("meta"):  # so that no random number is drawn
            classifier = cls(shape, classes, networks)
        classifier.load_state_dict({key: tensor.clone() for key, tensor in state.items()}, assign=True)
        return classifier.eval().requires_grad_(False)

    def weights_hash(self) -> str:
        return fingerprint(self.state_dict())

    def prepared(self, x: Tensor) -> Tensor:
        """Return samples at the size and in the channels that it was fitted to, with images in [−1, 1]."""
        if self.takes_points:
            return x
        if x.shape[2:] != self.size:
            x = F.interpolate(x, self.size, mode="bilinear", antialias=True)
        if x.shape[1] != self.channels:
            x = x.mean(1, keepdim=True).expand(-1, self.channels, -1, -1)
        return (2 * x - 1).contiguous(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        x = self.prepared(x)
        return torch.cat([body(x) for body in self.bodies], 1)

    def logits(self, features: Tensor) -> Tensor:
        """Return the networks' mean logits, (N, classes)."""
        parts = features.split(FEATURES, 1)
        return torch.stack([head(part) for head, part in zip(self.heads, parts, strict=True)]).mean(0)

    def classes(self, features: Tensor) -> Tensor:
        """Return the class (N,) that it gives each sample."""
        return self.logits(features).argmax(1)

    def margins(self, features: Tensor) -> Tensor:
        """Return each sample's greatest logit less its second, (N,)."""
        first, second = self.logits(features).topk(2).values.unbind(1)
        return first - second


def _balanced_order(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return indices that take each class equally often, so that a small class gets as firm a boundary as a large."""
    sizes = np.bincount(labels)
    chances = 1 / sizes[labels]
    return random.choice(len(labels), count, p=chances / chances.sum())


def _shifted(x: Tensor) -> Tensor:
    """Return a batch moved by a few pixels, so that it does not learn where exactly an image's parts lie."""
    height, width = x.shape[2:]
    reach = max(1, round(SHIFT * height))
    top, left = torch.randint(2 * reach + 1, (2,)).tolist()
    return F.pad(x, [reach] * 4, mode="replicate")[:, :, top : top + height, left : left + width]


def fit_network(classifier: Classifier, index: int, train: Samples, steps: int, random: np.random.Generator) -> None:
    """Fit one of a classifier's networks, in place."""
    network = nn.Sequential(classifier.bodies[index], classifier.heads[index])
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps)
    device = next(network.parameters()).device
    for indices in _balanced_order(train.labels, steps * BATCH, random).reshape(steps, BATCH):
        x, y = (
            torch.from_numpy(array).to(device, non_blocking=True)
            for array in (train.take(indices), train.labels[indices])
        )
        x = x.movedim(-1, 1)
        if not classifier.takes_points:
            x = _shifted(classifier.prepared(x / 255))
        loss = F.cross_entropy(network(x), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()


def fit(train: Samples, seed: int, device: torch.device = CPU) -> Classifier:
    """Return a classifier on the CPU. A seed fixes its random draws on every device, and its rounding on each."""
    random = np.random.default_rng(seed)
    with arithmetic(tf32=False, threads=1), seeded(seed, CPU), torch.enable_grad():
        classifier = Classifier(train.shape, len(train.classes), network_count(len(train))).to(device)
        for index in range(len(classifier.bodies)):
            fit_network(classifier, index, train, fitting_steps(len(train)), random)
    return Classifier.of(classifier.cpu().state_dict(), train.shape, len(train.classes))
