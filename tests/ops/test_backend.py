import jax
import jax.numpy as jnp
import pytest

from threegan_jax.cli import heap
from threegan_jax.ops import backend


def test_get_compiler_options_is_empty_off_gpu():
    assert backend.get_compiler_options() == {}


def test_xla_flags_override_gpu_compiler_options(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=/x --xla_gpu_enable_triton_gemm=true")
    assert backend.get_compiler_options() == {"xla_gpu_experimental_enable_fusion_autotuner": False}


def test_jit_passes_options_that_xla_accepts(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert backend.jit(jnp.square)(3.0) == 9
    monkeypatch.setitem(backend.GPU_COMPILER_OPTIONS, "xla_gpu_unknown_option", False)
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_gpu_unknown_option"):
        backend.jit(jnp.square)(3.0)


def test_keep_freed_memory_does_nothing_with_an_accelerator_plugin(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(heap, "find_spec", lambda name: name == "jax_plugins")
    monkeypatch.setattr(heap.ctypes, "CDLL", lambda name: pytest.fail("mallopt was called"))
    heap.keep_freed_memory()
