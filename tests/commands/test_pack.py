import base64
import gzip
import hashlib
import json
import re
import shutil
import socket
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import bench as api
from bench import store
from bench.report import publish
from bench.report.figures import crossing, samples
from bench.report.view import views
from tests.helpers import ROOT, bench, disk_full_after, image_folder, records, report_of
from tests.report import made, studies

BRIEF = ["--matrix", "smoke", "train.steps=2", "eval.samples=20", "eval.mse.steps=1", "eval.extractor=pixels"]
OLD_FORM = ROOT / "tests/fixtures/format-2/packed"
TEXT_FILES = ["record.json", "plans.jsonl", "cells.jsonl", "shared.jsonl", "calibration.jsonl"]


def reports(folder):
    """Return all that is printed of a folder, but for its own path and the commands, which a pack omits."""
    commands = [["report", "--format", form] for form in ("md", "json", "latex", "csv")] + [["status", "--json"]]
    results = [bench(*command, folder) for command in commands]
    assert all(result.code == 0 and result.out for result in results), results
    texts = [result.out.replace(f"{folder}/", "") for result in results]
    return [re.sub(r"\n{2,}", "\n\n", re.sub(r"(?m)^    \S.*$", "", text)).strip() for text in texts]


def packed(source, out):
    result = bench("pack", source, "--out", out)
    assert result.code == 0, result.err
    return out


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def file_of(folder, name):
    (path,) = folder.rglob(name)
    return path


@pytest.fixture
def copy(tmp_path):
    return packed(OLD_FORM, tmp_path / "copy")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(publish, "draw", lambda views, *_: [{} for _ in views])


def test_a_copy_gives_the_same_report_without_weights_real_images_or_paths(tmp_path, here):
    photos = image_folder(tmp_path / "Alice Smith/photos", {"a": 15, "b": 15})
    study = ["variants=[wgan,cluster_ensemble]", "variant.cluster_ensemble.members=2", "seeds=[4,3]"]
    study += ["selection_seeds=[1]", "+tune.train.lr=[1e-4,1e-3]", "data=folder", f"data.path={photos}"]
    study += ["data.name=Portraits"]
    out = tmp_path / "out"
    assert bench("run", *BRIEF, *study, "--out", out).code == 0
    copy = packed(out, tmp_path / "paper/results")

    assert reports(copy) == reports(out)
    assert {path.name for path in contents(copy)} == {*TEXT_FILES, "losses.csv.gz", "pictures.zip", "clusters.npz"}
    text = "".join(file_of(copy, name).read_text("utf-8") for name in TEXT_FILES)
    assert [word for word in ("Alice", tmp_path.name, f'"{socket.gethostname()}"') if word in text] == []
    assert {record.job.data.source.path for record in records(copy)} == {""}

    # Each file opens without this package, and holds what the run's own files do.
    cells = pd.read_json(file_of(copy, "cells.jsonl"), lines=True)
    assert list(cells.name) == sorted(path.parent.name for path in out.glob("*/*/record.json"))
    losses = pd.read_csv(file_of(copy, "losses.csv.gz"))
    assert sorted(name.split("-")[-2] for name in set(losses.name)) == ["seed3"] * 2 + ["seed4"] * 2  # no trial's
    for name, rows in losses.groupby("name"):
        assert rows.to_numpy()[:, 1:].tolist() == pd.read_csv(out / "smoke" / name / "losses.csv").to_numpy().tolist()
    with zipfile.ZipFile(file_of(copy, "pictures.zip")) as pictures:
        assert [name.partition("-seed3-")[2][12:] for name in pictures.namelist()] == ["/samples-2.png"] * 2
        assert all(pictures.read(name) == (out / "smoke" / name).read_bytes() for name in pictures.namelist())
    (clusters,) = out.glob("smoke/clusters/*.npy")
    with np.load(file_of(copy, "clusters.npz")) as stored:
        assert (stored[clusters.stem] == np.load(clusters)).all()
    assert contents(packed(copy, tmp_path / "again")) == contents(copy)


@pytest.mark.parametrize("fixture", ["format-1", "format-1-history", "format-2/packed", "format-2/late"])
def test_what_earlier_releases_wrote_is_packed_whole(tmp_path, fixture):
    source = ROOT / "tests/fixtures" / fixture
    assert reports(packed(source, tmp_path)) == reports(source)
    tables = [api.load_results(folder).drop(columns="folder") for folder in (source, tmp_path)]
    pd.testing.assert_frame_equal(*tables)


def test_both_forms_give_one_page_with_its_samples_and_losses(copy):
    page = publish.report(copy, "html")
    assert page == re.sub(r" *<pre>bench .*</pre>\n", "", publish.report(OLD_FORM, "html"))
    pictures = list(OLD_FORM.rglob("*.png"))
    assert [base64.b64encode(path.read_bytes()).decode() in page for path in pictures] == [True, True]
    losses = [[row.results[0].losses for row in made.experiment(root / "smoke").models] for root in (copy, OLD_FORM)]
    assert losses[0] == losses[1] != [[], []]


def test_arrays_are_drawn_from_a_pack(tmp_path, capsys):
    rng = np.random.default_rng(0)
    digits, shapes = (
        made.experiment(study(tmp_path / "in" / study.__name__)) for study in (studies.digits, studies.shapes)
    )
    path = {"images": rng.integers(256, size=(20, 16, 16, 1), dtype=np.uint8), "margins": rng.random(20)}
    cell = digits.models[0].results[0].folder
    made.picture(cell.picture("samples", 1500, ".png"), 1)
    file = cell.picture("crossing", 1500, ".npz")
    np.savez(file, **path, classes=np.arange(20) // 10, limit=0.5)
    points = rng.random((9, 2))
    file = shapes.models[0].results[0].folder.picture("samples", 10, ".npz")
    np.savez(file, points=points, component=np.zeros(9, int), planes=np.zeros((1, 4, 4), int), radius=3)
    copy = packed(tmp_path / "in", tmp_path / "copy")

    (plot,) = crossing.plots(*views([made.experiment(copy / "digits")]))
    lines = [list(line.get_ydata()) for axes in plot.figure.axes for line in axes.lines]
    assert list(path["margins"]) in lines
    (plot,) = samples.plots(*views([made.experiment(copy / "shapes")]))
    assert sorted(plot.figure.axes[0].collections[0].get_offsets().tolist()) == sorted(points.tolist())
    assert "damaged" not in capsys.readouterr().err


def test_a_packed_cell_has_the_report_and_status_of_its_folder(copy):
    cell = Path(bench("status", copy, "--json").json()[0]["folder"])
    assert not cell.exists()
    assert report_of(cell) == report_of(OLD_FORM / "smoke" / cell.name)
    assert [state["folder"] for state in bench("status", cell, "--json").json()] == [str(cell)]
    assert report_of(file_of(copy, "packed-*")) == report_of(copy)
    bench("report", cell.with_name("wgan-seed7-0123456789ab")).refused("no folder")


def test_the_same_results_give_the_same_bytes_at_any_time_and_place(copy, tmp_path):
    with mock.patch("time.time", return_value=2e9):
        later = packed(shutil.copytree(OLD_FORM, tmp_path / "moved"), tmp_path / "a/b/c")
    assert contents(later) == contents(copy)


def test_a_pack_and_ones_own_results_of_that_name_are_reported_apart(tmp_path):
    own = tmp_path / "results/smoke"
    made.finish(own, made.ask(own, made.plan(["wgan"])), "wgan", [1, 2, 3])
    packed(OLD_FORM, tmp_path / "results/published")
    assert [len(experiment["rows"]) for experiment in report_of(tmp_path / "results")] == [2, 1]


def two_shards(root):
    """Two folders of one plan. The first also has the cells of the second, at a smaller budget."""
    plan = made.plan(["wgan", "cwgan"], claims=["cwgan beats wgan on fd"])
    first, second = root / "first/made", root / "second/made"
    shorter = made.ask(first, made.plan([made.row("cwgan", steps=5)]))
    made.finish(first, shorter, "cwgan", [7, 8, 9])
    plan = made.ask(first, made.checked(first, plan))
    made.finish(first, plan, "wgan", [10, 11, 12])
    shutil.copytree(first / "plans", second / "plans")
    made.finish(second, plan, "cwgan", [1, 1.1, 1.2])
    return first, second


@pytest.mark.parametrize("second_is_packed", [True, False])
def test_copies_merge_as_their_folders_do(tmp_path, second_is_packed):
    first, second = two_shards(tmp_path)
    merged = packed(first, tmp_path / "merged")
    other = packed(second, tmp_path / "other") if second_is_packed else second.parent
    shutil.copytree(other, merged, dirs_exist_ok=True)
    shutil.copytree(second, first, dirs_exist_ok=True)
    assert report_of(merged)[0]["claims"][0]["verdict"] == "holds"
    assert reports(merged) == reports(first.parent)
    assert reports(packed(merged, tmp_path / "again")) == reports(first.parent)


def test_a_later_pack_adds_its_measurements_to_an_earlier_one(tmp_path):
    source = tmp_path / "out/made"
    for index, extractors in enumerate([("pixels",), ("pixels", "resnet18")]):
        plan = made.ask(source, made.checked(source, made.plan(["wgan"], extractors=extractors)))
        made.finish(source, plan, "wgan", [1, 2, 3])
        packed(source, tmp_path / str(index))
    for order in ("01", "10"):
        for place, index in enumerate(order):  # they are read in the order of their names
            shutil.copytree(file_of(tmp_path / index, "packed-*"), tmp_path / order / f"made/packed-{place:012}")
        assert report_of(tmp_path / order) == report_of(source)


def test_two_matrix_files_of_one_name_stay_apart_and_one_files_studies_pool(tmp_path):
    source = tmp_path / "out/made"
    for seed, (place, study) in enumerate([("alice", "s1"), ("bob", "s2"), ("bob", "s3")]):
        file = str(tmp_path / place / "mine.yaml")
        plan = made.plan(["wgan"], seeds=(seed,), file=file, content=study, study=study, plugins=(f"{file}.py",))
        made.finish(source, made.ask(source, plan), "wgan", [1])
    copy = packed(source, tmp_path / "copy")
    assert [experiment["rows"][0]["seeds"] for experiment in report_of(copy)] == [[1, 2], [0]]
    assert reports(copy) == reports(source.parent)
    assert not any(b"alice" in content or b"bob" in content for content in contents(copy).values())
    assert contents(packed(copy, tmp_path / "again")) == contents(copy)


def read_all_text(directory):
    """Return the names and the decompressed contents of all files in a pack."""
    parts = []
    for path, content in contents(directory).items():
        if path.suffix == ".zip":
            content = " ".join(zipfile.ZipFile(directory / path).namelist()).encode()
        parts += [str(path), (gzip.decompress(content) if path.suffix == ".gz" else content).decode(errors="ignore")]
    return "\n".join(parts)


def assert_anonymous_with_same_results(source, tmp_path, *private_words):
    copy = packed(source, tmp_path / "copy")
    text = read_all_text(copy)
    assert [word for word in (*private_words, tmp_path.name) if word.lower() in text.lower()] == []

    def summarize(directory):
        return [
            (
                sorted(json.dumps([row["seeds"], row["metrics"]]) for row in experiment["rows"]),
                [claim["verdict"] for claim in experiment["claims"]],
            )
            for experiment in report_of(directory)
        ]

    assert summarize(copy) == summarize(source)
    assert contents(packed(copy, tmp_path / "again")) == contents(copy)
    return copy


def test_a_failure_is_packed_without_its_message(tmp_path):
    source = tmp_path / "made"
    made.fail(source, made.ask(source, made.plan(["wgan"])), "wgan", 0, cause="alice/photos/1.png: Permission denied")
    copy = assert_anonymous_with_same_results(source, tmp_path, "alice")
    assert bench("status", copy, "--json").json()[0]["status"] == "failed"


@pytest.mark.parametrize("path", ["{root}/Smith, John/private", "~/Smith [2]/private", "../Smith=é/private", "private"])
def test_no_directory_name_of_the_data_is_packed(tmp_path, here, monkeypatch, path):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    path = path.format(root=tmp_path)
    image_folder(Path(path).expanduser(), {"a": 15, "b": 15})
    overrides = ["variants=[wgan]", "claims=[]", "data=folder", f"data.path='{path}'"]
    assert bench("run", *BRIEF, *overrides, "--out", tmp_path / "out").code == 0
    (cell,) = (tmp_path / "out/smoke").glob("wgan-*")
    cell.rename(cell.with_name("for Smith"))
    assert_anonymous_with_same_results(tmp_path / "out", tmp_path, "Smith", "private")


def test_swept_paths_are_packed_as_aliases(tmp_path, here, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for count, path in enumerate(["train", "trainSmith", "Jones, Al/scans"], start=15):
        image_folder(tmp_path / path, {"a": count, "b": 15})
    overrides = ["variants=[wgan,cwgan]", "seeds=[0,1]", "claims=['cwgan beats wgan on fd']", "data=folder"]
    overrides += ["data.path=train", "+sweep.data.path=[train,trainSmith,'Jones, Al/scans']"]
    assert bench("run", *BRIEF, *overrides, "--out", "out").code == 0
    copy = assert_anonymous_with_same_results(tmp_path / "out", tmp_path, "Smith", "Jones", "scans", "=train")
    assert len({claim["point"]["data.path"] for claim in report_of(copy)[0]["claims"]}) == 3


PLUGIN_WITH_PATHS = """
from bench.models import BUILDERS, register

@register
def pretrained(setup, weights: str = "", cache: str = "/home/Miller/cache", mode: str = "linear"):
    return BUILDERS["wgan"](setup)
"""


@pytest.mark.parametrize(
    "overrides",
    [
        [
            "+variant.pretrained.weights=['~/Smith/a.pt','../Jones x/b.pt']",
            "claims=['pretrained(weights=~/smith/a.pt) beats pretrained(weights=../Jones x/b.pt) on fd']",
        ],
        ["+tune.weights=['/Smith, J/a','/Jones/b']", "selection_seeds=[9]", "claims=['pretrained beats wgan on fd']"],
    ],
    ids=["listed", "tuned"],
)
def test_paths_in_plugin_options_are_packed_as_aliases(tmp_path, here, overrides):
    (tmp_path / "mine.py").write_text(PLUGIN_WITH_PATHS)
    overrides = [f"plugins=[{tmp_path}/mine.py]", "variants=[wgan,pretrained]", "seeds=[0,1]", *overrides]
    assert bench("run", *BRIEF, *overrides, "--out", tmp_path / "out").code == 0
    copy = assert_anonymous_with_same_results(tmp_path / "out", tmp_path, "Smith", "Jones", "Miller")
    assert '"mode":"linear"' in read_all_text(copy)
    assert all(row.pictured("samples") and row.results[0].losses for row in made.experiment(copy / "smoke").models)


def test_commands_that_need_weights_say_so_and_change_nothing(copy, tmp_path, here):
    cell = bench("status", copy, "--json").json()[0]["folder"]
    before = contents(tmp_path)
    bench("run", *BRIEF, "--out", copy).refused("bench pack", "weights", "another --out")
    for target in (copy, cell):
        bench("eval", target).refused("bench pack", "weights")
    for target in (copy / "smoke", file_of(copy, "packed-*"), cell):
        bench("sample", target, "--out", tmp_path / "samples").refused("bench pack", "weights")
        bench("export", target, "--out", tmp_path / "generator.pt2").refused("bench pack", "weights")
    bench("score", cell, tmp_path / "samples.npz").refused("bench pack", "weights")
    assert contents(tmp_path) == before


def test_eval_passes_over_a_pack_beside_ones_own_results(tmp_path, here):
    assert bench("run", *BRIEF, "variants=[wgan]", "claims=[]", "--out", tmp_path).code == 0
    published = packed(OLD_FORM, tmp_path / "published")
    before = contents(published)
    result = bench("eval", tmp_path, "eval.samples=30")
    assert (result.code, result.err.count("Skipping"), contents(published)) == (0, 1, before)
    assert set(api.load_results(tmp_path / "smoke").samples) >= {20, 30}


def test_line_endings_from_git_change_nothing(copy):
    for name in TEXT_FILES:
        file = file_of(copy, name)
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert reports(copy) == reports(OLD_FORM)


DAMAGE = {
    "cut short": lambda content: content[:-20],
    "without its last line": lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
    "in conflict": lambda content: b"<<<<<<< HEAD\n" + content + b"=======\n" + content + b">>>>>>> theirs\n",
    "empty": lambda content: b"",
}


@pytest.mark.parametrize("name", [*TEXT_FILES, "losses.csv.gz"])
def test_a_damaged_or_missing_file_is_named_and_gives_no_numbers(copy, name):
    file = file_of(copy, name)
    content = file.read_bytes()
    for damage in DAMAGE.values():
        file.write_bytes(damage(content))
        bench("report", copy).refused(file, "damaged", "pack the results again")
    file.unlink()
    bench("report", copy).refused(file, "missing")


def rewrite(copy, name, content):
    """Replace a file, and its checksum with it."""
    file_of(copy, name).write_bytes(content)
    manifest = json.loads(file_of(copy, "record.json").read_bytes())
    manifest["sha256"][name] = hashlib.sha256(content).hexdigest()
    file_of(copy, "record.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        (b'"name":"wgan', b'"name":"../wgan', "damaged"),
        (b'"protocol":"pixels-', b'"protocol":"unknown-', "damaged"),
        (b'"seed":1', b'"seed":5', "damaged"),  # its snapshots are then another cell's
        (b"\n", b"\n[]\n", "damaged"),
        (b'"record":{"format":2', b'"record":{"format":4', "newer release"),
        (b'"record":{', b'"record":{"novelty":1,', "newer release"),
    ],
)
def test_so_is_a_line_that_makes_no_sense(copy, old, new, word):
    rewrite(copy, "cells.jsonl", file_of(copy, "cells.jsonl").read_bytes().replace(old, new))
    bench("status", copy).refused("cells.jsonl", word)


# The ids are given because gzip's bytes hold the time, and every test process must collect the same names.
@pytest.mark.parametrize(
    "content",
    [b"text", gzip.compress(b"name,step\na,1\n"), gzip.compress(b"name" * 99)[:-9]],
    ids=["text", "other columns", "cut short"],
)
def test_and_a_table_of_losses_that_makes_none(copy, content):
    rewrite(copy, "losses.csv.gz", content)
    bench("status", copy).refused("losses.csv.gz", "damaged")


def test_a_pack_has_a_format_that_earlier_releases_refuse_and_this_one_refuses_the_next(copy):
    manifest = file_of(copy, "record.json")
    with pytest.raises(api.InputError, match="newer release"):  # as they read every `record.json`
        store.CellFolder(manifest.parent).read()
    manifest.write_text('{"format": 4}')
    bench("report", copy).refused("format 4", "upgrade")


def test_pictures_may_be_removed_but_not_damaged_and_lead_nowhere(copy, tmp_path, no_figures):
    pictures = file_of(copy, "pictures.zip")
    page = publish.report(copy, "html")
    whole = contents(copy)
    with zipfile.ZipFile(pictures, "a") as archive:
        for name in ("../samples-6.png", "../../../samples-6.png", f"{tmp_path}/samples-6.png"):
            archive.writestr(name, b"other")
    before = contents(tmp_path)
    assert (publish.report(copy, "html"), contents(tmp_path)) == (page, before)
    assert contents(packed(copy, tmp_path / "again")) == whole

    pictures.write_bytes(pictures.read_bytes()[:1000])
    bench("report", copy).refused(pictures, "damaged")
    pictures.unlink()
    assert reports(copy) == reports(OLD_FORM)


def test_it_overwrites_nothing(tmp_path):
    for name in ("a", "b"):
        shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / name)
    before = sorted(tmp_path.rglob("*"))
    bench("pack", tmp_path / "a", "--out", tmp_path / "b").refused("exists already")
    bench("pack", tmp_path, "--out", tmp_path / "c").refused("one name")
    bench("pack", next(tmp_path.rglob("cwgan*")), "--out", tmp_path / "c").refused("one cell")
    assert sorted(tmp_path.rglob("*")) == before


def test_an_interrupted_pack_leaves_nothing_that_passes_for_results(tmp_path):
    with disk_full_after(3):
        bench("pack", OLD_FORM, "--out", tmp_path).refused("No space")
    assert not list(tmp_path.iterdir())
