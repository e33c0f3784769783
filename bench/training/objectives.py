"""Adversarial losses. Each is a mean over a member's batch, so it has shape (M,)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.models.kernels import get_backend
from bench.models.outputs import Outputs, halves, scores_of

Batches = tuple[Tensor, Tensor, Tensor]  # real and generated (M, B, C, H, W), and their classes (M, B)
Losses = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
CriticResult = tuple[Tensor, Outputs, Outputs]  # the loss, and the critic's outputs on real and on generated samples
GeneratorResult = tuple[Tensor, Outputs]  # the loss, and its outputs on generated samples


class Objective(NamedTuple):
    critic: Callable[[nn.Module, Batches, float | None], CriticResult]  # takes the penalty's weight, or None for none
    generator: Callable[[nn.Module, Batches], GeneratorResult]
    penalises_gradients: bool = False


def _mean(per_sample: Tensor) -> Tensor:
    return per_sample.sum(1, dtype=torch.promote_types(per_sample.dtype, torch.float32)) / per_sample.shape[1]


def _in_one_pass(critic: nn.Module, both: Tensor, y: Tensor) -> tuple[Outputs, Outputs]:
    return halves(critic(both, torch.cat([y, y], 1), parts=2))


def _gradient_norms(scores: Tensor, x: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad(scores.sum(), x, create_graph=True)
    return torch.linalg.vector_norm(gradient, dim=(2, 3, 4))


def wasserstein(critic: nn.Module, batches: Batches, gamma: float | None) -> CriticResult:
    real, fake, y = batches
    on_real, on_fake = _in_one_pass(critic, get_backend().join_batches(real, fake), y)
    return -_mean(scores_of(on_real) - scores_of(on_fake)), on_real, on_fake


def wasserstein_gp(critic: nn.Module, batches: Batches, gamma: float | None) -> CriticResult:
    """Gulrajani et al. 2017: unit gradients on the lines between real and generated samples."""
    real, fake, y = batches
    loss, on_real, on_fake = wasserstein(critic, batches, gamma)
    if gamma is None:
        return loss, on_real, on_fake
    along = torch.rand(*y.shape, 1, 1, 1, device=real.device, dtype=real.dtype)
    between = torch.lerp(fake.to(real.dtype), real, along).requires_grad_()
    norms = _gradient_norms(scores_of(critic(between, y)), between)
    return loss + gamma * _mean((norms - 1).square()), on_real, on_fake


def hinge(critic: nn.Module, batches: Batches, gamma: float | None) -> CriticResult:
    real, fake, y = batches
    on_real, on_fake = _in_one_pass(critic, get_backend().join_batches(real, fake), y)
    return _mean(F.relu(1 - scores_of(on_real)) + F.relu(1 + scores_of(on_fake))), on_real, on_fake


def relativistic(critic: nn.Module, batches: Batches, gamma: float | None) -> CriticResult:
    """Huang et al. 2024: the pairing loss, with zero-centred penalties on real (R1) and generated (R2)."""
    real, fake, y = batches
    both = get_backend().join_batches(real, fake).requires_grad_(gamma is not None)
    on_real, on_fake = _in_one_pass(critic, both, y)
    real_scores, fake_scores = scores_of(on_real), scores_of(on_fake)
    if gamma is None:
        return _mean(F.softplus(fake_scores - real_scores)), on_real, on_fake
    r1, r2 = _gradient_norms(real_scores + fake_scores, both).square().chunk(2, 1)
    gap = real_scores - fake_scores
    return _mean(F.softplus(-gap) + gamma / 2 * (r1 + r2)), on_real, on_fake


def logistic_r1(critic: nn.Module, batches: Batches, gamma: float | None) -> CriticResult:
    """Mescheder et al. 2018: the first GAN's loss, with a zero-centred penalty on real samples alone (R1)."""
    real, fake, y = batches
    if gamma is None:
        on_real, on_fake = _in_one_pass(critic, get_backend().join_batches(real, fake), y)
        return _mean(F.softplus(-scores_of(on_real)) + F.softplus(scores_of(on_fake))), on_real, on_fake
    # Apart, so that the penalty's passes take the real samples only.
    real = real.detach().requires_grad_()
    on_real, on_fake = critic(real, y), critic(fake, y)
    r1 = _gradient_norms(scores_of(on_real), real).square()
    return _mean(F.softplus(-scores_of(on_real)) + F.softplus(scores_of(on_fake)) + gamma / 2 * r1), on_real, on_fake


def raise_score(critic: nn.Module, batches: Batches) -> GeneratorResult:
    _, fake, y = batches
    on_fake = critic(fake, y)
    return -_mean(scores_of(on_fake)), on_fake


def outscore_real(critic: nn.Module, batches: Batches) -> GeneratorResult:
    real, fake, y = batches
    on_real, on_fake = critic(real, y), critic(fake, y)
    return _mean(F.softplus(scores_of(on_real) - scores_of(on_fake))), on_fake


def non_saturating(critic: nn.Module, batches: Batches) -> GeneratorResult:
    _, fake, y = batches
    on_fake = critic(fake, y)
    return _mean(F.softplus(-scores_of(on_fake))), on_fake


OBJECTIVES = {
    "wgan": Objective(wasserstein, raise_score),
    "wgan_gp": Objective(wasserstein_gp, raise_score, penalises_gradients=True),
    "hinge": Objective(hinge, raise_score),
    "relativistic": Objective(relativistic, outscore_real, penalises_gradients=True),
    "logistic_r1": Objective(logistic_r1, non_saturating, penalises_gradients=True),
}


def register_objective(losses: Losses) -> Losses:
    """Make a function available, under its own name, as `train.objective`.

    It takes one critic's scores on real and on generated samples, each (B,). It returns the critic's loss and
    the generator's, each for every sample or as their mean.
    """
    name = losses.__name__
    if name in OBJECTIVES:
        raise ValueError(f"an objective named {name!r} is already registered")

    def by_member(which: int, on_real: Outputs, on_fake: Outputs) -> Tensor:
        # One member at a time, so that a mean within the function cannot mix them.
        pairs = [losses(*scores) for scores in zip(scores_of(on_real), scores_of(on_fake), strict=True)]
        match pairs[0]:
            case (Tensor(), Tensor()):
                return _mean(torch.stack([pair[which].flatten() for pair in pairs]))
        raise ValueError(f"the objective {name} must return two tensors: the critic's loss and the generator's")

    def of_critic(critic: nn.Module, batches: Batches, gamma: float | None) -> CriticResult:
        real, fake, y = batches
        on_real, on_fake = _in_one_pass(critic, get_backend().join_batches(real, fake), y)
        return by_member(0, on_real, on_fake), on_real, on_fake

    def of_generator(critic: nn.Module, batches: Batches) -> GeneratorResult:
        real, fake, y = batches
        on_real, on_fake = critic(real, y), critic(fake, y)
        return by_member(1, on_real, on_fake), on_fake

    OBJECTIVES[name] = Objective(of_critic, of_generator)
    return losses
