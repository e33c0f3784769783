"""What the work before a plan's first cell will take on this machine, without doing it."""

from typing import NamedTuple

import numpy as np
import torch

from bench.data.dataset import NOT_DOWNLOADED
from bench.data.named import NAMED
from bench.evaluation.classifier import Classifier, fit_network, fitting_steps, network_count
from bench.evaluation.loaded import dataset_of
from bench.spec import Corpus, DataFacts, Job, MetricRequest, Plan, Protocol
from bench.spec.classifier import CLASSIFIER
from bench.system.devices import arithmetic, default_device, seeded
from bench.system.gpu_sharing import get_launcher_device

from .timing import noise_samples, rates_of, real_count, request_seconds, seconds_per_call

TIMED_FITTING_STEPS = 6
NAMED_HELD_OUT = 10_000  # images in the test set of each named data set
SYNTHETIC_CONTROLS = 3  # noise, blends and blur. The other controls are real images, whose features are known.


class Preparation(NamedTuple):
    """The seconds of the work that all cells share, on one worker."""

    real_features: float
    classifier: float
    controls: float


def _held_out_count(corpus: Corpus, protocol: Protocol) -> int:
    """Return how many held-out images an extractor takes."""
    if corpus.facts.fingerprint == NOT_DOWNLOADED:
        count = NAMED_HELD_OUT * len(corpus.facts.classes) // NAMED[corpus.source.source].classes
    else:
        count = len(dataset_of(corpus).held_out or ())
    return min(count, protocol.limits.held_out) if protocol.limits else count


def _fitting_seconds(real: DataFacts) -> float:
    """Return the time to fit the classifier."""
    device = get_launcher_device()
    noise = noise_samples(real.shape, len(real.counts), device)
    classifier = Classifier(real.shape, len(real.counts), networks=1).to(device)
    random = np.random.default_rng(0)
    with arithmetic(tf32=False, threads=1):
        seconds = seconds_per_call(lambda: fit_network(classifier, 0, noise, TIMED_FITTING_STEPS, random), device)
    samples = sum(real.counts)
    return seconds / TIMED_FITTING_STEPS * fitting_steps(samples) * network_count(samples)


def _calibration_seconds(job: Job, request: MetricRequest, device: torch.device) -> float:
    """Return the time to measure real samples and the controls, once the real images' features are at hand."""
    protocol = request.protocol
    rates = rates_of(protocol.current_extractor, job.data.facts, device)
    training = real_count(job.data, protocol)
    held_out = _held_out_count(job.data, protocol)
    seconds = request_seconds(job, request, min(protocol.samples, training), device)
    if held_out:
        samples = min(protocol.samples, held_out)
        seconds += request_seconds(job, request, samples, device)
        seconds += SYNTHETIC_CONTROLS * samples * rates.image_seconds
        seconds += held_out * training * rates.pair_seconds
    return seconds


def timed_preparation(plan: Plan) -> Preparation:
    """Return what the work before a plan's first cell will take, with an empty cache. Its plug-ins must be loaded."""
    device = default_device()
    images: dict[tuple[str, DataFacts], int] = {}  # by extractor and data set
    controls = 0.0
    with arithmetic(tf32=False, threads=plan.candidates()[0].cell.train.threads), seeded(0, device):
        for row in plan.rows_by_data():
            job = plan.job(row, row.candidates[0], 0)
            for request in job.calibration():
                protocol = request.protocol
                count = real_count(job.data, protocol) + _held_out_count(job.data, protocol)
                images[protocol.current_extractor, job.data.facts] = count
                controls += _calibration_seconds(job, request, device)
        for row in plan.rows:
            real = plan.data[row.data].facts
            for extractor in filter(None, (candidate.model.clustered_by for candidate in row.candidates)):
                images.setdefault((extractor, real), sum(real.counts))

        features = 0.0
        for (extractor, real), count in images.items():
            features += count * rates_of(extractor, real, device).image_seconds
        fitting = 0.0
        if CLASSIFIER in plan.eval.extractor:
            fitting = sum(map(_fitting_seconds, {plan.scored_against(row).facts for row in plan.rows}))
    return Preparation(features, fitting, controls)
