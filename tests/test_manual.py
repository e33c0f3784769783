"""The manual's examples on the smoke matrix, and its dry runs, as they are written."""

import re
import shlex

import pytest

from tests.helpers import ROOT, bench, image_folder, report_of

PAGES = "\n".join(page.read_text("utf-8") for page in sorted((ROOT / "docs").glob("*.md"))).replace("\\\n", " ")
COMMANDS = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^bench run .*", PAGES, re.MULTILINE)]
RUNS = [words for words in COMMANDS if "smoke" in words and len(words) > 4]
BRIEF = ["train.steps=1", "eval.samples=20", "eval.mse.steps=1"]


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("words", [words for words in COMMANDS if "--dry-run" in words], ids=lambda words: words[-1])
def test_dry_runs(words):
    assert bench(*words, "--json").json()


@pytest.mark.parametrize("words", RUNS, ids=lambda words: words[-1])
def test_runs(words, tmp_path, here):
    if any("photos" in word or "flat" in word for word in words):
        flat = tmp_path / "flat"
        image_folder(tmp_path, {"flat": 30})
        words = [re.sub(r"(?<=path=).*", str(flat), word) for word in words]
    result = bench(*words, *BRIEF, "--out", tmp_path / "out")
    assert result.code == 0, result.err
    assert {row["n"] for row in report_of(tmp_path / "out")[0]["rows"]} == {1}
