"""The two forms of DINOv2 in runs and scores. The network is a tiny one of random weights, so nothing is downloaded."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
import torchvision.transforms.functional as transforms

import bench as api
from bench import store
from bench.building import plugins
from bench.data import Samples
from bench.evaluation import extractors, loaded
from bench.evaluation.features import Features
from bench.experiment.folders import experiments
from bench.report.figures import curves
from bench.report.view import views
from bench.spec.dinov2 import DINOV2_LIMITS
from bench.system import downloads
from tests.evaluation.test_metrics import pytorch_fid_distance, statistics
from tests.helpers import CPU, bench, close, noise_samples, plan_of, report_of

TINY = ["variants=[wgan]", "claims=[]", "train.steps=2", "data.classes=[0,1]", "data.per_class=40", "eval.samples=20"]
LIMITS = DINOV2_LIMITS.replace(training=20, held_out=7)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    model = Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, initializer_range=0.3))
    model.save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return model.eval().requires_grad_(False), folder


@pytest.fixture(autouse=True)
def stand_in(network, monkeypatch, tmp_path):
    """Its features must stay out of the caches that other tests read."""
    monkeypatch.setattr(downloads, "from_hub", lambda repository, file, *rest: network[1] / file)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    yield
    loaded._features.cache_clear()


@contextmanager
def dinov2_is(extractor):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(plugins.BUILT_IN["extractor"], "dinov2", extractor)
        patch.setitem(extractors.EXTRACTORS, "dinov2", extractor)
        yield


def as_before_its_limits():
    return dinov2_is(extractors.EXTRACTORS["dinov2_224px"]._replace(version=2))


def with_small_limits():
    return dinov2_is(extractors.EXTRACTORS["dinov2"]._replace(limits=LIMITS))


def plain_features(model, pixels, size):
    x = torch.from_numpy(pixels).movedim(-1, 1).expand(-1, 3, -1, -1) / 255
    x = transforms.resize(x, [size, size], transforms.InterpolationMode.BICUBIC).clamp(0, 1)
    return model(transforms.normalize(x, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])).pooler_output


def run(folder, *overrides):
    """Return the cell of a tiny run, and its samples."""
    result = bench("run", "--matrix", "smoke", "--out", folder / "out", *TINY, *overrides)
    assert result.code == 0, result.err
    [cell] = folder.glob("out/smoke/wgan-*")
    return cell, api.load_generator(cell).sample()[0]


def recorded(cell, extractor):
    return api.load_results(cell).query("at_budget and extractor == @extractor")


@pytest.mark.parametrize(("name", "size"), [("dinov2", 98), ("dinov2_224px", 224)])
def test_each_form_takes_images_at_its_size(network, name, size):
    samples = noise_samples((3,), channels=3)
    close(Features(name, CPU).of(samples), plain_features(network[0], samples.take(slice(None)), size), 1e-4)


def test_features_that_were_cached_at_224_px_are_not_taken_for_todays():
    samples = noise_samples((3,))
    with as_before_its_limits():
        Features("dinov2", CPU).of_real(samples)
    assert torch.equal(Features("dinov2", CPU).of_real(samples), Features("dinov2", CPU).of(samples))


def test_the_limit_keeps_each_classs_share_and_the_smallest_class():
    train = noise_samples((150, 49, 1))
    assert loaded.training_within(LIMITS, train).counts.tolist() == [15, 5, 1]
    assert loaded.training_within(LIMITS.replace(training=200), train) is train


def test_a_run_beyond_the_limit_says_so_and_leaves_the_copy_check_to_another_extractor(here, network, tmp_path):
    with with_small_limits():
        cell, samples = run(tmp_path, "eval.extractor=[dinov2,pixels]")
        train = loaded.dataset_of(store.open_cell(cell).job.data).train
        real = np.concatenate([train.take(train.labels == k)[:10] for k in (0, 1)])
        features = [plain_features(network[0], images, DINOV2_LIMITS.size) for images in (real, samples)]
        [row] = recorded(cell, "dinov2").itertuples()
        assert len(train) > len(real)
        assert row.fd == pytest.approx(pytorch_fid_distance(*statistics(*features)), rel=1e-3)
        assert np.isnan([row.copied, row.nearest_ratio]).all()
        assert recorded(cell, "pixels").copied.notna().all()

        scores = api.score(cell, samples, metrics=["fd"])
        assert (scores["fd"], scores["real_samples"]) == (row.fd, 20)
        assert api.score(cell, samples, metrics=["memorisation"])["real_samples"] == len(train)
        with pytest.raises(api.InputError, match="to 20 training images, so ask for memorisation on its own"):
            api.score(cell, samples, metrics=["fd", "memorisation"])
    text = " ".join(bench("report", tmp_path / "out", "--format", "md").out.split())
    assert "dinov2 takes images at 98 px. It is scored against about 20 of the training images" in text

    by_pixels, _ = run(tmp_path / "pixels", "eval.extractor=pixels")
    assert (cell / "nearest-2.png").read_bytes() == (by_pixels / "nearest-2.png").read_bytes()
    with pytest.raises(api.InputError, match="dinov2 extractor has changed"):
        loaded._features.cache_clear()
        api.score(cell, samples)


def test_a_run_within_the_limit_has_its_copy_check(here, tmp_path):
    with dinov2_is(extractors.EXTRACTORS["dinov2"]._replace(limits=LIMITS.replace(training=80))):
        cell, samples = run(tmp_path, "eval.extractor=dinov2")
        scores = api.score(cell, samples, metrics=["fd", "memorisation"])
    names = ["fd", "copied", "nearest_ratio"]
    assert recorded(cell, "dinov2")[names].values.tolist() == [[scores[name] for name in names]]


def test_an_experiment_from_before_the_limits_keeps_its_numbers_and_pools_with_no_other(here, tmp_path):
    out = tmp_path / "out"
    with as_before_its_limits():
        cell, samples = run(tmp_path, "eval.extractor=[dinov2,pixels]")
    [before] = report_of(out)
    distance = recorded(cell, "dinov2").fd.item()
    for extractor in (None, "dinov2", "dinov2_224px"):
        scores = api.score(cell, samples, extractor, ["fd"])
        assert (scores["extractor"], scores["fd"]) == ("dinov2_224px", distance)
    assert bench("eval", out).code == 0
    assert report_of(out) == [before]
    assert "dinov2 took images at 224 px" in " ".join(bench("report", out, "--format", "md").out.split())

    run(tmp_path, "eval.extractor=[dinov2,pixels]")
    today, earlier = report_of(out)
    assert earlier == before
    assert today["controls"]["dinov2"] != before["controls"]["dinov2"]
    assert api.score(cell, samples, metrics=["fd"])["fd"] != pytest.approx(distance, rel=1e-2)
    titles = [experiment["title"] for experiment in bench("report", out, "--format", "json").json()]
    assert titles == ["smoke (dinov2 and pixels)", "smoke (dinov2_224px and pixels)"]


def test_bench_eval_adds_todays_dinov2(here, tmp_path):
    cell, samples = run(tmp_path, "eval.extractor=pixels")
    expected = api.score(cell, samples, "dinov2", ["fd"])
    assert bench("eval", tmp_path / "out", "--extractor", "dinov2").code == 0
    assert (expected["extractor"], expected["fd"]) == ("dinov2", recorded(cell, "dinov2").fd.item())


def test_statistics_files_keep_the_form_that_made_them(tmp_path):
    images = noise_samples((40,)).pixels
    real, fake, old, new = (tmp_path / name for name in ("real.npy", "fake.npy", "old.npz", "new.npz"))
    np.save(real, images[:20])
    np.save(fake, images[20:] // 2)
    gaussian = statistics(*[Features("dinov2_224px", CPU).of(Samples.of(images[:20]))] * 2)[:2]
    np.savez(old, mu=gaussian[0], sigma=gaussian[1], extractor="dinov2", sample_count=20, image_shape=(1, 16, 16))
    assert bench("stats", real, new, "--extractor=dinov2").code == 0
    for file, name, other in ((old, "dinov2_224px", "dinov2"), (new, "dinov2", "dinov2_224px")):
        expected = api.score(real, fake, name, ["fd"])
        assert api.score(file, fake) == expected | {"fd": pytest.approx(expected["fd"], rel=1e-5)}
        bench("score", file, fake, "--extractor", other).refused(f"made with extractor {name},")
    bench("score", old, new).refused("dinov2_224px")

    np.savez(foreign := tmp_path / "foreign.npz", mu=gaussian[0], sigma=gaussian[1])
    assert "give --extractor dinov2_224px" in bench("score", foreign, fake, "--extractor=dinov2").err


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["eval.extractor=dinov2"], "dinov2"),
        (["eval.extractor=[dinov2,dinov2_224px]"], "dinov2"),
        (["eval.extractor=[dinov2,pixels,resnet18_64px]"], "resnet18_64px"),
        (["eval.extractor=[dinov2_224px,pixels]"], "pixels"),
        (["eval.extractor=[dinov2,pixels]", "eval.curve_extractor=dinov2"], "dinov2"),
        (["eval.extractor=[pixels,resnet18_64px,dinov2]"], "pixels"),
        (["eval.extractor=[resnet18,pixels]", "eval.curve_extractor=pixels"], "pixels"),
    ],
)
def test_which_extractor_draws_the_curves(overrides, expected):
    plan = plan_of(*TINY, *overrides)
    job = plan.job(plan.rows[0], plan.rows[0].candidates[0], 0)
    assert {job.curve.protocol.extractor, job.health_request().protocol.extractor} == {expected}


def test_the_curves_extractor_must_be_listed():
    bench("run", "--dry-run", "eval.extractor=dinov2", "eval.curve_extractor=pixels").refused("eval.curve_extractor")


def test_an_extractor_that_skips_the_curves_measures_only_the_snapshot(here, tmp_path):
    cell, _ = run(tmp_path, "eval.extractor=[dinov2,pixels]")
    table = api.load_results(cell)
    assert table.groupby("extractor").step.apply(sorted).to_dict() == {"dinov2": [2], "pixels": [1, 2]}
    snapshot = store.open_cell(cell).snapshot
    earlier = [each for point in snapshot.curve if point.step < 2 for each in point.measurements]
    assert {measurement.protocol.extractor for measurement in earlier} == {"pixels"}
    [view] = views(experiments(*store.matrix_folders(tmp_path / "out"), tmp_path / "out"))
    [figure] = [plot.figure for plot in curves.plots(view, "updates") if plot.name == "variants"]
    assert "pixels" in figure.axes[0].get_ylabel()
