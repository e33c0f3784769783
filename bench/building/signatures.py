"""A cell's signature: what this package's code computes in the probes that concern the cell.

A hash of the source would retrain everything after any upgrade. These outcomes move only when the arithmetic does.
"""

import numpy as np
import torch

from bench.spec import Cell, Signature
from bench.system.devices import CPU, arithmetic, seeded

from .probes import Probe, probes_of

TOLERANCE = 1e-6
MIXED = [-1.0]  # the outcome stored for weights that two versions of the code have trained: no probe gives it

_outcomes: Signature = {}  # of each probe that this process has run


def _outcome(probe: Probe) -> list[float]:
    """Run a probe in float64 on one thread, so that every machine gets the same to within `TOLERANCE`."""
    default_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with arithmetic(tf32=False, threads=1), seeded(0, CPU), torch.enable_grad():
            values = probe()
    finally:
        torch.set_default_dtype(default_dtype)
    return [float(f"{value:.10g}") for value in values]


def signature(cell: Cell) -> Signature:
    """Return the signature of the code that would train this cell now."""
    probes = probes_of(cell)
    for name, probe in probes.items():
        if name not in _outcomes:
            _outcomes[name] = _outcome(probe)
    return {name: _outcomes[name] for name in probes}


def changes(stored: Signature, cell: Cell) -> list[str]:
    """Return the names of the cell's probes whose outcomes today differ from the stored ones."""
    changed = []
    for name, outcome in signature(cell).items():
        if name in stored and not np.allclose(outcome, stored[name], rtol=TOLERANCE, atol=0):
            changed.append(name)
    return changed
