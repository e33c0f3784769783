"""Data sets and arrays as other tools distribute and save them."""

import gzip
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bench import data
from tests.helpers import bench, picture

IMAGES = np.stack([picture(index, channels=1) for index in range(30)])
LABELS = np.arange(30, dtype=np.uint8) % 3
FINGERPRINT = data.Samples.of(IMAGES[..., None], LABELS).fingerprint


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect_data(*arguments):
    return bench("data", *arguments, "--json").json()


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(gzip.compress(content) if path.endswith("-ubyte.gz") else content)


def write_idx(template, split, images):
    for kind, array in ("images", images), ("labels", LABELS):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        write_file(template.format(split, kind, array.ndim), header + array.tobytes())


@pytest.mark.parametrize(
    ("template", "test_split"),
    [
        ("set/{}-{}-idx{}-ubyte.gz", "t10k"),
        ("set/MNIST/raw/{}-{}-idx{}-ubyte", "t10k"),
        ("set/{}-{}.idx{}-ubyte", "t10k"),
        ("set/emnist-digits-{}-{}-idx{}-ubyte.gz", "test"),
    ],
)
def test_idx_files_are_read_with_their_test_split(template, test_split):
    write_idx(template, "train", IMAGES)
    write_idx(template, test_split, ~IMAGES)
    inspection = inspect_data("set")
    assert (inspection["fingerprint"], inspection["held_out"]) == (FINGERPRINT, 30)
    assert inspect_data(template.format("train", "images", 3))["fingerprint"] == FINGERPRINT
    assert inspect_data("set", "--labels=none")["classes"] == {"all": 30}
    assert bench("score", "set", "set", "--extractor=pixels", "--metrics=fd", "--json").json()["fake_in_real"] == 30
    assert (
        bench("run", "--matrix=smoke", "--dry-run", "data=folder", "data.path=set", "eval.extractor=pixels").code == 0
    )


def test_incomplete_or_ambiguous_idx_directories_are_refused():
    write_idx("set/{}-{}-idx{}-ubyte", "a-train", IMAGES)
    bench("data", "set", "--labels=digit").refused("their own labels")
    Path("set/a-train-labels-idx1-ubyte").unlink()
    bench("data", "set").refused("a-train-labels-idx1-ubyte")
    write_idx("set/{}-{}-idx{}-ubyte", "b-train", IMAGES)
    bench("data", "set").refused("several sets", "b-train-images")


@pytest.mark.parametrize("directories", [["set"], ["set/train"], ["set/x", "set/y"]])
def test_metadata_parquet_gives_the_labels(directories):
    for directory, indices in zip(directories, np.split(np.arange(30), len(directories)), strict=True):
        Path(directory).mkdir(parents=True)
        for index in indices:
            Image.fromarray(IMAGES[index]).save(f"{directory}/{index}.png")
        table = pd.DataFrame({"file_name": [f"{index}.png" for index in indices], "label": LABELS[indices]})
        if directory == "set/train":
            table.assign(file_name="train/" + table.file_name).to_parquet("set/metadata.parquet")
        else:
            table.to_parquet(f"{directory}/metadata.parquet")
    assert inspect_data(directories[0] if len(directories) == 1 else "set")["fingerprint"] == FINGERPRINT


class CreatesDirectoryWhenUnpickled:
    def __reduce__(self):
        return Path.mkdir, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("file", "path", "words"),
    [
        ("cifar-10-batches-py/data_batch_1", "cifar-10-batches-py", ["CIFAR", "pickle", "data=cifar10 "]),
        ("data_batch_3", "data_batch_3", ["CIFAR", "data=cifar10 "]),
        ("downloads/cifar-100-python/train", "downloads", ["CIFAR", "data=cifar100 "]),
        ("cifar-10-python.tar.gz", "cifar-10-python.tar.gz", ["CIFAR", "unpacked", "data=cifar10 "]),
        ("images.pkl", "images.pkl", ["Python pickle", ".npz"]),
    ],
)
def test_a_pickle_is_named_and_never_loaded(file, path, words):
    write_file(file, pickle.dumps(CreatesDirectoryWhenUnpickled()))
    bench("data", path).refused(*words)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(("save", "path"), [(np.save, "statistics.npy"), (np.savez, "statistics.npz")])
def test_a_dictionary_in_a_numpy_file_is_named_and_never_loaded(save, path):
    save(path, {"mu": np.zeros(3), "sigma": CreatesDirectoryWhenUnpickled()})
    for command in (["data", path], ["score", path, path]):
        bench(*command).refused("pickled", "dict", "np.savez(file, mu=mu, sigma=sigma)")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("black", "undershoot", "overshoot"), [(-1, 0.2, 0.1), (0, 0.1, 0.05), (0, 0, 0.05), (0, 0.6, 0.6), (-1, 0, 0)]
)
def test_the_advice_for_floats_outside_their_range_restores_the_images(black, undershoot, overshoot):
    values = black + (1 - black) * (IMAGES / 255) - undershoot * (IMAGES == 0) + overshoot * (IMAGES == 255)
    np.savez("set.npz", images=values, labels=LABELS)
    result = bench("data", "set.npz")
    result.refused("clip")
    advice = {"(x.clip(-1, 1) + 1) / 2": (values.clip(-1, 1) + 1) / 2, "x.clip(0, 1)": values.clip(0, 1)}
    np.savez("set.npz", images=advice[re.search("save (.*);", result.err)[1]], labels=LABELS)
    assert inspect_data("set.npz")["fingerprint"] == FINGERPRINT


def test_floats_that_overshoot_255_are_not_advised_to_clip_to_1():
    np.save("set.npy", IMAGES * 1.02 - 2)
    bench("data", "set.npy").refused("x.clip(0) ")
