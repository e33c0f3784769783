"""The part of scripts/slurm-check that runs once its controller is up."""

import subprocess
import sys
from pathlib import Path

from tests.helpers import records, results_of
from tests.processes import finish, start, wait_for

MATRIX = ["train.steps=150"]
CLUSTER = ["--launcher", "slurm", "slurm.partition=check", "slurm.gpus=0", "slurm.memory_gb=2"]


def job_name(out, variant):
    """The SLURM name of the array's task that trains it."""
    for path in out.glob("smoke/slurm/*_submitted.pkl"):
        task = path.read_bytes()
        if f'"variant":"{variant}"'.encode() in task and b'"calibrate":false' in task:
            return path.stem.rpartition("_")[0]
    raise AssertionError(f"no job trains {variant}")


ENDLESS = """
import os, pathlib, time
from bench.plugin import register_metric

@register_metric(better=None, curve=False)
def endless(generator):
    if "SLURM_JOB_ID" in os.environ and not (mark := pathlib.Path(__file__ + ".begun")).exists():
        mark.touch()
        time.sleep(3600)
    return 0
"""


def time_limit_in_an_evaluation(work):
    """A real limit, and an evaluation that would outlast it the first time."""
    (work / "endless.py").write_text(ENDLESS)
    overrides = ["variants=[wgan]", f"plugins=[{work}/endless.py]"]
    code, err = finish(start(work / "slow", *CLUSTER, *overrides, "slurm.minutes=2", "slurm.grace_seconds=45"))
    assert code == 0, err
    assert [run.from_step for run in records(work / "slow")[0].provenance] == [0, 10]
    assert finish(start(work / "slow-local", *overrides))[0] == 0
    assert results_of(work / "slow") == results_of(work / "slow-local")
    print("A job that reached its time limit in an evaluation was requeued, and ended as a local run does.")


def stages(work):
    overrides = ["variants=[wgan]", "claims=['wgan beats wgan on fd']", "seeds=[0,1]", "max_seeds=3"]
    overrides += ["selection_seeds=[9]", "tune.train.lr=[1e-7,2e-7]"]  # a near tie
    code, err = finish(start(work / "stages", *CLUSTER, *overrides))
    assert (code, err.count("Submitted job"), len(records(work / "stages"))) == (0, 5, 9), err
    print("The controls, tuning, its near tie and two looks ran as five arrays.")


def interruptions(work):
    local, cluster = work / "local", work / "cluster"
    process = start(cluster, *CLUSTER, *MATRIX)
    # The warning that precedes a time limit, and what pre-emption does, each as soon as its cell trains: the other
    # might take so long to start that this one ends. scancel reports an error if the job requeues itself before it
    # has finished signalling, so only the outcome is checked.
    blows = {"gmgan": ["scancel", "--signal=USR2"], "cwgan": ["scontrol", "requeue"]}  # the longest cells

    def training():
        return [variant for variant in blows if any(cluster.glob(f"smoke/{variant}-*/.step"))]

    dealt = {}  # without waiting, since scancel may keep trying for half a minute
    while blows:
        wait_for(training, process, 0.02)
        variant = training()[0]
        dealt[variant] = subprocess.Popen([*blows.pop(variant), job_name(cluster, variant)])
    for variant, blow in dealt.items():
        (cell,) = cluster.glob(f"smoke/{variant}-*")
        wait_for((cell / "checkpoint.pt").exists, process, 0.02)
        blow.kill()  # or a later try would hit the requeued job before it can handle a signal
        blow.wait()
    code, err = finish(process)
    assert code == 0, err

    resumed = {r.job.label: r.provenance[1].from_step for r in records(cluster) if len(r.provenance) > 1}
    assert len(resumed) == 2, resumed
    assert all(0 < step < 150 for step in resumed.values()), resumed
    assert finish(start(local, *MATRIX))[0] == 0
    assert results_of(cluster) == results_of(local)
    print(f"Requeued and resumed from these steps: {resumed}. Every cell is bit-identical to a local run.")


if __name__ == "__main__":
    for check in (interruptions, time_limit_in_an_evaluation, stages):
        check(Path(sys.argv[1]))
