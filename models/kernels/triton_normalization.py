"""Kernels for BatchNorm and the rectifier after it, forward and backward, each in two passes over the activations.

`x` is contiguous (groups, pixels, CHANNELS), where a group is one part of one member's batch. Each program takes
`block_count` tiles of ROWS pixels and COLUMNS channels. The first pass writes two sums for each program. In the second,
each program adds up those sums itself, in a fixed order.

`moments` is (groups, 2, CHANNELS): the mean and the biased variance. `affine` is (members, 2, CHANNELS): the scale and
the shift. The backward pass recomputes the rectifier's sign from `x`, and so reads no output of the forward pass.
"""

import triton
import triton.language as tl

EPSILON = tl.constexpr(1e-5)  # the default of F.batch_norm
COUNTS = ["pixel_count", "block_count", "parts"]  # one compiled kernel serves all their values


@triton.jit
def _load_pair(pairs: tl.tensor, index: tl.tensor, channel: tl.tensor, CHANNELS: tl.constexpr) -> tuple:
    pairs += index * 2 * CHANNELS + channel
    return tl.load(pairs)[None, :], tl.load(pairs + CHANNELS)[None, :]


@triton.jit
def _locate_tile(
    block: tl.tensor, block_count: tl.tensor, channel: tl.tensor, pixel_count: tl.tensor,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr,
) -> tuple:  # fmt: skip
    """Return the offsets and the mask of one of this program's tiles."""
    pixel = ((tl.program_id(1) * block_count + block) * ROWS + tl.arange(0, ROWS))[:, None]
    return tl.program_id(2).to(tl.int64) * pixel_count * CHANNELS + (pixel * CHANNELS + channel), pixel < pixel_count


@triton.jit
def _load_pivot(x: tl.tensor, channel: tl.tensor, pixel_count: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    """Return the group's first pixel. Moments are taken about it, so that a large mean costs the variance no digits."""
    return tl.load(x + tl.program_id(2).to(tl.int64) * pixel_count * CHANNELS + channel).to(tl.float32)[None, :]


@triton.jit
def _apply_gate(values: tl.tensor, gate: tl.tensor, SLOPE: tl.constexpr) -> tl.tensor:
    return tl.where(gate > 0, values, values * SLOPE)


@triton.jit(do_not_specialize=COUNTS)
def partial_sums_kernel(
    x: tl.tensor, gradient: tl.tensor, moments: tl.tensor, affine: tl.tensor, partial_sums: tl.tensor,
    pixel_count: tl.tensor, block_count: tl.tensor, parts: tl.tensor,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, SLOPE: tl.constexpr,
) -> None:  # fmt: skip
    """Sum x and x², or given `gradient`, the shift's and the scale's gradients, into (groups, splits, 2, C)."""
    group, channel = tl.program_id(2), tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    if gradient is None:
        pivot = _load_pivot(x, channel, pixel_count, CHANNELS)
    else:
        mean, variance = _load_pair(moments, group, channel, CHANNELS)
        scale, shift = _load_pair(affine, group // parts, channel, CHANNELS)
        inverse_deviation = tl.rsqrt(variance + EPSILON)
    first, second = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for block in range(block_count):
        offset, is_valid = _locate_tile(block, block_count, channel[None, :], pixel_count, CHANNELS, ROWS)
        values = tl.load(x + offset, is_valid, 0.0).to(tl.float32)
        if gradient is None:
            values = tl.where(is_valid, values - pivot, 0.0)
            terms = values
        else:
            values = (values - mean) * inverse_deviation
            terms = _apply_gate(tl.load(gradient + offset, is_valid, 0.0).to(tl.float32), values * scale + shift, SLOPE)
        first += terms
        second += terms * values
    partial_sums += (group * tl.num_programs(1) + tl.program_id(1)) * 2 * CHANNELS + channel
    tl.store(partial_sums, tl.sum(first, 0))
    tl.store(partial_sums + CHANNELS, tl.sum(second, 0))


@triton.jit(do_not_specialize=COUNTS)
def normalization_kernel(
    x: tl.tensor, gradient: tl.tensor, moments: tl.tensor, affine: tl.tensor, partial_sums: tl.tensor,
    output: tl.tensor, totals: tl.tensor, pixel_count: tl.tensor, block_count: tl.tensor, parts: tl.tensor,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, SLOPE: tl.constexpr, MAX_SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    """Write the activations and their moments, or given `gradient`, the gradients of `x` and of `affine`."""
    group, channel = tl.program_id(2), tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    split, split_count = tl.arange(0, MAX_SPLITS)[:, None], tl.num_programs(1)
    partial_sums += (group * split_count + split) * 2 * CHANNELS + channel[None, :]
    first = tl.sum(tl.load(partial_sums, split < split_count, 0.0), 0)[None, :]
    second = tl.sum(tl.load(partial_sums + CHANNELS, split < split_count, 0.0), 0)[None, :]
    totals += group * 2 * CHANNELS + channel[None, :]
    if gradient is None:
        first /= pixel_count
        mean = first + _load_pivot(x, channel, pixel_count, CHANNELS)
        variance = tl.maximum(second / pixel_count - first * first, 0.0, tl.PropagateNan.ALL)
        first_total, second_total = mean, variance
    else:
        mean, variance = _load_pair(moments, group, channel, CHANNELS)
        first_total, second_total = second, first
        first, second = first / pixel_count, second / pixel_count
    if tl.program_id(1) == 0:
        tl.store(totals, first_total)
        tl.store(totals + CHANNELS, second_total)

    scale, shift = _load_pair(affine, group // parts, channel, CHANNELS)
    inverse_deviation = tl.rsqrt(variance + EPSILON)
    for block in range(block_count):
        offset, is_valid = _locate_tile(block, block_count, channel[None, :], pixel_count, CHANNELS, ROWS)
        normalized = (tl.load(x + offset, is_valid, 0.0).to(tl.float32) - mean) * inverse_deviation
        gate = normalized * scale + shift
        if gradient is None:
            result = _apply_gate(gate, gate, SLOPE)
        else:
            result = _apply_gate(tl.load(gradient + offset, is_valid, 0.0).to(tl.float32), gate, SLOPE)
            result = (result - first - normalized * second) * (scale * inverse_deviation)
        tl.store(output + offset, result.to(output.dtype.element_ty), is_valid)
