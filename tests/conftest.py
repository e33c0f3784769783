import os
from types import SimpleNamespace

import pytest
import torch
from hypothesis import Phase, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are first imported

# Seeded. Examples are small already, and shrinking one that writes files takes minutes.
settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, phases=[Phase.generate])
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.helpers")

from tests.helpers import InProcess, bench  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["BENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


@pytest.fixture
def float64():
    """So that agreement with a reference can be asked for to many digits."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def here(monkeypatch):
    """Commands run their cells in this process and draw nothing, which spares seconds each time."""
    for module in ("campaign", "remeasure"):
        monkeypatch.setattr(f"bench.launch.{module}.Pool", InProcess)
    monkeypatch.setattr("bench.report.publish.conclude", lambda found, terminal: "")


@pytest.fixture(scope="session")
def smoke(tmp_path_factory, private_cache):
    """The smoke matrix, run once as a user would. Tests that change it take a copy."""
    out = tmp_path_factory.mktemp("smoke")
    result = bench("run", "--matrix", "smoke", "--out", out)
    assert result.code == 0, result.err
    return SimpleNamespace(out=out, table=result.out, cell=lambda name: next((out / "smoke").glob(f"{name}-seed0-*")))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
