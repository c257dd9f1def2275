"""Configures glibc's allocator for XLA's CPU backend."""

import ctypes
import os
import platform
from importlib.util import find_spec

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
ACCELERATOR_PLUGINS = ("jax_plugins", "libtpu")


def keep_freed_memory() -> None:
    """Stops glibc from returning freed memory to the kernel. Call it before JAX first computes anything.

    XLA's CPU backend allocates a program's scratch buffers on every call, and faulting their pages in again
    takes a quarter of the time. It does nothing if JAX may use an accelerator, because a single arena would
    serialise the compiler's threads.
    """
    if platform.libc_ver()[0] == "glibc" and not _may_use_accelerator():
        for option, value in (M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)


def _may_use_accelerator() -> bool:
    return os.environ.get("JAX_PLATFORMS") != "cpu" and any(map(find_spec, ACCELERATOR_PLUGINS))
