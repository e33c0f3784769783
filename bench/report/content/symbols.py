"""A symbol for each remark on a row, where there is no room for words."""

from collections.abc import Iterable, Sequence

from bench.experiment.rows import RowResults
from bench.experiment.verdicts import Finding

from ..text import joined
from ..view import View

BAD_END = "a seed diverged or failed"
TOO_LARGE = "over the parameter budget"
SYMBOLS = {
    "still improving": "†",
    "got worse": "!",
    "copying": "=",
    "collapsed": "‡",
    "never improved": "§",
    "no better than noise": "≈",
    "stalled": "‖",
    BAD_END: "¶",
    TOO_LARGE: "+",
}


def wording(remark: str) -> str:
    """Return a remark as a reader sees it. A mark's own name may leave open what stalls, or what is copied."""
    return {"stalled": "stalled critic", "copying": "copies training images"}.get(remark, remark)


def predicate(mark: str) -> str:
    """Return a health mark as it follows a model's name."""
    return {"stalled": "had a stalled critic", "copying": "copied training images"}.get(mark, mark)


def _remarks(view: View, row: RowResults) -> list[str]:
    remarks: list[str] = list(view.marks[row])
    if row.diverged or any(result.cause for result in row.results):
        remarks.append(BAD_END)
    if row.is_over_budget:
        remarks.append(TOO_LARGE)
    return remarks


def _with_symbols(text: str, remarks: Iterable[str]) -> str:
    symbols = "".join(SYMBOLS[remark] for remark in dict.fromkeys(remarks))
    return joined(" ", [text, symbols])


def of_row(text: str, view: View, row: RowResults) -> str:
    """Return the text, followed by the symbols of the row's remarks."""
    return _with_symbols(text, _remarks(view, row))


def of_finding(text: str, finding: Finding) -> str:
    """Return the text, followed by the symbols of the health marks on the finding's two rows."""
    return _with_symbols(text, [mark for _, mark in finding.marks])


def key(remarks: Iterable[str]) -> str:
    """Return the sentence that explains the symbols of these remarks, or "" if there are none."""
    used = set(remarks)
    explanations = [f"{symbol} {wording(remark)}" for remark, symbol in SYMBOLS.items() if remark in used]
    return "; ".join(explanations) + "." if explanations else ""


def legend(views: Sequence[View]) -> str:
    """Return the sentence that explains every symbol on these experiments' rows."""
    remarks = []
    for view in views:
        for row in view.experiment.models:
            remarks += _remarks(view, row)
    return key(remarks)
