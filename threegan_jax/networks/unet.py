"""The compact U-Net of the `default` stages: convolutions, and attention along rows and columns."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax import Array

HEAD_WIDTH = 32  # channels per attention head
ZEROS = nn.initializers.zeros


def rms_norm(x: Array, axis: int = -1) -> Array:
    """Scales `x` to unit root mean square along `axis`, computing in float32."""
    x32 = x.astype(jnp.float32)
    return (x32 * jax.lax.rsqrt(jnp.square(x32).mean(axis, keepdims=True) + 1e-5)).astype(x.dtype)


def space_to_depth(x: Array, size: int) -> Array:
    """Rearranges (B, H, W, C) to (B, H / size, W / size, size² × C)."""
    return rearrange(x, "b (h i) (w j) c -> b h w (i j c)", i=size, j=size)


def depth_to_space(x: Array, size: int) -> Array:
    """Rearranges (B, h, w, size² × C) to (B, h × size, w × size, C)."""
    return rearrange(x, "b h w (i j c) -> b (h i) (w j) c", i=size, j=size)


class Residual(nn.Module):
    """A residual block, initialised to the identity."""

    wide: bool = True  # whether the second layer is a 3 × 3 convolution rather than a dense layer

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width, dtype = x.shape[-1], x.dtype
        y = nn.silu(nn.Conv(width, (3, 3), dtype=dtype, name="first")(rms_norm(x)))
        if self.wide:
            return x + nn.Conv(width, (3, 3), kernel_init=ZEROS, dtype=dtype, name="second")(y)
        return x + nn.Dense(width, kernel_init=ZEROS, dtype=dtype, name="second")(y)


class AxialAttention(nn.Module):
    """Self-attention with half of the heads along rows and half along columns.

    Two columns of a façade that match on one storey tend to match on all. Each head therefore adds its
    logits, averaged over all lines, to those of each line, so a fully hidden line still attends usefully.
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:
        heads = max(x.shape[-1] // (2 * HEAD_WIDTH), 1)
        qkv = nn.Dense(6 * heads * HEAD_WIDTH, use_bias=False, dtype=x.dtype, name="qkv")(rms_norm(x))
        along_rows, along_columns = jnp.split(qkv, 2, -1)
        rows = self._attend(rearrange(along_rows, "b h w (t n d) -> t b n h w d", t=3, d=HEAD_WIDTH), "row")
        columns = self._attend(
            rearrange(along_columns, "b h w (t n d) -> t b n w h d", t=3, d=HEAD_WIDTH), "column"
        )
        attended = [
            rearrange(rows, "b n h w d -> b h w (n d)"),
            rearrange(columns, "b n w h d -> b h w (n d)"),
        ]
        return x + nn.Dense(x.shape[-1], kernel_init=ZEROS, dtype=x.dtype, name="out")(
            jnp.concatenate(attended, -1)
        )

    def _attend(self, qkv: Array, name: str) -> Array:
        query, key, value = qkv
        line_scale, shared_scale, distance_decay = (
            self.param(f"{name}_{suffix}", nn.initializers.constant(initial_value), (query.shape[1], 1, 1, 1))
            for suffix, initial_value in (("own", 0.5), ("shared", 0.5), ("nearness", 0.25))
        )
        logits = jnp.einsum("bnlqd,bnlkd->bnlqk", rms_norm(query), rms_norm(key)).astype(jnp.float32)
        positions = np.arange(logits.shape[-1])
        distance = np.log1p(np.abs(positions[:, None] - positions), dtype=np.float32)
        mixed = (
            jnp.exp(line_scale) * logits + jnp.exp(shared_scale) * logits.mean(2, keepdims=True)
        ) / HEAD_WIDTH**0.5
        weights = jax.nn.softmax(mixed - 2 * distance_decay * distance)
        return jnp.einsum("bnlqk,bnlkd->bnlqd", weights.astype(value.dtype), value)


class UNet(nn.Module):
    """A two-level U-Net with `depth` attention blocks at 1 / (2 × `patch`) of the input resolution."""

    patch: int
    widths: tuple[int, int]
    depth: int
    wide: bool = True

    @nn.compact
    def __call__(self, x: Array, context: Array | None = None) -> Array:
        """Computes features at 1 / `patch` of the input resolution.

        Args:
            x: (B, H, W, C).
            context: (B, H / (2 × patch), W / (2 × patch), D), added to the input of the attention blocks.

        Returns:
            (B, H / patch, W / patch, widths[0]), in `x.dtype`.
        """
        outer, inner = self.widths
        dtype = x.dtype
        skip = Residual(self.wide, name="encode")(
            nn.Dense(outer, dtype=dtype, name="stem")(space_to_depth(x, self.patch))
        )
        y = nn.Dense(inner, dtype=dtype, name="down")(space_to_depth(skip, 2))
        if context is not None:
            y += nn.Dense(inner, dtype=dtype, name="context")(context)
        for i in range(self.depth):
            y = AxialAttention(name=f"attend{i}")(Residual(wide=False, name=f"mix{i}")(y))
        y = depth_to_space(nn.Dense(4 * outer, dtype=dtype, name="up")(rms_norm(y)), 2)
        return Residual(self.wide, name="decode")(y + skip)


class PixelHead(nn.Module):
    """A zero-initialised output layer, from (B, h, w, D) to float32 (B, h × patch, w × patch, channels)."""

    patch: int
    channels: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        head = nn.Conv(self.patch**2 * self.channels, (3, 3), kernel_init=ZEROS, dtype=x.dtype, name="head")
        return depth_to_space(head(x), self.patch).astype(jnp.float32)
