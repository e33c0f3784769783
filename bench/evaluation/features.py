"""Samples -> features, and a cache for whatever is computed from a real set."""

import io
import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from bench.data import Samples
from bench.spec import digest
from bench.system.console import progress_bars
from bench.system.devices import device_name
from bench.system.files import cache_folder, read_checked, write_checked, writing
from bench.system.gpu_sharing import reserve_gpu

from .classifier import Classifier
from .extractors import GPU_DTYPE, Embed, extractor_named

BATCH = {"cpu": 64, "cuda": 256}
BATCH_PIXELS = 1 << 24  # large images go in smaller batches

MapBatches = Callable[[Callable[[slice], Tensor], list[slice]], Iterable[Tensor]]


@torch.no_grad()
def _embedded(embed: Embed, device: torch.device, samples: Samples, rows: slice) -> Tensor:
    x = torch.from_numpy(samples.take(rows)).to(device, non_blocking=True).movedim(-1, 1)
    return embed(x / 255 if x.dtype == torch.uint8 else x)


class Features:
    def __init__(self, extractor: str, device: torch.device, classifier: Classifier | None = None) -> None:
        """The `classifier` extractor needs its fitted network."""
        self.name = extractor
        self.extractor = extractor_named(extractor)
        self.device = device
        self.classifier = classifier
        if classifier is not None:
            self.extractor = self.extractor._replace(build=lambda device: classifier, code=classifier.weights_hash())
            classifier.to(device)

    @cached_property
    def embed(self) -> Embed:
        return self.extractor.build(self.device)

    @torch.no_grad()
    def of(self, samples: Samples, map_batches: MapBatches = map) -> Tensor:
        """Return the samples' features (N, D). With a thread pool's `map`, several batches are worked on at once."""
        size = min(BATCH[self.device.type], 1 + BATCH_PIXELS // math.prod(samples.shape[1:]))
        slices = [slice(start, start + size) for start in range(0, len(samples), size)]
        batches = map_batches(partial(_embedded, self.embed, self.device, samples), slices)
        features = None
        with reserve_gpu(self.device, len(samples)), progress_bars() as bars:
            for rows, batch in zip(bars.track(slices, description=f"Features ({self.name})"), batches, strict=True):
                if features is None:
                    features = batch.new_empty(len(samples), batch.shape[1])
                features[rows] = batch
        assert features is not None
        return features

    def cached(self, samples: Samples, quantity: str, compute: Callable[[], Tensor]) -> Tensor:
        """By content, and by all that moves the last bits, so that a hit gives what a miss would."""
        identity = self.extractor.code or self.extractor.version
        if identity is None:  # the caller's own program registered it, so its name may stand for other code next time
            return compute()
        arithmetic: tuple = (torch.__version__, device_name(self.device), torch.get_num_threads())
        if self.device.type == "cuda":
            arithmetic += (str(GPU_DTYPE),)
        name = digest(identity, samples.content, arithmetic)
        path = cache_folder("features") / f"{self.name}-{quantity}-{name}.npy"
        if (content := read_checked(path)) is None:
            with writing(path) as writable:
                if (content := read_checked(path)) is None:  # unless another process was computing it
                    value = compute()
                    if writable:
                        np.save(fresh := io.BytesIO(), value.cpu().numpy())
                        write_checked(path, fresh.getbuffer())
                    return value
        return torch.from_numpy(np.load(io.BytesIO(content))).to(self.device)

    def of_real(self, samples: Samples, map_batches: MapBatches = map) -> Tensor:
        """Return the same as `of`, from the cache if it is there."""
        return self.cached(samples, "features", lambda: self.of(samples, map_batches))
