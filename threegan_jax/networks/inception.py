"""Frozen Inception-v3 as torchvision defines it, up to the 2048 pooled features that FID compares."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from threegan_jax.networks.pretrained import load_pretrained

REPOSITORY = "timm/inception_v3.tv_in1k"
SIZE = 299
NORM_EPSILON = 1e-3

type InceptionWeights = dict[str, tuple[np.ndarray, np.ndarray]]  # (HWIO kernel, bias) by PyTorch name
type Layers = Callable[..., Array]  # from `_make_layers_fn`


def load_inception() -> InceptionWeights:
    """Loads each convolution, with its batch norm folded in."""
    arrays = load_pretrained(REPOSITORY)
    weights = {}
    for name in (key.removesuffix(".conv.weight") for key in arrays if key.endswith(".conv.weight")):
        scale = arrays[f"{name}.bn.weight"] / np.sqrt(arrays[f"{name}.bn.running_var"] + NORM_EPSILON)
        bias = arrays[f"{name}.bn.bias"] - scale * arrays[f"{name}.bn.running_mean"]
        weights[name] = arrays[f"{name}.conv.weight"].transpose(2, 3, 1, 0) * scale, bias
    return weights


def inception_features(weights: InceptionWeights, image: Array) -> Array:
    """Returns the (B, 2048) features of a (B, H, W, 3) `image` in [0, 1]."""
    x = jax.image.resize(image, (len(image), SIZE, SIZE, 3), "bilinear", antialias=False) * 2 - 1
    stem = _make_layers_fn(weights, "Conv2d_")
    x = stem(stem(stem(x, "1a_3x3", downsample=True), "2a_3x3", padding="VALID"), "2b_3x3")
    x = _max_pool(stem(_max_pool(x), "3b_1x1 4a_3x3", padding="VALID"))
    for block, names in (
        (_inception_a, "5b 5c 5d"),
        (_inception_b, "6a"),
        (_inception_c, "6b 6c 6d 6e"),
        (_inception_d, "7a"),
        (_inception_e, "7b 7c"),
    ):
        for name in names.split():
            x = jnp.concatenate(block(_make_layers_fn(weights, f"Mixed_{name}.branch"), x), axis=-1)
    return x.mean((1, 2))


def _make_layers_fn(weights: InceptionWeights, prefix: str) -> Layers:
    def apply(x: Array, names: str, padding: str = "SAME", downsample: bool = False) -> Array:
        """Applies the space-separated convolutions `names` in order, each followed by a ReLU."""
        for name in names.split():
            kernel, bias = weights[prefix + name]
            strides, layer_padding = ((2, 2), "VALID") if downsample else ((1, 1), padding)
            x = jax.lax.conv_general_dilated(
                x, jnp.asarray(kernel), strides, layer_padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu(x + bias)
        return x

    return apply


def _inception_a(layers: Layers, x: Array) -> list[Array]:
    branches = ("1x1", "5x5_1 5x5_2", "3x3dbl_1 3x3dbl_2 3x3dbl_3")
    return [*(layers(x, names) for names in branches), _apply_pool_branch(layers, x)]


def _inception_b(layers: Layers, x: Array) -> list[Array]:
    deep = layers(x, "3x3dbl_1 3x3dbl_2")
    return [layers(x, "3x3", downsample=True), layers(deep, "3x3dbl_3", downsample=True), _max_pool(x)]


def _inception_c(layers: Layers, x: Array) -> list[Array]:
    branches = ("1x1", "7x7_1 7x7_2 7x7_3", "7x7dbl_1 7x7dbl_2 7x7dbl_3 7x7dbl_4 7x7dbl_5")
    return [*(layers(x, names) for names in branches), _apply_pool_branch(layers, x)]


def _inception_d(layers: Layers, x: Array) -> list[Array]:
    shallow, deep = layers(x, "3x3_1"), layers(x, "7x7x3_1 7x7x3_2 7x7x3_3")
    return [layers(shallow, "3x3_2", downsample=True), layers(deep, "7x7x3_4", downsample=True), _max_pool(x)]


def _inception_e(layers: Layers, x: Array) -> list[Array]:
    shallow, deep = layers(x, "3x3_1"), layers(x, "3x3dbl_1 3x3dbl_2")
    branches = [(shallow, "3x3_2a"), (shallow, "3x3_2b"), (deep, "3x3dbl_3a"), (deep, "3x3dbl_3b")]
    return [layers(x, "1x1"), *(layers(*fork) for fork in branches), _apply_pool_branch(layers, x)]


def _apply_pool_branch(layers: Layers, x: Array) -> Array:
    return layers(nn.avg_pool(x, (3, 3), padding="SAME"), "_pool")


def _max_pool(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), (2, 2))
