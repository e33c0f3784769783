"""Getting a data set's classifier: from a results folder, from the cache, or else by fitting it."""

from pathlib import Path

import numpy as np
import torch

from bench.data import Samples
from bench.spec import ClassifierFacts, digest
from bench.spec.classifier import CLASSIFIER, CLEAR_MARGIN
from bench.store import Damaged, MatrixFolder, tensors
from bench.system.console import log
from bench.system.devices import arithmetic, device_name
from bench.system.errors import InputError
from bench.system.files import cache_folder, set_aside, writing
from bench.system.gpu_sharing import get_launcher_device

from . import classifier
from .classifier import Classifier
from .features import Features

MOST_HELD_OUT = 10_000  # that its accuracy is measured on


def check_labels(name: str, classes: int) -> None:
    if classes < 2:
        raise InputError(
            f"the {CLASSIFIER} extractor is fitted to labels, and {name} has none, or only one class; "
            "choose another, such as resnet18_64px"
        )


def _inputs_hash(train: Samples, seed: int) -> str:
    return digest(train.fingerprint, len(train.classes), seed, classifier.VERSION)


def _read(path: Path, train: Samples) -> Classifier | None:
    """Return the classifier in a file, or None if the file is missing or damaged."""
    try:
        with tensors.loaded(path) as fields:
            return Classifier.of(fields["state"], train.shape, len(train.classes))
    except (FileNotFoundError, Damaged):
        return None


def cached(train: Samples, seed: int = 0) -> Classifier:
    """Return the classifier that this machine fits to a training set. It is fitted once."""
    device = get_launcher_device()
    name = digest(_inputs_hash(train, seed), torch.__version__, device_name(device))
    path = cache_folder("classifiers") / f"{name}.pt"
    fitted = _read(path, train)
    if fitted is not None:
        return fitted
    with writing(path) as writable:
        fitted = _read(path, train)  # another process may have been fitting it
        if fitted is None:
            if len(train) > 5000:
                log("Fitting the classifier to the labels, once.")
            fitted = classifier.fit(train, seed, device)
            if writable:
                tensors.save(path, fitted.state_dict())
    return fitted


def stored(folder: MatrixFolder, train: Samples, weights: str) -> Classifier:
    """Return the classifier whose weights have this hash."""
    for path in folder.classifier_files("*", weights):
        found = _read(path, train)
        if found is not None and found.weights_hash() == weights:
            return found
    raise InputError(f"its classifier in {folder.path} is missing or damaged; running its matrix again fits one")


def for_folder(folder: MatrixFolder, train: Samples, seed: int) -> Classifier:
    """Return a folder's classifier of a training set, and store one there if it has none.

    Another kind of processor rounds otherwise, so folders that were merged may have several. Then the one that the
    earliest plan used serves from now on.
    """
    inputs = _inputs_hash(train, seed)
    used = [facts.weights for each in folder.plans for facts in each.plan.classifiers.values()]
    for weights in dict.fromkeys([*used, "*"]):
        for path in folder.classifier_files(inputs, weights):
            found = _read(path, train)
            if found is not None and path == folder.classifier_path(inputs, found.weights_hash()):
                return found
            log(f"{path} is damaged; it is kept as {set_aside(path).name}")
    fitted = cached(train, seed)
    tensors.save(folder.classifier_path(inputs, fitted.weights_hash()), fitted.state_dict())
    return fitted


def _labels_in(held_out: Samples, classes: tuple[str, ...]) -> torch.Tensor | None:
    """Return the held-out samples' labels as indices into the training set's classes, if they have such labels."""
    if not set(held_out.classes) <= set(classes):
        return None
    places = {name: place for place, name in enumerate(classes)}
    return torch.from_numpy(np.array([places[name] for name in held_out.classes])[held_out.labels])


def facts_of(fitted: Classifier, train: Samples, held_out: Samples | None) -> ClassifierFacts:
    """Return how well a classifier tells the classes of the held-out samples apart."""
    weights = fitted.weights_hash()
    if held_out is None:
        return ClassifierFacts(weights=weights, held_out=0, accuracy=None, doubtful=None)
    held_out = held_out.subset(slice(MOST_HELD_OUT))
    with arithmetic(tf32=False, threads=1):
        features = Features(CLASSIFIER, get_launcher_device(), fitted).of_real(held_out).cpu()
    fitted.cpu()
    is_doubtful = fitted.margins(features) < CLEAR_MARGIN

    accuracy = None
    labels = _labels_in(held_out, train.classes)
    if labels is not None:
        is_right = fitted.classes(features) == labels
        is_doubtful |= ~is_right
        accuracy = float(is_right.double().mean())
    doubtful = float(is_doubtful.double().mean())
    return ClassifierFacts(weights=weights, held_out=len(held_out), accuracy=accuracy, doubtful=doubtful)
