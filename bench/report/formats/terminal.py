"""One screen: the findings, a compact table and the verdicts.

All text reaches rich as `Text`, since it would read a plain string as markup.
"""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from bench.experiment.rows import RowResults
from bench.experiment.verdicts import Finding

from ..content import calibration, claims, classes, conditions, notes, symbols, tables
from ..content.calibration import RealRow
from ..content.entries import Column, Entry, filled, several
from ..content.sentences import sentences
from ..text import cut, joined, one_line
from ..view import BETWEEN, View, point_text, value_text

WIDTH = 80
HEIGHT = 42  # which leaves three of 45 lines for the page's path

# The most lines that each part of the screen takes. The table and the verdicts share the rest.
TITLE_LINES = 2
FINDING_LINES = 12
NOTE_LINES = 7
LEAST_NOTE_LINES = 4  # if that lets every row and verdict be shown

# The most columns that each kind of text takes.
NAME_WIDTH = 34
ROOMY_NAME_WIDTH = 34  # that a further judge's column must leave, for the names and one more metric
LEAST_NAME_WIDTH = 8
KEY_WIDTH = 16
SCORE_WIDTH = 28
NOTE_WIDTH = 200

GAP = 2  # between the table's columns
VERDICT_INDENT = 11  # which leaves room for "undecided"

Block = list[str]  # lines that are shown or left out together


def _rendered(renderable: RenderableType, width: int) -> Block:
    """Return rich's lines, as plain text."""
    lines = Console(width=width).render_lines(renderable, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def _wrapped(text: str, margin: str = "", indent: int = 0) -> Block:
    """Return the text in lines that fit the screen, with `margin` in the first one's indent."""
    first, *others = _rendered(Text(one_line(text)), WIDTH - indent)
    return [margin.ljust(indent) + first] + [" " * indent + line for line in others]


def _within(blocks: Sequence[Block], height: int, noun: str, total: int | None = None) -> Block:
    """Return as many whole blocks as fit in so many lines, and then a line that counts the rest.

    `total` is their number, if only the first screenful is given.
    """
    all_fit = sum(len(block) for block in blocks) <= height
    lines: Block = []
    for shown, block in enumerate(blocks):
        if not all_fit and len(lines) + len(block) >= height:
            return [*lines, f"… and {several((total or len(blocks)) - shown, 'more ' + noun.removesuffix('s'))}"]
        lines += block
    return lines


def _texts(column: Column, most_width: int) -> list[str]:
    """Return the column's heading and entries, cut to that width. Rich would cut their ends, where names differ."""
    heading, entries = column
    return [cut(heading, most_width)] + [cut(entry.text, most_width) for entry in entries]


def _width(texts: Sequence[str]) -> int:
    return max(cell_len(text) for text in texts)


def _free_width(columns: Sequence[Sequence[str]]) -> int:
    """Return how wide one more column could be."""
    return WIDTH - sum(_width(texts) + GAP for texts in columns)


def _setting_columns(settings_of_rows: Sequence[dict]) -> list[Column]:
    """Return the rows' swept or tuned values as one column, or no column if there are none."""
    short_keys = []
    entries = []
    for settings in settings_of_rows:
        short_keys += [key.rpartition(".")[2] for key in settings]
        entries.append(Entry(", ".join(value_text(key, value) for key, value in settings.items())))
    heading = ", ".join(dict.fromkeys(short_keys))
    return filled([(heading, entries)])


def _score_columns(view: View, name: str, rows: Sequence[RowResults], reals: Sequence[RealRow]) -> list[Column]:
    columns = []
    for measure in view.measures(name):
        entries = tables.scores(view, measure, rows) + [real.entry(measure) for real in reals]
        columns.append((measure.heading, entries))
    return columns


def _other_metrics(view: View) -> list[str]:
    """Return the metrics to show after the headline: those of the claims, then those of the main table.

    `between` is never among them: it stands beside the headline, or else says too little for the screen.
    """
    names = [claim.metric for claim in view.experiment.claims]
    names += [metric.name for metric in view.plan.metrics if metric.table == "results"]
    return [name for name in dict.fromkeys(names) if name not in (view.headline, BETWEEN)]


def _fitting_columns(view: View, rows: Sequence[RowResults], reals: Sequence[RealRow]) -> list[list[str]]:
    """Return the texts of the table's columns, which are taken in order of importance as far as they fit."""
    names = [Entry(symbols.of_row(view.name(row), view, row)) for row in rows] + [Entry(real.name) for real in reals]
    seeds = [Entry(tables.seeds(row).text.removesuffix(" seeds")) for row in rows] + [Entry("") for _ in reals]
    no_settings: list[dict] = [{} for _ in reals]
    keys = [*_setting_columns([row.point for row in rows] + no_settings), ("n", seeds)]

    shown = [_texts(column, KEY_WIDTH) for column in keys]
    optional = []
    for name in view.opening_metrics:
        columns = _score_columns(view, name, rows, reals)
        for place, (measure, column) in enumerate(zip(view.measures(name), columns, strict=True)):
            texts = _texts(column, SCORE_WIDTH)
            # A long name is cut before a column that decides the verdicts is left out.
            decides = measure.extractor not in view.failed and _free_width([*shown, texts]) >= ROOMY_NAME_WIDTH
            if place == 0 or decides:
                shown.append(texts)
            else:
                optional.append(column)
    shown.insert(0, _texts(("model", names), max(LEAST_NAME_WIDTH, min(NAME_WIDTH, _free_width(shown)))))

    tuned_values = [row.candidate.values if conditions.has_settings(row) else {} for row in rows]
    optional += _setting_columns(tuned_values + no_settings)
    for name in _other_metrics(view):
        optional += _score_columns(view, name, rows, reals)
    for column in filled(optional):
        texts = _texts(column, SCORE_WIDTH)
        if _width(texts) <= _free_width(shown):
            shown.append(texts)
    return shown


def _table(view: View, rows: Sequence[RowResults], reals: Sequence[RealRow]) -> Block:
    """Return the header, and a line for each model and then for each reference."""
    header, *body = zip(*_fitting_columns(view, rows, reals), strict=True)
    table = Table(box=None, padding=(0, GAP // 2), pad_edge=False)
    for index, heading in enumerate(header):
        table.add_column(Text(heading), justify="right" if index else "left", no_wrap=True)
    for texts in body:
        table.add_row(*map(Text, texts))
    return _rendered(table, WIDTH)


def _evidence(finding: Finding, is_brief: bool) -> str:
    """Return the estimate of each extractor that votes. Unless it is brief, add intervals, seeds and prospects."""
    parts = []
    for comparison in finding.votes:
        estimate = claims.estimate(finding, comparison._replace(interval=None) if is_brief else comparison)
        parts.append(f"{comparison.extractor} {estimate}" if len(finding.votes) > 1 else estimate)
    if is_brief:
        return joined("; ", [*parts, finding.remark])
    if finding.comparisons:
        parts.append(f"n={claims.seeds(finding)}")
    parts.append(claims.prospect(finding))
    return joined("; ", parts)


def _verdict(view: View, finding: Finding, is_brief: bool) -> Block:
    """Return a verdict on one line if it fits, or else with its numbers below."""
    # Only the verdict's first word fits the margin, so "depends on the extractor" runs on into the statement.
    first_word, _, other_words = finding.verdict.partition(" ")
    if not finding.can_be_decided:
        first_word = claims.NO_VERDICT
    statement = joined(": ", [other_words, claims.statement(view, finding)])
    if finding.point:
        statement += f" at {point_text(finding.point)}"
    statement = symbols.of_finding(statement, finding)
    evidence = joined("; ", [_evidence(finding, is_brief), *claims.circumstances(view, finding)])
    lines = _wrapped(f"{statement}: {evidence}", first_word, VERDICT_INDENT)
    if len(lines) == 1:
        return lines
    return _wrapped(statement, first_word, VERDICT_INDENT) + _wrapped(evidence, indent=VERDICT_INDENT + 2)


def _height(blocks: Sequence[Block]) -> int:
    return sum(len(block) for block in blocks)


def _as_full_as_fits(full: Sequence[Block], brief: Sequence[Block], height: int) -> list[Block]:
    """Return each verdict in full as far as there is room, and the others in brief. If even they overflow, in full."""
    spare = height - _height(brief)
    if spare < 0:
        return list(full)
    blocks = []
    for long, short in zip(full, brief, strict=True):
        extra = len(long) - len(short)
        if extra <= spare:
            spare -= extra
            blocks.append(long)
        else:
            blocks.append(short)
    return blocks


def _title_and_findings(view: View, room: int) -> Block:
    """Return the top of the screen. It says less of the verdicts if it then fits the room that their list leaves."""
    extractors = " and ".join(view.experiment.extractors)
    conditions_text = joined(", ", [view.data.name, view.experiment.budget or "", f"{extractors} features"])
    title = _wrapped(f"{view.title}: {conditions_text}")[:TITLE_LINES]
    most_lines = min(FINDING_LINES, room - len(title))
    for most_claims, counts_the_rest in ((2, True), (2, False), (1, False)):
        findings = [_wrapped(sentence) for sentence in sentences(view, most_claims, counts_the_rest)]
        if _height(findings) <= most_lines:
            return title + _within(findings, most_lines, "findings")
    findings = [_wrapped(sentence) for sentence in sentences(view, 1)]
    return title + _within(findings, FINDING_LINES, "findings")


def _notes(view: View) -> list[Block]:
    texts = [claims.method(view)] if view.judged else []
    texts += notes.failures(view)
    texts += conditions.equality_notes(view, with_amounts=False)
    texts += notes.cautions(view)
    texts.append(claims.not_run(view))
    return [_wrapped(cut(sentence, NOTE_WIDTH)) for sentence in texts if sentence]


def _legend(view: View) -> Block:
    """Return the lines below the table, which explain `between` and the symbols."""
    lines = _wrapped(classes.SHORT_DEFINITION) if BETWEEN in view.opening_metrics else []
    legend = symbols.legend([view])
    return lines + _wrapped(legend) if legend else lines


def screen(view: View) -> str:
    """Return an experiment's findings in at most HEIGHT lines of WIDTH columns."""
    models = view.experiment.models
    reals = calibration.references(view, view.plan.rows[0]) if len(view.data_rows) == 1 else []
    header, *lines = _table(view, models[:HEIGHT], reals)
    rows = lines[: len(lines) - len(reals)]
    below_rows = lines[len(rows) :] + _legend(view)
    decided_first = sorted(view.standing, key=lambda finding: finding.verdict not in claims.DECIDED)
    full = [_verdict(view, finding, is_brief=False) for finding in decided_first[:HEIGHT]]
    brief = [_verdict(view, finding, is_brief=True) for finding in decided_first[:HEIGHT]]

    # The header and the three blank lines between the parts take four lines.
    free_height = HEIGHT - len(below_rows) - 4
    # The top and the notes give way, if every row and verdict can then be shown.
    spare_height = free_height - len(rows) - _height(brief)
    note_blocks = _notes(view)
    least_note_height = min(LEAST_NOTE_LINES, _height(note_blocks))
    top = _title_and_findings(view, spare_height - least_note_height)
    spare_height -= len(top)
    note_height = spare_height if least_note_height <= spare_height < NOTE_LINES else NOTE_LINES
    bottom = _within(note_blocks, note_height, "notes")
    free_height -= len(top) + len(bottom)

    verdicts = _as_full_as_fits(full, brief, free_height - len(rows))
    # The rows get half of the rest, and more if the verdicts leave it.
    table_height = max(free_height // 2, free_height - _height(verdicts))
    row_lines = _within([[row] for row in rows], table_height, "rows", total=len(models))
    verdict_lines = _within(verdicts, free_height - len(row_lines), "verdicts", total=len(view.standing))

    parts = [top, [header, *row_lines, *below_rows], verdict_lines, bottom]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"
