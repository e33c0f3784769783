"""Sampling, extractors, and scoring files."""

import hashlib
import os
import urllib.error
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from pytorch_fid import fid_score, inception
from safetensors.torch import save_file

import bench as api
from bench.building import plugins
from bench.data import Samples
from bench.evaluation import extractors
from bench.evaluation.features import Features
from bench.evaluation.sampling import Sampler
from bench.models import BUILDERS, Setup
from bench.spec import Recovery
from bench.system.devices import arithmetic
from bench.system.errors import InputError
from tests.evaluation.test_metrics import prdc_values, pytorch_fid_distance, statistics
from tests.helpers import CPU, bench, close, image_folder, noise_samples, picture, run_here, tasks_of


def score(*arguments):
    return bench("score", *arguments, "--json").json()


@pytest.mark.parametrize("builder", ["cwgan", "full_ensemble"])
def test_samples_are_exact_in_number_and_independent_of_the_batch(float64, builder):
    gan = BUILDERS[builder](Setup(3, (1, 16, 16), 5, 4))
    for parameter in gan.generator.parameters():
        parameter.data.normal_(0, 0.3)
    z, y = Sampler(gan, gan.generator, (8, 1, 1)).draw(37, seed=0)
    small, large = (Sampler(gan, gan.generator, (8, 1, 1), batch).render(z.double(), y) for batch in (4, 512))
    assert small.shape == (37, 16, 16, 1)
    assert (small == large).all()
    assert gan.generator.training
    for i in (0, int(y.argmax())):
        alone = gan.generator.eval()(z[i].double().expand(gan.members, 1, 5), y[i].expand(gan.members, 1))
        assert (small[i, ..., 0] == ((alone[int(y[i]) % gan.members, 0, 0] + 1) * 127.5).round().detach().numpy()).all()


def test_jacobian_norms_estimate_the_frobenius_norm():
    gan = BUILDERS["wgan"](Setup(2, (2, 1, 1), 2, 16, "mlp"))
    sampler = Sampler(gan, gan.generator, (1, 1))
    z, y = sampler.draw(300, seed=0)
    jacobian = torch.autograd.functional.jacobian(lambda z: sampler.network(z[None], y[None]).sum(1).flatten(), z)
    assert (sampler.jacobian_norms(z, y) / jacobian.square().sum((0, 2))).mean() == pytest.approx(1, abs=0.07)


def test_mse_uses_each_images_own_member_and_pixels_in_0_to_1():
    class Constant(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.nn.Parameter(torch.tensor([-1.0, 0, 1]))

        def forward(self, z, y):
            return (self.level[:, None] + 0 * z.sum(2))[..., None, None, None].expand(-1, -1, 1, 16, 16)

    samples = noise_samples((2, 3, 9))
    expected = np.mean((samples.take(slice(None)) / 255 - samples.labels[:, None, None, None] / 2) ** 2)
    sampler = Sampler(BUILDERS["full_ensemble"](Setup(3, (1, 16, 16), 5, 1)), Constant(), samples.counts, batch=12)
    assert sampler.mse(samples, Recovery(images=99, starts=2, steps=2)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("target", [["pngs"], ["sorted", "--by-class"], ["all.npz"]])
def test_scoring_exported_samples_gives_the_runs_own_numbers(smoke, tmp_path, target):
    cell, out = smoke.cell("cwgan"), tmp_path / target[0]
    assert bench("sample", cell, "--out", out, *target[1:]).code == 0
    recorded = api.load_results(cell).query("final").iloc[0].dropna()
    scored = score(cell, out, "--metrics", "fd,kid,prd,prdc,classes,memorisation")
    shared = scored.keys() & set(recorded.index) - {"extractor"}
    assert len(shared) == 12
    assert {key: scored[key] for key in shared} == {key: recorded[key] for key in shared}
    bench("sample", cell, "--out", out).refused("already exists")


def test_sampling_by_class(smoke, tmp_path):
    assert bench("sample", smoke.cell("full_ensemble"), "--out", tmp_path / "a.npz", "--class", "7", "-n", 3).code == 0
    assert np.load(tmp_path / "a.npz")["labels"].tolist() == ["7"] * 3
    bench("sample", smoke.cell("wgan"), "--out", tmp_path / "b", "--by-class").refused("not conditional")
    bench("sample", smoke.cell("cwgan"), "--out", tmp_path / "b", "--class", "cat").refused("cat")


def test_feature_files_give_the_oracles_numbers_and_nothing_else_is_printed(tmp_path):
    real, fake = torch.randn(300, 8), torch.randn(200, 8) * 0.5
    np.save(tmp_path / "real.npy", real), np.save(tmp_path / "fake.npy", fake.double())
    files = tmp_path / "real.npy", tmp_path / "fake.npy"
    scores = score(*files)
    assert scores["fd"] == pytest.approx(pytorch_fid_distance(*statistics(real, fake)), rel=1e-8)
    assert {key: scores[key] for key in ("precision", "recall", "density", "coverage")} == pytest.approx(
        prdc_values(real, fake)
    )
    assert {"kid", "prd_precision", "prd_recall"} <= scores.keys()
    assert not {"kid", "precision"} & score(*files, "--metrics", "fd").keys()
    assert api.score(real.numpy(), fake.numpy()) == scores


def test_few_duplicated_and_faulty_features(tmp_path):
    real, fake = tmp_path / "real.npy", tmp_path / "fake.npy"
    np.save(real, torch.randn(50, 256))
    np.save(fake, torch.randn(25, 256).repeat(2, 1))
    result = bench("score", real, fake, "--json")
    assert result.json()["few_samples"]
    assert 0 < result.json()["fd"] < np.inf
    assert "FAKE has 25 exact duplicates" in result.err
    for array, words in [
        (np.zeros((1, 256)), "1 sample,"),
        (np.full((9, 256), np.nan), "NaN"),
        (np.eye(9), "differ"),
        (np.zeros(9), "images"),
        (np.full((9, 16, 16), -1.0), "ranges"),
    ]:
        np.save(fake, array)
        bench("score", real, fake, "--extractor", "pixels").refused(words)
    bench("score", real, real, "--metrics", "prcd").refused("prcd")
    bench("score", real, real, "--metrics", "memorisation").refused("--held-out")
    bench("score", real, tmp_path / "none.npy").refused("none.npy")


def test_reference_features_are_cached_by_content(monkeypatch):
    features, samples = Features("pixels", CPU), noise_samples()
    changed = samples.pixels.copy()
    changed[0, 0, 0, 0] ^= 1
    first = features.of_real(samples)
    assert not torch.equal(features.of_real(Samples.of(changed)), first)
    monkeypatch.setattr(features, "embed", None)
    assert torch.equal(features.of_real(Samples.of(samples.pixels[::-1])), first)


def test_grey_and_colour_of_different_sizes_can_be_compared(tmp_path):
    grey = np.stack([picture(i, 32, 1) for i in range(9)])
    image_folder(tmp_path, {"all": 9}, size=48)
    assert api.score(tmp_path, grey, "pixels", ["fd"])["size"] is None
    assert api.score(grey, np.stack([grey] * 3, 1) / 255, "pixels", ["fd"])["fd"] == pytest.approx(0, abs=1e-6)


@pytest.fixture
def torch_home(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise urllib.error.URLError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("bench.system.downloads.urlopen", offline)
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    return tmp_path / "hub/checkpoints/pt_inception-2015-12-05-6726825d.pth"


def test_missing_or_wrong_weights_stop_a_run_before_training(torch_home, tmp_path):
    run = ("run", "--matrix", "smoke", "--out", tmp_path / "out", "variants=[wgan]", "eval.extractor=inception")
    bench(*run).refused("https://", torch_home)
    torch_home.write_bytes(b"half a download")
    bench(*run).refused(torch_home, "SHA-256")
    assert not (tmp_path / "out").exists()


def test_inception_features_and_statistics_files_are_pytorch_fids(torch_home, tmp_path, monkeypatch):
    """On stand-in weights, so the distance here is not FID."""
    with monkeypatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *a, **k: {})
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *a: None)
        network = inception.fid_inception_v3()
    for parameter in network.parameters():
        if parameter.ndim == 4:
            torch.nn.init.kaiming_normal_(parameter)
    torch.save(network.state_dict(), torch_home)
    monkeypatch.setattr(extractors, "INCEPTION_SHA256", hashlib.sha256(torch_home.read_bytes()).hexdigest())

    folder = image_folder(tmp_path / "images", {"all": 3}, size=32) / "all"
    model, files = inception.InceptionV3(), sorted(folder.iterdir())
    theirs = fid_score.get_activations(files, model, 1, num_workers=0)
    samples = Samples.of(np.stack([Image.open(file) for file in files]))
    assert Features("inception", CPU).of(samples).numpy() == pytest.approx(
        theirs[samples.rows], abs=1e-4 * theirs.max()
    )

    assert bench("stats", folder, tmp_path / "ours.npz").code == 0
    mu, sigma = fid_score.compute_statistics_of_path(str(tmp_path / "ours.npz"), model, 1, 2048, "cpu")
    expected = statistics(torch.tensor(theirs))
    assert np.abs(mu - expected[0]).max() < 1e-4 * mu.max()
    assert np.abs(sigma - expected[1]).max() < 1e-2 * sigma.max()

    # Two sizes, neither square. The distance is taken in the span of the samples, which spares a 2048² root.
    sides = []
    for name, shape in (("wide", np.s_[:30, :50]), ("tall", np.s_[:44, :20])):
        (tmp_path / name).mkdir()
        for i in range(2):
            Image.fromarray(picture([len(sides), i], 50)[shape] >> i).save(tmp_path / name / f"{i}.png")
        sides.append(fid_score.get_activations(sorted((tmp_path / name).iterdir()), model, 2, num_workers=0))
    span = np.linalg.svd(np.concatenate(sides), full_matrices=False)[2].T
    distance = pytorch_fid_distance(*statistics(*(torch.tensor(side @ span) for side in sides)))
    assert score(tmp_path / "wide", tmp_path / "tall", "--metrics", "fd")["fd"] == pytest.approx(distance, rel=1e-3)


def test_pytorch_fids_statistics_files_are_read(tmp_path):
    real, fake = torch.randn(99, 8), torch.randn(99, 8) + 1
    mu, sigma, *rest = statistics(real, fake)
    np.savez_compressed(tmp_path / "theirs.npz", mu=mu, sigma=sigma)  # as its --save-stats does
    np.save(tmp_path / "fake.npy", fake)
    files = tmp_path / "theirs.npz", tmp_path / "fake.npy"
    assert score(*files)["fd"] == pytest.approx(pytorch_fid_distance(mu, sigma, *rest), rel=1e-8)
    bench("score", *files, "--metrics", "prdc").refused("only fd")


@pytest.mark.hub
@pytest.mark.parametrize(("name", "width"), [("resnet18", 512), ("resnet18_64px", 512), ("dinov2", 384)])
def test_an_images_features_do_not_depend_on_its_batch(name, width):
    try:
        extractors.EXTRACTORS[name].fetch()
    except InputError as error:
        pytest.skip(str(error))
    features, samples = Features(name, CPU), noise_samples((2, 1))
    together, alone = features.of(samples), features.of(samples.subset(slice(1)))
    assert together.shape == (3, width)
    assert torch.allclose(together[0], alone[0], atol=1e-3)
    assert not torch.allclose(together[0], together[1], atol=1e-2)


@pytest.mark.parametrize("size", [64, 128])
def test_the_resnet_with_folded_batch_norms_equals_torchvisions(monkeypatch, tmp_path, size):
    plain = torchvision.models.resnet18().eval()
    for name, tensor in plain.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*(0.5, 1.5) if name.endswith(("weight", "var")) else (-0.3, 0.3))
    save_file(plain.state_dict(), tmp_path / "weights")
    monkeypatch.setattr(extractors, "_resnet_weights", lambda: tmp_path / "weights")
    x, plain.fc = torch.rand(3, 3, size, size), torch.nn.Identity()
    normalised = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(x)
    close(extractors._resnet(size).build(CPU)(x), plain(normalised), 2e-5)


def test_features_are_extracted_with_tf32_off(tmp_path, monkeypatch):
    seen = set()

    def watch(x):
        seen.add((torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32))
        return x.flatten(1)

    monkeypatch.setitem(
        plugins.BUILT_IN["extractor"], "watch", extractors.Extractor(lambda: None, lambda device: watch)
    )
    assert run_here(*tasks_of(tmp_path, "variants=[wgan]", "train.steps=1", "eval.extractor=watch")).status == "done"
    assert seen == {(False, False)}
    assert any(Path(os.environ["BENCH_CACHE"]).glob("features/watch-radii-*.npy"))


def test_a_notebooks_own_tf32_settings_are_overruled_and_then_restored():
    matmul, convolution = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    with arithmetic(tf32=False):  # to leave this process as it was
        matmul.fp32_precision, convolution.fp32_precision = "tf32", "ieee"
        for tf32, name in ((False, "ieee"), (True, "tf32")):
            with arithmetic(tf32):
                assert (matmul.fp32_precision, convolution.fp32_precision) == (name, name)
            assert (matmul.fp32_precision, convolution.fp32_precision) == ("tf32", "ieee")


@pytest.mark.parametrize("names", [["1", "7"], ["7", "0", "3"], ["2", "5", "2"]])
def test_a_repeated_class_option_samples_each_class_equally(smoke, tmp_path, names):
    options = [f"--class={name}" for name in names]
    assert bench("sample", smoke.cell("cwgan"), "--out", tmp_path / "a.npz", "-n", 12, *options).code == 0
    assert sorted(np.load(tmp_path / "a.npz")["labels"]) == sorted([*set(names)] * (12 // len(set(names))))


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("score a b --metrics fd --metrics kid", "--metrics"),
        ("data digits --classes=1 --classes=7", "--classes"),
        ("run --dry-run --matrix smoke --matrix toy", "--matrix"),
        ("sample a -n 3 --count 4", "--count"),
    ],
)
def test_a_repeated_single_value_option_is_refused(command, option):
    bench(*command.split()).refused(f"{option} is repeated")


@pytest.mark.parametrize("role", ["real", "fake", "held_out"])
def test_the_json_counts_duplicates(tmp_path, role):
    inputs = {name: torch.randn(40, 8) for name in ("real", "fake", "held_out")}
    inputs[role][10:20] = inputs[role][:10]
    inputs["held_out"][-3:] = inputs["real"][-3:]
    for name, features in inputs.items():
        np.save(tmp_path / name, features)
    scores = score(tmp_path / "real.npy", tmp_path / "fake.npy", "--held-out", tmp_path / "held_out.npy")
    assert {key: value for key, value in scores.items() if "duplicates" in key} == {f"{role}_duplicates": 10}
    assert scores["held_out_in_real"] == 3
