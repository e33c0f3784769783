"""Asking SLURM's commands, in an environment that cannot change what is asked."""

import getpass
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

SQUEUE_SECONDS = 120

# Within a job, these SLURM_ variables are the user's or the site's, and the rest describe that job.
OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
OF_A_JOBS_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")

# A variable overrules an option in a batch script. Most are named after their option, as SBATCH_QOS is.
IRREGULAR_VARIABLES = {
    "time": "SBATCH_TIMELIMIT",
    "mem": "SBATCH_MEM_PER_NODE",
    "array_parallelism": "SBATCH_ARRAY_INX",
    "signal_delay_s": "SBATCH_SIGNAL",
    "requeue": "SBATCH_NO_REQUEUE",
}

# Reasons that waiting cannot clear. `InvalidAccount` and `PartitionNodeLimit` are not among them: the first also shows
# during an outage of accounting, and the second while nodes are down.
PERMANENT_REASON = re.compile(
    r"PartitionTimeLimit|MaxMemPerLimit|BadConstraints|DependencyNeverSatisfied|InvalidQOS|(QOS|Account)NotAllowed"
    r"|QOSMin\w+|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?"
)


class QueuedJob(NamedTuple):
    state: str
    partitions: str
    reason: str

    @property
    def is_blocked(self) -> bool:
        """Whether it can never start. With several partitions, the reason is that of only one."""
        return self.state == "PD" and "," not in self.partitions and bool(PERMANENT_REASON.fullmatch(self.reason))


class NoAnswer(Exception):
    """`squeue` failed or timed out, which it does when the controller is busy or restarting."""


def list_queued_jobs(name: str) -> list[QueuedJob]:
    """Return this user's waiting and running jobs of this name, in any partition."""
    command = ["squeue", "--noheader", "--all", "--format=%t|%P|%r", f"--user={getpass.getuser()}", f"--name={name}"]
    # A filter that the user has set, such as SQUEUE_STATES, would hide jobs.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=SQUEUE_SECONDS)
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"no answer within {SQUEUE_SECONDS} s") from None
    if answer.returncode:
        raise NoAnswer(" ".join(answer.stderr.split()))
    return [QueuedJob(*line.split("|", 2)) for line in answer.stdout.splitlines() if line.count("|") >= 2]


def _sbatch_variable(option: str) -> str:
    return IRREGULAR_VARIABLES.get(option, f"SBATCH_{option.upper().replace('-', '_')}")


@contextmanager
def submitting(options: Collection[str]) -> Iterator[None]:
    """Hide the variables of any job that this process is in, and those that would overrule these sbatch options."""
    from submitit.helpers import clean_env

    before = dict(os.environ)
    if "SLURM_JOB_ID" in before:
        kept = [name for name in before if name in OF_THE_CLUSTER or name.startswith("SBATCH_")]
    else:
        kept = list(before)
    overruling = {_sbatch_variable(option) for option in options}
    with clean_env(extra_names=OF_A_JOBS_GPUS):  # which hides all of SLURM's, even those that find the controller
        os.environ.update({name: before[name] for name in kept if name not in overruling})
        yield
