"""LPIPS (Zhang et al. 2018), version 0.1, on VGG-16 features.

The linear weights are the authors', converted from the `lpips` package; see lpips_licence.txt.
"""

import functools
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from safetensors.numpy import load_file

BACKBONE = "timm/vgg16.tv_in1k"
LAYERS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")


@functools.cache
def load_linear_weights() -> dict[str, np.ndarray]:
    """Returns the (C,) channel weights of each layer."""
    return load_file(Path(__file__).with_name("lpips_vgg16.safetensors"))


def lpips_maps(features_a: Mapping[str, Array], features_b: Mapping[str, Array]) -> list[Array]:
    """Returns each layer's (B, h, w, 1) distances between two outputs of the normalised `vgg_features`."""
    return [
        jnp.sum(
            (_l2_normalise(features_a[layer]) - _l2_normalise(features_b[layer])) ** 2
            * load_linear_weights()[layer],
            axis=-1,
            keepdims=True,
        )
        for layer in LAYERS
    ]


def lpips_distance(features_a: Mapping[str, Array], features_b: Mapping[str, Array]) -> Array:
    """Returns (B,) distances: 0 for equal images, and about 0.7 for unrelated ones."""
    return jnp.stack([layer.mean((1, 2, 3)) for layer in lpips_maps(features_a, features_b)]).sum(0)


def _l2_normalise(features: Array) -> Array:
    # The epsilon is under the root, so that the gradient is finite where every channel is zero.
    x = features.astype(jnp.float32)
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-10)
