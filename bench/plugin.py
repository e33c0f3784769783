"""What a plug-in registers its training parts with. Builders register through `bench.models`."""

import bench.building.plugins  # noqa: F401 (it notes which parts are built in, before any is added)
from bench.evaluation.extractors import register_extractor
from bench.evaluation.registry import register_metric
from bench.training.objectives import register_objective

__all__ = ["register_extractor", "register_metric", "register_objective"]
