"""For caching what this package's own code worked out."""

import hashlib
from functools import cache
from importlib import resources
from pathlib import Path


@cache
def source_hash(*rooms: str) -> str:
    folders = (Path(str(resources.files(f"bench.{room}"))) for room in rooms)
    files = (file for folder in folders for file in sorted(folder.rglob("*")) if file.suffix in (".py", ".html"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
