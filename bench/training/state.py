"""All that training changes: the networks, their optimisers, the moving average and the latest losses.

It is all tensors that are changed in place. That is what lets a CUDA graph replay an update, and a checkpoint
restore one.
"""

import copy
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from bench.models import GAN, Sharing
from bench.models.layers import has_batch_norm
from bench.models.weighted_norm import WeightedBatchNorm
from bench.spec import Recipe

from .objectives import OBJECTIVES
from .optimisers import Optimiser, optimiser_for

LOSSES = ("critic_loss", "generator_loss", "wasserstein")
CRITIC_LOSS, GENERATOR_LOSS, GAP = range(len(LOSSES))


class Average(nn.Module):
    """A moving average of a generator's weights and of its BatchNorm statistics."""

    count: Tensor

    def __init__(self, generator: nn.Module, decay: float) -> None:
        super().__init__()
        self.generator, self.decay = copy.deepcopy(generator).requires_grad_(False), decay
        self.register_buffer("count", next(generator.parameters()).new_zeros(()))

    @torch.no_grad()
    def follow(self, generator: nn.Module) -> None:
        self.count += 1
        # A short memory at first, so that the random start does not linger.
        rate = 1 - (self.count / (self.count + 9)).clamp(max=self.decay)
        averages, latest = (network.state_dict(keep_vars=True).values() for network in (self.generator, generator))
        for mean, new in zip(averages, latest, strict=True):
            if mean.is_floating_point():
                mean.lerp_(new, rate)
            else:
                mean.copy_(new)


class TrainingState:
    def __init__(self, gan: GAN, recipe: Recipe, device: torch.device, counts: Sequence[int] | None = None) -> None:
        """`counts` are the sizes of the classes, which are equal unless given."""
        self.gan, self.recipe, self.objective = gan, recipe, OBJECTIVES[recipe.objective]
        self.device = device
        if self.objective.penalises_gradients and recipe.gamma and has_batch_norm(gan.critic):
            raise ValueError(
                f"{recipe.objective} penalises each sample's gradient, so the critic cannot have BatchNorm"
            )
        self.networks = nn.ModuleDict({"generator": gan.generator, "critic": gan.critic}).to(device).train()
        self.networks["further"] = gan.update.to(device)  # in the mode that they were given: some may be pretrained

        # Each network that `Step.minimise` takes, with the name of its optimiser.
        self.names = {gan.generator: "generator", gan.critic: "critic"}
        at_critics_rate = recipe.replace(lr=recipe.critic_lr or recipe.lr)
        self.optimisers = {
            "generator": optimiser_for(gan.generator, recipe, gan.sharing),
            "critic": optimiser_for(gan.critic, at_critics_rate, Sharing() if gan.shared_critic else gan.sharing),
        }
        for name, network in gan.update.named_children():
            self.names[network] = f"further.{name}"
            if any(parameter.requires_grad for parameter in network.parameters()):
                self.optimisers[self.names[network]] = optimiser_for(network, at_critics_rate, Sharing())

        # Members' losses are summed as in Equation 4, since a mean would multiply the effective λ by K.
        self.critic_weights = torch.ones(gan.members, device=device)
        self.critic_statistics: AbstractContextManager = nullcontext()
        if gan.shared_critic:
            # But one critic's loss is a mean over the data, as a conditional GAN's is. Every member brings the
            # same batch, so each counts by its π.
            sizes = counts or [1] * gan.members
            self.critic_weights = torch.tensor(sizes, device=device) / sum(sizes)
            if len(set(sizes)) > 1 and has_batch_norm(gan.critic):
                self.critic_statistics = WeightedBatchNorm(self.critic_weights)
        self.losses = torch.zeros(len(LOSSES), device=device)  # the latest, per member
        self.step_number = torch.zeros((), dtype=torch.long, device=device)  # the loop sets it, as it does the rates

        self.average: Average | None = None
        self.evaluated = gan.generator  # what evaluation draws from
        if recipe.average:
            self.networks["average"] = self.average = Average(gan.generator, recipe.average)
            self.evaluated = self.average.generator

    def state(self) -> dict[str, Tensor]:
        """Every tensor that an update changes. These are the live tensors, not copies."""
        state = {"losses": self.losses, **self.networks.state_dict()}
        for name, optimiser in self.optimisers.items():
            state |= {f"optimiser.{name}.{key}": tensor for key, tensor in optimiser.state().items()}
        return state

    def copy_of_state(self) -> dict[str, Tensor]:
        return {key: tensor.clone() for key, tensor in self.state().items()}

    def load(self, state: dict[str, Tensor]) -> None:
        for key, tensor in self.state().items():
            tensor.copy_(state[key])

    def optimisers_of(self, networks: Iterable[nn.Module]) -> list[Optimiser]:
        """Return the optimisers of these networks. A further network with nothing to train has none."""
        optimisers = []
        for network in dict.fromkeys(networks):
            if network not in self.names:
                raise ValueError(
                    f"a {type(network).__name__} has no optimiser; give step.generator, step.critic, or a module that "
                    "is an attribute of the update"
                )
            if self.names[network] in self.optimisers:
                optimisers.append(self.optimisers[self.names[network]])
        return optimisers

    def autocast(self, enabled: bool) -> AbstractContextManager:
        """Return a context that turns the recipe's bfloat16 on or off."""
        if self.recipe.precision != "bfloat16":
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)
