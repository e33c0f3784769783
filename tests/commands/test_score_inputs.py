"""Sizes, statistics files and odd inputs to `bench score`."""

import numpy as np
import pytest
import torch
from PIL import Image

import bench as api
from tests.evaluation.test_metrics import prdc_values, pytorch_fid_distance, statistics
from tests.helpers import bench, picture

REAL = np.stack([picture(i, 32)[:16] for i in range(30)])
FAKE = np.stack([picture(i + 30, 24)[:, :8] for i in range(20)])


def fd(real, fake, **options):
    return api.score(real, fake, **{"extractor": "pixels", "metrics": ["fd"], **options})["fd"]


def pooled(images):
    count, height, width, channels = images.shape
    blocks = images.reshape(count, 8, height // 8, 8, width // 8, channels).mean((2, 4)) / 255
    return np.moveaxis(blocks, -1, 1).reshape(count, -1)


def test_each_side_keeps_its_own_size_unless_its_images_differ(tmp_path):
    assert fd(REAL, FAKE) == pytest.approx(fd(pooled(REAL), pooled(FAKE)), rel=1e-5)
    assert fd(REAL, FAKE, size=8) != pytest.approx(fd(REAL, FAKE), rel=0.01)
    for i, image in enumerate([*REAL, FAKE[0]]):
        Image.fromarray(image).save(tmp_path / f"{i}.png")
    np.save(fake := tmp_path / ".fake.npy", FAKE)
    result = bench("score", tmp_path, fake, "--extractor=pixels", "--json")
    assert "REAL: the images differ in size" in result.err
    assert "16 px" in result.err
    assert "perfect model would read a coverage of 0.933" in result.err
    assert result.json()["ideal_coverage"] == pytest.approx(1 - (30 * 29 * 28 * 27 * 26) / (50 * 49 * 48 * 47 * 46))


@pytest.mark.parametrize("size", [None, 12])
@pytest.mark.parametrize(("real", "fake"), [(REAL, FAKE), (REAL[..., 0], FAKE), (REAL, FAKE[..., 0])])
def test_statistics_give_the_distance_of_their_images(tmp_path, real, fake, size):
    np.save(images := tmp_path / "real.npy", real)
    saved = tmp_path / "s.npz"
    assert bench("stats", images, saved, "--extractor=pixels", *[f"--size={size}"] * bool(size)).code == 0
    found, expected = api.score(saved, fake), api.score(real, fake, "pixels", ["fd"], size)
    assert found == expected | {"fd": pytest.approx(expected["fd"], rel=1e-6)}
    bench("score", saved, images, "--extractor=dinov2").refused("pixels", "dinov2")
    bench("score", saved, images, "--size=16").refused("REAL is fixed at", "16")


def test_images_beside_statistics(tmp_path):
    np.savez(batch := tmp_path / "batch.npz", REAL, mu=np.zeros(5), sigma=np.eye(5))
    assert api.score(batch, FAKE, "pixels") == api.score(REAL, FAKE, "pixels")
    whole = np.random.default_rng(0).random((400, 192))  # the data set, of which the images are a part
    np.savez(batch, REAL, mu=whole.mean(0), sigma=np.cov(whole.T))
    found = api.score(batch, FAKE, "pixels")
    assert found["fd"] == pytest.approx(fd(whole, pooled(FAKE)), rel=1e-5)
    assert found["kid"] == api.score(REAL, FAKE, "pixels")["kid"]


@pytest.mark.parametrize(
    ("sigma", "words"), [(-np.eye(2), "negative"), ([[1, 2], [2, 1]], "negative"), ([[1, 1], [0, 1]], "symmetric")]
)
def test_sigma_must_be_a_covariance(tmp_path, sigma, words):
    np.savez(bad := tmp_path / "bad.npz", mu=np.zeros(2), sigma=sigma)
    bench("score", bad, bad).refused("bad.npz", words)
    np.savez(bad, mu=np.zeros(99), sigma=np.cov(pooled(REAL)[:, :99].T).astype("f4"))  # singular, and rounded
    assert api.score(bad, bad)["fd"] == pytest.approx(0, abs=1e-4)


def test_tensors_and_lists_are_arrays():
    tensor = torch.tensor(FAKE / 255, requires_grad=True).movedim(-1, 1)
    for same in (tensor, list(tensor), list(FAKE), FAKE.tolist(), list(map(Image.fromarray, FAKE))):
        assert fd(REAL, same, metrics="fd") == fd(REAL, FAKE)
    for odd, words in [
        (FAKE[0], "one image"),
        ([REAL[0], FAKE[0]], "differ in shape"),
        (None, "a path"),
        ([], "a path"),
    ]:
        with pytest.raises(api.InputError, match=words):
            fd(REAL, odd)


def test_features_near_ten_million(float64):
    real, fake = torch.randn(99, 6), torch.randn(80, 6) + 1
    near, far = api.score(real, fake), api.score(real + 1e7, fake + 1e7)
    assert far["fd"] == pytest.approx(pytorch_fid_distance(*statistics(real, fake)), rel=1e-6)
    expected = prdc_values(real, fake) | {"prd_recall": near["prd_recall"]}
    assert {key: far[key] for key in expected} == pytest.approx(expected, rel=1e-6)
    assert np.isfinite(api.score((real * 1e7).float(), (fake * 1e7).float())["kid"])


def test_real_samples_leave_the_held_out_ones(capsys):
    real, unseen = torch.randn(2, 300, 16)
    found = api.score(real, real + 0.01, held_out=torch.cat([unseen, real[:30]]))
    assert "30 of 330 held-out" in capsys.readouterr().err
    assert (found, found["copied"]) == (api.score(real, real + 0.01, held_out=unseen) | {"held_out_in_real": 30}, 1)


def test_a_cell_has_its_own_size(smoke, tmp_path):
    np.save(fake := tmp_path / "fake.npy", FAKE)
    bench("score", smoke.cell("wgan"), fake, "--size=32").refused("16×16", "32")
    assert bench("score", smoke.cell("wgan"), fake, "--json").json()["size"] == 16
