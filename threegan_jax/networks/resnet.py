"""ResNet-18 up to its third layer, with batch norm folded into a gain and a bias for each filter."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

WIDTHS = (64, 128, 256)
# Filters are stored at this norm, and divided by it in use. None then underflows in float16, and their
# effective learning rate is this many times lower than that of a new layer, whose norm is about 1.
FILTER_NORM = 16.0


class FoldedConv(nn.Module):
    """A convolution, followed by a gain and a bias for each filter."""

    width: int
    size: int
    stride: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.Conv(
            self.width,
            (self.size, self.size),
            self.stride,
            padding=self.size // 2,
            use_bias=False,
            kernel_init=nn.initializers.variance_scaling(FILTER_NORM**2, "fan_in", "normal"),
            dtype=self.dtype,
            name="filters",
        )(x)
        gain = self.param("gain", nn.initializers.ones, (self.width,))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return (x * (gain / FILTER_NORM) + bias).astype(self.dtype)


class ResNet(nn.Module):
    """Returns features at strides 4, 8 and 16. Layers have timm's names."""

    widths: tuple[int, ...] = WIDTHS
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        x = nn.relu(FoldedConv(self.widths[0], 7, 2, self.dtype, name="conv1")(x))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        features = []
        for layer, width in enumerate(self.widths, 1):
            for block in range(2):
                name, stride = f"layer{layer}.{block}", 2 if layer > 1 and block == 0 else 1
                y = nn.relu(FoldedConv(width, 3, stride, self.dtype, name=f"{name}.conv1")(x))
                y = FoldedConv(width, 3, 1, self.dtype, name=f"{name}.conv2")(y)
                if stride > 1:
                    x = FoldedConv(width, 1, stride, self.dtype, name=f"{name}.downsample.0")(x)
                x = nn.relu(x + y)
            features.append(x)
        return features


def convert_timm_weights(arrays: Mapping[str, np.ndarray], template: Mapping[str, Any]) -> dict[str, Any]:
    """Returns timm's `arrays` as parameters shaped like `template`. Extra input channels get zero weights."""
    params = {}
    for name, layer in template.items():
        norm_name = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        kernel = arrays[f"{name}.weight"].transpose(2, 3, 1, 0)
        filter_norm = np.maximum(np.sqrt(np.square(kernel).sum((0, 1, 2))), 1e-6)  # some filters are zero
        scale = arrays[f"{norm_name}.weight"] / np.sqrt(arrays[f"{norm_name}.running_var"] + 1e-5)
        extra_channels = layer["filters"]["kernel"].shape[2] - kernel.shape[2]
        kernel = np.pad(kernel * (FILTER_NORM / filter_norm), ((0, 0), (0, 0), (0, extra_channels), (0, 0)))
        params[name] = {
            "filters": {"kernel": jnp.asarray(kernel)},
            "gain": jnp.asarray(scale * filter_norm),
            "bias": jnp.asarray(arrays[f"{norm_name}.bias"] - scale * arrays[f"{norm_name}.running_mean"]),
        }
    return params
