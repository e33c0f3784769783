"""`bench score` with the classifier extractor, and `between`."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import bench as api
from bench.data import Samples
from bench.evaluation import classifiers
from tests.evaluation.test_metrics import pytorch_fid_distance, statistics
from tests.helpers import bench, report_of

TINY = ["variants=[wgan]", "seeds=[0]", "claims=[]", "train.steps=2", "eval.points=1"]


def stripes(count, seed, shape=(8, 8)):
    """Return noisy grey images, of level stripes and then of upright ones, and their labels."""
    labels = np.repeat([0, 1], count // 2)
    rows, columns = np.indices(shape) % 2
    noise = np.random.default_rng(seed).integers(60, size=(count, *shape))
    return (190 * np.stack([rows, columns])[labels] + noise).astype(np.uint8), labels


REAL, LABELS = stripes(80, seed=0)
UNSEEN, UNSEEN_LABELS = stripes(100, seed=1)
FAKE = stripes(40, seed=2)[0]


def as_folder(root, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / str(label) / f"{index}.png")
    return root


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A file with both splits."""
    path = tmp_path_factory.mktemp("stripes") / "real.npz"
    np.savez(path, x_train=REAL, y_train=LABELS, x_test=UNSEEN, y_test=UNSEEN_LABELS)
    return path


def features_and_margins(images):
    """Return what REAL's network makes of some images, without the scoring code."""
    network = classifiers.cached(Samples.of(REAL[..., None], LABELS, ("0", "1")))
    features = network(torch.from_numpy(images)[:, None] / 255)
    logits = network.logits(features)
    return features, (logits[:, 0] - logits[:, 1]).abs().numpy()


def test_the_classifier_is_fitted_to_reals_labels(real, tmp_path):
    scores = api.score(real, FAKE, "classifier", ["fd"])
    expected = pytorch_fid_distance(*statistics(features_and_margins(REAL)[0], features_and_margins(FAKE)[0]))
    assert (scores["extractor"], scores["fd"]) == ("classifier", pytest.approx(expected, rel=1e-2))
    assert api.score(as_folder(tmp_path / "same", REAL, LABELS), FAKE, "classifier", ["fd"]) == scores
    other_labels = as_folder(tmp_path / "other", REAL, np.arange(80) % 2)
    assert api.score(other_labels, FAKE, "classifier", ["fd"])["fd"] != pytest.approx(scores["fd"], rel=1e-2)


def test_between_counts_the_blends_and_tells_of_the_classes(real):
    blends = (FAKE[:10] // 2 + FAKE[20:30] // 2).astype(np.uint8)
    limit = np.sort(features_and_margins(UNSEEN)[1])[2]  # 2% of 100
    mixture = np.concatenate([FAKE[:30], blends])
    scores = api.score(real, mixture, metrics=["between"])
    assert scores["between"] == np.mean(features_and_margins(mixture)[1] < limit) == pytest.approx(0.25, abs=0.05)
    assert (scores["accuracy"], scores["classes_are_apart"]) == (1, True)
    assert scores["answer"].startswith("The classes look disconnected")
    assert (scores["extractor"], "fd" in scores) == ("classifier", False)


def test_between_takes_held_out_images_with_wrong_labels_or_none(real, tmp_path):
    np.save(fake := tmp_path / "fake.npy", FAKE)
    own_split = api.score(real, fake, metrics=["between"])
    wrong_labels = UNSEEN_LABELS.copy()
    wrong_labels[:20] = 1
    held_out = as_folder(tmp_path / "wrong", UNSEEN, wrong_labels)
    scores = bench("score", real, fake, "--metrics=between", "--held-out", held_out, "--json").json()
    assert (scores["between"], scores["accuracy"], scores["classes_are_apart"]) == (own_split["between"], 0.8, False)
    assert "The classes overlap" in bench("score", real, fake, "--metrics=between", "--held-out", held_out).out

    np.save(tmp_path / "unseen.npy", UNSEEN)
    flat_folder = as_folder(tmp_path / "flat", UNSEEN, ["images"] * 100) / "images"
    for unlabelled in (UNSEEN, tmp_path / "unseen.npy", flat_folder):
        scores = api.score(real, fake, metrics=["between"], held_out=unlabelled)
        assert (scores["between"], scores["accuracy"], scores["classes_are_apart"]) == (
            own_split["between"],
            None,
            True,
        )
    assert api.score(real, fake, metrics=["between"], held_out=UNSEEN[:20])["classes_are_apart"] is None


def test_what_the_classifier_cannot_take_is_refused_by_name(real, tmp_path):
    images, table, theirs, ours = (tmp_path / name for name in ("images.npy", "table.npy", "theirs.npz", "ours.npz"))
    np.save(images, FAKE)
    np.save(table, np.random.default_rng(0).random((30, 128)))
    np.savez(theirs, mu=np.zeros(128), sigma=np.eye(128))
    np.savez(dots := tmp_path / "dots.npz", images=REAL[:, :1, :1, None], labels=LABELS)
    assert bench("stats", images, ours, "--extractor=pixels").code == 0
    folder = as_folder(tmp_path / "folder", REAL, LABELS)
    for arguments, words in [
        ((images, images), "REAL has none"),
        ((folder / "0", images), "REAL has none"),
        ((table, images), "REAL holds features"),
        ((real, table), "FAKE holds features"),
        ((real, images, "--held-out", table), "HELD-OUT holds features"),
        ((theirs, images), "REAL holds statistics"),
        ((real, theirs), "FAKE holds statistics"),
        ((ours, images), "made with extractor pixels"),
        ((dots, images), "one pixel"),
    ]:
        bench("score", *arguments, "--extractor=classifier").refused("classifier", words)
    bench("stats", folder, tmp_path / "new.npz", "--extractor=classifier").refused("classifier")
    bench("score", folder, images, "--metrics=between").refused("between", "--held-out")
    bench("score", folder, images, "--metrics=between", "--held-out", folder).refused("HELD-OUT has 0 samples")
    bench("score", real, images, "--metrics=between", "--extractor=pixels").refused("between", "not pixels")
    bench("score", real, images, "--metrics=fd,between").refused("between", "--extractor classifier")
    with pytest.raises(api.InputError, match=r"classifier.*REAL has none"):
        api.score(REAL, FAKE, "classifier")


def test_a_reference_batchs_statistics_are_not_taken_for_the_classifiers(real, tmp_path):
    np.savez(batch := tmp_path / "batch.npz", images=FAKE, mu=np.zeros(128), sigma=np.eye(128))
    assert api.score(real, batch, "classifier", ["fd"]) == api.score(real, FAKE, "classifier", ["fd"])


def test_colour_samples_are_made_grey_for_a_classifier_of_grey_images(real, tmp_path):
    grey = FAKE.clip(1, 254)
    np.save(tinted := tmp_path / "tinted.npy", np.stack([grey - 1, grey, grey + 1], axis=-1))
    result = bench("score", real, tinted, "--extractor=classifier", "--metrics=fd", "--json")
    assert result.json()["fd"] == pytest.approx(api.score(real, grey, "classifier", ["fd"])["fd"], rel=1e-3)
    assert "FAKE is in colour" in result.err


def test_colour_images_that_are_not_square_or_differ_in_size(tmp_path):
    wide, labels = stripes(40, seed=3, shape=(8, 12))
    wide = np.stack([wide, wide, wide // 2], axis=-1)
    real = as_folder(tmp_path / "wide", wide, labels)

    def distance(fake):
        return api.score(real, fake, "classifier", ["fd"])["fd"]

    assert distance(wide) == pytest.approx(0, abs=1e-4)
    assert distance(FAKE) == pytest.approx(distance(np.stack([FAKE] * 3, axis=-1)))
    larger = wide.repeat(2, axis=1).repeat(2, axis=2)
    assert distance(larger) < distance(larger[labels == 0]) / 2

    mixed = as_folder(tmp_path / "mixed", [*wide[::2], *larger[1::2]], [*labels[::2], *labels[1::2]])
    result = bench("score", mixed, mixed, "--extractor=classifier", "--metrics=fd", "--json")
    assert result.json()["fd"] == pytest.approx(0, abs=1e-4)
    assert "REAL: " in result.err


def run_and_sample(folder, *overrides, samples="samples.npz"):
    """Yield each cell of a tiny run with its samples."""
    result = bench("run", "--matrix", "smoke", "--out", folder / "out", *TINY, *overrides)
    assert result.code == 0, result.err
    for cell in sorted(folder.glob("out/smoke/wgan-*")):
        path = folder / f"{cell.name}-{samples}"
        assert bench("sample", cell, "--out", path).code == 0
        yield cell, path


def recorded(cell, extractor="classifier"):
    return api.load_results(cell).query("at_budget and extractor == @extractor").iloc[0]


def test_a_cells_own_classifier_gives_the_runs_numbers_at_each_point_of_a_sweep(here, tmp_path):
    overrides = ["eval.extractor=[pixels,classifier]", "eval.classifier_seed=3", "+sweep.data.per_class=[20,30]"]
    cells = list(run_and_sample(tmp_path, *overrides, "data.classes=[0,1,7]"))
    assert len(cells) == 2
    refusals = []
    for cell, samples in cells:
        scores = api.score(cell, samples, "classifier", ["fd", "between"])
        scores |= api.score(cell, samples, "classifier", ["memorisation"])
        names = ["fd", "between", "copied", "nearest_ratio"]
        assert [scores[name] for name in names] == recorded(cell)[names].tolist()
        assert api.score(cell, samples, "pixels", ["fd"])["fd"] == recorded(cell, "pixels").fd
        facts = report_of(tmp_path / "out")[0]["classifier"]
        assert (scores["accuracy"], scores["answer"]) == (facts["accuracy"], facts["answer"])
        refusals.append("on its own" in bench("score", cell, samples, "--metrics=fd,memorisation").err)
    assert sorted(refusals) == [False, True]

    shutil.rmtree(tmp_path / "out/smoke/classifiers")
    bench("score", cell, samples, "--metrics=between").refused("its classifier", "is missing")


def test_a_cell_of_points(here, tmp_path):
    [(cell, samples)] = run_and_sample(tmp_path, "data=discs", "model.backbone=mlp", "eval.extractor=classifier")
    scores = api.score(cell, samples, metrics=["fd", "between"])
    assert [scores["fd"], scores["between"]] == recorded(cell)[["fd", "between"]].tolist()
    np.save(images := tmp_path / "images.npy", FAKE)
    bench("score", cell, images).refused("2-D points", "FAKE holds images")
    bench("score", cell, samples, "--extractor=resnet18").refused("2-D points", "resnet18")


def test_a_cell_that_had_no_classifier_gets_the_one_that_bench_eval_would_fit(here, tmp_path):
    [(cell, samples)] = run_and_sample(tmp_path, "eval.extractor=pixels", "data.classes=[0,1]", "data.per_class=30")
    scores = api.score(cell, samples, "classifier", ["fd"])
    assert bench("eval", tmp_path / "out", "--extractor", "classifier").code == 0
    assert scores["fd"] == recorded(cell).fd
