"""Each augmentation against a plain one that takes an image at a time, and their place in an update."""

import pytest
import torch
import torch.nn.functional as F

from bench.models import BUILDERS, Setup
from bench.spec import Recipe, derive_seed
from bench.spec.recipe import AUGMENTATIONS
from bench.training.augment import augmented
from bench.training.loop import Trainer
from tests import plain
from tests.helpers import CPU, bench, close, noise_samples, recipe


def colour(images):
    for x, (brightness, saturation, contrast) in zip(images, torch.rand(3, len(images)).T, strict=True):
        x = x + brightness - 0.5
        x = (x - x.mean(0)) * 2 * saturation + x.mean(0)
        yield (x - x.mean()) * (contrast + 0.5) + x.mean()


def translation(images):
    side = images.shape[-1]
    reach = int(side / 8 + 0.5)
    corners = [torch.randint(2 * reach + 1, (len(images),)) for _ in range(2)]
    for x, top, left in zip(images, *corners, strict=True):
        yield F.pad(x, [reach] * 4)[:, top : top + side, left : left + side]


def cutout(images):
    side = images.shape[-1]
    hole = int(side / 2 + 0.5)
    corners = [torch.randint(side + 1 - hole % 2, (len(images),)) - hole // 2 for _ in range(2)]
    for x, top, left in zip(images, *corners, strict=True):
        x = x.clone()
        x[:, max(top, 0) : top + hole, max(left, 0) : left + hole] = 0
        yield x


def plainly(images, names=AUGMENTATIONS):
    for name in names:
        images = torch.stack(list({"colour": colour, "translation": translation, "cutout": cutout}[name](images)))
    return images


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 28, 28), (3, 10, 10)])
@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_values_and_gradients_equal_plain_ones(float64, name, shape):
    x, weights = torch.randn(2, 20, *shape, requires_grad=True), torch.randn(2, 20, *shape)
    torch.manual_seed(1)
    ours = augmented(x, [name])
    torch.manual_seed(1)
    theirs = plainly(x.flatten(0, 1), [name]).view_as(x)
    assert not torch.allclose(ours, x)
    close(ours, theirs)
    close(*(torch.autograd.grad((result * weights).sum(), x)[0] for result in (ours, theirs)))


@pytest.mark.parametrize("name", ["wgan", "wgan_gp", "hinge_sn", "relativistic"])
def test_the_critic_sees_only_augmented_images_and_the_generator_learns_through_them(float64, name):
    rules = recipe(name, batch=4, split_batch=False, critic_steps=1, burst=1, lr=2.0**-12, clip=None)
    setup = Setup(3, (3, 16, 16), 5, 4, "dcgan", rules.critic_norm)
    gan = BUILDERS["wgan"](setup)
    ((generator, critic),) = plain.members(gan, setup, 4)
    trainer = Trainer(gan, rules.replace(augment=AUGMENTATIONS), noise_samples(channels=3), 7, CPU)
    trainer.advance()

    def seen():
        fake = generator(torch.randn(4, 5, 1, 1))
        return plainly(trainer.feed(0)[0][0].permute(0, 3, 1, 2).double() / 127.5 - 1), plainly(fake)

    torch.manual_seed(derive_seed(7, "step", 0))
    with torch.no_grad():
        real, fake = seen()
    along = torch.rand(4, 1, 1, 1) if name == "wgan_gp" else None
    (loss := plain.critic_loss(name, critic, real, fake, along, rules.gamma)).backward()
    close(trainer.updates.losses[0], loss)
    plain.optimiser(critic, rules, rules.lr).step()
    plain.generator_loss(name, critic, *seen()).backward()
    # With β₁ = 0, the optimiser's mean is the latest gradient.
    for parameter, gradient in zip(
        gan.generator.parameters(), trainer.updates.optimisers["generator"].means, strict=True
    ):
        assert gradient.any()
        parameter.grad = gradient
    for ours, theirs in plain.tensors(gan.generator, generator, 0, gradients=True):
        close(ours, theirs, 1e-6)


def test_resuming_is_exact():
    rules = recipe("hinge_sn", batch=12, augment=AUGMENTATIONS, critic_lr=0.01)
    setup = Setup(3, (1, 16, 16), 5, 4, "dcgan", rules.critic_norm)
    whole, resumed = (Trainer(BUILDERS["shared_critic_ensemble"](setup), rules, noise_samples(), 0, CPU) for _ in "ab")
    whole.advance()
    resumed.updates.load(whole.updates.state())
    resumed.step = whole.step
    whole.advance()
    resumed.advance()
    assert all(map(torch.equal, whole.updates.state().values(), resumed.updates.state().values()))


def test_how_the_list_is_typed_does_not_change_the_hash():
    released = recipe().model_dump(exclude={"augment", "critic_lr"})

    def hashed(augment):
        return Recipe(**released, augment=augment).digest()

    assert hashed(["cutout", "colour", "cutout"]) == hashed(["colour", "cutout"]) != hashed(["colour"])
    assert hashed("colour") == hashed(["colour"]) != hashed([]) == hashed(None) == Recipe(**released).digest()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--matrix", "smoke", "train.augment=[color]"], ["'color'", "did you mean 'colour'"]),
        (["--matrix", "smoke", "train.augment=[flip]"], ["'flip'", "colour, cutout, translation"]),
        (["--matrix", "toy", "train.augment=[cutout]"], ["train.augment", "2-D points"]),
    ],
)
def test_what_cannot_be_augmented_is_refused(tmp_path, arguments, words):
    bench("run", "--out", tmp_path, "--workers", 1, *arguments).refused(*words)
