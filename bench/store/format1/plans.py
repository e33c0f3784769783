"""The plans that would have asked for a folder's cells in format 1."""

from collections import defaultdict
from collections.abc import Iterable

from bench.spec import Plan
from bench.store.records import Record, StoredPlan

from .cells import Format1Record

ORDER_SECONDS = 1e-4  # between the plans of one row, only so that they sort


def _already_planned(stored: Iterable[Plan]) -> set[tuple[str, int]]:
    """Return the hash and budget of each cell whose plan was made here before, and has been saved."""
    planned = set()
    for plan in stored:
        if plan.file is None:
            candidate = plan.rows[0].candidates[0]
            for seed in plan.seeds + plan.selection_seeds:
                planned.add((candidate.cell.replace(seed=seed).digest(), candidate.steps))
    return planned


def _seeds(records: Iterable[Record]) -> tuple[int, ...]:
    return tuple(sorted({record.job.cell.seed for record in records}))


def _parameter_budget(group: list[Format1Record]) -> int | None:
    """Return the size of the plain WGAN's generator, if the group has one."""
    for record in group:
        if record.job.label == "wgan":
            return record.job.model.generator_params
    return None


def _plans_of_row(records: list[Format1Record], group: list[Format1Record]) -> list[StoredPlan]:
    """Return a plan for each protocol under which one row's cells were measured. Both lists are oldest first."""
    latest = records[-1]
    seeds = _seeds(records)
    allowance = None if latest.job.cell.code else _parameter_budget(group)
    row_plan = latest.plan.replace(
        matrix=group[-1].plan.matrix,
        claims=group[-1].plan.claims,
        rows=(latest.plan.rows[0].replace(allowance=allowance),),
        seeds=seeds,
        looks=(len(seeds),),
        selection_seeds=_seeds(record for record in group if record.is_selection_seed),
    )
    by_experiment: dict[str, Plan] = {}
    for record in reversed(records):
        for evaluation in record.evaluations:
            plan = row_plan.replace(eval=evaluation)
            by_experiment.setdefault(plan.experiment(), plan)
    command = latest.provenance[0].command if latest.provenance else ""
    return [
        StoredPlan(at=latest.planned_at - ORDER_SECONDS * age, command=command, plan=plan)
        for age, plan in enumerate(by_experiment.values())
    ]


def _plans_of_group(group: list[Format1Record]) -> list[StoredPlan]:
    """Return the plans of cells that agree in data, setting and budget, and so shared a table."""
    by_design = defaultdict(list)
    for record in group:
        if not record.is_selection_seed:
            by_design[record.job.cell.design()].append(record)
    plans = []
    for records in by_design.values():
        plans += _plans_of_row(records, group)
    return plans


def plans_of(records: Iterable[Record | None], stored: Iterable[Plan]) -> list[StoredPlan]:
    """Return a plan for each row of each experiment that the records in format 1 tell of, but for `stored` ones."""
    in_format_1 = [record for record in records if isinstance(record, Format1Record)]
    planned = _already_planned(stored)
    groups = defaultdict(list)
    for record in sorted(in_format_1, key=lambda record: record.planned_at):
        if (record.job.cell.digest(), record.job.steps) not in planned:
            groups[record.job.cell.data, record.plan.setting, record.plan.budget].append(record)
    plans = []
    for group in groups.values():
        plans += _plans_of_group(group)
    return plans
