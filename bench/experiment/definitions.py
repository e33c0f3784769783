"""The rows that an experiment's plans have asked for. Editing a variant gives its row a new definition."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.spec import Plan, Row
from bench.spec.plan import point_key


@dataclass(eq=False)
class Definition:
    """One way to train a row at one point of a sweep, with every plan that asked for just that."""

    identity: str
    point: str
    is_in_force: bool  # no later plan has given its label to another definition, and no other code trained it
    requests: list[tuple[Plan, Row]] = field(default_factory=list)  # the latest first

    @property
    def plan(self) -> Plan:
        return self.requests[0][0]

    @property
    def row(self) -> Row:
        """The row as it was last asked for. One that was renamed keeps its seeds, under its latest name."""
        return self.requests[0][1]


def place_in_table(row: Row) -> tuple:
    """Return what rows are sorted by within one point of a sweep. The order in which they were typed is no part."""
    options = row.options
    lam = options.get("lam")
    if not isinstance(lam, int | float):
        lam = 0
    return row.order, row.variant, str(options.get("reading")), lam, row.label


def definitions_of(plans: Sequence[Plan]) -> dict[tuple[str, str], Definition]:
    """Return each definition by its identity and point. The plans come latest first."""
    definitions: dict[tuple[str, str], Definition] = {}
    labels_taken = set()
    outdated = set(plans[0].outdated)
    for plan in plans:
        for row in plan.rows:
            identity = plan.identity(row)
            point = point_key(row.point)
            if (identity, point) not in definitions:
                is_replaced = (row.label, point) in labels_taken
                is_outdated = bool(outdated) and any(each.cell.digest() in outdated for each in row.candidates)
                definitions[identity, point] = Definition(identity, point, not is_replaced and not is_outdated)
                labels_taken.add((row.label, point))
            definitions[identity, point].requests.append((plan, row))
    return definitions
