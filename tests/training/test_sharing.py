"""Equation 4: its subgradient, its proximal map, and both limits of Theorem 4."""

import copy
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear
from sklearn.isotonic import isotonic_regression

from bench.models import BUILDERS, Setup, Sharing, count_parameters
from bench.training.loop import Trainer
from bench.training.optimisers import minimise, optimiser_for
from bench.training.sharing import distinct_parameters, isotonic, proximal, subgradient
from tests.helpers import CPU, close, noise_samples, recipe

SETUP = Setup(3, (1, 16, 16), 5, 8)


def equation_4(theta, reading):
    reduce = torch.mean if reading == "mean" else torch.sum
    return sum(reduce((theta[j] - theta[k]).abs()) for j, k in combinations(range(len(theta)), 2))


@pytest.mark.parametrize("members", [2, 10, 17, 40])
def test_the_subgradient_is_equation_4s_with_ties_as_zero(members):
    theta = torch.randn(members, 6, 5).clamp(-0.5, 0.5)
    theta[:, 0, 0] = 0.25
    theta.requires_grad_()
    equation_4(theta, "sum").backward()
    assert torch.equal(subgradient(theta.detach()), theta.grad)
    assert not theta.grad[:, 0, 0].any()


@pytest.mark.parametrize("reading", ["mean", "sum"])
def test_the_subgradient_solver_minimises_the_loss_plus_the_penalty(float64, reading):
    ours = torch.nn.ParameterList([torch.randn(4, 3, 2).clamp(-1, 1), torch.randn(4, 7)])
    theirs, rules = copy.deepcopy(ours), recipe(lr=2.0**-6)
    solver, reference = (optimiser_for(ours, rules, Sharing(0.3, reading)), torch.optim.RMSprop(theirs, rules.lr))
    for _ in range(3):
        minimise(sum(p.sin().sum() for p in ours), [solver])
        reference.zero_grad()
        sum(p.sin().sum() + 0.3 * equation_4(p, reading) for p in theirs).backward()
        reference.step()
    for a, b in zip(ours, theirs, strict=True):
        close(a, b)


def test_isotonic_agrees_with_scikit_learn(float64):
    values = torch.randn(12, 50)
    close(isotonic(values), torch.tensor(np.stack([isotonic_regression(v) for v in values.T.numpy()], 1)))


def solved(theta, step):
    """By the dual problem: x = θ − Dᵀu for the u in [−step, step] that minimises ‖x‖, where D takes differences."""
    identity = np.eye(len(theta))
    transposed = np.stack([identity[j] - identity[k] for j, k in combinations(range(len(theta)), 2)], 1)
    duals = [lsq_linear(transposed, column, (-s, s), "bvls", 1e-14).x for column, s in zip(theta.T, step, strict=True)]
    return torch.tensor(theta - transposed @ np.stack(duals, 1))


def test_the_proximal_map_agrees_with_a_convex_solver(float64):
    theta, step = torch.randn(6, 24).clamp(-1, 1), torch.logspace(-3, 0, 24)
    ours, theirs = proximal(theta, step), solved(theta.numpy(), step.numpy())
    close(ours, theirs)
    assert torch.equal(ours[:, -1], ours[:1, -1].expand(6))


@pytest.mark.parametrize("reading", ["mean", "sum"])
def test_the_proximal_solver_takes_one_step_size_for_all_members(float64, reading):
    network, gradient = torch.nn.ParameterList([0.1 * torch.randn(4, 5)]), torch.randn(4, 5)
    eta = 2.0**-8 / (0.01 * gradient.square().mean(0)).sqrt()
    expected = solved(
        (network[0].detach() - eta * gradient).numpy(), (eta * 0.5 / (5 if reading == "mean" else 1)).numpy()
    )
    solver = optimiser_for(network, recipe(lr=2.0**-8), Sharing(0.5, reading, "proximal"))
    minimise((network[0] * gradient).sum(), [solver])
    close(network[0].detach(), expected, 1e-3)


def trained(builder, **options):
    torch.manual_seed(0)
    gan = BUILDERS[builder](SETUP, **options)
    trainer = Trainer(gan, recipe("wgan_short", batch=12, burst_first=0, critic_steps=2), noise_samples(), 0, CPU)
    for _ in range(3):
        trainer.advance()
    return gan


def test_theorem_4_without_a_penalty_the_ensemble_is_free():
    free, regularized = (trained("equivalent_ensemble"), trained("regularized_ensemble", lam=0.0, reading="sum"))
    assert all(map(torch.equal, free.generator.parameters(), regularized.generator.parameters()))
    faint = trained("regularized_ensemble", lam=1e-20, reading="sum", solver="proximal").generator
    assert distinct_parameters(faint) > 0.99 * count_parameters(faint)


def test_the_proximal_solver_takes_the_same_steps_at_zero_as_just_above():
    zero, faint = (trained("regularized_ensemble", lam=lam, reading="sum", solver="proximal") for lam in (0.0, 1e-20))
    for name in ("generator", "critic"):
        assert all(map(torch.equal, getattr(zero, name).parameters(), getattr(faint, name).parameters()))


def test_a_large_penalty_ties_the_generators_of_a_shared_critic():
    generator = trained("shared_critic_ensemble", lam=1e3, reading="sum", solver="proximal").generator
    assert distinct_parameters(generator) == count_parameters(generator) // 3


def test_theorem_4_a_large_penalty_leaves_one_network_that_follows_the_mean_gradient(float64):
    gan = trained("regularized_ensemble", lam=1e3, reading="sum", solver="proximal")
    for network in (gan.generator, gan.critic):
        assert distinct_parameters(network) == count_parameters(network) // 3
    tied, gradient = torch.nn.ParameterList([torch.zeros(4, 5)]), torch.randn(4, 5)
    minimise((tied[0] * gradient).sum(), [optimiser_for(tied, recipe(lr=2.0**-8), Sharing(1e3, "sum", "proximal"))])
    close(tied[0][2], -(2.0**-8) * gradient.mean(0) / (0.01 * gradient.square().mean(0)).sqrt(), 1e-5)


def test_subgradient_steps_share_nothing():
    generator = trained("regularized_ensemble", lam=1.0, reading="sum").generator
    assert distinct_parameters(generator) > 0.99 * count_parameters(generator)


def test_distinct_parameters_are_counted_per_coordinate():
    assert distinct_parameters(torch.nn.ParameterList([torch.tensor([[1.0, 1, 1], [1, 2, 2], [1, 1, 3]])])) == 1 + 2 + 3
