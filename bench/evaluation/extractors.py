"""Networks that turn (B, C, H, W) images in [0, 1] into (B, D) features."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from bench.spec.classifier import CLASSIFIER
from bench.spec.dinov2 import DINOV2, DINOV2_224PX, DINOV2_LIMITS, Limits
from bench.system import downloads
from bench.system.errors import InputError, unknown

Embed = Callable[[Tensor], Tensor]

GPU_DTYPE = torch.float16
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
# Pinned, so that a change on the hub cannot move anyone's numbers.
RESNET = ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
DINOV2_SMALL = ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")


class Extractor(NamedTuple):
    fetch: Callable[[], object]  # gets the weights into their cache, or says how to
    build: Callable[[torch.device], Embed]
    code: str | None = None  # hash of a plug-in's source
    # Of its cached features. Raise it when their last bits change, and the metrics' versions too if more than those do.
    version: int | None = 2  # a plug-in has none
    limits: Limits | None = None  # which bound what it costs a run


def _frozen(network: nn.Module, device: torch.device) -> nn.Module:
    return network.eval().requires_grad_(False).to(device).to(memory_format=torch.channels_last)


def _run_pretrained(network: nn.Module, x: Tensor) -> Any:
    """On a GPU, in the lowest precision that moves a Fréchet distance by under 0.1% (docs/performance.md)."""
    with torch.autocast("cuda", GPU_DTYPE) if x.is_cuda else nullcontext():
        return network(x)


def _rgb(x: Tensor) -> Tensor:
    return x.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)


def _imagenet_input(x: Tensor, size: int) -> Tensor:
    x = F.interpolate(_rgb(x), size, mode="bicubic", antialias=True).clamp_(0, 1)
    mean, deviation = x.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return _rgb(x.sub_(mean).div_(deviation))


def _pixels(x: Tensor) -> Tensor:
    return (x if x.shape[2:] == (1, 1) else F.adaptive_avg_pool2d(x, 8)).flatten(1)


def _inception_weights() -> Path:
    from pytorch_fid.inception import FID_WEIGHTS_URL

    return downloads.from_url(FID_WEIGHTS_URL, INCEPTION_SHA256)


def _inception(device: torch.device) -> Embed:
    from pytorch_fid.inception import InceptionV3

    _inception_weights()
    network = InceptionV3().eval()
    if device.type == "cuda":  # on a CPU the features stay pytorch-fid's to the last bit
        _fold_batch_norms(network)
    _frozen(network, device)
    return lambda x: _run_pretrained(network, _rgb(x))[0].flatten(1).float()


def _resnet_weights() -> Path:
    return downloads.from_hub(RESNET[0], "model.safetensors", "model", RESNET[1])


def _fold_batch_norms(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for (name, layer), (following, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, norm))
                setattr(parent, following, nn.Identity())


def _resnet(size: int) -> Extractor:
    def build(device: torch.device) -> Embed:
        from safetensors.torch import load_file
        from torchvision.models import resnet18

        with torch.device("meta"):  # the weights that it would draw are replaced at once
            network = resnet18()
        network.load_state_dict(load_file(_resnet_weights()), assign=True)
        network.fc = nn.Identity()
        _fold_batch_norms(network.eval())
        _frozen(network, device)
        return lambda x: _run_pretrained(network, _imagenet_input(x, size)).float()

    return Extractor(_resnet_weights, build, version=3)


def _dinov2_folder() -> Path:
    repository, revision = DINOV2_SMALL
    downloads.from_hub(repository, "config.json", "model", revision)
    return downloads.from_hub(repository, "model.safetensors", "model", revision).parent


def _dinov2(size: int) -> Extractor:
    def build(device: torch.device) -> Embed:
        from transformers import Dinov2Model, logging

        logging.disable_progress_bar()
        network = _frozen(Dinov2Model.from_pretrained(_dinov2_folder()), device)
        return lambda x: _run_pretrained(network, _imagenet_input(x, size)).pooler_output.float()

    # A cache may hold features of version 2 under the name `dinov2`, which were taken at 224 px.
    return Extractor(_dinov2_folder, build, version=3)


def _unfitted_classifier(device: torch.device) -> Embed:
    raise InputError(f"the {CLASSIFIER} extractor is fitted to labels, so it cannot be used here")


EXTRACTORS = {
    "inception": Extractor(_inception_weights, _inception),
    DINOV2: _dinov2(DINOV2_LIMITS.size)._replace(limits=DINOV2_LIMITS),
    DINOV2_224PX: _dinov2(224),
    "resnet18": _resnet(224),
    "resnet18_64px": _resnet(64),
    CLASSIFIER: Extractor(lambda: None, _unfitted_classifier),  # `Features` is given a fitted one
    "pixels": Extractor(lambda: None, lambda device: _pixels),
}


def register_extractor(build: Callable[[torch.device], Embed]) -> Callable[[torch.device], Embed]:
    """Make a function available, under its own name, as `eval.extractor`. Given a device, it returns an `Embed`."""
    if build.__name__ in EXTRACTORS:
        raise ValueError(f"an extractor named {build.__name__!r} is already registered")

    def checked(device: torch.device) -> Embed:
        embed = build(device)
        embed = embed.eval().to(device) if isinstance(embed, nn.Module) else embed

        def features(x: Tensor) -> Tensor:
            output = embed(x)
            if output.ndim != 2 or len(output) != len(x) or not output.isfinite().all():
                raise InputError(f"extractor {build.__name__} must return finite features of shape (B, D)")
            return output.float()

        return features

    EXTRACTORS[build.__name__] = Extractor(lambda: None, checked, version=None)
    return build


def extractor_named(name: str) -> Extractor:
    if name not in EXTRACTORS:
        raise unknown("extractor", name, EXTRACTORS)
    return EXTRACTORS[name]
