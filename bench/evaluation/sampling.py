"""Drawing from a trained generator."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from bench.data import Samples
from bench.evaluation.recovery import smallest_errors
from bench.models import GAN
from bench.spec import Recovery
from bench.system.devices import CPU, arithmetic, seeded
from bench.system.errors import Diverged
from bench.system.gpu_sharing import reserve_gpu
from bench.training.updates import to_signed

BATCH = 512  # over all members
JACOBIAN_SIGMA = 1e-3
JACOBIAN_DRAWS = 10


class Sampler:
    """A frozen copy of a generator. It uses BatchNorm's running statistics, and cannot disturb training."""

    def __init__(self, gan: GAN, generator: nn.Module, counts: Sequence[int], batch: int = BATCH) -> None:
        self.network = copy.deepcopy(generator).eval().requires_grad_(False)
        self.device = next(self.network.parameters()).device
        self.members, self.latents, self.batch = gan.members, gan.latents, batch
        self.is_undivided = gan.partition.kind == "undivided"
        self.pi = np.array(counts) / sum(counts)

    def draw(self, count: int, seed: int) -> tuple[Tensor, Tensor]:
        """Latents (N, L), and classes (N,) with probabilities π. The same on every device."""
        for_z, for_y = np.random.default_rng(seed).spawn(2)
        z = for_z.standard_normal((count, self.latents), np.float32)
        return torch.from_numpy(z), torch.from_numpy(for_y.choice(len(self.pi), count, p=self.pi))

    def _batches(self, y: Tensor) -> Iterator[Tensor]:
        """Indices (M, B) that put each sample in its member's row. Rows are padded with −1."""
        member = y if self.members > 1 else torch.zeros_like(y)
        queues = member.argsort(stable=True).split(member.bincount(minlength=self.members).tolist())
        width = max(1, self.batch // self.members)
        for start in range(0, max(map(len, queues)), width):
            rows = [queue[start : start + width] for queue in queues]
            yield nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)

    def _generate(self, z: Tensor, y: Tensor) -> Tensor:
        return self.network(z.to(self.device), y.to(self.device))

    @torch.no_grad()
    def render(self, z: Tensor, y: Tensor) -> np.ndarray:
        """(N, H, W, C) as data is stored. Images are clipped and rounded to 8 bits, as they would be in a file."""
        rendered = None
        for index in self._batches(y):
            x = self._generate(z[index], y[index]).movedim(2, -1)
            if not x.isfinite().all():
                raise Diverged("the generator's output is not finite")
            if x.shape[2] > 1:
                x = ((x + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)
            if rendered is None:
                rendered = torch.empty(len(z), *x.shape[2:], dtype=x.dtype)
            rendered[index[index >= 0]] = x.cpu()[index >= 0]
        assert rendered is not None
        return rendered.numpy()

    @torch.no_grad()
    def probe_outputs(self) -> Tensor:
        """A few values from fixed latents. Stored beside the weights, they show if the code has changed."""
        z = self.draw(2 * self.members, seed=0)[0].view(self.members, 2, -1)
        network = self.network if self.device == CPU else copy.deepcopy(self.network).cpu()  # for the same noise
        with seeded(0, CPU):
            values = network(z, torch.arange(self.members)[:, None].expand(-1, 2)).flatten()
        return values[:: 1 + 2 * (len(values) // 1024)].clone()

    @torch.no_grad()
    def jacobian_norms(self, z: Tensor, y: Tensor) -> Tensor:
        """Tanielian et al. 2020: the mean of ‖G(z + ε) − G(z)‖² / σ² over a few draws of ε."""
        random = torch.Generator().manual_seed(0)
        norms = torch.zeros(len(z))
        for index in self._batches(y):
            centre = self._generate(z[index], y[index])
            for _ in range(JACOBIAN_DRAWS):
                nearby = z[index] + JACOBIAN_SIGMA * torch.randn(z[index].shape, generator=random)
                moved = (self._generate(nearby, y[index]) - centre).square().sum((2, 3, 4)).cpu()
                norms[index[index >= 0]] += moved[index >= 0]
        return norms / (JACOBIAN_DRAWS * JACOBIAN_SIGMA**2)

    def mse(self, train: Samples, effort: Recovery) -> float:
        """With pixels in [0, 1]. Every model gets the same images, the same starts and each image's class.

        If the data was not divided, no member has an image as its own, so each tries from those starts.
        """
        images = train.subset(slice(effort.images))
        image = np.arange(len(images)).repeat(effort.starts)
        z, y = self.draw(len(image), seed=0)[0], torch.from_numpy(images.labels[image])
        if self.is_undivided:
            y = torch.arange(self.members).repeat(len(image))
            image, z = image.repeat(self.members), z.repeat_interleave(self.members, 0)
        errors = torch.empty(len(image))
        is_gpu = self.device.type == "cuda"
        for index in self._batches(y):
            targets = to_signed(torch.from_numpy(images.take(image[index.numpy()])).to(self.device))
            generate = partial(self._generate, y=y[index].to(self.device))
            # The seed is for a generator that draws noise of its own.
            with seeded(0, self.device), reserve_gpu(self.device, len(image)), arithmetic(tf32=is_gpu):
                smallest = smallest_errors(generate, z[index].to(self.device), targets, effort.steps).cpu()
            errors[index[index >= 0]] = smallest[index >= 0]
        scale = 4 if train.pixels.dtype == np.uint8 else 1
        return float(errors.view(len(images), -1).amin(1).double().mean()) / scale
