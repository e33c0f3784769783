"""Each side of a benchmark lives in a process of its own, so that memory and settings are its own too."""

import multiprocessing
import resource
import time
from contextlib import ExitStack

import numpy as np
import torch

from bench.evaluation.frechet import Gaussian, frechet_distance
from bench.evaluation.reference import Reference
from bench.system.devices import arithmetic, default_device, prepare_process, synchronise
from bench.training.loop import Trainer
from tests.helpers import measured
from tests.speed.cases import Case, has_graphs


def training(side, stack, **arguments):
    """A generator step with its five critic steps. Returns it and its FLOPs."""
    case = Case.of(**arguments)
    if side == "baseline":
        return case.baseline().advance, None

    prepare_process()
    stack.enter_context(case.arithmetic())
    flops, gan, samples, trainers = case.flops(), case.gan(), case.samples(), []

    def advance():
        if not trainers:  # within the first call, so that capturing graphs counts as warm-up
            trainers.append(Trainer(gan, case.recipe, samples, 0, default_device(), first_compiled_step=0))
            assert default_device().type == "cpu" or has_graphs(trainers[0]), "no CUDA graph"
        trainers[0].advance()

    return advance, flops


def _features(count, dimensions):
    """Correlated and non-negative, as a network's are."""
    torch.manual_seed(0)
    mixing = torch.randn(64, dimensions) / 8
    return [
        torch.randn(count, dimensions).mul_(0.3).addmm_(torch.randn(count, 64) + shift, mixing).relu_()
        for shift in (0, 0.1)
    ]


def frechet(side, stack):
    """From two sets of statistics to the distance. The real set's factor is cached, as it is in a run."""
    device = "cpu" if side == "baseline" else default_device()
    real, fake = (Gaussian.fit(features.to(device)) for features in _features(5000, 2048))
    if side == "baseline":
        from tests.evaluation.test_metrics import pytorch_fid_distance

        statistics = [tensor.numpy() for g in (real, fake) for tensor in (g.mean, g.covariance)]
        return lambda: float(pytorch_fid_distance(*statistics)), None
    prepare_process()
    return lambda: frechet_distance(real, fake), None


def neighbours(side, stack, count):
    """From two sets of features to the four values, with nothing cached."""
    real, fake = _features(count, 2048)
    if side == "baseline":
        from tests.evaluation.test_metrics import prdc_values

        return lambda: {name: float(value) for name, value in prdc_values(real, fake).items()}, None
    prepare_process()
    stack.enter_context(arithmetic(tf32=False))
    real, fake = real.to(default_device()), fake.to(default_device())
    return lambda: measured(Reference(real), fake), None


def _serve(pipe, prepare, side, arguments):
    device = default_device()
    with ExitStack() as stack:
        work, flops = prepare(side, stack, **arguments)
        started, value = time.perf_counter(), work()
        synchronise(device)
        pipe.send({"warm_up_seconds": time.perf_counter() - started, "flops": flops, "value": value})
        while calls := pipe.recv():
            for _ in range(calls):
                work()
            synchronise(device)
            pipe.send(None)
    on_gpu = device.type == "cuda" and torch.cuda.max_memory_reserved()
    pipe.send(on_gpu or 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


class Contender:
    def __init__(self, prepare, side, **arguments):
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, prepare, side, arguments))
        self.process.start()
        far_end.close()
        self.facts, self.seconds = self.pipe.recv(), []

    def run(self, calls):
        started = time.perf_counter()
        self.pipe.send(calls)
        self.pipe.recv()
        self.seconds.append((time.perf_counter() - started) / calls)

    def finish(self):
        self.pipe.send(0)
        self.facts["peak_memory_bytes"] = self.pipe.recv()
        self.process.join()
        return self.facts | {
            "seconds": float(np.median(self.seconds)) if self.seconds else self.facts["warm_up_seconds"]
        }
