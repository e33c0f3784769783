"""Claims about a truncated row."""

import pytest
from scipy import stats

import bench as api
from tests.helpers import PIXELS, bench, plan_of, run_here, tasks_of

TRUNCATED = "wgan, truncated by jacobian 0.5"
MATRIX = ["variants=[wgan,cwgan]", "eval.truncate=[wgan]", "eval.keep=[0.5,0.9]", PIXELS]


def claims(*texts):
    quoted = ",".join(f"'{text}'" for text in texts)
    return f"claims=[{quoted}]"


def test_a_claim_is_judged_on_the_truncated_samples_and_stays_when_truncation_is_dropped(tmp_path):
    declared = claims(f"{TRUNCATED} beats wgan on fd", f"cwgan beats {TRUNCATED} on fd")
    for task in tasks_of(tmp_path, *MATRIX, "seeds=[0,1]", declared):
        run_here(task)
    table = api.load_results(tmp_path).query("at_budget")
    distances = table.groupby(["label", "truncation"]).fd.agg(stats.gmean)
    truncated = distances["wgan", "jacobian 0.5"]
    assert truncated != distances["wgan", ""]
    expected = [truncated / distances["wgan", ""], distances["cwgan", ""] / truncated]

    (report,) = bench("report", tmp_path, "--format", "json").json()
    assert [(claim["left"], claim["right"]) for claim in report["claims"]] == [
        (TRUNCATED, "wgan"),
        ("cwgan", TRUNCATED),
    ]
    assert [claim["comparisons"][0]["estimate"] for claim in report["claims"]] == pytest.approx(expected)
    assert "single GAN, truncated by jacobian 0.5" in bench("report", tmp_path, "--format", "html").out

    tasks_of(tmp_path, "variants=[wgan,cwgan]", PIXELS, "seeds=[0,1]", "claims=[]")
    (report,) = bench("report", tmp_path, "--format", "json").json()
    assert [claim["comparisons"][0]["estimate"] for claim in report["claims"]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ("wgan, truncated by jacobian 0.7 beats wgan on fd", ["not truncated by jacobian 0.7", "jacobian 0.9"]),
        ("cwgan, truncated by jacobian 0.5 beats wgan on fd", ["cwgan is not truncated", "eval.truncate"]),
        (f"{TRUNCATED} beats wgan on mse", ["whole latent space"]),
    ],
)
def test_a_truncation_that_is_not_measured_is_refused_before_training(claim, words):
    bench("run", "--matrix", "smoke", "--dry-run", *MATRIX, claims(claim)).refused(*words)


def test_an_inherited_claim_goes_with_its_truncation(tmp_path):
    claim = f"{TRUNCATED} beats wgan on fd"
    (tmp_path / "base.yaml").write_text(f"extends: smoke\nclaims:\n  - {claim}\n")
    (tmp_path / "own.yaml").write_text("extends: base.yaml\n")
    assert plan_of(*MATRIX, matrix=tmp_path / "own.yaml").claims == (claim,)
    assert plan_of(PIXELS, matrix=tmp_path / "own.yaml").claims == ()
