"""The tutorial's own files and commands, in their order, at a smaller size."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from tests.helpers import ROOT, bench, image_folder, report_of

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
SMALLER = ["train.steps=4", "data.per_class=40", "eval.samples=100", "eval.points=1", "eval.mse.steps=1"]


def run_command(line):
    command, _, target = line.partition(" > ")
    program, *words = shlex.split(command)
    if program == "python":
        runpy.run_path(*words)
        return
    assert program == "bench"
    if "--matrix" in words:
        words += SMALLER
    result = bench(*words)
    assert result.code == 0, result.err
    if target:
        Path(target).write_text(result.out, "utf-8")


def follow(page):
    """Save each file under the last name that the text before it gives, and run each command."""
    for text, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL):
        if language in ("yaml", "python"):
            names = re.findall(r"`(\w+\.(?:yaml|py))`", text)
            Path(names[-1]).write_text(block)
        elif language == "sh":
            for line in block.splitlines():
                run_command(line)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, here):
    monkeypatch.chdir(tmp_path)


def judged_claims():
    """Return the claims that have had their last look, by their text."""
    (experiment,) = report_of("results")
    judged = {}
    for claim in experiment["claims"]:
        is_settled = claim["verdict"] in ("holds", "fails") or max(claim["seeds"]) == 5
        if is_settled and claim["comparisons"][0]["interval"]:
            judged[claim["claim"]] = claim
    return judged


def test_it_ends_with_verdicts_on_the_gans_and_on_the_readers_model_and_a_table():
    follow(PAGE)
    claims = judged_claims()
    assert "equivalent_ensemble beats wgan on fd" in claims
    mine = claims["mine beats wgan on fd"]
    assert mine["verdict"] == "holds"  # the GAN has had only four steps
    assert not mine["declared"]["after_seeds_were_seen"]

    (experiment,) = report_of("results")
    assert [tuning["label"] for tuning in experiment["tuning"] if tuning["winner"]] == ["wgan", "equivalent_ensemble"]
    table = Path("table.tex").read_text("utf-8")
    header, *rows = re.findall(r"^(.*) \\tabularnewline$", table, re.MULTILINE)
    assert r"\begin{tabular}" in table and "FD" in header and "between" in header
    assert [row.split()[0] for row in rows] == ["single", "equivalent", "mine"]
    for row, stored in zip(rows, experiment["rows"], strict=True):
        shown = re.search(r"[\d.]+", row.split("&")[1].replace(",", ""))[0]
        assert float(shown) == pytest.approx(stored["metrics"]["fd"]["mean"], rel=0.01)


def test_its_changes_for_images_without_classes_give_both_verdicts():
    image_folder(Path(), {"flat": 150}, channels=1)
    page = re.sub(r"bench export-data data=digits.*\n|.*--estimate\n|  - .* on between\n", "", PAGE)
    page = page.replace("practice/train", "flat").replace("fd,between", "fd")
    page = page.replace("equivalent_ensemble", "cluster_ensemble")
    page = page.replace("extractor: classifier", "extractor: pixels")  # the page's ResNet would be a download
    follow(page)
    assert set(judged_claims()) == {"cluster_ensemble beats wgan on fd", "mine beats wgan on fd"}
    assert "cluster ensemble of 10" in Path("table.tex").read_text("utf-8")
