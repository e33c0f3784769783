"""What a report says of the samples that lie between the classes, and of each class."""

import csv
import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from rich.cells import cell_len

from bench.report import publish
from bench.report.figures import crossing, curves, forest, framed, strips
from bench.system.errors import InputError
from tests.helpers import report_of, run_here, tasks_of
from tests.report import made
from tests.report.reading import by_first, prose, table
from tests.report.test_figures import drawn, legend

FEWER = "cwgan beats wgan on between"
FD = [9.9, 10, 10.1]
MANY, FEW = [0.39, 0.40, 0.41], [0.04, 0.05, 0.06]


def asked(folder, rows=("wgan", "cwgan"), classifier=None, blind=(), **fields):
    """The classifier is not the main extractor, unless the fields say so."""
    plan = made.plan(rows, **{"claims": [FEWER], "extractors": ("dinov2", "classifier")} | fields)
    return made.ask(folder, made.checked(folder, made.with_classifier(plan, **classifier or {}), blind))


def finished(folder, **fields):
    plan = asked(folder, **fields)
    cells = made.finish(folder, plan, "wgan", FD, between=MANY) + made.finish(folder, plan, "cwgan", FD, between=FEW)
    return plan, cells


def findings(folder):
    return json.loads(publish.report(folder, "json"))[0]["findings"]


# Only the single GAN varies. Its standard error is 0.577 points, and Student's t for two degrees of freedom is 4.303.
@pytest.mark.parametrize(
    ("claim", "sentence"),
    [
        (
            FEWER,
            "The cWGAN puts fewer samples between the classes than the single GAN "
            "(-35.0 percentage points, -37.5 to -32.5).",
        ),
        (
            "wgan beats cwgan on between",
            "The single GAN puts more samples between the classes than the cWGAN "
            "(+35.0 percentage points, +32.5 to +37.5).",
        ),
        (
            "cwgan matches wgan on between within 0.05",
            "The cWGAN differs from the single GAN on the share between the classes by more than 5 percentage points "
            "(-35.0 percentage points, -37.5 to -32.5).",
        ),
    ],
)
def test_verdicts_are_in_percentage_points_and_the_data_get_their_answer(tmp_path, claim, sentence):
    plan = asked(tmp_path, claims=[claim])
    made.finish(tmp_path, plan, "wgan", FD, between=MANY)
    made.finish(tmp_path, plan, "cwgan", FD, between=[0.05] * 3)
    assert findings(tmp_path) == [sentence, plan.classifier(plan.rows[0]).answer()]
    assert re.match(r"[-+]35\.0 points, ", table(tmp_path, "Verdicts")[0]["classifier"])
    assert "its held-out accuracy is 99.2%." in prose(tmp_path)
    assert drawn(forest, tmp_path)["claims"].axes[0].xaxis.get_major_formatter()(-0.2) == "-20"


def test_the_opening_table_has_one_column_of_percentages_with_references(tmp_path):
    finished(tmp_path)
    rows = table(tmp_path, "Findings")
    assert [(row["model"], row["FD (dinov2) ↓"], row["between ↓"]) for row in rows] == [
        ("single GAN", "10.0 ± 0.1", "40.0% ± 1.0%"),
        ("cWGAN", "10.0 ± 0.1", "**5.0% ± 1.0%**"),
        ("held-out real images", "0.500", "2.0%"),
        ("Gaussian noise", "40.0", "66.0%"),
    ]
    assert [heading for heading in table(tmp_path, "Results")[0] if "between" in heading] == ["between ↓"]
    assert by_first(table(tmp_path, "Controls"))["blends"]["between"] == "45.0%"
    assert json.loads(publish.report(tmp_path, "json"))[0]["controls_between"]["blends"] == 0.45


@pytest.mark.parametrize(
    ("classifier", "answer"), [({"doubtful": 0.4}, "The classes overlap"), ({"held_out": 20}, "Whether the classes")]
)
def test_it_is_not_promoted_where_it_says_little(tmp_path, classifier, answer):
    finished(tmp_path, classifier=classifier)
    undecided, sentence = findings(tmp_path)
    assert undecided.startswith("1 claim cannot be decided")
    assert sentence.startswith(answer)
    assert "between ↓" not in table(tmp_path, "Findings")[0]
    assert "between ↓" not in publish.compact(made.experiment(tmp_path))
    assert table(tmp_path, "Results")[1]["between ↓"] == "5.0% ± 1.0%"  # and not bold


def test_a_model_like_noise_is_not_bold_for_its_share(tmp_path):
    plan = asked(tmp_path)
    made.finish(tmp_path, plan, "wgan", FD, between=MANY)
    made.finish(tmp_path, plan, "cwgan", [40, 41, 42], between=FEW)
    assert table(tmp_path, "Results")[1]["between ↓"] == "5.0% ± 1.0%"


@pytest.mark.parametrize("blind", [(), ("pixels",)])
def test_a_run_of_the_default_size_fits_one_screen_whole(tmp_path, blind):
    ensemble = "equivalent_ensemble"
    tied = [f"regularized_ensemble(lam={lam}, reading=mean)" for lam in (0.001, 0.01, 0.1, 1.0)]
    labels = ["wgan", "cwgan", "gmgan", "full_ensemble", ensemble, *tied]
    claims = [f"{label} beats wgan on fd" for label in ("full_ensemble", ensemble, *tied[:2])]
    claims += [f"{ensemble} beats cwgan on fd", f"{ensemble} beats gmgan on fd", f"{tied[0]} beats {ensemble} on fd"]
    claims += [f"{tied[0]} matches {ensemble} on fd within 10%"]
    claims += [f"{label} beats wgan on between" for label in ("cwgan", "full_ensemble", ensemble)]
    rows = [made.row(label, facts={"members": 10 if "ensemble" in label else 1}) for label in labels]
    rows[1] = made.row("cwgan", facts={"generator_params": 1200, "critic_params": 600})
    fields = {"claims": claims, "extractors": ("classifier", *blind), "looks": (3, 5), "seeds": range(5)}
    plan = asked(tmp_path, rows, blind=blind, **fields)
    made.finish(tmp_path, plan, "wgan", FD, between=MANY, curve=[2, 1])
    for label in labels[1:]:
        made.finish(tmp_path, plan, label, [1, 1.1, 1.2, 1, 1.2], between=[*FEW, 0.04, 0.06], curve=[2, 1])

    screen = publish.compact(made.experiment(tmp_path))
    lines = screen.splitlines()
    assert len(lines) <= 42
    assert max(map(cell_len, lines)) <= 80
    assert len(re.findall("^(holds|fails|undecided) ", screen, re.M)) == 11
    assert screen.count("5.0% ± 1.0%") == 8
    text = " ".join(screen.split())
    assert "single GAN † 3 10.0 ± 0.1 40.0% ± 1.0%" in text
    assert re.search(r"held-out real images 0\.500 2\.0% .*Gaussian noise 40\.0 66\.0% .*Between is the share", text)
    assert "The classes look disconnected" in text
    assert "…" not in text


def test_columns_and_the_long_table_keep_it_as_a_share(tmp_path):
    finished(tmp_path)
    header, single, _ = csv.reader(io.StringIO(publish.report(tmp_path, "csv", columns=["between"])))
    assert (header, float(single[1])) == (["model", "between ↓"], pytest.approx(0.4))
    for name in ("between:dinov2", "class_share"):
        with pytest.raises(InputError, match=name):
            publish.report(tmp_path, "md", columns=[name])
    rows = csv.DictReader(io.StringIO(publish.report(tmp_path, "csv")))
    of_one_cell = [row for row in rows if (row["label"], row["seed"]) == ("wgan", "0") and row["between"]]
    assert [(row["step"], row["extractor"], row["between"], row["experiment"] != "") for row in of_one_cell] == [
        ("5", "classifier", "0.39", True),
        ("10", "dinov2", "0.39", True),  # the `final` row
        ("10", "classifier", "0.39", True),
    ]


@pytest.mark.parametrize("x_axis", ["updates", "seconds"])
def test_its_curve_has_the_held_out_level(tmp_path, x_axis):
    finished(tmp_path)
    figure = drawn(curves, tmp_path, x_axis)["between"]
    heights = np.array([line.get_ydata() for line in figure.axes[0].lines])
    assert legend(figure) == ["single GAN", "cWGAN", "held-out real images", "Gaussian noise"]
    assert heights == pytest.approx(np.array([[0.4, 0.4], [0.05, 0.05], [0.02, 0.02], [0.66, 0.66]]))


def test_doubtful_samples_follow_the_real_ones_with_their_own_seeds_share(tmp_path):
    plan, cells = finished(tmp_path)
    made.picture(cells[1].picture("doubtful", 10, ".png"), 1)
    assert len(drawn(strips, tmp_path)["doubtful"].axes) == 1  # a packed folder has no real images
    job = plan.job(plan.rows[0], plan.rows[0].candidates[0], 0)
    made.picture(made.experiment(tmp_path).folder.doubtful_picture(job, plan.protocol(plan.rows[0], "classifier")), 1)
    _, *texts = (text.get_text() for text in drawn(strips, tmp_path)["doubtful"].texts)
    assert texts == ["held-out real images", "2.0% between", "single GAN", "40.0% between"]


def test_framed_samples_are_of_the_first_claims_rows_with_their_own_seeds_share(tmp_path):
    plan, cells = finished(tmp_path, rows=("gmgan", "wgan", "cwgan"))
    assert not drawn(framed, tmp_path)
    others = made.finish(tmp_path, plan, "gmgan", FD, between=FEW)
    for cell in (others[0], cells[1], cells[3]):
        made.picture(cell.picture("framed", 10, ".png"), 6)
    titles = [axes.get_title() for axes in drawn(framed, tmp_path)["framed"].axes]
    assert titles == ["single GAN: 40.0% between the classes", "cWGAN: 4.0% between the classes"]


def test_as_many_samples_are_framed_as_the_metric_counts(tmp_path):
    """The picture has sixty samples, and so here all that were scored."""
    (task,) = tasks_of(tmp_path, "variants=[cwgan]", "train=fast", "train.steps=150", "eval.samples=60")
    run_here(task)
    (file,) = tmp_path.rglob("framed-*.png")
    corners = np.asarray(Image.open(file))[::16, ::16].astype(int)
    is_red = corners[..., 0] > corners[..., 1]
    share = report_of(tmp_path)[0]["rows"][0]["metrics"]["between"]["mean"]
    assert 0 < is_red.sum() < is_red.size == 60
    assert is_red.mean() == pytest.approx(share)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_crossing_has_every_eighth_image_above_the_margin(tmp_path, capsys, channels):
    _, cells = finished(tmp_path)
    steps = np.arange(73)
    images = np.broadcast_to(steps.astype(np.uint8).reshape(-1, 1, 1, 1), (73, 8, 8, channels))
    margins = np.abs(steps - 36) / 6
    file = cells[0].picture("crossing", 10, ".npz")
    np.savez(file, images=images, margins=margins, classes=2 * (steps > 36), limit=1.5)
    below, above = drawn(crossing, tmp_path)["crossing"].axes
    assert above.images[0].get_array()[0, ::8, 0].tolist() == list(range(0, 73, 8))
    assert "".join(text.get_text() for text in above.texts[:10]) == "aaaaaccccc"
    assert [index for index, text in enumerate(above.texts) if text.get_color() != "black"] == [4, 5]
    assert below.lines[0].get_ydata().tolist() == margins.tolist()
    assert list(below.lines[1].get_ydata()) == [1.5, 1.5]
    assert "from class a to class c" in publish.report(tmp_path, "html")

    file.write_bytes(b"PK damaged")
    assert not drawn(crossing, tmp_path)
    assert "is damaged, so it is left out" in capsys.readouterr().err


def test_each_class_has_its_shares_and_how_often_it_is_the_one_asked_for(tmp_path):
    data = made.corpus()
    plan = asked(tmp_path, data=[data.replace(facts=data.facts.replace(counts=(100, 100, 200)))], seeds=(0, 1))
    made.finish(tmp_path, plan, "wgan", [1, 1], class_share=[[0.1, 0.2, 0.7], [0.3, 0.2, 0.5]])
    agreement = [[1.0, 0.5, None], [0.8, None, None]]
    made.finish(tmp_path, plan, "cwgan", [1, 1], class_share=[[0.5, 0.5, 0.0]] * 2, class_agreement=agreement)
    assert [tuple(row.values()) for row in table(tmp_path, "Samples by class")] == [
        ("a", "25.0%", "20.0%", "50.0% (90%)"),
        ("b", "25.0%", "20.0%", "50.0% (50%)"),
        ("c", "50.0%", "60.0%", "0.0% (–)"),
    ]
    assert "by class" not in prose(tmp_path).replace("Samples by class", "")
    single, conditional = json.loads(publish.report(tmp_path, "json"))[0]["rows"]
    assert (single["class_agreement"], conditional["class_agreement"]) == (None, {"a": 0.9, "b": 0.5, "c": None})


def test_of_a_thousand_classes_in_a_sweep_it_shows_the_worst_at_the_last_point(tmp_path):
    rows = [made.row("cwgan", point={"train.lr": rate}) for rate in (0.1, 0.2)]
    data = [made.corpus(classes=tuple(f"k{index}" for index in range(1000)))]
    plan = asked(tmp_path, rows, data=data, sweep={"train.lr": [0.1, 0.2]}, seeds=(0,), claims=[])
    shares, agreement = [0.001] * 1000, [1.0] * 1000
    made.finish(tmp_path, plan, "cwgan", [1], point=rows[0].point, class_share=[shares], between=[0.3])
    shares[500], shares[900], agreement[700] = 0.0, 0.002, 0.1
    by_class = {"class_share": [shares], "class_agreement": [agreement]}
    made.finish(tmp_path, plan, "cwgan", [1], point=rows[1].point, between=[0.2], **by_class)
    shown = {row["class"]: row["cWGAN"] for row in table(tmp_path, "Samples by class")}
    assert len(shown) == 20
    assert [shown[name] for name in ("k500", "k700", "k900")] == ["0.00% (100%)", "0.10% (10%)", "0.20% (100%)"]
    assert "At lr = 0.2. Of 1,000 classes, the 20" in prose(tmp_path)
    assert [row["lr = 0.1: between ↓"] for row in table(tmp_path, "Findings")] == ["30.0%", "2.0%", "66.0%"]


def test_a_sweep_over_data_gets_each_answer_and_its_own_controls(tmp_path):
    sizes = [10, 50, 100]
    rows = [made.row("wgan", point={"data.per_class": size}, data=index) for index, size in enumerate(sizes)]
    data = [made.corpus(per_class=size) for size in sizes]
    plan = made.with_classifier(made.plan(rows, data=data, sweep={"data.per_class": sizes}, extractors=["classifier"]))
    smallest = data[0].facts.fingerprint
    plan = plan.replace(classifiers=plan.classifiers | {smallest: plan.classifiers[smallest].replace(doubtful=0.3)})
    made.ask(tmp_path, made.checked(tmp_path, plan))
    _, overlap, apart = findings(tmp_path)
    assert overlap.startswith("At per_class = 10: The classes overlap")
    assert apart.startswith("At per_class = 100: The classes look disconnected")
    noise = [row["data.per_class"] for row in table(tmp_path, "Controls") if row["control"] == "Gaussian noise"]
    assert noise == ["10", "50", "100"]
