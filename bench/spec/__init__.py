"""Frozen, validated descriptions of what to run, and their hashes. Defaults live in configs/."""

from .base import Option, Spec, derive_seed, digest
from .cell import Cell, ModelFacts, Signature
from .classifier import ClassifierFacts
from .data import MIN_SAMPLES, Data, DataFacts
from .declaration import Declaration, Side
from .job import Corpus, Job, MetricRequest, Protocol, Task
from .matrix import Eval, Matrix, Recovery, Slurm
from .metric import Metric, Value
from .plan import Candidate, Plan, Row
from .recipe import Model, Recipe, Train

__all__ = [
    "MIN_SAMPLES",
    "Candidate",
    "Cell",
    "ClassifierFacts",
    "Corpus",
    "Data",
    "DataFacts",
    "Declaration",
    "Eval",
    "Job",
    "Matrix",
    "Metric",
    "MetricRequest",
    "Model",
    "ModelFacts",
    "Option",
    "Plan",
    "Protocol",
    "Recipe",
    "Recovery",
    "Row",
    "Side",
    "Signature",
    "Slurm",
    "Spec",
    "Task",
    "Train",
    "Value",
    "derive_seed",
    "digest",
]
