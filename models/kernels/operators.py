"""The Triton kernels as PyTorch operators, which a traced graph can hold. The kernels' modules give the shapes."""

# Only Linux has Triton.
__lazy_modules__ = ["bench.models.kernels.triton_convolution", "bench.models.kernels.triton_normalization"]

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .autograd import STRIDES, Primitives
from .tiles import Geometry, Tiles, select_normalization_tiles, select_tiles
from .triton_convolution import convolution_kernel, transposed_convolution_kernel, weight_gradient_kernel
from .triton_normalization import normalization_kernel, partial_sums_kernel

NAMESPACE = "bench"
MAX_MEMBER_ELEMENTS = 2**31 - 2**24  # offsets within a member are 32-bit, and a tile may overhang the tensor


def _register_operator(allocate: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function as an operator. `allocate` takes the same arguments, and returns empty outputs."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        name = f"{NAMESPACE}::{function.__name__}"
        torch.library.define(
            name, torch.library.infer_schema(function, mutates_args=()), tags=[torch.Tag.flexible_layout]
        )
        torch.library.impl(name, ("cuda", "cpu"), function)  # a CPU needs TRITON_INTERPRET=1
        torch.library.impl(name, "meta", allocate)
        return getattr(getattr(torch.ops, NAMESPACE), function.__name__).default

    return register


def _check_size(element_count: int) -> None:
    if element_count > MAX_MEMBER_ELEMENTS:
        raise ValueError(
            f"a member's activations have {element_count:,} elements; the limit is {MAX_MEMBER_ELEMENTS:,}"
        )


def _launch(kernel: Any, grid: tuple[int, ...], arguments: tuple, tiles: Tiles, **constants: Any) -> None:
    arguments = tuple(x.contiguous() if isinstance(x, Tensor) else x for x in arguments)
    options = {"num_warps": tiles.warps, "num_stages": tiles.stages, "enable_fp_fusion": True}
    kernel[grid](*arguments, ROWS=tiles.rows, COLUMNS=tiles.columns, **options, **constants)


def _get_geometry(coarse: Tensor, fine: Tensor, size: int) -> Geometry:
    members, batch, side, _, coarse_channels = coarse.shape
    _check_size(max(coarse.numel(), fine.numel()) // members)
    return Geometry(members, batch, side, size, coarse_channels, fine.shape[4])


def _get_constants(geometry: Geometry, tiles: Tiles) -> dict[str, Any]:
    return {
        "SIDE": geometry.side,
        "STRIDE": STRIDES[geometry.size],
        "SIZE": geometry.size,
        "COARSE": geometry.coarse_channels,
        "FINE": geometry.fine_channels,
        "DEPTH": tiles.depth,
        "PRECISION": "tf32" if torch.backends.cudnn.conv.fp32_precision == "tf32" else "ieee",  # type: ignore[attr-defined]
    }


def _allocate_coarse(fine: Tensor, weight: Tensor, *_: Any) -> Tensor:
    side = fine.shape[2] // STRIDES[weight.shape[2]]
    return fine.new_empty(*fine.shape[:2], side, side, weight.shape[1])


@_register_operator(_allocate_coarse)
def convolve(fine: Tensor, weight: Tensor, slope: float = 1.0) -> Tensor:
    """Negative outputs are multiplied by `slope`, as by a rectifier."""
    coarse = _allocate_coarse(fine, weight)
    geometry = _get_geometry(coarse, fine, weight.shape[2])
    tiles = select_tiles("convolve", geometry, fine.element_size())
    tile_count = math.ceil(geometry.pixel_count / tiles.rows) * math.ceil(geometry.coarse_channels / tiles.columns)
    arguments, constants = (fine, weight, coarse, geometry.batch), _get_constants(geometry, tiles)
    _launch(convolution_kernel, (tile_count, geometry.members), arguments, tiles, SLOPE=slope, **constants)
    return coarse


def _allocate_fine(coarse: Tensor, weight: Tensor, *_: Any) -> Tensor:
    side = coarse.shape[2] * STRIDES[weight.shape[2]]
    return coarse.new_empty(*coarse.shape[:2], side, side, weight.shape[4])


@_register_operator(_allocate_fine)
def convolve_transposed(coarse: Tensor, weight: Tensor, gate: Tensor | None = None, slope: float = 1.0) -> Tensor:
    """Outputs are multiplied by `slope` where `gate` is not positive, as by a rectifier's backward pass."""
    fine = _allocate_fine(coarse, weight)
    geometry = _get_geometry(coarse, fine, weight.shape[2])
    tiles = select_tiles("convolve_transposed", geometry, coarse.element_size())
    phases, channels = STRIDES[geometry.size] ** 2, geometry.fine_channels
    if geometry.has_all_phases:
        row_count = geometry.batch * (geometry.side + 1) ** 2
        column_tiles = math.ceil(phases * channels / tiles.columns)
    else:
        row_count, column_tiles = geometry.pixel_count, phases * math.ceil(channels / tiles.columns)
    grid = math.ceil(row_count / tiles.rows) * column_tiles, geometry.members
    constants = _get_constants(geometry, tiles) | {"ALL_PHASES": geometry.has_all_phases, "SLOPE": slope}
    _launch(transposed_convolution_kernel, grid, (coarse, weight, gate, fine, geometry.batch), tiles, **constants)
    return fine


def _plan_weight_gradient(coarse: Tensor, fine: Tensor, size: int) -> tuple[Geometry, Tiles, int, int, int]:
    """Return the geometry, the tiles, their count, the number of splits of the pixels, and the blocks in each."""
    geometry = _get_geometry(coarse, fine, size)
    tiles = select_tiles("compute_weight_gradient", geometry, coarse.element_size())
    row_tiles = math.ceil(size * size * geometry.fine_channels / tiles.rows)
    tile_count = row_tiles * math.ceil(geometry.coarse_channels / tiles.columns)
    all_blocks = math.ceil(geometry.pixel_count / tiles.depth)
    block_count = math.ceil(all_blocks / max(1, tiles.programs // (tile_count * geometry.members)))
    return geometry, tiles, tile_count, math.ceil(all_blocks / block_count), block_count


def _allocate_partial_sums(coarse: Tensor, fine: Tensor, size: int) -> Tensor:
    split_count = _plan_weight_gradient(coarse, fine, size)[3]
    return coarse.new_empty(split_count, len(coarse), coarse.shape[4], size, size, fine.shape[4], dtype=torch.float32)


@_register_operator(_allocate_partial_sums)
def compute_partial_weight_gradients(coarse: Tensor, fine: Tensor, size: int) -> Tensor:
    """Return float32 terms (splits, *weight.shape). Their sum is left to the caller, where a compiler can fuse it."""
    geometry, tiles, tile_count, split_count, block_count = _plan_weight_gradient(coarse, fine, size)
    partial_sums = _allocate_partial_sums(coarse, fine, size)
    arguments = coarse, fine, partial_sums, geometry.batch, block_count
    grid = tile_count, split_count, geometry.members
    _launch(weight_gradient_kernel, grid, arguments, tiles, **_get_constants(geometry, tiles))
    return partial_sums


def _compute_weight_gradient(coarse: Tensor, fine: Tensor, weight_shape: torch.Size) -> Tensor:
    return compute_partial_weight_gradients(coarse, fine, weight_shape[2]).sum(0).to(coarse.dtype)


PRIMITIVES = Primitives(convolve, convolve_transposed, _compute_weight_gradient)


def _allocate_normalized(x: Tensor, affine: Tensor, parts: int, *_: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), affine.new_empty(len(x), parts, 2, x.shape[4])


@_register_operator(_allocate_normalized)
def normalize(
    x: Tensor, affine: Tensor, parts: int, slope: float, gradient: Tensor | None = None, moments: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return BatchNorm's rectified output and the moments (M, parts, 2, C).

    Given the output's `gradient` and those `moments`, return the gradients of `x` and, for each part, of `affine`.
    """
    _check_size(x[0].numel())
    group_count, pixel_count, channels = len(x) * parts, math.prod(x.shape[1:4]) // parts, x.shape[4]
    tiles = select_normalization_tiles(channels)
    column_tiles, all_blocks = channels // tiles.columns, math.ceil(pixel_count / tiles.rows)
    block_count = math.ceil(all_blocks / min(tiles.depth, max(1, tiles.programs // (group_count * column_tiles))))
    grid = column_tiles, math.ceil(all_blocks / block_count), group_count

    inputs = x, gradient, moments, affine, affine.new_empty(group_count, grid[1], 2, channels)
    outputs, counts = _allocate_normalized(x, affine, parts), (pixel_count, block_count, parts)
    constants = {"CHANNELS": channels, "SLOPE": slope}
    _launch(partial_sums_kernel, grid, inputs + counts, tiles, **constants)
    _launch(normalization_kernel, grid, inputs + outputs + counts, tiles, MAX_SPLITS=tiles.depth, **constants)
    return outputs
