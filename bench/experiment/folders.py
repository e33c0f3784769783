"""The way into this room: the experiments that a matrix's folder holds, and adding a plan to them."""

from pathlib import Path

from bench.spec import Plan
from bench.store import MatrixFolder

from .declaring import Declarer
from .experiments import Experiment, grouped_into_experiments
from .migration import migrate


def _latest_first(folder: MatrixFolder) -> list[Plan]:
    migrate(folder)
    return [stored.plan for stored in reversed(folder.plans)]


def experiments(folder: MatrixFolder, root: Path | None = None, even_empty: bool = False) -> list[Experiment]:
    """Return the folder's experiments, the current one first. Each is named by its path from `root`.

    An earlier one in which no cell ended has been given up, and is left out unless `even_empty`.
    """
    path = folder.path.absolute()
    above = (root or folder.path).absolute()
    name = path.relative_to(above).as_posix() if above in path.parents else path.resolve().name

    found: list[Experiment] = []
    for plans in grouped_into_experiments(_latest_first(folder)):
        experiment = Experiment(folder, name, plans)
        if even_empty or not found or any(row.finished or row.diverged for row in experiment.models):
            found.append(experiment)
    return found


def with_declarations(plan: Plan, folder: MatrixFolder) -> Plan:
    """Return the plan with a declaration for each of its claims, given what the folder holds now."""
    return Declarer(folder, plan, _latest_first(folder)).declared_plan()


def reinstated(experiment: Experiment) -> Plan | None:
    """Return the latest plan with new copies of any declarations that another runner replaced while it ran.

    They have been judged after all, so they must stay. Returns None if none was replaced.
    """
    declarations = experiment.plan.declarations or ()
    if not any(map(experiment.is_replaced, declarations)):
        return None
    offset = max(declaration.number for declaration in experiment.plan_of_declaration)
    copies = [
        each.replace(number=each.number + offset) if experiment.is_replaced(each) else each for each in declarations
    ]
    return experiment.plan.replace(declarations=tuple(copies))


def experiment_of(plan: Plan, folder: MatrixFolder, command: str) -> Experiment:
    """Make a declared plan the folder's current one, whatever another runner has asked for since. Nothing is stored."""
    migrate(folder)
    folder.make_current(plan, command)
    return Experiment(folder, folder.path.resolve().name, grouped_into_experiments(_latest_first(folder))[0])
