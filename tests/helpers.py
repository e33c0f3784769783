import errno
import io
import json
import os
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from PIL import Image

from bench import store
from bench.commands import cli
from bench.data import Samples
from bench.evaluation.metrics import METRICS
from bench.experiment.schedule import due
from bench.launch import campaign, planning
from bench.launch.calibrating import calibrate
from bench.launch.runner import run_cell
from bench.models import backbones
from bench.models.layers import Rectifier
from bench.plan.config import compose
from bench.spec import Task
from bench.store import checkpoints

ROOT = Path(__file__).parent.parent

CPU = torch.device("cpu")

PIXELS = "eval.extractor=pixels"  # for a test that is not about extractors: nothing is fitted or downloaded


def load_matrix(matrix, overrides=()):
    return compose(matrix, overrides).matrix()


def recipe(name="wgan", **changes):
    matrix = load_matrix("smoke", [f"train={name}"])
    return matrix.train.recipe(matrix.model).replace(**changes)


def replace_slope(old_slope, new_slope):
    """Return the arguments of a `setattr` that edits the built-in networks' rectifiers of one slope."""

    def create_rectifier(slope=0.0, **options):
        return Rectifier(new_slope if slope == old_slope else slope, **options)

    return backbones, "Rectifier", create_rectifier


def noise_samples(counts=(9, 9, 9), size=16, channels=1):
    labels = np.repeat(np.arange(len(counts)), counts)
    pixels = np.random.default_rng(0).integers(256, size=(len(labels), size, size, channels), dtype=np.uint8)
    return Samples.of(pixels, labels, tuple(map(str, range(len(counts)))))


def measured(reference, fake, *names):
    """Metrics of some features against a `Reference`. By default, prdc's four."""
    assert set(names) <= METRICS.keys()
    return reference.evidence(lambda: fake).values(names or ("precision", "recall", "density", "coverage"))


def close(a, b, tolerance=1e-9):
    """Relative to the size of the whole tensor, so that tiny gradients are held to it too."""
    assert a.shape == b.shape
    assert (a - b).abs().max() <= tolerance * b.abs().max() + 1e-12


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def refused(self, *words):
        """Bad input: exit code 2, nothing on standard output, and a last line that names the cause."""
        assert (self.code, self.out) == (2, ""), self.err
        assert self.err.splitlines()[-1].startswith("error: ")
        assert "Traceback" not in self.err
        assert all(str(word) in self.err.splitlines()[-1] for word in words), self.err

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def bench(*arguments):
    """The command line, in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = cli.invoke(list(map(str, arguments)))
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def plan_of(*overrides, matrix="smoke"):
    return planning.planned(str(matrix), overrides, "local")[1]


def tasks_of(out, *overrides, matrix="smoke"):
    """Those that are due now, finished or not. The plan is stored, as by a run."""
    config, plan = planning.planned(str(matrix), overrides, "local")
    plan, folder = campaign.fitted_to_folder(plan, out)
    calibrate(plan, folder, "test", InProcess(plan, 1).launch)
    experiment = campaign.declared(plan, folder, "test")
    experiment.folder.save_plans()
    how = {"command": "test", "checkpoint_seconds": config.checkpoint_seconds, "tensorboard": config.tensorboard}
    return [Task(job=result.job, folder=str(result.folder.path), **how) for result in due(experiment)]


def run_here(task, stop_at=None):
    """One cell in this process, which spares starting a worker."""
    steps = [0]
    return run_cell(task, lambda: steps[-1] == stop_at, steps.append)


class InProcess(nullcontext):
    """Stands in for the pool of workers. With `stop_at`, it is interrupted at that step of the first cell."""

    stop_at = None

    def __init__(self, plan, workers):
        super().__init__(self.launch)

    def launch(self, tasks, tracker):
        for task in tasks:
            outcome = run_here(task, self.stop_at)
            if outcome.status == "waiting":
                raise KeyboardInterrupt
            tracker.settle(task, *outcome)


def record_of(task):
    return store.CellFolder(Path(task.folder)).read().record


def records(out):
    return [contents.record for home in store.matrix_folders(out) for contents in home.contents()]


def weights(task):
    folder = store.CellFolder(Path(task.folder))
    return checkpoints.load(folder, folder.checkpoint).state


def same_weights(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def results_of(out):
    """All that must not depend on how a matrix was run: weights, measurements, losses and pictures, by cell."""
    found = {}
    for folder, record, snapshots in (contents for home in store.matrix_folders(out) for contents in home.contents()):
        state = {
            key: tensor.numpy().tobytes() for key, tensor in checkpoints.load(folder, folder.checkpoint).state.items()
        }
        measured = {
            step: (snapshot.weights, [point.model_dump(exclude={"train_seconds"}) for point in snapshot.curve])
            for step, snapshot in snapshots.items()
        }
        files = {path.name: path.read_bytes() for path in folder.path.iterdir() if path.suffix in (".png", ".csv")}
        assert measured and files
        found[folder.path.name] = record.divergence, state, measured, files
    return found


def report_of(out):
    """The JSON report's experiments, the current one first. Without titles, which depend on the others."""
    experiments = bench("report", out, "--format", "json").json()
    return [{key: value for key, value in experiment.items() if key != "title"} for experiment in experiments]


def picture(seed, size=16, channels=3):
    return np.random.default_rng(seed).integers(256, size=(size, size, channels), dtype=np.uint8).squeeze()


def image_folder(root, counts, **options):
    for k, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for i in range(count):
            Image.fromarray(picture([k, i], **options)).save(root / name / f"{i}.png")
    return root


@contextmanager
def disk_full_after(good_writes):
    """Every later file is cut short, and its write fails."""
    writes = iter(range(good_writes))

    def fsync(descriptor):
        if next(writes, None) is None:
            os.truncate(descriptor, 10)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with mock.patch.object(os, "fsync", fsync):
        yield
