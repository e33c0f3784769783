"""Times a training step of each of the paper's variants, and prints a JSON line as each trial ends.

Each trial has a process. Those of one wave compile together, and then take turns on an otherwise idle device.
"""

import json
import multiprocessing
import os
import statistics
import sys
import time
from contextlib import nullcontext
from itertools import batched, product

from tests.gpu_check.steps import TINY

SINGLE, ENSEMBLE = "wgan", "equivalent_ensemble"
VARIANTS = (SINGLE, "cwgan", "gmgan", ENSEMBLE, "regularized_ensemble", "full_ensemble")
MATCHED_WIDTHS = ["variant.equivalent_ensemble.width=null", "variant.regularized_ensemble.width=null"]
# Overrides of `paper`. The tile configurations were tuned at its own size only.
SIZES = {
    "paper": [],
    "32 px, width 48, batch 32": ["data.size=32", "model.width=48", "train.batch=32", *MATCHED_WIDTHS],
    "112 px, width 40, batch 24": ["data.size=112", "model.width=40", "train.batch=24", *MATCHED_WIDTHS],
}
PATHS = ("triton", "torch", "plain")
TRIAL_BYTES = 4 << 30  # on the device and on the host, as a mean over a wave


def measure_step_seconds(trainer, device, rehearse):
    """Return the median of three rounds, each of 0.15 s or more."""
    from bench.system.devices import synchronise

    def time_steps(step_count):
        started = time.perf_counter()
        for _ in range(step_count):
            trainer.advance()
        synchronise(device)
        return (time.perf_counter() - started) / step_count

    time_steps(1)
    step_count = 1 if rehearse else 1 + int(0.15 / time_steps(1))
    return statistics.median(time_steps(step_count) for _ in range(1 if rehearse else 3))


def run_trial(size, variant, rehearse, barrier, lock):
    from bench.system.devices import default_device, prepare_process
    from bench.training.loop import Trainer
    from tests.speed.cases import Case

    try:
        prepare_process()
        device = default_device()
        case = Case.of("paper", variant, 2 if rehearse else 10, [*SIZES[size], *TINY * rehearse])
        trainers, result = {}, {"size": size, "variant": variant}
        with case.arithmetic():
            for path, choice in (("torch", "torch"), ("triton", "auto")):
                os.environ["BENCH_KERNELS"], started = choice, time.perf_counter()
                trainers[path] = Trainer(case.gan(), case.recipe, case.samples(64), 0, device, first_compiled_step=0)
                trainers[path].prepare_updates()
        feed = trainers["triton"].feed
        result["compile_seconds"] = time.perf_counter() - started
        result["images_per_step"] = case.recipe.critic_steps * feed.members * feed.batch
        result["kernels"], result["precision"] = trainers["triton"].updates.kernels, case.recipe.precision
        trainers["plain"] = case.baseline()  # cuDNN autotunes in its first step, which therefore waits for the lock
    finally:
        barrier.wait()
    with lock:
        for path in PATHS:
            with nullcontext() if path == "plain" else case.arithmetic():
                result[path] = measure_step_seconds(trainers[path], device, rehearse)
        print(json.dumps(result), flush=True)


def get_wave_size():
    import torch

    from bench.system.gpu_sharing import get_shareable_bytes
    from bench.system.memory import host_memory

    if not torch.cuda.is_available():
        return 2
    return max(1, min(get_shareable_bytes(0), host_memory()) // TRIAL_BYTES)


def main():
    rehearse = "--rehearse" in sys.argv
    trials = product(["paper"], ["gmgan", ENSEMBLE]) if rehearse else product(SIZES, VARIANTS)
    os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    context, exit_codes = multiprocessing.get_context("spawn"), []
    for wave in batched(trials, get_wave_size()):
        shared = rehearse, context.Barrier(len(wave)), context.Lock()
        processes = [context.Process(target=run_trial, args=(*trial, *shared)) for trial in wave]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
            exit_codes.append(process.exitcode)
    return int(any(exit_codes))


if __name__ == "__main__":
    sys.exit(main())
