"""What a model's `Update` is handed: one batch, the recipe's objective and augmentation, and the optimisers.

`bench.models.Step` says what each part means.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.models.outputs import Outputs, scores_of

from .augment import augmented
from .optimisers import minimise
from .schedule import Kind
from .state import CRITIC_LOSS, GAP, GENERATOR_LOSS, TrainingState


class BatchStep:
    def __init__(self, state: TrainingState, kind: Kind, real: Tensor, y: Tensor) -> None:
        self._state = state
        self.real = real
        self.y = y
        self.trains_critic = kind.critic
        self.trains_generator = kind.generator
        self.generator = state.gan.generator
        self.critic = state.gan.critic
        self.number = state.step_number
        self.rate = state.optimisers["generator"].lr
        # A penalty that is taken at every nth update weighs n times as much (Karras et al. 2020).
        self.penalty_scale = state.recipe.penalty_every if kind.penalty else 0

    def noise(self) -> Tensor:
        return torch.randn(*self.y.shape, self._state.gan.latents, device=self.y.device)

    def generate(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        return self.generator(z, self.y if y is None else y)

    def augment(self, x: Tensor) -> Tensor:
        return augmented(x, self._state.recipe.augment)

    def score(self, x: Tensor, y: Tensor | None = None) -> Outputs:
        with self._state.critic_statistics:
            return self.critic(x, self.y if y is None else y)

    def critic_objective(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Outputs, Outputs]:
        objective = self._state.objective
        gamma = None
        attention: AbstractContextManager = nullcontext()
        if objective.penalises_gradients and self.penalty_scale:
            gamma = self._state.recipe.gamma * self.penalty_scale
            attention = sdpa_kernel(SDPBackend.MATH)  # the fused kernels have no second derivative
        with self._state.critic_statistics, attention:
            loss, on_real, on_fake = objective.critic(self.critic, (real, fake, self.y), gamma)
        self.record_gap(scores_of(on_real), scores_of(on_fake))
        return loss, on_real, on_fake

    def generator_objective(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Outputs]:
        with self._state.critic_statistics:
            return self._state.objective.generator(self.critic, (real, fake, self.y))

    def record_gap(self, on_real: Tensor, on_fake: Tensor) -> None:
        self._state.losses[GAP].copy_((on_real.detach() - on_fake.detach()).mean())

    def minimise(self, loss: Tensor, *networks: nn.Module) -> None:
        state, gan = self._state, self._state.gan
        if not isinstance(loss, Tensor) or loss.shape not in ((), (gan.members,)):
            given = f"of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise ValueError(f"a loss must be a tensor of one number, or of one for each member, but this is {given}")
        optimisers = state.optimisers_of(networks)
        if self.generator in networks:
            if not self.trains_generator:
                raise ValueError("the budget counts the generator's updates, so train it only if step.trains_generator")
            total = loss.expand(gan.members).sum()  # a mean would multiply the effective λ by the number of members
            state.losses[GENERATOR_LOSS].copy_(total.detach() / gan.members)
        else:
            total = (loss * state.critic_weights).sum()
            if self.critic in networks:
                state.losses[CRITIC_LOSS].copy_(total.detach() / gan.critics)
        with state.autocast(enabled=False):
            minimise(total, optimisers)

    @contextmanager
    def frozen(self, network: nn.Module) -> Iterator[None]:
        parameters = [p for optimiser in self._state.optimisers_of([network]) for p in optimiser.parameters]
        for parameter in parameters:
            parameter.requires_grad_(False)
        try:
            yield
        finally:
            for parameter in parameters:
                parameter.requires_grad_(True)
