"""The jitted chain: edges, then labels, then texture, for every preset."""

import contextlib
import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from threegan_jax.inference.snapshot import Model
from threegan_jax.scene import Scene
from threegan_jax.stages import build_stage
from threegan_jax.stages.application import apply_generator

SEGMENTER = "segmenter"  # it works at a scale of its own, so it runs before the chain


def use_matmul_precision(dtype: DTypeLike) -> contextlib.AbstractContextManager[object]:
    """Returns a context in which float32 networks multiply in float32, unless the user set a precision.

    JAX's default is bfloat16 on a TPU and TensorFloat-32 on a GPU, whatever the arrays' type.
    """
    if jnp.dtype(dtype) != jnp.float32 or jax.config.jax_default_matmul_precision is not None:
        return contextlib.nullcontext()
    return jax.default_matmul_precision("float32")


@functools.partial(jax.jit, static_argnames="dtype")
def run_chain(model: Model, scene: Scene, dtype: DTypeLike = jnp.float32) -> Scene:
    """Runs the model's stages in order, except for the segmenter. It is differentiable.

    Args:
        model: from `load_model`.
        scene: from `mask_inputs`, with arrays of shape (B, H, W, C). H and W must be multiples of 32.
        dtype: the type that the networks compute in.

    Returns:
        The scene with every stage's output; `image` is the filled image, (B, H, W, 3) in [0, 1].
    """
    with use_matmul_precision(dtype):
        for name, architecture in model.architectures.items():
            if name != SEGMENTER:
                scene = apply_generator(build_stage(architecture, dtype), model.variables[name], scene)
    return scene


def needs_labels(model: Model) -> bool:
    """Returns whether any stage of `model` requires the labels outside the hole."""
    return any(build_stage(architecture).needs_labels for architecture in model.architectures.values())
