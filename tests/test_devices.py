"""GPUs that PyTorch lists but cannot run on, as it describes them."""

import pytest
import torch

from bench.system.devices import check_driver, default_device
from bench.system.errors import InputError
from tests.helpers import bench

WHEEL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def pretend(monkeypatch):
    def with_gpus(built, *capabilities):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", "card {}".format)

    return with_gpus


@pytest.mark.parametrize(
    ("built", "capability"),
    [
        (WHEEL, (7, 5)),
        (WHEEL, (8, 9)),
        (WHEEL, (10, 3)),
        (WHEEL, (13, 0)),
        (["sm_90a"], (9, 0)),
        (["sm_100f"], (10, 3)),
    ],
)
def test_a_gpu_with_kernels_is_used(pretend, built, capability):
    pretend(built, capability)
    check_driver()
    assert default_device().type == "cuda"


@pytest.mark.parametrize(
    ("built", "capability"), [(WHEEL, (7, 0)), (WHEEL, (6, 1)), (["sm_90"], (12, 0)), (["compute_90a"], (10, 0))]
)
def test_a_gpu_without_them_is_refused(pretend, built, capability):
    pretend(built, capability)
    with pytest.raises(InputError, match="no kernels for the card 0"):
        default_device()


def test_one_old_gpu_among_several_stops_a_run_before_any_cell(pretend, tmp_path):
    pretend(WHEEL, (9, 0), (7, 0))
    bench("run", "--matrix", "smoke", "--out", tmp_path).refused("card 1", "sm_70", "sm_75", "CUDA_VISIBLE_DEVICES")
    assert not any(tmp_path.iterdir())
