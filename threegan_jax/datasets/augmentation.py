"""Executes a `BatchPlan` on the device: resizing, mirroring, pasted trees and colour jitter."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from threegan_jax.batch import Batch
from threegan_jax.classes import UNLABELLED
from threegan_jax.datasets.label_codes import unpack_labels
from threegan_jax.datasets.pasted_trees import paste_tree
from threegan_jax.datasets.plans import BatchPlan
from threegan_jax.ops import backend
from threegan_jax.ops.filters import map_batch

_LOBES = 3  # of the Lanczos kernel, as in Pillow, which made the benchmark
_BLOCK = 8


class Patches(NamedTuple):
    """Undistorted squares of photos, each with the box to crop."""

    image: Array  # (B, S, S, 3) uint8
    labels: Array  # (B, S, S) uint8 `label_codes`
    box: Array  # (B, 4) top, left, height and width


@partial(backend.jit, static_argnames=("size", "with_objects"))
def augment_batch(
    patches: Patches, donors: Patches | None, plan: BatchPlan, size: int, with_objects: bool = False
) -> Batch:
    """Returns the batch that `plan` describes.

    Intermediate images are (W, 3, H), so that both resampling passes and the jitter run along long rows.

    Args:
        patches: B patches, one for each of `plan.crops`.
        donors: B patches for `plan.donors`, or None to paste no trees.
        plan: the random choices.
        size: the side of each example.
        with_objects: whether the batch has the object plane.

    Returns:
        A batch of B examples of `size` × `size` pixels.
    """

    def augment_example(patch: Patches, donor: Patches | None, plan: BatchPlan) -> Batch:
        image, codes = _resize_patch(patch, plan.mirror[0], size)
        labels, objects = unpack_labels(codes)
        if donor is not None:
            tree, tree_codes = _resize_patch(donor, plan.mirror[1], size)
            pasted, pasted_labels = paste_tree(
                jax.random.key(plan.paste_seed),
                _to_hwc(image),
                labels,
                _to_hwc(tree),
                unpack_labels(tree_codes)[0],
            )
            image = jnp.where(plan.paste, jnp.moveaxis(pasted, 0, -1), image)
            # An object stays known only where the pasted layer leaves the label as it was.
            objects = jnp.where(plan.paste & (pasted_labels != labels), UNLABELLED, objects)
            labels = jnp.where(plan.paste, pasted_labels, labels)
        hole = jnp.unpackbits(plan.hole, count=size * size).reshape(size, size, 1)
        hole = jnp.where(plan.mirror[1], hole[:, ::-1], hole).astype(jnp.float32)
        return Batch(
            _jitter_color(image, jnp.asarray(plan.color_factors)),
            labels.astype(jnp.uint8),
            hole,
            jnp.asarray(plan.meanings),
            objects if with_objects else None,
        )

    batch = map_batch(augment_example, patches, donors, plan)
    return batch.replace(image=_to_hwc(batch.image))


def _to_hwc(image: Array) -> Array:
    return jnp.moveaxis(image, -1, -3)


def _resize_patch(patch: Patches, mirror: Array, size: int) -> tuple[Array, Array]:
    top, left, height, width = patch.box
    steps = (jnp.arange(size) + 0.5) / size
    row_centres, column_centres = top + height * steps, left + width * jnp.where(mirror, 1 - steps, steps)
    rows = _resample_rows(patch.image.reshape(len(patch.image), -1), row_centres, top, height)
    image = _resample_rows(rows.T.reshape(-1, 3, size), column_centres, left, width)
    return (image / 255).clip(0, 1), patch.labels[row_centres.astype(int)][:, column_centres.astype(int)]


def _resample_rows(image: Array, centres: Array, start: Array, length: Array) -> Array:
    """Returns antialiased Lanczos samples at `centres`, from rows `start` to `start + length` alone.

    The matrix is a narrow band, so each block of output rows multiplies only the rows that it touches.
    """
    rows, size = len(image), len(centres)
    band = min(rows, math.ceil((_BLOCK + 2 * _LOBES) * max(1, rows / size)) + 1)
    blocks = jnp.pad(centres, (0, -size % _BLOCK), "edge").reshape(-1, _BLOCK)
    filter_scale = jnp.maximum(1, length / size)
    first = (blocks.min(1) - _LOBES * filter_scale).astype(int).clip(0, rows - band)
    taps = first[:, None, None] + jnp.arange(band)
    distance = (taps + 0.5 - blocks[..., None]) / filter_scale
    inside = (jnp.abs(distance) < _LOBES) & (taps >= start) & (taps < start + length)
    weights = jnp.where(inside, jnp.sinc(distance) * jnp.sinc(distance / _LOBES), 0)
    flat = image.reshape(rows, -1)

    def resample_block(weights: Array, row: Array) -> Array:
        band_rows = lax.dynamic_slice_in_dim(flat, row, band).astype(jnp.float32)
        return jnp.matmul(weights, band_rows, precision="highest")

    resampled = map_batch(resample_block, weights / weights.sum(-1, keepdims=True), first)
    return resampled.reshape(-1, *image.shape[1:])[:size]


def _jitter_color(image: Array, factors: Array) -> Array:
    contrast, saturation, gains = factors[0], factors[1], factors[2:, None]
    grey = 0.299 * image[:, :1] + 0.587 * image[:, 1:2] + 0.114 * image[:, 2:]
    image = grey + saturation * (image - grey)
    return (gains * (0.5 + contrast * (image - 0.5))).clip(0, 1)
