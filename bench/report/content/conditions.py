"""The conditions under which the rows were trained and scored, and in which of them they were equal."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from bench.experiment.rows import RowResults
from bench.spec import Cell
from bench.spec.claims import option_text
from bench.spec.dinov2 import DINOV2, DINOV2_224PX
from bench.spec.plan import point_key

from ..text import joined
from ..view import View
from . import classes
from .entries import listed

MOST_NAMED = 6  # rows in one sentence

# How the sentence on training words each setting that all rows share.
RECIPE = {
    "model.backbone": "{}",
    "model.width": "width {}",
    "model.latents": "{} latents",
    "train.objective": "{} objective",
    "train.optimiser": "{}",
    "train.lr": "rate {}",
    "train.critic_lr": "critic's rate {}",
    "train.augment": "augmented by {}",
    "train.batch": "batch {}",
    "train.precision": "precision {}",
}


def has_settings(row: RowResults) -> bool:
    """Return whether the row's settings are known: a tuned row has none until it has a winner."""
    return not row.tuning or bool(row.tuning.winner)


def cell_settings(cell: Cell) -> dict[str, Any]:
    """Return the cell's model and recipe, under the keys that an override would use."""
    model = {f"model.{key}": value for key, value in cell.model}
    recipe = {f"train.{key}": value for key, value in cell.train}
    return model | recipe


def settings(row: RowResults) -> dict[str, Any]:
    """Return the row's model, recipe and tuned values, under the keys that an override would use."""
    candidate = row.candidate
    if candidate.files:
        return {}
    values = cell_settings(candidate.cell) | candidate.values
    if candidate.cell.train.split_batch:
        values["train.batch"] = candidate.model.batch  # as used, after rounding to a multiple of the members
    return values


def _trained_rows(view: View) -> list[RowResults]:
    """Return the rows that were trained here, and whose settings are known."""
    return [row for row in view.experiment.models if has_settings(row) and not row.row.files]


def _labels_from_files(view: View) -> list[str]:
    return list(dict.fromkeys(view.label_text(row.row.label) for row in view.experiment.models if row.row.files))


def _rows_by_point(view: View) -> list[list[RowResults]]:
    """Return the groups of trained rows that are compared with each other: one for each point of the sweep."""
    groups = defaultdict(list)
    for row in _trained_rows(view):
        groups[point_key(row.point)].append(row)
    return list(groups.values())


def _differing_keys(rows: Sequence[RowResults]) -> list[str]:
    """Return the keys in which some row differs from the first, in the order in which they are met."""
    first = settings(rows[0])
    keys = []
    for row in rows[1:]:
        keys += [key for key, value in settings(row).items() if value != first.get(key)]
    return keys


def varying_keys(view: View) -> list[str]:
    """Return the keys that were tuned, or in which rows that are compared differ."""
    keys = []
    for rows in _rows_by_point(view):
        keys += _differing_keys(rows)
        for row in rows:
            keys += row.candidate.values.keys()
    return list(dict.fromkeys(keys))


def _unequal_keys(view: View) -> list[str]:
    """Return the varying keys, less those for which tuning gave every compared row the same value."""
    keys = varying_keys(view)
    unequal = set()
    for rows in _rows_by_point(view):
        settings_of_rows = [settings(row) for row in rows]
        for key in keys:
            if len({repr(values.get(key)) for values in settings_of_rows}) > 1:
                unequal.add(key)
    return [key for key in keys if key in unequal]


def trial_counts(view: View) -> dict[RowResults, int]:
    """Return how many trials each row was chosen by: one for each setting and seed, near ties included."""
    counts = {}
    for tuning in view.experiment.tunings:
        for trial in tuning.trials:
            counts[trial.row.key] = tuning.trial_count
    return {row: counts.get(row.row.key, 0) for row in view.experiment.models}


def _amounts_by_point(view: View, groups: Sequence[Sequence[RowResults]]) -> dict[str, list[list[int]]]:
    """Return, for each thing that a row is given, how much of it each row of each group had."""
    trials = trial_counts(view)
    quantities: dict[str, Callable[[RowResults], int]] = {
        "generator parameters": lambda row: row.candidate.model.generator_params,
        "critic parameters": lambda row: row.candidate.model.critic_params,
        "images": lambda row: row.candidate.images(row.candidate.steps),
        "updates": lambda row: row.candidate.steps,
        "FLOPs": lambda row: row.candidate.flops(row.candidate.steps),
        "tuning trials": lambda row: trials[row],
    }
    amounts = defaultdict(list)
    for name, amount_of in quantities.items():
        for rows in groups:
            amounts[name].append([amount_of(row) for row in rows])
    return amounts


def _equality_of_trained_rows(view: View, with_amounts: bool) -> str:
    """Return the sentences that say what was equal among the trained rows, and what was not.

    That is judged within each point of a sweep, since that is where rows are compared.
    """
    groups = _rows_by_point(view)
    if not any(len(rows) > 1 for rows in groups):
        return ""
    equal = []
    unequal = []
    for name, points in _amounts_by_point(view, groups).items():
        number_format = ".3g" if name == "FLOPs" else ","
        least = format(min(min(amounts) for amounts in points), number_format)
        most = format(max(max(amounts) for amounts in points), number_format)
        if most == "0":
            if with_amounts:
                equal.append(f"{name} (none)")
        elif all(min(amounts) == max(amounts) for amounts in points):
            equal.append(f"{name} ({most})" if with_amounts and least == most else name)
        elif all(max(amounts) <= 1.01 * min(amounts) for amounts in points):
            equal.append(f"{name} (within 1%)")
        else:
            unequal.append(f"{name} ({least} to {most})" if with_amounts else name)
    unequal += _unequal_keys(view)

    sentences = []
    if equal:
        opening = "Equal at each point" if view.plan.sweep else "Equal"
        if _labels_from_files(view):
            opening += " among the rows trained here"
        sentences.append(f"{opening}: {listed(equal)}.")
    if unequal:
        sentences.append(f"Not equal: {listed(unequal)}.")
    return " ".join(sentences)


def _of_rows_from_files(view: View) -> str:
    """Return the sentence that names the rows whose size and training are not known, or "" if there are none."""
    labels = _labels_from_files(view)
    if not view.experiment.trains:
        return "Every row was scored from sample files, so no size or training was held equal."
    if len(labels) == 1:
        return f"The row {labels[0]} was scored from sample files, so its size and training were not held equal."
    if labels:
        return (
            f"The rows {listed(labels, MOST_NAMED)} were scored from sample files, "
            "so their sizes and training were not held equal."
        )
    return ""


def equality_notes(view: View, with_amounts: bool = True) -> list[str]:
    """Return a note on what was equal among the trained rows, and one on the rows from files. Either may be empty."""
    return [_equality_of_trained_rows(view, with_amounts), _of_rows_from_files(view)]


def equality(view: View, with_amounts: bool = True) -> str:
    """Return the sentences that say what was equal among the rows, what was not, and of which that is not known."""
    return joined(" ", equality_notes(view, with_amounts))


def span(values: Sequence[int]) -> str:
    """Return "3 to 8", or just "3" if the values are all the same."""
    if min(values) == max(values):
        return f"{values[0]:,}"
    return f"{min(values):,} to {max(values):,}"


def _data(view: View) -> str:
    indices = dict.fromkeys(row.data for row in view.plan.rows)
    data_sets = [view.plan.data[index].facts for index in indices]
    names = list(dict.fromkeys(facts.name for facts in data_sets))
    sizes = [sum(facts.counts) for facts in data_sets]
    sides = [facts.shape[-1] for facts in data_sets]
    class_counts = [len(facts.classes) for facts in data_sets]
    things = "2-D points" if view.data.is_points else f"images at {span(sides)} px"
    labels = f"in {span(class_counts)} classes" if max(class_counts) > 1 else "without labels"
    return f"Data: {listed(names)}, {span(sizes)} training {things} {labels}."


def _shared_settings(view: View) -> dict[str, Any]:
    """Return the settings that are the same in every row."""
    settings_of_rows = [settings(row) for row in _trained_rows(view)]
    if not settings_of_rows:
        return {}
    shared = {}
    for key, value in settings_of_rows[0].items():
        if all(values.get(key) == value for values in settings_of_rows):
            shared[key] = value
    return shared


def _training(view: View) -> str:
    if not view.experiment.trains:
        return ""
    shared = _shared_settings(view)
    opening = "Training here" if _labels_from_files(view) else "Training"
    recipe = [wording.format(option_text(shared[key])) for key, wording in RECIPE.items() if shared.get(key)]
    if recipe:
        sentences = [f"{opening}: {view.plan.budget}; {', '.join(recipe)}."]
    else:
        sentences = [f"{opening}: {view.plan.budget}."]

    has_ensemble = any(row.candidate.model.members > 1 for row in view.experiment.models)
    if has_ensemble and "train.split_batch" in shared:
        if shared["train.split_batch"]:
            sentences.append("Members split one batch.")
        else:
            sentences.append("Each member has a batch of its own.")

    keys = varying_keys(view)
    if keys:
        verb = "is" if len(keys) == 1 else "are"
        sentences.append(f"Each row's {listed(keys)} {verb} under Size and cost.")
    return " ".join(sentences)


def _reference(view: View) -> str:
    """Return what the samples were scored against."""
    indices = {row.reference for row in view.plan.rows if row.reference is not None}
    if not indices:
        return "the training set"
    size = span([sum(view.plan.data[index].facts.counts) for index in indices])
    if len(indices) == 1:
        return f"one reference set of {size} at every point"
    return f"reference sets of {size}"


def _dinov2(view: View) -> list[str]:
    """Return the sentences that define `dinov2`, if it is among the extractors."""
    if DINOV2 not in view.experiment.extractors:
        return []
    limits = view.plan.extractor_limits.get(DINOV2)
    if limits is None:
        return [f"Here {DINOV2} took images at 224 px, as {DINOV2_224PX} does today."]
    sentences = [f"Here {DINOV2} takes images at {limits.size} px."]
    if any(limits.leaves_out(corpus.facts) for corpus in view.plan.data):
        sentences.append(
            f"It is scored against about {limits.training:,} of the training images, and seeks no copies among more."
        )
    return sentences


def scoring(view: View) -> str:
    """Return how many samples were scored, against what, and in which features."""
    extractors = view.experiment.extractors
    text = f"{view.plan.eval.samples:,} samples against {_reference(view)}, in {listed(extractors)} features."
    if extractors != ("inception",):
        text += " FD is the Fréchet distance in these features, and is not FID."
    return " ".join([text, *_dinov2(view)])


def protocol(view: View) -> list[str]:
    """Return the lines on data, training, equality and evaluation that open an experiment's section."""
    evaluation = joined(" ", ["Evaluation:", scoring(view), classes.accuracy(view)])
    lines = [_data(view), _training(view), equality(view), evaluation]
    return [line for line in lines if line]


def provenance(view: View) -> list[str]:
    """Return the lines on hardware and hashes that close an experiment's section."""
    machines: set[str] = set()
    for row in view.experiment.models:
        records = [result.record for result in row.results if result.record]
        for record in records:
            for run in record.provenance:
                kernels = " and the Triton kernels" if run.kernels == "triton" else ""
                machines.add(f"{run.device} with torch {run.versions.get('torch')}{kernels}")
    hardware = "; ".join(sorted(machines)) or "none yet"

    plan = view.plan
    data = ", ".join(dict.fromkeys(corpus.facts.fingerprint for corpus in plan.data))
    protocols = ", ".join(protocol.digest() for protocol in plan.protocols(plan.rows[0]))
    setting = f"setting {plan.setting}; " if view.experiment.trains else ""
    return [
        f"Hardware: {hardware}.",
        f"Hashes: experiment {view.experiment.id}; data {data}; {setting}protocol {protocols}.",
    ]
