"""CUDA graphs. An update is hundreds of small kernels, and a graph launches them as one."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from bench.system.console import log
from bench.system.devices import seed_everything
from bench.system.errors import describe

from .updates import Updates

Update = Callable[[Tensor, Tensor], None]
Batch = tuple[Tensor, Tensor]

TOLERANCE = 1e-3  # of the distance that an eager update moves a tensor


@contextmanager
def side_stream() -> Iterator[None]:
    """A graph cannot be recorded on the default stream, nor use autograd nodes that were made there.

    Nor may two graphs share a stream: dropping one frees its stream's cuBLAS workspace (pytorch #193402).
    """
    gc.collect()  # streams come round again, so an earlier cell's graphs must be gone by now
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        yield
    torch.cuda.synchronize()


def record_graph(update: Update, batch: Batch) -> Update:
    inputs = [tensor.clone() for tensor in batch]
    for _ in range(2):  # libraries set up their workspaces on first use, which a graph cannot hold
        update(*inputs)
    # A model that waits for the device must fail here: a broken recording can leave the random generator unusable.
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
        try:
            update(*inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        update(*inputs)

    def replay(real: Tensor, y: Tensor) -> None:
        inputs[0].copy_(real)
        inputs[1].copy_(y)
        graph.replay()

    vars(replay)["recorded"] = update  # a compiled update owns kernels and constants that the graph points to
    return replay


def captured(
    update: Update, updates: Updates, batches: list[Batch], record: Callable[[Update, Batch], Update] = record_graph
) -> Update:
    """The recorded update if it agrees with the eager one, and otherwise the eager one. No state changes."""
    start = updates.copy_of_state()

    def outcome(candidate: Update) -> dict[str, Tensor]:
        updates.load(start)
        # Several batches and seeds expose an input or a random draw that was frozen into the recording.
        for seed, batch in enumerate(batches):
            updates.step_number.fill_(seed)
            seed_everything(seed, batch[0].device)
            candidate(*batch)
        return updates.copy_of_state()

    expected = outcome(update)
    try:
        replay = record(update, batches[0])
        for key, got in outcome(replay).items():
            error, moved = ((expected[key].double() - other.double()).norm() for other in (got, start[key]))
            if not error <= TOLERANCE * moved:
                raise RuntimeError(f"it disagrees with an eager update in {key}")
    except RuntimeError as error:
        log(f"Training eagerly, which is slower, since the CUDA graph is unusable: {describe(error)}")
        replay = update
    updates.load(start)
    return replay


def graphed(update: Update, updates: Updates, batches: list[Batch]) -> Update:
    with side_stream():
        return captured(update, updates, batches)
