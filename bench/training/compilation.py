"""A whole update as one compiled graph.

The update is traced after autograd, so the graph holds the forward and backward passes, any gradient penalty, the
optimiser, the clipping and the EMA. The compiler then needs no second derivative, and has no graph break to make.
"""

from typing import Any

import torch

from bench.models.kernels.fusion import fuse_rectifiers
from bench.models.kernels.verification import verify_kernels
from bench.models.torch_internals import get_adam_decomposition
from bench.system.console import log
from bench.system.errors import describe

from .graphs import Batch, Update
from .updates import Updates

OPTIONS: dict[str, Any] = {
    "deterministic": True,  # no choice that changes rounding is made by timing
    "fallback_random": True,  # the random numbers of an uncompiled update
    "triton.autotune_pointwise": False,
    "force_pointwise_cat": True,  # the real and generated batches are converted, joined and padded in one pass
}


def trace_update(update: Update, updates: Updates, batch: Batch) -> torch.fx.GraphModule:
    """Return the operations of one update. The graph changes the live training state, which tracing leaves as it is."""
    from torch.fx.experimental.proxy_tensor import make_fx  # slow to import

    start = updates.copy_of_state()
    try:
        return fuse_rectifiers(make_fx(lambda real, y: update(real, y), get_adam_decomposition())(*batch))
    finally:
        updates.load(start)


def compile_update(update: Update, updates: Updates, batch: Batch) -> Update:
    """Return the compiled update, or the given one if compilation fails. No state changes."""
    start = updates.copy_of_state()
    try:
        graph = trace_update(update, updates, batch)
        verify_kernels(torch.no_grad()(lambda: graph(*batch)))
        compiled = torch.no_grad()(torch.compile(graph.forward, fullgraph=True, dynamic=False, options=OPTIONS))
        compiled(*batch)
    except Exception as error:
        log(f"Training uncompiled, which is slower, since torch.compile failed: {describe(error)[:300]}")
        return update
    finally:
        updates.load(start)
    return compiled
