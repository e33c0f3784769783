"""What the classifier shows: whether the classes lie apart, and how each model's samples fall among them."""

from collections.abc import Sequence

import numpy as np

from bench.experiment.judges import why_no_verdict
from bench.experiment.rows import RowResults
from bench.spec.classifier import BETWEEN_SHARE

from ..view import BETWEEN, View, point_text
from .entries import MISSING, Column, Entry, Table

SHORT_DEFINITION = "Between is the share of samples that a classifier puts firmly in no class."
DEFINITION = (
    "Between is the share of samples that lie between the classes: a classifier is less sure of their class than it is "
    f"for {1 - BETWEEN_SHARE:.0%} of held-out real ones."
)
THEOREM = "The theorem says that one continuous generator must put samples between disconnected classes."
MOST_CLASSES = 20
MOST_MODELS = 12


def answers(view: View) -> list[str]:
    """Return the sentence on whether the classes are disconnected. A sweep over data has one for each answer."""
    last_with_answer = {}
    for row in view.data_rows:
        classifier = view.plan.classifier(row)
        if classifier:
            last_with_answer[classifier.classes_are_apart] = row, classifier
    if len(view.plan.classifiers) == 1:
        return [classifier.answer() for _, classifier in last_with_answer.values()]
    return [f"At {point_text(row.point)}: {classifier.answer()}" for row, classifier in last_with_answer.values()]


def caution(view: View) -> str:
    """Return the sentence for a figure's caption if `between` says little on the data that figures show."""
    reason = why_no_verdict(BETWEEN, view.plan, view.drawn[0].row)
    return f"Here {reason}." if reason else ""


def accuracy(view: View) -> str:
    """Return a sentence on the classifier's held-out accuracy, or "" if there is none."""
    accuracies = [facts.accuracy for facts in view.plan.classifiers.values() if facts.accuracy is not None]
    if not accuracies:
        return ""
    ends = dict.fromkeys([f"{min(accuracies):.1%}", f"{max(accuracies):.1%}"])
    return f"The classifier was fitted to the training labels, and its held-out accuracy is {' to '.join(ends)}."


def class_means(row: RowResults, name: str) -> np.ndarray | None:
    """Return a metric by class as its mean over the seeds, with NaN where none has a value, or None if it has none."""
    values = row.values(name)  # (seeds, classes)
    if values.ndim < 2:
        return None
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)


def _shown_classes(real_shares: np.ndarray, models: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """Return, in order, the MOST_CLASSES classes in which some model misplaces the largest share of its samples."""
    misplaced = np.zeros(len(real_shares))
    for shares, agreement in models:
        misplaced = np.fmax(misplaced, np.abs(shares - real_shares))
        misplaced = np.fmax(misplaced, real_shares * (1 - agreement))
    return sorted(np.argsort(-misplaced, kind="stable")[:MOST_CLASSES].tolist())


def _entries(shares: np.ndarray, agreement: np.ndarray, shown: Sequence[int]) -> list[Entry]:
    places = 1 if len(shares) <= 50 else 2
    entries = []
    for index in shown:
        text = f"{shares[index]:.{places}%}"
        if not np.isnan(agreement[index]):
            text += f" ({agreement[index]:.0%})"
        elif not np.isnan(agreement).all():
            text += f" ({MISSING})"
        entries.append(Entry(text, float(shares[index])))
    return entries


def _note(view: View, classes: int, models: int, has_agreement: bool) -> str:
    sentences = ["The share of each model's samples that the classifier puts in each class, as a mean over seeds."]
    if has_agreement:
        sentences.append("In brackets: how often a sample that was asked to be of that class is of it.")
    if view.plan.sweep:
        sentences.append(f"At {point_text(view.drawn[0].point)}.")
    if classes > MOST_CLASSES:
        sentences.append(f"Of {classes:,} classes, the {MOST_CLASSES} in which some model errs most are shown.")
    if models > MOST_MODELS:
        sentences.append(f"The first {MOST_MODELS} of {models:,} models are shown.")
    return " ".join(sentences)


def class_table(view: View) -> Table | None:
    """Return the table with a line for each class, or None if no classifier has sorted any samples."""
    rows = [row for row in view.drawn if row.by_seed("class_share")]
    if not rows:
        return None
    facts = view.plan.scored_against(rows[0].row).facts
    real_shares = np.array(facts.counts) / sum(facts.counts)
    not_asked = np.full(len(real_shares), np.nan)
    models = {}
    for row in rows[:MOST_MODELS]:
        shares = class_means(row, "class_share")
        assert shares is not None
        agreement = class_means(row, "class_agreement")
        models[view.name(row)] = shares, not_asked if agreement is None else agreement

    shown = _shown_classes(real_shares, list(models.values()))
    columns: list[Column] = [("real data", _entries(real_shares, not_asked, shown))]
    columns += [(name, _entries(shares, agreement, shown)) for name, (shares, agreement) in models.items()]
    names = [Entry(facts.classes[index]) for index in shown]
    has_agreement = any(agreement is not not_asked for _, agreement in models.values())
    note = _note(view, len(real_shares), len(rows), has_agreement)
    return Table.of("Samples by class", [("class", names)], columns, note)
