"""Ordinary `nn.Module`s, which know nothing of members, as a single GAN or an ensemble."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations

from .gan import GAN, Partition, Setup, Sharing, check_members, check_sizes, matched_width
from .networks import SharedCritic
from .outputs import Outputs, as_tuple, joined
from .update import Update

Factory = Callable[[Setup, int], nn.Module]  # (setup, width) -> network


class Stack(nn.Module):
    """Runs its members in turn, on slices of parameters that have the member axis first.

    Buffers stay in the members. A loop rather than `vmap`, so that any module works.
    """

    def __init__(self, members: list[nn.Module], conditional: bool) -> None:
        super().__init__()
        self.conditional = conditional
        trained = [name for name, parameter in members[0].named_parameters() if parameter.requires_grad]
        self.stacked = nn.ParameterList(
            torch.stack([member.get_parameter(name).detach() for member in members]) for name in trained
        )
        # A tied weight has several names and one slot.
        slot = {members[0].get_parameter(name): index for index, name in enumerate(trained)}
        named = members[0].named_parameters(remove_duplicate=False)
        self.slots = {name: slot[parameter] for name, parameter in named if parameter in slot}
        for member in members:
            for name in self.slots:
                owner, _, attribute = name.rpartition(".")
                member.get_submodule(owner).register_parameter(attribute, None)
        self.members = nn.ModuleList(members)
        self.register_load_state_dict_post_hook(Stack._ignore_stacked_keys)

    def _ignore_stacked_keys(self, keys: Any) -> None:
        """The hook of `nn.utils.spectral_norm` reports a member's weight as missing, since it is in `stacked`."""
        names = tuple(f".{each}" for name in self.slots for each in (name, name.removesuffix("_orig")))
        keys.missing_keys[:] = [key for key in keys.missing_keys if not key.endswith(names)]

    def __getstate__(self) -> dict[str, Any]:
        """Detach the weights that hooks such as `nn.utils.weight_norm` cache, since `deepcopy` copies only leaves."""
        for attributes in map(vars, self.modules()):
            attributes.update({name: value.detach() for name, value in attributes.items() if isinstance(value, Tensor)})
        return super().__getstate__()

    def each(self, x: Tensor, y: Tensor) -> Iterator[Any]:
        slices = [parameter.unbind() for parameter in self.stacked]
        for k, member in enumerate(self.members):
            weights = {name: slices[slot][k] for name, slot in self.slots.items()}
            inputs = (x[k].contiguous(), y[k]) if self.conditional else (x[k].contiguous(),)
            yield torch.func.functional_call(member, weights, inputs, tie_weights=False)


class PlainGenerator(Stack):
    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        samples = list(self.each(z, y))
        if not isinstance(samples[0], Tensor):
            raise ValueError(f"its generator returns a {type(samples[0]).__name__}, where one tensor is needed")
        return torch.stack(samples)


def _checked_outputs(returned: Any, batch: int) -> Outputs:
    """Return what one member's critic returned, as a tensor or a plain tuple."""
    if isinstance(returned, Tensor):
        return returned
    if not isinstance(returned, tuple | list) or not returned:
        raise ValueError(f"its critic returns a {type(returned).__name__}, not scores or a tuple that starts with them")
    for number, output in enumerate(returned, start=1):
        if not isinstance(output, Tensor) or output.shape[:1] != (batch,):
            raise ValueError(f"output {number} of its critic must be a tensor with a row for each sample")
    return tuple(returned)


class PlainCritic(Stack):
    def forward(self, x: Tensor, y: Tensor, parts: int = 1) -> Outputs:
        by_part = []
        for images, classes in zip(x.chunk(parts, 1), y.chunk(parts, 1), strict=True):
            by_member = [_checked_outputs(returned, images.shape[1]) for returned in self.each(images, classes)]
            by_part.append(joined(torch.stack, by_member))
        scores, *further = as_tuple(joined(partial(torch.cat, dim=1), by_part))
        if scores.numel() == y.numel():  # (B, 1) is as good as (B,)
            scores = scores.view(y.shape)
        return (scores, *further) if further else scores


def _critic(setup: Setup, factory: Factory, width: int) -> nn.Module:
    critic = factory(setup, width)
    if setup.critic_norm == "spectral":
        for layer in list(critic.modules()):
            # A layer that is normalised already, by a hook or a parametrization, has no parameter named `weight`.
            if isinstance(layer, nn.Linear | nn.Conv2d) and "weight" in dict(layer.named_parameters()):
                parametrizations.spectral_norm(layer)
    return critic


def single(
    setup: Setup, generator: Factory, critic: Factory, conditional: bool = False, update: Update | None = None
) -> GAN:
    """One pair at full width. A conditional pair is called with the class indices as a second argument."""
    if conditional:
        setup.require_classes()
    return GAN(
        PlainGenerator([generator(setup, setup.width)], conditional),
        PlainCritic([_critic(setup, critic, setup.single_critic_width)], conditional),
        members=1,
        latents=setup.latents,
        follows_classes=conditional,
        update=Update() if update is None else update,
    )


def ensemble(
    setup: Setup,
    generator: Factory,
    critic: Factory,
    width: int | None = None,
    sharing: Sharing | None = None,
    critic_width: int | None = None,
    shared_critic: bool = False,
    update: Update | None = None,
    members: int | None = None,
) -> GAN:
    """A pair for each class. Unless given, the width is matched to the parameters of `single`.

    A shared critic is that of a conditional `single`: one for all classes, at its width unless given.

    With `members`, there are that many and no labels: each draws from the whole data, and a shared critic takes
    images alone. The modules are then told `members` as `setup.classes`.
    """
    has_labels = members is None
    if members is not None:
        check_members(members)
        setup = replace(setup, classes=members)
    setup.require_classes()
    check_sizes(width=width, critic_width=critic_width)
    width = width or matched_width(setup, lambda w: generator(setup, w))
    generators = PlainGenerator([generator(setup, width) for _ in range(setup.classes)], conditional=False)
    count, usual = (1, setup.single_critic_width) if shared_critic else (setup.classes, width)
    modules = [_critic(setup, critic, critic_width or usual) for _ in range(count)]
    critics = PlainCritic(modules, conditional=shared_critic and has_labels)
    return GAN(
        generators,
        SharedCritic(critics) if shared_critic else critics,
        members=setup.classes,
        latents=setup.latents,
        follows_classes=has_labels,
        sharing=sharing or Sharing(),
        partition=Partition("classes" if has_labels else "undivided"),
        shared_critic=shared_critic,
        update=Update() if update is None else update,
    )
