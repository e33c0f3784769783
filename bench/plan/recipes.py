"""A recipe's clipping and γ go with its objective, and do not pass to another that the user names in its place."""

from collections.abc import Collection

from bench.spec import Train

from . import shipped
from .documents import Tree


def fitted_to_objective(train: Train, recipe: Tree, written: Collection[str]) -> Train:
    """Return `train` with the clipping and γ that suit its objective, but for those among the `written` keys."""
    clip, gamma = recipe["clip"], recipe["gamma"]
    if train.objective != recipe["objective"]:
        clip = None
        # An objective with a penalty has a recipe of its own name. One without ignores γ.
        if train.objective in shipped.names("train"):
            gamma = shipped.choice("train", train.objective)["gamma"] or gamma
    if "train.clip" not in written:
        train = train.replace(clip=clip)
    if "train.gamma" not in written:
        train = train.replace(gamma=float(gamma))
    return train
