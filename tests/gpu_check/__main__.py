"""Tests and times the CUDA path in under twelve minutes, offline. The archive is renewed after each step."""

import argparse
import io
import os
import re
import shlex
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from bench.system.files import write_atomically
from tests.gpu_check import processes
from tests.gpu_check.steps import NO_GPU, steps
from tests.gpu_check.summary import summary

ROOT = Path(__file__).parents[2]
FALLBACKS = ("Training eagerly", "Training uncompiled", "Training with PyTorch's kernels")
ARCHIVED = ("*.md", "*.out", "*.log", "record.json", "traceback*")
MAX_FILE_BYTES = 200_000  # of a longer file the archive has the end, so that it stays under 5 MB


def environment(scratch, rehearse):
    """Of the user's caches, the steps read the downloads and write to none."""
    path, given = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])], dict(os.environ)
    given |= {"BENCH_CACHE": str(scratch / "cache"), "TMPDIR": str(scratch), "HF_HUB_OFFLINE": "1"}
    given |= {"TRITON_CACHE_DIR": str(scratch / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor")}
    given |= {"PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if rehearse:  # as on a bare machine
        given |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        given |= {"HF_HUB_CACHE": str(scratch / "hub"), "TORCH_HOME": str(scratch / "torch")}
    if (scratch / "untrained").exists():
        given["TORCH_HOME"] = str(scratch / "untrained")
        path.append(str(Path(__file__).with_name("untrained")))
    return given | {"PYTHONPATH": os.pathsep.join(path)}


def perform(step, seconds, folder, environment):
    """The step's exit code, and what went wrong if anything did."""
    out, log = (folder / f"{step.name}.{kind}" for kind in ("out", "log"))
    with out.open("w") as stdout, log.open("w") as stderr:
        print("$ python", shlex.join(step.arguments), file=stderr, flush=True)
        command = [sys.executable, *step.arguments]
        code = processes.run(command, seconds, stdout=stdout, stderr=stderr, env=environment, cwd=ROOT)
    said = [line for path in (out, log) for line in path.read_text(errors="replace").splitlines() if line.strip()]
    if code is None:
        return code, "stopped at its time limit"
    if code and (missing := sorted(set(re.findall(r"No module named '?(\w+)", "\n".join(said))))):
        return code, f"needs {', '.join(missing)}"
    if code:
        return code, next((line for line in reversed(said) if not line.startswith("$ ")), f"exit code {code}")[:300]
    return code, next((line for line in said if line.startswith(FALLBACKS)), None)


def pack(folder, text, archive):
    (folder / "summary.md").write_text(text)
    files = [path for path in folder.rglob("*") if any(map(path.match, ARCHIVED))]
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as tar:
        for path in sorted(files, key=lambda path: (path == folder / "summary.md", path)):
            entry, end = (
                tar.gettarinfo(path, path.relative_to(folder.parent).as_posix()),
                path.read_bytes()[-MAX_FILE_BYTES:],
            )
            entry.size = len(end)
            tar.addfile(entry, io.BytesIO(end))
    write_atomically(archive, content.getbuffer())


def is_archive(path):
    """Whether the check wrote this file."""
    try:
        with tarfile.open(path, "r:gz") as tar:
            return "gpu-check/summary.md" in tar.getnames()
    except (OSError, EOFError, tarfile.TarError):
        return False


def check(steps, scratch, folder, archive, rehearse):
    """Returns the exit code."""
    outcomes, deadline, failed = {}, time.monotonic(), False
    for step in steps:
        started, deadline = time.monotonic(), deadline + step.seconds
        code, trouble = perform(step, deadline - started, folder, environment(scratch, rehearse))
        if code == NO_GPU and not outcomes:  # an earlier archive stays
            print(f"error: {trouble}", file=sys.stderr)
            return 2
        failed |= bool(trouble)
        outcomes[step.name] = f"{time.monotonic() - started:.0f} s, {f'FAILED: {trouble}' if trouble else 'passed'}"
        pack(folder, text := summary(folder, outcomes, rehearse), archive)
        print(f"{step.name}: {outcomes[step.name]}", file=sys.stderr)
    print(text, end="")
    print(f"Wrote {archive}", file=sys.stderr)
    return int(failed)


def main():
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run the same steps, tiny, on the CPU")
    parser.add_argument("--out", type=Path, help="the archive (gpu-check.tar.gz, or gpu-check-rehearsal.tar.gz)")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for the estimate and the run: data.path=...")
    given = parser.parse_intermixed_args()
    archive = given.out or ROOT / f"gpu-check{'-rehearsal' * given.rehearse}.tar.gz"
    if archive.is_dir():
        parser.error(f"--out names the archive, but {archive} is a folder")
    if os.path.lexists(archive) and not is_archive(archive):
        parser.error(f"{archive} exists, and is not an archive of this check's; move it away or give another --out")
    scratch = Path(tempfile.mkdtemp(prefix="gpu-check-"))
    with processes.afterwards('sleep 1; rm -rf "$1"', scratch):  # once the step that was running has died
        (folder := scratch / "gpu-check").mkdir()
        return check(steps(given.rehearse, given.overrides, scratch, folder), scratch, folder, archive, given.rehearse)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
