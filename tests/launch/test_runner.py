"""One cell: resuming, extending, failing, and what is stored."""

import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bench as api
from bench import store
from bench.building.networks import build_job
from bench.evaluation.loaded import dataset_of
from bench.evaluation.sampling import Sampler
from bench.launch.runner import run_cell
from bench.launch.training import is_logged
from bench.plan.partitions import partitioned
from bench.store import checkpoints
from bench.store.records import FORMAT
from bench.system.signals import recording_signals
from tests.helpers import (
    bench,
    disk_full_after,
    image_folder,
    record_of,
    report_of,
    results_of,
    run_here,
    same_weights,
    tasks_of,
    weights,
)

ONE = "variants=[cwgan]"


@pytest.mark.parametrize(
    "overrides",
    [
        [ONE],
        ["variants=[regularized_ensemble]", "lam=0.1", "solver=proximal"],
        ["variants=[random_ensemble]", "train=hinge_sn", "train.decay_steps=12"],
        ["variants=[shared_critic_clusters]", "train=hinge_sn", "train.augment=[colour,translation,cutout]"],
        ["variants=[gmgan]", "train=wgan_gp", "train.precision=bfloat16", "train.critic_steps=1"],
    ],
)
def test_resuming_is_bit_identical(tmp_path, overrides):
    run_here(*tasks_of(tmp_path / "whole", *overrides))
    (task,) = tasks_of(tmp_path / "broken", *overrides)
    for step in (3, 5, 10):  # between evaluations, just before one, and just before the last
        assert (run_here(task, stop_at=step).status, record_of(task).step) == ("waiting", step)
        torch.rand(step)
    assert run_here(task).status == "done"
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "whole")


def test_evaluating_more_often_and_raising_the_budget_leave_the_same_weights(tmp_path):
    (whole,), (often,) = (
        tasks_of(tmp_path / "a", ONE, "eval.points=1"),
        tasks_of(tmp_path / "b", ONE, "eval.points=5"),
    )
    run_here(whole), run_here(often), run_here(*tasks_of(tmp_path / "c", ONE, "train.steps=4"))
    (extended,) = tasks_of(tmp_path / "c", ONE)
    run_here(extended)
    assert [run.from_step for run in record_of(extended).provenance] == [0, 4]
    assert same_weights(weights(whole), weights(often))
    assert same_weights(weights(whole), weights(extended))


def test_divergence_is_recorded_and_not_retried(tmp_path):
    (task,) = tasks_of(tmp_path, ONE, "train.lr=1e30")
    record = run_here(task)
    assert (record.status, "not finite" in record.cause) == ("diverged", True)
    assert (run_here(task), len(record_of(task).provenance)) == (record, 1)


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_is_set_aside_and_the_run_ends_the_same(tmp_path, damage, capsys):
    run_here(*tasks_of(tmp_path / "whole", ONE))
    (task,) = tasks_of(tmp_path / "broken", ONE)
    run_here(task, stop_at=7)
    path = Path(task.folder) / "checkpoint.pt"
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content := content[:1000] if damage == "cut" else content)
    run_here(task)
    assert "checkpoint.pt is damaged" in capsys.readouterr().err
    assert [kept.read_bytes() for kept in path.parent.glob("checkpoint.pt.damaged-*")] == [content]
    assert results_of(tmp_path / "broken") == results_of(tmp_path / "whole")


@pytest.mark.parametrize("file", ["record.json", "snapshot-10.json", "snapshot-10.pt"])
def test_a_damaged_file_is_named_then_rebuilt_without_training(smoke, tmp_path, file, capsys):
    out = shutil.copytree(smoke.out, tmp_path / "out")
    (task,) = tasks_of(out, ONE)
    (Path(task.folder) / file).write_text('{"format": 1, "jo')
    if file.endswith(".pt"):
        (Path(task.folder) / "snapshot-10.json").unlink()
    else:
        assert f"{task.folder}/{file} is damaged" in bench("report", out).err
    assert {row["label"] for row in report_of(out)[0]["rows"] if not row["n"]} == {"cwgan"}
    assert [cell["folder"] for cell in bench("status", out, "--json").json() if cell["status"] != "done"] == [
        task.folder
    ]
    run_here(*tasks_of(out, ONE))
    assert [run.from_step for run in record_of(task).provenance] in ([0], [0, 10])
    assert len(list(Path(task.folder).glob(f"{file}.damaged-*"))) == 1
    assert results_of(out) == results_of(smoke.out)


@pytest.mark.parametrize("file", ["record.json", "snapshot-10.json", "../plans/*.json", "../calibration/*.json"])
@pytest.mark.parametrize(("change", "word"), [({"format": FORMAT + 1}, f"format {FORMAT + 1}"), ({"new": 1}, "'new'")])
def test_a_newer_file_is_refused_by_name_and_left_alone(smoke, tmp_path, file, change, word):
    out = shutil.copytree(smoke.out, tmp_path / "out")
    (path,) = (out / "smoke" / smoke.cell("cwgan").name).glob(file)
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change))
    for command in (["report", out], ["run", "--matrix", "smoke", "--out", out, ONE]):
        bench(*command).refused(path.name, word, "newer")
    assert (path.read_text(), list(out.rglob("*.damaged-*"))) == (text, [])


def test_a_newer_checkpoint_is_refused_by_name(tmp_path):
    (task,) = tasks_of(tmp_path, ONE)
    run_here(task, stop_at=2)
    torch.save({"format": FORMAT + 1}, Path(task.folder, "checkpoint.pt"))
    assert f"checkpoint.pt has format {FORMAT + 1}" in run_here(task).cause
    bench("run", "--matrix", "smoke", "--out", tmp_path, ONE).refused("checkpoint.pt", f"format {FORMAT + 1}")


def test_losses_are_always_kept_and_stay_few(smoke):
    rows = store.CellFolder(smoke.cell("wgan")).losses()
    assert [row["step"] for row in rows] == list(range(1, 11))
    # Under the paper's loss, the critic minimises minus the gap.
    assert all(row["critic_loss"] == pytest.approx(-row["gap"], rel=1e-3) and row["gap"] for row in rows)
    assert sum(map(is_logged, range(1, 1_000_001))) < 520


@pytest.mark.parametrize("good_writes", [0, 3, 6, 8, 9, 12, 15])
def test_a_full_disk_loses_nothing(tmp_path, smoke, good_writes):
    (task,) = tasks_of(tmp_path, ONE)
    run_here(task, stop_at=2)
    with disk_full_after(good_writes):
        record = run_here(task)
    assert (record.status, "No space left on device" in record.cause) == ("failed", True)
    folder = store.CellFolder(Path(task.folder))
    assert checkpoints.load(folder, folder.checkpoint).record.step >= 2
    assert not list(tmp_path.rglob(".partial*"))
    run_here(task)
    assert results_of(tmp_path).items() <= results_of(smoke.out).items()


def test_a_read_only_folder_is_named(tmp_path, monkeypatch):
    def refuse(path, *args, **kwargs):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    mkdir = Path.mkdir
    monkeypatch.setattr(
        Path, "mkdir", lambda path, *a, **k: (refuse if tmp_path in path.parents else mkdir)(path, *a, **k)
    )
    bench("run", "--matrix", "smoke", "--out", tmp_path, ONE).refused(tmp_path, "Read-only")


def test_changed_data_is_a_new_cell_and_a_separate_table(tmp_path):
    photos = image_folder(tmp_path / "photos", {"many": 40, "some": 12, "one": 1})
    overrides = ["variants=[equivalent_ensemble]", "data=folder", f"data.path={photos}", "data.per_class=null"]
    overrides += ["eval.extractor=pixels"]
    (old,) = tasks_of(tmp_path / "out", *overrides)
    assert run_here(old).status == "done"
    before = results_of(tmp_path / "out")
    assert not any(str(tmp_path) in path.read_text() for path in (tmp_path / "out").rglob("*.json"))
    classes = api.load_generator(old.folder).sample(4000)[1]
    assert torch.tensor(classes).bincount() / 4000 == pytest.approx([28 / 38, 1 / 38, 9 / 38], abs=0.02)

    for i in range(15):  # more than are held out
        (photos / f"many/{i}.png").unlink()
    dataset_of.cache_clear()
    assert "changed" in run_here(old.replace(job=old.job.replace(steps=11))).cause
    run_here(old)
    assert run_here(*tasks_of(tmp_path / "out", *overrides)).status == "done"
    assert before.items() < results_of(tmp_path / "out").items()
    assert len(report_of(tmp_path / "out")) == 2


def test_the_control_trains_on_parts_that_ignore_the_classes(tmp_path):
    (task,) = tasks_of(tmp_path, "variants=[random_ensemble]", "data.per_class=null")
    classes = dataset_of(task.job.data).train
    parts = partitioned(classes, build_job(task.job), task.job, store.MatrixFolder(tmp_path))
    assert parts.counts.tolist() == classes.counts.tolist()
    assert (parts.labels == classes.labels).mean() == pytest.approx(0.1, abs=0.04)


def test_tensorboard_gets_losses_metrics_and_samples(tmp_path):
    (task,) = tasks_of(tmp_path, ONE, "tensorboard=true", "train.steps=25", "train.critic_steps=1")
    run_here(task)
    events = EventAccumulator(f"{task.folder}/tensorboard").Reload()
    assert [event.step for event in events.Scalars("loss/wasserstein")] == list(range(1, 26))
    assert [event.value for event in events.Scalars("metrics_60_samples/fd")] == pytest.approx(
        api.load_results(tmp_path).fd
    )
    assert [event.step for event in events.Images("samples")] == [13, 25]


def test_toy_data_reports_off_support_and_truncation(tmp_path):
    overrides = [
        "seeds=[0]",
        "variants=[wgan]",
        "train.steps=150",
        "train.critic_steps=2",
        "eval.points=1",
        "eval.samples=100",
    ]
    run_here(*tasks_of(tmp_path, *overrides, "eval.keep=[0.5]", "eval.mse.steps=2", matrix="toy"))
    rows = api.load_results(tmp_path).set_index("truncation")
    assert rows.off_support[""] > rows.off_support["support"] == 0
    assert (rows.kept["jacobian 0.5"], set(rows.samples), list(rows.index[rows.final])) == (0.5, {100}, [""])
    assert "wgan, truncated by support" in bench("report", tmp_path, "--figures", tmp_path / "f").out
    assert {"truncation.pdf", "samples.png"} <= {path.name for path in (tmp_path / "f").iterdir()}


def test_each_snapshot_is_sampled_and_searched_once_for_all_extractors(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "from bench.plugin import *\n@register_extractor\ndef rows(device): return lambda x: x.mean((1, 2))"
    )
    overrides = [ONE, f"plugins=[{tmp_path}/mine.py]", "eval.extractor=[pixels,rows]", "eval.curve_samples=30"]
    calls, render, mse = [], Sampler.render, Sampler.mse
    monkeypatch.setattr(Sampler, "render", lambda self, z, y: (calls.append(len(z)), render(self, z, y))[1])
    monkeypatch.setattr(Sampler, "mse", lambda *arguments: (calls.append("mse"), mse(*arguments))[1])
    assert run_here(*tasks_of(tmp_path, *overrides)).status == "done"
    assert [calls.count(what) for what in (60, 30, "mse")] == [1, 4, 2]  # two curve points, and two for health


def test_a_signal_does_not_wait_for_an_evaluation(tmp_path, monkeypatch, smoke):
    (task,) = tasks_of(tmp_path, ONE)
    for step in (5, 10):
        with monkeypatch.context() as patch, recording_signals(signal.SIGUSR2) as received:

            def endless(*arguments, real=Sampler.mse, step=step):
                if record_of(task).step == step:
                    os.kill(os.getpid(), signal.SIGUSR2)
                    time.sleep(60)
                    pytest.fail("the evaluation went on")
                return real(*arguments)

            patch.setattr(Sampler, "mse", endless)
            assert run_cell(task, lambda: bool(received), lambda step: None).status == "waiting"
        assert record_of(task).step == step
    run_here(task)
    assert results_of(tmp_path).items() <= results_of(smoke.out).items()
