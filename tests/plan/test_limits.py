"""Input past a limit is refused quickly, before memory is taken."""

import resource
import subprocess
import sys
import time

import pytest
import torch

from bench.launch import local
from bench.plan import examine
from tests.helpers import bench, plan_of


def levels(first, later, count=12):
    return "extends: smoke\nvariant:\n  wgan:\n" + "".join(
        f"    a{n}: {later(n) if n else first}\n" for n in range(count)
    )


@pytest.mark.parametrize(
    "text",
    [
        levels("&a0 [x, x]", lambda n: f"&a{n} [{', '.join([f'*a{n - 1}'] * 9)}]"),
        levels("&a0 {x: 1}", lambda n: f"&a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}"),
        levels("&a0 [x]", lambda n: f"&a{n} [*a{n - 1}]", count=400),
        levels("xx", lambda n: f"${{variant.wgan.a{n - 1}}}" * 9),
        levels("[x]", lambda n: str([f"${{variant.wgan.a{n - 1}}}"] * 9)),
        levels("''", lambda n: f"${{.a{n - 1}}}" * 9, count=200),
        levels("[x]", lambda n: str([f"${{oc.select:variant.wgan.a{n - 1}}}"] * 9)),
        levels("x" * 500_000, lambda n: f"${{.a{n - 1}}}" * 900, count=2),
        levels("${.a1}", lambda n: f"${{.a{n + 1}}}" if n < 899 else "x", count=900),
        "".join(f"variant.wgan.k{i}: 1\n" for i in range(5000)),
        "seeds: &self [0, *self]",
        "model: {width: '${model.latents}', latents: '${model.width}'}",
        "variant: {wgan: '${variant}'}",
        "seeds: " + "[" * 5000 + "]" * 5000,
        ".".join("a" * 3000).join(("? ", "\n: 1")),
        "variant: {wgan: {" + ", ".join(f"k{i}: [1, 2, 3]" for i in range(40)) + "}}",
        "sweep: {model: {" + ", ".join(f"{key}: {list(range(1, 1000))}" for key in ("width", "latents")) + "}}",
        f"seeds: {list(range(20_000))}",
        "eval: {points: 1000000000}",
    ],
    ids=lambda text: text[-30:],
)
def test_a_matrix_that_expands_without_end_is_refused(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    started = time.process_time()
    result = bench("run", "--matrix", tmp_path / "m.yaml", "--dry-run")
    result.refused()
    assert ("limit" in result.err or "equal to 1000" in result.err, time.process_time() - started < 5) == (True, True)


def test_references_that_expand_without_end_are_refused_though_an_override_replaces_them(tmp_path):
    (tmp_path / "m.yaml").write_text(levels("xx", lambda n: f"${{.a{n - 1}}}" * 9))
    bench("run", "--matrix", tmp_path / "m.yaml", "--dry-run", "variant.wgan.a11=1").refused("limit")


def test_a_deep_override_is_refused():
    bench("run", "--dry-run", "seeds=" + "[" * 3000 + "]" * 3000).refused("seeds")


def test_what_cannot_fit_is_refused_under_a_cap_on_memory():
    script = "from bench.commands.cli import invoke\n"
    for overrides in (["model.width=1024", "data.size=128"], ["train.batch=65536", "data.size=64"]):
        script += f"assert invoke({['run', '--matrix', 'smoke', '--out', '/nowhere', *overrides]}) == 2\n"
    script += "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))  # torch's libraries alone map several GB
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    if torch.cuda.is_available():
        pytest.skip("CUDA maps more than the cap")
    done = subprocess.run([sys.executable, "-c", script], preexec_fn=cap, capture_output=True, text=True, check=True)
    assert all(words in done.stderr for words in ("parameters need about", "batches of 65,540 need", "limit of 17.2"))
    assert int(done.stdout) < 1.5e6  # kB


def test_a_dry_run_allocates_no_weights(monkeypatch):
    def build(*arguments, plain=examine.build):
        built.append(gan := plain(*arguments))
        return gan

    built = []
    monkeypatch.setattr(examine, "build", build)
    assert bench("run", "--dry-run", "model.latents=31").code == 0
    assert [p.is_meta for gan in built for p in gan.critic.parameters()] == [True] * sum(
        1 for g in built for _ in g.critic.parameters()
    )
    assert len(built) == 8


def test_there_are_no_more_workers_than_fit(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(local.os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(local, "host_memory", lambda: 8 << 30)
    counts = [
        len(local.Pool(plan_of("variants=[wgan]", f"train.batch={batch}"), None).free_slots) for batch in (40, 40_000)
    ]
    assert counts[0] == 7 > counts[1] >= 1
