"""The report as one HTML file that needs nothing else."""

import base64
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from .. import charts
from ..content import document, live, sentences
from ..content.document import Opening, Section
from ..content.entries import Table
from ..figures import Figures, gallery
from ..figures.gallery import Gallery
from ..view import View

RELOAD_SECONDS = 5  # of a page that is unfinished


class Chapter(NamedTuple):
    """All that the page shows of one experiment."""

    findings: list[str]  # the main claim first
    main_notes: list[str]
    main_samples: Gallery  # of the rows that the main claim is about
    section: Section
    figures: Figures
    galleries: list[Gallery]


def chapter(view: View, figures: Figures) -> Chapter:
    """Return one experiment's chapter."""
    main = sentences.main_finding(view)
    sides = (main.left, main.right) if main else ()
    compared = [row for row in sides if row and not row.truncation]  # no picture is kept of truncated samples
    return Chapter(
        findings=sentences.sentences_in_full(view),
        main_notes=sentences.main_notes(view),
        main_samples=gallery.beside_real(view, compared),
        section=document.section(view),
        figures=figures,
        galleries=gallery.galleries(view),
    )


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


@cache
def _environment() -> Environment:
    loader = PackageLoader("bench.report.formats", "")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["data_url"] = _data_url
    return environment


def _render(template: str, **content: object) -> str:
    return _environment().get_template(template).render(content)


def table(content: Table) -> str:
    """Return a page that has just this table."""
    return _render("page.html", only_table=content)


def report(opening: Opening, chapters: Sequence[Chapter], stamp: str = "") -> str:
    """Return the whole report. The stamp goes into its head, and tells a later run whether it is up to date."""
    return _render("page.html", opening=opening, chapters=chapters, stamp=stamp)


def unfinished(
    title: str, content: live.Content | None, command: str, on_slurm: bool, fresh_seconds: float | None
) -> str:
    """Return the page of a run that has not ended.

    It says that the run goes on only for `fresh_seconds`, by which time a living run has replaced it. Without them,
    it says that the run has stopped.
    """
    now = datetime.now().astimezone()
    return _render(
        "unfinished.html",
        title=title,
        content=content,
        command=command,
        on_slurm=on_slurm,
        written=now.strftime("%Y-%m-%d %H:%M:%S %Z"),
        fresh_until=None if fresh_seconds is None else round(now.timestamp() + fresh_seconds),
        reload_seconds=RELOAD_SECONDS,
        area=charts,
    )
