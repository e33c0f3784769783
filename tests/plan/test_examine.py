"""The cached examination of a model."""

import shutil
import subprocess
import sys

from bench.plan import examine
from tests.helpers import ROOT, plan_of
from tests.test_rooms import ROOMS

SCRIPT = """
from bench.plan import examine
from bench.spec import Cell, DataFacts
import sys
examine_afresh, examined = examine._examine, []
examine._examine = lambda *arguments: examined.append(1) or examine_afresh(*arguments)
model = examine.examine(Cell.model_validate_json(sys.argv[1]), DataFacts.model_validate_json(sys.argv[2]))
print(model.batch, len(examined))
"""


def test_an_examination_is_reused_until_a_default_in_spec_is_edited(tmp_path):
    plan = plan_of("variants=[wgan]", "train.batch=2")
    arguments = plan.rows[0].candidates[0].cell.model_dump_json(), plan.data[0].facts.model_dump_json()
    shutil.copytree(ROOT / "bench", tmp_path / "bench")

    def batch_and_examinations():
        return subprocess.check_output([sys.executable, "-c", SCRIPT, *arguments], cwd=tmp_path, text=True).split()

    assert batch_and_examinations() == ["40", "0"]  # planning has just examined it
    recipe = tmp_path / "bench/spec/recipe.py"
    recipe.write_text(recipe.read_text("utf-8").replace("MIN_MEMBER_BATCH = 4", "MIN_MEMBER_BATCH = 6"), "utf-8")
    assert batch_and_examinations() == ["60", "1"]


def test_the_cache_follows_every_room_that_an_examination_may_import():
    assert set(examine.ROOMS) == set(ROOMS[ROOMS.index("plan") :])
