"""Stores traced and compiled programs between runs: producing them is most of the time for a single photo."""

import contextlib
import os
from pathlib import Path

MAX_BYTES = 2 * 2**30  # above this, the least recently used programs are deleted


def use_compilation_cache() -> None:
    """Sets the cache variables that the user has not set. Call it before importing JAX."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with contextlib.suppress(OSError, RuntimeError):  # with no writable home directory, every run compiles
        directory = _get_cache_directory()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # its content is executed
        if not os.access(directory, os.W_OK):
            return
        os.environ.setdefault("THREEGAN_TRACE_CACHE", str(directory / "traced"))
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(directory / "compiled")
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))


def disable_default_cache() -> None:
    """Disables JAX's cache, unless the user chose its directory. A multi-process job needs this.

    Only process 0 writes to the cache, and the default directory may be local to each host. On a resume,
    process 0 would skip a compilation while the others wait for it to take part in GPU autotuning.
    """
    import jax

    with contextlib.suppress(RuntimeError):  # there is no home directory
        if jax.config.jax_compilation_cache_dir == str(_get_cache_directory() / "compiled"):
            jax.config.update("jax_compilation_cache_dir", None)


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "threegan-jax")
