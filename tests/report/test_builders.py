"""A row is drawn and named as what its builder makes it, whatever its variant is called."""

import pytest

from bench.report.figures import curves, style, tradeoffs
from bench.report.names import short_names
from bench.report.view import views
from tests.report import made

ENSEMBLE = "equivalent_ensemble"
TIED = "regularized_ensemble"


def view_of(folder, rows, **fields):
    """Return the view of these rows, in which the i-th has a mean distance of i + 2."""
    plan = made.ask(folder, made.plan(rows, **fields))
    for i, row in enumerate(plan.rows):
        made.finish(folder, plan, row.label, [i + 1, i + 2, i + 3], kept=[0.9, 0.9, 0.9])
    (view,) = views([made.experiment(folder)])
    return view


def by_name(plots):
    return {plot.name: plot for plot in plots}


def styles(plot):
    """Return each line's colour and dashes, by its label in the legend."""
    (legend,) = plot.figure.legends
    lines = zip(legend.texts, legend.legend_handles, strict=True)
    return {text.get_text(): (line.get_color(), line.get_linestyle()) for text, line in lines}


def tied(variant, lam, **fields):
    return made.row(f"{variant}(lam={lam}, reading=mean, solver=proximal)", builder=TIED, **fields)


def test_a_renamed_builder_gets_the_papers_line(tmp_path):
    rows = [made.row("base", builder="wgan"), made.row("mine", builder=ENSEMBLE), made.row("mix", builder="gmgan")]
    plots = by_name(curves.plots(view_of(tmp_path, [*rows, tied("weak", 0.001, name="weak")]), "images"))
    assert styles(plots["figure1"]) == {"base": (style.RED, ":"), "mine": (style.BLUE, "-")}
    assert styles(plots["figure2"]) == {"mine": (style.RED, ":"), "weak": ("black", "--")}


def test_a_papers_name_on_another_builder_counts_for_nothing(tmp_path):
    rows = [made.row("wgan", builder="my_gan"), made.row("full_ensemble", builder="gmgan"), ENSEMBLE, "x_ensemble"]
    view = view_of(tmp_path, rows)
    assert list(by_name(curves.plots(view, "images"))) == ["variants"]
    names = short_names(view.experiment)
    assert (names["wgan"], names["full_ensemble"]) == ("wgan", "full_ensemble")


def test_a_plug_in_does_not_stand_in_for_a_model_of_the_paper(tmp_path):
    view = view_of(tmp_path, ["wgan", ENSEMBLE, made.row("full_ensemble", builder="my_gan")])
    figure = by_name(curves.plots(view, "images"))["figure1"]
    assert styles(figure)["full_ensemble"] != ("black", "--")
    assert figure.caption.endswith("Not all of the paper's rows were run.")


def test_a_papers_figure_owns_up_to_the_rows_that_it_leaves_out(tmp_path):
    rows = ["wgan", "full_ensemble", *(made.row(f"mine(width={i})", builder=ENSEMBLE) for i in range(1, 16))]
    figure = by_name(curves.plots(view_of(tmp_path, rows), "images"))["figure1"]
    assert len(styles(figure)) == 16
    assert figure.caption.endswith("The first 16 of 17 rows are shown.")


def test_lambda_is_swept_across_variants_of_one_builder(tmp_path):
    rows = [tied("c", 0.1), tied("b", 0.2), tied("a", 0.3), made.row("free", builder=ENSEMBLE)]
    rows.append(made.row("a_slower_one", builder=ENSEMBLE, train={"lr": 1e-5}))
    rows.append(made.row(f"{TIED}(lam=0.4, reading=mean, solver=proximal)", builder="my_gan"))
    quality, _ = by_name(tradeoffs.plots(view_of(tmp_path, rows)))["lambda"].figure.axes
    swept, level = quality.lines
    assert swept.get_xydata().tolist() == [[0.1, 2], [0.2, 3], [0.3, 4]]
    assert list(level.get_ydata()) == [5, 5]


def test_a_line_over_lambda_changes_nothing_else(tmp_path):
    rows = [tied(TIED, lam) for lam in (0.1, 0.2, 0.3)]
    rows += [tied("slow", lam, train={"lr": 0.0001}) for lam in (0.4, 0.5, 0.6)]
    panels = by_name(tradeoffs.plots(view_of(tmp_path, rows)))["lambda"].figure.axes[:2]
    assert {axes.get_xlabel(): list(axes.lines[0].get_xdata()) for axes in panels} == {
        "λ (lr = 0.0003)": [0.1, 0.2, 0.3],
        "λ (lr = 0.0001)": [0.4, 0.5, 0.6],
    }


def test_truncation_is_set_against_the_ensembles_by_their_builder(tmp_path):
    rows = [made.row("wgan", truncations=("jacobian 0.9",)), made.row("mine", builder=ENSEMBLE)]
    rows.append(made.row("full_ensemble", builder="my_gan"))
    plot = by_name(tradeoffs.plots(view_of(tmp_path, rows)))["truncation"]
    assert list(styles(plot)) == ["single GAN, by Jacobian norm", "mine"]


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("members", "cluster ensemble"),
        ("variant.cluster_ensemble.members", "cluster ensemble"),
        ("variant.mine.members", "cluster ensemble of 5"),
        ("spare_members", "cluster ensemble of 5"),
    ],
)
def test_a_name_leaves_out_the_members_only_if_its_own_are_swept(tmp_path, key, name):
    label = "cluster_ensemble(members=5)"
    made.ask(tmp_path, made.plan([made.row(label, point={key: 5})], sweep={key: [5]}))
    assert short_names(made.experiment(tmp_path)) == {label: name}
