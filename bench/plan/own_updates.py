"""Checks on a plug-in's update and its state, for faults that would otherwise spoil its results without a word."""

import inspect
from collections import deque
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from bench.models import GAN, Update
from bench.system.devices import CPU, seeded
from bench.system.errors import InputError
from bench.training.schedule import kinds_of
from bench.training.state import GAP
from bench.training.updates import Updates

State = dict[str, Tensor]

LATE_STEP = 999_999_937  # a prime, so past any warm-up and off any period
NOT_SAVED = "so a resumed run would differ; keep it in a buffer, use step.number, and train with step.minimise"


def check_update_form(gan: GAN) -> None:
    """Refuse an update whose parameters would be trained twice or never."""
    update = gan.update
    if not isinstance(update, Update):
        raise InputError("its update must be an instance of a subclass of bench.models.Update")
    for name, _ in update.named_parameters(recurse=False):
        raise InputError(f"its update's parameter {name} is in no network; put it in a module, such as a ParameterList")
    seen = {*gan.generator.parameters(), *gan.critic.parameters()}
    for name, network in update.named_children():
        if not seen.isdisjoint(network.parameters()):
            raise InputError(f"its update's {name} shares parameters with another network; each must have its own")
        seen.update(network.parameters())
    for name, value in vars(update).items():
        if isinstance(value, Tensor | torch.optim.Optimizer):
            raise InputError(f"its update's {name} is not saved with the checkpoint, {NOT_SAVED}")


def _serialize(value: Any, depth: int = 4) -> str:
    """Return a text that changes when the value does, or a variable that it reads if it is a function."""
    if isinstance(value, Tensor):
        return repr(value.detach().double().sum().item())
    if not depth or isinstance(value, nn.Module | type) or inspect.ismodule(value):
        return ""
    if inspect.isfunction(value):
        variables = inspect.getclosurevars(value)
        value = {**variables.nonlocals, **variables.globals}
    elif not isinstance(value, Mapping | list | tuple | deque):
        value = getattr(value, "__dict__", None) or value
    if isinstance(value, Mapping | list | tuple | deque):
        items = value.values() if isinstance(value, Mapping) else value
        return ",".join(_serialize(item, depth - 1) for item in items)
    return repr(value)


def _get_python_state(networks: nn.Module) -> dict[str, str]:
    """Return the attributes of the modules and of their classes, which a checkpoint omits."""
    built_in = vars(nn.Module())
    classes = {base for module in networks.modules() for base in type(module).__mro__}
    owners = [each for each in classes if not each.__module__.startswith(("torch.", "bench.", "builtins"))]
    attributes = [(f"{owner.__name__}.{name}", value) for owner in owners for name, value in vars(owner).items()]
    for path, module in networks.named_modules():
        attributes += [(f"{path}.{name}", value) for name, value in vars(module).items() if name not in built_in]
    return {name.removeprefix("further."): _serialize(value) for name, value in attributes}


def _outcome(updates: Updates, start: State, real: Tensor, y: Tensor) -> State:
    """Return the state after a few updates of each kind, from this start and with fixed noise."""
    updates.load(start)
    with seeded(0, CPU):
        for step in (0, LATE_STEP):
            updates.step_number.fill_(step)
            for kind in kinds_of(updates.recipe):
                updates.run(kind, real, y)
    return updates.copy_of_state()


def _differ(first: State, second: State) -> bool:
    return any(not torch.equal(first[key].nan_to_num(), second[key].nan_to_num()) for key in first)


def check_update(updates: Updates, start: State, real: Tensor, y: Tensor) -> None:
    """Refuse a newly built model if its update leaves a network untrained, or if resuming would change its training.

    The same updates run twice from the checkpoint `start`: as after a restart, and then with the first run's history.
    Python state is compared too, since a counter may change the weights only thousands of steps later.
    """
    never_recorded = torch.finfo(updates.losses.dtype).max
    start["losses"][GAP] = never_recorded
    updates.load(start)
    weights = {name: [weight.clone() for weight in each.parameters] for name, each in updates.optimisers.items()}
    end = _outcome(updates, start, real, y)

    for name, optimiser in updates.optimisers.items():
        has_stepped = optimiser.count > start[f"optimiser.{name}.count"]
        if not has_stepped and all(map(torch.equal, optimiser.parameters, weights[name])):
            raise InputError(
                f"its update never trains the {name.removeprefix('further.')}; give it to step.minimise, or freeze a "
                "further network with requires_grad_(False)"
            )
    if updates.losses[GAP] == never_recorded:
        raise InputError("its update never logs the critic's gap; call step.critic_objective or step.record_gap")
    python_state = _get_python_state(updates.networks)
    repeated = _outcome(updates, start, real, y)
    for name, value in _get_python_state(updates.networks).items():
        if value != python_state.get(name):
            raise InputError(f"its training changes {name}, which is not saved with the checkpoint, {NOT_SAVED}")
    if _differ(end, repeated):
        raise InputError(f"its training has state or random numbers outside the checkpoint and torch, {NOT_SAVED}")
