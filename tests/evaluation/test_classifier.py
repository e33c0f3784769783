"""The classifier, the controls and `between`, against truth that is known by construction."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.neighbors import KNeighborsClassifier

from bench import data
from bench.data import Samples, toy
from bench.evaluation import classifier, classifiers, controls, margins
from bench.evaluation.features import Features
from bench.evaluation.frechet import Gaussian, frechet_distance
from bench.spec import Data
from tests.helpers import CPU, bench, image_folder, noise_samples


def dataset(source):
    return data.load(Data(source=source, path=None, test_path=None, name=None, size=16, holdout=0.3, per_class=None))


@pytest.fixture(scope="module")
def digits(private_cache):
    loaded = dataset("digits")
    return loaded, Features("classifier", CPU, classifiers.cached(loaded.train))


def between(features, held_out, pixels):
    return margins.share_between(features.classifier, features.of(held_out), features.of(Samples.of(pixels)))


def flat(samples):
    return samples.take(slice(None)).reshape(len(samples), -1).astype(float)


def test_it_is_about_as_accurate_as_nearest_neighbours_and_says_so(digits):
    loaded, features = digits
    neighbours = KNeighborsClassifier(3).fit(flat(loaded.train), loaded.train.labels)
    facts = classifiers.facts_of(features.classifier, loaded.train, loaded.held_out)
    assert facts.accuracy == pytest.approx(neighbours.score(flat(loaded.held_out), loaded.held_out.labels), abs=0.02)
    assert (facts.classes_are_apart, f"{facts.accuracy:.1%}" in facts.answer()) == (True, True)


def test_a_seed_fixes_its_weights_and_fitting_draws_nothing_from_the_callers_stream():
    train, before = noise_samples(), torch.get_rng_state()
    first, again, other = (classifier.fit(train, seed).weights_hash() for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


def test_its_cost_does_not_grow_with_the_data(monkeypatch):
    """50,000 images of 64 px in 1,000 classes, none of which is in memory."""
    pixels = np.broadcast_to(np.zeros((1, 64, 64, 3), np.uint8), (50_000, 64, 64, 3))
    train = Samples.of(pixels, np.arange(50_000) % 1000, tuple(map(str, range(1000))), keys=np.arange(50_000))
    shapes = []

    class Layers(torch.nn.Linear):
        def forward(self, x):
            shapes.append(x.shape)
            return super().forward(x[:, :, 0, 0])

    monkeypatch.setattr(classifier, "_layers_for_images", lambda channels: Layers(channels, classifier.FEATURES))
    classifier.fit(train, 0)
    assert shapes == [(64, 3, 32, 32)] * 1000


def test_between_follows_the_share_of_blends(digits):
    """The limit comes from one half of the held-out images, and the mixtures from the other."""
    loaded, features = digits
    calibrating, fresh = loaded.held_out.subset(slice(0, None, 2)), loaded.held_out.subset(slice(1, None, 2))
    real, random = fresh.take(slice(None)), np.random.default_rng(0)
    left, right = random.integers(len(real), size=(2, 3000))
    differ = fresh.labels[left] != fresh.labels[right]
    blends = (real[left[differ]] / 2 + real[right[differ]] / 2).round().astype(np.uint8)

    floor, of_blends = (between(features, calibrating, pixels) for pixels in (real, blends))
    assert floor < 0.05 < 0.4 < of_blends
    shares = []
    for share in (0, 0.05, 0.2):
        count = round(share * 2000)
        mixture = np.concatenate([np.resize(real, (2000 - count, *real.shape[1:])), blends[:count]])
        shares.append(between(features, calibrating, mixture))
        assert shares[-1] == pytest.approx((1 - share) * floor + share * of_blends, abs=0.012)
    assert shares[0] + 0.01 < shares[1] < shares[2] - 0.04
    assert between(features, calibrating, calibrating.take(slice(None))) == pytest.approx(0.02, abs=0.005)


@pytest.mark.parametrize("source", ["discs", "shapes"])
@pytest.mark.parametrize("share", [0, 0.05, 0.2])
def test_between_is_the_share_off_the_support_on_points(source, share):
    """A continuous generator strays along paths from one component to another."""
    loaded = dataset(source)
    features = Features("classifier", CPU, classifiers.cached(loaded.train))
    real, random = loaded.train.take(slice(4000)), np.random.default_rng(0)
    along = random.uniform(size=(len(real), 1, 1, 1)).astype(np.float32)
    strays = (1 - along) * real + along * np.roll(real, 1, axis=0)
    strays = strays[toy.distances(source, strays).min(1) > 0.2]
    count = round(share * len(real))
    points = np.concatenate([strays[:count], real[count:]])
    off_support = (toy.distances(source, points).min(1) > 0.2).mean()
    assert off_support == pytest.approx(share)
    assert between(features, loaded.held_out, points) == pytest.approx(share + 0.02 * (1 - share), abs=0.015)


def test_shares_and_agreement_by_class(digits):
    loaded, features = digits
    ones_and_twos = loaded.train.subset(np.isin(loaded.train.labels, [1, 2]))
    fake = features.of(ones_and_twos)
    expected = ones_and_twos.counts / len(ones_and_twos)
    assert margins.class_shares(features.classifier, fake) == pytest.approx(expected, abs=0.01)
    asked = torch.ones(len(fake), dtype=torch.long)
    agreement = margins.class_agreement(features.classifier, fake, asked)
    assert agreement == [None, pytest.approx(expected[1], abs=0.01), *[None] * 8]


def test_the_noise_has_the_datas_mean_and_covariance():
    train = dataset("shapes").train
    noise, real = controls.gaussian(train, 20_000).reshape(-1, 2), flat(train)
    assert noise.mean(0) == pytest.approx(real.mean(0), abs=0.04)
    assert np.cov(noise.T) == pytest.approx(np.cov(real.T), abs=0.04)
    assert (toy.distances("shapes", noise).min(1) > 0.2).mean() > 0.5


def test_each_control_is_what_its_name_says(digits):
    loaded, _ = digits
    made = dict(controls.controls(loaded.train, loaded.held_out, 100))
    real = loaded.held_out.take(slice(100))
    assert {(pixels.shape, pixels.dtype) for pixels in made.values()} == {(real.shape, real.dtype)}
    assert made["blends"][1] == pytest.approx(real[0] / 2 + real[1] / 2, abs=0.5)
    assert len(np.unique(made["few_images"], axis=0)) == 5
    assert made["blur"][3, ..., 0] == pytest.approx(ndimage.gaussian_filter(real[3, ..., 0] / 1, 1), abs=0.51)
    label_of = dict(zip(loaded.held_out.keys, loaded.held_out.labels, strict=True))
    assert {label_of[key] for key in Samples.of(made["half_classes"]).keys} == {0, 1, 2, 3, 4}


def test_sampling_noise_is_near_the_spread_between_fresh_samples():
    reference = Gaussian.fit(torch.randn(20_000, 16))
    spread = np.std([frechet_distance(reference, Gaussian.fit(torch.randn(200, 16))) for _ in range(100)])
    assert 0.7 * spread < controls.sampling_noise(reference, torch.randn(200, 16)) < 3 * spread


def test_bench_data_says_whether_the_classes_are_disconnected(tmp_path, digits):
    assert "look disconnected" in bench("data", "digits", "--disconnected").out
    assert "classes look" not in bench("data", "digits").out
    same_noise = image_folder(tmp_path / "two", {"a": 100, "b": 100})
    facts = bench("data", same_noise, "--disconnected", "--json").json()["classifier"]
    assert (facts["classes_are_apart"], "The classes overlap" in facts["answer"]) == (False, True)
    assert "cannot be told" in bench("data", image_folder(tmp_path / "few", {"a": 9, "b": 9}), "--disconnected").out
    bench("data", image_folder(tmp_path / "one", {"a": 9}), "--disconnected").refused("classifier", "labels")
