"""Process-wide PyTorch settings: which device, how precise, and which random numbers."""

import ctypes
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from bench.system.errors import InputError

CPU = torch.device("cpu")


def _runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_86) serves the rest of its generation, and PTX (compute_86) all later GPUs too."""
    kind, major, minor, only = re.findall(r"(\w+)_(\d+)(\d)([af]?)", code)[0]
    built = int(major), int(minor)
    if only == "a":
        return capability == built
    return capability >= built and (capability[0] == built[0] or (kind == "compute" and not only))


def _check_kernels(index: int) -> None:
    """Launches none, since that would hold a GPU that a worker may need to itself."""
    if torch.version.cuda is None:  # ROCm names its architectures otherwise
        return
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own warning, at far greater length
        capability, built = torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()
    if built and not any(_runs_on(code, capability) for code in built):
        raise InputError(
            f"this PyTorch has no kernels for the {torch.cuda.get_device_name(index)} (sm_{capability[0]}"
            f"{capability[1]}), only for {', '.join(built)}; install a build that has, or choose other GPUs "
            "with CUDA_VISIBLE_DEVICES (empty for the CPU)"
        )


def default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    _check_kernels(0)
    return torch.device("cuda", 0)


def require_gpu(asked_by: str, for_the_cpu: str) -> None:
    """Refuse to go on if PyTorch can use no GPU. The texts say what asked for one, and how to do without."""
    if torch.cuda.is_available():
        return
    if torch.version.cuda or torch.version.hip:
        cause = f"PyTorch {torch.__version__} finds none on {platform.node()}; check its driver with nvidia-smi"
    else:
        cause = f"PyTorch {torch.__version__} is built without CUDA; install a CUDA build"
    raise InputError(f"{asked_by} asks for a GPU, but {cause}, or {for_the_cpu} to train on the CPU")


def check_driver() -> None:
    """Otherwise a matrix meant for a GPU would quietly train on one core, or fail in every cell."""
    if torch.cuda.device_count() and not torch.cuda.is_available():
        raise InputError(
            f"there is a GPU, but this PyTorch (for CUDA {torch.version.cuda}) cannot use it; install the build that "
            "matches its driver, or set CUDA_VISIBLE_DEVICES= to train on the CPU"
        )
    # Schedulers name a job's GPUs in this variable, by number or by UUID. Nothing, -1 and NoDevFiles mean none.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if re.match(r"\d|GPU-|MIG-", visible):
        require_gpu(f"CUDA_VISIBLE_DEVICES={visible}", "set CUDA_VISIBLE_DEVICES=")
    for index in range(torch.cuda.device_count()):
        _check_kernels(index)


def _processor_fact(name: str) -> str:
    """Return what Linux says of the first core under this name, or else an empty text."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return _processor_fact("model name") or platform.machine()


def has_native_bfloat16() -> bool:
    """Return whether every device that would train has instructions for bfloat16."""
    if torch.cuda.is_available():
        gpus = range(torch.cuda.device_count())
        return torch.version.cuda is not None and all(torch.cuda.get_device_capability(i) >= (8, 0) for i in gpus)
    return "avx512_bf16" in _processor_fact("flags").split()


def prepare_process() -> None:
    """For a process that does nothing but train. Call it before the first use of CUDA."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # reproducible products
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped and unmapped, and page faults take a quarter of a step.
        libc, mmap_max, trim_threshold = ctypes.CDLL(None), -4, -1
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def seed_everything(seed: int, device: torch.device) -> None:
    """Cheap enough for every step, which `torch.manual_seed` is not."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's global generators for a while, and leave the caller's as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed_everything(seed, device)
        yield


def _configure(matmul_tf32: bool, convolution_tf32: bool, benchmark: bool, deterministic: bool, threads: int) -> None:
    cudnn: Any = torch.backends.cudnn
    # These setters keep PyTorch's two generations of TF32 flags in step. Their getters raise if a user has not.
    torch.backends.cuda.matmul.allow_tf32, cudnn.allow_tf32 = matmul_tf32, convolution_tf32
    cudnn.conv.fp32_precision = "tf32" if convolution_tf32 else "ieee"
    cudnn.benchmark, cudnn.deterministic = benchmark, deterministic
    torch.set_num_threads(threads)


@contextmanager
def arithmetic(tf32: bool, threads: int | None = None) -> Iterator[None]:
    """Reproducible arithmetic: no autotuning, and a fixed thread count, since that changes rounding."""
    cudnn: Any = torch.backends.cudnn
    matmul, convolution = (flags.fp32_precision == "tf32" for flags in (torch.backends.cuda.matmul, cudnn.conv))
    before = matmul, convolution, cudnn.benchmark, cudnn.deterministic, torch.get_num_threads()
    _configure(tf32, tf32, benchmark=False, deterministic=True, threads=threads or torch.get_num_threads())
    try:
        # On its own thread, CUDA's autograd would sum a penalty's gradients in an order that depends on earlier cells.
        # NNPACK is slow on small convolutions. PyTorch turns to it only where it lacks oneDNN, as on Apple's CPUs.
        with torch.autograd.set_multithreading_enabled(False), torch.backends.nnpack.flags(enabled=False):
            yield
    finally:
        _configure(*before)
