"""The layers of a generator and its critic, before any class conditioning."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from torch import nn

from .fast_layers import SmoothUp, WhiteningDown
from .gan import Setup
from .layers import BatchNorm, Conv, Dense, Down, Downsample, Rectifier, Residual, Shape, Up, Upsample

SIZES = sorted(side << levels for side in range(4, 8) for levels in range(2, 6) if side << levels <= 128)
USUAL_WIDTH = 32  # at which the fast DCGAN was searched


class Size(NamedTuple):
    members: int
    width: int


class Backbone(NamedTuple):
    generator: list[nn.Module]  # the first is Dense
    critic: list[nn.Module]  # without its last, linear layer
    features: Shape  # what that last layer reads


def _pyramid(setup: Setup) -> tuple[int, int]:
    """The side of the coarsest map, from 4 to 7, and how often it doubles to reach the image."""
    size = setup.shape[-1]
    if size == 1:
        raise ValueError("2-D points need model.backbone=mlp")
    if size not in SIZES:
        raise ValueError(f"{setup.backbone} cannot make {size} px images; set data.size to one of {SIZES}")
    levels = size.bit_length() - 3
    return size >> levels, levels


def _critic_norm(setup: Setup, members: int, channels: int) -> list[nn.Module]:
    return [BatchNorm(members, channels)] if setup.critic_norm == "batch" else []


def _dcgan_generator(setup: Setup, g: Size) -> list[nn.Module]:
    side, levels = _pyramid(setup)
    channels = [*(g.width << level for level in reversed(range(levels))), setup.shape[0]]  # coarse to fine
    layers: list[nn.Module] = [Dense(g.members, (setup.latents, 1, 1), (channels[0], side, side))]
    for level, (inputs, outputs) in enumerate(pairwise(channels), start=1):
        layers += [BatchNorm(g.members, inputs), Rectifier()]
        if setup.dcgan == "official":
            layers.append(Up(g.members, inputs, outputs))
        else:
            # No BatchNorm follows the last layer, so with few inputs it would start faint and move slowly.
            gain = max(1.0, USUAL_WIDTH / inputs) if level == levels else 1.0
            layers.append(SmoothUp(g.members, inputs, outputs, gain))
    return [*layers, nn.Tanh()]


def _dcgan_critic_channels(setup: Setup, width: int) -> list[int]:
    """Return the channels from fine to coarse. Most of a step is spent in the later layers, so `fast` halves them."""
    _, levels = _pyramid(setup)
    first, *later = (width << level for level in range(levels))
    if setup.dcgan == "fast":
        later = [max(channels // 2, min(channels, USUAL_WIDTH)) for channels in later]
    return [first, *later]


def dcgan(setup: Setup, g: Size, d: Size) -> Backbone:
    """The networks of the official WGAN code, or a form of them that learns sooner."""
    side, _ = _pyramid(setup)
    generator = _dcgan_generator(setup, g)

    channels = _dcgan_critic_channels(setup, d.width)
    # With neither BatchNorm nor biases D(αx) = αD(x), so a mix of faint and harsh images scores as real ones do.
    bias = setup.critic_bias and setup.critic_norm != "batch"
    first = WhiteningDown if setup.dcgan == "fast" else Down
    critic: list[nn.Module] = [first(d.members, setup.shape[0], d.width, bias), Rectifier(0.2, inplace=True)]
    for inputs, outputs in pairwise(channels):
        critic += [Down(d.members, inputs, outputs, bias), *_critic_norm(setup, d.members, outputs)]
        critic += [Rectifier(0.2, inplace=True)]
    return Backbone(generator, critic, (channels[-1], side, side))


def resnet(setup: Setup, g: Size, d: Size) -> Backbone:
    """Pre-activation residual blocks of constant width, one for each resolution."""
    side, levels = _pyramid(setup)

    def normed(outputs: int = g.width) -> list[nn.Module]:
        return [BatchNorm(g.members, g.width), Rectifier(), Conv(g.members, g.width, outputs)]

    def bare() -> list[nn.Module]:
        return [Rectifier(), Conv(d.members, d.width, d.width)]

    generator: list[nn.Module] = [Dense(g.members, (setup.latents, 1, 1), (g.width, side, side))]
    critic: list[nn.Module] = [Conv(d.members, setup.shape[0], d.width), *bare()]
    for _ in range(levels):
        generator += [Upsample(), Residual(*normed(), *normed())]
        critic += [Downsample(), Residual(*bare(), *bare()), *_critic_norm(setup, d.members, d.width)]
    return Backbone([*generator, *normed(setup.shape[0]), nn.Tanh()], [*critic, Rectifier()], (d.width, side, side))


def mlp(setup: Setup, g: Size, d: Size) -> Backbone:
    """Two hidden layers. Images end in tanh; points are unbounded."""

    def dense(size: Size, inputs: Shape | None = None, outputs: Shape | None = None) -> Dense:
        hidden = (size.width, 1, 1)
        return Dense(size.members, inputs or hidden, outputs or hidden, bias=True)

    generator = [dense(g, (setup.latents, 1, 1)), Rectifier(), dense(g), Rectifier(), dense(g, outputs=setup.shape)]
    critic = [dense(d, setup.shape), Rectifier(0.2), dense(d), *_critic_norm(setup, d.members, d.width)]
    squash = [nn.Tanh()] if setup.shape[-1] > 1 else []
    return Backbone([*generator, *squash], [*critic, Rectifier(0.2)], (d.width, 1, 1))


BACKBONES: dict[str, Callable[[Setup, Size, Size], Backbone]] = {"dcgan": dcgan, "resnet": resnet, "mlp": mlp}
