"""Measuring a generator, or real samples in its place. Whatever several requests share is computed once."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.data import Samples, toy
from bench.spec import Job, MetricRequest, Protocol, Value
from bench.store import MatrixFolder
from bench.store.records import Measurement, Scale
from bench.system.devices import seeded
from bench.system.errors import InputError

from .controls import controls, sampling_noise
from .features import Features
from .given import GivenSamples
from .loaded import dataset_of, features_from_reference, features_of, held_out_of, reference_of, whole_reference_of
from .metrics import METRICS
from .registry import Evidence
from .sampling import Sampler
from .truncation import truncated

SampleSource = Sampler | GivenSamples

OF_THE_WEIGHTS = {"generator", "train", "protocol"}  # a metric that needs no more is the same for any samples
OF_THE_CONTROLS = ("fd", "between")


def _name(key: str) -> str:
    name = key.partition("@")[0]
    if name not in METRICS or METRICS[name].metric.key != key:
        raise InputError(f"the metric {name} has changed since this cell was planned")
    return name


class Evaluator:
    def __init__(self, job: Job, folder: MatrixFolder, device: torch.device) -> None:
        self.job = job
        self.folder = folder
        self.device = device
        # The pictures and the measurements both need these.
        self._drawn: dict[tuple[SampleSource, int], Samples] = {}
        self._extracted: dict[tuple[SampleSource, Protocol], Tensor] = {}

    def features(self, protocol: Protocol) -> Features:
        return features_of(protocol, self.job, self.folder, self.device)

    def to_support(self, points: np.ndarray) -> np.ndarray:
        return toy.distances(self.job.data.source.source, points)

    def _evidence(
        self,
        request: MetricRequest,
        samples: Callable[[], Samples | None],
        extract: Callable[[Samples], Tensor],
        **more: Callable[[], Any],
    ) -> Evidence:
        job, features = self.job, self.features(request.protocol)

        def of_samples(make: Callable[[Samples], Any]) -> Callable[[], Any]:
            return lambda: None if (drawn := samples()) is None else make(drawn)

        return Evidence(
            protocol=lambda: request.protocol,
            samples=samples,
            images=of_samples(lambda drawn: drawn.take(slice(None))),
            real_images=lambda: dataset_of(job.data).train.take(slice(request.protocol.samples)),
            to_support=of_samples(lambda d: self.to_support(d.take(slice(None))) if job.data.facts.is_points else None),
            fake=of_samples(extract),
            real=lambda: reference_of(job.scored_against, features).features,
            reference=lambda: reference_of(job.scored_against, features),
            training=lambda: whole_reference_of(job.data, features),
            classifier=lambda: features.classifier,
            equal_counts=lambda: True,
            **more,
        )

    def _measurement(self, request: MetricRequest, evidence: Evidence, known: dict[str, Value]) -> Measurement:
        values = {key: known[key] if key in known else evidence.value(_name(key)) for key in request.metrics}
        known |= {key: value for key, value in values.items() if METRICS[_name(key)].needs <= OF_THE_WEIGHTS}
        fake = evidence.made.get("fake")
        return Measurement(
            protocol=request.protocol,
            truncation=request.truncation,
            samples=request.protocol.samples if evidence.made.get("samples", ()) is not None else 0,
            dimensions=None if fake is None else fake.shape[1],
            values=values,
        )

    def first_samples(self, sampler: SampleSource, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels (N, H, W, C) and the parts (N,) of the job's first samples, in the order of their draw."""
        if isinstance(sampler, GivenSamples):
            return sampler.pixels[:count], sampler.labels[:count]
        z, y = sampler.draw(count, self.job.sample_seed)
        return sampler.render(z, y), y.numpy()

    def draw(self, sampler: SampleSource, count: int) -> Samples:
        """Return the samples that are scored, each labelled with the class or the part that it was asked of."""
        if (sampler, count) not in self._drawn:
            with seeded(self.job.sample_seed, sampler.device):  # a plug-in's generator may draw noise of its own
                pixels, parts = self.first_samples(sampler, count)
            # `Samples` puts them in the order that exported files load in, too.
            self._drawn[sampler, count] = Samples.of(pixels, parts, tuple(map(str, range(len(self.job.part_sizes)))))
        return self._drawn[sampler, count]

    def features_of_draw(self, sampler: SampleSource, protocol: Protocol) -> Tensor:
        """Return the features of the samples that are scored under a protocol."""
        if (sampler, protocol) not in self._extracted:
            self._extracted[sampler, protocol] = self.features(protocol).of(self.draw(sampler, protocol.samples))
        return self._extracted[sampler, protocol]

    def measure(
        self, sampler: SampleSource, train: Samples, requests: Iterable[MetricRequest]
    ) -> Iterator[Measurement]:
        """Yield a measurement for each request. `train` has the labels that the model was trained on."""
        generator = sampler if isinstance(sampler, Sampler) else None

        @cache
        def draw(count: int, truncation: str) -> tuple[Samples | None, float | None]:
            if not truncation:
                return self.draw(sampler, count), None
            assert generator
            with seeded(self.job.sample_seed, sampler.device):
                pixels, kept = truncated(generator, truncation, count, self.job.sample_seed, self.to_support)
            return None if pixels is None else Samples.of(pixels), kept

        def asked_classes(request: MetricRequest) -> np.ndarray | None:
            samples = draw(request.protocol.samples, request.truncation)[0]
            if samples is None or request.truncation or not self.job.model.follows_classes:
                return None
            return samples.labels

        def extract(request: MetricRequest, samples: Samples) -> Tensor:
            if request.truncation:
                return self.features(request.protocol).of(samples)
            return self.features_of_draw(sampler, request.protocol)

        def evidence(request: MetricRequest) -> Evidence:
            return self._evidence(
                request,
                lambda: draw(request.protocol.samples, request.truncation)[0],
                partial(extract, request),
                kept_share=lambda: (
                    draw(request.protocol.samples, request.truncation)[1] if request.truncation else None
                ),
                asked_classes=lambda: asked_classes(request),
                generator=lambda: None if request.truncation else generator,
                train=lambda: train,
            )

        known: dict[str, Value] = {}
        for request in requests:
            yield self._measurement(request, evidence(request), {} if request.truncation else known)

    def _of_real(self, request: MetricRequest, samples: Samples) -> Measurement:
        features = self.features(request.protocol)
        extract = partial(features_from_reference, corpus=self.job.scored_against, features=features)
        evidence = self._evidence(request, lambda: samples, extract, train=lambda: dataset_of(self.job.data).train)
        return self._measurement(request, evidence, {}).model_copy(update={"samples": len(samples)})

    def calibrate(self, request: MetricRequest) -> tuple[dict[str, Measurement], Scale | None]:
        """Measure samples that no model saw, a model that only copies, and the controls. Return them by name."""
        dataset = dataset_of(self.job.data)
        count = request.protocol.samples
        rows = {}
        for name, real in (("held_out", dataset.held_out), ("replay", dataset.train)):
            if real is not None:
                rows[name] = self._of_real(request, Samples.of(real.take(slice(count))))
        held_out = held_out_of(self.job.data)
        if held_out is None:
            return rows, None

        keys = tuple(key for key in request.metrics if _name(key) in OF_THE_CONTROLS)
        for name, pixels in controls(dataset.train, held_out, count, self.device):
            rows[name] = self._of_real(request.replace(metrics=keys), Samples.of(pixels))
        reference = reference_of(self.job.scored_against, self.features(request.protocol))
        assert reference.held_out is not None
        noise = sampling_noise(reference.gaussian, reference.held_out[:count])
        return rows, Scale(variance=float(reference.gaussian.covariance.trace()), sampling_noise=noise)
