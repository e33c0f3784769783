"""The README and the manual against the committed records."""

import json
import re
import statistics
from collections import defaultdict
from functools import cache

import pytest

import bench as api
from bench.report import publish
from tests.helpers import ROOT, bench, load_matrix, report_of
from tests.report import made

PUBLISHED = ROOT / "results/published"
MATRICES = sorted(path.name for path in PUBLISHED.iterdir() if path.is_dir())
README = ROOT / "README.md"
RESULTS = ROOT / "docs/results.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
RESNET = "resnet18_64px"

# What the two pages call each row of `fashion`.
LABELS = {
    "single GAN": "wgan",
    "large single GAN": "large_wgan",
    "conditional GAN": "projection_cgan(latents=16)",
    "ensemble": "equivalent_ensemble",
    "shared-critic ensemble": "shared_critic_ensemble",
    "cluster cGAN": "cluster_cgan(members=6)",
    "cluster ensemble": "cluster_ensemble(members=6, critic=shared)",
    "MGAN": "mgan(members=6)",
}
# The marks that docs/results.md accounts for.
EXPLAINED = {("quick_check", "wgan(latents=8)"): {"stalled"}, ("fashion_longer", "large_wgan"): {"got worse"}}
CONTROLS = {"real images": "held_out", "noise": "gaussian"}


@cache
def experiment(matrix):
    (only,) = report_of(PUBLISHED / matrix)
    return only


def table(page, first_header):
    """The rows of the page's first Markdown table whose header starts so."""
    block = re.search(rf"^\| {first_header} \|.*(?:\n\|.*)+", page.read_text("utf-8"), re.MULTILINE)[0]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in block.splitlines()[2:]]


@cache
def lines(matrix, name):
    (path,) = (PUBLISHED / matrix).glob(f"packed-*/{name}.jsonl")
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def stored(matrix, label, metric, extractor, step=None, samples=2000, truncation=""):
    """A value for each reported seed, straight from the files and without the report's code."""
    shared = {line["name"]: line["value"] for line in lines(matrix, "shared")}
    values = []
    for cell in lines(matrix, "cells"):
        job = cell["record"]["job"]
        if job["label"] != label or job["trial"]:
            continue
        (point,) = (each for each in cell["snapshots"][-1]["curve"] if each["step"] == (step or job["steps"]))
        for measurement in point["measurements"]:
            protocol = shared[measurement["protocol"]]
            if (protocol["extractor"], protocol["samples"], measurement["truncation"]) == (
                extractor,
                samples,
                truncation,
            ):
                values.append(measurement["values"][f"{metric}@1"])
    return values


def is_rounded_from(text, value):
    number = text.removesuffix("%")
    scale = 100 if text.endswith("%") else 1
    decimals = len(number.partition(".")[2])
    return abs(float(number) - scale * value) <= 0.5 * 10**-decimals + 1e-9


def check_entry(text, values):
    mean, _, spread = text.partition(" ± ")
    assert is_rounded_from(mean, statistics.mean(values)), (text, values)
    assert not spread or is_rounded_from(spread, statistics.stdev(values)), (text, values)


def check_row(name, entries, matrix="fashion"):
    """The entries are `between`, and then the distance under ResNet-18 and perhaps under the classifier."""
    measures = [("between", "classifier"), ("fd", RESNET), ("fd", "classifier")]
    report = experiment(matrix)
    for text, (metric, extractor) in zip(entries, measures, strict=False):
        if name in CONTROLS:
            values = report["controls_between"] if metric == "between" else report["controls"][extractor]
            check_entry(text, [values[CONTROLS[name]]])
        elif name == "truncated single GAN":
            check_entry(text, stored(matrix, "wgan", metric, extractor, truncation="jacobian 0.7"))
        else:
            check_entry(text, stored(matrix, LABELS[name], metric, extractor))


def test_the_readmes_table_matches_the_records_and_is_in_the_report():
    printed = (PUBLISHED / "README.md").read_text("utf-8")
    rows = table(README, "model")
    assert len(rows) >= 5
    sizes = {row["label"]: row["generator_params"] for row in experiment("fashion")["rows"]}
    for name, size, *entries in rows:
        check_row(name, entries)
        assert name in CONTROLS or size == f"{sizes[LABELS[name]]:,}"
        assert all(f" {entry} |" in printed for entry in entries)


def test_the_manuals_table_matches_the_records():
    rows = table(RESULTS, "model")
    assert {name for name, *_ in rows} == {*LABELS, *CONTROLS, "truncated single GAN"}
    for name, *entries, last_third in rows:
        check_row(name, entries)
        if name in LABELS:
            earlier, last = (stored("fashion", LABELS[name], "fd", RESNET, step, 1000) for step in (3000, 4500))
            assert is_rounded_from(last_third, 1 - sum(last) / sum(earlier)), name


def test_the_longer_runs_table_matches_the_records():
    rows = table(RESULTS, "at 18,000 steps")
    assert len(rows) == len(experiment("fashion_longer")["rows"])
    for name, *entries in rows:
        check_row(name, entries, "fashion_longer")


def test_the_table_on_photographs_gives_each_size_its_ratios():
    report = experiment("photos")
    sizes = sorted(row["generator_params"] for row in report["rows"])
    pairs = zip(sizes[::2], sizes[1::2], strict=True)
    for (size, *ratios), claim, pair in zip(
        table(RESULTS, "generator parameters"), report["claims"], pairs, strict=True
    ):
        assert int(size.replace(",", "")) == pytest.approx(statistics.mean(pair), rel=0.02)
        for ratio, comparison in zip(ratios, claim["comparisons"], strict=True):
            values = [comparison["estimate"], *comparison["interval"]]
            assert all(map(is_rounded_from, re.findall(r"[\d.]+", ratio), values))


def test_the_manual_gives_the_verdicts_on_the_papers_seven_claims():
    claims = experiment("quick")["claims"][:7]
    assert tuple(claim["claim"] for claim in claims) == load_matrix("paper").claims
    for (_, ratio, verdict), claim in zip(table(RESULTS, "the paper's claim"), claims, strict=True):
        (comparison,) = claim["comparisons"]
        values = [comparison["estimate"], *comparison["interval"]]
        assert all(map(is_rounded_from, re.findall(r"[\d.]+", ratio), values))
        assert verdict == claim["verdict"]


def test_every_ratio_in_the_manual_is_one_that_was_judged():
    claims = [claim for matrix in MATRICES for claim in experiment(matrix)["claims"]]
    judged = [[each["estimate"], *each["interval"]] for claim in claims for each in claim["comparisons"]]
    quoted = re.findall(r"([\d.]+)×\s\(([\d.]+)\sto\s([\d.]+)\)", RESULTS.read_text("utf-8"))
    assert len(quoted) > 7
    for texts in quoted:
        assert any(all(map(is_rounded_from, texts, values)) for values in judged), texts


def test_most_claims_are_decided_and_all_by_judges_on_rows_that_learnt():
    verdicts = []
    for report in map(experiment, MATRICES):
        assert report["judges"] == report["extractors"]
        assert not report["repeats"]
        for row in report["rows"]:
            marks = set(row["health"]) - {"still improving"}
            assert marks == EXPLAINED.get((report["matrix"], row["label"]), set()) and not row["diverged"], row["label"]
        for claim in report["claims"]:
            assert not claim["declared"]["after_seeds_were_seen"]
            verdicts.append(claim["verdict"])
    decided = verdicts.count("holds") + verdicts.count("fails")
    assert 2 * decided > len(verdicts)
    assert f"{decided} of the {len(verdicts)} claims" in " ".join(RESULTS.read_text("utf-8").split())


@pytest.mark.parametrize("matrix", MATRICES)
def test_each_published_matrix_has_the_claims_and_seeds_of_its_committed_file(matrix):
    file = ROOT / f"configs/study/{matrix}.yaml"
    declared = load_matrix(str(file) if file.exists() else matrix)
    claims = experiment(matrix)["claims"]
    assert tuple(dict.fromkeys(claim["claim"] for claim in claims)) == declared.claims
    for claim in claims:
        assert tuple(claim["declared"]["seeds"][0][: len(declared.seeds)]) == declared.seeds


def test_the_long_tables_final_rows_are_what_the_report_averages():
    means = api.load_results(PUBLISHED).query("final").groupby(["experiment", "label"]).fd.mean().to_dict()
    points = defaultdict(list)
    for report in map(experiment, MATRICES):
        for row in report["rows"]:
            points[report["experiment"], row["label"]] += row["metrics"]["fd"]["values"]
    assert means == pytest.approx({key: statistics.mean(values) for key, values in points.items()})


def test_the_published_report_is_current():
    """To renew it: bench report results/published > results/published/README.md"""
    assert bench("report", PUBLISHED).out == (PUBLISHED / "README.md").read_text("utf-8")


def test_every_row_and_verdict_of_quick_fits_one_screen():
    screen = publish.compact(made.experiment(PUBLISHED / "quick"))
    assert len(re.findall(r"^(holds|fails|undecided) ", screen, re.MULTILINE)) == len(experiment("quick")["claims"])
    assert "more rows" not in screen


def test_every_published_cell_is_done_and_the_whole_is_small():
    assert {cell["status"] for cell in bench("status", PUBLISHED, "--json").json()} == {"done"}
    files = [path for path in PUBLISHED.rglob("*") if path.is_file() and path.suffix != ".pdf"]
    assert len(files) <= 250
    assert sum(path.stat().st_size for path in files) < 9e6


def test_the_results_stay_short():
    assert len(RESULTS.read_text("utf-8").split()) < 1200


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], link
