"""Compiles each tile configuration for several GPUs, without one, and prints its shared memory as JSON lines.

It runs in a process of its own, since the tests' process has Triton's interpreter on.
"""

import itertools
import json
import sys
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from bench.models.kernels import operators
from bench.system.devices import arithmetic

POINTER_TYPES = {torch.bfloat16: "*bf16", torch.float32: "*fp32"}
CHANNELS = (4, 16, 32, 48, 64, 112, 128, 256, 512)


def collect_launches(dtype):
    """Return one launch for each kernel and tile configuration that a wide grid of shapes selects."""
    launches = {}

    def record_launch(kernel, grid, arguments, tiles, **constants):
        key = kernel.__name__, tiles._replace(programs=0), constants.get("ALL_PHASES")
        launches[key] = kernel, arguments, tiles, constants

    def allocate(*shape):
        return torch.empty(shape, dtype=dtype, device="meta")

    shapes = itertools.product((1, 10), (2, 128), (4, 32), ((3, 1), (4, 2)), CHANNELS, CHANNELS)
    with mock.patch.object(operators, "_launch", record_launch), arithmetic(tf32=True):
        on_cpu = torch.DispatchKeySet(torch.DispatchKey.CPU)  # the real implementation, on tensors without data
        for members, batch, side, (size, stride), coarse_channels, fine_channels in shapes:
            coarse = allocate(members, batch, side, side, coarse_channels)
            fine = allocate(members, batch, stride * side, stride * side, fine_channels)
            weight = allocate(members, coarse_channels, size, size, fine_channels)
            operators.convolve.redispatch(on_cpu, fine, weight, 0.2)
            operators.convolve_transposed.redispatch(on_cpu, coarse, weight, fine, 0.2)
            operators.compute_partial_weight_gradients.redispatch(on_cpu, coarse, fine, size)
            affine = allocate(members, 2, coarse_channels).float()
            operators.normalize.redispatch(on_cpu, coarse, affine, 1, 0.2, coarse, affine)
    return launches.values()


def compile_launch(kernel, arguments, tiles, constants, capability):
    constants = constants | {"ROWS": tiles.rows, "COLUMNS": tiles.columns}
    signature, attributes = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for index, (name, argument) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
        if argument is None:
            constants[name] = None
        elif isinstance(argument, torch.Tensor):
            signature[name], attributes[index,] = POINTER_TYPES[argument.dtype], [["tt.divisibility", 16]]
        else:
            signature[name] = "i32"
    source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
    options = {"num_warps": tiles.warps, "num_stages": tiles.stages, "enable_fp_fusion": True}
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)


if __name__ == "__main__":
    for kernel, arguments, tiles, constants in collect_launches(getattr(torch, sys.argv[2])):
        shared_bytes = compile_launch(kernel, arguments, tiles, constants, int(sys.argv[1])).metadata.shared
        print(json.dumps({"kernel": kernel.__name__, "tiles": tiles, "shared_bytes": shared_bytes}))
