"""Users' own models."""

import copy
import shutil

import pytest
import torch
from torch import nn

import bench as api
from bench.models import Setup, ensemble
from tests.helpers import ROOT, bench, close, report_of, results_of, run_here, tasks_of

EXAMPLE = (ROOT / "docs/example/my_model.py").read_text()


def plugged(tmp_path, source=EXAMPLE, variant="my_ensemble"):
    (tmp_path / "mine.py").write_text(source)
    return [f"plugins=[{tmp_path}/mine.py]", f"variants=[{variant}]"]


def test_the_example_runs_from_a_folder_with_its_own_models(tmp_path, monkeypatch):
    assert len(EXAMPLE.splitlines()) < 40
    shutil.copytree(ROOT / "docs/example", tmp_path, dirs_exist_ok=True)
    for name in ("models", "configs"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise ImportError('the wrong one')")
    monkeypatch.chdir(tmp_path)
    table = api.run(
        "my_matrix.yaml", "seeds=[0]", "train.steps=2", "train.burst=1", "eval.samples=50", "eval.mse.steps=2"
    )
    sizes = table.query("final").set_index("variant").generator_params
    assert 0.8 * sizes.my_gan < sizes.my_ensemble <= sizes.my_gan
    assert len(api.load_results()) == len(table) == 6
    assert report_of("results")[0]["claims"][0]["claim"] == "my_ensemble beats my_gan on fd"
    assert api.load_generator(table.query("variant == 'my_ensemble'").folder.iloc[0]).sample(3)[0].shape == (
        3,
        16,
        16,
        1,
    )


def test_editing_a_plugin_or_its_neighbour_makes_new_cells(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").touch()
    (tmp_path / "models/slope.py").write_text("SLOPE = 0.2")
    source = EXAMPLE.replace("import math", "import math\nfrom models.slope import SLOPE").replace("(0.2)", "(SLOPE)")
    (first,) = tasks_of(tmp_path, *plugged(tmp_path, source))
    run_here(first)
    assert tasks_of(tmp_path, *plugged(tmp_path, source.replace("\n", "\r\n")))[0].folder == first.folder
    (tmp_path / "models/slope.py").write_text("SLOPE = 0.3")
    (second,) = tasks_of(tmp_path, *plugged(tmp_path, source))
    (third,) = tasks_of(tmp_path, *plugged(tmp_path, source.replace("ReLU()", "SiLU()")))
    assert len({first.folder, second.folder, third.folder}) == 3
    assert "has changed" in run_here(second).cause
    bench("sample", first.folder, "--out", tmp_path / "samples").refused("has changed")
    run_here(third)
    assert (report_of(tmp_path)[0]["earlier"], len(report_of(tmp_path)[0]["rows"])) == (["my_ensemble"], 1)


def test_a_plugin_with_dropout_resumes_exactly(tmp_path):
    overrides = [*plugged(tmp_path, EXAMPLE.replace("nn.LeakyReLU(0.2)", "nn.ReLU(), nn.Dropout()")), "train=hinge_sn"]
    run_here(*tasks_of(tmp_path / "whole", *overrides))
    (task,) = tasks_of(tmp_path / "broken", *overrides)
    run_here(task, stop_at=3), run_here(task)
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "whole")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("nn.Tanh()", "nn.ReLU()", ["my_ensemble", "[-1, 1]", "tanh"]),
        ("nn.Tanh()", "nn.Sigmoid()", ["[-1, 1]"]),
        ("nn.Tanh()", "nn.Threshold(9, math.nan)", ["NaN"]),
        (", nn.Unflatten(1, setup.shape)", "", ["generator returns shape (B, 256)", "(B, 1, 16, 16)"]),
        ("4 * width, 1)", "4 * width, 2)", ["critic returns shape (B, 2)"]),
        ("nn.Flatten(), ", "", ["my_ensemble", "shapes"]),
        ("return ensemble(setup, generator, critic, width)", "return generator(setup, 1)", ["not a GAN"]),
        ("import math", "import maths", ["line 3", "maths"]),
        ("import math", "import math(", ["SyntaxError", "line 3"]),
        ("my_gan", "wgan", ["'wgan' is already registered"]),
    ],
)
def test_a_faulty_plugin_is_refused_before_training(tmp_path, old, new, words):
    assert old in EXAMPLE
    bench("run", "--matrix", "smoke", "--out", tmp_path / "out", *plugged(tmp_path, EXAMPLE.replace(old, new))).refused(
        *words
    )
    assert not (tmp_path / "out").exists()


class Awkward(nn.Module):
    """Tied, frozen, unused and spectrally normalised weights, BatchNorm, and a branch on the data."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.unused, self.norm = (nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(1, 1), nn.BatchNorm1d(4))
        self.b.weight = self.a.weight
        self.b.bias.requires_grad_(False)
        self.c = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4))

    def forward(self, z):
        return self.c(self.norm(self.b(self.a(z if z.sum() > 0 else -z))))


def test_any_module_stacks_into_independent_members(float64):
    separate = [Awkward() for _ in range(3)]
    copies = iter(copy.deepcopy(separate))
    stack = ensemble(Setup(3, (4, 1, 1), 4, 1), lambda *_: next(copies), lambda *_: nn.Linear(1, 1), width=1).generator
    z = torch.randn(3, 5, 4)
    together = stack(z, torch.zeros(3, 5))
    together.sin().sum().backward()
    for k, module in enumerate(separate):
        alone = module(z[k])
        alone.sin().sum().backward()
        close(together[k], alone)
        close(stack.stacked[0].grad[k], module.a.weight.grad)
        close(stack.members[k].norm.running_var, module.norm.running_var)


NOISY = """
import torch
from torch import nn
from bench.models import register, single

class Noise(nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)

@register
def noisy(setup, lam: float = 0.25):
    generator = lambda s, w: nn.Sequential(nn.Linear(s.latents, 256), Noise(), nn.Tanh(), nn.Unflatten(1, s.shape))
    return single(setup, generator, lambda s, w: nn.Sequential(nn.Flatten(), nn.Linear(256, 1)))
"""


def test_a_generator_with_noise_of_its_own_gives_the_samples_that_were_scored(tmp_path):
    (task,) = tasks_of(tmp_path, *plugged(tmp_path, NOISY, "noisy"))
    run_here(task)
    (final,) = api.load_results(tmp_path).query("final").itertuples()
    images, _ = api.load_generator(task.folder, trust_plugins=True).sample()
    assert api.score(task.folder, images, metrics=["fd"])["fd"] == pytest.approx(final.fd, rel=1e-6)
    assert final.lam == bench("status", tmp_path, "--json").json()[0]["lam"] == 0.25
