"""How a table is made to fit a column or a page of a paper. Widths are in points.

tabulate's LaTeX formats can neither wrap nor split a table. Even in small type, most of a report's would overflow.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..content.entries import Entry, Table, has_numbers
from ..text import one_line

# The narrowest in common use, of one column and of a two-column page.
COLUMN_WIDTH = 228
PAGE_WIDTH = 465
GAP = 5  # between a table's columns
DIGIT_WIDTH = 3.99  # of Computer Modern in \scriptsize
FOOTNOTESIZE = 1.07  # times as wide as \scriptsize
TINY = 0.88  # the same of \tiny
BOLD = 1.15
MOST_WORD_WIDTH = 130
MOST_ROWS = 36  # in one float


class Width(NamedTuple):
    """How wide a column is."""

    least: float  # with its text wrapped
    natural: float  # with each entry on one line


class Wrap(NamedTuple):
    """The width of a column whose text wraps: its least, and a share of the room that the table leaves."""

    least: float
    thousandths: int


class Layout(NamedTuple):
    spans_page: bool  # and not just one of its two columns
    is_roomy: bool  # enough for larger type and wider gaps
    stacks_spreads: bool  # each below its mean
    least_width: float  # of the whole table
    wraps: dict[int, Wrap]  # by the column's index


def heading_lines(heading: str) -> list[str]:
    """Return the lines of a heading above numbers: one for each word. An arrow stays with its word."""
    return re.split(r" (?![↑↓])", one_line(heading))


def _text_width(text: str) -> float:
    """Return an estimate that errs on the wide side, since TeX is not here to ask."""
    narrow = sum(text.count(character) for character in " .,il")
    wide = sum(text.count(character) for character in "±×+-=mw")
    capitals = sum(character.isupper() for character in text)
    return DIGIT_WIDTH * (len(text) - 0.35 * narrow + 0.6 * wide + 0.5 * capitals)


def _number_width(entry: Entry, stacks_spreads: bool) -> float:
    mean, has_spread, rest = entry.text.partition(" ± ")
    mean_width = _text_width(mean)
    rest_width = _text_width(f"±{rest}") if has_spread else 0
    if stacks_spreads:
        width = max(mean_width, TINY * rest_width)
    elif " " in rest:  # a remark follows the spread, in the mean's type
        width = mean_width + rest_width
    else:
        width = mean_width + TINY * rest_width
    return BOLD * width if entry.bold else width


def _column_width(heading: str, entries: Sequence[Entry], stacks_spreads: bool) -> Width:
    if has_numbers(entries):
        widths = [_text_width(line) for line in heading_lines(heading)]
        widths += [_number_width(entry, stacks_spreads) for entry in entries]
        return Width(max(widths), max(widths))
    texts = [heading] + [entry.text for entry in entries]
    words = re.split(r" |(?=\()", " ".join(texts))  # a line may also break before a variant's options
    widest_word = max(_text_width(word) for word in words)
    return Width(min(widest_word, MOST_WORD_WIDTH), max(_text_width(text) for text in texts))


def _column_widths(table: Table, stacks_spreads: bool) -> list[Width]:
    return [_column_width(heading, table.column(index), stacks_spreads) for index, heading in enumerate(table.header)]


def _least_width(widths: Sequence[Width]) -> float:
    """Return the least width of a table that has these columns."""
    return sum(width.least + GAP for width in widths) - GAP


def _column_groups(table: Table) -> list[list[int]]:
    """Return the indices of the columns in groups that each fit a page. Every group starts with the key columns."""
    widths = _column_widths(table, stacks_spreads=True)
    keys = list(range(table.keys))
    groups = [keys.copy()]
    for index in range(table.keys, len(table.header)):
        widths_with_it = [widths[column] for column in (*groups[-1], index)]
        if groups[-1] != keys and _least_width(widths_with_it) > PAGE_WIDTH:
            groups.append(keys.copy())
        groups[-1].append(index)
    return groups


def parts(table: Table) -> Iterator[Table]:
    """Yield the table in parts that each fit a page, and that each say which row is which."""
    for columns in _column_groups(table):
        header = [table.header[column] for column in columns]
        for start in range(0, len(table.rows), MOST_ROWS):
            rows = []
            for row in table.rows[start : start + MOST_ROWS]:
                rows.append([row[column] for column in columns])
            yield table._replace(header=header, rows=rows)


def fit(table: Table, prefer_one_column: bool) -> Layout:
    """Return the layout of one part. To fit, it takes smaller type, then wraps text, and then stacks its spreads."""
    stacked_widths = _column_widths(table, stacks_spreads=True)
    spans_page = not prefer_one_column or _least_width(stacked_widths) > COLUMN_WIDTH
    room = PAGE_WIDTH if spans_page else COLUMN_WIDTH

    widths = _column_widths(table, stacks_spreads=False)
    stacks_spreads = _least_width(widths) > room
    if stacks_spreads:
        widths = stacked_widths

    least_width = _least_width(widths)
    saved_by_wrapping = sum(width.natural - width.least for width in widths)
    natural_width = least_width + saved_by_wrapping
    wraps = {}
    for index, width in enumerate(widths):
        if natural_width > room and width.natural > width.least:
            wraps[index] = Wrap(width.least, int(1000 * (width.natural - width.least) / saved_by_wrapping))
    is_roomy = FOOTNOTESIZE * natural_width + GAP * len(widths) <= room
    return Layout(spans_page, is_roomy, stacks_spreads, least_width, wraps)
