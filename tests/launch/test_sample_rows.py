"""Rows whose samples come from files, from the matrix to the verdict."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import bench as api
from tests.helpers import PIXELS, InProcess, bench, records, report_of, tasks_of
from tests.launch.test_slurm import cluster  # noqa: F401

BRIEF = ["train.steps=2", "eval.points=1", "eval.mse.steps=1"]
NEED_A_GENERATOR = {"mse", "distinct_params"}


def run(out, *overrides, matrix="smoke"):
    result = bench("run", "--matrix", matrix, "--out", out, *BRIEF, *overrides)
    assert result.code == 0, result.err
    return result


def noise(seed, count=60, size=16):
    return np.random.default_rng(seed).integers(256, size=(count, size, size), dtype=np.uint8)


def write(folder, name, seeds, salt=0, **options):
    """Write a file of noise for each seed, and return the override that makes them a row."""
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        np.savez(folder / f"{name}-{seed}.npz", images=noise([salt, seed, *name.encode()], **options))
    return f"+variant.{name}.samples={folder}/{name}-{{seed}}.npz"


def rows_of(out):
    return {row["label"]: row for row in report_of(out)[0]["rows"]}


def cell(out, label, seed):
    (path,) = out.glob(f"*/{label}-seed{seed}-*")
    return path


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, private_cache):
    """Two trained rows, and each one's exported samples as a row of its own."""
    root = tmp_path_factory.mktemp("mixed")
    out = root / "results"
    common = ["seeds=[0,1,2]", "eval.extractor=[classifier,pixels]"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.launch.campaign.Pool", InProcess)
        patch.setattr("bench.report.publish.conclude", lambda found, terminal: "")
        run(out, *common, "variants=[wgan,cwgan]", "claims=[cwgan beats wgan on fd]")
        for seed in range(3):
            assert bench("sample", cell(out, "wgan", seed), "--out", root / "plain" / str(seed)).code == 0
            assert bench("sample", cell(out, "cwgan", seed), "--out", root / f"told-{seed}.npz").code == 0
        run(
            out,
            *common,
            "variants=[wgan,cwgan,plain,told]",
            f"+variant.plain.samples={root}/plain/{{seed}}",
            f"+variant.told.samples={root}/told-{{seed}}.npz",
            "+variant.told.generator_params=35.7e6",
            "+variant.told.flops=2e15",
            "claims=[told beats plain on fd]",
        )
    return SimpleNamespace(root=root, out=out)


def test_exported_samples_read_exactly_as_their_cells(mixed):
    rows = rows_of(mixed.out)
    for trained, from_files in (("wgan", "plain"), ("cwgan", "told")):
        expected = {name: value for name, value in rows[trained]["metrics"].items() if name not in NEED_A_GENERATOR}
        assert {"fd", "between", "copied", "kid", "recall", "diversity"} <= expected.keys()
        assert rows[from_files]["metrics"] == expected
        for key in ("seeds", "other_extractors", "class_share", "class_agreement"):
            assert rows[from_files][key] == rows[trained][key]
        for seed in range(3):
            doubtful = [next(cell(mixed.out, name, seed).glob("doubtful-*")) for name in (trained, from_files)]
            assert doubtful[0].read_bytes() == doubtful[1].read_bytes()
    assert (rows["plain"]["class_agreement"], len(rows["told"]["class_agreement"])) == (None, 10)

    of_cells, of_files = report_of(mixed.out)[0]["claims"]
    assert (of_files["claim"], of_files["seeds"]) == ("told beats plain on fd", [3, 3])
    assert (of_files["verdict"], of_files["comparisons"]) == (of_cells["verdict"], of_cells["comparisons"])


def test_only_declared_costs_are_shown_and_as_declared(mixed):
    rows = rows_of(mixed.out)
    costs = ("generator_params", "critic_params", "steps", "images", "flops")
    assert [rows["plain"][key] for key in costs] == [None] * 5
    assert rows["told"]["declared"] == {"generator_params": 35_700_000, "flops": 2e15}
    assert [rows[label]["over_budget"] for label in ("wgan", "plain", "told")] == [False, False, True]
    assert not {"still improving", "never improved", "stalled"} & {*rows["plain"]["health"], *rows["told"]["health"]}

    for form in ("md", "latex"):
        text = bench("report", mixed.out, "--format", form).out.replace("\\allowbreak", "")
        assert "35,700,000 (declared)" in text
        assert "Equal among the rows trained here" in text
        assert "The rows plain and told were scored from sample files" in text
        assert not re.search(r"Equal:|\(0 to|objective none|train\.objective", text)

    table = api.load_results(mixed.out)
    from_files = table[table.from_files]
    assert set(from_files.label) == {"plain", "told"}
    assert len(from_files) == 2 * 3 * 2  # rows, seeds and extractors, with no curve
    assert from_files[["step", "images", "train_seconds", "critic_params", "mse", "setting"]].isna().all(axis=None)
    assert set(from_files[from_files.over_budget].generator_params) == {35_700_000}


def test_the_page_has_their_pictures_and_no_curves(mixed, monkeypatch):
    from bench.report.figures import style

    legends = {}
    canvas = style.canvas

    def recording(title, height, legend):
        figure, foot = canvas(title, height, legend)
        legends[figure] = [name for name, _ in legend]
        return figure, foot

    monkeypatch.setattr(style, "canvas", recording)
    monkeypatch.setattr("bench.report.figures._file", lambda figure, suffix: b"")
    result = bench("report", mixed.out, "--format", "html")
    assert result.code == 0, result.err
    named = [legend for legend in legends.values() if any(name.startswith(("plain", "told")) for name in legend)]
    assert named == [["single GAN", "cWGAN", "told (size declared)"]]
    assert "35,700,000 (declared)" in result.out
    pictures = {path.name for path in cell(mixed.out, "plain", 0).glob("*-0.png")}
    assert pictures == {"samples-0.png", "nearest-0.png", "doubtful-0.png", "framed-0.png"}


def test_commands_on_such_a_cell(mixed, tmp_path):
    folder = cell(mixed.out, "plain", 1)
    bench("sample", folder, "--out", tmp_path / "more").refused("no generator", "plain/1")
    bench("export", folder, "--out", tmp_path / "G.pt2").refused("no generator")
    scored = bench("score", folder, mixed.root / "plain" / "1", "--extractor", "classifier", "--json").json()
    assert scored["fd"] == pytest.approx(rows_of(mixed.out)["plain"]["metrics"]["fd"]["values"][1], rel=1e-6)
    pooled = bench("score", folder, mixed.root / "plain", "--metrics", "fd", "--json").json()
    assert "variant.NAME.samples" in pooled["warnings"][0]
    (state,) = bench("status", folder, "--json").json()
    assert (state["status"], state["steps"]) == ("done", None)

    assert bench("pack", mixed.out, "--out", tmp_path / "packed").code == 0
    assert not list((tmp_path / "packed").rglob("*.pt"))
    assert rows_of(tmp_path / "packed") == rows_of(mixed.out)
    assert str(mixed.root) not in (cell(mixed.out, "plain", 1) / "record.json").read_text().split("provenance")[0]


def test_a_matrix_of_only_files_states_no_training(tmp_path, here):
    from bench import store
    from bench.experiment.folders import experiments
    from bench.report import publish

    rows = [write(tmp_path, "a", [0, 1], size=28), write(tmp_path, "b", [41, 42, 43], size=28)]
    settings = [PIXELS, "data.size=28", "variants=[a,b]", "max_seeds=8", "+tune.train.lr=[1e-4,1e-3]"]
    settings += ["selection_seeds=[42]", "claims=[a beats b on fd]"]
    run(tmp_path / "out", *rows, *settings)
    (report,) = report_of(tmp_path / "out")
    assert [(row["label"], row["seeds"]) for row in report["rows"]] == [("a", [0, 1]), ("b", [41, 42, 43])]
    assert (report["budget"], report["looks"], report["tuning"]) == (None, [], [])
    assert (report["claims"][0]["seeds"], report["claims"][0]["remark"].count("waits")) == ([2, 3], 0)

    (experiment,) = experiments(store.matrix_folders(tmp_path / "out")[0])
    texts = [publish.compact(experiment), bench("report", tmp_path / "out", "--columns", "fd").out]
    texts += [bench("report", tmp_path / "out", "--format", form).out for form in ("md", "latex", "html")]
    for text in texts:
        assert "no size or training was held equal" in " ".join(text.split())
        assert not re.search(r"generator updates|Training:|Equal|generator params|dcgan|rmsprop|end of training", text)


def test_looks_add_seeds_to_the_trained_side_alone(tmp_path, here):
    api.export_data("smoke", out=tmp_path / "real.npz")
    real = np.load(tmp_path / "real.npz")["train_images"][..., 0]
    for seed in range(4):
        others = np.random.default_rng(seed).permutation(real)
        lowest_bits = noise(seed, len(real)) & 1  # two seeds may blend the same pair
        np.savez(tmp_path / f"good-{seed}.npz", (0.7 * real + 0.3 * others).astype(np.uint8) ^ lowest_bits)
    good = f"+variant.good.samples={tmp_path}/good-{{seed}}.npz"
    settings = [PIXELS, "seeds=[0,1]", "max_seeds=3"]
    run(tmp_path / "out", good, *settings, "variants=[wgan,good]", "claims=[good beats wgan on fd]")
    (claim,) = report_of(tmp_path / "out")[0]["claims"]
    assert (claim["verdict"], claim["seeds"], rows_of(tmp_path / "out")["wgan"]["n"]) == ("holds", [4, 2], 2)

    uneven = write(tmp_path, "uneven", [0])
    shutil.copy(tmp_path / "good-1.npz", tmp_path / "uneven-1.npz")
    run(tmp_path / "out", uneven, *settings, "variants=[wgan,uneven]", "claims=[uneven beats wgan on fd]")
    claim = report_of(tmp_path / "out")[0]["claims"][-1]
    assert (claim["verdict"], claim["seeds"], "waits" in claim["remark"]) == ("undecided", [2, 3], False)
    assert {state["status"] for state in bench("status", tmp_path / "out", "--json").json()} == {"done"}


def test_changed_added_and_lost_files(tmp_path, here):
    out = tmp_path / "project" / "results"
    files = tmp_path / "project" / "out"
    files.parent.mkdir()
    write(files, "a", [0, 1], count=80)
    write(files, "b", [0, 1], count=80)
    matrix = files.parent / "referee.yaml"
    matrix.write_text(
        "extends: smoke\nseeds: [0, 1]\nvariants: [a, b]\nclaims: [a beats b on fd]\neval: {extractor: pixels}\n"
        "variant: {a: {samples: 'out/a-{seed}.npz'}, b: {samples: 'out/b-{seed}.npz'}}"
    )
    run(out, matrix=matrix)
    first = report_of(out)[0]

    (files / "a-0.npz").rename(tmp_path / "a-0.npz")
    np.savez(files / "a-0.npz", np.load(tmp_path / "a-0.npz")["images"][::-1])
    assert "cells to run" not in run(out, "+variant.a.seconds=5", matrix=matrix).err

    write(files, "a", [2], count=80)
    assert "1 of 5 cells to run" in run(out, matrix=matrix).err
    grown = report_of(out)[0]
    assert [(row["label"], row["n"]) for row in grown["rows"]] == [("a", 3), ("b", 2)]
    assert (grown["claims"], [repeat["seeds"] for repeat in grown["repeats"]]) == (first["claims"], [[3, 2]])

    write(files, "a", [1], salt=1, count=80)
    assert "1 of 5 cells to run" in run(out, matrix=matrix).err
    changed = report_of(out)[0]
    today, earlier, _ = changed["rows"]
    assert (today["label"], earlier["label"][:11]) == ("a", "a [earlier,")
    assert np.equal(today["metrics"]["fd"]["values"], earlier["metrics"]["fd"]["values"]).tolist() == [
        True,
        False,
        True,
    ]
    assert changed["claims"][0]["comparisons"] == first["claims"][0]["comparisons"]
    assert changed["claims"][-1]["declared"]["after_seeds_were_seen"]

    (files / "a-1.npz").unlink()
    assert "a-1.npz" in run(out, matrix=matrix).err
    assert report_of(out)[0] == changed

    shutil.rmtree(files)
    out = out.rename(tmp_path / "moved")
    assert report_of(out)[0] == changed
    assert "cells to run" not in run(out, matrix=matrix).err
    assert report_of(out)[0] == changed
    bench("eval", out, "--samples", 81).refused("too few samples", 80, 81)
    bench("eval", out, "eval.truncate=[a]").refused("needs a generator")
    assert bench("eval", out, "--samples", 80).code == 0
    assert (report_of(out)[0]["samples"], rows_of(out)["a"]["n"]) == (80, 3)

    (cell(out, "b", 0) / "snapshot-0.pt").unlink()
    result = bench("run", "--matrix", matrix, "--out", out, *BRIEF, "eval.samples=70")
    assert (result.code, "b-0.npz is gone" in result.err) == (1, True)


def test_a_larger_file_gives_a_fair_choice_whatever_its_order(tmp_path, here):
    distinct = noise(0, count=30)
    np.savez(tmp_path / "sorted-0.npz", images=distinct.repeat(100, axis=0))
    run(tmp_path / "out", PIXELS, "variants=[a]", f"+variant.a.samples={tmp_path}/sorted-{{seed}}.npz")
    # Sixty fair draws meet 26 of the thirty images on average, with a deviation of 1.5. The first sixty meet one.
    met = 60 * (1 - rows_of(tmp_path / "out")["a"]["metrics"]["duplicates"]["mean"])
    assert 21 <= met <= 30
    assert "drawn at random from a larger file" in bench("report", tmp_path / "out").out


def test_labels_stay_with_their_samples(tmp_path, here):
    api.export_data("smoke", out=tmp_path / "real.npz")
    real = np.load(tmp_path / "real.npz")
    order = real["train_labels"].argsort()
    images, labels = real["train_images"][order] ^ 1, real["train_labels"][order]
    np.savez(tmp_path / "a.npz", images=images, labels=np.where(labels < 2, 1 - labels, labels))
    run(tmp_path / "out", "eval.samples=100", "variants=[a]", f"+variant.a.samples={tmp_path}/a.npz")
    # The classifier knows its training images, and the file swaps the labels 0 and 1.
    assert list(rows_of(tmp_path / "out")["a"]["class_agreement"].values()) == [0, 0] + [1] * 8


def test_real_images_among_the_samples_are_counted(tmp_path, here):
    api.export_data("smoke", out=tmp_path / "real.npz")
    real = np.load(tmp_path / "real.npz")
    for seed in range(2):
        images = [real["train_images"][:30], real["held_out_images"][:1], noise(seed, 29)[..., None]]
        np.savez(tmp_path / f"a-{seed}.npz", images=np.concatenate(images))
    run(tmp_path / "out", PIXELS, "variants=[a]", f"+variant.a.samples={tmp_path}/a-{{seed}}.npz")
    text = bench("report", tmp_path / "out").out
    assert "training images, pixel for pixel: 60 of 120" in text
    assert "held-out images, pixel for pixel: 2 of 120" in text
    assert rows_of(tmp_path / "out")["a"]["metrics"]["copied"]["mean"] >= 0.5


def test_tuning_sweeps_and_shards_beside_such_a_row(tmp_path, here):
    settings = [write(tmp_path, "a", [0, 1]), PIXELS, "variants=[wgan,a]", "+sweep.train.batch=[40,80]"]
    settings += ["+tune.train.lr=[1e-4,1e-3]", "selection_seeds=[1]", "extra_selection_seeds=0"]
    for shard in ("1/2", "2/2", "1/2", "2/2"):
        run(tmp_path / "out", *settings, "--shard", shard)
    rows = report_of(tmp_path / "out")[0]["rows"]
    assert [(row["label"], row["seeds"], list(row["tuned"])) for row in rows] == [
        ("wgan", [0], ["train.lr"]),
        ("a", [0, 1], []),
    ] * 2
    assert sum(record.job.files is not None for record in records(tmp_path / "out")) == 2
    assert bench("report", tmp_path / "out").code == 0


def test_a_slurm_job_scores_a_file(cluster, tmp_path):  # noqa: F811
    row = write(tmp_path, "a", [0])
    tasks_of(cluster / "out", *BRIEF, PIXELS, row, "variants=[a]")  # this measures the controls, and spares a job
    run(cluster / "out", "--launcher", "slurm", "slurm.gpus=0", PIXELS, row, "variants=[a]")
    assert ((cluster / "submitted").read_text(), rows_of(cluster / "out")["a"]["n"]) == ("\n", 1)


def test_points_in_the_plane(tmp_path, here):
    api.export_data("toy", "data.per_class=100", out=tmp_path / "real.npz")
    real = np.load(tmp_path / "real.npz")
    points = real["train_points"][:100] + 1e-3
    points[:25] = 0  # the origin is far from every component
    np.savez(tmp_path / "a-0.npz", points=points, labels=real["train_labels"][:100])
    settings = [PIXELS, "data.per_class=100", "seeds=[0]", "eval.samples=100", "variants=[a]"]
    run(tmp_path / "out", *settings, f"+variant.a.samples={tmp_path}/a-{{seed}}.npz", matrix="toy")
    assert rows_of(tmp_path / "out")["a"]["metrics"]["off_support"]["mean"] == 0.25
    result = bench("report", tmp_path / "out", "--figures", tmp_path / "figures")
    assert "damaged" not in result.err
    assert {path.name for path in (tmp_path / "figures").glob("*.png")} == {"samples.png"}


def test_a_dry_run_lists_them_without_sizes(tmp_path):
    words = ["run", "--matrix", "smoke", "--out", tmp_path / "out", PIXELS, write(tmp_path, "a", [0, 1])]
    cells = bench(*words, "variants=[wgan,a]", "--dry-run", "--json").json()
    assert [(each["label"], each["steps"]) for each in cells] == [("wgan", 10), ("a", None), ("a", None)]
    assert bench(*words, "variants=[wgan,a]", "--dry-run").code == 0
    result = bench(*words, "variants=[a]", "--estimate", "--json")
    assert "nothing is trained" in result.err
    for each in result.json():
        assert (each["train_seconds"], each["eval_seconds"] > 0, each["bytes"]) == (0, True, 60 * (256 + 8))
    assert not (tmp_path / "out").exists()


LARGE = """
from torch import nn

from bench.models import register, single

def generator(setup, width):
    layers = [nn.Linear(setup.latents, 2048), nn.ReLU(), nn.Linear(2048, 256), nn.Tanh()]
    return nn.Sequential(*layers, nn.Unflatten(1, setup.shape))

@register
def large(setup):
    return single(setup, generator, lambda setup, width: nn.Sequential(nn.Flatten(), nn.Linear(256, 1)))
"""


def test_a_plug_in_over_the_parameter_budget_is_marked_in_every_format(tmp_path, here):
    (tmp_path / "large.py").write_text(LARGE)
    out = tmp_path / "out"
    run(out, PIXELS, f"plugins=[{tmp_path}/large.py]", "variants=[wgan,large]")
    sizes = [(row["generator_params"], row["over_budget"]) for row in rows_of(out).values()]
    assert sizes == [(12_640, False), (542_976, True)]
    for form in ("md", "latex"):
        assert "over budget" in bench("report", out, "--format", form).out
    table = api.load_results(out)
    assert set(table[table.over_budget].label) == {"large"}
    chosen = bench("report", out, "--columns", "over_budget", "--format", "json").json()
    assert [row["over budget"] for row in chosen] == ["", 542_976 / 12_640]
