"""Which claims a plan declares."""

from tests.helpers import load_matrix, plan_of

PAIR = "variants=[wgan,cwgan]"
ABOUT_THE_PAIR = "cwgan matches wgan on fd within 10%", "cwgan beats wgan on between"
ABSENT = "gmgan beats wgan on fd"


def test_inherited_claims_need_a_row_for_each_side():
    assert plan_of().claims == load_matrix("smoke").claims
    assert plan_of(PAIR).claims == ABOUT_THE_PAIR
    assert plan_of("variants=[wgan,regularized_ensemble]", "lam=[0.01]").claims == ()


def test_a_claim_on_the_command_line_stays_without_its_rows():
    assert plan_of(PAIR, f"claims=[...,'{ABSENT}']").claims == (*ABOUT_THE_PAIR, ABSENT)


def test_a_claim_is_the_users_in_the_file_that_is_run_but_not_in_one_that_it_extends(tmp_path):
    (tmp_path / "parent.yaml").write_text(f"extends: smoke\nclaims: [..., {ABSENT}]")
    (tmp_path / "child.yaml").write_text("extends: parent.yaml\nclaims: [...]")
    assert plan_of(PAIR, matrix=tmp_path / "parent.yaml").claims == (*ABOUT_THE_PAIR, ABSENT)
    assert plan_of(PAIR, matrix=tmp_path / "child.yaml").claims == ABOUT_THE_PAIR
