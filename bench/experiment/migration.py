"""Plans that were stored without declarations gain those that they would have made.

Reading does this in memory. The next run stores the outcome, so that results which come later cannot change it.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from bench.spec import Plan, digest
from bench.store import MatrixFolder, Result
from bench.store.records import StoredPlan

from .declaring import Declarer
from .definitions import Definition


class _InHindsight(Declarer):
    """Declares the claims of a plan that has run already, as have those after it."""

    def __init__(self, folder: MatrixFolder, plan: Plan, earlier: Sequence[StoredPlan]) -> None:
        """The earlier plans come oldest first."""
        super().__init__(folder, plan, [stored.plan for stored in reversed(earlier)])
        self.earlier = earlier

    @cached_property
    def _seeds_asked(self) -> dict[tuple[str, str], set[int]]:
        """The seeds that earlier plans asked for, by command and by the hash that a model's seeds share."""
        seeds: dict[tuple[str, str], set[int]] = defaultdict(set)
        for stored in self.earlier:
            for row in stored.plan.rows:
                for candidate in row.candidates:
                    seeds[stored.command, candidate.cell.digest()].update(stored.plan.seeds)
        return seeds

    def was_trained_before(self, result: Result) -> bool:
        """Return whether an earlier plan's command was the last to train the cell."""
        if self.plan.is_from_format_1:  # format 1 does not tell one run from another
            return False
        runs = result.record.provenance if result.record else []
        commands = [run.command for run in runs if run.from_step < result.job.steps]
        return bool(commands) and result.seed in self._seeds_asked[commands[-1], result.job.cell.design()]

    def is_asked_for(self, definition: Definition) -> bool:
        if self.plan.is_from_format_1:  # it stands for all the plans that were made from one set of records
            return definition.is_in_force
        return super().is_asked_for(definition)

    def seeds_of(self, definitions: Sequence[Definition]) -> tuple[int, ...]:
        """Return the plan's seeds if it has several looks. Otherwise a claim took all its rows' seeds, from any run."""
        if len(self.plan.looks) > 1 or not definitions:
            return self.plan.seeds
        seeds: set[int] = set()
        for definition in definitions:
            for plan, _ in definition.requests:
                if plan is self.plan:
                    seeds.update(plan.seeds)
                else:
                    results = self.experiment.results(definition).on_seeds(plan.seeds).results
                    seeds.update(result.seed for result in results if result.snapshot or result.cause)
        seeds -= set(self.plan.selection_seeds)
        if seeds == set(self.plan.seeds) or not seeds:
            return self.plan.seeds
        return tuple(sorted(seeds))


def _objective_codes(plan: Plan) -> tuple[str, ...]:
    """Return the hashes of the matrix's plug-in objective, which show in the cells of built-in builders."""
    codes = set()
    for row in plan.rows:
        has_built_in_builder = row.allowance is not None
        for candidate in row.candidates:
            cell = candidate.cell
            if not cell.code or not has_built_in_builder:
                continue
            has_the_matrixs_recipe = digest(cell.model.digest(), cell.train.digest()) == plan.setting
            if has_the_matrixs_recipe or plan.tune or plan.sweep:
                codes.add(cell.code)
    return tuple(sorted(codes))


def _hash_before_migration(plan: Plan) -> str:
    return plan.replace(declarations=None, objective_codes=()).digest()


def migrate(folder: MatrixFolder) -> None:
    """Replace each of the folder's plans that has no declarations."""
    if all(stored.plan.declarations is not None for stored in folder.plans):
        return
    already_migrated = {
        _hash_before_migration(stored.plan) for stored in folder.plans if stored.plan.declarations is not None
    }
    # Format 1 is read as a plan for each row. Only the last of an experiment declares, when all rows are known.
    last_of_format_1 = {stored.plan.experiment(): stored for stored in folder.plans if stored.plan.is_from_format_1}
    codes_of_experiment: dict[str, tuple[str, ...]] = {}

    migrated: list[StoredPlan] = []
    for stored in folder.plans:
        plan = stored.plan
        if plan.declarations is not None:
            migrated.append(stored)
            continue
        if already_migrated and _hash_before_migration(plan) in already_migrated:
            continue
        experiment = plan.experiment()
        codes_of_experiment[experiment] = _objective_codes(plan) or codes_of_experiment.get(experiment, ())
        plan = plan.replace(objective_codes=codes_of_experiment[experiment])
        if plan.is_from_format_1 and last_of_format_1[experiment] is not stored:
            plan = plan.replace(declarations=())
        else:
            plan = _InHindsight(folder, plan, migrated).declared_plan()
        migrated.append(stored.model_copy(update={"plan": plan}))
    folder.plans = migrated
