"""What only a GPU can show. Run by scripts/gpu-check, whose rehearsal runs what it can of this on the CPU."""

import copy
from contextlib import contextmanager
from functools import partial

import pytest
import torch

from bench.building import plugins
from bench.evaluation import classifier
from bench.evaluation.features import Features
from bench.evaluation.metrics import METRICS
from bench.evaluation.reference import Reference
from bench.models import BUILDERS, Setup
from bench.spec.recipe import AUGMENTATIONS
from bench.system.devices import arithmetic, default_device, prepare_process
from bench.training.loop import Trainer
from bench.training.schedule import GENERATOR
from tests.helpers import (
    CPU,
    ROOT,
    close,
    measured,
    noise_samples,
    recipe,
    results_of,
    run_here,
    same_weights,
    tasks_of,
)
from tests.speed.cases import has_graphs

pytestmark = pytest.mark.cuda
GPU = default_device()
CUDA = GPU.type == "cuda"
SHORT = {"burst_first": 0, "burst_every": None, "critic_steps": 2, "batch": 40 if CUDA else 4}


@pytest.fixture(autouse=True)
def as_in_a_worker():
    prepare_process()
    torch.manual_seed(0)
    with arithmetic(tf32=False):
        yield


@contextmanager
def never_waiting():
    if CUDA:
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if CUDA:
            torch.cuda.set_sync_debug_mode("default")


def agrees_with_eager_steps(trainer, eager):
    trainer.prepare_updates()
    eager.update = {kind: partial(eager.updates.run, kind) for kind in trainer.update}
    with never_waiting():
        for _ in range(3 if CUDA else 1):
            trainer.advance(), eager.advance()
    return same_weights(trainer.updates.state(), eager.updates.state())


def case(builder, name="wgan_short", precision="tf32", backbone="dcgan", classes=3, augment=(), **options):
    rules = {"name": name, "precision": precision, "augment": augment}
    words = builder, *options.values(), name, precision, backbone, classes, *augment
    return pytest.param(builder, options, rules, backbone, classes, id="-".join(map(str, words)))


@pytest.mark.parametrize(
    ("builder", "options", "rules", "backbone", "classes"),
    [
        *map(case, ("wgan", "cwgan", "gmgan", "projection_cgan")),
        *(case("regularized_ensemble", lam=0.01, reading="mean", solver=s) for s in ("subgradient", "proximal")),
        case("regularized_ensemble", classes=20, lam=0.01, reading="mean", width=2),
        *(case("full_ensemble", n, p) for n in ("wgan_gp", "hinge_sn", "relativistic") for p in ("tf32", "bfloat16")),
        case("full_ensemble", "hinge_sn", backbone="resnet"),
        case("full_ensemble", "wgan_gp", backbone="mlp"),
        *(case("shared_critic_ensemble", n) for n in ("wgan_short", "wgan_gp", "hinge_sn")),
        *(case("cluster_ensemble", "hinge_sn", members=3, critic=critic) for critic in ("own", "shared")),
        *(case(b, "fast", p) for b in ("projection_cgan", "shared_critic_ensemble") for p in ("tf32", "bfloat16")),
        case("regularized_ensemble", "fast", lam=0.01, reading="mean"),
        *(case(b, n, members=3) for b in ("mgan", "cluster_cgan") for n in ("wgan_short", "wgan_gp", "fast")),
        case("mgan", "fast", "bfloat16", augment=AUGMENTATIONS, members=3),
        case("full_ensemble", "relativistic", augment=AUGMENTATIONS),
        case("shared_critic_ensemble", "hinge_sn", "bfloat16", augment=AUGMENTATIONS),
    ],
)
def test_graphs_are_captured_never_wait_and_equal_eager_steps(builder, options, rules, backbone, classes):
    rules, samples = recipe(**rules, **SHORT), noise_samples(range(9, 9 + classes))
    setup = Setup(classes, (1, 16, 16), 8, 16, backbone, rules.critic_norm, dcgan=rules.dcgan)
    gan = BUILDERS[builder](setup, **options)
    graphed, eager = (Trainer(copy.deepcopy(gan), rules, samples, 0, GPU) for _ in range(2))
    assert has_graphs(graphed) == CUDA
    assert graphed.updates.kernels == ("triton" if CUDA and rules.precision == "bfloat16" else "torch")
    assert agrees_with_eager_steps(graphed, eager)


@pytest.mark.parametrize(("builder", "name"), [("regularized_ensemble", "wgan_short"), ("projection_cgan", "fast")])
def test_compiled_updates_give_pytorchs_gradients(monkeypatch, capsys, builder, name):
    if not CUDA:
        pytest.skip("tests/kernels/test_updates.py has the CPU's part")
    rules = recipe(name, precision="float32", **SHORT | {"critic_steps": 1, "lr": 1e-9, "penalty_every": 1})
    setup = Setup(3, (3, 16, 16), 8, 16, "dcgan", rules.critic_norm, dcgan=rules.dcgan)
    gan, states = BUILDERS[builder](setup, **{"lam": 0.01, "reading": "mean"} if name != "fast" else {}), []
    for kernels in ("triton", "torch"):
        monkeypatch.setenv("BENCH_KERNELS", kernels)
        trainer = Trainer(copy.deepcopy(gan), rules, noise_samples(channels=3), 0, GPU, first_compiled_step=0)
        trainer.advance()
        states.append(trainer.updates.state())
    assert "Training" not in capsys.readouterr().err
    for key in states[0]:
        close(states[0][key], states[1][key], 0.01)


def test_a_resume_is_bit_identical_across_compilation(capsys):
    rules = recipe("wgan_short", precision="bfloat16" if CUDA else "tf32", **SHORT)
    gan = BUILDERS["equivalent_ensemble"](Setup(3, (3, 16, 16), 8, 16))
    whole, resumed = (Trainer(copy.deepcopy(gan), rules, noise_samples(channels=3), 0, GPU, 2) for _ in range(2))
    for step in range(5):
        if step == 3:
            resumed.updates.load(whole.updates.state())
            resumed.step = step
        whole.advance()
    resumed.advance(), resumed.advance()
    assert (whole.is_compiled, "Training" in capsys.readouterr().err) == (CUDA, False)
    assert same_weights(whole.updates.state(), resumed.updates.state())


@pytest.mark.parametrize(("name", "precision"), [("wgan_gp", "tf32"), ("fast", "bfloat16")])
@pytest.mark.parametrize("builder", ["acgan", "acgan_with_encoder"])
def test_a_plugins_own_update_is_captured_too(builder, name, precision):
    rules = recipe(name, precision=precision, **SHORT)
    with plugins.loaded([str(ROOT / "docs/example/my_step.py")], trust=True):
        gan = BUILDERS[builder](Setup(3, (1, 16, 16), 8, 16, critic_norm="none"))
    graphed, eager = (Trainer(copy.deepcopy(gan), rules, noise_samples(), 0, GPU) for _ in range(2))
    assert has_graphs(graphed) == CUDA
    assert agrees_with_eager_steps(graphed, eager)


def test_a_graph_outlives_the_one_captured_beside_it():
    gan = BUILDERS["full_ensemble"](Setup(3, (1, 16, 16), 8, 16))
    trainer, eager = (Trainer(copy.deepcopy(gan), recipe(**SHORT), noise_samples(), 0, GPU) for _ in range(2))
    trainer.prepare_updates()
    trainer.update[GENERATOR] = partial(trainer.updates.run, GENERATOR)  # drops its graph, as a failed check does
    torch.cuda.empty_cache()  # so that a workspace freed with it is no longer mapped
    assert agrees_with_eager_steps(trainer, eager)


def test_a_model_that_waits_for_the_device_trains_eagerly(capsys):
    gan = BUILDERS["wgan"](Setup(3, (1, 16, 16), 8, 16))
    gan.critic.register_forward_pre_hook(lambda module, inputs: print(inputs[0].sum().item()))
    trainer = Trainer(gan, recipe(**SHORT), noise_samples(), 0, GPU)
    trainer.advance()
    assert ("Training eagerly" in capsys.readouterr().err) == CUDA
    assert trainer.losses()["generator_loss"] != 0


def test_the_networks_agree_with_the_cpu():
    gan = BUILDERS["full_ensemble"](Setup(3, (3, 32, 32), 8, 6))
    z, y, gradients = torch.randn(3, 4, 8), torch.zeros(3, 4, dtype=torch.long), []
    for device in ("cpu", GPU):
        generator, critic = (copy.deepcopy(network).to(device) for network in (gan.generator, gan.critic))
        critic(generator(z.to(device), y.to(device)), y.to(device)).square().sum().backward()
        gradients.append([p.grad.cpu() for p in (*generator.parameters(), *critic.parameters())])
    for on_cpu, on_gpu in zip(*gradients, strict=True):
        close(on_gpu, on_cpu, 1e-3)


def test_the_metrics_agree_with_the_cpu():
    (real, held_out, fake), labels = torch.randn(3, 900, 32), torch.arange(900) % 3
    names = [name for name, entry in METRICS.items() if entry.metric.on_features and not name.startswith("class_")]
    on_cpu = measured(Reference(real, labels, held_out), fake + 0.1, *names)
    on_gpu = measured(Reference(real.to(GPU), labels.to(GPU), held_out.to(GPU)), fake.to(GPU) + 0.1, *names)
    assert on_gpu == pytest.approx(on_cpu, abs=0.01)


def test_the_classifier_agrees_with_the_cpu():
    samples = noise_samples(size=40, channels=3)  # larger than those that it is fitted to, so they are shrunk too
    fitted = classifier.fit(noise_samples(size=8, channels=3), seed=0)
    outputs = []
    for device in (CPU, GPU):
        network = copy.deepcopy(fitted)
        features = Features("classifier", device, network).of(samples)
        assert (features.device.type, network.weights_hash()) == (device.type, fitted.weights_hash())
        outputs.append((features.cpu(), network.margins(features).cpu()))
    for on_cpu, on_gpu in zip(*outputs, strict=True):
        close(on_gpu, on_cpu, 1e-4)


def test_a_seed_fixes_the_classifier_that_the_device_fits():
    samples = noise_samples(size=8)
    assert classifier.fit(samples, 0, GPU).weights_hash() == classifier.fit(samples, 0, GPU).weights_hash()


def test_a_seed_fixes_the_result_across_a_resume(tmp_path):
    some = "variants=[gmgan,regularized_ensemble]", "lam=[0.01]"
    for whole, broken in zip(tasks_of(tmp_path / "whole", *some), tasks_of(tmp_path / "broken", *some), strict=True):
        assert run_here(whole).status == "done"
        run_here(broken, stop_at=3), run_here(broken)
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "whole")
