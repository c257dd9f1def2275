import os

import jax
import numpy as np
import pytest

from threegan_jax.inference import snapshot, trace_cache
from threegan_jax.ops import backend
from threegan_jax.scene import mask_inputs


@pytest.fixture
def is_traced(tmp_path, monkeypatch):
    """`is_traced(factor)` calls a new function object, as a new process would, and checks its result."""
    monkeypatch.setenv("THREEGAN_TRACE_CACHE", str(tmp_path))
    monkeypatch.setattr(backend, "is_cpu", lambda: True)
    scene = mask_inputs(np.ones((1, 4, 4, 3)), np.zeros((1, 4, 4, 1)))

    def call(factor):
        traces = []

        @jax.jit
        def scale_image(model, scene):
            traces.append(factor)
            return scene.replace(raw=scene.image * model.architectures["texture"]["factor"])

        model = snapshot.make_model({"texture": {"factor": factor}}, {"texture": {}})
        np.testing.assert_array_equal(trace_cache.call(scale_image, model, scene).raw, scene.image * factor)
        return bool(traces)

    return call


def test_program_is_traced_once_for_each_model_and_version_of_the_code(is_traced, monkeypatch):
    assert [is_traced(factor) for factor in (2, 2, 3)] == [True, False, True]
    monkeypatch.setattr(trace_cache, "_describe_environment", lambda: "the code has changed")
    assert is_traced(2)


@pytest.mark.parametrize("size", [0, 100, -1])
def test_truncated_entry_is_rebuilt(is_traced, tmp_path, size):
    is_traced(2)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:size])
    assert [is_traced(2), is_traced(2)] == [True, False]


def test_least_recently_used_entry_is_evicted(is_traced, tmp_path, monkeypatch):
    is_traced(2)
    is_traced(3)
    monkeypatch.setattr(trace_cache, "MAX_BYTES", 1.25 * sum(x.stat().st_size for x in tmp_path.iterdir()))
    (tmp_path / "notes.txt").write_bytes(bytes(10**5))
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    assert [is_traced(factor) for factor in (2, 4, 2, 3)] == [False, True, False, True]
    assert (tmp_path / "notes.txt").exists()
