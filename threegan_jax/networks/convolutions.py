"""Convolutions of NHWC inputs with HWIO kernels. Shapes that XLA runs slowly are rearranged."""

import jax
import jax.numpy as jnp
from einops import rearrange
from jax import Array


def convolve(x: Array, kernel: Array, *, stride: int = 1, padding: str | int = 0, dilation: int = 1) -> Array:
    """Convolves `x` with `kernel` in `x.dtype`. An integer `padding` adds zeros on each side."""
    return jax.lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        (stride, stride),
        padding if isinstance(padding, str) else [(padding, padding)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def conv_downsample(x: Array, kernel: Array) -> Array:
    """Applies a 4×4 convolution with stride 2 and padding 1.

    It runs with stride 1 after space-to-depth, because the gradient of a strided convolution is slow.
    """
    blocks = rearrange(_pad_zeros(x), "b (h i) (w j) c -> b h w (i j c)", i=2, j=2)
    return convolve(blocks, rearrange(kernel, "(h i) (w j) c o -> h w (i j c) o", i=2, j=2))


def conv_upsample(x: Array, kernel: Array) -> Array:
    """Applies PyTorch's 4×4 transposed convolution with stride 2 and padding 1, by depth-to-space."""
    phases = rearrange(kernel, "(h i) (w j) c o -> h w c (i j o)", i=2, j=2)[::-1, ::-1]
    # If the convolution did the padding, its output would be larger than its input, and the kernel's gradient
    # would be 100 times slower on the CPU.
    blocks = convolve(_pad_zeros(x), phases)
    return rearrange(blocks, "b h w (i j o) -> b (h i) (w j) o", i=2, j=2)[:, 1:-1, 1:-1]


def convolve_narrow(x: Array, kernel: Array) -> Array:
    """Applies an unpadded convolution with few output channels, and returns float32.

    The kernel's rows are moved into the output channels, which fills the vector registers.
    """
    size, _, _, outputs = kernel.shape
    rows = convolve(x, rearrange(kernel, "h w c o -> 1 w c (h o)")).astype(jnp.float32)
    height = x.shape[1] - size + 1
    shifted = [rows[:, i : i + height, :, i * outputs : (i + 1) * outputs] for i in range(size)]
    return sum(shifted[1:], shifted[0])


@jax.custom_vjp
def convolve_frozen_bfloat16(x: Array, kernel: Array) -> Array:
    """Applies a padded 3×3 convolution in bfloat16, with no gradient for `kernel`.

    It uses im2col, because on a CPU only matrix products are faster in bfloat16.
    """
    batch_size, height, width, _ = x.shape
    padded = _pad_zeros(x.astype(jnp.bfloat16))
    taps = jnp.concatenate([padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)], -1)
    matrix = kernel.astype(jnp.bfloat16).reshape(taps.shape[-1], -1)
    product = jnp.dot(taps.reshape(-1, len(matrix)), matrix, preferred_element_type=jnp.float32)
    return product.reshape(batch_size, height, width, -1)


def _compute_frozen_gradient(kernel: Array, cotangent: Array) -> tuple[Array, None]:
    batch_size, height, width, outputs = cotangent.shape
    matrix = kernel.astype(jnp.bfloat16).reshape(-1, outputs)
    rows = cotangent.astype(jnp.bfloat16).reshape(-1, outputs)
    taps = jnp.einsum("no,ko->nk", rows, matrix, preferred_element_type=jnp.float32)
    taps = jnp.pad(taps.reshape(batch_size, height, width, 3, 3, -1), [(0, 0), (1, 1), (1, 1), *[(0, 0)] * 3])
    parts = [taps[:, 2 - i : 2 - i + height, 2 - j : 2 - j + width, i, j] for i in range(3) for j in range(3)]
    return sum(parts[1:], parts[0]), None


convolve_frozen_bfloat16.defvjp(
    lambda x, kernel: (convolve_frozen_bfloat16(x, kernel), kernel), _compute_frozen_gradient
)


def pad_reflect(x: Array, padding: int) -> Array:
    """Pads the height and width of `x` by reflection, by `padding` pixels on each side."""
    return jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)), "reflect")


def _pad_zeros(x: Array) -> Array:
    return jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
