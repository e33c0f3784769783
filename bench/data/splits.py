"""Telling the names of splits from those of classes, so that test images never train."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from bench.system.errors import InputError

from .source import some

ROLES = dict.fromkeys(("train", "training"), "train") | dict.fromkeys(("test", "testing", "holdout", "heldout"), "test")
ROLES |= dict.fromkeys(("val", "valid", "validation", "validate", "eval", "evaluation", "dev"), "validation")
# Beside a split's word, these still name a split: trainA, val2017, test_set. Others may not: "freight train".
FILLER = r"[abxy]|\d+|set|data|dataset|split|images?|imgs?|labels?"
JOINED = re.compile(rf"([xy]?)({'|'.join(sorted(ROLES, key=len, reverse=True))})({FILLER})?")


class Split(NamedTuple):
    role: str  # train, test or validation
    rest: str  # of the name

    @property
    def usual(self) -> bool:
        return all(re.fullmatch(FILLER, word) for word in self.rest.split())


def split_of(name: str) -> Split | None:
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("held_", "held"))
    for i, word in enumerate(words):
        if match := JOINED.fullmatch(word):
            rest = [*words[:i], match[1], match[3], *words[i + 1 :]]
            return Split(ROLES[match[2]], " ".join(filter(None, rest)))
    return None


def paired(names: Iterable[str]) -> list[str]:
    """The names that differ from another only in their split, such as seg_train and seg_test."""
    splits = {name: split for name in names if (split := split_of(name))}
    roles = defaultdict(set)
    for split in splits.values():
        roles[split.rest].add(split.role)
    return sorted(name for name, split in splits.items() if len(roles[split.rest]) > 1)


def check_column(where: object, values: Iterable[object]) -> None:
    if splits := paired(set(map(str, values))):
        raise InputError(
            f"the split column of {where} mixes splits ({some(splits)}); "
            "store them apart, and give them as data.path and data.test_path"
        )
