"""Matrices, overrides, cell identity, and bad input."""

import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bench.plan import shipped
from bench.plan.config import compose
from bench.plan.examine import examine
from bench.plan.planner import check
from tests.helpers import bench, image_folder, load_matrix, tasks_of


def identity(tmp_path, *overrides, matrix="smoke"):
    return tasks_of(tmp_path, "variants=[equivalent_ensemble]", *overrides, matrix=matrix)[0].job.cell.digest()


def test_the_paper_matrix_has_the_papers_sizes_and_equal_images():
    result = bench("run", "--matrix", "paper", "--dry-run", "--json")
    cells = result.json()
    sizes = {cell["variant"]: cell["generator_params"] for cell in cells}
    assert [sizes[name] for name in ("wgan", "full_ensemble", "equivalent_ensemble")] == [
        3_576_704,
        35_767_040,
        3_120_040,
    ]
    assert sizes["regularized_ensemble"] == 3_120_040
    assert len(cells) == 3 * (5 + 4)
    assert all(cell["images"] == pytest.approx(50e6, rel=1e-3) for cell in cells)
    assert "no GPU" not in result.err or all(name in result.err for name in ("days", "quick", "cifar_small"))


def test_flops_equal_a_count_by_hand():
    cells = bench(
        "run",
        "--dry-run",
        "--json",
        "variants=[wgan,full_ensemble]",
        "train=wgan_short",
        "train.batch=80",
        "train.steps=1",
        "train.burst=1",
    ).json()
    g, d = (
        [32 * 64 * 16, 64 * 32 * 16 * 16, 32 * 16 * 64],
        [32 * 16 * 64, 64 * 32 * 16 * 16, 64 * 16],
    )  # multiply-adds
    critic_update, generator_update = sum(g) + 2 * (3 * sum(d) - d[0]), 3 * sum(g) - g[0] + 2 * sum(d)
    assert {cell["flops"] for cell in cells} == {2 * 80 * (critic_update + generator_update)}


def test_a_dry_run_lists_each_cell_of_a_tuned_sweep_once_and_at_its_largest():
    study = ["variants=[wgan,cluster_ensemble]", "+sweep.members=[2,5]", "+tune.latents=[8,32]", "selection_seeds=[9]"]
    cells = bench("run", "--dry-run", "--json", "seeds=[0]", *study).json()
    assert [cell["stage"] for cell in cells if cell["label"] == "wgan"] == ["look 1", "tuning", "tuning"]
    sizes = {cell["settings"]: cell["generator_params"] for cell in cells if cell["label"] != "wgan"}
    for point in ("members=2", "members=5"):
        assert sizes[f"{point}, the best"] == max(sizes[f"{point}, latents={latents}"] for latents in (8, 32))


def test_a_gradient_penalty_refuses_batch_norm():
    bench("run", "--dry-run", "train=wgan_gp", "train.critic_norm=batch").refused("BatchNorm", "critic_norm")


@pytest.mark.parametrize("name", shipped.names("matrix"))
def test_every_matrix_is_valid_and_ships_the_papers_claims(name):
    check(compose(name))
    has_own_claims = name in ("bfloat16", "bfloat16_clipped", "fashion", "photos")
    assert has_own_claims or load_matrix(name).claims[:7] == load_matrix("paper").claims


@pytest.mark.parametrize(
    ("overrides", "matters"),
    [
        (["train=hinge_sn"], True),
        (["train=wgan_gp"], True),
        (["train.critic_norm=spectral"], True),
        ([], False),
        (["train=hinge_sn", "model.backbone=resnet"], False),
    ],
)
def test_critic_biases_change_a_cell_only_where_they_change_its_critic(tmp_path, overrides, matters):
    job = tasks_of(tmp_path, "variants=[wgan]", *overrides)[0].job
    without = job.cell.replace(train=job.cell.train.replace(critic_bias=False))
    assert (job.cell.digest() != without.digest()) == matters
    assert job.model.critic_params - examine(without, job.data.facts).critic_params == (16 + 32 + 1) * matters


def test_a_recipe_replaces_the_matrixs_but_not_its_budget_nor_other_overrides():
    train = load_matrix("cifar_small", ["train.gamma=3", "train=wgan_gp"]).train
    assert (train.objective, train.clip, train.lr, train.gamma) == ("wgan_gp", None, 1e-3, 3)
    assert train.steps == load_matrix("cifar_small").train.steps
    assert load_matrix("quick", ["train.epochs=2"]).train.steps is None
    assert load_matrix("paper", ["train.steps=2"]).train.steps == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--matrix", "qiuck"], ["qiuck", "'quick'"]),
        (["--matrix", "missing.yaml"], ["missing.yaml"]),
        (["variants=[wgann]"], ["wgann", "'wgan'"]),
        (["variants=[]"], ["variants"]),
        (["train.stepz=3"], ["train.stepz", "'train.steps'"]),
        (["eval.mse.image=3"], ["'eval.mse.images'"]),
        (["seed=3"], ["'seeds'"]),
        (["seeds=[1,1]"], ["twice"]),
        (["seeds=5"], ["a count or a seed", "[5]"]),
        (["seeds=0,1"], ["seeds=[0,1]"]),
        (["seeds=[0,1"], ["seeds=[0,1"]),
        (["steps"], ["key=value"]),
        (["lam=-0.1"], ["lam", "-0.1"]),
        (["variant.regularized_ensemble.lam=-1"], ["lam", "-1"]),
        (["variant.regularized_ensemble.lamb=1"], ["regularized_ensemble.lam'"]),
        (["variant.wgna.train.lr=1"], ["wgna", "'wgan'"]),
        (["lam=[0.1,0.1]"], ["cannot be told apart"]),
        (["train.critic_bias=false"], ["train.critic_bias", "drop it", "--changed-code keep"]),
        (["+variant.wgan.train={critic_bias:true}"], ["variant.wgan.train.critic_bias", "drop it"]),
        (["train.steps=0"], ["train.steps"]),
        (["train.lr=nan"], ["train.lr"]),
        (["train.lr=${nothing}"], ["nothing"]),
        (["train.objective=wgan_gp"], ["critic_norm"]),
        (["train=hinge"], ["hinge_sn"]),
        (["data=foldr"], ["'folder'"]),
        (["data=folder"], ["data.path"]),
        (["data.path=photos"], ["data=folder"]),
        (["data=folder", "data.path=no/such (földer)"], ["no/such (földer)"]),
        (["data.size=17"], ["17 px", "28"]),
        (["data.size=4096"], ["data.size", "128"]),
        (["data=discs"], ["mlp"]),
        (["eval.extractor=resnet"], ["'resnet18'"]),
        (["claims=['wgan beats cwgan']"], ["on METRIC"]),
        (["claims=['wgan matches cwgan on fd']"], ["margin"]),
        (["claims=['wgan beats cgan on fd']"], ["'cwgan'"]),
        (["claims=['wgan beats cwgan on fid']"], ["fid"]),
        (["tune.train.lr=[1e-3,1e-4]"], ["tune", "selection_seeds"]),
        (["selection_seeds=[9]", "tune.train.rl=[1,2]"], ["tune.train.rl", "'train.lr'"]),
        (["selection_seeds=[9]", "tune.members=[2,3]"], ["no variant", "tune.members"]),
        (["selection_seeds=[9]", "variants=[wgan]", "tune.lam=[1,2]"], ["no variant", "tune.lam"]),
        (["selection_seeds=[9]", "tune.train.steps=[2,3]"], ["budget", "sweep"]),
        (["selection_seeds=[9]", "tune.train.lr=[1e-3,0.001]"], ["twice"]),
        (["selection_seeds=[9]", "tune.train.lr=[1e-3,-1]"], ["train.lr", "-1"]),
        (["selection_seeds=[9]", "tune.train.lr=[]"], ["tune"]),
        (["selection_seeds=[9]", "tune.train.lr=[1,2]", "sweep.train.lr=[1,2]"], ["both"]),
        (["claims=['regularized_ensemble(lam=best) beats wgan on fd']"], ["selection_seeds"]),
        (["sweep.data.per_clas=[10,20]"], ["'data.per_class'"]),
        (["sweep.eval.samples=[30,40]"], ["sweep.eval.samples"]),
        (["select_on=copied"], ["select_on", "copied"]),
        (["train.flops=1000"], ["train.flops", "first step"]),
        (["seeds=[0,1,2]", "max_seeds=2"], ["max_seeds"]),
        (["eval.extractor=[pixels,pixels]"], ["twice"]),
        (["train.augment=[color]"], ["'colour'"]),
        (["train.objective=hinges"], ["'hinge'"]),
        (["names.wgna=W"], ["'wgan'"]),
        (["variants=[cluster_ensemble]", "variant.cluster_ensemble={members:141,width:1}"], ["141 members", "140"]),
        (["variants=[cluster_ensemble]", "variant.cluster_ensemble.features=pixel"], ["'pixels'"]),
        (["--shard", "3/2"], ["3/2"]),
        (["--workers", "0"], ["--workers"]),
        (["--outt", "x"], ["--out"]),
    ],
)
def test_bad_input_gets_one_line_before_anything_is_written(tmp_path, arguments, words):
    matrix = [] if "--matrix" in arguments else ["--matrix", "smoke"]
    result = bench("run", *matrix, "--out", tmp_path / "out", *arguments)
    result.refused(*words)
    assert len(result.err.splitlines()) == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["report", "status", "eval", "sample"])
def test_an_empty_or_missing_results_folder_is_named(tmp_path, command):
    for folder in (tmp_path, tmp_path / "missing"):
        bench(command, folder).refused(folder)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("train:\n  stepz: 3", ["'train.steps'"]),
        ("seeds: [0]\nseeds: [1]", ["line 2", "duplicate"]),
        ("train:\n\tsteps: 3", ["line 2"]),
        ("extends:\xa0smoke\nseeds: [0]", ["no-break spaces"]),
        ("train: 5", ["train", "not 5"]),
        ("model: 5", ["model"]),
        ("- wgan", ["keys and values"]),
        ("wgan", ["wgan"]),
        ("", ["keys and values"]),
        ("extends: mine.yaml", ["extends itself"]),
        ("defaults: [qiuck]", ["defaults", "qiuck"]),
        ("defaults: [_self_, quick]", ["_self_"]),
        ("defaults: [quick]\nextends: toy", ["defaults", "extends"]),
        ("seeds: !!set {1, 2}", ["seeds"]),
        ("#" * 2_000_000, ["larger"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_matrix_file_is_explained(tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(text)
    bench("run", "--matrix", tmp_path / "mine.yaml", "--dry-run").refused(*words)


@given(
    st.permutations(["extends", "seeds", "lam", "train", "data"]),
    st.sampled_from(["0.001", "1e-3", "1E-3", "1.0e-3", ".001"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([None, False, True]),
)
def test_a_file_gives_the_same_matrix_however_it_is_typed(tmp_path_factory, order, number, newline, encoding, flow):
    values = {
        "extends": "smoke",
        "seeds": [3],
        "lam": "NUMBER",
        "train": {"lr": "NUMBER", "gamma": 1},
        "data": {"name": "é"},
    }
    text = yaml.safe_dump(
        {key: values[key] for key in order}, sort_keys=False, default_flow_style=flow, allow_unicode=True
    )
    path = tmp_path_factory.mktemp("typed") / "smoke.yaml"
    path.write_text(f"# mine\n{text.replace('NUMBER', number)}\n", encoding, newline=newline)
    expected = load_matrix("smoke", ["seeds=[3]", "lam=[0.001]", "train.lr=0.001", "train.gamma=1.0", "data.name=é"])
    assert load_matrix(str(path)).digest() == expected.digest()


def test_identity_is_all_that_decides_the_weights_and_no_more(tmp_path):
    base = identity(tmp_path)
    for same in ("train.steps=99", "eval.samples=30", "name=other", "data.name=x", "checkpoint_seconds=1", "claims=[]"):
        assert identity(tmp_path / "elsewhere", same) == base, same
    changes = [
        "seeds=[1]",
        "train.lr=1e-3",
        "train.precision=bfloat16",
        "train.threads=2",
        "train.batch=50",
        "model.latents=9",
    ]
    changes += [
        "data.per_class=21",
        "data.size=20",
        "data.holdout=0.1",
        "variant.equivalent_ensemble.width=1",
        "train=hinge_sn",
    ]
    assert len({base, *(identity(tmp_path, change) for change in changes)}) == len(changes) + 1


def test_a_files_paths_are_relative_to_it_and_not_part_of_identity(tmp_path):
    found = set()
    for place in ("here", "there"):
        image_folder(tmp_path / place / "photos", {"a": 5, "b": 5})
        (tmp_path / place / "mine.yaml").write_text("extends: smoke\ndata: {use: folder, path: photos}")
        found.add(identity(tmp_path, matrix=tmp_path / place / "mine.yaml"))
    assert len(found) == 1


def test_light_commands_never_import_torch(smoke):
    commands = [
        ["--help"],
        ["status", str(smoke.out)],
        *(["report", str(smoke.out), "--format", f] for f in ("md", "csv")),
    ]
    script = "import sys, bench.report.figures.samples; from bench.commands.cli import invoke"
    script += f"; assert not any(map(invoke, {commands})); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_dry_run_can_estimate_time_and_disk(smoke):
    (cell,) = bench("run", "--matrix", "smoke", "--estimate", "--json", "variants=[full_ensemble]").json()
    assert cell["seconds"] == cell["train_seconds"] + cell["eval_seconds"] > cell["train_seconds"] > 0
    assert cell["bytes"] == pytest.approx(
        sum(f.stat().st_size for f in smoke.cell("full_ensemble").glob("*.pt")), rel=0.05
    )
