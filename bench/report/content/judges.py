"""What a reader must know of the extractors that judge: which passed their controls, and what follows from that."""

from collections.abc import Sequence

from bench.experiment.verdicts import Finding

from ..view import View
from .entries import listed

NONE_PASSED = "no extractor passed its controls"


def _failed(extractors: Sequence[str]) -> str:
    pronoun = "its" if len(extractors) == 1 else "their"
    return f"{listed(extractors)} failed {pronoun} controls"


def status(view: View) -> str:
    """Return a sentence on the judges, or "" if every extractor passed its controls."""
    judges = view.experiment.judges
    if judges is None:
        if any(view.plan.data[row.data].facts.held_out is None for row in view.data_rows):
            return "The judges were not checked against controls, since no samples are held out."
        return "The judges were not checked against controls; bench eval checks them, given the weights."
    if not judges:
        return "No extractor passed its controls, so a lower distance need not mean better samples."
    if not view.failed:
        return ""
    verb = "judges" if len(judges) == 1 else "judge"
    noun = "extractor" if len(view.failed) == 1 else "extractors"
    return f"The {noun} {_failed(view.failed)}, so only {listed(judges)} {verb}."


def statuses(views: Sequence[View]) -> str:
    """Return each sentence on these experiments' judges once, with the experiments of which it is true."""
    titles_by_status: dict[str, list[str]] = {}
    for view in views:
        titles_by_status.setdefault(status(view), []).append(view.title)
    if len(titles_by_status) == 1:
        return status(views[0])
    sentences = [f"In {listed(titles)}: {sentence}" for sentence, titles in titles_by_status.items() if sentence]
    return " ".join(sentences)


def remarks(view: View, finding: Finding) -> list[str]:
    """Return what must be said of a verdict's judges, wherever that verdict goes."""
    if not finding.metric.on_features:
        return []
    if view.experiment.judges == ():
        return [NONE_PASSED]
    declaration = finding.declaration
    if declaration.voters and view.first_declaration(finding) is not declaration:
        return [f"judged again by {listed(declaration.voters)} alone"]
    if view.failed and not declaration.voters and not finding.metric.extractor:
        return [f"{_failed(view.failed)}, but had a vote"]
    return []


def _tuned_by(view: View, extractor: str) -> str:
    """Return a sentence on tuning by this extractor, or "" if it is the main one and has not failed."""
    experiment = view.experiment
    main = experiment.extractors[0]
    if experiment.judges is not None and extractor in experiment.extractors and extractor not in experiment.judges:
        return f"Tuning chose its winners by {extractor}, which failed its controls."
    if extractor == main:
        return ""
    if main in view.failed:
        return f"Tuning chose its winners by {extractor}, and not by {main}, which failed its controls."
    return f"Tuning chose its winners by {extractor}, and not by {main}."


def tuning_notes(view: View) -> list[str]:
    """Return a sentence if tuning went by another extractor than the main one, or by one that failed its controls."""
    tunings = [tuning for tuning in view.experiment.tunings if tuning.metric.on_features]
    extractors = dict.fromkeys(tuning.extractor for tuning in tunings if not tuning.metric.extractor)
    sentences = [_tuned_by(view, extractor) for extractor in extractors]
    return [sentence for sentence in sentences if sentence]
