"""The layout that docs/architecture.md describes."""

import re
import tomllib

from tests.helpers import ROOT

ROOMS = ["commands", "launch", "report", "experiment", "plan", "building", "evaluation", "training"]
ROOMS += ["data", "store", "spec", "system", "models"]


def test_each_room_imports_only_those_below_it():
    for height, room in enumerate(ROOMS):
        text = "".join(path.read_text("utf-8") for path in (ROOT / "bench" / room).rglob("*.py"))
        imported = set(re.findall(r"^ *(?:from|import) bench(?:\.| import )([a-z]+)", text, re.MULTILINE))
        assert (bool(text), imported - set(ROOMS[height:])) == (True, set()), room


def test_every_subpackage_reaches_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "bench").rglob("__init__.py")}
    assert set(listed) == found | {"bench.models", "bench.models.kernels", "bench.configs"}
