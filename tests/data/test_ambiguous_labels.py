"""Inputs whose labels could be misread silently: row indices, negative labels and copied classes."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from bench import data
from tests.helpers import bench, image_folder, load_matrix, picture

IMAGES = np.stack([picture(index) for index in range(30)])


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect_with_table(tmp_path, write_table, image_ids, first_id=0):
    (tmp_path / "images").mkdir(exist_ok=True)
    for image_id, image in enumerate(IMAGES, first_id):
        Image.fromarray(image).save(f"images/{image_id}.png")
    write_table(pd.DataFrame({"image_id": image_ids, "label": ["low" if k < 10 else "high" for k in image_ids]}))
    return bench("data", "images", "--label-file", "labels.csv", "--json")


INDEX_WRITERS = {
    "pandas": lambda table: table.to_csv("labels.csv"),
    "shuffled": lambda table: table.sample(frac=1, random_state=0).to_csv("labels.csv"),
    "reset_index": lambda table: table.reset_index().to_csv("labels.csv", index=False),
    "saved twice": lambda table: table.reset_index(names="Unnamed: 0").to_csv("labels.csv"),
    "repeated rows": lambda table: table.loc[table.index.repeat(3)].reset_index(drop=True).to_csv("labels.csv"),
}


@pytest.mark.parametrize("write_table", INDEX_WRITERS.values(), ids=INDEX_WRITERS)
def test_a_row_index_is_not_the_file_column(tmp_path, write_table):
    inspect_with_table(tmp_path, write_table, [k for k in range(100) if k != 3]).refused("no label for 3.png")
    assert inspect_with_table(tmp_path, write_table, range(99, -1, -1)).json()["classes"] == {"high": 20, "low": 10}


@pytest.mark.parametrize(
    ("write_table", "image_ids"),
    [
        (lambda table: table.to_csv("labels.csv", index_label="row"), [k for k in range(100) if k != 3]),
        (lambda table: table.to_csv("labels.csv"), range(25, 100)),
    ],
    ids=["named index", "few matching IDs"],
)
def test_two_possible_file_columns_are_refused(tmp_path, write_table, image_ids):
    inspect_with_table(tmp_path, write_table, image_ids).refused("both name images", "file_name")


def test_an_unnamed_index_may_hold_the_image_ids(tmp_path):
    def write_table(table):
        table.set_index("image_id").rename_axis(None).assign(site=np.arange(30) % 3).to_csv("labels.csv")

    assert inspect_with_table(tmp_path, write_table, range(29, -1, -1)).json()["classes"] == {"high": 20, "low": 10}


@pytest.mark.parametrize("form", ["array", "named classes", "table"])
@pytest.mark.parametrize("marker", [-1, -100])
def test_a_negative_label_is_refused_with_choices_that_work(tmp_path, form, marker):
    labels = np.where(np.arange(30) % 5, np.arange(30) % 2, marker)
    path = "set" if form == "table" else "set.npz"
    if form == "table":
        image_folder(tmp_path, {"set": 30})
        table = pd.DataFrame({"file_name": [f"{k}.png" for k in range(30)], "label": labels})
        table.to_csv("set/metadata.csv", index=False)
    else:
        np.savez(path, images=IMAGES, labels=labels, **{"classes": ["0", "1"]} if form == "named classes" else {})
    bench("data", path).refused(f"label {marker}", "data.classes=[0,1]", "data.labels=none")
    bench("score", path, path, "--extractor=pixels", "--metrics=classes").refused(f"label {marker}")
    assert bench("data", path, "--classes=[0,1]", "--json").json()["classes"] == {"0": 12, "1": 12}
    assert bench("data", path, f"--classes={marker},0,1", "--json").json()["images"] == 30
    assert bench("data", path, "--labels=none", "--json").json()["classes"] == {"all": 30}
    assert load_matrix("smoke", [f"data.classes=[{marker},0]"]).data.classes == (str(marker), "0")


def test_a_negative_label_stops_a_new_run_but_not_the_reloading_of_a_stored_plans_data():
    np.savez("set.npz", images=IMAGES, labels=np.arange(30) % 3 - 1)
    overrides = ["data=npz", "data.path=set.npz"]
    for command in ("run", "export-data"):
        bench(command, "--matrix=smoke", "--out=out", *overrides).refused("label -1")
    assert data.load(load_matrix("smoke", overrides).data).facts.classes == ("0", "1", "-1")


@pytest.mark.parametrize("case", ["whole archive", "one class", "one image removed since"])
def test_a_class_that_copies_other_classes_is_refused(tmp_path, case):
    root = image_folder(tmp_path / "set", {"a": 12, "b": 12})
    shutil.copytree(root / "b" if case == "one class" else root, tmp_path / "copy")
    shutil.move(tmp_path / "copy", root / "set")
    if case == "one image removed since":
        (root / "a/0.png").unlink()
    result = bench("data", root)
    result.refused("repeats images of other classes")
    bench("run", "--dry-run", "data=folder", f"data.path={root}").refused("repeats images of other classes")
    inspection = bench("data", root, "--classes", re.search(r"--classes (\S+)\)", result.err)[1], "--json").json()
    assert (len(inspection["classes"]), inspection["duplicates"]) == (2, 0)


def test_a_few_images_may_be_in_two_classes(tmp_path):
    root = image_folder(tmp_path / "set", {"a": 12, "b": 12})
    for index in range(3):
        shutil.copy(root / f"a/{index}.png", root / f"b/copy{index}.png")
    assert bench("data", root, "--json").json()["duplicates"] == 3
