"""The training loop. It never asks which variant or objective it trains."""

import math
from functools import partial

import torch

from bench.data import Samples
from bench.models import GAN
from bench.spec import Recipe, derive_seed
from bench.system.devices import seed_everything
from bench.system.errors import Diverged

from .compilation import compile_update
from .feed import Feed, fits
from .graphs import Update, graphed
from .kernel_selection import select_kernels
from .schedule import Kind, kinds_of, updates_of
from .state import LOSSES
from .updates import Updates


class Trainer:
    """Its whole state is `step` and `updates.state()`: noise and data order follow from the step."""

    def __init__(
        self,
        gan: GAN,
        recipe: Recipe,
        samples: Samples,
        seed: int,
        device: torch.device,
        first_compiled_step: float = math.inf,
    ) -> None:
        """From `first_compiled_step` on, updates on a GPU's Triton kernels are compiled."""
        self.recipe, self.seed, self.device = recipe, seed, device
        self.step = 0
        is_undivided = gan.partition.kind == "undivided"
        counts = [len(samples)] * gan.members if is_undivided else samples.counts.tolist()
        batch = recipe.member_batch(gan.members, len(counts))
        self.feed = Feed(samples, gan.members, batch, seed, device, fits(samples, device), is_undivided)
        self.updates = Updates(gan, recipe, device, counts)
        self.trial_batches = [self.feed(0), self.feed(1)]
        select_kernels(self.updates, self.trial_batches[0])
        can_compile = device.type == "cuda" and self.updates.kernels == "triton"
        self.first_compiled_step = first_compiled_step if can_compile else math.inf
        self.is_compiled = False
        self.update: dict[Kind, Update] = {}

    def prepare_updates(self) -> None:
        """Compile and capture the updates of the next step, unless that is done. `advance` calls this too."""
        should_compile = self.step >= self.first_compiled_step
        if self.update and self.is_compiled == should_compile:
            return
        self.is_compiled = should_compile
        self.update.clear()  # which frees the memory of earlier CUDA graphs
        for kind in kinds_of(self.recipe):
            update: Update = partial(self.updates.run, kind)
            if should_compile:
                update = compile_update(update, self.updates, self.trial_batches[0])
            if self.device.type == "cuda":
                update = graphed(update, self.updates, self.trial_batches)
            self.update[kind] = update

    def advance(self) -> None:
        """One step: some critic updates, then a generator update."""
        recipe = self.recipe
        self.prepare_updates()
        seed_everything(derive_seed(self.seed, "step", self.step), self.device)
        self.updates.step_number.fill_(self.step)
        for optimiser in self.updates.optimisers.values():
            optimiser.lr.fill_(optimiser.first_lr * max(0, 1 - self.step / (recipe.decay_steps or math.inf)))
        for kind, number in updates_of(recipe, self.step):
            if kind.critic:  # the generator alone takes the critic's last batch again
                batch = self.feed(number)
            self.update[kind](*batch)
        self.step += 1

    def losses(self) -> dict[str, float]:
        """The latest losses. This waits for the device, so call it now and then."""
        losses = dict(zip(LOSSES, self.updates.losses.tolist(), strict=True))
        if not all(map(math.isfinite, losses.values())):
            raise Diverged(f"the loss is not finite at step {self.step}")
        return losses
