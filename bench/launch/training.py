"""Training one cell to its budget: resume, step, watch the losses, measure the curve, and save."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from bench.building.signatures import MIXED, changes, signature
from bench.data import Samples
from bench.evaluation.evaluator import Evaluator
from bench.evaluation.pictures import sample_grid
from bench.evaluation.sampling import Sampler
from bench.models import GAN
from bench.spec import Job, Task
from bench.store import CellFolder, Damaged, MatrixFolder, checkpoints
from bench.store.checkpoints import Checkpoint, Weights
from bench.store.records import Divergence, Measurement, Point, Record
from bench.system.console import log
from bench.system.devices import synchronise
from bench.system.errors import Diverged, InputError
from bench.system.files import set_aside
from bench.system.gpu_sharing import acquire_gpu, release_gpu
from bench.training.loop import Trainer

from .measuring import evaluating
from .previews import Previews
from .provenance import provenance
from .tensorboard import TensorBoardLog

WATCH_STEPS = 25  # the most steps between two checks of the losses, each of which waits for the device
LOGGED_PER_DOUBLING = 32
# What measuring raises for samples or features that are not finite.
UNFIT_SAMPLES = (Diverged, ValueError, InputError, torch.linalg.LinAlgError)


def is_logged(step: int) -> bool:
    """Return whether this step's losses are stored.

    They are stored ever more sparsely, so that the file stays small and is the same whatever the budget.
    """
    next_doubling = 2 ** step.bit_length()
    interval = max(1, next_doubling // (2 * LOGGED_PER_DOUBLING))
    return step % interval == 0


def _load_or_set_aside(folder: CellFolder, path: Path, job: Job) -> Checkpoint | None:
    try:
        return checkpoints.load(folder, path, job)
    except Damaged as damage:
        kept = set_aside(path)
        log(f"{damage}; it is kept as {kept.name}, and training starts again")
        return None


def _checkpoint_for(folder: CellFolder, job: Job) -> tuple[Path, Checkpoint | None]:
    """Return where this job's checkpoints go, and the one to resume from if there is one."""
    checkpoint = _load_or_set_aside(folder, folder.checkpoint, job)
    if checkpoint is None:
        return folder.checkpoint, None
    if checkpoint.record.step > job.steps:
        # A cell's checkpoint only moves forward, so a budget behind it is trained afresh in a file of its own.
        path = folder.side_checkpoint(job.steps)
        return path, _load_or_set_aside(folder, path, job)

    snapshot = folder.snapshots(job.cell.digest()).get(checkpoint.record.step)
    if snapshot:
        weights = checkpoints.weights_of(checkpoint)
        if snapshot.weights == weights.snapshot.weights:  # training goes on from a finished budget
            checkpoint.record.curve = snapshot.curve
            if not folder.weights(checkpoint.record.step).exists():  # the checkpoint is their only copy
                checkpoints.save_weights(folder, weights)
    return folder.checkpoint, checkpoint


class _Training:
    """One run's work on one cell: the trainer, and all that is saved with its state."""

    def __init__(self, task: Task, record: Record, gan: GAN, samples: Samples, device: torch.device) -> None:
        self.task = task
        self.job = task.job
        self.folder = CellFolder(Path(task.folder))
        self.record = record
        self.gan = gan
        self.samples = samples
        self.device = device
        self.trainer = Trainer(
            gan, self.job.cell.train, samples, self.job.cell.seed, device, self.job.first_compiled_step
        )
        self.curve_steps = self.job.curve_steps() if self.job.curve else set()
        self.health_steps = self.job.health_steps()

        self.curve: list[Point] = []
        self.losses: list[list[float]] = []
        self.train_seconds = 0.0
        self.checkpoint_path, checkpoint = _checkpoint_for(self.folder, self.job)
        # Training afresh to a smaller budget leaves the cell's own step, losses and TensorBoard log alone.
        self.advances_cell = self.checkpoint_path == self.folder.checkpoint
        if checkpoint:
            self._resume(checkpoint)
        elif record.signature == {} or not self._cell_has_weights():
            record.signature = signature(self.job.cell)
        self.saved_step = self.trainer.step
        self.saved_at = time.monotonic()

    def _snapshot_steps(self) -> list[int]:
        return list(self.folder.snapshots(self.job.cell.digest()))

    def _cell_has_weights(self) -> bool:
        return self.folder.checkpoint.exists() or bool(self._snapshot_steps())

    def _resume(self, checkpoint: Checkpoint) -> None:
        changed = changes(checkpoint.record.signature, self.job.cell)
        if changed:
            if not self.job.kept:
                raise InputError(f"the code has changed since its checkpoint was written, in {changed[0]}")
            self.record.signature = signature(self.job.cell) | dict.fromkeys(changed, MIXED)
        self.trainer.updates.load(checkpoint.state)
        self.trainer.step = checkpoint.record.step
        self.curve = checkpoint.record.curve
        self.losses = checkpoint.losses
        self.train_seconds = checkpoint.train_seconds

    def run(self, should_stop: Callable[[], bool], on_step: Callable[[int], None]) -> Weights | None:
        trainer = self.trainer
        self.record.provenance.append(provenance(trainer.step, self.task.command, self.device, trainer.updates.kernels))
        self._write_record()
        log_folder = self.folder.tensorboard if self.task.tensorboard and self.advances_cell else None
        previews = Previews(self.job, self.folder, self.device, self._sampler, self._write_losses)
        try:
            with TensorBoardLog(log_folder, resumed_at=trainer.step) as tensorboard:
                while trainer.step < self.job.steps and not should_stop():
                    if trainer.step in self.curve_steps:
                        self._measure_curve(tensorboard, should_stop)
                    elif trainer.step in self.health_steps:
                        self._measure_health(should_stop)
                    trainer.prepare_updates()  # off the clock, and without the GPU's lock
                    if should_stop():  # a signal may have ended the compiler, and uncompiled steps round differently
                        break
                    self._step(tensorboard)
                    on_step(trainer.step)
                    previews.after_step(trainer.step)
                    if time.monotonic() - self.saved_at >= self.task.checkpoint_seconds:
                        self._save()
                self._save()
        except Diverged as error:
            self.record.divergence = Divergence(step=trainer.step, cause=str(error))
            self._write_losses()
            self._write_record()
            raise
        finally:
            release_gpu()
        if trainer.step < self.job.steps:
            return None
        previews.at_budget()
        return checkpoints.weights_of(self._checkpoint())

    def _step(self, tensorboard: TensorBoardLog) -> None:
        """Train for one step, on the clock."""
        # On a CPU, the clock is processor time: it does not grow when other programs take their turn.
        clock = time.thread_time if self.device.type == "cpu" else time.perf_counter
        acquire_gpu()
        started = clock()
        self.trainer.advance()
        step = self.trainer.step
        is_evaluated = step in self.curve_steps or step in self.health_steps
        losses = self.trainer.losses() if is_logged(step) or step % WATCH_STEPS == 0 else None
        if losses or is_evaluated or step in (self.job.steps, self.trainer.first_compiled_step):
            synchronise(self.device)  # or work that is still queued would not count as training time
            release_gpu()
        self.train_seconds += clock() - started
        if losses:
            tensorboard.add_losses(losses, step)
            if is_logged(step):
                self.losses.append([step, *losses.values()])
            self.folder.write_progress(step)

    def _point_here(self) -> Point:
        """Return this step's point. It is a new one, unless training has just resumed from a snapshot."""
        step = self.trainer.step
        if not self.curve or self.curve[-1].step < step:
            self.curve.append(Point(step=step, train_seconds=self.train_seconds, on_curve=step in self.curve_steps))
        return self.curve[-1]

    def _evaluator(self) -> Evaluator:
        return Evaluator(self.job, MatrixFolder(self.folder.path.parent), self.device)

    def _sampler(self) -> Sampler:
        return Sampler(self.gan, self.trainer.updates.evaluated, self.job.part_sizes)

    def _measure_curve(self, tensorboard: TensorBoardLog, should_stop: Callable[[], bool]) -> None:
        """Measure whatever the curve lacks at this step."""
        job = self.job
        self._save()  # evaluation can take longer than a scheduler waits
        point = self._point_here()
        with evaluating(job, self.device, should_stop):
            sampler = self._sampler()
            evaluator = self._evaluator()
            for measurement in evaluator.measure(sampler, self.samples, point.lacking(job.curves)):
                point.add(measurement)
                tensorboard.add_measurement(measurement, point.step, lambda: sample_grid(sampler, job), job)
        self._write_record()

    def _measure_health(self, should_stop: Callable[[], bool]) -> None:
        """Measure the distance at a step that is not on the curve. It is undefined if the samples are unfit."""
        request = self.job.health_request()
        self._save()
        point = self._point_here()
        with evaluating(self.job, self.device, should_stop):
            evaluator = self._evaluator()
            try:
                for measurement in evaluator.measure(self._sampler(), self.samples, point.lacking([request])):
                    point.add(measurement)
            except UNFIT_SAMPLES:
                # An untrained generator may give anything. A fault that lasts ends the cell at the curve's next point.
                point.add(Measurement(protocol=request.protocol, samples=0, values=dict.fromkeys(request.metrics)))
        self._write_record()

    def _checkpoint(self) -> Checkpoint:
        """Return the state at this step."""
        record = self.record.model_copy(update={"step": self.trainer.step, "curve": self.curve})
        return Checkpoint(self.trainer.updates.state(), record, self.train_seconds, self.losses)

    def _save(self) -> None:
        """Write the losses, the checkpoint and the record, unless this step is saved already."""
        if self.trainer.step == self.saved_step:
            return
        self.trainer.losses()  # raises `Diverged`, so that a diverged checkpoint never replaces a sound one
        release_gpu()
        self._write_losses()  # first, since nothing comes back to them after the last checkpoint
        checkpoints.save(self.folder, self.checkpoint_path, self._checkpoint())
        self.saved_step = self.trainer.step
        self.saved_at = time.monotonic()
        self._write_record()

    def _write_losses(self) -> None:
        if self.advances_cell:
            self.folder.write_losses(self.losses)

    def _write_record(self) -> None:
        """Write the record, with the checkpoint's step and the points that no snapshot holds yet."""
        if self.advances_cell:
            passed = [step for step in self._snapshot_steps() if step <= self.saved_step]
            last_snapshot = max(passed, default=-1)
            self.record.step = self.saved_step
            self.record.curve = [point for point in self.curve if point.step > last_snapshot]
        self.folder.write(self.record)


def train(
    task: Task,
    record: Record,
    gan: GAN,
    samples: Samples,
    device: torch.device,
    should_stop: Callable[[], bool],
    on_step: Callable[[int], None],
) -> Weights | None:
    """Train a cell and return its generator at the budget, or None if `should_stop` came true first.

    The caller holds the cell's lock. `record` is kept up to date in place, and `on_step` gets each step's number.
    """
    return _Training(task, record, gan, samples, device).run(should_stop, on_step)
