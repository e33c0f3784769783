"""A setting is used as typed, or refused by name."""

import re

import pytest

from bench.plan.overrides import as_sweeps
from tests.helpers import ROOT, bench, image_folder, load_matrix, plan_of

ONE = "variants=[wgan]"
TRIALS = "selection_seeds=[9]"


def dry_run(*arguments, matrix="smoke"):
    return bench("run", "--matrix", matrix, "--dry-run", *arguments)


def recipes(plan):
    return [candidate.cell.train for row in plan.rows for candidate in row.candidates]


def matrix_file(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(f"extends: smoke\nvariants: [wgan]\n{text}")
    return str(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    "pair",
    [
        ["variant.wgan.train.lr=1e-4", "sweep.train.lr=[3e-4,3e-3]"],
        ["sweep.model.width=[8,16]", "variant.wgan.model.width=4"],
        ["variant.wgan.train.objective=hinge", "sweep.train=[wgan,wgan_short]"],
        ["sweep.latents=[2,4]", "variant.wgan.latents=3"],
        ["tune.train.lr=[1,2]", "variant.wgan.train.lr=3"],
        ["tune.train.lr=[1,2]", "sweep.train.lr=[3,4]"],
        ["tune.variant.wgan.train.lr=[1,2]", "sweep.train.lr=[3,4]"],
        ["tune.latents=[1,2]", "sweep.variant.wgan.latents=[3,4]"],
        ["sweep.latents=[1,2]", "sweep.variant.wgan.latents=[3,4]"],
        ["sweep.train.steps=[1,2]", "sweep.train.epochs=[3,4]"],
    ],
    ids=" ".join,
)
def test_two_settings_of_which_one_would_be_ignored_are_both_named(pair):
    result = dry_run(ONE, TRIALS, *pair)
    result.refused(*(override.partition("=")[0] for override in pair))
    assert len(result.err.splitlines()) == 1


def test_a_value_in_a_list_of_entries_cannot_hide_under_a_sweep(tmp_path):
    path = matrix_file(tmp_path, "variant: {wgan: [{latents: 2}, {latents: 3, train: {lr: 0.1}}]}")
    dry_run("-m", "train.lr=1,2", matrix=path).refused("variant.wgan.train.lr", "sweep.train.lr")


def test_a_variant_that_does_not_run_conflicts_with_nothing():
    plan = plan_of(ONE, "variant.cwgan.train.lr=3", "sweep.train.lr=[1,2]")
    assert [recipe.lr for recipe in recipes(plan)] == [1, 2]


@pytest.mark.parametrize(
    ("earlier", "later", "rates", "replaced"),
    [
        ("tune: {train.lr: [1, 2]}", "train.lr=3", [3], "tune.train.lr"),
        ("sweep: {train: {lr: [1, 2]}}", "train={lr:3}", [3], "sweep.train.lr"),
        ("tune: {train.lr: [1, 2]}", "sweep.train.lr=[3,4]", [3, 4], "tune.train.lr"),
        ("sweep: {train.lr: [1, 2]}", "tune.train.lr=[3,4]", [3, 4], "sweep.train.lr"),
        ("train: {lr: 1}", "sweep.train.lr=[3,4]", [3, 4], "train.lr"),
        ("variant: {wgan: {train: {lr: 1}}}", "tune.train.lr=[3,4]", [3, 4], "variant.wgan.train.lr"),
        ("sweep: {train: [wgan, wgan_short]}", "train=hinge_sn", [1e-3], "sweep.train"),
        ("train: {lr: 1}", "train=hinge_sn", [1e-3], "train.lr"),
        ("train: {lr: 1}", "sweep.train=[wgan,wgan_short]", [5e-5, 5e-4], "train.lr"),
    ],
)
def test_what_is_given_last_is_used_and_the_run_says_what_it_replaced(
    tmp_path, capsys, earlier, later, rates, replaced
):
    plan = plan_of(TRIALS, later, matrix=matrix_file(tmp_path, earlier))
    assert [recipe.lr for recipe in recipes(plan)] == rates
    assert f"in the command line replaces {replaced} in mine.yaml." in capsys.readouterr().err


def test_a_rate_typed_over_a_shipped_grid_leaves_the_rest_of_it():
    matrix = load_matrix("photos", ["train.lr=1e-4"])
    assert (matrix.train.lr, matrix.tune) == (1e-4, {"latents": [8, 32]})


def test_a_later_sweep_of_another_key_keeps_the_values_beside_a_swept_recipe(tmp_path):
    path = matrix_file(tmp_path, "train: {lr: 0.5}\nsweep: {train: [wgan, wgan_short]}")
    assert {recipe.lr for recipe in recipes(plan_of("sweep.latents=[2,3]", matrix=path))} == {0.5}


def test_the_budget_typed_last_is_used(capsys):
    swept, typed = "sweep.train.steps=[2,4]", "train.epochs=1"
    assert plan_of(ONE, swept, typed) == plan_of(ONE, typed)
    assert "replaces sweep.train.steps" in capsys.readouterr().err
    assert plan_of(ONE, typed, swept) == plan_of(ONE, swept)
    assert "replaces train.epochs" in capsys.readouterr().err


def test_a_value_that_inherited_variants_would_ignore_is_refused_or_noted(tmp_path):
    dry_run("lam=[0.5]", matrix="lambda_sweep").refused("lam", "variant.regularized_ensemble.lam")
    path = matrix_file(tmp_path, "variant: {wgan: {train: {lr: 1}}}")
    dry_run("train.lr=2", matrix=path).refused("train.lr", "variant.wgan.train.lr")
    result = dry_run("train.lr=2", "variants=[wgan,cwgan]", matrix=path)
    assert (result.code, "variant.wgan.train.lr in mine.yaml stands in place of" in result.err) == (0, True)
    assert dry_run(ONE, "lam=[0.5]").code == 0


@pytest.mark.parametrize(
    ("overrides", "gammas", "clips"),
    [
        ([], [0], [0.01]),
        (["train=hinge_sn", "train.objective=wgan_gp"], [10], [None]),
        (["train=wgan_gp", "train.objective=relativistic"], [0.1], [None]),
        (["train=hinge_sn", "train.objective=wgan_gp", "train.gamma=0"], [0], [None]),
        (["train=hinge_sn", "variant.wgan.train.objective=wgan_gp"], [10], [None]),
        (["train=hinge_sn", "sweep.train.objective=[hinge,wgan_gp]"], [0, 10], [None, None]),
        (["train.objective=hinge"], [0], [None]),
        (["train.objective=hinge", "train.clip=0.01"], [0], [0.01]),
        (["train.objective=hinge", "variant.wgan.train.objective=wgan"], [0], [0.01]),
        (["variant.wgan.train={objective:hinge,clip:0.5}"], [0], [0.5]),
        ([TRIALS, "tune.train.objective=[wgan,hinge]"], [0, 0], [0.01, None]),
        (["train.objective=hinge", "sweep.train=[wgan,wgan_short]"], [0, 0], [None, None]),
    ],
)
def test_clipping_and_gamma_go_with_their_objective_unless_given(overrides, gammas, clips):
    trained = recipes(plan_of(ONE, *overrides))
    assert ([recipe.gamma for recipe in trained], [recipe.clip for recipe in trained]) == (gammas, clips)


def test_a_plugins_objective_is_not_clipped(tmp_path):
    source = "from bench.plugin import register_objective\n@register_objective\ndef mine(real, fake):\n"
    (tmp_path / "loss.py").write_text(source + "    return fake - real, -fake\n")
    plan = plan_of("train.objective=mine", matrix=matrix_file(tmp_path, "plugins: loss.py"))
    assert [recipe.clip for recipe in recipes(plan)] == [None]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["train.gamma=5"], ["train.gamma", "penalty"]),
        (["train=hinge_sn", "variant.wgan.train.gamma=5"], ["variant.wgan.train.gamma"]),
        ([TRIALS, "tune.train.gamma=[1,2]"], ["tune.train.gamma"]),
        (["train.betas=[0.5,0.9]"], ["train.betas", "adam"]),
        (["train.burst_every=${train.steps}", "train.epochs=1"], ["train.burst_every", "train.steps"]),
        (["train.lr={}"], ["train.lr"]),
        (["variants=[wgan,cwgan]", "variant.cwgan=[]"], ["variant.cwgan", "empty"]),
        (["train.decay_steps=soon"], ["train.decay_steps:", "soon"]),
    ],
)
def test_a_setting_that_could_have_no_effect_is_refused(overrides, words):
    dry_run(ONE, *overrides).refused(*words)


@pytest.mark.parametrize("budget", ["train.steps=7", "train.epochs=3", "train.flops=1e10"])
@pytest.mark.parametrize("decay", ["train.decay_steps=budget", "train.decay_steps=${train.steps}"])
def test_a_decay_can_end_with_each_cells_budget(budget, decay):
    plan = plan_of("variants=[wgan,equivalent_ensemble]", budget, decay, matrix="toy")
    assert [recipe.decay_steps for recipe in recipes(plan)] == [row.candidates[0].steps for row in plan.rows]
    assert plan.setting != plan_of(ONE, budget, "train.decay_steps=null", matrix="toy").setting


def test_the_changelogs_step_for_toy_gives_the_cells_of_the_last_release():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    earlier = re.search(r"For the earlier `toy`, give\s+`([^`]+)`", changelog)[1].split()
    plan = plan_of(ONE, *earlier, matrix="toy")
    assert plan.rows[0].candidates[0].cell.digest() == "ec59dc937eb3"
    assert plan.setting == plan_of(ONE, *earlier, "train.decay_steps=2500", matrix="toy").setting


NAMES = ["010", "012", "yes", "no", "on", "off", "true", "1.10", "1.1", "1_000", "1e3", "0x10", "+1", "1:30", "7"]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_read_as_typed(tmp_path, name):
    text = f"name: {name}\ndata: {{classes: [1.100, {name}], name: {name}}}\nnames: {{wgan: {name}}}"
    typed = [f"name={name}", f"data={{classes:[1.100,{name}],name:{name}}}", f"names.wgan={name}"]
    for matrix in (load_matrix(matrix_file(tmp_path, text)), load_matrix("smoke", typed)):
        assert (matrix.name, matrix.data.name, matrix.names["wgan"]) == (name, name, name)
        assert set(matrix.data.classes) == {name, "1.100"}


def test_classes_that_look_like_numbers_reach_the_data(tmp_path):
    image_folder(tmp_path / "photos", dict.fromkeys(["008", "010", "012", "1.1", "1.10"], 8))
    path = matrix_file(tmp_path, "data: {use: folder, path: photos, classes: [010, 012]}")
    assert plan_of(matrix=path).data[0].facts.classes == ("010", "012")
    plan = plan_of(*as_sweeps(["data.classes=choice([1.10,008],[1.1,008])"]), matrix=path)
    assert [set(corpus.facts.classes) for corpus in plan.data] == [{"1.10", "008"}, {"1.1", "008"}]


def test_numbers_and_switches_are_read_as_meant(tmp_path):
    text = "tensorboard: yes\ntrain: {steps: 010, batch: 1_000, split_batch: off}\nslurm: {extra: {time: 1:30:00}}"
    matrix = load_matrix(matrix_file(tmp_path, text))
    assert (matrix.tensorboard, matrix.train.split_batch) == (True, False)
    assert (matrix.train.steps, matrix.train.batch, matrix.slurm.extra) == (10, 1000, {"time": "1:30:00"})
    assert load_matrix("smoke", ["tensorboard=yes"]).tensorboard


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("train: {steps: 1:30}", ["train.steps", "1:30"]),
        ("train: {lr: 1:30.5}", ["train.lr", "1:30.5"]),
        ("train: {clip: yes}", ["train.clip", "number"]),
        ("seeds: [0, on]", ["seeds", "number"]),
        ("variant: {wgan: {latents: true}}", ["variant.wgan.latents", "number"]),
        ("data: {classes: [null, 1]}", ["data.classes", "quotes"]),
    ],
)
def test_what_is_no_number_is_not_made_one(tmp_path, text, words):
    dry_run(matrix=matrix_file(tmp_path, text)).refused(*words)


def test_a_file_keeps_the_hash_by_which_stored_plans_know_it(tmp_path):
    path = matrix_file(tmp_path, "tensorboard: no\ntrain: {lr: 1e-3, steps: 1_0}\ndata: {classes: [1, 7]}")
    assert plan_of(matrix=path).content == "60e640ed9618"  # as release 0.2.0 gave it


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ([TRIALS, "tune.train.lr=[1,2]", "select_on=off_support"], ["select_on", "2-D"]),
        (["claims=['wgan beats cwgan on off_support']"], ["off_support", "2-D"]),
        (["claims=['wgan beats cwgan on prd_recall']", "data.classes=[1,7]", "data.per_class=8"], ["prd_recall", "20"]),
    ],
)
def test_a_metric_that_the_data_cannot_have_is_refused_before_training(tmp_path, overrides, words):
    bench("run", "--matrix", "smoke", "--out", tmp_path / "out", "variants=[wgan,cwgan]", *overrides).refused(*words)
    assert not (tmp_path / "out").exists()


def test_an_inherited_claim_is_declared_only_where_its_metric_is_defined():
    pair, claim = "variants=[wgan,equivalent_ensemble]", "equivalent_ensemble beats wgan on off_support"
    assert claim in plan_of(pair, matrix="toy").claims
    assert claim not in plan_of(pair, "data=digits", "model.backbone=dcgan", matrix="toy").claims
