"""Downloads, in both layouts of the hub's cache."""

import errno
import hashlib
import io
import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter

import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from bench.system import downloads
from bench.system.errors import InputError
from tests.helpers import ROOT, bench, picture
from tests.system.hub import Hub, xet_hash

WEIGHTS = np.random.default_rng(0).bytes(1_100_000)


def serving(tmp_path, monkeypatch, xet):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BENCH_INTACT_FILES", "")
    hub = Hub(tmp_path / "hub", xet, monkeypatch)
    hub.files = {"weights.bin": WEIGHTS, "config.json": b"{}"}
    yield hub
    hub.stop()


@pytest.fixture(params=["plain", "xet"])
def hub(request, tmp_path, monkeypatch):
    yield from serving(tmp_path, monkeypatch, request.param == "xet")


@pytest.fixture
def xet_hub(tmp_path, monkeypatch):
    yield from serving(tmp_path, monkeypatch, xet=True)


def fetch(file="weights.bin", repository="some/model"):
    return downloads.from_hub(repository, file, "model", "a" * 40)


def spoil(path):
    """One byte changes, and the size and mtime stay."""
    blob, before = path.resolve(), path.stat()
    blob.chmod(0o644)
    blob.write_bytes(b"?" + blob.read_bytes()[1:])
    os.utime(blob, ns=(before.st_atime_ns, before.st_mtime_ns))


def add_data_set(hub, subset, padding=0):
    for split, seeds in (("train", range(60)), ("test", range(60, 100))):
        images = []
        for seed in seeds:
            Image.fromarray(picture(seed, channels=1)).save(png := io.BytesIO(), "PNG")
            images.append({"bytes": png.getvalue(), "path": None})
        table = pa.table({"image": images, "label": [seed % 2 for seed in seeds]})
        pq.write_table(table.replace_schema_metadata({"padding": "x" * padding}), file := io.BytesIO())
        hub.files[f"{subset}/{split}-00000-of-00001.parquet"] = file.getvalue()


def test_the_client_links_onward_to_a_file_that_is_not_named_by_its_sha256(xet_hub):
    pytest.importorskip("huggingface_hub.utils._shared_blobs", reason="this older client has only one layout")
    path = fetch()
    assert (path.readlink().name, path.resolve().name) == (hashlib.sha256(WEIGHTS).hexdigest(), xet_hash(WEIGHTS))


@pytest.mark.parametrize("file", ["weights.bin", "config.json"])
def test_an_intact_file_is_not_asked_for_again(hub, file):
    fetch(file)
    hub.requests.clear()
    assert (fetch(file).read_bytes(), hub.requests) == (hub.files[file], [])


@pytest.mark.parametrize("links", [True, False])
def test_a_copy_of_the_cache_needs_no_network(hub, tmp_path, monkeypatch, links):
    fetch(), fetch(repository="its/twin")  # under Xet, the two share one file
    shutil.copytree(hub.cache, tmp_path / "copy", symlinks=links)
    shutil.rmtree(hub.cache)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "copy"))
    hub.requests.clear()
    assert (fetch().read_bytes(), fetch(repository="its/twin").read_bytes(), hub.requests) == (WEIGHTS, WEIGHTS, [])


@pytest.mark.parametrize("file", ["weights.bin", "config.json"])
def test_a_damaged_file_is_named_offline_and_fetched_once_online(hub, monkeypatch, file):
    spoil(fetch(file))
    with monkeypatch.context() as offline, pytest.raises(InputError, match=r"is damaged.*bench fetch"):
        offline.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        fetch(file)
    assert fetch(file).read_bytes() == hub.files[file]
    hub.requests.clear()
    fetch(file)
    assert hub.requests == []


def test_a_file_that_arrives_changed_is_not_used(hub):
    hub.in_transit = lambda content: content[::-1]
    with pytest.raises(InputError, match="wrong hash"):
        fetch()
    hub.in_transit = lambda content: content
    assert fetch().read_bytes() == WEIGHTS


def test_a_full_disk_is_not_taken_for_a_missing_network(xet_hub):
    def no_space(content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    xet_hub.in_transit = no_space
    with pytest.raises(InputError, match=r"No space left.*HF_HOME"):
        fetch()


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "mnist", "fashion_mnist"])
def test_a_named_data_set_is_asked_for_at_a_commit(xet_hub, name):
    add_data_set(xet_hub, "plain_text" if name == "cifar10" else name)
    assert bench("data", name, "--json").json()["images"] == 60
    (revision,) = set(re.findall(r"/resolve/(\w+)/", " ".join(xet_hub.requests)))
    assert re.fullmatch("[0-9a-f]{40}", revision)


def test_other_weights_under_inceptions_name_are_kept(xet_hub, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    (folder := tmp_path / "torch/hub/checkpoints").mkdir(parents=True)
    (folder / "weights.bin").write_bytes(b"fine-tuned")
    arguments = f"{xet_hub.url}/resolve/main/weights.bin", hashlib.sha256(WEIGHTS).hexdigest()
    downloads.from_url(*arguments)
    assert {path.read_bytes() for path in folder.iterdir()} == {b"fine-tuned", WEIGHTS}
    monkeypatch.setattr(hashlib, "file_digest", None)  # the download has hashed it
    assert downloads.from_url(*arguments).read_bytes() == WEIGHTS


HEADERS = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"


@pytest.mark.parametrize(
    ("reply", "stalls", "cause"),
    [
        (b"", True, "timed out"),
        (HEADERS + b"part", True, "timed out"),
        (HEADERS + b"part", False, "closed early"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\npart", False, "closed early"),
        (b"not HTTP", False, "not HTTP"),
        (HEADERS + b"different", False, "wrong SHA-256"),
    ],
)
def test_a_stalled_or_truncated_download_is_explained_and_leaves_no_file(tmp_path, monkeypatch, reply, stalls, cause):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.2 if stalls else 60, raising=False)

    def serve():
        with server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(reply)
            if stalls:
                select.select([connection], [], [], 10)  # until the client disconnects

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(InputError, match=f"{cause}.*download it elsewhere"):
            downloads.from_url(f"http://127.0.0.1:{server.getsockname()[1]}/weights.bin", "0" * 64)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("status", "message", "blames_token"),
    [(402, "Egress limit reached", False), (451, "Blocked in your region", False), (401, "Token expired", True)],
)
def test_the_hubs_own_reason_is_passed_on(xet_hub, status, message, blames_token):
    xet_hub.error = status, message
    with pytest.raises(InputError, match=f"HTTP {status}: {message}") as raised:
        fetch()
    assert ("HF_TOKEN" in str(raised.value)) == blames_token


def test_offline_mode_is_named_by_its_variable(xet_hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"HF_HUB_OFFLINE.*bench fetch"):
        fetch()


# In every process of a command: the network is off, and each try at it and each file hashed is noted.
WITNESS = """
import hashlib, json, os, sys

def note(*event):
    with open(os.environ["EVENTS"], "a") as file:
        print(json.dumps(event), file=file)

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        note("network", repr(arguments))
        raise SystemExit("the network is off")

def file_digest(file, digest, original=hashlib.file_digest):
    note("hashed", os.path.basename(file.name))
    return original(file, digest)

note("started", "")
sys.addaudithook(refuse)
hashlib.file_digest = file_digest
"""


def test_after_fetch_a_run_asks_for_nothing_and_its_processes_hash_each_file_once(xet_hub, tmp_path):
    add_data_set(xet_hub, "mnist", padding=1_100_000)
    matrix = ["--matrix", "smoke", "data=mnist", "variants=[wgan]", "train.steps=1", "eval.extractor=pixels"]
    assert bench("fetch", *matrix).code == 0
    xet_hub.stop()

    # The hardest case: our own cache knows nothing of these files, and can keep nothing.
    (tmp_path / "sitecustomize.py").write_text(WITNESS)
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "BENCH_"))}
    environment |= {"PYTHONPATH": f"{tmp_path}:{ROOT}", "EVENTS": str(tmp_path / "events")}
    environment |= {"HF_HUB_CACHE": str(xet_hub.cache), "HF_ENDPOINT": xet_hub.url}
    environment |= {"BENCH_CACHE": str(tmp_path / "sitecustomize.py/no folder can be here")}
    command = [sys.executable, "-m", "bench", "run", *matrix, "--workers", "1", "--out", tmp_path / "out"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    events = Counter(tuple(json.loads(line)) for line in (tmp_path / "events").read_text().splitlines())
    assert events.pop(("started", "")) >= 2
    assert events == {("hashed", f"{split}-00000-of-00001.parquet"): 1 for split in ("train", "test")}


def test_a_later_command_does_not_hash_an_untouched_file(xet_hub, monkeypatch):
    fetch()
    monkeypatch.setenv("BENCH_INTACT_FILES", "")
    monkeypatch.setattr(hashlib, "file_digest", None)
    assert fetch().read_bytes() == WEIGHTS
