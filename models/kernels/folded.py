"""The `torch` backend, and the reference for the other one.

The members are folded into the channels: activations are (B, M·C, H, W), channels-last. A grouped convolution then
keeps the members apart, and so does BatchNorm, whose statistics are per channel.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .autograd import STRIDES, Convolution, Primitives, TransposedConvolution, cast_for_autocast

Shape = tuple[int, int, int]  # (channels, height, width)

THIN = 4  # with this many fine channels or fewer, oneDNN's transpose leaves its vectors empty


def pack(x: Tensor) -> Tensor:
    """(M, B, C, H, W) -> activations."""
    return x.permute(1, 3, 4, 0, 2).flatten(3).contiguous().permute(0, 3, 1, 2)


def unpack(x: Tensor, members: int, channels: int) -> Tensor:
    """Activations -> (M, B, C, H, W), by way of (B, H, W, M, C) so that the gradient is channels-last too."""
    return x.permute(0, 2, 3, 1).unflatten(3, (members, channels)).permute(3, 0, 4, 1, 2)


def join_batches(first: Tensor, second: Tensor) -> Tensor:
    """Concatenate two batches (M, B, C, H, W), in the memory order that `pack` takes without a copy."""
    return torch.cat([x.permute(1, 3, 4, 0, 2) for x in (first, second)]).permute(3, 0, 4, 1, 2)


def as_kernel(weight: Tensor) -> Tensor:
    """(M, a, k, k, b) as the channels-last kernel (M·a, b, k, k) of a grouped convolution."""
    return weight.flatten(0, 1).permute(0, 3, 1, 2)


def _run_convolution(fine: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv2d(fine, as_kernel(weight), bias, STRIDES[weight.shape[2]], padding=1, groups=len(weight))


def _run_backward(coarse: Tensor, fine: Tensor, weight: Tensor, mask: list[bool]) -> tuple[Tensor, ...]:
    stride = [STRIDES[weight.shape[2]]] * 2
    return torch.ops.aten.convolution_backward(
        coarse, fine, as_kernel(weight), None, stride, [1, 1], [1, 1], False, [0, 0], len(weight), mask
    )


def _run_weight_gradient(coarse: Tensor, fine: Tensor, weight_shape: torch.Size) -> Tensor:
    unread = coarse.new_empty(weight_shape)
    return _run_backward(coarse, fine, unread, [False, True, False])[1].permute(0, 2, 3, 1).view(weight_shape)


def _run_transposed_by_subpixels(coarse: Tensor, weight: Tensor) -> Tensor:
    """The stride-2 transpose as one 2×2 convolution that gives the four pixels of each 2×2 output block."""
    members, inputs, _, _, outputs = weight.shape
    batch, side = len(coarse), coarse.shape[-1] + 1
    taps = weight.view(members, inputs, 2, 2, 2, 2, outputs).flip(2, 4)  # (M, in, tap, pixel, tap, pixel, out)
    kernel = taps.permute(0, 3, 5, 6, 2, 4, 1).reshape(members, 4 * outputs, 2, 2, inputs)
    blocks = F.conv2d(coarse, as_kernel(kernel), padding=1, groups=members)
    blocks = blocks.permute(0, 2, 3, 1).reshape(batch, side, side, members, 2, 2, outputs)
    fine = blocks.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch, 2 * side, 2 * side, members * outputs)
    return fine[:, 1:-1, 1:-1].permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)


def _run_transposed(coarse: Tensor, weight: Tensor) -> Tensor:
    """As the convolution's input gradient. PyTorch's grouped transpose is several times slower on narrow members."""
    stride = STRIDES[weight.shape[2]]
    if stride == 2 and coarse.is_cpu and torch.backends.mkldnn.enabled and weight.shape[-1] <= THIN:
        return _run_transposed_by_subpixels(coarse, weight)
    side = stride * coarse.shape[-1]
    unread = coarse.new_empty(len(coarse), side, side, len(weight) * weight.shape[-1])
    return _run_backward(coarse, unread.permute(0, 3, 1, 2), weight, [True, False, False])[0]


PRIMITIVES = Primitives(_run_convolution, _run_transposed, _run_weight_gradient)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is not None and STRIDES[weight.shape[2]] == 1:  # PyTorch's own derivatives are fast at this stride
        return _run_convolution(x, weight, bias.flatten())
    x = Convolution.apply(cast_for_autocast(x), cast_for_autocast(weight), PRIMITIVES)
    return x if bias is None else x + bias.view(-1, 1, 1).to(x.dtype)


def convolve_transposed(x: Tensor, weight: Tensor) -> Tensor:
    return TransposedConvolution.apply(cast_for_autocast(x), cast_for_autocast(weight), PRIMITIVES)


def apply_linear(x: Tensor, weight: Tensor, bias: Tensor | None, inputs: Shape, outputs: Shape) -> Tensor:
    """Map whole feature maps, each flattened as (H, W, C). `weight` is (M, outputs, inputs)."""
    members, (channels, height, width) = len(weight), outputs
    x = x.permute(0, 2, 3, 1).unflatten(3, (members, -1)).permute(3, 0, 1, 2, 4).flatten(2)
    x = torch.bmm(x, weight.mT) if bias is None else torch.baddbmm(bias.unsqueeze(1), x, weight.mT)
    x = x.view(members, -1, height, width, channels).permute(1, 2, 3, 0, 4)
    return x.flatten(3).contiguous().permute(0, 3, 1, 2)


def unpack_vectors(x: Tensor, members: int, channels: int) -> Tensor:
    """Activations of one pixel -> (M, B, C)."""
    return x.view(-1, members, channels).transpose(0, 1)


def normalize_batch(x: Tensor, tensors: Sequence[Tensor], training: bool, parts: int, slope: float) -> Tensor:
    """BatchNorm and then a rectifier. Each of `parts` consecutive batches has its own statistics.

    `tensors` are the running mean, the running variance, the scale and the shift, each (M, C).
    """
    mean, variance, scale, shift = (tensor.view(-1) for tensor in tensors)
    if parts == 1:
        x = F.batch_norm(x, mean, variance, scale, shift, training)
    else:
        x = torch.cat([F.batch_norm(part, mean, variance, scale, shift, training) for part in x.chunk(parts)])
    if slope == 1:
        return x
    return F.leaky_relu_(x, slope) if slope else x.relu_()


def upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2)


def downsample(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 2)
