"""The stacked loop against plainly written steps, for every objective and backbone."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.models import BUILDERS, Setup
from bench.spec import derive_seed
from bench.spec.recipe import AUGMENTATIONS
from bench.system.devices import seed_everything
from bench.training.feed import Feed
from bench.training.graphs import captured
from bench.training.loop import Trainer
from bench.training.schedule import kinds_of
from bench.training.updates import Updates
from tests import plain
from tests.helpers import CPU, close, noise_samples, recipe

RECIPES = ["wgan", "wgan_gp", "hinge_sn", "relativistic"]
OPTIONS = {"regularized_ensemble": {"lam": 0.01, "reading": "mean"}}


@pytest.mark.parametrize("builder", ["wgan", "full_ensemble"])
@pytest.mark.parametrize("backbone", ["dcgan", "resnet"])
@pytest.mark.parametrize("name", RECIPES)
def test_steps_equal_plainly_written_ones(float64, name, backbone, builder):
    # A rate that float32 holds exactly, since the fused optimiser reads it as one.
    rules = recipe(name, batch=4, split_batch=False, critic_steps=2, burst=3, burst_first=1, lr=2.0**-12)
    setup, samples = Setup(3, (1, 16, 16), 5, 4, backbone, rules.critic_norm), noise_samples()
    gan = BUILDERS[builder](setup)
    separate, trainer = plain.members(gan, setup, 4), Trainer(gan, rules, samples, 7, CPU)
    trainer.advance()
    trainer.advance()

    for k, (generator, critic) in enumerate(separate):
        optimisers = [plain.optimiser(net, rules, rules.lr) for net in (generator, critic)]
        for step, updates in enumerate([(0, 1, 2), (3, 4)]):
            torch.manual_seed(derive_seed(7, "step", step))
            for update in updates:
                if name == "wgan":
                    for parameter in critic.parameters():
                        parameter.data.clamp_(-0.01, 0.01)
                real = trainer.feed(update)[0][k].permute(0, 3, 1, 2).double() / 255 * 2 - 1
                fake = generator(torch.randn(gan.members, 4, 5, 1, 1)[k]).detach()
                along = torch.rand(gan.members, 4, 1, 1, 1)[k] if name == "wgan_gp" else None
                optimisers[1].zero_grad()
                plain.critic_loss(name, critic, real, fake, along, rules.gamma).backward()
                optimisers[1].step()
            optimisers[0].zero_grad()
            plain.generator_loss(name, critic, real, generator(torch.randn(gan.members, 4, 5, 1, 1)[k])).backward()
            optimisers[0].step()

        for ours, theirs in plain.pairs(gan.critic, critic):
            if name == "hinge_sn":
                theirs.weight = theirs.weight_orig.detach()
                close(ours.u[k, :, 0], theirs.weight_u, 1e-6)
        for stacked, own in ((gan.generator, generator), (gan.critic, critic)):
            for ours, theirs in plain.tensors(stacked, own, k):
                assert (ours - theirs).abs().max() < 1e-4 * rules.lr


def test_the_schedule_is_the_official_one():
    rules = recipe("wgan")
    official = [100 if step < 25 or step % 500 == 0 else 5 for step in range(1600)]
    assert [rules.critic_updates(step) for step in range(1601)] == [0, *np.cumsum(official)]


@pytest.mark.parametrize("classes", [2, 3, 10, 100])
def test_a_split_batch_gives_every_variant_the_same_images(classes):
    rules = recipe(batch=80)
    assert rules.member_batch(1, classes) == classes * rules.member_batch(classes, classes) >= 80


def test_the_average_follows_weights_and_statistics(float64):
    gan = BUILDERS["full_ensemble"](Setup(3, (1, 16, 16), 5, 2))
    trainer = Trainer(gan, recipe(average=0.2, burst_first=0, burst_every=None), noise_samples(), 0, CPU)
    expected = copy.deepcopy(gan.generator.state_dict())
    for decay in (1 / 10, 2 / 11, 0.2, 0.2):
        trainer.advance()
        expected = {key: decay * expected[key] + (1 - decay) * new for key, new in gan.generator.state_dict().items()}
    assert any("running_var" in key for key in expected)
    for key, tensor in trainer.updates.evaluated.state_dict().items():
        close(tensor, expected[key])


@pytest.mark.parametrize("critic_lr", [None, 0.5])
def test_both_rates_decay_to_zero(critic_lr):
    gan = BUILDERS["wgan"](Setup(3, (1, 16, 16), 5, 2))
    rules = recipe("wgan_short", lr=1.0, critic_lr=critic_lr, decay_steps=4, burst=1)
    trainer, rates = Trainer(gan, rules, noise_samples(), 0, CPU), []
    for _ in range(6):
        trainer.advance()
        rates.append([trainer.updates.optimisers[name].lr.item() for name in ("generator", "critic")])
    assert rates == [[rate, rate * (critic_lr or 1)] for rate in (1, 0.75, 0.5, 0.25, 0, 0)]


def test_each_member_sees_its_class_once_a_pass_even_if_smaller_than_a_batch():
    samples = noise_samples((3, 20, 5000))
    feed = Feed(samples, 3, 8, 0, CPU, resident=False)
    feed.block_updates = 7  # so that passes span blocks
    images, labels = (torch.cat(parts, 1) for parts in zip(*map(feed, range(1250)), strict=True))
    assert torch.equal(labels, torch.arange(3)[:, None].expand(3, 10_000))
    for k, count in enumerate((3, 20, 5000)):
        pool = sorted(image.tobytes() for image in samples.take(samples.labels == k))
        for start in (0, 10_000 // count * count - count):
            assert sorted(image.numpy().tobytes() for image in images[k, start : start + count]) == pool
    assert not torch.equal(images[2, :5000], images[2, 5000:])


def test_a_batch_depends_on_its_number_alone():
    mapped, resident = (Feed(noise_samples(), 1, 8, 0, CPU, resident) for resident in (False, True))
    for update in (0, 1, 99_999, 3):
        assert all(map(torch.equal, mapped(update), resident(update)))
    assert len(mapped(0)[1].unique()) > 1  # conditional models need mixed classes


class OnlyMeta(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        # The fused optimiser has no meta kernel. On CUDA it reads its rate and count on the device.
        result = None if "_fused_adam_" in str(func) else func(*args, **(kwargs or {}))
        assert all(t.is_meta for t in tree_leaves((args, kwargs, result)) if isinstance(t, torch.Tensor)), func
        return result


@pytest.mark.parametrize(
    ("builder", "options", "name"),
    [(builder, OPTIONS.get(builder, {}), "wgan") for builder in BUILDERS]
    + [
        (builder, {}, name)
        for builder in ("full_ensemble", "shared_critic_ensemble", "mgan", "cluster_cgan")
        for name in [*RECIPES[1:], "fast"]
    ]
    + [("regularized_ensemble", {"lam": 0.1, "reading": "sum", "solver": "proximal"}, "wgan")],
)
def test_an_update_never_touches_the_host(builder, options, name):
    """A meta tensor has no values, so reading one back raises. Twenty classes reach the rank form."""
    rules, meta = recipe(name, augment=AUGMENTATIONS), torch.device("meta")
    classes = 3 if options.get("solver") else 20
    setup = Setup(classes, (3, 16, 16), 5, 32, "dcgan", rules.critic_norm, dcgan=rules.dcgan)
    gan = BUILDERS[builder](setup, **options)
    updates = Updates(gan, rules, meta, counts=range(1, gan.members + 1))
    real = torch.empty(updates.gan.members, 4, 16, 16, 3, dtype=torch.uint8, device=meta)
    y = torch.empty(updates.gan.members, 4, dtype=torch.long, device=meta)
    with OnlyMeta():
        for kind in kinds_of(rules):
            updates.run(kind, real, y)
    with pytest.raises(RuntimeError, match="meta"):
        updates.losses[0].item()


@pytest.mark.parametrize("augment", [(), AUGMENTATIONS])
@pytest.mark.parametrize("name", [*RECIPES, "fast"])
def test_bfloat16_trains_float32_weights_in_the_same_direction(name, augment):
    moves = []
    for precision in ("float32", "bfloat16"):
        torch.manual_seed(0)
        rules = recipe(name, precision=precision, augment=augment, burst_first=0, burst_every=None, critic_steps=1)
        gan = BUILDERS["full_ensemble"](Setup(3, (1, 16, 16), 5, 8, "dcgan", rules.critic_norm, dcgan=rules.dcgan))
        start = gan.generator.first.weight.detach().clone()
        Trainer(gan, rules, noise_samples(), 0, CPU).advance()
        moves.append((gan.generator.first.weight - start).flatten())
    assert moves[1].dtype == torch.float32
    assert not torch.equal(*moves)
    assert F.cosine_similarity(*moves, dim=0) > 0.7


def faithful(update, batch):
    update(*batch)  # recording runs the update, as a warm-up does
    return lambda real, y: update(real, y)


def frozen_input(update, batch):
    return lambda real, y: update(*batch)


def frozen_noise(update, batch):
    return lambda real, y: (seed_everything(0, CPU), update(real, y))


def broken(update, batch):
    update(*batch)
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("record", [faithful, frozen_input, frozen_noise, broken])
def test_a_recording_is_used_only_if_it_agrees_with_the_eager_update(record, capsys):
    trainer = Trainer(BUILDERS["cwgan"](Setup(3, (1, 16, 16), 5, 4)), recipe(), noise_samples(), 0, CPU)
    before = copy.deepcopy(trainer.updates.state())
    trainer.prepare_updates()
    eager = next(iter(trainer.update.values()))
    chosen = captured(eager, trainer.updates, [trainer.feed(0), trainer.feed(1)], record)
    assert (chosen is eager) == (record is not faithful) == ("eagerly" in capsys.readouterr().err)
    assert all(torch.equal(tensor, before[key]) for key, tensor in trainer.updates.state().items())
