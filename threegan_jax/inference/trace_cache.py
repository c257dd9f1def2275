"""Stores traced programs between runs.

JAX's cache saves the compilation, but finds a program only after tracing it again. Tracing the networks takes
about as long as all the rest of a run on one small photo.
"""

import contextlib
import functools
import hashlib
import os
from pathlib import Path
from typing import Any

import flax
import jax
import jax.numpy as jnp

from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.inference.chain import use_matmul_precision
from threegan_jax.ops import backend
from threegan_jax.prior.blending import Copies
from threegan_jax.scene import Controls, PriorState, Scene

MAX_BYTES = 128 * 2**20  # above this, the least recently used entries are deleted
_DIGEST_BYTES = 32  # an entry is a SHA-256, followed by the program that it covers

for node in (Scene, Controls, PriorState, Copies):
    jax.export.register_pytree_node_serialization(
        node, serialized_name=node.__name__, serialize_auxdata=lambda _: b"", deserialize_auxdata=lambda _: ()
    )

_jit_with_options = functools.cache(backend.jit)


def call(jitted: Any, *arguments: Any) -> Any:
    """Returns `jitted(*arguments)`. On a CPU it uses the directory in THREEGAN_TRACE_CACHE, if set."""
    directory = os.environ.get("THREEGAN_TRACE_CACHE")
    with use_matmul_precision(jnp.float32):
        if not directory or not jax.config.jax_enable_compilation_cache or not backend.is_cpu():
            return _jit_with_options(jitted)(*arguments)
        leaves, tree = jax.tree.flatten(arguments)
        shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        return _load_program(directory, jitted, tree, shapes)(*leaves)


@functools.cache
def _load_program(directory: str, jitted: Any, tree: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> Any:
    key = repr(
        (jitted.__name__, tree, shapes, _describe_environment())
    )  # `tree` includes `Model.description`
    path = Path(directory, hashlib.sha256(key.encode()).hexdigest())
    program = _read_entry(path)
    if program is None:
        flat_function = jax.jit(lambda *leaves: jitted(*tree.unflatten(leaves)))
        program = bytes(jax.export.export(flat_function)(*shapes).serialize())
        with contextlib.suppress(OSError):  # an unwritable cache only costs time
            write_atomically(path, hashlib.sha256(program).digest() + program)
            _evict_entries(path.parent)
    # Deserialised on a miss too, or the next run would not find this run's program in JAX's cache.
    return jax.jit(jax.export.deserialize(bytearray(program)).call)


def _read_entry(path: Path) -> bytes | None:
    """Returns the program at `path`, or None if it is missing or damaged, and marks it as recently used."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    digest, program = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return program if hashlib.sha256(program).digest() == digest else None


def _evict_entries(directory: Path) -> None:
    entries = [(path.stat(), path) for path in directory.glob("[0-9a-f]" * 64)]  # never a user's file
    total_bytes = 0
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns, reverse=True):
        total_bytes += status.st_size
        if total_bytes > MAX_BYTES:
            path.unlink(missing_ok=True)


def _describe_environment() -> tuple[object, ...]:
    """Returns what else a trace depends on: the package's code, the libraries and JAX's settings."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(source).hexdigest(), jax.__version__, flax.__version__, settings
