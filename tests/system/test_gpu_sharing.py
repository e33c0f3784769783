"""How many workers share a GPU, and the lock that they take turns with."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from bench.building.signatures import signature
from bench.evaluation.evaluator import Evaluator
from bench.launch import local
from bench.system import gpu_sharing
from bench.training.loop import Trainer
from tests.helpers import ROOT, run_here, tasks_of


@pytest.mark.parametrize(
    ("reply", "core_count", "model_bytes", "expected"),
    [
        ("echo 'Default, 81000'", 16, 0, 8),
        ("echo 'Default, 81000'", 3, 0, 3),
        ("echo 'Default, 81000'", 16, 20 << 30, 3),
        ("echo 'Default, 8000'", 16, 0, 1),
        ("echo 'Exclusive_Process, 81000'", 16, 0, 1),
        ("echo 'Default, [N/A]'", 16, 0, 1),
        ("exit 6", 16, 0, 1),
    ],
)
def test_the_default_workers_fit_the_cores_and_the_device(
    monkeypatch, tmp_path, reply, core_count, model_bytes, expected
):
    (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\n[ "$1" = --id=GPU-abc ] && {reply}')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid="abc"))
    monkeypatch.setattr(local, "_usable_cores", lambda: core_count)
    monkeypatch.setattr(local, "host_memory", lambda: 128 << 30)
    assert local.slots(1, None, model_bytes) == ["0"] * expected


def test_training_holds_the_lock_and_evaluation_leaves_it_free(monkeypatch, tmp_path):
    lock_path, observations = tmp_path / "lock", set()
    (task,) = tasks_of(tmp_path / "out", "variants=[wgan]", "eval.extractor=pixels", "train.steps=2")

    def observe(owner, name):
        original = getattr(owner, name)

        def call(*arguments):
            program = f"import fcntl; fcntl.flock(open({str(lock_path)!r}, 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
            is_locked = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True).returncode != 0
            observations.add((name, is_locked))
            return original(*arguments)

        monkeypatch.setattr(owner, name, call)

    signature(task.job.cell)  # its probes train too, on the CPU
    observe(Trainer, "advance"), observe(Evaluator, "measure")
    monkeypatch.setitem(os.environ, gpu_sharing.LOCK_VARIABLE, str(lock_path))
    gpu_sharing._open_lock_file.cache_clear()
    try:
        assert run_here(task).status == "done"
    finally:
        gpu_sharing._open_lock_file().close()
        gpu_sharing._open_lock_file.cache_clear()
    assert observations == {("advance", True), ("measure", False)}
