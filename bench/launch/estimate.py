"""What a cell will take on this machine, without training it."""

import math
import time
from typing import NamedTuple

import torch

from bench.building.networks import build_job
from bench.data import Samples
from bench.evaluation.sampling import JACOBIAN_DRAWS, Sampler
from bench.spec import Job, MetricRequest
from bench.system.devices import arithmetic, default_device, seeded, synchronise
from bench.training.loop import Trainer

from .timing import metric_names, noise_samples, rates_of, request_seconds, seconds_per_call

TIMED_RECOVERY_STEPS = 5
ROUND_STEPS = 16  # a lazy penalty comes every 8th or 16th step, so whole rounds have their share of it
TRAINING_SECONDS = (1.0, 4.0)  # the least for which steps are timed, and the most before a round is cut short


class Estimate(NamedTuple):
    train_seconds: float  # on one worker
    eval_seconds: float
    bytes: int


def _recovery_seconds(job: Job, sampler: Sampler, noise: Samples) -> float:
    """Return the time of the latent recovery behind one value of `mse`."""
    effort = job.protocol.mse
    images = min(effort.images, sum(job.part_sizes))
    brief = effort.replace(images=min(images, len(noise)), steps=min(effort.steps, TIMED_RECOVERY_STEPS))
    seconds = seconds_per_call(lambda: sampler.mse(noise, brief), sampler.device)
    return seconds * (images / brief.images) * (effort.steps / brief.steps)


def _requests(job: Job) -> list[MetricRequest]:
    """Return all that the job measures, each as often as it does."""
    requests = list(job.final)
    if job.curve:
        requests += [job.curve for _ in job.curve_steps()]
        if job.curve.protocol == job.protocol:
            requests.pop()  # the final measurement serves as the curve's last point
        requests += [request for request in job.more_curves for _ in job.curve_steps()]
        requests += [job.health_request() for _ in job.health_steps() - job.curve_steps()]
    return requests


def _measuring_seconds(job: Job, device: torch.device) -> float:
    """Return the time of the job's features and metrics, once its samples are at hand."""
    seconds = 0.0
    for request in _requests(job):
        protocol = request.protocol
        rates = rates_of(protocol.current_extractor, job.scored_against.facts, device)
        seconds += protocol.samples * rates.image_seconds + request_seconds(job, request, protocol.samples, device)
    return seconds


def _evaluation_seconds(job: Job, sampler: Sampler, noise: Samples) -> float:
    device = sampler.device
    z, y = sampler.draw(len(noise), seed=0)
    per_sample = seconds_per_call(lambda: Samples.of(sampler.render(z, y)), device) / len(noise)
    seconds, recoveries = _measuring_seconds(job, device), 0
    for request in _requests(job):
        protocol = request.protocol
        if protocol.extractor == job.protocol.extractor:  # the others use the same samples
            passes = 2 + JACOBIAN_DRAWS if request.truncation else 1
            seconds += passes * protocol.samples * per_sample
        if "mse" in metric_names(request) and not request.truncation:
            recoveries += 1
    if recoveries:
        seconds += recoveries * _recovery_seconds(job, sampler, noise)
    return seconds


def _training_seconds(job: Job, trainer: Trainer) -> float:
    """Return the time of the job's steps, from that of a few which follow the first bursts."""
    least, most = TRAINING_SECONDS
    trainer.step = ROUND_STEPS * (1 + job.cell.train.burst_first // ROUND_STEPS)
    trainer.advance()  # the first is slow
    synchronise(trainer.device)
    first_step = trainer.step
    started = time.perf_counter()
    while True:
        trainer.advance()
        ends_round = (trainer.step - first_step) % ROUND_STEPS == 0
        if ends_round:
            synchronise(trainer.device)
        if time.perf_counter() - started >= (least if ends_round else most):
            break
    synchronise(trainer.device)
    seconds = time.perf_counter() - started
    return seconds * job.cost(job.steps) / (job.cost(trainer.step) - job.cost(first_step))


def timed(job: Job) -> Estimate:
    """Return what one job will take. Its plug-ins must be loaded."""
    device, recipe = default_device(), job.cell.train
    noise = noise_samples(job.data.facts.shape, len(job.part_sizes), device)
    if job.files:
        sample_bytes = noise.pixels[0].nbytes + noise.labels.itemsize
        with arithmetic(tf32=False, threads=recipe.threads), seeded(0, device):
            return Estimate(0, _measuring_seconds(job, device), job.files.sets[job.cell.seed].count * sample_bytes)
    with arithmetic(tf32=recipe.precision != "float32", threads=recipe.threads), seeded(0, device):
        gan = build_job(job)
        trainer = Trainer(gan, recipe, noise, 0, device, 0 if job.steps > job.first_compiled_step else math.inf)
        training = _training_seconds(job, trainer)
        with arithmetic(tf32=False):
            sampler = Sampler(gan, trainer.updates.evaluated, noise.counts.tolist())
            evaluation = _evaluation_seconds(job, sampler, noise)
    checkpoint = sum(tensor.nbytes for tensor in trainer.updates.state().values())
    snapshot = sum(tensor.nbytes for tensor in gan.generator.state_dict().values())
    return Estimate(training, evaluation, checkpoint + snapshot)
