"""A trained generator as a `torch.export` program, which runs wherever torch is installed."""

import copy
import io
import warnings
from contextlib import redirect_stderr
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.models import layers
from bench.models.kernels import folded
from bench.models.torch_internals import promise_to_export
from bench.system.errors import InputError

ORIGINS = ("stack_trace", "nn_module_stack", "source_fn_stack", "from_node")  # these name the exporter's files


class PlainUp(nn.Module):
    """`layers.Up` as torch's own operation, which suits every device and batch."""

    def __init__(self, layer: layers.Up) -> None:
        super().__init__()
        self.members = len(layer.weight)
        self.weight = nn.Parameter(folded.as_kernel(layer.effective_weight()).contiguous(), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.weight, stride=2, padding=1, groups=self.members)


class BySample(nn.Module):
    """z (B, L) and y (B,) -> (B, C, H, W), each sample by its own member."""

    def __init__(self, network: nn.Module, members: int, classes: int | None) -> None:
        super().__init__()
        self.network, self.members, self.classes = network, members, classes

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        if self.classes:  # an index that is no class must raise, not draw something
            y = torch.arange(self.classes, device=y.device).index_select(0, y)
        x = self._generate(z, y)
        return x.clamp(-1, 1) if x.shape[-1] > 1 else x  # images are clipped, and 2-D points are not

    def _generate(self, z: Tensor, y: Tensor) -> Tensor:
        if self.members == 1:
            return self.network(z[None], y[None])[0].contiguous()
        member = torch.arange(self.members, device=y.device)[:, None]
        place = (y == member).cumsum(1).gather(0, y[None])[0] - 1  # in its member's row
        length: Any = (place.max() + 2).item()  # a spare place, since export treats a length of 1 apart
        promise_to_export(length >= 2)
        rows = z.new_zeros(self.members, length, z.shape[1]).index_put((y, place), z)
        return self.network(rows, member.expand(-1, length))[y, place].contiguous()


def exported(network: nn.Module, members: int, latents: int, classes: int | None = None) -> bytes:
    """The `.pt2` file of `network(z: (M, B, L), y: (M, B))`. With `classes`, it refuses any y outside them."""
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, layers.Up):
            network.set_submodule(name, PlainUp(layer))
    example, batch = (torch.zeros(2, latents), torch.zeros(2, dtype=torch.long)), {0: torch.export.Dim.DYNAMIC}
    module = BySample(network, members, classes)
    try:
        # Strict tracing leaves the batch free where a plug-in calls `len(z)`.
        # It warns of every `functional_call`, and prints its whole graph when it fails.
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program = torch.export.export(module, example, dynamic_shapes=(batch, batch), strict=True)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"torch.export cannot trace this generator: {cause}") from None
    for graph in program.graph_module.modules():
        for node in graph.graph.nodes:
            for key in ORIGINS:
                node.meta.pop(key, None)
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue()
