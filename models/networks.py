"""A backbone, the ways in which the class can enter it, and the width that the parameter budget buys."""

import math
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from .backbones import BACKBONES, Backbone, Size
from .gan import GAN, Setup, count_parameters, greatest_width
from .kernels import get_backend
from .layers import Chain, ClassBias, Dense, Mixture, Weighted, one_hot
from .outputs import Outputs, each_output

GeneratorClass = Literal["bias", "mixture"] | None
CriticClass = Literal["bias", "projection", "head"] | None  # a critic with a head is not told the class, but guesses it


class Generator(nn.Module):
    def __init__(self, setup: Setup, members: int, backbone: Backbone, conditioning: GeneratorClass) -> None:
        super().__init__()
        first, *rest = backbone.generator
        assert isinstance(first, Dense)
        self.mixture = Mixture(members, setup.classes, setup.latents) if conditioning == "mixture" else None
        self.first = first
        self.class_bias = ClassBias(members, setup.classes, first.outputs) if conditioning == "bias" else None
        self.rest = Chain(*rest)
        self.channels = setup.shape[0]

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        if self.mixture is not None:
            z = self.mixture(z, y)
        x = self.first(get_backend().pack(z[..., None, None]))
        if self.class_bias is not None:
            x = self.class_bias(x, y)
        return get_backend().unpack(self.rest(x), len(z), self.channels)


class Critic(nn.Module):
    def __init__(self, setup: Setup, members: int, backbone: Backbone, conditioning: CriticClass) -> None:
        super().__init__()
        first, *rest = backbone.critic
        assert isinstance(first, Weighted)
        per_channel, per_class = (first.weight.shape[1], 1, 1), (setup.classes, 1, 1)
        self.first = first
        self.class_bias = ClassBias(members, setup.classes, per_channel) if conditioning == "bias" else None
        self.rest = Chain(*rest)
        has_bias = first.bias is not None
        self.last = Dense(members, backbone.features, (1, 1, 1), bias=has_bias)
        self.projection = Dense(members, backbone.features, per_class) if conditioning == "projection" else None
        self.head = Dense(members, backbone.features, per_class, bias=has_bias) if conditioning == "head" else None
        if setup.critic_norm == "spectral":
            for layer in self.modules():
                if isinstance(layer, Weighted):
                    layer.normalise_spectrum()

    def forward(self, x: Tensor, y: Tensor, parts: int = 1) -> Outputs:
        members = len(x)
        x = self.first(get_backend().pack(x))
        if self.class_bias is not None:
            x = self.class_bias(x, y)
        x = self.rest(x, parts)

        def read_out(layer: Dense) -> Tensor:
            return get_backend().unpack_vectors(layer(x), members, layer.outputs[0])

        score = read_out(self.last).squeeze(2)
        if self.projection is not None:
            by_class = read_out(self.projection)  # (M, B, K)
            score = score + (by_class * one_hot(y, by_class.shape[2], by_class.dtype)).sum(2)
        if self.head is not None:
            return score, read_out(self.head)  # logits (M, B, K)
        return score


class SharedCritic(nn.Module):
    """One critic, which sees the samples of all members as one batch. A member's class is its number."""

    def __init__(self, critic: nn.Module) -> None:
        super().__init__()
        self.critic = critic

    def forward(self, x: Tensor, y: Tensor, parts: int = 1) -> Outputs:
        # (M, B) -> (1, B·M). With the batch outermost, each part stays in one piece.
        outputs = self.critic(x.transpose(0, 1).flatten(0, 1)[None], y.T.flatten()[None], parts)
        return each_output(lambda output: output[0].unflatten(0, (-1, len(x))).transpose(0, 1), outputs)


def stacked_gan(
    setup: Setup,
    members: int,
    width: int,
    generator_class: GeneratorClass = None,
    critic_class: CriticClass = None,
    critic_size: Size | None = None,
) -> GAN:
    """Unless `critic_size` says otherwise, each generator has a critic of its own width."""
    g = Size(members, width)
    d = critic_size or g
    backbone = BACKBONES[setup.backbone](setup, g, d)
    generator = Generator(setup, members, backbone, generator_class)
    critic, shared = Critic(setup, d.members, backbone, critic_class), d.members < members
    return GAN(
        generator,
        SharedCritic(critic) if shared else critic,
        members,
        setup.latents,
        follows_classes=members > 1 or generator_class is not None,
        shared_critic=shared,
    )


def _generator_parameters(setup: Setup, width: int, conditioning: GeneratorClass = None) -> int:
    with torch.device("meta"):  # which takes no memory and draws no random numbers
        return count_parameters(stacked_gan(setup, 1, width, conditioning).generator)


def parameter_budget(setup: Setup) -> int:
    """The parameters of the plain single generator, at the matrix's width and latents."""
    return _generator_parameters(setup, setup.width)


def affordable_width(setup: Setup, members: int, latents: int, conditioning: GeneratorClass = None) -> int:
    """The greatest width at which `members` generators with these latents fit the parameter budget together."""
    most_parameters, with_latents = parameter_budget(setup), replace(setup, latents=latents)
    widest = math.isqrt(most_parameters)  # every backbone has a layer of at least width² weights
    return greatest_width(
        lambda width: _generator_parameters(with_latents, width, conditioning), most_parameters, widest, members
    )
