"""Files from the network. Once one is in its cache, nothing here goes online for it again."""

import errno
import hashlib
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.request import urlopen

from bench.system import checksums, locks
from bench.system.console import log
from bench.system.errors import DISK_IS_FULL, InputError
from bench.system.files import set_aside, write_atomically

DISK_FAULTS = (*DISK_IS_FULL, *locks.UNSUPPORTED, errno.EACCES, errno.EROFS, errno.ENOTDIR)
TIMEOUT_SECONDS = 60  # for a connection, and for each read


def _is_intact(path: Path) -> bool:
    """Return whether a file in the hub's cache has the hash that its link names.

    Only the first link names it. With Xet, the blob is itself a link, to a file that is named by Xet's own hash.
    A cache that was copied without its links names no hashes.
    """
    name = path.readlink().name if path.is_symlink() else ""
    return not checksums.is_hash(name) or checksums.is_intact(path, name)


def _cause_and_advice(error: BaseException, cache: str) -> tuple[str, str]:
    """Return why the hub's client failed, and what to do about it."""
    if isinstance(error, OSError) and error.errno in DISK_FAULTS:
        return f"{cache}: {error.strerror}", "point HF_HOME at a disk that has room, and can be written and locked"
    response = getattr(error, "response", None)
    if response is None:
        if wrapped := error.__cause__ or error.__context__:  # the client wraps the real cause in a general error
            return _cause_and_advice(wrapped, cache)
        advice = f"run `bench fetch` where there is a network and copy {cache} here"
        return " ".join(f"{type(error).__name__}: {error}".split()), advice
    status = response.status_code
    cause = " ".join(f"HTTP {status}: {getattr(error, 'server_message', None) or response.reason_phrase}".split())
    if status == 429:
        return f"{cause}, its rate limit", "wait a few minutes, or set HF_TOKEN for a higher limit"
    return cause, "check HF_TOKEN and HF_ENDPOINT" if status in (401, 403, 404) else "try again later"


def from_hub(repository: str, file: str, kind: str, revision: str | None = None, remedy: str = "") -> Path:
    """Return a file in the hub's cache, fetching it if it is missing or damaged. `remedy` is a way to do without."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file, repo_type=kind, revision=revision)
    if isinstance(cached, str) and _is_intact(Path(cached)):
        return Path(cached)
    damaged = isinstance(cached, str)
    try:
        path = Path(hf_hub_download(repository, file, repo_type=kind, revision=revision, force_download=damaged))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause, advice = _cause_and_advice(error, constants.HF_HUB_CACHE)
    else:
        if _is_intact(path):  # over HTTP, the client checks only the size
            return path
        cause, advice = "what arrived has the wrong hash", "try again, check any proxy and HF_ENDPOINT"

    message = f"cannot fetch {file} of {repository} from the Hugging Face hub ({cause}); {advice}"
    if damaged:
        message = f"{cached} is damaged, and we {message}"
    if remedy:
        message += f", or {remedy}"
    raise InputError(message)


def from_url(url: str, sha256: str) -> Path:
    """Into the torch hub's cache, where pytorch-fid looks for its weights but does not check them."""
    import torch

    path = Path(torch.hub.get_dir()) / "checkpoints" / url.rpartition("/")[2]
    if path.exists() and checksums.is_intact(path, sha256):
        return path
    was_damaged = path.exists()
    try:
        if was_damaged:  # other programs share this cache, so it may be theirs
            log(f"{path} has the wrong SHA-256; it is kept as {set_aside(path).name}")
        log(f"Fetching {url}")
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read()
        if hashlib.sha256(content).hexdigest() != sha256:
            raise OSError("what arrived has the wrong SHA-256")
        write_atomically(path, content)
    except (OSError, HTTPException) as error:
        cause = "the connection closed early" if isinstance(error, IncompleteRead) else error
        message = f"cannot fetch {url} ({cause}); "
        if was_damaged:
            message = f"{path} had the wrong SHA-256, and we {message}"
        if getattr(error, "code", None) == 429:
            message += "wait out the rate limit, or "
        raise InputError(f"{message}download it elsewhere and put it at {path}") from None
    checksums.remember(path, sha256)
    return path
