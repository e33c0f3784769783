"""Users' text stays text, and what must fit does."""

import csv
import io
import re
import shutil
import subprocess

import pytest
from rich.cells import cell_len

from bench.report import publish
from bench.spec import Metric
from tests.report import made, studies
from tests.report.reading import rendered, tables

ODD = "=a|b <i>c</i> 5% $x^$ _d_ & #1 \\e {f} *g* [h](i) `j`"


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """The text as a folder's, a data set's, a class's, a variant's and a metric's name, and as a short one."""
    home = tmp_path_factory.mktemp("odd") / ODD.replace("/", "")
    rows = [made.row(ODD, facts={"follows_classes": True}), made.row("wgan", name=f"1. {ODD}")]
    metrics = (*made.METRICS, Metric(name="mine", title=ODD, better=1, curve=True))
    plan = made.plan(rows, data=[made.corpus(ODD, (ODD, "b"))], claims=[f"wgan beats {ODD} on mine"], metrics=metrics)
    plan = plan.replace(looks=(2, 3))
    made.ask(home, plan, f"bench run '{ODD}'\n<i>")
    made.picture(made.finish(home, plan, ODD, [1, 2, 3], mine=[1, 1.1, 1.2])[0].picture("samples", 10, ".png"), 2)
    made.finish(home, plan, "wgan", [1, 2], mine=[9, 9.1])
    made.fail(home, plan, "wgan", 2, cause=ODD)
    return home


def test_text_stays_text_in_markdown_html_and_figures(odd):
    markdown, page = rendered(publish.report(odd, "md")), publish.report(odd, "html")
    for each, heading in ((markdown, "variant"), (page, "model")):
        results = tables(each)[1]
        assert results[1][heading] == ODD
        assert results[1][f"{ODD} ↑"] == "1.10 ± 0.10"
        assert not re.search("<i>|<em>|<a ", each)
    assert "<li>1. =a|b" in markdown  # the finding, which is no numbered list
    assert page.count('src="data:image/png') == 5  # drawing `$x^$` as mathematics would have raised
    assert "http" not in re.sub(r"base64,[^\"]*", "", page)


def test_text_stays_text_in_a_spreadsheet(odd):
    assert f"'{ODD}" in {row["variant"] for row in csv.DictReader(io.StringIO(publish.report(odd, "csv")))}
    header, _, row = csv.reader(io.StringIO(publish.report(odd, "csv", columns=["mine"])))
    assert (header[1], row[0]) == (f"'{ODD} ↑", f"'{ODD}")


def typeset(source, folder):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}"
    (folder / "t.tex").write_text(f"{preamble}\\begin{{document}}{source}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=folder, check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "t.pdf", "-"], cwd=folder, capture_output=True, text=True).stdout
    return text, (folder / "t.log").read_text("latin-1")


def test_text_stays_text_in_latex(odd, tmp_path):
    source = publish.report(odd, "latex")
    assert r"=a\textbar{}b \textless{}i\textgreater{}c" in source
    assert "=a|b <i>c</i> 5%" in typeset(source, tmp_path)[0]


def test_four_columns_fit_one_column_of_a_paper(tmp_path):
    choices = [["fd", "precision", "recall", "mse"], ["fd", "generator_params", "flops"], ["fd"]]
    quick = studies.digits(tmp_path / "quick")
    sources = [publish.report(quick, "latex", columns=columns) for columns in choices]
    assert all(r"\begin{table}" in source and r"\label{tab:quick-fd" in source for source in sources)
    text, log = typeset("".join(sources) + publish.report(studies.shapes(tmp_path / "toy"), "latex"), tmp_path)
    assert "Results on digits after 1,500" in " ".join(text.split())
    assert "Overfull" not in log


def test_latex_names_what_it_cannot_set(tmp_path, capsys):
    made.ask(tmp_path / "m", made.plan([made.row("wgan", name="猫 α é")]))
    assert r"猫 $\alpha$ é" in publish.report(tmp_path, "latex")
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot set '猫'" in line


@pytest.mark.parametrize("count", [2, 9, 40])
@pytest.mark.parametrize("name", ["model {}", "模型" * 30 + "{}", "\x1b[31m\n{}" + "x" * 150])
def test_a_screen_fits_whatever_the_names(tmp_path, name, count):
    rows = [made.row(f"v{i}", name=name.format(i)) for i in range(count)]
    claims = [f"v{i} beats v0 on fd" for i in range(1, count)]
    plan = made.plan(
        rows, claims=claims, seeds=(0, 1), extractors=("pixels", "resnet18_64px"), data=[made.corpus(name)]
    )
    made.ask(tmp_path, plan)
    for i in range(min(count, 4)):
        made.finish(tmp_path, plan, f"v{i}", [10 / (1 + i), 10.001 / (1 + i)], curve=[2, 1])
    screen = publish.compact(made.experiment(tmp_path))
    lines = screen.splitlines()
    assert len(lines) <= 42
    assert max(map(cell_len, lines)) <= 80
    assert "\x1b" not in screen
    assert "10.0 ± 0.0" in screen
    assert any(line.startswith("holds") for line in lines)
    assert ("more rows" in screen) == (count == 40)


def test_text_stays_text_on_the_screen(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "20")
    name = "[red]a[/] [/b] :cat: \\["
    plan = made.plan([made.row("wgan", name=name), made.row("cwgan", name="模型")], claims=["wgan beats cwgan on fd"])
    made.finish(tmp_path, made.ask(tmp_path, plan), "wgan", [1, 1, 1])
    made.finish(tmp_path, plan, "cwgan", [20, 20, 20])
    findings, table, verdicts, _ = publish.compact(made.experiment(tmp_path)).split("\n\n")
    assert f"{name} beats 模型" in findings
    assert verdicts.startswith(f"holds      {name} beats 模型")
    assert table.splitlines()[1].startswith(f"{name}  3  1.00 ± 0.00")
    assert len({cell_len(line) for line in table.splitlines()}) == 1  # the columns line up


def test_a_screen_counts_all_that_it_leaves_out(tmp_path):
    claims = [f"v{i} beats v0 on fd" for i in range(1, 60)]
    made.ask(tmp_path, made.plan([f"v{i}" for i in range(60)], claims=claims, seeds=(0,)))
    screen = publish.compact(made.experiment(tmp_path))
    for noun, start, total in (("rows", r"v\d", 60), ("verdicts", "undecided", 59)):
        shown = len(re.findall(f"^{start}", screen, re.M))
        assert f"… and {total - shown} more {noun}" in screen


def test_eight_rows_and_ten_claims_fit_a_screen_whole(tmp_path):
    screen = publish.compact(made.experiment(studies.digits(tmp_path)))
    assert len(re.findall("^(holds|fails|undecided) ", screen, re.M)) == 10
    assert "…" not in screen
