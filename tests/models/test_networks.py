"""Stacked members are separate torch.nn networks, and the paper's theorems hold as identities."""

import pytest
import torch
import torch.nn.functional as F

from bench.models import BUILDERS, Setup, count_parameters
from bench.models.backbones import SIZES, Size
from bench.models.kernels import folded
from bench.models.networks import stacked_gan
from tests import plain
from tests.helpers import close

PAPER = Setup(classes=10, shape=(3, 64, 64), latents=100, width=64)
SMALL = Setup(classes=3, shape=(3, 16, 16), latents=7, width=6)


@pytest.mark.parametrize(
    ("width", "generator", "critic"), [(64, 3_576_704, 2_765_568), (14, 312_004, 134_568), (15, 344_370, 154_260)]
)
def test_parameter_counts_are_the_protocols(width, generator, critic):
    gan = stacked_gan(PAPER, 1, width)
    assert (count_parameters(gan.generator), count_parameters(gan.critic)) == (generator, critic)


def test_the_equivalent_width_is_the_greatest_within_budget():
    assert count_parameters(BUILDERS["equivalent_ensemble"](PAPER).generator) == 10 * 344_370
    assert 10 * count_parameters(stacked_gan(PAPER, 1, 16).generator) > 3_576_704
    with pytest.raises(ValueError, match=r"raise model\.width"):
        BUILDERS["equivalent_ensemble"](Setup(1000, (1, 16, 16), 8, 4))


def test_starting_weights():
    gan = stacked_gan(Setup(10, (3, 16, 16), 32, 64), 10, 64)
    for name, p in (*gan.generator.named_parameters(), *gan.critic.named_parameters()):
        mean, deviation = (0, 0) if name.endswith("bias") else (1 if p.ndim == 2 else 0, 0.02)
        assert p.mean().item() == pytest.approx(mean, abs=0.003)
        assert p.std().item() == pytest.approx(deviation, rel=0.1)


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize(
    ("backbone", "shape"), [("dcgan", (3, 32, 32)), ("dcgan", (1, 16, 16)), ("resnet", (3, 16, 16)), ("mlp", (2, 1, 1))]
)
def test_stacked_equals_separate(float64, members, backbone, shape):
    setup = Setup(3, shape, 7, 6, backbone)
    gan = stacked_gan(setup, members, 6, critic_size=Size(members, 4))
    separate = plain.members(gan, setup, 6, critic_width=4)
    z, y = torch.randn(members, 5, 7), torch.zeros(members, 5, dtype=torch.long)
    real, weights = torch.randn(members, 5, *shape), torch.randn(members, 10)

    fake = gan.generator(z, y)
    scores = gan.critic(torch.cat([real, fake], 1), torch.cat([y, y], 1), parts=2)
    (scores * weights).sum().backward()
    for k, (generator, critic) in enumerate(separate):
        own_fake = generator(z[k, :, :, None, None])
        own_scores = torch.cat([critic(real[k]), critic(own_fake)]).flatten()
        (own_scores * weights[k]).sum().backward()
        close(fake[k], own_fake)
        close(scores[k], own_scores)
        for stacked, own in ((gan.generator, generator), (gan.critic, critic)):
            for gradients in (False, True):  # the first includes BatchNorm's statistics
                for ours, theirs in plain.tensors(stacked, own, k, gradients):
                    close(ours, theirs, 1e-7)
        close(gan.generator.eval()(z, y)[k], generator.eval()(z[k, :, :, None, None]))


@pytest.mark.parametrize("channels", [1, 3, 7])
def test_the_float32_kernels_agree_with_torch(channels):
    x, weight = (
        torch.randn(4, 3 * 5, 6, 6).contiguous(memory_format=torch.channels_last),
        torch.randn(3, 5, 4, 4, channels),
    )
    expected = F.conv_transpose2d(x.double(), folded.as_kernel(weight).double(), stride=2, padding=1, groups=3)
    close(folded.convolve_transposed(x, weight), expected, 1e-5)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("backbone", ["dcgan", "resnet"])
def test_every_size_gives_its_shape(size, backbone):
    gan = stacked_gan(Setup(2, (1, size, size), 3, 1, backbone), 2, 1)
    y = torch.zeros(2, 2, dtype=torch.long)
    x = gan.generator(torch.randn(2, 2, 3), y)
    assert x.shape == (2, 2, 1, size, size)
    assert gan.critic(x, y).shape == (2, 2)


def frozen(gan):
    """BatchNorm on running statistics that are not the trivial ones."""
    y = torch.randint(3, (gan.members, 16))
    gan.critic(gan.generator(torch.randn(gan.members, 16, 7), y), y)
    gan.generator.eval()
    gan.critic.eval()
    return gan


def copies_of(single):
    """An ensemble whose members all have the single GAN's shared weights."""
    ensemble = frozen(BUILDERS["full_ensemble"](SMALL))
    for name in ("generator", "critic"):
        source = getattr(single, name).state_dict()
        for key, tensor in getattr(ensemble, name).state_dict().items():
            tensor.copy_(source[key])
    return ensemble


def by_class():
    return torch.randn(3, 4, 7), torch.randn(3, 4, 3, 16, 16), torch.arange(3)[:, None].expand(3, 4)


def mixed(tensor):
    return tensor.flatten(0, 1)[None]


def value(gan, z, x, y):
    return (gan.critic(x, y) - gan.critic(gan.generator(z, y), y)).mean(1).sum()


def test_theorem_3_tied_members_are_a_single_gan(float64):
    single = frozen(BUILDERS["wgan"](SMALL))
    ensemble, batch = copies_of(single), by_class()
    together, alone = value(ensemble, *batch), 3 * value(single, *map(mixed, batch))
    close(together, alone)
    (together + alone).backward()
    for name in ("generator", "critic"):
        for tied, one in zip(getattr(ensemble, name).parameters(), getattr(single, name).parameters(), strict=True):
            close(tied.grad.sum(0), one.grad[0])


def test_theorem_3_free_members_solve_separate_problems(float64):
    ensemble, (z, x, y) = frozen(BUILDERS["full_ensemble"](SMALL)), by_class()
    parameters = [*ensemble.generator.parameters(), *ensemble.critic.parameters()]
    before = torch.autograd.grad(value(ensemble, z, x, y), parameters)
    z[1:], x[1:] = torch.randn_like(z[1:]), torch.randn_like(x[1:])
    after = torch.autograd.grad(value(ensemble, z, x, y), parameters)
    assert all(torch.equal(a[0], b[0]) and not torch.equal(a[1], b[1]) for a, b in zip(before, after, strict=True))


def test_theorem_6_a_cgan_is_an_ensemble_that_differs_in_first_biases(float64):
    conditional, (z, x, y) = frozen(BUILDERS["cwgan"](SMALL)), by_class()
    fake = conditional.generator(mixed(z), mixed(y)).view(3, 4, 3, 16, 16)
    scores = conditional.critic(mixed(x), mixed(y)).view(3, 4)
    for k, (generator, critic) in enumerate(plain.members(copies_of(conditional), SMALL, 6)):
        generator.eval(), critic.eval()
        first = generator[0](z[k, :, :, None, None]) + conditional.generator.class_bias.weight[0, k]
        close(fake[k], generator[1:](first))
        critic[0].bias = torch.nn.Parameter(conditional.critic.class_bias.weight[0, k].flatten())
        close(scores[k], critic(x[k]).flatten())


def test_theorem_7_a_gmgan_is_an_ensemble_that_differs_in_first_layers(float64):
    gmgan, (z, _, y) = frozen(BUILDERS["gmgan"](SMALL)), by_class()
    mixture, ensemble = gmgan.generator.mixture, copies_of(gmgan)
    assert torch.equal(mixture.weight[0, 2], torch.eye(7))
    with torch.no_grad():
        mixture.weight.normal_()
        first, shared = ensemble.generator.first, gmgan.generator.first.weight[0]
        first.weight.copy_(shared @ mixture.weight[0])
        first.bias = torch.nn.Parameter(mixture.bias[0] @ shared.T)
    close(mixed(ensemble.generator(z, y)), gmgan.generator(mixed(z), mixed(y)))


def test_the_projection_critic_adds_an_inner_product_with_the_class(float64):
    gan, (_, x, y) = frozen(BUILDERS["projection_cgan"](SMALL)), by_class()
    embedding = gan.critic.projection.weight[0].view(3, 4, 4, -1).permute(0, 3, 1, 2)
    scores = gan.critic(mixed(x), mixed(y))[0]
    critic = plain.members(copies_of(gan), SMALL, 6)[0][1].eval()
    features = critic[:-1](x.flatten(0, 1))
    close(scores, critic[-1](features).flatten() + (embedding[y.flatten()] * features).sum((1, 2, 3)))
