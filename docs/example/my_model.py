"""A plug-in: two ordinary modules, as a single GAN and as an ensemble with no more parameters."""

import math

from torch import nn

from bench.models import GAN, Setup, ensemble, register, single


def generator(setup: Setup, width: int) -> nn.Module:
    """(B, latents) -> (B, C, H, W) in [-1, 1]."""
    hidden = [nn.Linear(setup.latents, 4 * width), nn.BatchNorm1d(4 * width), nn.ReLU()]
    image = [nn.Linear(4 * width, math.prod(setup.shape)), nn.Tanh(), nn.Unflatten(1, setup.shape)]
    return nn.Sequential(*hidden, *image)


def critic(setup: Setup, width: int) -> nn.Module:
    """(B, C, H, W) -> (B, 1)."""
    hidden = [nn.Flatten(), nn.Linear(math.prod(setup.shape), 4 * width), nn.LeakyReLU(0.2)]
    return nn.Sequential(*hidden, nn.Linear(4 * width, 1))


@register
def my_gan(setup: Setup) -> GAN:
    return single(setup, generator, critic)


@register
def my_ensemble(setup: Setup, width: int | None = None) -> GAN:
    return ensemble(setup, generator, critic, width)
