"""What the check runs on, and which of the project's dependencies are missing there."""

import json
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from bench.system.devices import check_driver, default_device, device_name
from bench.system.errors import InputError
from tests.gpu_check.steps import NO_GPU


def installed(name):
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def main():
    if "--rehearse" not in sys.argv:
        try:
            check_driver()
            if not torch.cuda.is_available():
                raise InputError("PyTorch sees no GPU here; --rehearse runs the steps on the CPU")
        except InputError as error:
            print(error, file=sys.stderr)
            return NO_GPU
        if shutil.which("nvidia-smi"):
            subprocess.run(["nvidia-smi"], stdout=sys.stderr)
    needs = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    packages = {name: installed(name) for name in [re.match(r"[\w.-]+", need)[0] for need in needs] + ["pytest"]}
    facts = {"device": device_name(default_device()), "python": platform.python_version(), "torch": torch.__version__}
    print(json.dumps(facts | {"packages": packages}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
