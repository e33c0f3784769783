"""An experiment's figures. Matplotlib is slow to import, so only `draw` does."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAMES = (
    "claims",
    "figure1",
    "figure1_updates",
    "figure2",
    "figure2_updates",
    "figure3",
    "figure3_updates",
    "variants",
    "losses",
    "sweep",
    "tuning",
    "parameters",
    "lambda",
    "truncation",
    "samples",
    "controls",
    "between",
    "framed",
    "doubtful",
    "crossing",
)
MAKER = "gan-ensemble-bench"
PNG_SECOND_CHUNK = 37  # where its type begins
MATPLOTLIB_PDF = b"%PDF-1.4\n%\xac\xdc \xab\xba\n"  # how its files begin

# By suffix. Without a date, the same results give the same bytes.
METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": MAKER},
    "pdf": {"Creator": MAKER, "CreationDate": None},
}


class Drawn(NamedTuple):
    caption: str
    files: dict[str, bytes]  # by suffix


Figures = dict[str, Drawn]  # by name


def is_ours(path: Path) -> bool:
    """Return whether a file is a figure as a report wrote it.

    The maker's name alone does not tell: a paper may cite it, and an editor keeps the metadata of what it changes.
    """
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    if path.suffix == ".png":
        return content.startswith(f"tEXtSoftware\0{MAKER}".encode(), PNG_SECOND_CHUNK)
    was_annotated = content.count(b"\nstartxref") > 1  # a viewer appends its changes
    return content.startswith(MATPLOTLIB_PDF) and f"/Creator ({MAKER})".encode() in content and not was_annotated


def _file(figure: "Figure", suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, metadata=METADATA[suffix])
    return content.getvalue()


def _figures(view: View, x_axis: str, suffixes: Sequence[str]) -> Figures:
    from . import crossing, curves, forest, framed, samples, strips, sweeps, tradeoffs

    sources = (
        curves.plots(view, x_axis),
        forest.plots(view),
        sweeps.plots(view),
        tradeoffs.plots(view),
        samples.plots(view),
        framed.plots(view),
        strips.plots(view),
        crossing.plots(view),
    )
    figures = {}
    for plots in sources:
        for plot in plots:
            figures[plot.name] = Drawn(plot.caption, {suffix: _file(plot.figure, suffix) for suffix in suffixes})
    return figures


def draw(views: Sequence[View], x_axis: str, suffixes: Sequence[str]) -> list[Figures]:
    """Return each experiment's figures, as files of these kinds."""
    import matplotlib

    from . import fonts, style

    settings = style.RC | {"font.family": fonts.families(views)}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        # `fonts.families` has already named the characters that no font has.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return [_figures(view, x_axis, suffixes) for view in views]
