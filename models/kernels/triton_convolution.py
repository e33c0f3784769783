"""Implicit-GEMM kernels for each member's convolution, its transpose and its weight gradient.

`fine` is (M, B, STRIDE·SIDE, STRIDE·SIDE, FINE), `coarse` (M, B, SIDE, SIDE, COARSE), and `weight`
(M, COARSE, SIZE, SIZE, FINE). All are contiguous, and the padding is 1. Each program computes one ROWS × COLUMNS tile
of a matrix product, DEPTH terms at a time. Offsets are 64-bit between members and 32-bit within one.

No kernel uses atomics, so a tile configuration fixes the result.
"""

import triton
import triton.language as tl


@triton.jit
def _load_patches(
    fine: tl.tensor, pixel: tl.tensor, tap: tl.tensor, channel: tl.tensor, is_valid: tl.tensor,
    SIDE: tl.constexpr, STRIDE: tl.constexpr, SIZE: tl.constexpr, FINE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Load what coarse pixel number `pixel` reads through a tap. The indices broadcast against each other."""
    FINE_SIDE: tl.constexpr = STRIDE * SIDE
    top, left = STRIDE * (pixel // SIDE % SIDE) - 1, STRIDE * (pixel % SIDE) - 1
    origin = ((pixel // (SIDE * SIDE) * FINE_SIDE + top) * FINE_SIDE + left) * FINE
    row, column = top + tap // SIZE, left + tap % SIZE
    is_inside = (row >= 0) & (row < FINE_SIDE) & (column >= 0) & (column < FINE_SIDE)
    return tl.load(fine + origin + ((tap // SIZE * FINE_SIDE + tap % SIZE) * FINE + channel), is_inside & is_valid, 0.0)


@triton.jit
def _split_terms(start: tl.tensor, CHANNELS: tl.constexpr, COUNT: tl.constexpr) -> tuple:
    """Return the tap and the channel of COUNT consecutive terms. Where they share a tap, its mask is cheaper."""
    if CHANNELS % COUNT == 0:
        tap = tl.full((COUNT,), start // CHANNELS, tl.int32)
        channel = start % CHANNELS // COUNT * COUNT + tl.arange(0, COUNT)  # so that the compiler sees the alignment
    else:
        term = start + tl.arange(0, COUNT)
        tap, channel = term // CHANNELS, term % CHANNELS
    return tap, channel


@triton.jit(do_not_specialize=["batch"])
def convolution_kernel(
    fine: tl.tensor, weight: tl.tensor, coarse: tl.tensor, batch: tl.tensor,
    SIDE: tl.constexpr, STRIDE: tl.constexpr, SIZE: tl.constexpr, COARSE: tl.constexpr, FINE: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr, SLOPE: tl.constexpr,
) -> None:  # fmt: skip
    """Rows are coarse pixels, columns are coarse channels, and terms are (tap, fine channel)."""
    TERMS: tl.constexpr = SIZE * SIZE * FINE
    COLUMN_TILES: tl.constexpr = (COARSE + COLUMNS - 1) // COLUMNS
    member, pixel_count = tl.program_id(1).to(tl.int64), batch * SIDE * SIDE
    fine += member * pixel_count * (STRIDE * STRIDE * FINE)
    weight += member * (COARSE * TERMS)
    coarse += member * pixel_count * COARSE

    pixel = (tl.program_id(0) // COLUMN_TILES * ROWS + tl.arange(0, ROWS))[:, None]
    output_channel = (tl.program_id(0) % COLUMN_TILES * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for block in range(tl.cdiv(TERMS, DEPTH)):
        tap, channel = _split_terms(block * DEPTH, FINE, DEPTH)
        is_valid = (pixel < pixel_count) & (tap < SIZE * SIZE)[None, :]
        patches = _load_patches(fine, pixel, tap[None, :], channel[None, :], is_valid, SIDE, STRIDE, SIZE, FINE)
        term = (block * DEPTH + tl.arange(0, DEPTH))[:, None]
        taps = tl.load(weight + output_channel * TERMS + term, (term < TERMS) & (output_channel < COARSE), 0.0)
        total = tl.dot(patches, taps, total, input_precision=PRECISION)
    if SLOPE != 1:
        total = tl.where(total > 0, total, total * SLOPE)
    is_stored = (pixel < pixel_count) & (output_channel < COARSE)
    tl.store(coarse + pixel * COARSE + output_channel, total.to(coarse.dtype.element_ty), is_stored)


@triton.jit(do_not_specialize=["batch"])
def transposed_convolution_kernel(
    coarse: tl.tensor, weight: tl.tensor, gate: tl.tensor, fine: tl.tensor, batch: tl.tensor,
    SIDE: tl.constexpr, STRIDE: tl.constexpr, SIZE: tl.constexpr, COARSE: tl.constexpr, FINE: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr, SLOPE: tl.constexpr,
    ALL_PHASES: tl.constexpr,
) -> None:  # fmt: skip
    """Rows are blocks of STRIDE × STRIDE fine pixels, columns are fine channels, and terms are (tap, coarse channel).

    Along each axis, phase p of block i is fine pixel STRIDE·i − 1 + p. It reads coarse pixel i − t through kernel
    position STRIDE·t + p. A program computes one phase, or with ALL_PHASES each of them, which fills a narrow tile.
    """
    TAPS: tl.constexpr = SIZE // STRIDE
    FINE_SIDE: tl.constexpr = STRIDE * SIDE
    GRID: tl.constexpr = SIDE + 1 if ALL_PHASES else SIDE
    PHASE_TILES: tl.constexpr = 1 if ALL_PHASES else STRIDE * STRIDE
    COLUMN_COUNT: tl.constexpr = STRIDE * STRIDE * FINE // PHASE_TILES
    COLUMN_TILES: tl.constexpr = (COLUMN_COUNT + COLUMNS - 1) // COLUMNS
    member = tl.program_id(1).to(tl.int64)
    coarse += member * batch * (SIDE * SIDE * COARSE)
    weight += member * (COARSE * SIZE * SIZE * FINE)
    fine_offset = member * batch * (FINE_SIDE * FINE_SIDE * FINE)

    index = (tl.program_id(0) // (COLUMN_TILES * PHASE_TILES) * ROWS + tl.arange(0, ROWS))[:, None]
    image, i, j = index // (GRID * GRID), index // GRID % GRID, index % GRID
    output = (tl.program_id(0) % COLUMN_TILES * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    if ALL_PHASES:
        phase, output_channel = output // FINE, output % FINE
    else:
        phase, output_channel = tl.program_id(0) // COLUMN_TILES % PHASE_TILES, output
        i, j = i + 1 - phase // STRIDE, j + 1 - phase % STRIDE  # phase 0 of block 0 lies outside the image
    origin = ((image * SIDE + i) * SIDE + j) * COARSE
    weight += (phase // STRIDE * SIZE + phase % STRIDE) * FINE + output_channel

    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for block in range(tl.cdiv(TAPS * TAPS * COARSE, DEPTH)):
        tap, channel = _split_terms(block * DEPTH, COARSE, DEPTH)
        row, column = i - (tap // TAPS)[None, :], j - (tap % TAPS)[None, :]
        is_inside = (row >= 0) & (row < SIDE) & (column >= 0) & (column < SIDE)
        is_inside &= (image < batch) & (tap < TAPS * TAPS)[None, :]
        offset = channel - (tap // TAPS * SIDE + tap % TAPS) * COARSE
        patches = tl.load(coarse + origin + offset[None, :], is_inside, 0.0)
        position = (channel * SIZE * SIZE + STRIDE * (tap // TAPS * SIZE + tap % TAPS)) * FINE
        taps = tl.load(weight + position[:, None], (tap < TAPS * TAPS)[:, None] & (output < COLUMN_COUNT), 0.0)
        total = tl.dot(patches, taps, total, input_precision=PRECISION)
    row, column = STRIDE * i - 1 + phase // STRIDE, STRIDE * j - 1 + phase % STRIDE
    is_stored = (row >= 0) & (row < FINE_SIDE) & (column >= 0) & (column < FINE_SIDE)
    is_stored &= (image < batch) & (output < COLUMN_COUNT)
    target = ((image * FINE_SIDE + row) * FINE_SIDE + column) * FINE + output_channel
    if gate is not None:
        total = tl.where(tl.load(gate + fine_offset + target, is_stored, 0.0) > 0, total, total * SLOPE)
    tl.store(fine + fine_offset + target, total.to(fine.dtype.element_ty), is_stored)


@triton.jit(do_not_specialize=["batch", "block_count"])
def weight_gradient_kernel(
    coarse: tl.tensor, fine: tl.tensor, partial_sums: tl.tensor, batch: tl.tensor, block_count: tl.tensor,
    SIDE: tl.constexpr, STRIDE: tl.constexpr, SIZE: tl.constexpr, COARSE: tl.constexpr, FINE: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Rows are (tap, fine channel), columns are coarse channels, and terms are coarse pixels.

    The terms are split among programs, `block_count` blocks each. `partial_sums` is (splits, *weight.shape).
    """
    ROW_COUNT: tl.constexpr = SIZE * SIZE * FINE
    COLUMN_TILES: tl.constexpr = (COARSE + COLUMNS - 1) // COLUMNS
    split, member, pixel_count = tl.program_id(1), tl.program_id(2).to(tl.int64), batch * SIDE * SIDE
    coarse += member * pixel_count * COARSE
    fine += member * pixel_count * (STRIDE * STRIDE * FINE)
    partial_sums += (split * tl.num_programs(2) + member) * (COARSE * ROW_COUNT)

    first_row = tl.program_id(0) // COLUMN_TILES * ROWS
    tap, channel = _split_terms(first_row, FINE, ROWS)
    output_channel = (tl.program_id(0) % COLUMN_TILES * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for block in range(block_count):
        pixel = (split * block_count + block) * DEPTH + tl.arange(0, DEPTH)
        is_valid = (tap < SIZE * SIZE)[:, None] & (pixel < pixel_count)[None, :]
        patches = _load_patches(
            fine, pixel[None, :], tap[:, None], channel[:, None], is_valid, SIDE, STRIDE, SIZE, FINE
        )
        is_valid = (pixel < pixel_count)[:, None] & (output_channel < COARSE)
        gradient = tl.load(coarse + pixel[:, None] * COARSE + output_channel, is_valid, 0.0)
        total = tl.dot(patches, gradient, total, input_precision=PRECISION)
    row = (first_row + tl.arange(0, ROWS))[:, None]
    tl.store(partial_sums + output_channel * ROW_COUNT + row, total, (row < ROW_COUNT) & (output_channel < COARSE))
