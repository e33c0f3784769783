"""Users' names, made fit for one line of any output."""

import re
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size

# Control characters, line and paragraph separators, and changes of the writing direction.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def without_controls(text: str) -> str:
    """Return the text with a space for each character that a terminal would obey."""
    return CONTROLS.sub(" ", text)


def one_line(text: str) -> str:
    """Return the text without control characters, and with single spaces between its words."""
    return " ".join(without_controls(text).split())


def cut(text: str, width: int) -> str:
    """Return the text in at most `width` columns. It loses its middle, since names tend to differ at their ends."""
    text = one_line(text)
    if cell_len(text) <= width:
        return text
    end_width = (width - 1) // 2
    start = set_cell_size(text, width - 1 - end_width)
    end = set_cell_size(text[::-1], end_width)[::-1]
    return f"{start}…{end}"


def joined(separator: str, parts: Iterable[str]) -> str:
    """Return the parts that are not empty, with the separator between them."""
    return separator.join(part for part in parts if part)
