"""The memory limit, against a mock of the cgroup file systems."""

import pytest

from bench.system import memory

UNLIMITED_V1 = 9223372036854771712


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step/task", {"job/step/task/memory.max": "max", "job/memory.max": 4096}),
        ("0::/job/step", {"job/step/memory.max": 8192, "job/memory.max": 4096, "other/memory.max": 1}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
            {
                "memory/job/step/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/job/memory.limit_in_bytes": 4096,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 4096}),  # a container's group is mounted as the root
    ],
    ids=["v2 parent", "v2 least", "v1 parent", "v1 container"],
)
def test_the_limit_is_the_least_over_the_cgroups_ancestors(tmp_path, monkeypatch, membership, limits):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "Path", lambda root, *parts: tmp_path.joinpath(root.lstrip("/"), *parts))
    assert memory.host_memory() == 4096
