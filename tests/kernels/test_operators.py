"""Each Triton kernel, and its derivatives, against PyTorch's own layers. Without a GPU the interpreter runs them."""

import json
import os
import random
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from bench.models.kernels import member_major, operators
from bench.models.kernels.autograd import STRIDES, WeightGradient
from bench.models.kernels.verification import verify_kernels
from bench.system.devices import arithmetic, default_device
from tests.helpers import ROOT, close

pytest.importorskip("triton")

DEVICE = default_device()
SHARED_BYTES = {80: 163 << 10, 89: 99 << 10, 90: 227 << 10, 120: 99 << 10}  # per block, from CUDA's programming guide


@pytest.fixture(autouse=True)
def full_precision():
    with arithmetic(tf32=False):
        yield


def draw_shape(seed):
    """(members, batch, coarse side, kernel size, coarse channels, fine channels)"""
    choose = random.Random(seed).choice
    return choose([1, 2]), choose([1, 3]), choose([1, 4, 5]), 3 + seed % 2, choose([1, 5, 23]), choose([1, 3, 7, 19])


SHAPES = [
    *map(draw_shape, range(4)),
    (2, 2, 7, 4, 14, 3),
    (1, 2, 7, 3, 3, 17),
    (1, 1, 2, 4, 33, 31),
    (1, 1, 2, 4, 130, 2),
]


def create_tensor(*shape):
    return torch.randn(shape, device=DEVICE, requires_grad=True)


def run_each_member(function, *tensors):
    return torch.stack([function(*member) for member in zip(*tensors, strict=True)])


def compute_derivatives(function, inputs):
    """Return the output, the gradients of a random projection of its square, and the gradients of their squares."""
    output = function(*inputs)
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    first = torch.autograd.grad((direction * output.square()).sum(), inputs, create_graph=True)
    return output, *first, *torch.autograd.grad(sum(gradient.square().sum() for gradient in first), inputs)


def assert_same_derivatives(function, reference, *inputs):
    expected = compute_derivatives(reference, [x.detach().double().requires_grad_() for x in inputs])
    for actual_tensor, expected_tensor in zip(compute_derivatives(function, inputs), expected, strict=True):
        close(actual_tensor, expected_tensor, 1e-4)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_convolution_and_two_derivatives_equal_pytorchs(shape):
    members, batch, side, size, coarse_channels, fine_channels = shape
    stride = STRIDES[size]

    def convolve(x, weight, bias):
        return member_major.unpack(member_major.convolve(member_major.pack(x), weight, bias), members, coarse_channels)

    def convolve_member(x, weight, bias):
        return F.conv2d(x, weight.permute(0, 3, 1, 2), bias, stride, 1)

    assert_same_derivatives(
        convolve,
        lambda *inputs: run_each_member(convolve_member, *inputs),
        create_tensor(members, batch, fine_channels, stride * side, stride * side),
        create_tensor(members, coarse_channels, size, size, fine_channels),
        create_tensor(members, coarse_channels),
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_transpose_and_two_derivatives_equal_pytorchs(shape):
    members, batch, side, size, coarse_channels, fine_channels = shape

    def convolve(x, weight):
        return member_major.unpack(
            member_major.convolve_transposed(member_major.pack(x), weight), members, fine_channels
        )

    def convolve_member(x, weight):
        return F.conv_transpose2d(x, weight.permute(0, 3, 1, 2), None, STRIDES[size], 1)

    assert_same_derivatives(
        convolve,
        lambda *inputs: run_each_member(convolve_member, *inputs),
        create_tensor(members, batch, coarse_channels, side, side),
        create_tensor(members, coarse_channels, size, size, fine_channels),
    )


@pytest.mark.parametrize("shape", SHAPES[:6], ids=str)
def test_the_weight_gradient_and_two_derivatives_equal_pytorchs(shape):
    members, batch, side, size, coarse_channels, fine_channels = shape
    stride = STRIDES[size]

    def compute_gradient(coarse, fine):
        packed = member_major.pack(coarse), member_major.pack(fine)
        gradient = WeightGradient.apply(*packed, (members, None, size), operators.PRIMITIVES)
        return gradient[:, :coarse_channels, ..., :fine_channels]

    def compute_member_gradient(coarse, fine):
        patches = F.unfold(fine, size, padding=1, stride=stride).unflatten(1, (fine_channels, size, size))
        return torch.einsum("bop,bihwp->ohwi", coarse.flatten(2), patches)

    assert_same_derivatives(
        compute_gradient,
        lambda *inputs: run_each_member(compute_member_gradient, *inputs),
        create_tensor(members, batch, coarse_channels, side, side),
        create_tensor(members, batch, fine_channels, stride * side, stride * side),
    )


@pytest.mark.parametrize(
    ("members", "parts", "batch", "channels", "side", "slope"),
    [(2, 2, 3, 5, 7, 0.2), (1, 1, 9, 33, 7, 0.0), (3, 1, 2, 2, 1, 1.0), (1, 2, 70, 64, 4, 0.2)],
)
def test_batch_norm_its_gradients_and_its_running_statistics_equal_pytorchs(
    members, parts, batch, channels, side, slope
):
    inputs = (
        create_tensor(members, parts * batch, channels, side, side),
        *(create_tensor(members, channels) for _ in "ab"),
    )
    direction = torch.randn_like(inputs[0])

    def normalize(x, *tensors):
        output = member_major.normalize_batch(member_major.pack(x), tensors, True, parts, slope)
        assert not output[..., channels:].any()
        return member_major.unpack(output, members, channels)

    def normalize_member(x, *tensors):
        mean, variance = (tensor.clone() for tensor in tensors[:2])
        output = torch.cat([F.batch_norm(part, mean, variance, *tensors[2:], True) for part in x.chunk(parts)])
        tensors[0].copy_(mean), tensors[1].copy_(variance)
        return F.leaky_relu(output, slope)

    results = []
    for function in (normalize, lambda *tensors: run_each_member(normalize_member, *tensors)):
        running = [torch.ones(members, channels, device=DEVICE) for _ in range(2)]
        output = function(inputs[0] + 2, *running, *inputs[1:])
        results.append((output, *torch.autograd.grad(output, inputs, direction), *running))
    for actual, expected in zip(*results, strict=True):
        close(actual, expected, 1e-3)


def test_a_member_past_32_bit_offsets_is_refused():
    fine = torch.zeros((), device=DEVICE).expand(1, 2**15, 128, 128, 4)
    with pytest.raises(ValueError, match="2,147,483,648 elements"):
        operators.compute_partial_weight_gradients(fine[:, :, ::2, ::2], fine, 4)
    with pytest.raises(ValueError, match="2,147,483,648 elements"):
        operators.normalize(fine, torch.ones(1, 2, 4, device=DEVICE), 1, 0.2)


@pytest.mark.cuda
def test_members_past_32_bit_offsets_together_are_right():
    if DEVICE.type != "cuda" or torch.cuda.mem_get_info()[0] < 24 << 30:
        pytest.skip("needs 24 GB on a GPU")
    fine = torch.randn(1, 2**12, 64, 64, 16, device=DEVICE, dtype=torch.bfloat16).repeat(9, 1, 1, 1, 1)
    weight = torch.randn(1, 16, 4, 4, 16, device=DEVICE, dtype=torch.bfloat16).repeat(9, 1, 1, 1, 1)
    coarse = operators.convolve(fine, weight)
    assert fine.numel() > 2**31
    for compute in (
        lambda: coarse,
        lambda: operators.convolve_transposed(coarse, weight, fine, 0.2),
        lambda: operators.compute_partial_weight_gradients(coarse, fine, 4).sum(0),
        lambda: operators.normalize(fine, torch.ones(9, 2, 16, device=DEVICE), 1, 0.2)[0],
    ):
        assert torch.equal(*compute()[::8])


@pytest.mark.parametrize("kernel", ["convolution", "transposed_convolution", "weight_gradient", "normalization"])
def test_verification_finds_a_kernel_that_skips_a_tile(monkeypatch, kernel):
    x, weight, affine = create_tensor(2, 2, 4, 4, 4), create_tensor(2, 4, 4, 4, 4), create_tensor(2, 2, 4)

    def run_layers():
        member_major.Normalization.apply(member_major.convolve(x, weight), affine, 1, 0.2)[0].sum().backward()

    launch = operators._launch

    def launch_without_last_member(function, grid, *arguments, **constants):
        is_broken = function.__name__ == f"{kernel}_kernel"
        launch(function, (*grid[:-1], grid[-1] - is_broken), *arguments, **constants)

    monkeypatch.setattr(operators, "_launch", launch_without_last_member)
    with pytest.raises(ArithmeticError, match="relative error"):
        verify_kernels(run_layers)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_every_tile_configuration_compiles_within_shared_memory(capability, dtype):
    command = [sys.executable, "-m", "tests.kernels.cross_compile", str(capability), dtype]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "0"}, text=True)
    compiled = [json.loads(line) for line in output.splitlines()]
    assert len({line["kernel"] for line in compiled}) == 5
    assert [line for line in compiled if line["shared_bytes"] > SHARED_BYTES[capability]] == []
