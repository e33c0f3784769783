"""Tables for a paper. They need booktabs and no other package."""

import re
import unicodedata
from collections.abc import Sequence

from bench.system.console import log

from ..content.document import Opening, Section
from ..content.entries import Entry, Table
from ..text import one_line
from . import latex_layout
from .latex_layout import GAP, Layout

GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"  # the letters that TeX has a command for
MATH_COMMANDS = {
    "±": "pm",
    "↑": "uparrow",
    "↓": "downarrow",
    "×": "times",
    "≤": "leq",
    "≥": "geq",
    "†": "dagger",
    "‡": "ddagger",
    "≈": "approx",
    "‖": "Vert",
    "→": "rightarrow",
    "∞": "infty",
}
TEXT_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these two would be read as options of the line break before.
    "[": "{[}",
    "*": "{*}",
    "(": r"\allowbreak(",  # between a variant's name and its options
    "§": r"\S{}",
    "¶": r"\P{}",
    "–": "--",
}
BEYOND_PDFLATEX = re.compile(r"[^\x00-\u017f—‘’“”…]")


def _greek_command(letter: str) -> str:
    """Return "alpha" for α, and "Gamma" for Γ."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.lower() if letter.islower() else name.title()


ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {symbol: f"$\\{command}$" for symbol, command in MATH_COMMANDS.items()}
    | {letter: f"$\\{_greek_command(letter)}$" for letter in GREEK}
    | TEXT_ESCAPES
)


def _escaped(text: str) -> str:
    return unicodedata.normalize("NFC", one_line(text)).translate(ESCAPES)


def _number(text: str, stacks_spread: bool) -> str:
    """Return a number with true minus signs, and with its spread in small type beside or below it."""
    source = re.sub(r"(?<![\w-])-(?=\d)", "$-$", _escaped(text))
    mean, _, rest = source.partition(r" $\pm$ ")
    if not rest:
        return source
    if stacks_spread:
        return r"\begin{tabular}[t]{@{}r@{}}" + mean + r"\\[-2pt]\tiny$\pm$" + rest + r"\end{tabular}"
    spread, space, remark = rest.partition(" ")
    return mean + r"{\tiny$\pm$" + spread + "}" + space + remark


def _entry(entry: Entry, layout: Layout) -> str:
    source = _escaped(entry.text) if entry.value is None else _number(entry.text, layout.stacks_spreads)
    return r"\textbf{" + source + "}" if entry.bold else source


def _heading(heading: str, is_numeric: bool) -> str:
    lines = latex_layout.heading_lines(heading)
    if not is_numeric or len(lines) == 1:
        return _escaped(heading)
    return r"\shortstack[r]{" + r"\\".join(_escaped(line) for line in lines) + "}"


def _column_types(table: Table, layout: Layout) -> str:
    """Return the argument of a tabular, such as "lrr". TeX works out the room, since only it knows the line's width."""
    spare_room = rf"(\linewidth-{layout.least_width:.1f}pt)"
    types = []
    for index, is_numeric in enumerate(table.numeric):
        if index in layout.wraps:
            wrap = layout.wraps[index]
            types.append(r"p{\dimexpr" + f"{wrap.least:.1f}pt+{spare_room}*{wrap.thousandths}/1000" + r"\relax}")
        else:
            types.append("r" if is_numeric else "l")
    return "".join(types)


def _row(cells: Sequence[str], layout: Layout) -> str:
    aligned = [rf"\raggedright {cell}" if index in layout.wraps else cell for index, cell in enumerate(cells)]
    return " & ".join(aligned) + r" \tabularnewline"  # since \raggedright gives \\ another meaning


def _float(table: Table, caption: str, label: str, layout: Layout) -> list[str]:
    """Return the lines of one `table` or `table*`."""
    environment = "table*" if layout.spans_page else "table"
    type_size = r"\footnotesize" if layout.is_roomy else r"\scriptsize"
    padding = GAP if layout.is_roomy else GAP / 2  # on each side of a column
    header = [_heading(heading, is_numeric) for heading, is_numeric in zip(table.header, table.numeric, strict=True)]
    rows = []
    for row in table.rows:
        rows.append(_row([_entry(entry, layout) for entry in row], layout))
    return [
        r"\begin{" + environment + "}",
        r"\caption{" + _escaped(caption) + r"}\label{" + label + "}",
        r"\smallskip\centering" + type_size + r"\setlength{\tabcolsep}{" + f"{padding}pt" + "}",
        r"\begin{tabular}{@{}" + _column_types(table, layout) + "@{}}",
        r"\toprule",
        _row(header, layout),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{" + environment + "}",
        "",
    ]


def _floats(table: Table, caption: str, name: str, prefer_one_column: bool = False) -> list[str]:
    """Return the lines of as many floats as the table needs, with labels made from its name."""
    label = "tab:" + re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    lines = []
    for number, part in enumerate(latex_layout.parts(table), start=1):
        layout = latex_layout.fit(part, prefer_one_column)
        if number == 1:
            lines += _float(part, caption, label, layout)
        else:
            lines += _float(part, "Continued.", f"{label}-{number}", layout)
    return lines


def _source(lines: Sequence[str]) -> str:
    """Return the lines as a file to `\\input`, and warn of characters that pdfLaTeX cannot set."""
    source = "\n".join([r"% Needs \usepackage{booktabs}.", *lines])
    characters = "".join(dict.fromkeys(BEYOND_PDFLATEX.findall(source)))
    if characters:
        log(f"pdfLaTeX cannot set '{characters[:12]}'. Use XeLaTeX with a font that has them, or rename them.")
    return source


def table(content: Table, name: str) -> str:
    """Return one table, with its note as the caption."""
    return _source(_floats(content, content.note, name, prefer_one_column=True))


def _section(section: Section, number: int) -> list[str]:
    """Return an experiment's tables. The first one's caption also gives the conditions and the notes."""
    lines = []
    for index, content in enumerate([*section.main, *section.details]):
        sentences = [f"{section.title}: {content.title.lower()}.", content.note]
        if index == 0:
            sentences += [*section.protocol, *section.notes]
        lines += _floats(content, " ".join(sentences), f"{number} {content.title}")
    return lines


def report(opening: Opening, sections: Sequence[Section]) -> str:
    """Return the findings and every table, and last the hashes as comments."""
    lines = []
    for title, sentences in opening.findings.items():
        lines.append(r"\noindent\textbf{" + _escaped(title) + ".} " + _escaped(" ".join(sentences)) + r"\par")
    lines.append("")
    lines += _floats(opening.table, f"Findings. {opening.table.note}", "findings", prefer_one_column=True)
    for number, section in enumerate(sections, start=1):
        if number > 1:
            lines.append(r"\clearpage")
        lines += _section(section, number)
    for section in sections:
        lines.append("% " + _escaped(f"{section.title}. {' '.join(section.provenance)}"))
    return _source([*lines, ""])
