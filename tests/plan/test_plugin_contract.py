"""Which plug-in networks and updates train, and which are refused at planning."""

import numpy as np
import pytest
import torch

import bench as api
from tests.helpers import PIXELS, bench, results_of, run_here, tasks_of

TEMPLATE = """
import itertools, random, types
import torch
from torch import nn
from torch.nn.utils import parametrizations, spectral_norm, weight_norm
from bench.models import Update, ensemble, register, single

CALLS = []

class Apply(nn.Module):
    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        vars(self).update(attributes)

    def forward(self, x):
        return self.function(self, x)

class GatedBatchMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return x + self.gate * x.mean(0)

class Loss(Update):
    class_count = 0

    def __init__(self):
        super().__init__()
        self.state = dict(count=0)
        self.schedule = types.SimpleNamespace(count=0)
        self.counter = itertools.count()

    def generator_loss(self, step, real, fake):
        loss, _ = step.generator_objective(real, fake)
        {statement}
        return loss

def generator(setup, width):
    layers = [nn.Linear(setup.latents, 8), {hidden}, nn.ReLU(), nn.Linear(8, 256), nn.Unflatten(1, setup.shape)]
    return nn.Sequential(*layers, {output})

def critic(setup, width):
    return nn.Sequential({critic_input}, nn.Flatten(), nn.Linear(256, 8), nn.ReLU(), nn.Linear(8, 1), {critic_output})

@register
def mine(setup):
    return {model}
"""
DEFAULTS = dict.fromkeys(["hidden", "critic_input", "critic_output"], "nn.Identity()")
DEFAULTS |= {"output": "nn.Tanh()", "statement": "pass", "model": "single(setup, generator, critic)"}
OWN_UPDATE = "single(setup, generator, critic, update=Loss())"
ENSEMBLE = "ensemble(setup, generator, critic, width=1)"

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")


def write_plugin(directory, **parts):
    (directory / "mine.py").write_text(TEMPLATE.format(**DEFAULTS | parts))
    return [f"plugins=[{directory}/mine.py]", "variants=[mine]", "claims=[]", PIXELS, "eval.mse.steps=1"]


def run_dry(directory, **parts):
    return bench("run", "--dry-run", "--matrix", "smoke", *write_plugin(directory, **parts))


@pytest.mark.parametrize(
    ("recipe", "parts"),
    [
        ("wgan_short", {"hidden": "spectral_norm(nn.Linear(8, 8))"}),
        ("wgan_short", {"hidden": "weight_norm(nn.Linear(8, 8))"}),
        ("fast", {"hidden": "spectral_norm(nn.Linear(8, 8)), weight_norm(nn.Linear(8, 8))", "model": ENSEMBLE}),
        ("hinge_sn", {"critic_output": "spectral_norm(nn.Linear(1, 1))"}),
        ("hinge_sn", {"critic_input": "weight_norm(nn.Conv2d(1, 1, 3, padding=1))"}),
    ],
)
def test_hook_based_normalisation_trains_resumes_and_samples(tmp_path, recipe, parts):
    overrides = [*write_plugin(tmp_path, **parts), f"train={recipe}", "train.steps=4", "train.burst=1"]
    assert run_here(*tasks_of(tmp_path / "whole", *overrides)).status == "done"
    (task,) = tasks_of(tmp_path / "resumed", *overrides)
    run_here(task, stop_at=2), run_here(task)
    assert results_of(tmp_path / "resumed") == results_of(tmp_path / "whole")
    assert api.load_generator(task.folder, trust_plugins=True).sample(3)[0].shape == (3, 16, 16, 1)


@pytest.mark.parametrize("hidden", ["spectral_norm(nn.Linear(8, 8))", "weight_norm(nn.Linear(8, 8))"])
def test_an_exported_generator_is_normalised_and_clipped(tmp_path, hidden):
    overrides = write_plugin(tmp_path, hidden=hidden, output="Apply(lambda _, x: 9 * x)")
    (task,) = tasks_of(tmp_path, *overrides, "train.steps=2", "train.burst=1")
    run_here(task)
    generator = api.load_generator(task.folder, trust_plugins=True)
    generator.export(tmp_path / "generator.pt2")
    z, y = generator.draw(5)
    expected = generator.network(z[None], y[None])[0].clamp(-1, 1)
    torch.testing.assert_close(torch.export.load(tmp_path / "generator.pt2").module()(z, y), expected)


@pytest.mark.parametrize(
    "hidden",
    ["nn.BatchNorm1d(8, track_running_stats=False)", "Apply(lambda _, x: x / x.std())", "GatedBatchMean()"],
)
def test_a_generator_whose_samples_depend_on_their_batch_is_refused(tmp_path, hidden):
    run_dry(tmp_path, hidden=hidden).refused("depend on the rest of their batch")


@pytest.mark.parametrize(
    "parts",
    [
        {"critic_output": "nn.Sigmoid()"},
        {"critic_output": "nn.Hardsigmoid()", "model": ENSEMBLE},
        {"critic_output": "nn.Linear(1, 2), Apply(lambda _, x: x.softmax(1)[:, 0])"},
    ],
)
def test_a_critic_that_returns_probabilities_is_refused(tmp_path, parts):
    run_dry(tmp_path, **parts).refused("[0, 1]", "sigmoid")


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("self.state['count'] += 1; loss = loss * (1 + (self.state['count'] > 10_000))", "changes state"),
        ("self.schedule.count += 1", "changes schedule"),
        ("next(self.counter)", "changes counter"),
        ("type(self).class_count += 1", "Loss.class_count"),
        ("CALLS.append(1)", "Loss.generator_loss"),
        ("loss = loss * (2 if hasattr(self, 'started') else 1); self.started = True", "outside the checkpoint"),
    ],
)
def test_an_update_with_state_outside_the_checkpoint_is_refused(tmp_path, statement, name):
    run_dry(tmp_path, statement=statement, model=OWN_UPDATE).refused(name, "resumed run would differ")


@pytest.mark.parametrize(
    "parts",
    [
        {"hidden": "Apply(lambda self, x: self.sizes.append(len(x)) or x, sizes=[])"},
        {"critic_input": "Apply(lambda _, x: x * random.random())"},
    ],
)
def test_a_network_with_state_outside_the_checkpoint_is_refused(tmp_path, parts):
    run_dry(tmp_path, **parts).refused("resumed run would differ")


@pytest.mark.parametrize(
    "parts",
    [
        {"hidden": "nn.BatchNorm1d(8), nn.Dropout(), Apply(lambda _, x: x + torch.randn_like(x))"},
        {"hidden": "Apply(lambda self, x: x + vars(self).setdefault('grid', torch.arange(8)))"},
        {"critic_input": "Apply(lambda _, x: x + x.std(0))", "critic_output": "nn.Softplus()"},
        {"critic_output": "parametrizations.spectral_norm(nn.Linear(1, 1, bias=False))"},
        {"statement": "self.last_loss = loss.sum().item()", "model": OWN_UPDATE},
    ],
)
def test_noise_caches_and_unbounded_critics_are_accepted(tmp_path, parts):
    result = run_dry(tmp_path, **parts)
    assert result.code == 0, result.err


@pytest.mark.parametrize("output", ["nn.Identity()", "nn.Conv2d(1, 1, 1)", "Apply(lambda _, x: 50 * x.tanh())"])
def test_an_unbounded_generator_trains_and_its_samples_are_clipped(tmp_path, output):
    (task,) = tasks_of(tmp_path, *write_plugin(tmp_path, output=output), "train.steps=2", "train.burst=1")
    assert run_here(task).status == "done"
    sampler = api.load_generator(task.folder, trust_plugins=True)._sampler
    z, y = sampler.draw(20, seed=0)
    raw = sampler.network(100 * z[None], y[None])[0].movedim(1, -1)
    assert raw.abs().max() > 1
    assert np.array_equal(sampler.render(100 * z, y), torch.round((raw.clamp(-1, 1) + 1) * 127.5))
