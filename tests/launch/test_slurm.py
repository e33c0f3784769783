"""The SLURM launcher and submitit, against stand-ins for SLURM's commands. scripts/slurm-check has the real ones."""

import os

import pytest
import torch

from bench.launch import slurm
from tests.helpers import PIXELS, ROOT, bench, tasks_of

MATRIX = [PIXELS, "variants=[wgan]", "train.steps=1"]

# One job runs at a time, and squeue waits for its end. The files in $CLUSTER say how each command behaves.
COMMANDS = {
    "sbatch": """
        env >"$CLUSTER/sbatch.env"
        [ ! -e "$CLUSTER/refuse" ] || { echo "sbatch: error: invalid account" >&2; exit 1; }
        cp "$1" "$CLUSTER/script"
        echo >>"$CLUSTER/submitted"
        export SLURM_JOB_ID=$(wc -l <"$CLUSTER/submitted" | tr -d ' ')
        touch "$CLUSTER/running"
        { bash "$CLUSTER/script"; rm "$CLUSTER/running"; } >/dev/null 2>&1 &
        echo "Submitted batch job $SLURM_JOB_ID"
    """,
    "srun": """
        log=${3//%j/$SLURM_JOB_ID}
        log=${log//%t/0}
        shift 3
        [ ! -e "$CLUSTER/log" ] || exec cp "$CLUSTER/log" "$log"
        "$@" >>"$log" 2>&1
        echo $? >"$CLUSTER/exit"
    """,
    "squeue": """
        env >"$CLUSTER/squeue.env"
        while [ -e "$CLUSTER/running" ]; do sleep 0.2; done
        echo >>"$CLUSTER/queries"
        answer=$(sed -n "$(wc -l <"$CLUSTER/queries" | tr -d ' ')p" "$CLUSTER/answers")
        case $answer in
          fail) echo "slurm_load_jobs error: Socket timed out on send/recv operation" >&2; exit 1 ;;
          hang) exec sleep 5 ;;
          *) echo "$answer" | tr ';' '\\n' ;;
        esac
    """,
    "sacct": "exit 1",
    "scancel": "exit 1",
    "scontrol": "exit 1",
}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    (folder := tmp_path / "cluster").mkdir()
    for name, script in COMMANDS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{script}")
        (folder / name).chmod(0o755)
    (folder / "answers").touch()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("CLUSTER", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    monkeypatch.setattr("bench.report.publish.conclude", lambda experiments, terminal: "")
    return folder


def run(cluster, *overrides):
    return bench("run", "--matrix", "smoke", "--launcher", "slurm", "--out", cluster / "out", *MATRIX, *overrides)


def seen_by(program, cluster):
    return dict(line.partition("=")[::2] for line in (cluster / f"{program}.env").read_text().splitlines())


def test_a_job_without_the_gpu_that_it_asked_for_fails_and_says_why(cluster):
    tasks_of(cluster / "out", *MATRIX)  # measures the controls
    assert run(cluster).code == 1
    (cell,) = bench("status", cluster / "out", "--json").json()
    assert (cell["status"], cell["step"], (cluster / "exit").read_text()) == ("failed", 0, "1\n")
    assert all(words in cell["cause"] for words in ("asks for a GPU", torch.__version__, "slurm.gpus=0"))


@pytest.mark.parametrize("visible", ["0", "GPU-8f6a", "MIG-1c2d"])
def test_so_does_a_run_to_which_any_scheduler_gave_a_gpu(tmp_path, monkeypatch, here, visible):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    bench("run", "--matrix", "smoke", "--out", tmp_path, *MATRIX).refused(visible, "built without CUDA")


FAULTY = """from bench.plugin import register_extractor
@register_extractor
def faulty(device):
    return lambda x: 1 / 0
"""


def test_a_failed_calibration_gives_its_cause(cluster):
    plugin = cluster / "faulty.py"
    plugin.write_text(FAULTY)
    result = run(cluster, "slurm.gpus=0", f"plugins=[{plugin}]", "eval.extractor=faulty")
    result.refused("could not be measured", "line 4 of faulty.py", "ZeroDivisionError")


@pytest.mark.parametrize(
    "cause",
    [
        "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0. Some of the step tasks have been OOM Killed.",
        "ModuleNotFoundError: No module named 'bench'",
    ],
)
def test_so_does_one_that_dies_without_a_word(cluster, cause):
    (cluster / "log").write_text(f"Starting\n    raise error\n{cause}\nsrun: error: node7: task 0: Exited\n")
    run(cluster).refused("could not be measured", cause, "1_0_log.out")


USERS = {"SLURM_CONF": "/site/slurm.conf", "SBATCH_ACCOUNT": "lab", "SBATCH_QOS": "long"}


def test_the_variables_of_an_enclosing_job_stay_out_and_the_users_stay_in(cluster, monkeypatch):
    of_the_job = {"SLURM_JOB_ID": "7", "SLURM_MEM_PER_CPU": "100", "SLURM_CPU_BIND": "mask_cpu:0x1"}
    of_the_job |= {"SRUN_CPUS_PER_TASK": "8", "CUDA_VISIBLE_DEVICES": "3"}
    for name, value in (of_the_job | USERS).items():
        monkeypatch.setenv(name, value)
    (cluster / "refuse").touch()
    before = dict(os.environ)
    run(cluster).refused("invalid account")
    seen = seen_by("sbatch", cluster)
    assert (seen.keys() & of_the_job, USERS.items() <= seen.items(), dict(os.environ)) == (set(), True, before)


def test_no_variable_overrules_what_was_asked_for_or_hides_a_job(cluster, monkeypatch):
    overruling = {"SBATCH_PARTITION": "cpu", "SBATCH_TIMELIMIT": "5", "SBATCH_JOB_NAME": "x", "SBATCH_CONSTRAINT": "a"}
    harmless = USERS | {"SLURM_EXPORT_ENV": "ALL"}
    for name, value in (overruling | harmless | {"SQUEUE_STATES": "RUNNING"}).items():
        monkeypatch.setenv(name, value)
    (cluster / "refuse").touch()
    run(cluster, "slurm.partition=gpu", "+slurm.extra.constraint=h100").refused("invalid account")
    seen = seen_by("sbatch", cluster)
    assert (seen.keys() & overruling, harmless.items() <= seen.items()) == (set(), True)
    assert "SQUEUE_STATES" not in seen_by("squeue", cluster)


def test_a_run_outlasts_a_time_out_of_squeue(cluster):
    tasks_of(cluster / "out", *MATRIX)
    (cluster / "answers").write_text("fail\nfail\n")
    result = run(cluster, "slurm.gpus=0")
    assert (result.code, result.err.count("Socket timed out"), result.err.count("Submitted job")) == (0, 1, 1)


def test_silence_is_not_taken_for_an_empty_queue(cluster, monkeypatch):
    monkeypatch.setattr("bench.launch.slurm_commands.SQUEUE_SECONDS", 1)
    answers = ["hang", "R|gpu|None", "fail", "", "fail", "CG|gpu|None", ""]  # an earlier job, and then this one
    (cluster / "answers").write_text("\n".join(answers))
    (cluster / "log").touch()
    run(cluster).refused("ended early")
    assert [(cluster / name).read_text().count("\n") for name in ("queries", "submitted")] == [len(answers), 1]


def test_a_queue_that_never_answers_gets_no_jobs(cluster, monkeypatch):
    monkeypatch.setattr(slurm, "MAX_UNANSWERED", 3)
    (cluster / "answers").write_text("fail\n" * 3)
    run(cluster).refused("squeue keeps failing", "Socket timed out")
    assert not (cluster / "submitted").exists()


@pytest.mark.parametrize("reason", ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "AssocMaxMemPerJob"])
def test_a_job_that_can_never_start_stops_the_run_with_its_reason(cluster, reason):
    (cluster / "log").touch()
    (cluster / "answers").write_text(f"\nPD|gpu|None\nPD|gpu|{reason}\n")
    run(cluster).refused(reason, "scancel -n bench-", "slurm.minutes")


def test_a_reason_that_can_clear_is_logged_once_and_waited_out(cluster):
    (cluster / "log").touch()
    answers = ["", "PD|gpu|Priority", "PD|gpu|Priority", "PD|gpu|QOSMaxJobsPerUserLimit", "PD|gpu|InvalidAccount"]
    answers += ["PD|short,long|PartitionTimeLimit", "PD|gpu|PartitionTimeLimit;R|gpu|None", ""]
    (cluster / "answers").write_text("\n".join(answers))
    result = run(cluster)
    result.refused("ended early")
    assert [result.err.count(word) for word in ("Priority", "QOSMaxJobsPerUserLimit", "None")] == [1, 1, 0]
