"""The strided convolutions compute the gradients that are asked for, and no others."""

import copy

import pytest
import torch

from bench.models import BUILDERS, Setup
from bench.models.kernels import autograd, folded
from bench.training.loop import Trainer
from tests.helpers import CPU, noise_samples, recipe, same_weights
from tests.speed.cases import count_flops


@pytest.mark.parametrize("backbone", ["dcgan", "resnet", "mlp"])
def test_the_gradient_of_an_image_costs_one_forward_pass(backbone):
    critic = BUILDERS["full_ensemble"](Setup(3, (3, 16, 16), 5, 6, backbone, "none")).critic
    x, y, scores = torch.randn(3, 4, 3, 16, 16, requires_grad=True), torch.zeros(3, 4, dtype=torch.long), []
    forward = count_flops(lambda: scores.append(critic(x, y)))
    assert count_flops(lambda: torch.autograd.grad(scores[0].sum(), x, create_graph=True, retain_graph=True)) == forward


@pytest.mark.parametrize(
    ("layer", "shape"), [(folded.convolve, (2, 6, 4, 4)), (folded.convolve_transposed, (2, 4, 2, 2))]
)
def test_either_gradient_alone_is_right_and_costs_one_forward_pass(float64, layer, shape):
    x, weight = torch.randn(shape, requires_grad=True), torch.randn(2, 2, 4, 4, 3, requires_grad=True)
    assert torch.autograd.gradcheck(layer, (x, weight), fast_mode=True)
    assert torch.autograd.gradgradcheck(layer, (x, weight), fast_mode=True)
    forward = count_flops(lambda: layer(x, weight))
    assert count_flops(lambda: torch.autograd.grad(layer(x, weight).sum(), x)) == 2 * forward
    assert count_flops(lambda: torch.autograd.grad(layer(x, weight).sum(), weight)) == 2 * forward
    assert count_flops(lambda: layer(x, weight).sum().backward()) == 3 * forward


@pytest.mark.parametrize("name", ["wgan_gp", "relativistic"])
def test_a_penalty_trains_to_the_same_bits_for_less(monkeypatch, name):
    gan, rules = BUILDERS["full_ensemble"](Setup(3, (1, 16, 16), 5, 4, "dcgan", "none")), recipe(name, critic_steps=2)
    sparing, wasteful = (Trainer(copy.deepcopy(gan), rules, noise_samples(), 0, CPU) for _ in range(2))
    flops = count_flops(sparing.advance)
    monkeypatch.setattr(autograd, "gradient_is_used", lambda ctx, index: ctx.needs_input_grad[index])
    assert flops < count_flops(wasteful.advance)
    assert same_weights(sparing.updates.state(), wasteful.updates.state())
