"""Everything that depends on the XLA backend: the choice of code path, and the compiler options."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

# Both autotuners compile several candidates for each of hundreds of small operations, which takes many
# minutes. Convolution autotuning stays on: without it, cuDNN runs its slowest kernels.
GPU_COMPILER_OPTIONS = {
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_experimental_enable_fusion_autotuner": False,
}


def is_cpu() -> bool:
    """Returns whether JAX computes on the CPU."""
    return jax.default_backend() == "cpu"


def get_compiler_options() -> dict[str, Any]:
    """Returns the `compiler_options` for the default backend, without those that `XLA_FLAGS` sets."""
    if jax.default_backend() != "gpu":
        return {}
    user_flags = {flag.partition("=")[0].lstrip("-") for flag in os.environ.get("XLA_FLAGS", "").split()}
    return {name: value for name, value in GPU_COMPILER_OPTIONS.items() if name not in user_flags}


def jit[**P, T](function: Callable[P, T], **jit_options: Any) -> Callable[P, T]:
    """`jax.jit` with `get_compiler_options()`, read at the first call so that imports start no backend.

    JAX accepts compiler options only on the outermost `jit`, so do not call the result under another.
    """

    @functools.cache
    def get_jitted() -> Callable[P, T]:
        return jax.jit(function, compiler_options=get_compiler_options(), **jit_options)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return get_jitted()(*args, **kwargs)

    return call
