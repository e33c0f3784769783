"""A plan's extractors: the defaults for each kind of data, what is refused, and the classifiers that it needs."""

from collections.abc import Collection, Sequence

from bench.building import plugins
from bench.evaluation import classifiers
from bench.evaluation.extractors import EXTRACTORS, extractor_named
from bench.evaluation.loaded import dataset_of, held_out_of
from bench.evaluation.metrics import METRICS
from bench.spec import Corpus, Eval, Metric, Plan
from bench.spec.classifier import CLASSIFIER
from bench.spec.dinov2 import Limits
from bench.store import MatrixFolder
from bench.system.errors import InputError

AUTO = ("auto",)
PRETRAINED = "resnet18_64px"  # of the cheap extractors, it follows DINOv2 best on photographs
DIGITS = ("digits", "mnist")


def _defaults(corpora: Sequence[Corpus]) -> tuple[str, ...]:
    if any(len(corpus.facts.classes) == 1 for corpus in corpora):
        return (PRETRAINED,)
    if all(corpus.facts.is_points or corpus.source.source in DIGITS for corpus in corpora):
        return (CLASSIFIER,)
    return PRETRAINED, CLASSIFIER


def check_names(evaluation: Eval) -> None:
    """Refuse an extractor that does not exist. Plug-ins must be loaded."""
    if evaluation.extractor != AUTO:
        for name in evaluation.extractor:
            extractor_named(name)


def for_data(evaluation: Eval, corpora: Sequence[Corpus]) -> Eval:
    """Return the evaluation with extractors in place of `auto`, and refuse any that cannot take this data."""
    if evaluation.extractor == AUTO:
        evaluation = evaluation.replace(extractor=_defaults(corpora))
    check_names(evaluation)
    for corpus in corpora:
        for name in evaluation.extractor:
            if name == CLASSIFIER:
                classifiers.check_labels(corpus.facts.name, len(corpus.facts.classes))
            elif corpus.facts.is_points and name != "pixels" and not plugins.code("extractor", name):
                raise InputError(f"{name} takes images; 2-D points need eval.extractor={CLASSIFIER} or pixels")
    if evaluation.curve_extractor not in (None, *evaluation.extractor):
        raise InputError(
            f"eval.curve_extractor={evaluation.curve_extractor} must be one of eval.extractor, "
            f"which has {', '.join(evaluation.extractor)}"
        )
    return evaluation


def limits_of(names: Collection[str]) -> dict[str, Limits]:
    """Return the limits of each of these extractors that has some."""
    return {name: extractor.limits for name, extractor in EXTRACTORS.items() if name in names and extractor.limits}


def metrics_under(evaluation: Eval) -> tuple[Metric, ...]:
    """Return the registered metrics, but for those that need an extractor that the evaluation lacks."""
    metrics = [registered.metric for registered in METRICS.values()]
    return tuple(metric for metric in metrics if any(map(metric.is_taken_under, evaluation.extractor)))


def with_classifiers(plan: Plan, folder: MatrixFolder) -> Plan:
    """Return the plan with a classifier for each set that it scores against, if that is among its extractors."""
    if CLASSIFIER not in plan.eval.extractor:
        return plan
    facts = {}
    for corpus in dict.fromkeys(plan.scored_against(row) for row in plan.rows):
        dataset = dataset_of(corpus)
        fitted = classifiers.for_folder(folder, dataset.train, plan.eval.classifier_seed)
        facts[corpus.facts.fingerprint] = classifiers.facts_of(fitted, dataset.train, held_out_of(corpus))
    return plan.replace(classifiers=facts)
