"""A cell's folder as the REAL of `bench score`: the images and the extractors that its run measured with."""

from collections.abc import Sequence
from pathlib import Path

from bench import data, store
from bench.building import plugins
from bench.data import Samples
from bench.evaluation import classifiers
from bench.evaluation.features import Features
from bench.evaluation.loaded import features_of, reloaded, training_within
from bench.spec import Protocol
from bench.spec.classifier import CLASSIFIER
from bench.store import MatrixFolder
from bench.system.devices import default_device
from bench.system.errors import InputError

from .score_inputs import ScoreInput


class Run:
    """What a cell's own scores were taken with."""

    def __init__(self, cell: Path) -> None:
        self.job = store.open_cell(cell).job
        self.folder = MatrixFolder(cell.absolute().parent)
        self.dataset = reloaded(self.job.scored_against)  # in a sweep over sizes, that is the largest set
        self.extractor = self._leading_extractor(cell)

    def _leading_extractor(self, cell: Path) -> str:
        """Return the extractor whose numbers its report leads with: the main one, unless that failed its controls."""
        protocols = [request.protocol for request in self.job.final if not request.truncation]
        for stored in reversed(MatrixFolder(self.folder.path, only=cell).read().plans):
            if any(stored.plan.protocols(row) == protocols for row in stored.plan.rows_by_data()):
                return stored.plan.leading_extractor
        return self.job.protocol.extractor

    def real_images(self, features: Features, metrics: Sequence[str]) -> Samples:
        """Return the images that the run takes for these metrics. Copies are sought among all that it trained on."""
        scored_against = training_within(features.extractor.limits, self.dataset.train)
        if "memorisation" not in metrics:
            return scored_against
        trained_on = reloaded(self.job.data).train if self.job.reference else self.dataset.train
        if set(metrics) != {"memorisation"} and trained_on.content != scored_against.content:
            other_set = "its sweep's largest set" if self.job.reference else f"{len(scored_against):,} training images"
            raise InputError(f"this cell's distances are to {other_set}, so ask for memorisation on its own")
        return trained_on

    def labelled_held_out(self) -> Samples | None:
        if self.dataset.held_out is None:
            return None
        return data.labelled_held_out(self.job.scored_against.source, self.dataset.held_out)

    def _protocol(self, extractor: str) -> Protocol | None:
        return next((each.protocol for each in self.job.final if each.protocol.extractor == extractor), None)

    def features(self, extractor: str, trust_plugins: bool) -> Features:
        """Return an extractor as the run had it, or as a run would have it if this one did not."""
        protocol = self._protocol(extractor)
        train = self.dataset.train
        if extractor == CLASSIFIER:
            if protocol and protocol.code:
                return Features(CLASSIFIER, default_device(), classifiers.stored(self.folder, train, protocol.code))
            classifiers.check_labels(self.dataset.facts.name, len(train.classes))
            return Features(CLASSIFIER, default_device(), classifiers.cached(train))
        if protocol is None:
            if self.dataset.facts.is_points and extractor != "pixels":
                raise InputError(
                    f"this cell's data are 2-D points, so they need {CLASSIFIER} or pixels, not {extractor}"
                )
            return Features(extractor, default_device())
        if protocol.code is None:
            return features_of(protocol, self.job, self.folder, default_device())
        with plugins.loaded(self.job.plugins, trust_plugins):
            return Features(extractor, default_device())


def take_as_points(inputs: Sequence[ScoreInput]) -> None:
    """Make samples of tables of two columns. That puts them in the run's order."""
    for score_input in inputs:
        if score_input.source is not None:
            raise InputError(f"this cell's data are 2-D points, but {score_input.role} holds images")
        if score_input.features is not None and score_input.width == 2:
            score_input.images = Samples.of(score_input.features.float().cpu().numpy().reshape(-1, 1, 1, 2))
