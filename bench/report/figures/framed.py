"""Unpicked samples of two models side by side, with those between the classes framed."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from bench.experiment.rows import RowResults

from ..content import classes
from ..content.entries import metric_entry
from ..text import cut, joined
from ..view import BETWEEN, View
from . import gallery, style
from .gallery import Grid
from .style import Plot

# In inches. The figure is two columns wide.
MARGIN = 0.1
GRID_WIDTH = style.COLUMN - 2 * MARGIN
TITLE_HEIGHT = 0.25


def _two_rows(view: View) -> list[RowResults]:
    """Return the rows of the first claim on `between`, the one that it expects more of first, or else the first two."""
    rows = [row for row in view.drawn if row.pictured("framed")]
    for finding in view.standing:
        if finding.claim.metric == BETWEEN and finding.left in rows and finding.right in rows:
            return [finding.right, finding.left]
    return rows[:2]


def _grid(view: View, row: RowResults) -> Grid | None:
    """Return the framed samples of the row's lowest seed. Their title gives that seed's share of all its samples."""
    result = row.pictured("framed")
    assert result
    share = metric_entry(BETWEEN, row.on_seeds([result.seed]).values(BETWEEN))
    title = f"{cut(view.name(row), 28)}: {share.text} between the classes"
    return gallery.read_grid(title, result.picture("framed"), row.data.facts.shape[-1])


def _figure(grids: list[Grid]) -> Figure:
    grid_height = GRID_WIDTH * grids[0].down / grids[0].across
    figure = Figure((style.COLUMN * len(grids), MARGIN + grid_height + TITLE_HEIGHT))
    for place, grid in enumerate(grids):
        axes = style.place(figure, place * style.COLUMN + MARGIN, MARGIN, GRID_WIDTH, grid_height)
        axes.imshow(gallery.framed(grid), interpolation="none")
        axes.set_axis_off()
        axes.set_title(grid.title, size=8)
    return figure


def plots(view: View) -> Iterator[Plot]:
    """Yield the figure, if any row has such a picture."""
    if not view.has_metric(BETWEEN):
        return
    read = [_grid(view, row) for row in _two_rows(view)]
    grids = [grid for grid in read if grid]
    if grids:
        caption = (
            "Random samples from each model's lowest finished seed. Those framed in red lie between the classes: "
            "the classifier is less sure of their class than it is for 98% of held-out real images."
        )
        yield Plot("framed", joined(" ", [caption, classes.caution(view)]), _figure(grids))
