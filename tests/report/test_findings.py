"""The opening sentences, short names, and tables of chosen columns."""

import json

import pytest

from bench.commands.cli import invoke
from bench.report import publish
from bench.report.names import short_names
from tests.report import made
from tests.report.reading import rendered, tables

ENSEMBLE = "equivalent_ensemble"
BEATS, MATCHES = f"{ENSEMBLE} beats wgan on fd", f"{ENSEMBLE} matches wgan on fd within 10%"
LOW, SAME, HIGH, NOISY = [4.95, 5, 5.05], [9.9, 10, 10.1], [19.8, 20, 20.2], [1, 5, 20]
A, B = "he equivalent ensemble", "the single GAN"


def judged(folder, claim, fd, extractors=("pixels",), ensemble=ENSEMBLE, **more):
    plan = made.ask(folder, made.plan(["wgan", ensemble], claims=[claim], extractors=extractors, judges=extractors))
    made.finish(folder, plan, "wgan", SAME)
    made.finish(folder, plan, ENSEMBLE, fd, **more)
    (found,) = json.loads(publish.report(folder, "json"))
    return found["claims"][0]["verdict"], found["findings"]


@pytest.mark.parametrize(
    ("claim", "fd", "verdict", "sentence"),
    [
        (BEATS, LOW, "holds", f"T{A} beats {B} on FD (0.50×, 0.49 to 0.52)."),
        (BEATS, HIGH, "fails", f"T{A} loses to {B} on FD (2.00×, 1.94 to 2.06)."),
        (BEATS, NOISY, "undecided", f"It is undecided whether t{A} beats {B} on FD."),
        (BEATS, SAME, "undecided", f"It is undecided whether t{A} beats {B} on FD."),
        (BEATS, [1], "undecided", f"It is undecided whether t{A} beats {B} on FD (waits for seeds)."),
        (MATCHES, SAME, "holds", f"T{A} matches {B} on FD within 10% (1.00×, 0.97 to 1.03)."),
        (MATCHES, LOW, "fails", f"T{A} differs from {B} on FD by more than 10% (0.50×, 0.49 to 0.52)."),
        (MATCHES, NOISY, "undecided", f"It is undecided whether t{A} matches {B} on FD within 10%."),
        ("gmgan beats wgan on fd", LOW, "not run", "No claim was tested."),
    ],
)
def test_a_sentence_says_just_its_verdict(tmp_path, claim, fd, verdict, sentence):
    assert judged(tmp_path, claim, fd) == (verdict, [sentence])


@pytest.mark.parametrize(
    ("learned", "verdict", "sentence"),
    [
        (LOW, "holds", f"T{A} beats {B} on FD (0.50× under pixels, 0.50× under dinov2)."),
        (NOISY, "undecided", f"It is undecided whether t{A} beats {B} on FD."),
        (
            HIGH,
            "depends on the extractor",
            f"Whether t{A} beats {B} on FD depends on the extractor: yes under pixels, no under dinov2.",
        ),
    ],
)
def test_one_extractor_is_not_enough(tmp_path, learned, verdict, sentence):
    assert judged(tmp_path, BEATS, {"pixels": LOW, "dinov2": learned}, ("pixels", "dinov2")) == (verdict, [sentence])


@pytest.mark.parametrize(
    ("last", "ending"), [((LOW, HIGH), ": yes under pixels, no under dinov2."), ((HIGH, LOW), " on the extractor.")]
)
def test_a_sweep_says_which_extractor_favours_whom_if_all_points_agree(tmp_path, last, ending):
    rows = [made.row(label, point={"train.lr": lr}) for lr in (0.1, 0.2) for label in ("wgan", ENSEMBLE)]
    extractors = "pixels", "dinov2"
    plan = made.ask(tmp_path, made.plan(rows, claims=[BEATS], extractors=extractors, sweep={"train.lr": [0.1, 0.2]}))
    for row, fd in zip(rows, ((SAME, SAME), (LOW, HIGH), (SAME, SAME), last), strict=True):
        made.finish(tmp_path, plan, row.label, dict(zip(extractors, fd, strict=True)), point=row.point)
    assert json.loads(publish.report(tmp_path, "json"))[0]["findings"][0].endswith(ending)


def test_higher_is_better_and_differences_are_signed(tmp_path):
    verdict, (sentence,) = judged(tmp_path, f"{ENSEMBLE} beats wgan on recall", SAME, recall=[0.29, 0.3, 0.31])
    assert (verdict, sentence) == ("fails", f"T{A} loses to {B} on recall (difference -0.200, -0.225 to -0.175).")


def test_a_verdict_carries_its_doubts(tmp_path):
    cheap = made.row(ENSEMBLE, facts={"critic_flops": 10**5, "generator_flops": 10**5})
    _, (_, care) = judged(tmp_path, BEATS, HIGH, ensemble=cheap, curve=[3, 1])
    assert care == f"Read with care: t{A} was still improving; t{A} had 10% of the FLOPs of {B}."


def test_one_seed_gives_no_verdict(tmp_path):
    plan = made.ask(tmp_path, made.plan(["wgan", ENSEMBLE], claims=[BEATS], seeds=(0,), judges=("pixels",)))
    made.finish(tmp_path, plan, "wgan", [10])
    made.finish(tmp_path, plan, ENSEMBLE, [5])
    (sentence,) = json.loads(publish.report(tmp_path, "json"))[0]["findings"]
    assert sentence == f"It is undecided whether t{A} beats {B} on FD (needs two seeds a side)."


@pytest.mark.parametrize(("name", "members"), [("mine", 3), ("mine", 1), ("my_ensemble", 3), ("my_ensemble", 1)])
def test_an_ensemble_against_the_single_gan_comes_first_whatever_its_name(tmp_path, name, members):
    rows = ["wgan", "cwgan", made.row(name, facts={"members": members})]
    plan = made.ask(tmp_path, made.plan(rows, claims=["cwgan beats wgan on fd", f"{name} beats wgan on fd"]))
    for label, fd in (("wgan", SAME), ("cwgan", LOW), (name, LOW)):
        made.finish(tmp_path, plan, label, fd)
    assert json.loads(publish.report(tmp_path, "json"))[0]["findings"][0].startswith(name) == (members > 1)


def test_an_interval_is_never_rounded_onto_its_edge(tmp_path):
    verdict, (sentence,) = judged(tmp_path, BEATS, [value * 0.968 for value in SAME])
    assert verdict == "holds"
    assert 0.995 < float(sentence.split()[-1].rstrip(").")) < 1


@pytest.mark.parametrize("form", ["md", "html", "latex"])
def test_findings_come_first_and_hashes_last(tmp_path, form):
    judged(tmp_path, BEATS, LOW)
    text = publish.report(tmp_path, form)
    places = [text.index(part) for part in (f"T{A} beats {B}", "Evaluation:", made.corpus().facts.fingerprint)]
    assert places == sorted(places)


def test_short_names_are_unique(tmp_path):
    names = {
        "wgan": "single GAN",
        "wgan(latents=4)": "single GAN (latents 4)",
        "regularized_ensemble(lam=0.1, reading=mean)": "λ = 0.1 (mean)",
        "regularized_ensemble(lam=0.1, reading=sum)": "λ = 0.1 (sum)",
        "shared_critic_ensemble": "shared-critic ensemble",
        "shared_critic_ensemble(lam=0.1)": "shared critic, λ = 0.1",
        "cluster_ensemble(members=5)": "cluster ensemble of 5",
        "cluster_ensemble(members=5, critic=shared)": "cluster ensemble of 5 (shared critic)",
        "my_gan(depth=2)": "my_gan(depth=2)",
    }
    given = [made.row("gmgan", name="mixture"), made.row("cwgan", name="twin"), made.row(ENSEMBLE, name="twin")]
    made.ask(tmp_path, made.plan([*names, *given]))
    assert short_names(made.experiment(tmp_path)) == names | {"gmgan": "mixture", "cwgan": "cwgan", ENSEMBLE: ENSEMBLE}


@pytest.fixture
def two(tmp_path):
    judged(tmp_path / "a", BEATS, LOW, ensemble=made.row(ENSEMBLE, facts={"generator_params": 2000}))
    made.finish(tmp_path / "b", made.ask(tmp_path / "b", made.plan(["wgan"])), "wgan", [1, 2, 3])
    return tmp_path


def test_the_summary_alone_has_a_column_for_each_experiment(two, capsys):
    assert invoke(["report", str(two), "--summary"]) == 0
    assert tables(rendered(capsys.readouterr().out)) == [
        [
            {"model": "single GAN", "a: FD ↓": "10.0 ± 0.1", "b: FD ↓": "2.00 ± 1.00"},
            {"model": "equivalent ensemble", "a: FD ↓": "**5.00 ± 0.05** (over budget)", "b: FD ↓": ""},
        ]
    ]


def test_columns_give_one_table(two, capsys):
    assert invoke(["report", str(two), "--columns", "generator_params,fd"]) == 0
    ((*_, last),) = tables(rendered(capsys.readouterr().out))
    assert list(last.items()) == [
        ("experiment", "b"),
        ("model", "single GAN"),
        ("generator params", "1,000"),
        ("FD ↓", "2.00 ± 1.00"),
        ("remarks", ""),
    ]
    csv = publish.report(two / "a", "csv", columns=["fd:pixels", "images"])
    assert csv == "model,FD ↓,images\nsingle GAN,10.0,2000\nequivalent ensemble,5.0,2000\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--columns", "fd,generator_param"], "did you mean 'generator_params'"),
        (["--columns", "fd:dinov2"], "unknown column 'fd:dinov2'"),
        (["--columns", ","], "needs some names"),
        (["--columns", "fd", "--summary"], "choose one"),
    ],
)
def test_bad_columns_get_one_line(two, capsys, arguments, message):
    assert invoke(["report", str(two), *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
