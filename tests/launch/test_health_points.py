"""The two distances that health marks read: of the untrained generator, and at two thirds of the budget."""

import json
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bench as api
from bench import store
from bench.building.networks import build_job
from bench.data import Samples
from bench.evaluation.evaluator import Evaluator
from bench.evaluation.loaded import dataset_of, features_of
from bench.evaluation.sampling import Sampler
from bench.experiment.folders import experiments
from bench.spec import Job
from tests.helpers import CPU, record_of, results_of, run_here, same_weights, tasks_of, weights

ONE = "variants=[cwgan]"


def trained(out, *overrides):
    (task,) = tasks_of(out, ONE, *overrides)
    assert run_here(task).status == "done"
    return task


def points(task):
    return {point.step: point for point in store.open_cell(Path(task.folder)).snapshot.curve}


def distance(task, step):
    return points(task)[step].find(task.job.curve.protocol).values["fd@1"]


@pytest.mark.parametrize(("steps", "expected"), [(1, {0}), (2, {0}), (3, {0, 2}), (10, {0, 7}), (3000, {0, 2000})])
def test_the_steps(tmp_path, steps, expected):
    (task,) = tasks_of(tmp_path, ONE, f"train.steps={steps}")
    assert task.job.health_steps() == expected
    assert task.job.replace(trial=True).health_steps() == set()


def test_they_are_the_distances_at_those_steps_however_many_points_the_curve_has(tmp_path):
    sparse = trained(tmp_path / "sparse", "eval.points=1")
    dense = trained(tmp_path / "dense", "eval.points=3")
    assert {step: point.on_curve for step, point in points(sparse).items()} == {0: False, 7: False, 10: True}
    assert {step: point.on_curve for step, point in points(dense).items()} == {0: False, 4: True, 7: True, 10: True}
    assert [list(measurement.values) for measurement in points(sparse)[7].measurements] == [["fd@1"]]
    assert distance(sparse, 7) == distance(dense, 7) == distance(trained(tmp_path / "short", "train.steps=7"), 7)

    job = sparse.job
    gan = build_job(job)
    sampler = Sampler(gan, gan.generator, job.part_sizes)
    untrained = Samples.of(sampler.render(*sampler.draw(job.protocol.samples, job.sample_seed)))
    features = features_of(job.protocol, job, store.MatrixFolder(Path(sparse.folder).parent), CPU)
    real, fake = (features.of(samples).double().numpy() for samples in (dataset_of(job.data).train, untrained))
    # tr (Σ₁Σ₂)^½ is the nuclear norm of the centred samples' product, which singular covariances have too.
    a, b = ((x - x.mean(0)) / np.sqrt(len(x) - 1) for x in (real, fake))
    spread = np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    expected = np.square(real.mean(0) - fake.mean(0)).sum() + spread
    assert distance(sparse, 0) == distance(dense, 0) == pytest.approx(expected, rel=1e-4)


def test_they_change_no_weight_and_no_other_measurement(tmp_path, monkeypatch):
    task = trained(tmp_path / "with")
    monkeypatch.setattr(Job, "health_steps", lambda job: set())
    without = trained(tmp_path / "without")
    assert same_weights(weights(task), weights(without))
    on_curve = {step: point.measurements for step, point in points(task).items() if point.on_curve}
    assert on_curve == {step: point.measurements for step, point in points(without).items()}


def test_they_survive_a_stop_at_any_step(tmp_path):
    trained(tmp_path / "whole")
    (task,) = tasks_of(tmp_path / "broken", ONE)
    for step in (1, 7, 8):
        run_here(task, stop_at=step)
    assert [point.step for point in record_of(task).curve] == [0, 5, 7]
    run_here(task)
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "whole")


def test_a_later_plan_may_put_the_step_on_its_curve(tmp_path):
    run_here(*tasks_of(tmp_path, ONE), stop_at=7)
    point = points(trained(tmp_path, "eval.points=3"))[7]
    assert point.on_curve
    assert "mse@1" in point.measurements[0].values


def test_they_stay_out_of_curves_the_long_table_and_tensorboard(tmp_path):
    (task,) = tasks_of(tmp_path, ONE, "tensorboard=true")
    run_here(task, stop_at=8)
    assert api.load_results(tmp_path).step.tolist() == [5]
    run_here(task)
    assert api.load_results(tmp_path).step.tolist() == [5, 10]
    events = EventAccumulator(f"{task.folder}/tensorboard").Reload()
    assert [event.step for event in events.Scalars("metrics_60_samples/fd")] == [5, 10]

    tasks_of(tmp_path, ONE, "eval.points=4")  # a curve that the cell lacks, so the one that it has is shown
    (row,) = experiments(*store.matrix_folders(tmp_path))[0].models
    assert list(row.best_curve.points) == [5, 10]


UNFIT = """
import torch
from bench.models import BUILDERS, register

@register
def unfit(setup):
    gan = BUILDERS["wgan"](setup)
    gan.generator.register_buffer("has_trained", torch.tensor(False))

    def spoil(module, inputs, output):
        if module.training and output.requires_grad:
            module.has_trained.fill_(True)
        return output if module.training or module.has_trained else torch.full_like(output, float("VALUE"))

    gan.generator.register_forward_hook(spoil)
    return gan
"""


@pytest.mark.parametrize(("value", "is_defined"), [("nan", False), ("5", True), ("0", True)])
def test_an_untrained_generator_may_give_anything(tmp_path, value, is_defined):
    (tmp_path / "unfit.py").write_text(UNFIT.replace("VALUE", value))
    task = trained(tmp_path, f"plugins=[{tmp_path}/unfit.py]", "variants=[unfit]")
    assert (distance(task, 0) is not None) == is_defined
    assert distance(task, 7) > 0


def test_a_cell_that_finished_without_them_stays_done(tmp_path, monkeypatch):
    task = trained(tmp_path)
    path = Path(task.folder, "snapshot-10.json")
    fields = json.loads(path.read_text())
    fields["curve"] = [point for point in fields["curve"] if point.pop("on_curve")]
    path.write_text(json.dumps(fields))
    monkeypatch.setattr(Evaluator, "measure", None)
    assert run_here(task).status == "done"
    assert list(points(task)) == [5, 10]
