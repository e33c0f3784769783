"""What the figures draw, and what the end of a run leaves on disk."""

import base64
import errno

import numpy as np
import pytest

from bench import store
from bench.report import publish
from bench.report.figures import curves, forest, samples, style, sweeps, tradeoffs
from bench.report.view import views
from bench.spec import Metric
from tests.report import made

ENSEMBLE = "equivalent_ensemble"
WEAK, STRONG = (f"regularized_ensemble(lam={lam}, reading=mean)" for lam in (0.001, 0.01))


def finished(folder, labels, **fields):
    plan = made.ask(folder, made.plan(labels, **fields))
    return plan, [made.finish(folder, plan, row.label, [i + 1, i + 2, i + 3]) for i, row in enumerate(plan.rows)]


def drawn(room, folder, *arguments):
    return {plot.name: plot.figure for plot in room.plots(*views([made.experiment(folder)]), *arguments)}


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


@pytest.mark.parametrize(("x_axis", "last"), [("images", 2000), ("updates", 10), ("flops", 6e7), ("seconds", 5)])
def test_the_papers_figures_have_its_line_styles_and_users_models(tmp_path, x_axis, last):
    finished(tmp_path, ["wgan", "cwgan", "full_ensemble", ENSEMBLE, WEAK, STRONG, "mine"], seeds=(0, 1, 2))
    figures = drawn(curves, tmp_path, x_axis)
    red, blue, black = (style.RED, ":"), (style.BLUE, "-"), ("black", "--")
    expected = {
        "figure1": {"single GAN": red, "equivalent ensemble": blue, "full ensemble": black},
        "figure2": {"equivalent ensemble": red, "λ = 0.001": black, "λ = 0.01": blue},
        "figure3": {"single GAN": blue, "cWGAN": red, "λ = 0.001": black},
    }
    for name, styles in expected.items():
        lines = zip(legend(figures[name]), figures[name].axes[0].lines, strict=True)
        found = {label: (line.get_color(), line.get_linestyle()) for label, line in lines}
        assert found.pop("mine")
        assert found == styles
        assert [axes.get_ylabel()[-1] for axes in figures[name].axes] == list("↓↓↑↑")
    assert figures["figure1"].axes[0].lines[0].get_xydata()[-1].tolist() == [last, 2]


def test_rows_with_unequal_batches_are_drawn_against_images_and_against_updates(tmp_path):
    plan = made.ask(
        tmp_path, made.plan([made.row("wgan"), made.row("cwgan"), made.row(ENSEMBLE, facts={"batch": 400})])
    )
    for label in ("wgan", "cwgan", ENSEMBLE):
        made.finish(tmp_path, plan, label, fd=[1, 2, 3])
    figures = drawn(curves, tmp_path, "images")
    ends = {name: [line.get_xdata()[-1] for line in figure.axes[0].lines] for name, figure in figures.items()}
    assert (ends["figure1"], ends["figure1_updates"]) == ([2000, 20_000], [10, 10])
    assert [name for name in figures if name.startswith("figure")] == ["figure1", "figure1_updates", "figure3"]


@pytest.mark.parametrize(("labels", "names"), [(["wgan", "mine"], []), (["wgan", ENSEMBLE], ["figure1"])])
def test_a_figure_needs_two_of_its_rows(tmp_path, labels, names):
    finished(tmp_path, labels)
    assert list(drawn(curves, tmp_path, "images")) == [*names, "variants"]


def test_curves_outlive_a_change_of_their_protocol_and_take_plug_ins_and_losses(tmp_path):
    metrics = (*made.METRICS, Metric(name="mine", title="mine", better=1, curve=True, table="other"))
    plan = made.ask(tmp_path, made.plan(["wgan"], metrics=metrics))
    for seed, cell in enumerate(made.finish(tmp_path, plan, "wgan", [1, 2, 3], mine=[4, 5, 9])):
        cell.write_losses([(step, 0, 0, step + seed) for step in (5, 10, 15)])  # trained on, for a larger budget
    made.ask(tmp_path, made.plan(["wgan"], metrics=metrics, evaluation={"curve_samples": 30}))
    figures = drawn(curves, tmp_path, "updates")
    first, *_, last = figures["variants"].axes
    assert first.lines[0].get_xydata() == pytest.approx(np.array([[5, 2.2], [10, 2]]))
    assert (last.get_ylabel(), last.lines[0].get_ydata().tolist()) == ("mine ↑", [6, 6])
    assert figures["losses"].axes[2].lines[0].get_xydata().tolist() == [[5, 6], [10, 11]]
    assert figures["losses"].texts[0].get_text().endswith("across seeds")
    for path in sorted(tmp_path.rglob("losses.csv"))[1:]:
        path.unlink()
    assert drawn(curves, tmp_path, "updates")["losses"].texts[0].get_text().endswith("; one seed")


def test_the_forest_has_each_extractors_ratio(tmp_path):
    plan = made.plan(["wgan", ENSEMBLE], claims=[f"{ENSEMBLE} beats wgan on fd"], extractors=("pixels", "dinov2"))
    made.finish(tmp_path, made.ask(tmp_path, plan), "wgan", [9, 10, 11])
    made.finish(tmp_path, plan, ENSEMBLE, {"pixels": [4.5, 5, 5.5], "dinov2": [27, 30, 33]})
    figure = drawn(forest, tmp_path)["claims"]
    marks = {line.get_marker(): line.get_xdata()[0] for line in figure.axes[0].lines if len(line.get_xdata()) == 1}
    assert marks == pytest.approx({"o": 0.5, "s": 3})
    assert legend(figure) == ["pixels", "dinov2"]


def test_a_sweeps_figures_name_each_point_in_full(tmp_path):
    sweep = {"data.per_class": [20, 60, 170], "train.augment": [(), ("translation", "cutout")]}
    rows = []
    for index, per_class in enumerate(sweep["data.per_class"]):
        for augment in sweep["train.augment"]:
            point = {"data.per_class": per_class, "train.augment": augment}
            rows += [made.row(label, point=point, data=index) for label in ("wgan", ENSEMBLE)]
    data = [made.corpus(per_class=per_class) for per_class in sweep["data.per_class"]]
    plan = made.ask(tmp_path, made.plan(rows, data=data, sweep=sweep, claims=[f"{ENSEMBLE} beats wgan on fd"]))
    for row in plan.rows:
        made.finish(tmp_path, plan, row.label, [1, 2, 3], point=row.point)
    texts = [text.get_text() for text in drawn(forest, tmp_path)["claims"].axes[0].texts]
    labels = [text for text in texts if "beats" in text]
    assert len(set(labels)) == 6
    assert labels[-1] == "equivalent ensemble beats single GAN\nat per_class = 170, augment = [translation cutout]"


def test_a_sweeps_samples_name_their_point_once(tmp_path):
    rows = [made.row(label, point={"members": count}) for count in (2, 20) for label in ("wgan", "cluster_ensemble")]
    plan = made.ask(tmp_path, made.plan(rows, sweep={"members": [2, 20]}))
    for row in plan.rows:
        cell, *_ = made.finish(tmp_path, plan, row.label, [1, 2, 3], point=row.point)
        made.picture(cell.picture("samples", 10, ".png"), 2)
    figure = drawn(samples, tmp_path)["samples"]
    assert [axes.get_title() for axes in figure.axes] == ["single GAN", "cluster ensemble"]
    assert figure.texts[0].get_text() == "members = 20"


@pytest.mark.parametrize(
    ("key", "values", "places", "ticks"),
    [
        ("train.lr", [0.3, 0.1], [0.1, 0.3], ["0.1", "0.3"]),
        ("data.per_class", [None, 10], [10, 100], ["10", "all"]),
        ("train.optimiser", ["rmsprop", "adam"], [0, 1], ["rmsprop", "adam"]),
    ],
)
def test_a_sweep_has_a_line_for_each_variant_and_other_value(tmp_path, key, values, places, ticks):
    points = [{key: value, "model.width": width} for value in values for width in (8, 16)]
    data = [made.corpus(), made.corpus(per_class=10)]
    rows = [made.row("wgan", point=point, data=int(point[key] == 10)) for point in points]
    plan = made.ask(tmp_path, made.plan(rows, data=data, sweep={key: values, "model.width": [8, 16]}))
    for i, point in enumerate(points):
        made.finish(tmp_path, plan, "wgan", [i + 1, i + 2, i + 3], point=point)
    figure = drawn(sweeps, tmp_path)["sweep"]
    (axes,) = figure.axes
    assert legend(figure) == ["single GAN, width = 8", "single GAN, width = 16"]
    assert axes.lines[0].get_xdata().tolist() == places
    assert axes.lines[0].get_ydata().tolist() == ([2, 4] if key == "train.optimiser" else [4, 2])
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ticks
    assert len(axes.collections) == 2  # the bands


def test_tuning_plots_each_score_the_winner_and_the_loser(tmp_path):
    tune = {"train.lr": [0.1, 0.2, 0.3]}
    plan = made.ask(tmp_path, made.plan([made.row("wgan", tune=tune)], tune=tune, selection_seeds=(9,)))
    made.finish(tmp_path, plan, "wgan", [3], seeds=[9], values={"train.lr": 0.1})
    made.finish(tmp_path, plan, "wgan", [2], seeds=[9], values={"train.lr": 0.2})
    made.diverge(tmp_path, plan, "wgan", 9, values={"train.lr": 0.3})
    cross, line, ring = drawn(sweeps, tmp_path)["tuning"].axes[0].lines
    assert (cross.get_xdata()[0], ring.get_xydata()[0].tolist()) == (0.3, [0.2, 2])
    assert line.get_ydata() == pytest.approx([3, 2, np.nan], nan_ok=True)


def test_truncation_keeps_to_sixteen_lines(tmp_path):
    rows = [made.row(f"wgan(latents={count})", truncations=("jacobian 0.9",)) for count in range(1, 18)]
    plan = made.ask(tmp_path, made.plan(rows))
    for row in rows:
        made.finish(tmp_path, plan, row.label, [1], kept=[0.9])
    *_, plot = tradeoffs.plots(*views([made.experiment(tmp_path)]))
    assert len(legend(plot.figure)) == len(plot.figure.axes[0].lines) == 16
    assert plot.caption.endswith("The first 16 of 17 lines are shown.")


def test_the_page_holds_the_stored_pictures_themselves(tmp_path, capsys):
    row = made.row("cluster_ensemble(members=2)", facts={"members": 2, "cluster_sizes": (100, 200)})
    plan, ((first, second, _),) = finished(tmp_path, [row], data=[made.corpus(classes=("all",))])
    real = store.MatrixFolder(tmp_path).real_picture(plan.job(plan.rows[0], plan.rows[0].candidates[0], 0))
    paths = [real, first.picture("samples", 10, ".png"), first.picture("nearest", 10, ".png")]
    pictures = [
        made.picture(path, 2, seed) for seed, path in enumerate([*paths, second.picture("samples", 10, ".png")])
    ]
    first.picture("interpolation", 10, ".png").write_bytes(pictures[0][:100])
    page = publish.report(tmp_path, "html")
    places = [page.find(base64.b64encode(picture).decode()) for picture in pictures]
    assert places[3] == -1 < places[0] < places[1] < places[2]
    assert "<li>cluster 2</li>" in page
    assert "without labels" in page
    assert "interpolation-10.png is damaged" in capsys.readouterr().err


def test_a_glyph_that_no_font_has_gets_one_line(tmp_path, capsys, recwarn):
    finished(tmp_path, [made.row("wgan", name="\U00013000\U00030000"), "cwgan"])
    publish.report(tmp_path, "html")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("No font has")
    assert "\U00030000" in line
    assert not recwarn


def test_a_run_draws_only_what_changed_and_leaves_no_stale_figure(tmp_path, monkeypatch):
    plan, _ = finished(tmp_path, ["wgan"])
    (figures := tmp_path / "figures").mkdir()
    publish.report(tmp_path, "md", figures)
    (figures / "variants.png").rename(figures / "figure2.png")
    (figures / "notes.png").write_bytes(b"the user's")
    calls, draw = [], publish.draw
    monkeypatch.setattr(publish, "draw", lambda *arguments: calls.append(1) or draw(*arguments))

    def conclude(terminal=False):
        return publish.conclude([made.experiment(tmp_path)], terminal)

    assert conclude() == publish.report(tmp_path, "md")
    assert sorted(path.name for path in figures.iterdir()) == ["notes.png", "variants.pdf", "variants.png"]
    assert conclude(terminal=True).endswith("report.html\n")
    assert len(calls) == 1
    (figures / "variants.pdf").unlink()
    conclude()
    assert (figures / "variants.pdf").exists()
    outdated = made.experiment(tmp_path)
    made.finish(tmp_path, plan, "wgan", [71, 72, 73])
    publish.conclude([outdated], terminal=False)  # a runner that ends while another still writes
    conclude()
    assert "72.0 ± 1.0" in (tmp_path / "report.html").read_text()


def test_a_chosen_folder_keeps_the_users_own_files(tmp_path):
    finished(tmp_path / "m", ["wgan"])
    publish.report(tmp_path / "m", "md", figures := tmp_path / "paper")
    (figures / "variants.pdf").rename(figures / "sweep.pdf")
    (figures / "figure1.png").write_bytes(b"drawn by hand")
    publish.report(tmp_path / "m", "md", figures)
    assert sorted(path.name for path in figures.iterdir()) == ["figure1.png", "variants.pdf", "variants.png"]


def test_a_read_only_folder_costs_one_line(tmp_path, monkeypatch, capsys):
    def refuse(path, _):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    made.ask(tmp_path, made.plan(["wgan"]))
    monkeypatch.setattr(publish.page_file, "write_atomically", refuse)
    screen = publish.conclude([made.experiment(tmp_path)], terminal=True)
    assert "single GAN" in screen
    assert "report.html" not in screen
    (line,) = capsys.readouterr().err.splitlines()
    assert "Read-only file system" in line


def test_other_values_of_lambda_join_figures_2_and_3(tmp_path):
    tied = [f"regularized_ensemble(lam={lam}, reading=mean)" for lam in (0.001, 1)]
    labels = ["wgan", "full_ensemble", "equivalent_ensemble", *tied]
    plan = made.ask(tmp_path, made.plan(labels))
    for label in labels:
        made.finish(tmp_path, plan, label, [1, 2, 3])
    plots = {plot.name: plot.figure for plot in curves.plots(views([made.experiment(tmp_path)])[0], "images")}
    legends = [[text.get_text() for text in plots[f"figure{n}"].legends[0].texts] for n in (1, 2, 3)]
    assert ["λ = 1" in legend for legend in legends] == [False, True, True]
