"""What the finished page opens with, and that nothing on it is hidden, clipped or renamed."""

import base64
import html
import json
import re

import pytest

from bench import store
from bench.report import publish
from bench.report.figures import curves, forest, tradeoffs
from bench.report.view import views
from tests.helpers import bench
from tests.report import browser, made, studies
from tests.report.reading import rendered, table, tables

ENSEMBLE = "equivalent_ensemble"
PAPERS_CLAIM = "whether the equivalent ensemble beats the single GAN on FD"


@pytest.fixture(scope="module")
def photos_folder(tmp_path_factory):
    return studies.photos(tmp_path_factory.mktemp("study") / "photos")


@pytest.fixture(scope="module")
def photos(photos_folder):
    return publish.report(photos_folder, "html")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(publish, "draw", lambda views, *_: [{} for _ in views])


def text_of(page):
    body = re.sub(r"<(style|script|pre)>.*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub("<.*?>", " ", body, flags=re.S)).split())


def drawn(room, folder, *arguments):
    return {plot.name: plot.figure for plot in room.plots(*views([made.experiment(folder)]), *arguments)}


def test_the_central_claim_leads_though_it_is_undecided_and_no_claim_is_only_counted(photos):
    text = text_of(photos)
    main_claim = re.search('<p class="main-claim">(.*?)</p>', photos)[1]
    assert main_claim.startswith(f"It is undecided {PAPERS_CLAIM} (1.73× under resnet18_64px, which says no; 1.04×")
    assert "more claim" not in text
    findings = re.search('<ul class="findings">(.*?)</ul>', photos, re.S)[1]
    assert findings.count(" beats the ") == 5


def test_it_leads_among_several_experiments_too(photos_folder, tmp_path):
    markdown = publish.report([photos_folder, studies.shapes(tmp_path / "toy")], "md")
    assert f"photographs**: It is undecided {PAPERS_CLAIM}." in markdown
    assert "shapes**: The equivalent ensemble beats the single GAN on off support" in markdown  # its table's metric


@pytest.mark.parametrize("fd", [[1, 1.1, 1.2], [1, 10, 30], [30, 31, 32]])
def test_the_main_claim_is_the_same_whatever_its_verdict(tmp_path, fd):
    claims = ["cwgan beats wgan on fd", "gmgan beats wgan on fd"]
    plan = made.ask(tmp_path, made.plan(["wgan", "cwgan", "gmgan"], claims=claims))
    for label, values in (("wgan", [10, 10.1, 9.9]), ("cwgan", fd), ("gmgan", [2, 2.1, 2.2])):
        made.finish(tmp_path, plan, label, values)
    first, second, *_ = json.loads(publish.report(tmp_path, "json"))[0]["findings"]
    assert ("cWGAN" in first, "GM-GAN beats" in second) == (True, True)


def test_figure_1_has_the_winners(photos_folder):
    figure = drawn(curves, photos_folder, "images")["figure1"]
    names = [text.get_text() for text in figure.legends[0].texts]
    assert names == ["single GAN", "equivalent ensemble", "projection cGAN", "shared-critic ensemble"]


def test_the_page_opens_with_the_claim_then_real_images_beside_its_samples_then_the_controls(tmp_path, no_figures):
    plan = made.plan(["cwgan", "wgan", ENSEMBLE], claims=[f"{ENSEMBLE} beats wgan on fd"])
    plan = made.ask(tmp_path, made.checked(tmp_path, plan))
    pictures = {}
    for seed, row in enumerate(plan.rows):
        cell, *_ = made.finish(tmp_path, plan, row.label, [10 - 4 * seed, 10.1 - 4 * seed, 10.2 - 4 * seed])
        pictures[row.label] = made.picture(cell.picture("samples", 10, ".png"), 10, seed)
    real = store.MatrixFolder(tmp_path).real_picture(plan.job(plan.rows[0], plan.rows[0].candidates[0], 0))
    pictures["real"] = made.picture(real, 10, seed=9)
    page = publish.report(tmp_path, "html")
    in_order = [base64.b64encode(pictures[name]).decode() for name in ("real", ENSEMBLE, "wgan")]
    parts = ["The equivalent ensemble beats the single GAN", *in_order, "noise with the data", "All findings"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert "has no real images" not in page

    tops = "[...document.querySelectorAll('.evidence img')].map(image => image.getBoundingClientRect().top)"
    laptop, phone = browser.evaluate([(page, 1280), (page, 390)], tops, tmp_path)
    assert laptop[0] == laptop[1] == laptop[2] < 200
    assert phone[0] == phone[1]


def test_a_packed_folder_says_that_it_has_no_real_images_and_shows_them_once_it_has(
    photos_folder, tmp_path, no_figures
):
    assert bench("pack", photos_folder, "--out", tmp_path).code == 0
    folder = tmp_path / "photos"
    plan = made.experiment(folder).plan
    real = store.MatrixFolder(folder).real_picture(plan.job(plan.rows[0], plan.rows[0].candidates[0], 0))
    assert "has no real images" in publish.report(folder, "html")
    png = made.picture(real, 20)
    assert base64.b64encode(png).decode() in publish.report(folder, "html").partition("All findings")[0]


CLIPPED = """(() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const remarks = [...document.querySelectorAll("td, td small")].filter(
    element => !element.children.length && /still improving|not clearly better/.test(element.textContent));
  const isClipped = element =>
    element.getBoundingClientRect().right > element.closest(".scroll").getBoundingClientRect().right + 1;
  const page = document.documentElement;
  return [remarks.length, remarks.filter(isClipped).length, page.scrollWidth - page.clientWidth];
})()"""


def test_no_remark_is_clipped_on_a_laptop_or_a_phone(photos, tmp_path):
    for remarks, clipped, overflow in browser.evaluate([(photos, 1280), (photos, 390)], CLIPPED, tmp_path):
        assert (remarks > 10, clipped, overflow) == (True, 0, 0)


def test_a_row_has_one_name_on_the_page_and_keeps_its_label_for_programs(photos, photos_folder):
    labels = ["wgan", "projection_cgan", ENSEMBLE, "shared_critic_ensemble", "shared_critic_clusters(critic=shared)"]
    assert [label for label in labels if label in text_of(photos).replace("wgan objective", "")] == []
    assert [row["variant"] for row in table(photos_folder, "Results")[:5]] == labels
    assert [row["label"] for row in json.loads(publish.report(photos_folder, "json"))[0]["rows"]] == labels


def test_so_have_its_failures_and_notes(tmp_path, no_figures):
    plan = made.ask(tmp_path, made.plan([made.row("wgan", name="baseline", kept={})]))
    made.finish(tmp_path, plan, "wgan", [1, 2])
    made.fail(tmp_path, plan, "wgan", 2)
    text = text_of(publish.report(tmp_path, "html"))
    assert ("baseline seed 2 failed" in text, "The weights of baseline" in text) == (True, True)
    assert "wgan" not in text.replace("wgan objective", "")


@pytest.mark.parametrize(("rates", "edges"), [([0.1, 0.2], []), ([0.1, 0.2, 0.3], ["train.lr"])])
def test_a_grid_of_two_values_has_no_edge(tmp_path, rates, edges):
    tune = {"train.lr": rates}
    plan = made.ask(tmp_path, made.plan([made.row("wgan", tune=tune)], tune=tune, selection_seeds=(9,)))
    for rate in rates:
        made.finish(tmp_path, plan, "wgan", [100 * rate], seeds=[9], values={"train.lr": rate})
    assert json.loads(publish.report(tmp_path, "json"))[0]["tuning"][0]["at_edge"] == edges
    assert ("edge" in publish.report(tmp_path, "md")) == bool(edges)


def test_remarks_are_words_where_there_is_room_and_symbols_in_a_papers_table(photos, photos_folder, tmp_path):
    quick = studies.digits(tmp_path)
    assert "†" not in photos + publish.report(quick, "md")
    for choice in ({"only_summary": True}, {"columns": ["fd"]}):
        cwgan = tables(rendered(publish.report(quick, "md", **choice)))[0][1]
        assert (cwgan["model"], cwgan["remarks"]) == ("cWGAN", "still improving, over budget")
        assert r"cWGAN $\dagger$+" in publish.report(quick, "latex", **choice)
        assert "remarks" not in publish.report(quick, "csv", **choice)
    texts = [text.get_text() for text in drawn(forest, photos_folder)["claims"].axes[0].texts]
    assert ("both still improving" in texts, "†" in "".join(texts)) == (True, False)


@pytest.mark.parametrize(
    "lambdas", [{"mean": [0.001, 0.01, 1]}, {"mean": [0.001, 0.01, 0.1, 10], "sum": [1e-6, 1e-5, 1e-4, 0.01]}]
)
def test_the_figure_of_lambda_has_a_tick_at_each_power_of_ten(tmp_path, lambdas):
    labels = []
    for reading, values in lambdas.items():
        labels += [f"regularized_ensemble(lam={lam:f}, reading={reading})" for lam in values]
    plan = made.ask(tmp_path, made.plan(labels))
    for label in labels:
        made.finish(tmp_path, plan, label, [1, 2, 3])
    figure = drawn(tradeoffs, tmp_path)["lambda"]
    assert len(figure.axes) == 2 * len(lambdas)
    for axes in figure.axes:
        ticks = [float(tick.get_text()) for tick in axes.get_xticklabels()]
        assert {value for value in axes.lines[0].get_xdata() if f"{value:e}".startswith("1.0")} <= set(ticks)


@pytest.mark.parametrize("upgraded", ["this package", "matplotlib"])
def test_the_page_is_drawn_again_after_an_upgrade(tmp_path, monkeypatch, upgraded):
    made.finish(tmp_path, made.ask(tmp_path, made.plan(["wgan"])), "wgan", [1, 2, 3])
    drawings = []
    monkeypatch.setattr(publish, "draw", lambda *_: drawings.append(1) or [{}])
    for _ in range(2):
        publish.conclude([made.experiment(tmp_path)], terminal=False)
    assert len(drawings) == 1
    if upgraded == "this package":
        monkeypatch.setattr(publish, "__version__", "99")
    else:
        version = publish.metadata.version
        monkeypatch.setattr(publish.metadata, "version", lambda name: "99" if name == upgraded else version(name))
    publish.conclude([made.experiment(tmp_path)], terminal=False)
    assert len(drawings) == 2
