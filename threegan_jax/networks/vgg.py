"""Frozen VGG-16 and VGG-19 features."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from threegan_jax.errors import get_choice
from threegan_jax.networks.convolutions import convolve, convolve_frozen_bfloat16
from threegan_jax.networks.pretrained import IMAGENET_MEAN, IMAGENET_STD, load_pretrained
from threegan_jax.ops.backend import is_cpu

DEPTHS = {"timm/vgg16.tv_in1k": (2, 2, 3, 3, 3), "timm/vgg19.tv_in1k": (2, 2, 4, 4, 4)}
WIDTHS = (64, 128, 256, 512, 512)

type VggWeights = list[list[tuple[Array, Array]]]  # blocks of (HWIO kernel, bias)


def convert_torch_weights(arrays: Mapping[str, np.ndarray], depths: tuple[int, ...]) -> VggWeights:
    """Converts a torchvision state dict with `depths` convolutions per block."""
    blocks, index = [], 0
    for depth in depths:
        names = [f"features.{index + 2 * i}" for i in range(depth)]
        pairs = [(arrays[f"{name}.weight"].transpose(2, 3, 1, 0), arrays[f"{name}.bias"]) for name in names]
        blocks.append(
            [(jnp.asarray(kernel, jnp.float32), jnp.asarray(bias, jnp.float32)) for kernel, bias in pairs]
        )
        index += 2 * depth + 1
    return blocks


def load_vgg(repository: str) -> VggWeights:
    """Loads the weights of `repository`, a key of `DEPTHS`."""
    depths = get_choice("VGG", repository, DEPTHS)
    return convert_torch_weights(load_pretrained(repository), depths)


def vgg_features(
    weights: VggWeights, image: Array, *, normalise: bool = True, dtype: DTypeLike = jnp.float32
) -> dict[str, Array]:
    """Computes the activations of every layer. Under `jit`, unused layers are not computed.

    Args:
        weights: from `load_vgg`.
        image: (B, H, W, 3) in [0, 1].
        normalise: whether to apply ImageNet normalisation.
        dtype: the computation type.

    Returns:
        (B, h, w, C) activations by name, such as "relu3_2" or "pool3".
    """
    x = (image - IMAGENET_MEAN) / IMAGENET_STD if normalise else image
    # On a CPU only the multiplications are faster in bfloat16, so the activations stay float32.
    x = x.astype(jnp.float32 if is_cpu() else dtype)
    layers = {}
    for block, convolutions in enumerate(weights, 1):
        for i, (kernel, bias) in enumerate(convolutions, 1):
            x = layers[f"relu{block}_{i}"] = jax.nn.relu(_convolve(x, kernel, dtype) + bias.astype(x.dtype))
        x = layers[f"pool{block}"] = _max_pool(x)
    return layers


def _convolve(x: Array, kernel: Array, dtype: DTypeLike) -> Array:
    if is_cpu() and dtype == jnp.bfloat16 and min(kernel.shape[2:]) >= 128:
        return convolve_frozen_bfloat16(x, kernel)
    return convolve(x, kernel, padding=1)


def _max_pool(x: Array) -> Array:
    """Applies 2 × 2 max pooling as a reshape, because the gradient of `reduce_window` is slow."""
    batch_size, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return x.reshape(batch_size, height // 2, 2, width // 2, 2, channels).max((2, 4))
