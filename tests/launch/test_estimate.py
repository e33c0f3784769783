"""What a dry run projects, and what `--estimate` counts. Clocks are made up, so nothing here is timed."""

from types import SimpleNamespace

import pytest

from bench import data
from bench.launch import estimate, preparation, timing
from tests.helpers import CPU, bench, plan_of


def test_a_dry_run_projects_its_flops_onto_a_gpu_and_says_that_it_is_a_projection():
    arguments = ["run", "--matrix", "paper", "--dry-run", "variants=[wgan]"]
    result = bench(*arguments, "--json")
    cells = result.json()
    flops = sum(cell["flops"] for cell in cells)
    hours = flops / 50e12 / 3600
    assert {cell["assumed_gpu_tflops"] for cell in cells} == {50}
    assert sum(cell["projected_gpu_hours"] for cell in cells) == pytest.approx(hours)
    assert f"{flops:.1e} FLOPs. Projected, not measured: {hours:.1f} hours on one GPU that sustains 50 TF" in result.err


def test_steps_are_timed_past_the_first_bursts_and_with_their_share_of_a_lazy_penalty(monkeypatch):
    plan = plan_of("train.steps=800", "train.critic_steps=1", "train.burst=100", "train.burst_first=25")
    job = plan.job(plan.rows[0], plan.rows[0].candidates[0], 0)
    clock = SimpleNamespace(now=0.0)
    trainer = SimpleNamespace(step=0, device=CPU)

    def advance():
        seconds = (job.cost(trainer.step + 1) - job.cost(trainer.step)) / 1e10
        clock.now += 3 * seconds if trainer.step % 8 == 0 else seconds
        trainer.step += 1

    trainer.advance = advance
    monkeypatch.setattr(estimate, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    seconds = estimate._training_seconds(job, trainer)
    assert seconds == pytest.approx(job.cost(800) / 1e10 * (7 + 3) / 8)


def test_an_estimate_counts_the_real_features_the_classifier_and_the_controls(monkeypatch):
    for module in (estimate, preparation, timing):
        monkeypatch.setattr(module, "seconds_per_call", lambda work, device: 1.0)
    for name in ("_rates", "_scoring_seconds"):  # without their caches, which other tests share
        monkeypatch.setattr(timing, name, getattr(timing, name).__wrapped__)
    overrides = ["eval.extractor=[classifier,pixels]", "variants=[wgan]", "seeds=[0,1]"]
    plan = plan_of(*overrides)
    dataset = data.load(plan.data[0].source)

    seconds = preparation.timed_preparation(plan)
    images = len(dataset.train) + len(dataset.held_out)
    assert seconds.real_features == pytest.approx(2 * images / timing.TIMED_IMAGES["cpu"])
    steps = 3 * max(100, -(-20 * len(dataset.train) // 64))  # three networks, for 20 epochs in batches of 64
    assert seconds.classifier == pytest.approx(steps / preparation.TIMED_FITTING_STEPS)
    assert seconds.controls > 4  # held-out and replayed samples are scored under each extractor

    result = bench("run", "--matrix", "smoke", "--estimate", "--json", *overrides)
    assert sum(cell["preparation_seconds"] for cell in result.json()) == pytest.approx(sum(seconds))
    assert "to fit the classifier" in result.err


def test_a_named_data_set_that_is_not_downloaded_counts_its_test_images():
    plan = plan_of("data.classes=[cat,dog]", "variants=[wgan]", "eval.extractor=pixels", matrix="cifar_small")
    assert preparation._held_out_count(plan.data[0], plan.protocols(plan.rows[0])[0]) == 2000
