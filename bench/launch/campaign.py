"""From a matrix to a finished experiment: plan it, then run what is due, round by round, until nothing is."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from bench.building import plugins
from bench.experiment.earlier_tuning import without_needless_rungs
from bench.experiment.experiments import Experiment
from bench.experiment.folders import experiment_of, reinstated, with_declarations
from bench.experiment.judges import with_judges
from bench.experiment.migration import migrate
from bench.experiment.schedule import due, first_seeds, for_the_first_look, while_tuning
from bench.plan import history
from bench.plan.extractors import with_classifiers
from bench.plan.partitions import with_clusters
from bench.spec import Plan, digest
from bench.store import MatrixFolder, Result, checkpoints
from bench.system.console import log
from bench.system.devices import check_driver
from bench.system.errors import InputError
from bench.training.kernel_selection import read_kernel_choice

from . import slurm
from .calibrating import announce_judges, calibrate
from .dry_run import warn_if_long
from .extracting import cache_real_features
from .local import Pool
from .planning import planned
from .rounds import Launcher, Round, Rounds, run_round
from .shards import Shard
from .watching import Watcher, remove_hints


class Outcome(NamedTuple):
    experiments: list[Experiment]
    complete: bool  # no reported cell failed or diverged


def check_folders(results: list[Result]) -> None:
    """Refuse a cell's folder that cannot be written, or that holds another cell's checkpoint."""
    for result in results:
        if not result.is_settled:
            result.folder.check_writable()
        checkpoints.check_owner(result.folder, result.job)


def _read(path: Path) -> MatrixFolder:
    """Return a matrix's folder as it is now, with declarations for any plans that were stored without."""
    folder = MatrixFolder(path).read()
    migrate(folder)
    return folder


def fitted_to_folder(draft: Plan, out: Path, changed_code: history.Choice = "stop") -> tuple[Plan, MatrixFolder]:
    """Return a draft with what it takes from its folder: clusters, classifiers and earlier cells. And the folder."""
    path = MatrixFolder.path_of(out, draft.matrix)
    checkpoints.restore_records(path)
    folder = _read(path)
    with plugins.loaded(draft.plugins, trust=True):
        plan = with_clusters(draft, folder)
        plan = with_classifiers(plan, folder)
        return history.fitted(plan, folder, changed_code), folder


def declared(plan: Plan, folder: MatrixFolder, command: str) -> Experiment:
    """Choose a plan's judges, declare its claims, and return its experiment. `save_plans` has yet to store it."""
    plan = with_judges(plan, folder)
    with plugins.loaded(plan.plugins, trust=True):
        plan = history.with_outdated(plan, folder)
    plan = without_needless_rungs(plan, folder)
    plan = with_declarations(plan, folder)
    return experiment_of(plan, folder, command)


def _start(experiment: Experiment, share: Shard) -> list[Result]:
    """Store an experiment's plans, and return this runner's share of what is due."""
    results = share.of(due(experiment), experiment.plan)
    check_folders(results)
    try:
        experiment.folder.save_plans()
    except OSError:
        if not all(result.is_settled for result in results):  # a finished folder may be read-only
            raise
    return results


def _announce(tasks: Round, due_count: int) -> None:
    text = f"{len(tasks)} of {due_count} cells to run"
    trained = sum(step == task.job.steps for task, step in tasks)
    if trained:
        text += f", {trained} of them only to measure"
    log(f"{text}.")


def _tell_of_other_shards(experiment: Experiment) -> None:
    left = sum(not result.is_settled for result in due(experiment))
    if left:
        log(
            f"{left} cells are left to the other shards. Once those have run, and their results are in this folder, "
            "run each shard again: tuning and looks may then ask for more. Repeat until this line no longer appears."
        )


def _next_round(rounds: Rounds, experiment: Experiment, results: list[Result]) -> Round:
    """Return the next tasks. Later seeds wait for tuning, unless it has nothing left to try."""
    return rounds.next(while_tuning(experiment, results)) or rounds.next(results)


def _has_trials(tasks: Round) -> bool:
    return any(task.job.trial for task, _ in tasks)


def run(
    name: str,
    overrides: Sequence[str],
    out: Path,
    workers: int | None = None,
    shard: str | None = None,
    launcher: str = "local",
    changed_code: history.Choice = "stop",
    after_look: Callable[[Experiment], None] = lambda experiment: None,
) -> Outcome:
    """Run a matrix to its end. `after_look` sees the experiment between rounds, once there is something to report."""
    share = Shard.parse(shard)
    read_kernel_choice()  # refuses a misspelt one before any work
    on_slurm = launcher == "slurm"
    if on_slurm:
        slurm.check_available()
    else:
        check_driver()

    def before_downloads(draft: Plan) -> None:
        MatrixFolder(MatrixFolder.path_of(out, draft.matrix)).check_takes_work()
        if not on_slurm:
            warn_if_long(draft, share, workers)

    matrix, draft = planned(name, overrides, launcher, out, before_downloads)
    if matrix.tensorboard and not find_spec("tensorboard"):
        raise InputError("tensorboard=true needs TensorBoard; install this package with its [tensorboard] extra")

    command = shlex.join(["bench", "run", "--matrix", name, *overrides])
    if not on_slurm:
        cache_real_features(draft, MatrixFolder(MatrixFolder.path_of(out, draft.matrix)), workers)
    plan, folder = fitted_to_folder(draft, out, changed_code)
    launching: AbstractContextManager[Launcher]
    if on_slurm:
        launching = nullcontext(slurm.SlurmLauncher(matrix.slurm, folder.slurm_logs, digest(plan.digest(), shard)))
    else:
        launching = Pool(plan, workers)

    rounds = Rounds(command, matrix.checkpoint_seconds, matrix.tensorboard, first_seeds=first_seeds(plan))
    none_failed = True
    with Watcher(folder.page, plan.matrix, command, on_slurm) as watcher, launching as launch:
        if calibrate(plan, folder, command, launch):
            folder = _read(folder.path)  # that can take hours, in which another runner may declare the same claims
        experiment = declared(plan, folder, command)
        plan = experiment.plan
        announce_judges(plan, folder)
        results = _start(experiment, share)
        at_once = results if on_slurm or shard else for_the_first_look(experiment, results)
        tasks = _next_round(rounds, experiment, at_once)
        while tasks:
            _announce(tasks, len(results))
            watcher.follow(experiment, due(experiment) if shard else results)
            none_failed &= run_round(tasks, launch)
            # Rows with a clear winner start beside the trials of those in a near tie, and alone they make no table.
            was_tuning = bool(plan.tune) and _has_trials(tasks)
            trained_reported_seeds = any(not task.job.trial for task, _ in tasks)

            experiment = experiment_of(plan, folder.read(), command)
            results = share.of(due(experiment), plan)
            tasks = _next_round(rounds, experiment, results)
            if tasks and trained_reported_seeds and not was_tuning:
                after_look(experiment)

    remove_hints(results)
    plan_to_keep = reinstated(experiment)
    if plan_to_keep:
        experiment = experiment_of(plan_to_keep, experiment.folder, command)
        experiment.folder.save_plans()
    if shard:
        _tell_of_other_shards(experiment)
    diverged = any(row.diverged for row in experiment.models if row.is_asked_for)
    return Outcome([experiment], none_failed and not diverged)
