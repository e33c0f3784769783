"""A trial of a cell's networks before any training: are they sound, how large are they, and do they fit?"""

import copy
import sys
from contextlib import redirect_stdout, suppress
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.building.networks import build, setup_of
from bench.evaluation.extractors import extractor_named
from bench.models import GAN, Update, count_parameters, parameter_budget
from bench.models.outputs import scores_of
from bench.spec import Cell, DataFacts, Model, ModelFacts, digest
from bench.spec.classifier import CLASSIFIER
from bench.system.devices import CPU, arithmetic, seeded
from bench.system.errors import InputError
from bench.system.files import cache_folder, write_atomically
from bench.system.memory import check_fits
from bench.system.source import source_hash
from bench.training.schedule import GENERATOR, Kind
from bench.training.updates import Updates

from .costs import counting, saved_for_backward
from .own_updates import LATE_STEP, check_update, check_update_form

META = torch.device("meta")
# This room and all below it, which is all that an examination can import.
ROOMS = ("plan", "building", "evaluation", "training", "data", "store", "spec", "system", "models")
TRIAL_BATCH = 2
CRITIC_TRIALS = 16  # perturbations of its weights, under one of which an unbounded critic leaves [0, 1]
VARYING_WORK = "work that only some steps do"
BYTES_PER_WEIGHT = 28  # itself, its gradient, two moments, a moving average, and two copies while it is saved
ACTIVATION_COPIES = 2  # what is kept for the backward pass, and as much again in gradients and temporaries


def _shape_text(shape: tuple[int, ...]) -> str:
    """Return a shape (M, B, ...) as one member's."""
    return ", ".join(["B", *map(str, shape[2:])])


def _check_shape(network: str, output: Tensor, expected: tuple[int, ...]) -> None:
    if output.shape != expected:
        raise InputError(
            f"its {network} returns shape ({_shape_text(output.shape)}) for each member, "
            f"where ({_shape_text(expected)}) is needed"
        )


def _has_member_axis(network: nn.Module, members: int) -> bool:
    return all(weight.shape[:1] == (members,) for weight in network.parameters() if weight.requires_grad)


def _check_partition(gan: GAN, data: DataFacts) -> None:
    partition = gan.partition
    if partition.kind in ("classes", "random") and gan.members not in (1, len(data.classes)):
        raise InputError(f"it has {gan.members} members, but must have one, or one for each class")
    if partition.kind == "undivided" and gan.follows_classes:
        raise InputError("its data is undivided, so it sees no labels; set follows_classes=False")
    if partition.clusters is not None and (partition.kind != "clusters" or gan.members > 1):
        raise InputError("only a single generator that trains on clusters can say how many there are")


def _check_form(gan: GAN, data: DataFacts) -> None:
    if not isinstance(gan, GAN):
        raise InputError(f"it returns {type(gan).__name__}, not a GAN; use bench.models.single or ensemble")
    _check_partition(gan, data)
    if not (_has_member_axis(gan.generator, gan.members) and _has_member_axis(gan.critic, gan.critics)):
        raise InputError("its parameters lack the member axis; wrap plain modules with bench.models.single or ensemble")
    check_update_form(gan)


def _call_perturbed(network: nn.Module, *inputs: Tensor) -> Tensor:
    """Return the output under noisy weights. Untrained ones are too small to show the range of the last layer."""
    weights = {name: weight + torch.randn_like(weight) for name, weight in network.named_parameters()}
    return scores_of(torch.func.functional_call(network, weights, inputs))


def _check_batch_independence(generator: nn.Module, z: Tensor, y: Tensor) -> None:
    """Refuse a generator whose first sample, in evaluation mode, changes with the other latents of its batch."""
    generator = copy.deepcopy(generator).eval()
    first_samples = []
    for latents in (z, torch.cat([z[:, :1], torch.randn_like(z[:, 1:])], 1)):
        with seeded(0, CPU):
            first_samples.append(torch.cat([generator(latents, y), _call_perturbed(generator, latents, y)])[:, 0])
    if not torch.allclose(first_samples[0], first_samples[1], rtol=1e-3, atol=1e-4, equal_nan=True):
        raise InputError(
            "its generator's samples depend on the rest of their batch in eval mode, so metrics would depend on the "
            "sample count; use running statistics (track_running_stats=True) or a per-sample normalisation"
        )


@torch.no_grad()
def _check_outputs(gan: GAN, data: DataFacts) -> None:
    y = torch.zeros(gan.members, TRIAL_BATCH + 1, dtype=torch.long)
    z = torch.randn(*y.shape, gan.latents)
    x = gan.generator(z, y)
    _check_shape("generator", x, (*y.shape, *data.shape))
    if not x.isfinite().all():
        raise InputError("its generator returns NaN or infinity")
    _check_shape("critic", scores_of(gan.critic(x, y)), y.shape)
    _check_batch_independence(gan.generator, z, y)
    trials = (_call_perturbed(gan.critic, torch.randn_like(x), y) for _ in range(CRITIC_TRIALS))
    if all(scores.min() >= 0 and scores.max() <= 1 for scores in trials):
        raise InputError("its critic's scores stay in [0, 1], but the objectives take logits; remove the final sigmoid")
    if not data.is_points and x.min() >= 0 and _call_perturbed(gan.generator, z, y).nan_to_num(0).min() >= 0:
        raise InputError("its generator's output is never negative, but images are in [-1, 1]; end it with tanh")


def _check_weights(count: int) -> None:
    check_fits(BYTES_PER_WEIGHT * count, f"its {count:,} parameters", "lower model.width or data.size")


def _build_from_shapes(cell: Cell, data: DataFacts) -> GAN:
    """Return the cell's networks with no values in them, having checked their form and that they would fit."""
    with META:
        gan = build(cell, data)
        _check_form(gan, data)
        _check_weights(sum(map(count_parameters, (gan.generator, gan.critic, gan.update))))
    return gan


def _build_plugin(cell: Cell, data: DataFacts) -> GAN:
    """Return a plug-in's networks on the CPU, having checked their outputs too."""
    # The size is checked before anything is allocated, unless the plug-in's code needs values to run.
    with suppress(RuntimeError, NotImplementedError, TypeError):
        _build_from_shapes(cell, data)
    gan = build(cell, data)
    _check_form(gan, data)
    _check_outputs(gan, data)
    return gan


class Costs(NamedTuple):
    critic_flops: int  # of one update; the mean, if only some have a penalty
    generator_flops: int  # that its update adds to a step
    kept_bytes: int  # the most that an update keeps of activations
    uncounted: set[str]  # operations that the FLOPs leave out

    def scaled(self, batch: int) -> "Costs":
        """Return the costs on this batch for each member, from those on the trial's."""
        return self._replace(
            critic_flops=self.critic_flops * batch // TRIAL_BATCH,
            generator_flops=self.generator_flops * batch // TRIAL_BATCH,
            kept_bytes=self.kept_bytes * batch // TRIAL_BATCH,
        )


def _random_batch(updates: Updates, data: DataFacts, batch: int) -> tuple[Tensor, Tensor]:
    channels, height, width = data.shape
    real = torch.rand(updates.gan.members, batch, height, width, channels, device=updates.device)
    return real, torch.zeros(updates.gan.members, batch, dtype=torch.long, device=updates.device)


def _activation_bytes(updates: Updates, saved: dict[int, Tensor]) -> int:
    # A normalised weight is kept too, but does not grow with the batch. It has a weight's size, and is no feature map.
    weight_sizes = {weight.numel() for weight in updates.networks.parameters()}
    activations = [tensor for tensor in saved.values() if tensor.numel() not in weight_sizes or tensor.ndim == 4]
    return sum(tensor.nbytes for tensor in activations)


def _costs(updates: Updates, real: Tensor, y: Tensor) -> Costs:
    """Return the costs of a step on this batch."""
    recipe = updates.recipe
    kept_bytes = []
    uncounted: set[str] = set()

    def flops(kind: Kind) -> int:
        with saved_for_backward() as saved, counting() as counter:
            updates.run(kind, real, y)
        kept_bytes.append(_activation_bytes(updates, saved))
        uncounted.update(counter.uncounted)
        return counter.flops

    def mean_flops(with_generator: bool) -> int:
        penalised = flops(Kind(critic=True, penalty=True, generator=with_generator))
        if recipe.penalty_every == 1:
            return penalised
        plain = flops(Kind(critic=True, penalty=False, generator=with_generator))
        return plain + (penalised - plain) // recipe.penalty_every

    critic_flops = mean_flops(with_generator=False)
    generator_flops = mean_flops(with_generator=True) - critic_flops if recipe.reuse_generated else flops(GENERATOR)
    return Costs(critic_flops, generator_flops, max(kept_bytes), uncounted)


def _check_memory(memory: int, batch: int) -> None:
    check_fits(memory, f"batches of {batch:,}", "lower train.batch, model.width or data.size")


def _costs_of_own_update(updates: Updates, data: DataFacts, trial: Costs, batch: int) -> Costs:
    """Return the costs of a plug-in's update, which may vary with the step, or be out of proportion to the batch."""
    scaled = trial.scaled(batch)
    updates.step_number.fill_(LATE_STEP)
    late = _costs(updates, *_random_batch(updates, data, TRIAL_BATCH))
    if (late.critic_flops, late.generator_flops) != (trial.critic_flops, trial.generator_flops):
        cheaper = min(trial, late, key=lambda costs: costs.critic_flops + costs.generator_flops)
        return cheaper.scaled(batch)._replace(uncounted={*trial.uncounted, *late.uncounted, VARYING_WORK})

    doubled = _costs(updates, *_random_batch(updates, data, 2 * TRIAL_BATCH))
    critic_excess = abs(doubled.critic_flops - 2 * trial.critic_flops)
    generator_excess = abs(doubled.generator_flops - 2 * trial.generator_flops)
    if max(critic_excess, generator_excess) <= 2:  # the mean over a lazy penalty is rounded
        return scaled
    _check_memory(ACTIVATION_COPIES * scaled.kept_bytes, batch * updates.gan.members)
    return _costs(updates, *_random_batch(updates, data, batch))


def _examine(cell: Cell, data: DataFacts) -> ModelFacts:
    """Return the model's sizes, and its costs as scaled from one update of each network on a tiny batch."""
    if cell.code:
        gan, device = _build_plugin(cell, data), CPU
    else:
        gan, device = _build_from_shapes(cell, data), META
    generator_params = count_parameters(gan.generator)
    further_params = count_parameters(gan.update)
    critic_params = count_parameters(gan.critic) + further_params

    partition = gan.partition
    has_own_parts = partition.kind in ("clusters", "undivided")
    parts = (partition.clusters or gan.members) if has_own_parts else len(data.classes)
    member_batch = cell.train.member_batch(gan.members, parts)

    updates = Updates(gan, cell.train.replace(precision="float32"), device)
    trial_batch = _random_batch(updates, data, TRIAL_BATCH)
    trial = _costs(updates, *trial_batch)
    if cell.code:
        check_update(Updates(build(cell, data), updates.recipe, device), updates.copy_of_state(), *trial_batch)
    if cell.code and type(gan.update) is not Update:
        costs = _costs_of_own_update(updates, data, trial, member_batch)
    else:
        costs = trial.scaled(member_batch)

    weight_bytes = BYTES_PER_WEIGHT * (generator_params + critic_params)
    return ModelFacts(
        members=gan.members,
        follows_classes=gan.follows_classes,
        generator_params=generator_params,
        critic_params=critic_params,
        further_params=further_params,
        batch=member_batch * gan.members,
        critic_flops=costs.critic_flops,
        generator_flops=costs.generator_flops,
        uncounted=tuple(sorted(costs.uncounted)),
        memory=weight_bytes + ACTIVATION_COPIES * costs.kept_bytes,
        clustered_by=partition.features if partition.kind == "clusters" else None,
        clusters=partition.clusters,
        is_undivided=partition.kind == "undivided",
    )


def _examine_cached(cell: Cell, data: DataFacts) -> ModelFacts:
    """Return `_examine`'s result from the cache if it is there, since working on shapes loads torch's slow compiler."""
    at_any_rate = cell.replace(train=cell.train.replace(lr=1.0), data="")  # rates are tuned most, and cost nothing
    name = digest(source_hash(*ROOMS), torch.__version__, at_any_rate.digest(), data.shape, len(data.classes))
    with suppress(OSError, ValueError):
        return ModelFacts.model_validate_json((cache_folder("models") / name).read_bytes())
    facts = _examine(cell, data)
    with suppress(OSError):
        write_atomically(cache_folder("models") / name, facts.model_dump_json().encode())
    return facts


def examine(cell: Cell, data: DataFacts) -> ModelFacts:
    """Return the sizes and costs of the cell's model, or refuse it. Its plug-ins must be loaded.

    A built-in model is built from shapes alone, so nothing is allocated.
    """
    # On a busy machine, several threads spend far longer waiting for each other than these operations take.
    with arithmetic(tf32=False, threads=1), seeded(0, CPU), redirect_stdout(sys.stderr):
        model = _examine(cell, data) if cell.code else _examine_cached(cell, data)
    _check_weights(model.generator_params + model.critic_params)
    _check_memory(model.memory, model.batch)
    if model.clustered_by:
        extractor_named(model.clustered_by)  # refuses an unknown one
        if model.clustered_by == CLASSIFIER:
            raise InputError(f"its clusters must not use labels, which the {CLASSIFIER} extractor is fitted to")
        if model.parts > sum(data.counts):
            raise InputError(f"it has {model.parts} members, but there are only {sum(data.counts)} training images")
    return model


def allowance(model: Model, data: DataFacts) -> int | None:
    """Return the parameter budget, which a row stores as `allowance`. None if the backbone cannot make these data."""
    try:
        return parameter_budget(setup_of(model, data))
    except ValueError:
        return None
