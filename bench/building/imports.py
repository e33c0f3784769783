"""Which of the user's own files a plug-in imports. Those of Python and of installed packages are not among them."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

INSTALLED_FOLDERS = ("/site-packages/", "/dist-packages/")
STANDARD_LIBRARY = f"{Path(os.__file__).parent}/"
# Python puts the working directory or the script's folder on its path. A worker has neither.
CALLERS_FOLDER = None if sys.flags.safe_path else sys.path[0]


class Imported(NamedTuple):
    name: str  # of the module
    file: Path


def _package(name: str) -> str:
    return name.partition(".")[0]


def loaded_files() -> dict[str, str]:
    """Return the file of each loaded module, by the module's name. The caller's script and ours are left out."""
    script = sys.modules.get("__main__")
    files = {}
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and module is not script and _package(name) != "bench":
            file = vars(module).get("__file__")
            if file and vars(module).get("__spec__"):  # a plug-in itself has no spec
                files[name] = file
    return files


def _is_installed(name: str, file: str) -> bool:
    """Return whether a module came with Python or an installer put it there. An editable install puts none there."""
    if file.startswith(STANDARD_LIBRARY) or any(folder in file for folder in INSTALLED_FOLDERS):
        return True
    path = Path(file)
    for root in path.parents[: name.count(".") + 2]:  # as after `pip install --target`
        entry = f"\n{path.relative_to(root)},"
        if any(entry in "\n" + record.read_text("utf-8") for record in root.glob("*.dist-info/RECORD")):
            return True
    return False


def _libraries(files: dict[str, str]) -> set[str]:
    """Return the packages that count as installed wherever they are: ours, and those with compiled modules.

    Such a package, as PyTorch built from source, cannot be imported a second time.
    """
    return {"bench"} | {_package(name) for name, file in files.items() if file.endswith(tuple(EXTENSION_SUFFIXES))}


def _of_the_user(modules: list[Imported]) -> list[Imported]:
    libraries = _libraries(loaded_files())
    return [
        module
        for module in modules
        if _package(module.name) not in libraries and not _is_installed(module.name, str(module.file))
    ]


def _unload_the_users_modules() -> dict[str, ModuleType]:
    """Remove the user's packages from `sys.modules`, and return their modules."""
    loaded = [Imported(name, Path(file)) for name, file in loaded_files().items() if file.endswith(".py")]
    names = {module.name for module in _of_the_user(loaded)}
    for name in list(names):
        while "." in name:  # a folder without `__init__.py` has no file, yet holds the modules in it
            name = name.rpartition(".")[0]
            if not getattr(sys.modules.get(name), "__file__", None):
                names.add(name)
    return {name: sys.modules.pop(name) for name in names if name in sys.modules}


def _found(name: str) -> Iterator[Imported]:
    """Yield the source files that importing this dotted name would run, without running any."""
    parts = name.split(".")
    try:
        spec = find_spec(parts[0])
    except (ImportError, ValueError):
        return
    for depth in range(1, len(parts) + 1):
        if spec is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Imported(".".join(parts[:depth]), Path(spec.origin))
        if depth < len(parts):
            spec = PathFinder.find_spec(parts[depth], list(spec.submodule_search_locations or []))


def _names_imported(module: Imported, only_in_functions: bool) -> Iterator[str]:
    """Yield the dotted names in a file's import statements."""
    try:
        tree = ast.parse(module.file.read_bytes())
    except (SyntaxError, ValueError):  # it cannot be imported, so imports nothing
        return
    scopes: list[ast.AST] = [tree]
    if only_in_functions:
        scopes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    package = module.name if module.file.name == "__init__.py" else module.name.rpartition(".")[0]
    for scope in scopes:
        for node in ast.walk(scope):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # a relative import that leaves its package
                    origin = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{origin}.{alias.name}" for alias in node.names)


@contextmanager
def _path_of_a_worker() -> Iterator[None]:
    path = list(sys.path)
    if CALLERS_FOLDER in path:
        sys.path.remove(CALLERS_FOLDER)
    try:
        yield
    finally:
        sys.path[:] = path


def _imported_later(have_run: list[Imported]) -> list[Imported]:
    """Return the user's further files that the functions of these would import, once they are called."""
    seen = {module.file.resolve() for module in have_run}
    later = []
    pending = [(module, True) for module in have_run]
    while pending:
        module, has_run = pending.pop()
        candidates: list[Imported] = []
        for name in _names_imported(module, only_in_functions=has_run):
            candidates += _found(name)
        for candidate in _of_the_user(candidates):
            if candidate.file.resolve() not in seen:
                seen.add(candidate.file.resolve())
                later.append(candidate)
                pending.append((candidate, False))
    return later


@contextmanager
def _noting_sources_run() -> Iterator[list[Imported]]:
    """Give a list that gains each source file that Python loads, even by its path and past `sys.modules`."""
    have_run = []
    get_code = SourceFileLoader.get_code

    def noting(loader: SourceFileLoader, name: str) -> CodeType | None:
        code = get_code(loader, name)
        have_run.append(Imported(name, Path(loader.path).absolute()))
        return code

    SourceFileLoader.get_code = noting  # type: ignore[assignment, method-assign]
    try:
        yield have_run
    finally:
        del SourceFileLoader.get_code  # it is inherited


@contextmanager
def resolving_lazy_imports() -> Iterator[None]:
    """At the end of the block, carry out the lazy imports that the user's modules have declared within it.

    They are then hashed as any import is, and found while the plug-in's directory is on the path. One that fails stays
    lazy, since it may be optional.
    """
    if sys.version_info < (3, 15):
        yield
        return
    declared: list[tuple[str, str, tuple[str, ...] | None]] = []

    def record_import(importer: str | None, name: str, fromlist: tuple[str, ...] | None) -> bool:
        declared.append((importer or "", name, fromlist))
        return True

    previous_filter = sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(record_import)
    try:
        yield
        for importer, name, fromlist in declared:  # which grows as these imports declare more
            module = sys.modules.get(importer)
            file = getattr(module, "__file__", None)
            if file and not _is_installed(importer, file) and _of_the_user([Imported(importer, Path(file))]):
                with suppress(ImportError):
                    __import__(name, fromlist=fromlist or ())
                for attribute in list(vars(module)):
                    with suppress(ImportError):
                        getattr(module, attribute)  # which binds a lazy name to its object
    finally:
        sys.set_lazy_imports_filter(previous_filter)


@contextmanager
def recording(plugin: Path) -> Iterator[list[Imported]]:
    """Around the running of a plug-in, give a list that afterwards holds the user's files that it imports.

    Modules that the caller has loaded are imported afresh, so every process finds the same files, as they are now.
    """
    imported: list[Imported] = []
    unloaded = _unload_the_users_modules()
    try:
        with _noting_sources_run() as have_run:
            yield imported
        imported += _of_the_user(have_run)
        with _path_of_a_worker():
            imported += _imported_later([Imported("", plugin), *imported])
    finally:
        used = {_package(module.name) for module in imported}
        for name, module in unloaded.items():
            if _package(name) not in used:
                sys.modules.setdefault(name, module)
