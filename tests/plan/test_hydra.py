"""Hydra's groups, sweeps and overrides, OmegaConf's references, and life inside another Hydra app."""

import re
import subprocess
import sys

import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from bench.data import SOURCES
from bench.plan import shipped
from bench.plan.config import overridden
from bench.plan.overrides import as_sweeps
from bench.system.errors import InputError
from tests.helpers import ROOT, bench, image_folder, load_matrix, plan_of

ONE = "variants=[wgan]"


def matrix_file(folder, text, name="mine.yaml"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return str(folder / name)


def test_the_data_group_has_every_source():
    assert {name: shipped.choice("data", name)["source"] for name in shipped.names("data")} == {s: s for s in SOURCES}


def test_plain_hydra_composes_the_same_matrix():
    with initialize_config_module("bench.configs", version_base="1.3"):
        config = compose("base", ["matrix=paper", "train.batch=32", "lam=[0.5]"])
    expected = OmegaConf.to_container(config, resolve=True)
    actual = load_matrix("paper", ["train.batch=32", "lam=[0.5]"]).model_dump(mode="json")
    assert [actual[key] for key in ("train", "model", "variant")] == [
        expected[k] for k in ("train", "model", "variant")
    ]


def test_no_private_name_of_hydra_or_omegaconf_is_imported():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "bench").rglob("*.py"))
    imports = re.findall(r"^ *(?:from|import) (?:hydra|omegaconf)\b.*", source, re.MULTILINE)
    assert imports
    assert [line for line in imports if re.search(r"[ .]_", line)] == []


@pytest.mark.parametrize("name", shipped.names("matrix"))
def test_a_copy_of_a_shipped_matrix_is_the_same_matrix(tmp_path, name):
    copy = matrix_file(tmp_path, (ROOT / f"configs/matrix/{name}.yaml").read_text("utf-8"), f"{name}.yaml")
    assert load_matrix(copy).replace(without_labels=None) == load_matrix(name).replace(without_labels=None)


def test_a_file_that_extends_nothing_starts_from_the_defaults(tmp_path):
    matrix = load_matrix(matrix_file(tmp_path, "extends: null\ntrain: {steps: 3}"))
    assert (matrix.model.width, matrix.train.lr, matrix.max_seeds) == (64, 5e-5, None)


@pytest.mark.parametrize(
    ("typed", "sweep"),
    [
        ("train.lr=1e-4,1e-3", "train.lr=[1e-4,1e-3]"),
        ("+train.lr=choice(1e-4,1e-3)", "train.lr=[1e-4,1e-3]"),
        ("train.lr=sort(1e-3,1e-4)", "train.lr=[1e-4,1e-3]"),
        ("train.lr=range(0.1,0.35,0.1)", "train.lr=[0.1,0.2,0.3]"),
        ("train.steps=range(2,7,2)", "train.steps=[2,4,6]"),
        ("train=wgan,hinge_sn", "train=[wgan,hinge_sn]"),
        ("train.use=wgan,hinge_sn", "train=[wgan,hinge_sn]"),
        ("train=glob(wgan_*)", "train=[wgan_gp,wgan_gp_short,wgan_short]"),
        ("data.classes=[1,7],[2,3]", "data.classes=[[1,7],[2,3]]"),
        ("latents=2,4", "latents=[2,4]"),
    ],
)
def test_multirun_gives_the_plan_of_a_sweep(typed, sweep):
    plan = plan_of(*as_sweeps([ONE, typed]))
    assert len(plan.rows) > 1
    assert plan == plan_of(ONE, f"sweep.{sweep}")


@pytest.mark.parametrize("flag", ["-m", "--multirun"])
def test_multirun_on_the_command_line(flag):
    start = ["run", "--matrix", "smoke", "--dry-run", "--json", ONE]
    cells = bench(*start, flag, "train.lr=1e-4,1e-3").json()
    assert [cell["settings"] for cell in cells] == ["train.lr=0.0001", "train.lr=0.001"]
    assert cells == bench(*start, "+sweep.train.lr=[1e-4,1e-3]").json()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train.lr=1e-4,1e-3"], ["train.lr", "-m"]),
        (["train.steps=range(1,3)"], ["train.steps", "-m"]),
        (["lam=0.1,1"], ["lam=[0.1,1]", "-m"]),
        (["-m", "seeds=0,1"], ["seeds=[0,1]"]),
        (["-m", "eval.samples=30,40"], ["eval.samples", "cannot be swept"]),
        (["-m", "train.lr=interval(0,1)"], ["train.lr", "fixed order"]),
        (["-m", "train.lr=shuffle(1,2)"], ["train.lr", "fixed order"]),
        (["-m", "train.steps=range(1,1000000000000)"], ["train.steps", "limit"]),
        (["-m", "train.steps=range(1,3,0)"], ["train.steps", "0"]),
        (["seeds=[range(0,3)]"], ["range()"]),
        (["~train.clip"], ["~train.clip", "give train.clip a value"]),
        (["~tune.train.lr"], ["~tune.train.lr", "no such key"]),
        (["~sweep=1"], ["~sweep", "no value"]),
        (["matrix=toy"], ["--matrix"]),
        (["hydra.run.dir=x"], ["hydra"]),
        (["train.lr=???"], ["train.lr must be given"]),
        (["+variant.wgan.train={lr:???}"], ["variant.wgan.train.lr must be given"]),
        (["name=${oc.env:BENCH_NOT_SET}"], ["name", "BENCH_NOT_SET"]),
        (["name=${nothing:1}"], ["name", "nothing"]),
        (["name=a${b"], ["name", "\\${"]),
        (["model=[1]"], ["model", "list"]),
        (["seeds.first=1"], ["seeds", "list"]),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(arguments, words):
    result = bench("run", "--matrix", "smoke", "--dry-run", *arguments)
    result.refused(*words)
    assert len(result.err.splitlines()) == 1


def test_prefixes_add_and_remove_keys():
    assert load_matrix("smoke", ["++train.lr=0.5", "+train.batch=20"]) == load_matrix(
        "smoke", ["train.lr=0.5", "train.batch=20"]
    )
    assert load_matrix("photos", ["~tune.train.lr"]).tune == {"latents": [8, 32]}
    assert load_matrix("photos", ["~tune"]).tune == {}
    assert load_matrix("paper", ["~variant.equivalent_ensemble.width"]).variant["equivalent_ensemble"] == {}


def test_references_and_resolvers(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_WIDTH", "24")
    monkeypatch.setenv("BENCH_SEEDS", "[4, 5]")
    text = """
        extends: smoke
        name: w${model.width}-${oc.env:BENCH_NOT_SET,anon}-\\${kept}
        seeds: ${oc.decode:${oc.env:BENCH_SEEDS}}
        model: {latents: "${.width}", width: "${oc.decode:${oc.env:BENCH_WIDTH}}"}
        train: {critic_lr: "${oc.select:variant.wgan.train.lr,0.5}"}
        variant: {wgan: {train: {lr: "${train.lr}"}}}
    """
    matrix = load_matrix(matrix_file(tmp_path, text), ["train.lr=0.25"])
    assert (matrix.name, matrix.seeds, matrix.model.latents) == ("w24-anon-${kept}", (4, 5), 24)
    assert matrix.train.critic_lr == 0.25


def test_a_reference_follows_a_sweep():
    plan = plan_of(ONE, "train.critic_lr=${train.lr}", "sweep.train.lr=[0.1,0.2]")
    assert [row.candidates[0].cell.train.critic_lr for row in plan.rows] == [0.1, 0.2]


@pytest.mark.parametrize("name", ["${x}", "a\\${oc.env:HOME}", "${", "é [1], 'b'"])
def test_the_folder_and_name_of_a_file_are_never_read_as_references(tmp_path, name):
    path = matrix_file(tmp_path / name, "extends: smoke\ndata: {use: folder, path: '${y}'}", f"{name}.yaml")
    matrix = load_matrix(path, ["data.name=${data.path}"])
    assert (matrix.name, matrix.data.path) == (name, str(tmp_path / name / "${y}"))
    assert matrix.data.name == matrix.data.path


def test_a_path_may_come_from_the_environment_and_be_swept(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_PHOTOS", str(tmp_path / "far"))
    for folder in (tmp_path / "far" / "a", tmp_path / "${near}"):
        image_folder(folder, {"a": 5, "b": 5})
    text = "extends: smoke\ndata: {use: folder, path: '${oc.env:BENCH_PHOTOS}/a'}\n"
    assert load_matrix(matrix_file(tmp_path, text)).data.path == str(tmp_path / "far" / "a")
    path = matrix_file(tmp_path, text + "sweep: {data.path: ['${near}', '${oc.env:BENCH_PHOTOS}/a']}")
    plan = plan_of(ONE, "sweep.train.lr=[0.1]", matrix=path)
    assert [corpus.source.path for corpus in plan.data] == [str(tmp_path / "${near}"), str(tmp_path / "far" / "a")]


def test_stored_text_is_never_read_as_a_reference(monkeypatch):
    monkeypatch.setenv("BENCH_SAMPLES", "30")
    stored = {"data": {"name": "${oc.env:BENCH_SAMPLES}"}, "eval": {"samples": 20}, "plugins": ["/${a}.py"]}
    changed = overridden(stored, ["eval.samples='${oc.decode:${oc.env:BENCH_SAMPLES}}'", "plugins=[...,/b.py]"])
    assert changed == {"data": stored["data"], "eval": {"samples": 30}, "plugins": ["/${a}.py", "/b.py"]}
    with pytest.raises(InputError, match="unknown key 'seeds'"):
        overridden(stored, ["seeds=[1]"])


CALLER = """
import dataclasses, hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from bench.plan.config import compose

@dataclasses.dataclass
class Mine:
    colour: str = "red"

for group, name in ((None, "base"), ("data", "digits"), ("matrix", "smoke")):
    ConfigStore.instance().store(name, Mine, group)

with hydra.initialize(None, job_name="mine", version_base="1.2"):
    before = GlobalHydra.instance()
    assert compose("smoke", ["train=hinge_sn"]).matrix().train.objective == "hinge"
    assert GlobalHydra.instance() is before
    config = hydra.compose(None, ["+data=digits"], return_hydra_config=True)
    assert (config.data.colour, config.hydra.job.name, str(config.hydra.runtime.version_base)) == ("red", "mine", "1.2")
compose("toy")
assert not GlobalHydra.instance().is_initialized()
"""


def test_a_callers_own_hydra_is_neither_used_nor_changed(tmp_path):
    (tmp_path / "app.py").write_text(CALLER)
    done = subprocess.run([sys.executable, tmp_path / "app.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "defaults",
    [
        "[train: hinge_sn, data: mnist]",
        "[/data: mnist, override train: hinge_sn, _self_]",
        "[data: mnist, train: hinge_sn, smoke]",
    ],
)
def test_a_defaults_list_selects_groups_in_any_spelling(tmp_path, defaults):
    matrix = load_matrix(matrix_file(tmp_path, f"defaults: {defaults}"), ["train.steps=3"])
    assert (matrix.data.source, matrix.train.objective) == ("mnist", "hinge")


@pytest.mark.parametrize("entry", ["common", "common.yaml", "./common.yaml"])
def test_a_user_file_in_a_defaults_list_is_refused_with_the_spelling(tmp_path, entry):
    matrix_file(tmp_path, "seeds: [5]", "common.yaml")
    with pytest.raises(InputError, match=r"extends: FILE\.yaml"):
        load_matrix(matrix_file(tmp_path, f"defaults: [{entry}, _self_]"))
