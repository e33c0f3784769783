"""Whole matrices in real processes."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

from bench import store
from bench.experiment.schedule import stages
from bench.launch import campaign, local, slurm
from bench.launch.shards import Shard
from bench.system.signals import recording_signals
from tests.helpers import PIXELS, bench, plan_of, record_of, records, report_of, results_of, run_here, tasks_of
from tests.processes import finish, kill_once, start, until_it_trains, wait_for

LONG = ["variants=[full_ensemble]", "train.steps=60", "checkpoint_seconds=0"]


def launch(out, *overrides, workers=None, shard=None):
    return campaign.run("smoke", overrides, out, workers, shard, "local")


def states(out):
    return {(cell["variant"], cell["seed"]): cell for cell in bench("status", out, "--json").json()}


def test_a_run_prints_its_table_draws_its_figures_and_is_not_repeated(smoke):
    assert all(
        f"| {name}" in smoke.table for name in ("wgan", "cwgan", "gmgan", "full_ensemble", "held-out real images")
    )
    names = {f"{name}.{kind}" for name in ("figure1", "figure2", "figure3", "samples") for kind in ("png", "pdf")}
    assert names <= {path.name for path in (smoke.out / "smoke/figures").iterdir()}
    before = {path: path.stat().st_mtime_ns for path in smoke.out.glob("*/*-seed0-*/*")}
    assert launch(smoke.out).complete
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert bench("report", smoke.out).out == smoke.table


def test_workers_shards_and_order_do_not_change_results(smoke, tmp_path):
    for shard in ("1/2", "2/2"):
        assert launch(tmp_path / shard[0], workers=1, shard=shard).complete
        shutil.copytree(tmp_path / shard[0], tmp_path / "merged", dirs_exist_ok=True)
    assert sorted(len(results_of(tmp_path / name)) for name in "12") == [3, 4]
    assert results_of(tmp_path / "merged") == results_of(smoke.out)
    assert report_of(tmp_path / "merged") == report_of(smoke.out)


def test_kills_and_signals_end_bit_identical(tmp_path):
    run_here(*tasks_of(tmp_path / "whole", *LONG, "checkpoint_seconds=100"))
    out = tmp_path / "broken"
    kill_once(out, LONG, 0.05, mid_write=False)
    kill_once(out, LONG, 0, mid_write=True)
    assert states(out)["full_ensemble", 0]["status"] == "waiting"  # the dead runner's lock has lapsed

    process = start(out, *LONG)
    until_it_trains(process, out)
    assert states(out)["full_ensemble", 0]["status"] == "running"
    os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
    code, err = finish(process)
    assert (code, "Traceback" in err, "Run the same command again" in err) == (130, False, True)

    run_here(*tasks_of(out, *LONG))
    assert results_of(out) == results_of(tmp_path / "whole")
    assert not list(out.rglob(".partial*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_command(tmp_path, number):
    process = start(tmp_path, "variants=[equivalent_ensemble]", "train.steps=1000000")
    wait_for(lambda: any(tmp_path.glob("*/*/.step")), process, 0.01)
    process.send_signal(number)  # to the launcher alone
    assert finish(process)[0] in (128 + signal.SIGTERM, -signal.SIGKILL)
    cell = states(tmp_path)["equivalent_ensemble", 0]
    assert cell["status"] == "waiting"
    assert (cell["step"] >= 1) == (number == signal.SIGTERM)  # a checkpoint, long before its time


def test_two_runners_on_one_folder_train_each_cell_once(smoke, tmp_path):
    other = start(tmp_path, "--workers", "1")
    assert launch(tmp_path, workers=1).complete
    assert finish(other)[0] == 0
    assert [len(record.provenance) for record in records(tmp_path)] == [1] * 7
    assert results_of(tmp_path) == results_of(smoke.out)


FAULTY = """
import os, signal, torch
from bench.models import BUILDERS, register
from bench.spec import derive_seed

@register
def faulty(setup):
    gan = BUILDERS["wgan"](setup)
    seed = [derive_seed(seed, "start") for seed in range(4)].index(torch.initial_seed())

    def strike(module, inputs):
        if os.environ.get("FAULTS") and seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if os.environ.get("FAULTS") and seed == 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        print("chatter")

    gan.critic.register_forward_pre_hook(strike)
    return gan
"""


def test_a_crash_fails_its_own_cell_and_a_second_run_retries_just_those(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(FAULTY)
    overrides = [f"plugins=[{tmp_path}/faulty.py]", "variants=[faulty]", "seeds=[0,1,2,3]", "train.steps=1"]
    monkeypatch.setenv("FAULTS", "1")
    result = bench("run", "--matrix", "smoke", "--out", tmp_path, *overrides)
    assert (result.code, "2/4 seeds" in result.out, "chatter" in result.out) == (1, True, False)
    cells = states(tmp_path)
    assert [cells["faulty", seed]["status"] for seed in range(4)] == ["done", "failed", "failed", "done"]
    assert "SIGKILL" in cells["faulty", 1]["cause"]
    assert "out of memory" in cells["faulty", 2]["cause"]

    monkeypatch.delenv("FAULTS")
    assert launch(tmp_path, *overrides, workers=1).complete
    assert {r.job.cell.seed: len(r.provenance) for r in records(tmp_path)} == {0: 1, 1: 2, 2: 2, 3: 1}


def test_a_diverging_run_exits_with_1_whoever_stops_reading(tmp_path):
    process = start(tmp_path, "variants=[equivalent_ensemble]", "train.lr=1e30")
    process.stdout.close()
    assert (process.stderr.read().count("Traceback"), process.wait()) == (0, 1)


def test_workers_are_dealt_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-ab")
    monkeypatch.setattr(local, "get_shareable_bytes", lambda index: 0)
    assert local.slots(1, None) == ["5", "GPU-ab"]
    assert local.slots(1, 3) == ["5", "GPU-ab", "5"]


def test_a_gpu_that_torch_cannot_use_is_not_replaced_by_one_core(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    bench("run", "--matrix", "smoke", "--out", tmp_path).refused("driver", "CUDA_VISIBLE_DEVICES")


def test_shards_cover_every_cell_once_and_share_each_stage():
    plan = plan_of(PIXELS, "seeds=[0,1]", "max_seeds=5", "selection_seeds=[100]", "tune.train.lr=[1e-4,1e-3]")
    by_stage = [{job.cell.digest() for jobs in stage.jobs for job in jobs} for stage in stages(plan)]
    assert list(map(len, by_stage)) == [7 * 2, 7 * 2 * 2, 7 * 2 * 2, 6 * 2, 6 * 2 * 2]  # no claim is on the GM-GAN
    for numbers in ((0, 1, 2), (1, 2, 3)):
        shards = [Shard.parse(f"{i}/3").cells(plan) for i in numbers]
        assert sorted(cell for shard in shards for cell in shard) == sorted(set.union(*by_stage))
        assert all(abs(len(shard & stage) - len(stage) / 3) <= 2 for shard in shards for stage in by_stage)


def test_a_slurm_job_checkpoints_before_submitit_hears_the_signal(tmp_path, monkeypatch):
    (task,) = tasks_of(tmp_path, "variants=[wgan]", "train.steps=1000")
    monkeypatch.setattr(store.CellFolder, "write_progress", lambda folder, step: os.kill(os.getpid(), signal.SIGUSR2))
    with recording_signals(signal.SIGUSR2) as heard:
        slurm.Requeueing()(task.model_dump_json())
    assert (heard, store.open_cell(Path(task.folder)).status, record_of(task).step) == ([signal.SIGUSR2], "waiting", 1)
