"""Runs a user's Python file, as a config or as a `--plugin`."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

from threegan_jax.errors import InputError

# `run.json` records a user's function as "config.<name>", so this name is part of the stored format.
MODULE_NAME = "config"

_directories: set[Path] = set()  # of the files that have run
_preloaded_modules: set[str] = set()  # imported before the first of them ran


def run_file(path: str) -> dict[str, Any]:
    """Runs the file at `path` and returns its globals. It may import the modules in its directory.

    The directory stays on `sys.path`, because the file's functions may import when they are called.
    """
    directory = Path(path).resolve().parent
    sys.path[:] = [str(directory), *(entry for entry in sys.path if entry != str(directory))]
    importlib.invalidate_caches()
    _unload_sibling_modules()
    _directories.add(directory)
    return runpy.run_path(path, run_name=MODULE_NAME)


def _unload_sibling_modules() -> None:
    """Earlier files' modules may have been edited, or the next file's directory may reuse their names."""
    if not _directories:
        _preloaded_modules.update(sys.modules)
    for name in sys.modules.keys() - _preloaded_modules:
        package, file = name.partition(".")[0], getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if file and package not in ("threegan_jax", MODULE_NAME):
            root = Path(file).parents[name.count(".") + (Path(file).stem == "__init__") :][:1]
            if _directories.intersection(root):
                del sys.modules[name]


def load_plugin(name: str) -> None:
    """Runs the Python file or imports the module `name`, which registers stage kinds or metrics."""
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise InputError(f"the plugin file {name} does not exist")
        run_file(name)
        return
    parts = name.split(".")
    if not all(part.isidentifier() for part in parts):
        raise InputError(f"--plugin must be a .py file or a module name, got {name!r}")
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # an import inside the plugin failed
            raise
        raise InputError(f"the plugin module {name} is not installed or on PYTHONPATH") from error
