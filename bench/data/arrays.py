"""Images in NumPy arrays, in one file or in many."""

import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.system.errors import InputError

from .images import Picture
from .source import UNLABELLED, IntegerLabel, Labels, Listing, Source, check_count, label_column, setting, some
from .splits import paired, split_of
from .trees import Folder

SUFFIX = re.compile(r"\.np[yz]$", re.IGNORECASE)
MAX_BYTES = 32 << 30  # an .npz cannot be mapped, so it must fit in memory
CHANNELS = (1, 3, 4)
SHAPES = "(N, H, W), (N, H, W, C) or (N, C, H, W), with C of 1, 3 or 4"

Shapes = dict[str, tuple[int, ...]]


def read_numpy(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an `.npz` file, or the one array of an `.npy` file. Never unpickles."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return {"array": loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_BYTES >> 30} GiB; use Parquet or folders")
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition(". ")[0]
        if re.search("Python objects|Object arrays", cause):
            cause = "it holds pickled Python objects, such as a dict, and loading those can run code"
        raise InputError(
            f"{path} is not a NumPy file of plain numbers and strings ({cause}); "
            "save each array by name, as in np.savez(file, images=images) or np.savez(file, mu=mu, sigma=sigma)"
        ) from None


def array_shapes(path: Path) -> Shapes:
    """Without reading the arrays. A damaged file is left for `read_numpy` to name."""
    shapes = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as file:
                    is_first_version = np.lib.format.read_magic(file) == (1, 0)
                    read = (
                        np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                    )
                    shapes[name.removesuffix(".npy")] = read(file)[0]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        return {name: np.shape(array) for name, array in read_numpy(path).items()}
    return shapes


def image_array(array: np.ndarray, where: str) -> np.ndarray:
    """(N, H, W), (N, H, W, C) or (N, C, H, W) -> (N, H, W, C)."""
    shape = array.shape
    if array.ndim == 3 and shape[2] in CHANNELS:
        raise InputError(f"{where} has shape {shape}, which is one image; stack several as (N, H, W, C)")
    if array.ndim == 3 and shape[0] == shape[1] < shape[2] / 2:
        raise InputError(f"{where} has shape {shape}, as if the images were counted last; store them as {SHAPES}")
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and shape[3] not in CHANNELS:
        array = array.transpose(0, 2, 3, 1)
    is_a_line = array.ndim == 4 and min(array.shape[1:3]) == 1 < max(array.shape[1:3])  # as pooled features are
    if array.ndim != 4 or array.shape[3] not in CHANNELS or not array.size or is_a_line:
        raise InputError(f"{where} has shape {shape}; images must be {SHAPES}, and features (N, D)")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {array.dtype}, not pixel values")
    check_count(where, len(array))
    return array


def check_not_pixels(table: np.ndarray, where: str) -> None:
    """Refuse features (N, D) that seem to be flattened images. Their order of channels could only be guessed."""
    if table.dtype.kind not in "biuf" or not table.size or not (low := table.min()) < (high := table.max()):
        return
    width, first = table.shape[1], table[:64].astype(float)
    side = max((math.isqrt(width // n) for n in (1, 3) if n * math.isqrt(width // n) ** 2 == width), default=0)
    levels = (first + 1) * 127.5 if low < 0 else first * 255 if high <= 1 else first
    has_8_bits = side >= 8 and np.abs(levels - levels.round()).max() < 1e-3 and low >= -1 and high < 1 << 16
    fills_a_range = side >= 24 and low >= -1 and (0.9 < high <= 1 or 230 < high <= 255)
    if table.dtype == np.uint8 or has_8_bits or fills_a_range:
        raise InputError(
            f"{where} has shape {table.shape} and values from {float(low):g} to {float(high):g}, like images as flat "
            f"rows; reshape it to {SHAPES} (CIFAR's rows are (N, 3, 32, 32)), or give --extractor none for features"
        )


def array_listing(images: np.ndarray, labels: Sequence[str], where: str) -> Listing:
    pixels = image_array(images, where)
    return Listing((Picture(f"image {i} of {where}", image) for i, image in enumerate(pixels)), labels)


def _texts(array: np.ndarray) -> list[str]:
    return [x.decode(errors="backslashreplace") if isinstance(x, bytes) else str(x) for x in array.ravel().tolist()]


def class_names(labels: np.ndarray, names: Sequence[str] | None, where: object) -> list[str]:
    """Each label as text: itself, or the name that it indexes."""
    if labels.dtype.kind in "US":
        return _texts(labels)
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise InputError(f"the labels of {where} must be whole numbers or strings")
    indices = labels.astype(np.int64).tolist()
    if names is None:
        return list(map(IntegerLabel, indices))
    if outside := {index for index in indices if index >= len(names)}:
        raise InputError(f"{where} has label {min(outside)}, which names none of its {len(names)} classes")
    texts = [str(index) if index < 0 else names[index] for index in indices]
    if len(set(texts)) < len(set(indices)):
        raise InputError(f"two classes of {where} have the same name")
    return texts


def _named_as_labels(keys: Collection[str]) -> str | None:
    return label_column(keys) or next((key for key in keys if key.lower() in ("y", "arr_1")), None)


def _labels(path: Path, arrays: dict[str, np.ndarray], count: int, contents: str, by: str | None) -> np.ndarray | None:
    """(N,) from the array that `by` names, or that is named like labels, or is the only one that could be them."""
    shapes = ((count,), (count, 1))
    named = by or _named_as_labels(arrays)
    likely = [key for key, array in arrays.items() if array.shape in shapes and len(np.unique(array)) < count]
    if (by and by not in arrays) or (named is None and len(likely) > 1):
        raise InputError(
            f"cannot tell which array of {path} is the labels ({contents}); "
            "give its name, or none, as data.labels or --labels"
        )
    if named is None and not likely:
        return None
    labels = arrays[named or likely[0]]
    if labels.shape in shapes:
        return labels.ravel()
    if labels.ndim == 2 and len(labels) == count and (np.count_nonzero(labels, axis=1) == 1).all():  # one-hot
        return labels.argmax(1)
    raise InputError(f"{path} needs one label for each image, but holds {contents}")


def _images_key(path: Path, shapes: Shapes) -> str:
    candidates = ["images"] if "images" in shapes else [key for key, shape in shapes.items() if len(shape) >= 3]
    contents = ", ".join(f"{key} {shape}" for key, shape in shapes.items())
    if not candidates:
        raise InputError(f"{path} holds {contents or 'nothing'}, but images must be {SHAPES}")
    if len(candidates) > 1:
        raise InputError(
            f"cannot tell which array of {path} is the images ({contents}); "
            f"name it 'images', or choose it with a path such as {path / candidates[0]}"
        )
    return candidates[0]


def _listing(path: Path, keys: dict[str, str], wanted: Labels | None, notes: list[str]) -> Listing:
    """`keys` maps the names of one split's arrays, without the split, to their names in the file."""
    stored = read_numpy(path)
    contents = ", ".join(f"{key} {array.shape}" for key, array in stored.items())
    arrays = {name: stored[key] for name, key in keys.items()} or stored
    images_key = _images_key(path, {key: array.shape for key, array in arrays.items()})
    images = image_array(arrays[images_key], str(path))
    rest = {key: array for key, array in arrays.items() if key not in (images_key, "mu", "sigma")}
    classes = _texts(stored["classes"]) if "classes" in stored else None
    if classes and len(classes) == len(images) and not _named_as_labels(rest):  # one for each image, so the labels
        classes = None
    else:
        rest.pop("classes", None)
    labels = None
    if wanted and wanted.file:
        labels = _labels(wanted.file, given := read_numpy(wanted.file), len(images), some(list(given)), wanted.by)
        if labels is None:
            raise InputError(f"{wanted.file} needs one label for each of the {len(images):,} images of {path}")
    elif wanted and wanted.by not in ("none", "folders"):
        labels = _labels(path, rest, len(images), contents, wanted.by)
        if labels is None and rest:
            notes = [*notes, f"found no labels among {contents}; name their array with data.labels or --labels"]
    names = [UNLABELLED] * len(images) if labels is None else class_names(labels, classes, path)
    return replace(array_listing(images, names, str(path)), notes=notes)


def npz(path: Path, array: str | None, labels: Labels | None) -> Source:
    """Return the source of one file. `array` names its images, if the user has."""
    keys, labelled = array_shapes(path), labels is not None
    if array:
        if array not in keys:
            raise InputError(f"{path} has no array {array}, only {some(list(keys), 12)}")
        chosen = {key: key for key in keys if len(keys[key]) < 3} | {"images": array}
        return Source(str(path / array), [str(path)], lambda: _listing(path, chosen, labels, []), labelled)
    splits: dict[str, dict[str, str]] = {"train": {}, "test": {}, "validation": {}}
    for key in keys:
        if split := split_of(key):
            splits[split.role][split.rest or "images"] = key
    # Arrays named for no split may hold the images themselves, beside the indices of each split.
    whole = "images" in keys or not any(len(keys[key]) >= 3 for key in splits["train"].values())
    held_out = splits["test"] or splits["validation"]
    if whole:
        return Source(str(path), [str(path)], lambda: _listing(path, {}, labels, []), labelled)
    if labels == Labels() and (loose := _named_as_labels(keys)) and not _named_as_labels(splits["train"]):
        raise InputError(
            f"{path} does not say which of {some([key for key in keys if key != loose])} its array {loose} labels; "
            "name it 'images', or name the labels after their split"
        )
    notes = []
    if splits["test"] and splits["validation"]:
        notes.append(f"left out {some(list(splits['validation'].values()))}, since the test split is held out")
    test = Source(f"{path} (held out)", [str(path)], lambda: _listing(path, held_out, labels, []), labelled)
    train = partial(_listing, path, splits["train"], labels, notes)
    return Source(str(path), [str(path)], train, labelled, test if held_out else None)


def _image_count(shapes: Shapes) -> int:
    counts = [
        1 if len(shape) == 3 and shape[2] in CHANNELS else shape[0] for shape in shapes.values() if len(shape) > 2
    ]
    return max(counts, default=0)


def check_beside(tree: Folder, names: list[str], image_files: int) -> None:
    """Refuse a few image files, such as previews, beside arrays that hold more images than they are."""
    count = 0
    for name in names[: 0 if tree.file else 100]:
        with suppress(InputError):
            count += _image_count(
                {key: shape for key, shape in array_shapes(tree.root / name).items() if len(shape) > 3}
            )
    if count > image_files:
        raise InputError(
            f"{tree.root} holds {image_files:,} image files, and more images in {some(names)}; choose the files "
            f"with a path such as '{tree.root}/**/*{Path(names[0]).suffix}', or '{tree.root}/*' for the image files"
        )


def _shard(path: Path, labels: Labels | None) -> Listing:
    shapes = list(array_shapes(path).values())
    if len(shapes) == 1 and len(shapes[0]) == 3 and {shapes[0][0], shapes[0][2]} & set(CHANNELS):  # one image a file
        (image,) = read_numpy(path).values()
        if image.shape[2] in CHANNELS or path.suffix.lower() == ".npy":
            return array_listing(image[None], [UNLABELLED], str(path))
    return _listing(path, {}, labels, [])


def shard_listing(tree: Folder, names: list[str], labels: Labels | None) -> tuple[Listing, dict[str, int]]:
    """Return the images of several files as one set, and how many each file holds."""
    shapes = {name: array_shapes(tree.root / name) for name in names}
    shards = [name for name in names if _image_count(shapes[name])] or names[:1]  # which is then refused by name
    others = sorted(set(tree.chosen) - set(shards))
    if not tree.pattern and (splits := paired(name.rpartition(".")[0] for name in shards)):
        raise InputError(f"{tree.root} holds splits ({some(splits)}); give each its own path, or a pattern for it")
    if labels and labels.file and len(shards) > 1:
        raise InputError(f"{labels.file} cannot label the {len(shards):,} files of {tree.root}; put labels in each")
    classes = {name: _shard(tree.root / name, labels).labels for name in shards}
    every = [label for name in shards for label in classes[name]]
    check_count(tree.root, len(every))
    bare = [name for name in shards if set(classes[name]) == {UNLABELLED}]
    if 0 < len(bare) < len(shards):
        raise InputError(
            f"{some(bare)} in {tree.root} has no labels, but others have; give {setting('labels', 'none')}"
        )
    for name in set(names) - set(shards):
        if bare and labels == Labels() and (len(every),) in shapes[name].values():
            raise InputError(
                f"{name} could label the images of {tree.root}; "
                f"give {setting('label_file', tree.root / name)}, or {setting('labels', 'none')}"
            )

    def pictures() -> Iterator[Picture]:
        for name in shards:  # read again, so that memory holds one at a time
            yield from _shard(tree.root / name, None).pictures

    notes = [f"left out files that are not images: {some(others)}"] if others else []
    return Listing(pictures(), every, notes), {name: len(classes[name]) for name in shards}
