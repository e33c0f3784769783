"""Each metric against an independent reference."""

import contextlib
import io
import math
from types import SimpleNamespace

import numpy as np
import prdc
import pytest
import scipy.linalg
import scipy.ndimage
import torch
from pytorch_fid import fid_score
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_images
from sklearn.metrics.pairwise import polynomial_kernel

from bench.evaluation import neighbours, prd
from bench.evaluation.frechet import Gaussian, frechet_distance
from bench.evaluation.kid import KernelDistance
from bench.evaluation.metrics import diversity
from bench.evaluation.recovery import smallest_errors
from bench.evaluation.reference import Reference
from tests.helpers import measured


def pytorch_fid_distance(*statistics):
    """pytorch-fid passes `disp`, which SciPy 1.18 removed."""
    sqrtm = lambda m, disp=True: scipy.linalg.sqrtm(m) if disp else (scipy.linalg.sqrtm(m), None)  # noqa: E731
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fid_score, "linalg", SimpleNamespace(sqrtm=sqrtm))
        return fid_score.calculate_frechet_distance(*statistics)


def prdc_values(real, fake):
    with contextlib.redirect_stdout(io.StringIO()):
        return prdc.compute_prdc(real.numpy(), fake.numpy(), 5)


def fd(real, fake):
    return frechet_distance(Gaussian.fit(real), Gaussian.fit(fake))


def statistics(*sides):
    return [s for x in sides for s in (x.double().mean(0).numpy(), np.cov(x.double().numpy(), rowvar=False))]


@pytest.mark.parametrize("dimensions", [2, 13, 200])
def test_frechet_distance_agrees_with_pytorch_fid(dimensions):
    real, fake = ((torch.randn(n, dimensions) @ torch.randn(dimensions, dimensions)).relu() for n in (900, 700))
    assert fd(real, fake) == pytest.approx(pytorch_fid_distance(*statistics(real, fake)), rel=1e-8)
    assert fd(real, real) == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("counts", [(50, 50), (50, 600), (600, 50), (600, 600)])
def test_frechet_distance_with_singular_covariances(counts):
    """The reference takes singular values of the data, so it needs no square root of a singular matrix."""
    real, fake = (
        torch.randn(n, 256) * (torch.arange(256) > 20) + shift for n, shift in zip(counts, (0, 0.1), strict=True)
    )
    a, b = ((x.double() - x.double().mean(0)) / math.sqrt(len(x) - 1) for x in (real, fake))
    means = (real.double().mean(0) - fake.double().mean(0)).square().sum()
    expected = means + a.square().sum() + b.square().sum() - 2 * torch.linalg.svdvals(a @ b.T).sum()
    assert fd(real, fake) == pytest.approx(expected.item(), rel=1e-6)


@pytest.mark.parametrize("block", [1024, 97])
@pytest.mark.parametrize("kind", ["gaussian", "offset", "ties", "same"])
def test_neighbour_metrics_equal_prdc(monkeypatch, kind, block):
    monkeypatch.setattr(neighbours, "BLOCK", block)
    real, fake = torch.randn(489, 24), 1.1 * torch.randn(390, 24) + 0.1
    if kind == "offset":
        real, fake = real + 300, fake + 300
    elif kind == "ties":  # a lattice: many duplicates, and many distances equal to a radius
        real, fake = real[:, :3].round(), fake[:, :3].round()
    elif kind == "same":
        real = (real * 8).round()
        fake = real.clone()
    ours = measured(Reference(real), fake)
    assert ours == pytest.approx(prdc_values(real.double(), fake.double()), abs=1e-12)


def test_identical_features_score_zero_as_in_prdc():
    same = torch.ones(20, 4)
    assert measured(Reference(same), same.clone()) == prdc_values(same, same)
    assert not any(prdc_values(same, same).values())


def test_the_protocols_gaussian_values():
    metrics = measured(Reference(torch.randn(10_000, 1000)), torch.randn(10_000, 1000))
    assert metrics == pytest.approx({"precision": 0.48, "recall": 0.47, "density": 1.0, "coverage": 0.97}, abs=0.06)


def test_nearest_neighbours_agree_with_scipy(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 64)
    a, b = torch.randn(150, 9), torch.randn(200, 9)
    distances, index = neighbours.kth_nearest(a, b, 1)
    assert index.tolist() == cdist(a, b).argmin(1).tolist()
    assert distances.numpy() == pytest.approx(cdist(a, b).min(1) ** 2, rel=1e-12)


@pytest.mark.parametrize(
    ("real", "fake", "middle", "greatest"),
    [
        ([0.3, 0.7], [0.3, 0.7], [1, 1], [1, 1]),
        ([1, 0], [0, 1], [0, 0], [0, 0]),
        ([1, 0], [0.5, 0.5], [0.5, 0.5], [0.5, 1]),
        ([0.5, 0.5], [1, 0], [0.5, 0.5], [1, 0.5]),
    ],
)
def test_the_protocols_prd_values(real, fake, middle, greatest):
    curve = prd.curve(torch.tensor(real, dtype=torch.float64), torch.tensor(fake, dtype=torch.float64))
    assert curve.shape == (2, 1001)
    assert curve[:, 500].tolist() == pytest.approx(middle)
    assert curve.amax(1).tolist() == pytest.approx(greatest)


def modes(counts):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return 30 * torch.eye(8)[labels] + torch.randn(len(labels), 8), labels


def test_k_means_is_as_tight_as_scikit_learns():
    points = modes([100] * 8)[0]
    cluster = prd.k_means(points, 20, torch.Generator().manual_seed(0))
    inertia = sum((points[cluster == k] - points[cluster == k].mean(0)).square().sum() for k in cluster.unique())
    assert inertia < 1.05 * KMeans(20, n_init=1, random_state=0).fit(points.numpy()).inertia_


def test_one_mode_gives_high_precision_and_low_recall():
    (real, labels), (fake, _) = modes([200] * 5), modes([1000])
    names = "precision", "recall", "prd_precision", "prd_recall", "class_fd", "class_recall"
    scores = measured(Reference(real, labels), fake, *names)
    assert min(scores["precision"], scores["prd_precision"]) > 0.85
    assert max(scores["recall"], scores["prd_recall"]) < 0.25
    assert scores["class_fd"] == [pytest.approx(fd(real[:200], fake)), None, None, None, None]
    assert scores["class_recall"] == pytest.approx([5 * scores["recall"], 0, 0, 0, 0])


def test_kid_is_the_unbiased_estimate():
    real, fake = torch.randn(80, 6), torch.randn(80, 6) + 0.5
    xx, yy, xy = (polynomial_kernel(a.double(), b.double()) for a, b in ((real, real), (fake, fake), (real, fake)))
    expected = (xx.sum() - xx.trace() + yy.sum() - yy.trace()) / (80 * 79) - 2 * xy.mean()
    assert KernelDistance(real).to(fake) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("counts", [(70, 30), (900, 400)])  # subsets that overlap much, and little
@pytest.mark.parametrize("offset", [0, 1e7])
def test_kid_averages_its_subsets_even_of_huge_features(monkeypatch, counts, offset):
    monkeypatch.setattr("bench.evaluation.kid.SUBSET_SIZE", 20)
    monkeypatch.setattr("bench.evaluation.kid.ROWS", 16)
    real, fake = ((torch.randn(n, 6) + k) * (offset or 1) for k, n in enumerate(counts))
    random, estimates = torch.Generator().manual_seed(0), []
    for _ in range(100):
        x, y = (side[torch.randperm(len(side), generator=random)[:20]].double().numpy() for side in (real, fake))
        xx, yy, xy = ((a @ b.T / 6 + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
        estimates.append((xx.sum() - xx.trace() + yy.sum() - yy.trace()) / (20 * 19) - 2 * xy.mean())
    reference = Reference(real)
    measured(reference, -fake, "kid")  # what it keeps from other samples must not matter
    assert measured(reference, fake, "kid")["kid"] == pytest.approx(np.mean(estimates), rel=1e-5)


@pytest.mark.parametrize(("reals", "fakes"), [(3000, 300), (300, 900)])
def test_a_run_compares_equal_counts(reals, fakes):
    real, fake, labels = torch.randn(reals, 8), torch.randn(fakes, 8), (torch.arange(reals) == 1).long()
    evidence = Reference(real, labels).evidence(lambda: fake, equal_counts=lambda: True)
    ours = evidence.values(["precision", "recall", "density", "coverage"])
    assert ours == pytest.approx(prdc_values(real[:: reals // 300], fake[:: fakes // 300]))
    assert ours["coverage"] == pytest.approx(0.97, abs=0.04)
    assert evidence.value("class_recall")[1] in (0, 1)  # a class of one image, which the subset lacks


def test_the_ideal_coverage_is_what_a_perfect_model_reads():
    coverage = measured(Reference(torch.randn(4000, 8)), torch.randn(400, 8))["coverage"]
    assert neighbours.ideal_coverage(4000, 400) == pytest.approx(coverage, abs=0.02)
    assert neighbours.ideal_coverage(50_000, 2000) == pytest.approx(0.178, abs=0.001)


def test_k_means_ends_where_lloyds_algorithm_rests():
    points = torch.randn(300, 5)
    cluster = prd.k_means(points, 7, torch.Generator().manual_seed(0))
    centres = [points[cluster == k].mean(0).numpy() for k in range(7)]
    assert cdist(points, centres).argmin(1).tolist() == cluster.tolist()


@pytest.fixture(scope="module")
def patches():
    """8×8 tiles of scikit-learn's two photographs at half size, shuffled, without the blank ones."""
    photos = np.stack(load_sample_images().images)[:, :416:2, ::2] / 255
    tiles = photos.reshape(2, 26, 8, 40, 8, 3).swapaxes(2, 3).reshape(-1, 8, 8, 3)
    return np.random.default_rng(0).permutation(tiles[tiles.std((1, 2)).min(1) > 0.02])


def test_copied_is_raised_by_copies_and_not_by_blur_flatness_or_collapse(patches):
    train, held_out, fresh = patches[:-600], patches[-600:-300], patches[-300:]
    flat = lambda images: torch.tensor(images).flatten(1).float()  # noqa: E731
    noise = np.random.default_rng(0).normal(0, 1 / 255, fresh.shape)
    reference = Reference(flat(train), held_out=flat(held_out))
    copied = lambda images: measured(reference, flat(images), "copied")["copied"]  # noqa: E731
    blurred = [scipy.ndimage.gaussian_filter(fresh, (0, sigma, sigma, 0)) for sigma in (1, 2, 8)]
    greys = np.ones_like(fresh) * np.linspace(0, 1, 300)[:, None, None, None]
    assert max(map(copied, [fresh, *blurred, greys, 0.5 + noise])) < 0.1
    assert max(copied(image + noise) for image in fresh[:60]) < 0.02
    assert min(copied(train[:300] + noise), copied(train[0] + noise)) > 0.97
    reference = Reference(flat(train), held_out=flat(np.concatenate([held_out, train[:30] + noise[:30] / 9])))
    assert copied(train[:300] + 4 * noise) > 0.9  # near-duplicates among the held-out images do not blind it


def test_memorisation_tells_copies_from_fresh_samples():
    real, held_out, fresh = torch.randn(3, 1000, 16)
    score = lambda fake: measured(Reference(real, held_out=held_out), fake, "copied", "nearest_ratio")  # noqa: E731
    assert score(real.clone()) == {"copied": 1, "nearest_ratio": 0}
    assert score(fresh) == pytest.approx({"copied": 0.05, "nearest_ratio": 1}, abs=0.03)
    assert score(torch.cat([real[:200] + 0.01, fresh[:800]]))["copied"] == pytest.approx(0.24, abs=0.03)
    blurred = score(fresh / 2)  # near every training sample, and a copy of none
    assert blurred["nearest_ratio"] < 0.9
    assert blurred["copied"] < 0.06


def test_latent_recovery_finds_the_least_squares_solution():
    matrix, targets = torch.randn(4, 27), torch.randn(6, 3, 3, 3)
    errors = smallest_errors(lambda z: (z @ matrix).view(-1, 3, 3, 3), torch.randn(6, 4), targets, 100)
    assert errors.numpy() == pytest.approx(np.linalg.lstsq(matrix.T, targets.flatten(1).T)[1] / 27, rel=1e-3)


def test_diversity_is_a_ratio_of_nearest_distances_that_a_few_duplicates_do_not_zero():
    real, fresh = np.random.default_rng(0).integers(256, size=(2, 1000, 4, 4, 1), dtype=np.uint8)
    typical = lambda x: np.sort(np.sort(cdist(*[x.reshape(len(x), -1)] * 2))[:, 1])[(len(x) - 1) // 2]  # noqa: E731
    assert diversity(fresh[:99] // 2, real[:99]) == pytest.approx(typical(fresh[:99] // 2) / typical(real[:99]), 1e-3)
    assert diversity(fresh.repeat(2, 0), real.repeat(2, 0)) == pytest.approx(1, abs=0.05)
    assert diversity(fresh[:40].repeat(50, 0), real) == 0
