"""Layers that compute M independent members at once.

The layout of the activations between them belongs to the backend in kernels/.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .kernels import get_backend
from .kernels.folded import Shape as Shape

DCGAN_STD = 0.02
BATCH_AXIS = -4  # of activations, under either backend


def one_hot(y: Tensor, classes: int, dtype: torch.dtype) -> Tensor:
    """(M, B) -> (M, B, K). A product with this, unlike indexing, has a reproducible gradient on CUDA."""
    return (y.unsqueeze(-1) == torch.arange(classes, device=y.device)).to(dtype)


def _normal(shape: tuple[int, ...], mean: float = 0.0, std: float = DCGAN_STD) -> Tensor:
    """Starting values. The meta device gets none, since drawing there would import the compiler."""
    values = torch.empty(shape)
    return values if values.is_meta else values.normal_(mean, std)


class Weighted(nn.Module):
    """A weight of shape (M, rows, ...). It starts as DCGAN's do, or with `bias` as torch.nn's do."""

    u: Tensor | None

    def __init__(self, shape: tuple[int, ...], bias: bool = False) -> None:
        super().__init__()
        bound = math.prod(shape[2:]) ** -0.5
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound) if bias else _normal(shape))
        self.bias = nn.Parameter(torch.empty(shape[:2]).uniform_(-bound, bound)) if bias else None
        self.register_buffer("u", None)

    def normalise_spectrum(self) -> None:
        """From now on, divide each member's weight by its largest singular value (Miyato et al. 2018)."""
        u = _normal((*self.weight.shape[:2], 1), std=1)
        self.u = u if u.is_meta else F.normalize(u, dim=1)

    def unnormalised_weight(self) -> Tensor:
        """The weight before any spectral norm. A layer may make it from its parameter in a fixed way."""
        return self.weight

    def effective_weight(self) -> Tensor:
        weight = self.unnormalised_weight()
        if self.u is None:
            return weight
        matrix = weight.flatten(2)
        with torch.no_grad():
            v = F.normalize((matrix * self.u).sum(1, keepdim=True), dim=2)
            u = F.normalize((matrix * v).sum(2, keepdim=True), dim=1)
            if self.training:
                self.u.copy_(u)
        sigma = (matrix * (u * v)).sum((1, 2), keepdim=True)
        return (matrix / sigma).view_as(self.weight)


class Dense(Weighted):
    """A linear map between two whole feature maps, each flattened as (H, W, C).

    DCGAN's first and last 4×4 convolutions see a single position, so they are of this kind.
    """

    def __init__(self, members: int, inputs: Shape, outputs: Shape, bias: bool = False) -> None:
        super().__init__((members, math.prod(outputs), math.prod(inputs)), bias)
        self.inputs, self.outputs = inputs, outputs

    def forward(self, x: Tensor) -> Tensor:
        return get_backend().apply_linear(x, self.effective_weight(), self.bias, self.inputs, self.outputs)


class Down(Weighted):
    """Conv2d(kernel 4, stride 2, padding 1)."""

    def __init__(self, members: int, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__((members, outputs, 4, 4, inputs), bias)

    def forward(self, x: Tensor) -> Tensor:
        return get_backend().convolve(x, self.effective_weight(), self.bias)


class Up(Weighted):
    """ConvTranspose2d(kernel 4, stride 2, padding 1), without bias."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__((members, inputs, 4, 4, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return get_backend().convolve_transposed(x, self.effective_weight())


class Conv(Weighted):
    """Conv2d(kernel 3, padding 1)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__((members, outputs, 3, 3, inputs), bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return get_backend().convolve(x, self.effective_weight(), self.bias)


class BatchNorm(nn.Module):
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, members: int, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_normal((members, channels), mean=1))
        self.bias = nn.Parameter(torch.zeros(members, channels))
        self.register_buffer("running_mean", torch.zeros(members, channels))
        self.register_buffer("running_var", torch.ones(members, channels))

    def forward(self, x: Tensor, parts: int = 1, slope: float = 1.0) -> Tensor:
        """Each of `parts` consecutive batches has its own statistics. `slope` is that of a rectifier to fuse."""
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        return get_backend().normalize_batch(x, tensors, self.training, parts, slope)


class Rectifier(nn.Module):
    """ReLU, or with a `slope` LeakyReLU."""

    def __init__(self, slope: float = 0.0, inplace: bool = False) -> None:
        super().__init__()
        self.slope, self.inplace = slope, inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.slope, self.inplace) if self.slope else F.relu(x, self.inplace)


class Upsample(nn.Module):
    """Doubles the side, by repeating each pixel."""

    def forward(self, x: Tensor) -> Tensor:
        return get_backend().upsample(x)


class Downsample(nn.Module):
    """Halves the side, by averaging."""

    def forward(self, x: Tensor) -> Tensor:
        return get_backend().downsample(x)


def has_batch_norm(network: nn.Module) -> bool:
    kinds = BatchNorm, nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
    return any(isinstance(layer, kinds) for layer in network.modules())


def has_convolution(network: nn.Module) -> bool:
    """Return whether a network has a layer that the Triton kernels can compute."""
    return any(isinstance(layer, Down | Up | Conv) for layer in network.modules())


class Chain(nn.Sequential):
    """Layers in sequence. The batch is `parts` batches end to end, which only BatchNorm needs apart."""

    def forward(self, input: Tensor, parts: int = 1) -> Tensor:
        x, layers = input, list(self)
        while layers:
            layer = layers.pop(0)
            if isinstance(layer, BatchNorm):
                is_fused = layers and isinstance(layers[0], Rectifier)
                x = layer(x, parts, layers.pop(0).slope if is_fused else 1.0)
            elif parts > 1 and has_batch_norm(layer):
                x = torch.cat([layer(part) for part in x.chunk(parts, BATCH_AXIS)], BATCH_AXIS)
            else:
                x = layer(x)
        return x


class Residual(Chain):
    def forward(self, input: Tensor, parts: int = 1) -> Tensor:
        return input + super().forward(input, parts)


class ClassBias(nn.Module):
    """Adds column k of Section 2.2's matrix B to each sample of class k."""

    def __init__(self, members: int, classes: int, shape: Shape) -> None:
        super().__init__()
        self.weight = nn.Parameter(_normal((members, classes, *shape)))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        bias = one_hot(y, self.weight.shape[1], self.weight.dtype) @ self.weight.flatten(2)
        return x + get_backend().pack(bias.unflatten(2, self.weight.shape[2:]))


class Mixture(nn.Module):
    """The GM-GAN's latent W_k ε + b_k."""

    def __init__(self, members: int, classes: int, latents: int) -> None:
        super().__init__()
        identities = torch.zeros(members, classes, latents, latents)
        identities.diagonal(dim1=2, dim2=3).fill_(1)
        self.weight = nn.Parameter(identities)
        self.bias = nn.Parameter(_normal((members, classes, latents)))

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        chosen = one_hot(y, self.weight.shape[1], self.weight.dtype)
        matrices = (chosen @ self.weight.flatten(2)).unflatten(2, self.weight.shape[2:])  # (M, B, L, L)
        return (matrices * z.unsqueeze(2)).sum(-1) + chosen @ self.bias
