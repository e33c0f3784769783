"""Samples as files that the readers here give back unchanged."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from bench.store import slug
from bench.system.console import progress_bars

from .samples import Samples
from .trees import is_visible


def class_folders(classes: Sequence[str]) -> list[str]:
    """Return a folder's name for each class.

    A class name may hold a slash, start with a dot, or differ from another only in case. Then numbers keep the folders
    apart, visible and in order.
    """
    are_plain = all(name and name == Path(name).name and is_visible(name) for name in classes)
    if are_plain and len({name.casefold() for name in classes}) == len(classes):
        return list(classes)
    return [f"{k}-{slug(name)}" for k, name in enumerate(classes)]


def write_pngs(samples: Samples, folder: Path) -> None:
    """Write a PNG for each image into a new folder, with a subfolder for each class if there are several."""
    subfolders = class_folders(samples.classes) if len(samples.classes) > 1 else [""]
    for label in np.unique(samples.labels):
        (folder / subfolders[label]).mkdir(parents=True)
    with progress_bars() as bars:
        for index in bars.track(range(len(samples)), description=f"Writing {folder.name}"):
            (pixels,) = samples.take(slice(index, index + 1))
            Image.fromarray(pixels.squeeze()).save(folder / subfolders[samples.labels[index]] / f"{index:06}.png")


def as_arrays(train: Samples, held_out: Samples | None) -> dict[str, np.ndarray]:
    """Return the arrays of an `.npz` with both sets. Labels are indices into `classes`."""
    has_classes = len(train.classes) > 1
    stored: dict[str, np.ndarray] = {"classes": np.array(train.classes)} if has_classes else {}
    for split, samples in (("train", train), ("held_out", held_out)):
        if samples is None:
            continue
        pixels = samples.take(slice(None))
        if samples.shape[1:] == (1, 1):
            stored[f"{split}_points"] = pixels.reshape(-1, 2)
        else:
            stored[f"{split}_images"] = pixels
        if has_classes and set(samples.classes) <= set(train.classes):
            indices = np.array([train.classes.index(name) for name in samples.classes])
            stored[f"{split}_labels"] = indices[samples.labels]
    return stored
