"""How a matrix names sample files, the forms that they take, and what is refused."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from tests.helpers import PIXELS, bench, image_folder, load_matrix, plan_of


def noise(seed, count=60, shape=(16, 16)):
    return np.random.default_rng(seed).integers(256, size=(count, *shape), dtype=np.uint8)


def pngs(folder, images, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / name.format(index))


def files_of(path, *overrides):
    (row,) = plan_of(PIXELS, "variants=[a]", f"+variant.a.samples={path}", *overrides).rows
    return row.files


def dry_run(path, *overrides):
    words = ["run", "--matrix", "smoke", "--dry-run", PIXELS, "variants=[a]", f"+variant.a.samples={path}"]
    return bench(*words, *overrides)


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_form_gives_the_same_seeds(tmp_path):
    for seed in (0, 10):
        images = noise(seed)
        np.savez(f"plain-{seed}.npz", images=images)
        np.save(f"floats{seed:03}.npy", images[:, None].repeat(3, axis=1) / 255)
        np.savez(f"batch-{seed}.npz", arr_0=images, mu=np.zeros(3), sigma=np.eye(3))
        pngs(tmp_path / "folders" / str(seed), images)
        pngs(tmp_path / "flat", images, f"{{}}_seed{seed}.png")
        pngs(tmp_path / f"run-{seed}-final" / "all", images, "{}_fake.png")
        pngs(tmp_path / f"run-{seed}-final" / "all", noise(99), "{}_real.png")
        (tmp_path / "shards" / str(seed)).mkdir(parents=True)
        for part in range(2):
            np.savez(f"shards/{seed}/samples_{part}.npz", images[part::2])
    np.savez("together.npz", seed0=noise(0), seed10=noise(10))
    shutil.make_archive("zipped", "zip", ".", "folders")
    (tmp_path / "folders" / "7").mkdir()  # of a run that has yet to write anything

    expected = files_of("plain-{seed}.npz").sets
    assert [(seed, each.count) for seed, each in expected.items()] == [(0, 60), (10, 60)]
    forms = ["floats{seed:03d}.npy", "batch-{seed}.npz", "folders/{seed}", "flat/*_seed{seed}.png", "shards/{seed}"]
    forms += ["run-{seed}-*/all/*_fake.png", "together.npz/seed{seed}", "zipped.zip/{seed}", "fold*/{seed}"]
    assert {form: files_of(form).sets for form in forms} == dict.fromkeys(forms, expected)
    assert files_of("plain-10.npz").sets == {0: expected[10]}
    assert files_of("plain-{seed}.npz", "+variant.a.seeds=[10]").sets == {10: expected[10]}


def test_paths_are_relative_to_where_they_were_written(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "mine.yaml").write_text("extends: smoke\nvariant: {a: {samples: 'out/{seed}'}}")
    typed = ["+variant.b.samples=~/b-{seed}.npz", "+variant.c={samples: 'c/{seed}', steps: 3}"]
    matrix = load_matrix("study/mine.yaml", typed)
    paths = [matrix.variant[name]["samples"] for name in "abc"]
    assert paths == [f"{tmp_path}/study/out/{{seed}}", "/home/me/b-{seed}.npz", f"{tmp_path}/c/{{seed}}"]
    assert matrix.variants == (*load_matrix("smoke").variants, "a", "b", "c")
    assert matrix.without_labels.variants[-3:] == ("a", "b", "c")
    assert load_matrix("study/mine.yaml", [*typed, "variants=[wgan,b]"]).variants == ("wgan", "b")


def test_labels_by_name_number_or_folder(tmp_path):
    image_folder(tmp_path / "pets", {"cat": 12, "dog": 12})
    data = ["data=folder", "data.path=pets"]
    images, labels = noise(0), np.arange(60) % 2
    np.savez("numbers.npz", images=images, labels=labels)
    np.savez("names.npz", images=images, labels=np.array(["cat", "dog"])[labels])
    np.savez("swapped.npz", images=images, labels=1 - labels)
    np.savez("others.npz", images=images, labels=labels + 5)
    pngs(tmp_path / "sorted" / "cat", images[::2])
    pngs(tmp_path / "sorted" / "dog", images[1::2])

    def labels_of(path, *overrides):
        return files_of(path, *data, *overrides).sets[0].labels

    assert labels_of("numbers.npz") == labels_of("names.npz") == labels_of("sorted") != labels_of("swapped.npz")
    assert labels_of("numbers.npz") is not None
    assert labels_of("others.npz") is labels_of("sorted", "+variant.a.labels=none") is None
    dry_run("others.npz", *data, "+variant.a.labels=labels").refused("5, 6", "cat, dog")


def test_grey_samples_of_colour_data_are_three_equal_channels(tmp_path):
    from bench.data.generated import read_generated

    image_folder(tmp_path / "photos", {"cat": 12, "dog": 12})
    np.savez("grey.npz", noise(0))
    plan = plan_of(PIXELS, "data=folder", "data.path=photos", "variants=[a]", "+variant.a.samples=grey.npz")
    samples, _ = read_generated(plan.rows[0].files, 0, plan.data[0].facts)
    assert sorted(map(bytes, samples.take(slice(None)))) == sorted(map(bytes, noise(0)[..., None].repeat(3, axis=3)))


SECOND_FILES = {
    "too few": (noise(1, count=59), ["a-1.npz", "too few", 59, 60]),
    "another size": (noise(1, shape=(32, 32)), ["a-1.npz", "32×32", "16×16"]),
    "colour": (noise(1, shape=(16, 16, 3)), ["a-1.npz", "colour", "grey"]),
    "the same": (noise(0)[::-1], ["a-0.npz", "a-1.npz", "the same samples"]),
    "partly the same": (np.concatenate([noise(0)[:10], noise(1)]), ["a-0.npz", "a-1.npz", "10 of the same"]),
    "features": (np.ones((60, 7)), ["a-1.npz", "(60, 7)", "bench score"]),
    "signed": (noise(1) / 127.5 - 1, ["a-1.npz", "rescale"]),
    "twelve bits": (noise(1).astype(np.uint16) * 16, ["a-1.npz", "variant.a.white_level:"]),
}


@pytest.mark.parametrize(("second", "words"), SECOND_FILES.values(), ids=SECOND_FILES)
def test_a_bad_file_is_refused_by_name(second, words):
    np.savez("a-0.npz", noise(0))
    np.savez("a-1.npz", second)
    dry_run("a-{seed}.npz").refused("variant a", *words)


def test_a_contact_sheet_among_the_samples_is_named(tmp_path):
    pngs(tmp_path / "0", noise(0), "sample{}.png")
    Image.fromarray(noise(1, 1, (128, 128))[0]).save("0/grid.png")
    dry_run("{seed}").refused("grid.png", "128×128", "pattern")
    assert files_of("{seed}/sample*").sets[0].count == 60


def test_a_collapsed_model_may_repeat_itself_across_seeds():
    for seed in range(2):
        np.savez(f"a-{seed}.npz", np.concatenate([noise(9, 10).repeat(5, axis=0), noise(seed, 10)]))
    assert list(files_of("a-{seed}.npz").sets) == [0, 1]


def test_rows_may_share_some_samples_but_not_a_file():
    np.savez("a.npz", noise(0, 100))
    np.savez("chosen.npz", noise(0, 100)[:60])
    dry_run("a.npz", "variants=[a,b]", "+variant.b.samples=a.npz").refused("variants a and b", "the same samples")
    result = dry_run("a.npz", "variants=[a,b]", "+variant.b.samples=chosen.npz")
    assert (result.code, "a and b overlap" in result.err) == (0, True)


def test_bad_settings_are_refused():
    for seed in (0, 2):
        np.savez(f"a-{seed}.npz", noise(seed))
    path = "a-{seed}.npz"
    dry_run(path, "seeds=[0,1,2]").refused("seed 1", "a-1.npz", "variant.a.seeds=[0,2]")
    assert list(files_of(path, "seeds=[0,1,2]", "+variant.a.seeds=[0,2]").sets) == [0, 2]
    np.savez("a-1.npz", noise(1))
    dry_run("b-{seed}.npz").refused("no files", "b-{seed}.npz")
    dry_run("a-0.npz", "+variant.a.seeds=[0,1]").refused("same samples", "{seed}")
    dry_run(path, "+variant.a.generator_param=5").refused("variant.a.generator_params")
    dry_run(path, "+variant.a.flops=-1").refused("variant.a.flops")
    dry_run(path, "eval.truncate=[a]").refused("needs a generator")
    dry_run(path, "variants=[wgan,a]", "claims=[a beats wgan on mse]").refused("mse", "needs a generator")
    dry_run(path, "+sweep.data.per_class=[20,30]").refused("every training set", "{data.per_class}")


def test_a_path_without_a_seed_says_that_it_is_one(tmp_path):
    for seed in range(2):
        pngs(tmp_path / "out" / str(seed), noise(seed))
    assert "all its samples are one seed" in dry_run("out").err
    assert "one seed" not in dry_run("out/{seed}").err


def test_a_dry_run_checks_the_files_against_data_that_is_not_downloaded():
    np.savez("a-0.npz", noise(0))
    assert dry_run("a-{seed}.npz", "data=fashion_mnist").code == 0
    dry_run("a-{seed}.npz", "data=fashion_mnist", "data.size=32").refused("16×16", "32×32")


def test_a_sweep_over_the_data_fills_in_the_path():
    for size in (20, 30):
        np.savez(f"a-{size}-0.npz", noise(size, count=3 * size))
    path = "+variant.a.samples=a-{data.per_class}-{seed}.npz"
    plan = plan_of(PIXELS, "variants=[a]", path, "+sweep.data.per_class=[20,30]")
    assert [row.files.sets[0].count for row in plan.rows] == [60, 90]


def test_one_set_saved_in_two_ways_is_not_two_seeds():
    values = np.random.default_rng(0).random((100, 16, 16))
    np.savez("a-0.npz", values)
    np.savez("a-1.npz", (255 * values[::-1]).astype(np.uint8))
    dry_run("a-{seed}.npz", "seeds=[0,1]").refused("but for rounding", "not independent")


def plan_labels(path, *overrides):
    return files_of(path, "data=folder", "data.path=real", *overrides).sets[0].labels


@pytest.mark.parametrize(
    ("classes", "encoding", "integers", "names"),
    [
        (range(12), "imagefolder", [0, 1, 2, 3, 4], ["0", "1", "10", "11", "2"]),
        (range(12), "name", [2, 11], ["2", "11"]),
        ([1, 2, 3], "index", [1, 2], ["2", "3"]),
        ([1, 2, 3], "name", [1, 2], ["1", "2"]),
        (["c1", "c2", "c10"], "imagefolder", [0, 1, 2], ["c1", "c10", "c2"]),
    ],
)
def test_integers_that_can_be_names_or_indices_need_label_encoding(tmp_path, classes, encoding, integers, names):
    image_folder(tmp_path / "real", dict.fromkeys(map(str, classes), 12))
    np.savez("integers.npz", images=noise(0), labels=np.resize(integers, 60))
    np.savez("names.npz", images=noise(0), labels=np.resize(names, 60))
    np.savez("listed.npz", images=noise(0), labels=np.arange(60) % len(names), classes=names)
    pngs(tmp_path / "table", noise(0))
    rows = [f"{index}.png,{label}" for index, label in enumerate(np.resize(integers, 60))]
    (tmp_path / "table/metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    expected = plan_labels("names.npz")
    assert plan_labels("listed.npz") == expected is not None
    for path in ("integers.npz", "table"):
        dry_run(path, "data=folder", "data.path=real").refused("variant.a.label_encoding", encoding)
        assert plan_labels(path, f"+variant.a.label_encoding={encoding}") == expected


def test_integers_with_one_meaning_need_no_label_encoding():
    np.savez("real.npz", images=noise(9, 144), labels=np.arange(144) % 12)
    np.savez("a.npz", images=noise(0), labels=np.arange(60) % 12)
    np.savez("b.npz", images=noise(0), labels=np.arange(60) % 12 + 1)
    data = ["data=npz", "data.path=real.npz"]
    assert files_of("a.npz", *data).sets[0].labels
    dry_run("b.npz", *data, "+variant.a.label_encoding=index").refused("not classes")


@pytest.mark.parametrize(("seeds", "missing"), [([0, 1, 2, 4, 7], 3), ([0, 1, 2, 30], 3), ([41, 42, 44], 43)])
def test_a_gap_outside_the_matrix_seeds_is_refused(seeds, missing):
    for seed in seeds:
        np.savez(f"a-{seed}.npz", noise(seed))
    listed = f"[{','.join(map(str, seeds))}]"
    dry_run("a-{seed}.npz", "seeds=[0,1,2]").refused(f"seed {missing} has no file", f"variant.a.seeds={listed}")
    for key in ("+variant.a.seeds", "seeds"):
        assert list(files_of("a-{seed}.npz", f"{key}={listed}").sets) == seeds


def test_arbitrary_seeds_have_no_gaps():
    for seed in (42, 123, 1234):
        np.savez(f"a-{seed}.npz", noise(seed))
    assert list(files_of("a-{seed}.npz").sets) == [42, 123, 1234]


def test_the_overlap_check_is_linear_in_the_seed_count(monkeypatch):
    distance_counts = []

    def count_distances(first, second):
        distance_counts.append(len(first) * len(second))
        return cdist(first, second)

    monkeypatch.setattr("bench.plan.sample_checks.cdist", count_distances)
    totals = []
    for seed_count in (3, 12):
        distance_counts.clear()
        for seed in range(seed_count):
            np.savez(f"a-{seed}.npz", noise(seed))
        files_of("a-{seed}.npz")
        totals.append(sum(distance_counts))
    assert 0 < totals[1] <= 4 * totals[0]


@pytest.mark.parametrize(("error", "words"), [(0, "500 of the same"), (1, "rounding"), (12, "rounding")])
def test_one_repeated_seed_is_found_among_many(error, words):
    for seed in range(9):
        np.savez(f"a-{seed}.npz", noise(seed, 500))
    copies = noise(3, 500) + np.random.default_rng(0).integers(-error, error + 1, (500, 16, 16))
    np.savez("a-7.npz", np.concatenate([noise(7), copies.clip(0, 255).astype(np.uint8)]))
    dry_run("a-{seed}.npz").refused("a-3.npz and", "a-7.npz", words)
