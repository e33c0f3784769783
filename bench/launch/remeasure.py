"""`bench eval`: the stored plans again, under another protocol and today's metrics, with no training."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench import store
from bench.building import plugins
from bench.evaluation.extractors import extractor_named
from bench.evaluation.loaded import reloaded
from bench.evaluation.truncation import truncations
from bench.experiment.declaring import for_voters
from bench.experiment.experiments import Experiment
from bench.experiment.folders import experiments, with_declarations
from bench.experiment.judges import judges_of
from bench.models import BUILDERS
from bench.plan import extractors
from bench.plan.config import overridden
from bench.plan.sample_checks import check_counts, check_truncation
from bench.plan.validation import validated
from bench.spec import Corpus, Data, Eval, Plan, Spec
from bench.spec.claims import Claim
from bench.spec.data import DataSettings
from bench.store import MatrixFolder, Result
from bench.system.console import log
from bench.system.devices import check_driver
from bench.system.errors import InputError, unknown

from .calibrating import announce_judges, calibrate
from .campaign import Outcome
from .extracting import cache_real_features
from .local import Pool
from .rounds import Rounds, run_round

COMMAND = "bench eval DIR"  # as records have it, since they name no path of the user's


class Derived(NamedTuple):
    """A plan that `bench eval` makes from a stored one."""

    plan: Plan
    command: str
    source: Plan


class Changes(Spec):
    """What may be overridden."""

    eval: Eval
    data: DataSettings
    plugins: tuple[str, ...]


def _changes(plan: Plan, source: Data, overrides: Sequence[str]) -> Changes:
    data = source.model_dump(mode="json", exclude={"nested_in"})
    tree = {"eval": plan.eval.model_dump(mode="json"), "data": data, "plugins": list(plan.plugins)}
    new = validated(Changes, overridden(tree, overrides))
    return new.replace(data=new.data.replace(nested_in=source.nested_in))


def _check_evaluation(evaluation: Eval, plan: Plan) -> None:
    variants = {*BUILDERS, *plan.eval.truncate, *(row.variant for row in plan.rows)}
    for variant in evaluation.truncate:
        if variant not in variants:
            raise unknown("variant", variant, variants)
    check_truncation(evaluation, [row.variant for row in plan.rows if row.files])
    for name in evaluation.extractor:
        extractor_named(name).fetch()


def _overridden(plan: Plan, folder: MatrixFolder, overrides: Sequence[str], trust: bool) -> Plan:
    """Return the plan with the overrides, and with today's metrics."""
    corpora = []
    for corpus in plan.data:
        changes = _changes(plan, corpus.source, overrides)
        facts = reloaded(corpus.replace(source=changes.data)).facts
        corpora.append(Corpus(source=changes.data, facts=facts))
    plan = plan.replace(data=tuple(corpora))

    # Plug-ins that only the results name need trust. The user has just named the others.
    with plugins.loaded([file for file in changes.plugins if file in plan.plugins], trust):
        pass
    with plugins.loaded(changes.plugins, trust=True):
        evaluation = changes.eval
        if evaluation.extractor != plan.eval.extractor and evaluation.curve_extractor == plan.eval.curve_extractor:
            evaluation = evaluation.replace(curve_extractor=None)  # it was one of the other list
        evaluation = extractors.for_data(evaluation, corpora)
        _check_evaluation(evaluation, plan)
        rows = []
        for row in plan.rows:
            rows.append(row.replace(truncations=truncations(evaluation, row.variant, corpora[row.data].facts)))
        # Tuning keeps the protocol that it had, since another winner would need training.
        trial_eval = plan.trial_eval or plan.eval
        trial_classifiers = plan.trial_classifiers or plan.classifiers
        # An extractor that the plan has already keeps its limits, or its lack of them, and so its numbers.
        added_extractors = set(evaluation.extractor) - {*plan.eval.extractor, *trial_eval.extractor}
        limits = plan.extractor_limits | extractors.limits_of(added_extractors)
        plan = plan.replace(
            rows=tuple(rows),
            eval=evaluation,
            trial_eval=trial_eval if plan.selection_seeds and trial_eval != evaluation else None,
            metrics=extractors.metrics_under(evaluation),
            plugins=changes.plugins,
            extractor_code=plugins.extractor_codes({*evaluation.extractor, *trial_eval.extractor}),
            extractor_limits=limits,
            classifiers={},
            trial_classifiers={},
        )
    plan = extractors.with_classifiers(plan, folder)
    if plan.selection_seeds and trial_classifiers != plan.classifiers:
        plan = plan.replace(trial_classifiers=trial_classifiers)
    if plan.tune and plan.select_on not in {metric.name for metric in plan.metrics}:
        raise InputError(f"{plan.matrix} was tuned by {plan.select_on}, which these overrides leave out")
    return plan


def _deciding_metrics(plan: Plan) -> set[str]:
    """Return the keys of the metrics that its verdicts depend on."""
    names = {plan.select_on, *(Claim.parse(claim).metric for claim in plan.claims)}
    return {metric.key for metric in plan.metrics if metric.name in names}


def _derived_plans(experiment: Experiment, overrides: Sequence[str], trust: bool) -> list[Derived]:
    """Return, with the overrides, each of the experiment's plans that still gives a row, the oldest first."""
    latest = experiment.plan
    pooled = {id(plan) for plan in experiment.plans}
    in_force = {row.row.definition() for row in experiment.models if not row.earlier}
    derived = []
    for stored in experiment.folder.plans:
        if id(stored.plan) not in pooled:
            continue
        rows = [row for row in stored.plan.rows if row.definition() in in_force]
        if not rows:
            continue
        # The latest plan knows best where the data and the plug-ins are now.
        trained_by_plugins = any(candidate.cell.code for row in rows for candidate in row.candidates)
        files = stored.plan.plugins if trained_by_plugins else latest.plugins
        plan = _overridden(stored.plan.replace(data=latest.data, plugins=files), experiment.folder, overrides, trust)
        check_counts(rows, plan.eval)
        commands = stored.command.split("; ")
        if overrides and _command(overrides) not in commands:
            commands.append(_command(overrides))
        derived.append(Derived(plan, "; ".join(commands), stored.plan))
    return derived


def _declared(derived: Derived, folder: MatrixFolder) -> Plan:
    """Return a derived plan with its judges, and with its source's declarations wherever those still apply."""
    plan = derived.plan.replace(judges=judges_of(derived.plan, folder))
    if _deciding_metrics(plan) != _deciding_metrics(derived.source):
        return with_declarations(plan, folder)
    is_same_experiment = plan.experiment() == derived.source.experiment()
    declarations = [for_voters(each, plan, is_judged=is_same_experiment) for each in plan.declarations or ()]
    return plan.replace(declarations=tuple(declarations))


def _command(overrides: Sequence[str]) -> str:
    return f"{COMMAND} {shlex.join(overrides)}".strip()


def _plans_to_measure(
    folder: MatrixFolder, root: Path, cell: Path | None, overrides: Sequence[str], trust: bool
) -> list[Derived]:
    """Return the plans that the command adds to one folder.

    A new protocol applies to the experiments that were run. If it applied to those that this command had made before,
    each use would double their number.
    """
    existing = [experiment for experiment in reversed(experiments(folder, root)) if _measurable(experiment, cell)]
    run = [experiment for experiment in existing if not _is_derived(experiment)]
    plans = []
    for experiment in existing:
        derived = _derived_plans(experiment, overrides, trust)
        is_same_protocol = all(stored.plan.experiment() == experiment.plan.experiment() for stored in derived)
        if is_same_protocol or experiment in run or not run:
            plans += derived
    return plans


def _is_derived(experiment: Experiment) -> bool:
    return bool(experiment.commands) and all(f"; {COMMAND} " in command for command in experiment.commands)


def _has_weights(result: Result) -> bool:
    if result.folder.weights(result.job.steps).exists():
        return True
    stands_at_budget = result.record is not None and result.record.step == result.job.steps
    return stands_at_budget and result.folder.checkpoint.exists()


def _measurable(experiment: Experiment, cell: Path | None) -> list[Result]:
    """Return the experiment's results that have weights at their budget. With `cell`, just those in that folder."""
    rows = [row for row in experiment.models if not row.earlier]
    results = [result for row in rows for result in row.results]
    of_earlier_rows = [row.tuning for row in experiment.models if row.earlier]
    for tuning in experiment.tunings:
        if tuning not in of_earlier_rows:
            results += tuning.results

    measurable = []
    for result in results:
        if cell and result.folder.path != cell:
            continue
        if _has_weights(result):
            measurable.append(result)
        elif result.record and not result.job.trial:
            lack = "no copy of its samples" if result.job.files else f"no weights at step {result.job.steps:,}"
            log(f"Skipping {result.folder.path}, which has {lack}.")
    return measurable


def _experiments_of(plans: list[Derived], folder: MatrixFolder, root: Path) -> list[Experiment]:
    wanted = {stored.plan.experiment() for stored in plans}
    every = experiments(folder, root, even_empty=True)
    return [experiment for experiment in every if experiment.plan.experiment() in wanted]


def evaluate(root: Path, overrides: Sequence[str], workers: int | None, trust: bool) -> Outcome:
    """Measure the generators under a folder, or in one cell's folder, as the overrides say."""
    check_driver()
    cell = root.absolute() if store.is_cell(root) else None
    folders = [MatrixFolder(cell.parent).read()] if cell else store.matrix_folders(root)
    folders = store.taking_work(folders)
    # Every folder is checked before any gains a plan.
    work = [(folder, _plans_to_measure(folder, root, cell, overrides, trust)) for folder in folders]
    work = [(folder, plans) for folder, plans in work if plans]
    if not work:
        raise InputError(f"no cell in {root} has the weights of a finished budget")

    measured = []
    complete = True
    for folder, plans in work:
        rounds = Rounds(_command(overrides), train=False)
        with Pool(plans[-1].plan, workers) as launch:
            for derived in plans:
                cache_real_features(derived.plan, folder, workers)
                calibrate(derived.plan, folder, rounds.command, launch)
            for derived in plans:
                folder.make_current(_declared(derived, folder), derived.command)
            folder.save_plans()
            announce_judges(folder.plans[-1].plan, folder)
            results = []
            for experiment in _experiments_of(plans, folder, root):
                results += _measurable(experiment, cell)
            while tasks := rounds.next(results):
                complete &= run_round(tasks, launch)
        measured += _experiments_of(plans, folder.read(), root)
    return Outcome(measured, complete)
