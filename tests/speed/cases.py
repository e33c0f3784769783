"""One variant of a shipped matrix, ready to be timed on noise of the data's shape."""

import inspect
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from bench.data import Samples
from bench.models import BUILDERS, Setup
from bench.plan.config import compose
from bench.plan.costs import count_flops
from bench.spec import Recipe
from bench.system.devices import arithmetic, default_device, has_native_bfloat16, seeded
from bench.training.schedule import updates_of
from bench.training.updates import Updates

CPU = torch.device("cpu")
STORED = {"paper": (32, 32, 3), "quick": (8, 8, 1)}  # how CIFAR-10 and the digits come
RECIPES = {"paper": "wgan", "quick": "wgan_short"}  # the baseline trains by clipping only


def has_graphs(trainer):
    trainer.prepare_updates()
    return all(getattr(update, "__name__", None) == "replay" for update in trainer.update.values())


class Case(NamedTuple):
    variant: str
    options: dict
    setup: Setup
    recipe: Recipe
    stored: tuple[int, int, int]

    @classmethod
    def of(cls, matrix, variant, classes=10, overrides=()):
        """Without bursts, and with the first value of each option."""
        recipe = [f"train={RECIPES[matrix]}", "train.burst_first=0", "train.burst_every=null"]
        config = compose(matrix, [*recipe, *overrides]).matrix()
        given, known = config.variant.get(variant, {}), inspect.signature(BUILDERS[variant]).parameters
        options = {key: value[0] if isinstance(value, list) else value for key, value in given.items() if key in known}
        shape = (STORED[matrix][-1], config.data.size, config.data.size)
        setup = Setup(classes, shape, config.model.latents, config.model.width)
        return cls(
            variant,
            options,
            setup,
            config.train.recipe(config.model, "bfloat16" if has_native_bfloat16() else "tf32"),
            STORED[matrix],
        )

    def gan(self):
        with seeded(0, CPU):
            return BUILDERS[self.variant](self.setup, **self.options)

    def arithmetic(self):
        return arithmetic(tf32=self.recipe.precision != "float32", threads=self.recipe.threads)

    def _noise(self, per_class, shape):
        labels = np.arange(per_class * self.setup.classes) % self.setup.classes
        return np.random.default_rng(0).integers(256, size=(len(labels), *shape), dtype=np.uint8), labels

    def samples(self, per_class=640):
        channels, height, width = self.setup.shape
        return Samples.of(
            *self._noise(per_class, (height, width, channels)), tuple(map(str, range(self.setup.classes)))
        )

    def baseline(self):
        from tests.speed.baseline import Baseline  # only this side needs torchvision

        gan, device = self.gan(), default_device()
        torch.set_num_threads(self.recipe.threads)
        # Loaders that read ahead stall at the end of each pass, so on a GPU the classes are as large as CIFAR-10's.
        images, labels = self._noise(5000 if device.type == "cuda" else 640, self.stored)
        return Baseline(gan, self.setup, gan.critic.first.weight.shape[1], self.recipe, images, labels, device)

    def flops(self):
        """Of a step, counted on two images a member."""
        gan, (channels, height, width) = self.gan(), self.setup.shape
        updates = Updates(gan, self.recipe.replace(precision="float32"), CPU)
        batch = torch.rand(gan.members, 2, height, width, channels), torch.zeros(gan.members, 2, dtype=torch.long)
        step = sum(count_flops(partial(updates.run, kind, *batch)) for kind, _ in updates_of(self.recipe, 1))
        return step * self.recipe.member_batch(gan.members, self.setup.classes) // 2
