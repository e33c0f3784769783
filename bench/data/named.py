"""Well-known data sets: from the Hugging Face hub, or from a copy in their original format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.system import downloads
from bench.system.errors import InputError

from .arrays import array_listing, class_names
from .idx import open_split
from .source import Listing, Source

NUMERALS = tuple("0123456789")
THINGS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
CLOTHES = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")


@dataclass(frozen=True)
class Named:
    title: str
    repository: str
    revision: str  # pinned, so that a change on the hub cannot move anyone's numbers
    subset: str
    images: int  # these three let a dry run plan without downloading
    classes: int
    channels: int
    torchvision: str  # its class there
    local: Callable[["Named", Path, bool], Source]
    names: tuple[str, ...] | None = None

    def source(self, path: Path | None, train: bool) -> Source:
        if path is not None:
            return self.local(self, path, train)
        from .parquet import parquet

        file = f"{self.subset}/{'train' if train else 'test'}-00000-of-00001.parquet"
        remedy = "set data.path to a folder with torchvision's copy"
        return parquet(downloads.from_hub(self.repository, file, "dataset", self.revision, remedy), True, self.names)


def _cifar(named: Named, path: Path, train: bool) -> Source:
    from torchvision import datasets

    reader = getattr(datasets, named.torchvision)
    root = path.parent if path.name == reader.base_folder else path
    if not (root / reader.base_folder).is_dir():
        raise InputError(f"there is no {reader.base_folder} in {path}; for folders of images use data=folder")

    def read() -> Listing:
        try:
            copy = reader(root, train=train)  # checks each file's MD5 before unpickling it
        except RuntimeError:
            raise InputError(f"{root / reader.base_folder} is incomplete or damaged; unpack it again") from None
        return array_listing(copy.data, class_names(np.array(copy.targets), copy.classes, path), str(path))

    return Source(f"{path} {train}", sorted(map(str, (root / reader.base_folder).iterdir())), read, True)


def _idx(named: Named, path: Path, train: bool) -> Source:
    name = f"{'train' if train else 't10k'}-images-idx3-ubyte"
    for directory in (path, path / "raw", path / named.torchvision / "raw"):
        for file in filter(Path.is_file, (directory / name, directory / f"{name}.gz")):
            return open_split(file, True, named.names)
    raise InputError(f"there is no {name} or {name}.gz in {path}")


def digits() -> Source:
    def read() -> Listing:
        from sklearn.datasets import load_digits

        data = load_digits()
        return array_listing(data.images / 16, class_names(data.target, NUMERALS, "digits"), "digits")

    return Source("digits", [], read, True)


NAMED = {
    "cifar10": Named(
        title="CIFAR-10",
        repository="uoft-cs/cifar10",
        revision="0b2714987fa478483af9968de7c934580d0bb9a2",
        subset="plain_text",
        images=50_000,
        classes=10,
        channels=3,
        torchvision="CIFAR10",
        local=_cifar,
        names=THINGS,
    ),
    "cifar100": Named(
        title="CIFAR-100",
        repository="uoft-cs/cifar100",
        revision="aadb3af77e9048adbea6b47c21a81e47dd092ae5",
        subset="cifar100",
        images=50_000,
        classes=100,
        channels=3,
        torchvision="CIFAR100",
        local=_cifar,
    ),
    "mnist": Named(
        title="MNIST",
        repository="ylecun/mnist",
        revision="77f3279092a1c1579b2250db8eafed0ad422088c",
        subset="mnist",
        images=60_000,
        classes=10,
        channels=1,
        torchvision="MNIST",
        local=_idx,
        names=NUMERALS,
    ),
    "fashion_mnist": Named(
        title="Fashion-MNIST",
        repository="zalando-datasets/fashion_mnist",
        revision="531be5e2ccc9dba0c201ad3ae567a4f3d16ecdd2",
        subset="fashion_mnist",
        images=60_000,
        classes=10,
        channels=1,
        torchvision="FashionMNIST",
        local=_idx,
        names=CLOTHES,
    ),
}
