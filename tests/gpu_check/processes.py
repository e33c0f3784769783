"""Commands that end, with all that they started, at their time limit or with this process, even if it is killed."""

import subprocess
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE


@contextmanager
def afterwards(script, *arguments):
    """A shell in a process group of its own runs `script` when its pipe from us closes. Yields that group."""
    command = ["sh", "-c", f"read -r _; {script}", "sh", *arguments]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0) as shell:
        yield shell.pid


def run(command, seconds, **options):
    """The exit code, or None if time ran out."""
    with afterwards("kill -s KILL 0") as group:
        process = subprocess.Popen(command, stdin=DEVNULL, process_group=group, **options)
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
