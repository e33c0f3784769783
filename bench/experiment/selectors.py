"""Which rows a side of a claim names."""

from collections.abc import Iterable, Sequence

from bench.spec import Row
from bench.spec.claims import BEST, Selector


def rows_named(selector: Selector, rows: Iterable[Row]) -> list[Row]:
    """Return the rows that fit best. `wgan` is the plain row if there is one, and otherwise every `wgan(…)`."""
    fitting = [row for row in rows if row.variant == selector.variant and selector.selects(row.variant, row.options)]
    if is_choice(selector, fitting):
        tuned = [row for row in fitting if _tunes_best(selector, row)]
        if not tuned:
            return fitting
        fitting = tuned
    exact = [row for row in fitting if Selector.parse(row.label).options.keys() <= selector.options.keys()]
    return exact or fitting


def is_choice(selector: Selector, rows: Sequence[Row]) -> bool:
    """Return whether the side says `key=best` of rows that list the key's values, so that one must be chosen."""
    return not all(_tunes_best(selector, row) for row in rows)


def _tunes_best(selector: Selector, row: Row) -> bool:
    """Return whether the row itself tunes each option of which the side says `best`."""
    return all(row.options.get(option) == BEST for option in selector.best)
