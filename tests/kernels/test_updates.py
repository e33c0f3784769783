"""Whole updates on the Triton kernels equal those on PyTorch's, uncompiled and as one traced graph."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from bench.models import BUILDERS, Setup
from bench.models.kernels import operators
from bench.models.kernels.tiles import Tiles
from bench.system.devices import arithmetic, default_device
from bench.training import compilation, kernel_selection
from bench.training.loop import Trainer
from tests.helpers import PIXELS, bench, close, noise_samples, plan_of, recipe, run_here, tasks_of

pytest.importorskip("triton")

DEVICE = default_device()
# At this rate the first update moves no weight by a gradient's sign, which rounding may flip where it is near zero.
ONE_STEP = {"burst_first": 0, "burst_every": None, "critic_steps": 1, "batch": 2, "split_batch": False, "lr": 1e-9}
CASES = [
    ("wgan", "wgan", {}),
    ("cwgan", "wgan_gp", {}),
    ("gmgan", "logistic_r1", {}),
    ("projection_cgan", "fast", {}),
    ("full_ensemble", "hinge_sn", {}),
    ("equivalent_ensemble", "relativistic", {}),
    ("regularized_ensemble", "wgan", {"lam": 0.01, "reading": "mean"}),
    ("random_ensemble", "fast", {}),
    ("shared_critic_ensemble", "wgan", {"lam": 0.01, "solver": "proximal"}),  # on unequal classes, so weighted
    ("cluster_ensemble", "wgan", {"members": 2}),
    ("cluster_cgan", "hinge_sn", {"members": 2}),
    ("mgan", "fast", {"members": 2}),
]


@pytest.fixture(autouse=True)
def fast_interpreter(monkeypatch):
    """Fewer tiles, and no check of each integer operation. test_operators.py runs with neither shortcut."""
    if DEVICE.type == "cpu":
        monkeypatch.setattr(operators, "select_tiles", lambda *_: Tiles(256, 32, 128))
        builder = pytest.importorskip("triton.runtime.interpreter").interpreter_builder
        monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
    with arithmetic(tf32=False):
        yield


def create_trainer(gan, rules, kernels, monkeypatch):
    monkeypatch.setenv("BENCH_KERNELS", kernels)
    return Trainer(copy.deepcopy(gan), rules, noise_samples((7, 4), channels=3), 0, DEVICE)


def create_model(builder="wgan", recipe_name="wgan", backbone="dcgan", **options):
    rules = recipe(recipe_name, precision="float32", **ONE_STEP)
    setup = Setup(2, (3, 16, 16), 5, 5, backbone, rules.critic_norm, dcgan=rules.dcgan)
    return BUILDERS[builder](setup, **options), rules


def assert_same_state(actual, expected):
    """A shared critic's running statistics are never read. A bias before BatchNorm has only rounding for a gradient."""
    actual, expected = actual.updates.state(), expected.updates.state()
    for key, tensor in expected.items():
        if tensor.abs().max() > 1e-6:
            close(actual[key], tensor, 1e-3)


def test_every_built_in_variant_has_a_case():
    assert {builder for builder, _, _ in CASES} == set(BUILDERS)


@pytest.mark.parametrize(
    ("builder", "recipe_name", "options"), [*CASES, ("equivalent_ensemble", "wgan_gp", {"backbone": "resnet"})], ids=str
)
def test_an_update_equals_pytorchs_and_compiles_as_one_graph(monkeypatch, capsys, builder, recipe_name, options):
    monkeypatch.setattr(kernel_selection, "verify_kernels", lambda work: None)
    monkeypatch.setattr(compilation, "verify_kernels", lambda work: None)
    compile_with_inductor, graphs = torch.compile, []

    def record_graph(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def compile_without_code_generation(function, options, **settings):
        return compile_with_inductor(function, backend=record_graph, **settings)

    monkeypatch.setattr(torch, "compile", compile_without_code_generation)
    gan, rules = create_model(builder, recipe_name, **options)
    expected, uncompiled, compiled = (create_trainer(gan, rules, k, monkeypatch) for k in ("torch", "triton", "triton"))
    compiled.first_compiled_step = 0
    for trainer in (expected, uncompiled, compiled):
        trainer.advance()
    assert (capsys.readouterr().err, len(graphs)) == ("", len(compiled.update))
    assert all("bench.convolve" in graph.code and "aten.convolution" not in graph.code for graph in graphs)
    assert_same_state(uncompiled, expected)
    assert_same_state(compiled, expected)


def test_inductors_code_trains_as_pytorch_does_with_the_rectifiers_fused(monkeypatch, capsys):
    gan, rules = create_model("regularized_ensemble", "wgan", lam=0.01, reading="mean")
    rules = rules.replace(lr=1e-4, optimiser="adam", betas=(0.5, 0.9), average=0.5, reuse_generated=True)
    expected, compiled = (create_trainer(gan, rules, kernels, monkeypatch) for kernels in ("torch", "triton"))
    compiled.prepare_updates()
    (update,) = compiled.update.values()
    if DEVICE.type == "cpu":
        assert "aten.leaky_relu" not in compilation.trace_update(update, compiled.updates, compiled.feed(0)).code
    compiled.first_compiled_step = 0
    for trainer in (expected, compiled) * 2:
        trainer.advance()
    assert ("Training" in capsys.readouterr().err, compiled.is_compiled) == (False, True)
    assert_same_state(compiled, expected)


@pytest.mark.parametrize("fault", ["wrong", "uncompilable"])
def test_faulty_kernels_are_reported_and_replaced_by_pytorchs(monkeypatch, capsys, fault):
    launch = operators._launch

    def launch_faultily(kernel, grid, arguments, tiles, **constants):
        if fault == "uncompilable":
            raise RuntimeError("ptxas failed")
        launch(kernel, grid, arguments, tiles, **constants | ({"SLOPE": 0.5} if "SLOPE" in constants else {}))

    monkeypatch.setattr(operators, "_launch", launch_faultily)
    gan, rules = create_model()
    expected, trainer = (create_trainer(gan, rules, kernels, monkeypatch) for kernels in ("torch", "triton"))
    assert ("relative error" if fault == "wrong" else "ptxas failed") in capsys.readouterr().err
    expected.advance(), trainer.advance()
    assert trainer.updates.kernels == "torch"
    assert all(torch.equal(trainer.updates.state()[key], value) for key, value in expected.updates.state().items())


def test_a_failed_compilation_is_reported_and_changes_nothing(monkeypatch, capsys):
    monkeypatch.setattr(torch, "compile", lambda *arguments, **options: 1 / 0)
    gan, rules = create_model()
    expected, trainer = (create_trainer(gan, rules, "torch", monkeypatch) for _ in range(2))
    trainer.first_compiled_step = 0
    expected.advance(), trainer.advance()
    assert "Training uncompiled" in capsys.readouterr().err
    assert all(torch.equal(trainer.updates.state()[key], value) for key, value in expected.updates.state().items())


def test_the_step_at_which_a_cell_compiles_does_not_depend_on_its_budget():
    def get_first_steps(matrix, *overrides):
        plan = plan_of("variants=[wgan,equivalent_ensemble]", *overrides, matrix=matrix)
        return [row.candidates[0].first_compiled_step for row in plan.rows]

    assert get_first_steps("paper", "train.steps=3") == get_first_steps("paper")
    assert max(get_first_steps("paper")) < 200
    assert min(get_first_steps("quick")) > 2000  # its whole budget


@pytest.mark.parametrize(
    ("choice", "backbone", "expected"), [("triton", "dcgan", "triton"), ("triton", "mlp", "torch")]
)
def test_the_record_says_which_kernels_ran(monkeypatch, tmp_path, choice, backbone, expected):
    monkeypatch.setenv("BENCH_KERNELS", choice)
    tiny = "train.steps=1", "train.critic_steps=1", "train.split_batch=false", "train.batch=2", "model.width=4"
    (task,) = tasks_of(tmp_path, "variants=[wgan]", f"model.backbone={backbone}", PIXELS, *tiny)
    assert run_here(task).status == "done"
    assert json.loads(Path(task.folder, "record.json").read_text())["provenance"][0]["kernels"] == expected
    assert ("and the Triton kernels" in bench("report", tmp_path).out) == (expected == "triton")


def test_a_misspelt_choice_is_refused_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_KERNELS", "cuda")
    bench("run", "--matrix", "smoke", "--out", tmp_path).refused("BENCH_KERNELS", "auto, torch, triton")
    assert not any(tmp_path.iterdir())
