"""An experiment: the plans of one folder whose rows may be compared with each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bench.spec import Declaration, Metric, Plan, Row, Side
from bench.spec.claims import Claim, Selector
from bench.spec.plan import point_key
from bench.store import MatrixFolder, Result

from .definitions import Definition, definitions_of, place_in_table
from .judges import Check, checks_at
from .rows import RowResults, results_of
from .tuning import Tuning

SweepPoint = dict[str, Any]


def grouped_into_experiments(plans: Sequence[Plan]) -> list[list[Plan]]:
    """Group plans into experiments. The plans come latest first, and so do the groups and the plans in each."""
    groups: dict[str, list[Plan]] = defaultdict(list)
    study_of_file: dict[str | None, str] = {}
    for plan in plans:
        study = plan.study
        if plan.content:  # one file may have begun a study in each of two folders, which were then merged
            study = study_of_file.setdefault(plan.file, plan.study)
        groups[plan.replace(study=study).experiment()].append(plan)
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class Experiment:
    folder: MatrixFolder
    name: str  # the path to the folder from the one that is reported on
    plans: list[Plan]  # the latest first
    _results: dict[Definition, RowResults] = field(default_factory=dict)
    _checks: dict[tuple[int, int | None], dict[str, Check]] = field(default_factory=dict)
    _choices: dict[tuple, Tuning] = field(default_factory=dict)
    _truncated: dict[tuple[RowResults, str], RowResults] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        return self.plans[0]

    @cached_property
    def id(self) -> str:
        return f"{self.name}-{self.plan.experiment()[:6]}"

    @property
    def extractors(self) -> tuple[str, ...]:
        return self.plan.eval.extractor

    def metric(self, name: str, extractor: str | None = None) -> Metric:
        """Return a metric as a reader should see it. An earlier plan's claim may be on one that the latest lacks."""
        metrics = (metric for plan in self.plans for metric in plan.metrics if metric.name == name)
        return next(metrics).under(extractor or self.extractors[0])

    @property
    def commands(self) -> list[str]:
        """The commands that made its plans, the latest last."""
        pooled = {id(plan) for plan in self.plans}
        commands = [stored.command for stored in self.folder.plans if id(stored.plan) in pooled and stored.command]
        return list(dict.fromkeys(commands))

    @cached_property
    def trains(self) -> bool:
        """Whether any of its plans has a row to train. If none has, its model, recipe and budget mean nothing."""
        return any(row.files is None for plan in self.plans for row in plan.rows)

    @property
    def budget(self) -> str | None:
        return self.plan.budget if self.trains else None

    # The points of a sweep

    @cached_property
    def _first_rows(self) -> dict[str, Row]:
        """The latest plan's first row at each point."""
        rows: dict[str, Row] = {}
        for row in self.plan.rows:
            rows.setdefault(point_key(row.point), row)
        return rows

    @cached_property
    def points(self) -> list[SweepPoint]:
        """The points of the sweep. Without one there is a single, empty point."""
        return [row.point for row in self._first_rows.values()]

    @cached_property
    def _places_of_points(self) -> dict[str, int]:
        return {point: place for place, point in enumerate(self._first_rows)}

    def point_of(self, declaration: Declaration) -> SweepPoint:
        return self._first_rows[declaration.point].point

    def calibration(self, point: SweepPoint, extractor: str | None = None) -> dict[str, dict[str, Any]]:
        """Return the count of `samples` and each metric's value, for `held_out`, `replay` and each control."""
        row = self._first_rows[point_key(point)]
        job = self.plan.job(row, row.candidates[0], 0)
        protocol = self.plan.protocols(row)[self.extractors.index(extractor or self.extractors[0])]
        real_rows = {}
        for kind, measured in self.folder.calibration(job, protocol).rows.items():
            measurement = measured.find(protocol)
            if measurement is None:
                continue
            values: dict[str, Any] = {"samples": measurement.samples}
            for metric in self.plan.metrics:
                if measurement.values.get(metric.key) is not None:
                    values[metric.name] = measurement.values[metric.key]
            real_rows[kind] = values
        return real_rows

    def checks(self, point: SweepPoint) -> dict[str, Check]:
        """Return the controls of each extractor that has been checked, on the data at a point of the sweep."""
        row = self._first_rows[point_key(point)]
        if (row.data, row.reference) not in self._checks:
            self._checks[row.data, row.reference] = checks_at(row, self.plan, self.folder)
        return self._checks[row.data, row.reference]

    @property
    def judges(self) -> tuple[str, ...] | None:
        """The extractors that passed their controls, or None if they have not been checked."""
        return self.plan.judges

    # The rows

    @cached_property
    def definitions(self) -> dict[tuple[str, str], Definition]:
        return definitions_of(self.plans)

    def results(self, definition: Definition) -> RowResults:
        if definition not in self._results:
            noise = {}
            if self.judges is not None:
                checks = self.checks(definition.row.point)
                noise = {name: checks[name].distances["gaussian"] for name in self.judges or checks if name in checks}
            results = results_of(definition, self.folder, self.plan)
            self._results[definition] = replace(results, noise=noise, has_parameter_budget=self.trains)
        return self._results[definition]

    def is_current(self, definition: Definition) -> bool:
        """Return whether it is in force, and either the latest plan asks for it or something has come of it."""
        if not definition.is_in_force:
            return False
        if definition.plan is self.plan and not self.folder.only:
            return True
        row = self.results(definition)
        return bool(row.results) or row.diverged

    @cached_property
    def _table(self) -> set[RowResults]:
        """The rows of the current definitions, and of any others on which a verdict rests."""
        shown = [definition for definition in self.definitions.values() if self.is_current(definition)]
        if not self.folder.only:  # one cell alone has no verdicts
            for declaration in self.shown_declarations:
                if self.has_had_a_look(declaration, RowResults.has_ended):
                    for side in declaration.sides:
                        shown += self.definitions_on(declaration, side)
        return set(map(self.results, shown))

    def is_in_table(self, row: RowResults) -> bool:
        return row in self._table

    @cached_property
    def models(self) -> list[RowResults]:
        """The main rows, which figures and claims are about. A sweep has each of them at each point."""

        def place(results: RowResults) -> tuple:
            point = self._places_of_points[point_key(results.point)]
            return point, place_in_table(results.row), results.earlier

        return sorted(self._table, key=place)

    def truncated(self, row: RowResults, truncation: str) -> RowResults:
        """Return a main row as it is measured under a truncation, or the row itself under none."""
        if not truncation:
            return row
        if (row, truncation) not in self._truncated:
            self._truncated[row, truncation] = replace(row, truncation=truncation)
        return self._truncated[row, truncation]

    @cached_property
    def rows(self) -> list[RowResults]:
        """The main rows, each followed by its truncated ones."""
        rows = []
        for row in self.models:
            rows.append(row)
            for truncation in sorted(row.row.truncations, reverse=True):
                rows.append(self.truncated(row, truncation))
        return rows

    @cached_property
    def _models_by_point(self) -> dict[str, list[RowResults]]:
        models = defaultdict(list)
        for row in self.models:
            models[point_key(row.point)].append(row)
        return models

    def at(self, point: SweepPoint) -> list[RowResults]:
        return self._models_by_point[point_key(point)]

    @cached_property
    def labels_left_out(self) -> list[str]:
        """The labels of rows that have results under a definition, or from code, that the table leaves out."""
        rows = map(self.results, self.definitions.values())
        labels = [row.row.label for row in rows if row.finished and not self.is_in_table(row)]
        return list(dict.fromkeys(labels))

    # The claims

    @cached_property
    def _replaced(self) -> set[str]:
        return {name for plan in self.plans for each in plan.declarations or () for name in each.replaces}

    def is_replaced(self, declaration: Declaration) -> bool:
        """Return whether a later plan set new terms for the claim before this could be judged."""
        return declaration.digest() in self._replaced

    @cached_property
    def plan_of_declaration(self) -> dict[Declaration, Plan]:
        """Every declaration that has not been replaced, in order, each with a plan that holds it."""
        holders: dict[Declaration, Plan] = {}
        for plan in self.plans:
            for declaration in plan.declarations or ():
                holders.setdefault(declaration, plan)
        standing = [each for each, plan in holders.items() if plan is self.plan or not self.is_replaced(each)]
        standing.sort(
            key=lambda declaration: (
                self._places_of_points[declaration.point],
                declaration.number,
                declaration.is_repeat,
            )
        )
        return {declaration: holders[declaration] for declaration in standing}

    @cached_property
    def shown_declarations(self) -> list[Declaration]:
        """Those that a report shows: the latest plan's, and the earlier ones that have been judged."""
        shown: dict[tuple, Declaration] = {}
        for declaration, plan in self.plan_of_declaration.items():
            if plan is self.plan or self._outlives_its_plan(declaration):
                # Folders that were merged may each have declared the same thing.
                terms = (declaration.subject(), declaration.sampling(), declaration.claims_in_plan, declaration.voters)
                shown.setdefault(terms, declaration)
        return list(shown.values())

    def _outlives_its_plan(self, declaration: Declaration) -> bool:
        if not self.has_had_a_look(declaration, RowResults.has_ended):
            return False
        if not declaration.has_one_seed:
            return True
        # One seed decides nothing, so it is no reason to keep an earlier definition in the table.
        definitions = [each for side in declaration.sides for each in self.definitions_on(declaration, side)]
        return all(definition.is_in_force for definition in definitions)

    @cached_property
    def claims(self) -> list[Claim]:
        texts = dict.fromkeys(declaration.claim for declaration in self.shown_declarations)
        return [Claim.parse(text) for text in texts]

    def definitions_on(self, declaration: Declaration, side: Side) -> list[Definition]:
        """Return the definitions that a side stands for, or none if the plan that asked for one is lost."""
        keys = [(identity, declaration.point) for identity in side.rows]
        if not all(key in self.definitions for key in keys):
            return []
        return [self.definitions[key] for key in keys]

    def choice(self, declaration: Declaration, side: Side, selector: Selector) -> Tuning | None:
        """Return the tuning that settles a side which says `key=best`. Other sides have none."""
        rows = [definition.row for definition in self.definitions_on(declaration, side)]
        if side.selection is None or not rows:
            return None
        key = (side.rows, side.selection, declaration.point, declaration.metric, str(selector))
        if key not in self._choices:
            plan = self.plan_of_declaration[declaration]
            metric = plan.metric(Claim.parse(declaration.claim).metric)
            self._choices[key] = Tuning.of(self.folder, plan, str(selector), metric, rows, selector.best)
        return self._choices[key]

    def rows_on(self, declaration: Declaration, side: Side, selector: Selector) -> list[RowResults]:
        """Return the rows that a side stands for. Once a choice among them has a winner, that is the only one."""
        definitions = self.definitions_on(declaration, side)
        choice = self.choice(declaration, side, selector)
        if choice and choice.winner:
            definitions = [definition for definition in definitions if definition.row is choice.winner.row]
        return [self.results(definition) for definition in definitions]

    def has_had_a_look(self, declaration: Declaration, has_ended: Callable[[RowResults, Result], bool]) -> bool:
        """Return whether each side is one row, and every cell of the first look has ended."""
        for side, selector in sides_of(declaration):
            rows = self.rows_on(declaration, side, selector)
            if len(rows) != 1:
                return False
            seeds = declaration.seeds_at(0, side)
            ended = [result for result in rows[0].on_seeds(seeds).results if has_ended(rows[0], result)]
            if len(ended) < len(seeds):
                return False
        return True

    @cached_property
    def tunings(self) -> list[Tuning]:
        """Those of the tuned rows, and then those of the claims that say `key=best`."""
        tunings = [row.tuning for row in self.models]
        for declaration in self.shown_declarations:
            tunings += [self.choice(declaration, side, selector) for side, selector in sides_of(declaration)]
        return [tuning for tuning in dict.fromkeys(tunings) if tuning]


def sides_of(declaration: Declaration) -> Iterable[tuple[Side, Selector]]:
    """Return each side, with the words that name it in the claim."""
    claim = Claim.parse(declaration.claim)
    return (declaration.left, claim.left), (declaration.right, claim.right)
