"""Time to quality: `train=fast`, the hinge recipe, and that recipe in a plain loop, each for the same seconds.

The three take turns within one process, so that a change in the machine's speed falls on all of them.
"""

import time
from pathlib import Path
from typing import NamedTuple

from bench import data
from bench.building.networks import build
from bench.data import Samples
from bench.evaluation.features import Features
from bench.evaluation.frechet import Gaussian, frechet_distance
from bench.evaluation.sampling import Sampler
from bench.launch.precision import auto_precision
from bench.plan.config import compose
from bench.plan.planner import draft
from bench.system.devices import arithmetic, default_device, prepare_process, seeded, synchronise
from bench.training.loop import Trainer
from tests.speed.hinge_baseline import HingeBaseline

MATRIX = Path(__file__).with_name("quality.yaml")
MODELS = ("wgan", "projection_cgan", "shared_critic_ensemble")
# `photos` is the hinge recipe. Tuning on CIFAR-10 chose this rate, and 32 latents, for all three models.
# `fast` is not tuned.
RECIPES = {
    "photos": ["train=hinge_sn", "train.lr=3e-3", "train.batch=80", "train.precision=tf32"],
    "fast": ["train=fast"],
}
TURNS = 30
MEASURED_AFTER = {"photos": (10, 20, 30), "plain": (10, 30), "fast": (5, 10, 20, 30)}  # so many turns
JUDGE, SECOND_JUDGE = "resnet18_64px", "dinov2"
SAMPLES = {JUDGE: 2000, SECOND_JUDGE: 1000}
REAL_IMAGES = {JUDGE: 50_000, SECOND_JUDGE: 5000}


class Race(NamedTuple):
    model: str
    seed: int
    overrides: tuple[str, ...]  # of `MATRIX`, such as its data and its budget
    with_plain_loop: bool


def planned(race, recipe):
    """Return the model's candidate under a recipe, and its data."""
    only = [f"variants=[{race.model}]"]
    same_generator = f"+variant.{race.model}.latents=32"
    config = compose(str(MATRIX), [*only, same_generator, *RECIPES[recipe], *race.overrides])
    plan = draft(config, lambda source: data.load(source).facts, auto_precision(config, None, "local"))
    (candidate,) = plan.candidates()
    return candidate, data.load(plan.data[0].source)


class Product:
    def __init__(self, cell, dataset, device):
        self.gan, self.counts = build(cell, dataset.facts), dataset.facts.counts
        self.trainer = Trainer(self.gan, cell.train, dataset.train, cell.seed, device)
        self.advance = self.trainer.advance

    def samples(self, count):
        sampler = Sampler(self.gan, self.trainer.updates.evaluated, self.counts)
        return sampler.render(*sampler.draw(count, seed=0))


class Runner:
    """One side of a race, with its clock. On a CPU that is processor time."""

    def __init__(self, model, device):
        self.model, self.device = model, device
        self.clock = time.thread_time if device.type == "cpu" else time.perf_counter
        self.steps, self.seconds = 0, 0.0

    def step(self):
        started = self.clock()
        self.model.advance()
        synchronise(self.device)
        self.seconds += self.clock() - started
        self.steps += 1


class Judge:
    def __init__(self, name, train, device):
        self.features, self.count = Features(name, device), SAMPLES[name]
        self.real = Gaussian.fit(self.features.of_real(train.subset(slice(REAL_IMAGES[name]))))

    def distance(self, images):
        with arithmetic(tf32=False):
            return frechet_distance(self.real, Gaussian.fit(self.features.of(Samples.of(images[: self.count]))))


def run(race):
    """Return the points of one model's race on one seed, and some final samples of each side."""
    prepare_process()
    device = default_device()
    with arithmetic(tf32=True, threads=1), seeded(race.seed, device):
        photos, dataset = planned(race, "photos")
        fast, _ = planned(race, "fast")
        assert fast.model.generator_params == photos.model.generator_params
        cells = {"photos": photos.cell.replace(seed=race.seed), "fast": fast.cell.replace(seed=race.seed)}
        runners = {side: Runner(Product(cell, dataset, device), device) for side, cell in cells.items()}
        if race.with_plain_loop:
            baseline = HingeBaseline(race.model, runners["photos"].model.gan, photos.cell, dataset.train, device)
            runners["plain"] = Runner(baseline, device)
        with arithmetic(tf32=False):
            judges = {name: Judge(name, dataset.train, device) for name in SAMPLES}

        points, pictures = [], {}
        for turn in range(1, TURNS + 1):
            while runners["photos"].steps < photos.steps * turn / TURNS:
                runners["photos"].step()
            for side, runner in runners.items():
                while runner.seconds < runners["photos"].seconds:
                    runner.step()
                if turn not in MEASURED_AFTER[side]:
                    continue
                images = runner.model.samples(max(SAMPLES.values()))
                point = {"model": race.model, "seed": race.seed, "side": side, "share": turn / TURNS}
                point |= {"seconds": runner.seconds, "steps": runner.steps, JUDGE: judges[JUDGE].distance(images)}
                if side in cells:
                    point["precision"] = cells[side].train.precision
                if side in cells and turn == TURNS:
                    point[SECOND_JUDGE] = judges[SECOND_JUDGE].distance(images)
                points.append(point)
                pictures[side] = images[:16]
    return points, pictures
