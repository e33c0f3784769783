"""The config groups in configs/, as Hydra's Compose API puts them together."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import cache
from importlib import resources
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.version import VersionBase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bench.system.errors import InputError, unknown

from .documents import Tree

MODULE = "bench.configs"
GROUP = re.compile(r"^(override )?/?(data|train|variant)$")  # base.yaml has already selected an option for each


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Initialise Hydra on configs/. The caller may be a Hydra app too, so its global state is set aside meanwhile."""
    store = ConfigStore.instance()
    callers_hydra, callers_version = GlobalHydra.instance(), VersionBase.instance()
    callers_job, callers_configs = JobRuntime().get("name"), store.repo
    GlobalHydra.set_instance(copy(callers_hydra))
    GlobalHydra.instance().clear()
    VersionBase.set_instance(copy(callers_version))
    # Hydra would take a caller's stored config for the schema of a file with the same name.
    ours = {entry.name for entry in resources.files(MODULE).iterdir()}
    store.repo = {name: config for name, config in callers_configs.items() if name not in ours}
    try:
        with initialize_config_module(MODULE, version_base="1.3"):
            yield
    finally:
        GlobalHydra.set_instance(callers_hydra)
        VersionBase.set_instance(callers_version)
        JobRuntime().set("name", callers_job)
        store.repo = callers_configs


@cache
def _composed(config_name: str, *overrides: str) -> Tree:
    with _own_hydra():
        return cast(Tree, OmegaConf.to_container(compose(config_name, list(overrides))))


def names(group: str) -> list[str]:
    """Return the options of a config group."""
    files = resources.files(MODULE).joinpath(group).iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def choice(group: str, name: object) -> Tree:
    """Return the keys that `data=NAME` or `train=NAME` sets."""
    if name not in names(group):
        raise unknown(group, name, names(group))
    return deepcopy(_composed(f"{group}/{name}")[group])


def base() -> Tree:
    """Return every key with its default."""
    return deepcopy(_composed("base"))


def matrix(name: str) -> Tree:
    """Return a shipped matrix, with every key. Its references are not resolved."""
    return deepcopy(_composed("base", f"matrix={name}"))


def matrix_of(defaults: list[Any], file: object) -> Tree:
    """Return what the defaults list of a user's file gives, read as that of a file in configs/matrix would be."""
    if not isinstance(defaults, list) or "_self_" in defaults[:-1]:
        raise InputError(f"{file}: defaults must be a list, with any _self_ last")
    entries = [entry for entry in defaults if not isinstance(entry, dict)]
    for entry in (entry for entry in defaults if isinstance(entry, dict)):  # Hydra requires overrides to come last
        entries.append({GROUP.sub(r"override /\2", str(key)): option for key, option in entry.items()})
    try:
        with _own_hydra():
            ConfigStore.instance().store("_file", {"defaults": entries}, group="matrix", package="_global_")
            return cast(Tree, OmegaConf.to_container(compose("base", ["matrix=_file"])))
    except (HydraException, OmegaConfBaseException, RecursionError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].removeprefix("In 'matrix/_file': ")
        raise InputError(
            f"{file}, in its defaults list: {cause}; the list takes shipped matrices, `data: NAME` and `train: NAME`. "
            "To inherit from your own file, replace it with `extends: FILE.yaml`"
        ) from None
