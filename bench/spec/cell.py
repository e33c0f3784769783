"""A cell, and what its model turned out to be."""

from bisect import bisect_left
from typing import Self

from .base import Option, Spec
from .recipe import Model, Recipe
from .samples import SAMPLES, Costs, SampleFiles

Signature = dict[str, list[float]]  # what this package's code computed in each probe, by its name

# What a cell of samples has in the place of a model and a recipe. They are in its hash, so they never change.
NO_MODEL = Model(backbone="mlp", width=1, latents=1)
NO_RECIPE = Recipe(
    objective="none",
    gamma=0,
    clip=None,
    critic_norm="none",
    optimiser="adam",
    lr=1,
    betas=(0, 0),
    decay_steps=None,
    average=None,
    critic_steps=1,
    burst=1,
    burst_first=0,
    burst_every=None,
    batch=2,
    split_batch=False,
    precision="float32",
    threads=1,
)


class Cell(Spec):
    """All that decides the weights after any number of steps, and nothing else."""

    builder: str
    code: str | None  # hash of the plug-in source that trains it
    options: dict[str, Option]  # only those that differ from the builder's defaults, so that it may gain more
    model: Model
    train: Recipe
    data: str  # fingerprint of the training set
    seed: int
    clusters: str | None = None  # hash of the assignment of images to members, if k-means made it
    revision: str | None = None  # sets a cell apart from one that code with another signature trained
    samples: str | None = None  # hash of the samples, if they come from a file. In a candidate it stands for all seeds'

    @classmethod
    def of_samples(cls, samples: str, data: str, threads: int) -> Self:
        """Return a cell that nothing trains. The threads still decide how its measurements round."""
        recipe = NO_RECIPE.replace(threads=threads)
        return cls(
            builder=SAMPLES, code=None, options={}, model=NO_MODEL, train=recipe, data=data, seed=0, samples=samples
        )

    def design(self) -> str:
        """The hash that all seeds of one model share."""
        return self.replace(seed=0).digest()


class ModelFacts(Spec):
    members: int
    follows_classes: bool
    generator_params: int
    critic_params: int  # with those of any further networks, which only train
    batch: int  # of all members together
    critic_flops: int  # of one update; the mean, if only some have a penalty
    generator_flops: int  # that its update adds to a step
    memory: int = 0  # roughly the bytes that training takes
    clustered_by: str | None = None  # the extractor in whose features k-means divides the data
    cluster_sizes: tuple[int, ...] = ()
    clusters: int | None = None  # how many, if one conditional generator takes them all
    is_undivided: bool = False  # every member draws from the whole training set
    further_params: int = 0  # how many of `critic_params` are in further networks
    uncounted: tuple[str, ...] = ()  # operations that its FLOPs leave out

    @property
    def parts(self) -> int:
        """How many members it has, or how many clusters if one generator takes them all."""
        return self.clusters or self.members

    @property
    def is_unconditional(self) -> bool:
        """Whether all its samples come from one continuous map of the latents."""
        return self.parts == 1 and not self.follows_classes

    @classmethod
    def of_samples(cls, follows_classes: bool) -> Self:
        """Return the facts of samples from files, for which no work is done here. `Budgeted.costs` is for readers."""
        nothing = dict.fromkeys(("generator_params", "critic_params", "batch", "critic_flops", "generator_flops"), 0)
        return cls.model_validate({"members": 1, "follows_classes": follows_classes, **nothing})


class Budgeted(Spec):
    """A cell, and how far to train it."""

    cell: Cell
    model: ModelFacts
    steps: int
    files: SampleFiles | None = None  # if its samples come from files. Its snapshot, at step 0, is then those samples

    def costs(self, step: int | None = None) -> Costs:
        """Return its size, and its training up to a step or the budget. Of samples, only what was declared."""
        if self.files:
            return self.files.declared
        step = self.steps if step is None else step
        return Costs(
            generator_params=self.model.generator_params,
            critic_params=self.model.critic_params,
            steps=step,
            images=self.images(step),
            flops=self.flops(step),
        )

    def images(self, step: int) -> int:
        return self.cell.train.critic_updates(step) * self.model.batch

    def flops(self, step: int) -> int:
        updates = self.cell.train.critic_updates(step)
        return updates * self.model.critic_flops + step * self.model.generator_flops

    def cost(self, step: int) -> float:
        """For ordering cells and telling the time left. Each update has an overhead beside its arithmetic."""
        return self.flops(step) + 3e8 * (self.cell.train.critic_updates(step) + step)

    @property
    def first_compiled_step(self) -> int:
        """The step by which a GPU has trained this cell for about five seconds, so that compiling starts to pay.

        Compiling changes rounding, so the step follows from the cell alone: not from its budget, nor from a clock.
        """

        def estimate_seconds(step: int) -> float:
            return self.flops(step) / 5e13 + 5e-4 * self.cell.train.critic_updates(step)

        return bisect_left(range(10_000), 5.0, key=estimate_seconds)
