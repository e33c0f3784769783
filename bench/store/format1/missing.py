"""What format 1 did not store: the signature of its code, and the hash of a snapshot's weights."""

import json
from contextlib import suppress
from functools import cache
from importlib import resources
from typing import Any

from bench.spec import Signature

# Stands for the hash of whatever generator a checkpoint in format 1 holds. Taking the real one would need torch.
UNHASHED_WEIGHTS = "format-1"


@cache
def outcomes() -> Signature:
    """Return the outcome of every probe under the one release that wrote format 1."""
    return json.loads(resources.files(__package__).joinpath("signatures.json").read_bytes())


def _outcomes_starting(prefix: str) -> Signature:
    return {name: outcome for name, outcome in outcomes().items() if name.startswith(prefix)}


def signature_of(cell: dict[str, Any]) -> Signature:
    """Return the outcomes of that release's probes which may concern a cell, given the cell's stored fields.

    A few too many do no harm, since only the probes that today's code runs for the cell are compared.
    """
    backbone = cell["model"]["backbone"]
    optimiser = cell["train"]["optimiser"]
    networks = _outcomes_starting(f"the {backbone} networks of {cell['builder']} ")
    if not networks:  # a plug-in's, for which the full ensemble is probed
        networks = _outcomes_starting(f"the {backbone} networks of full_ensemble ")
    loops = _outcomes_starting(f"the {cell['train']['objective']} loop with {optimiser}")
    solvers = _outcomes_starting("the subgradient solver") | _outcomes_starting("the proximal solver")
    return networks | loops | solvers


def fill_record(fields: dict[str, Any]) -> None:
    """Give the fields of a record in format 2 their signature, if they have null for it."""
    if fields.get("signature", {}) is None:
        with suppress(KeyError, TypeError):  # the record is damaged, which validating it will say
            fields["signature"] = signature_of(fields["job"]["cell"])


def fill_snapshot(fields: dict[str, Any]) -> None:
    """Give the fields of a snapshot a name for their weights, if they have null for it."""
    if fields.get("weights", "") is None:
        fields["weights"] = UNHASHED_WEIGHTS
