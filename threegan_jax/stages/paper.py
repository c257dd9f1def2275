"""The three GANs as published (Kottler et al. 2022). Labels are one channel: class ids scaled to [0, 1]."""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.networks.edgeconnect import Generator, squash
from threegan_jax.ops.canny import canny
from threegan_jax.scene import Scene, one_hot
from threegan_jax.stages import metrics
from threegan_jax.stages.edgeconnect import (
    complete_edges,
    composite_image,
    compute_edge_metrics,
    make_conditioned_inputs,
    make_masked_inputs,
    make_networks,
    make_targets,
    require_edges,
)
from threegan_jax.stages.stage import Stage

LAST_CLASS = classes.COUNT - 1

# Consecutive ids differ by 1/7, which gives a gradient magnitude of 0.3.
detect_label_edges = functools.partial(canny, sigma=1.0, low=0.05, high=0.1)


class Edges(nn.Module):
    """G1(S ∘ (1 − M), C ∘ (1 − M), M)."""

    network: Generator

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        labels, missing = _get_masked_labels(scene)
        return complete_edges(self.network, scene, labels, detect_label_edges(labels, missing), missing)


class Labels(nn.Module):
    """G2(S ∘ (1 − M), composite edges, M), composited by eq. 6."""

    network: Generator

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        labels, missing = _get_masked_labels(scene)
        raw = squash(self.network(jnp.concatenate([labels, require_edges(self, scene), missing], -1)))
        ids = jnp.round(jnp.where(missing > 0, raw, labels)[..., 0] * LAST_CLASS).astype(jnp.int32)
        return scene.replace(labels=one_hot(ids), raw=raw)


class Texture(nn.Module):
    """G3(J ∘ (1 − M), composite labels, M)."""

    network: Generator

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        x = jnp.concatenate([scene.image, _encode_ids(scene.labels.argmax(-1)), scene.hidden], -1)
        return composite_image(scene, squash(self.network(x)))


def fill_unlabelled(ids: Array) -> Array:
    """Gives each unlabelled pixel of (B, H, W) `ids` the nearest labelled class, or wall if there is none."""
    # The code is squared distance × COUNT + class, so one minimum along each axis finds both.
    code = jnp.where(ids < classes.COUNT, ids.astype(jnp.int32), 2**26 * classes.COUNT)
    for _ in range(2):
        position = jnp.arange(code.shape[1])
        cost = jnp.square(position - position[:, None]) * classes.COUNT
        code = (code[:, :, :, None] + cost[:, None, :]).min(1)  # which also swaps the axes
    return code % classes.COUNT


def build_edges(**options: Any) -> Stage:
    """Builds the stage of kind "paper_edges". `options` go to `make_networks`."""
    return Stage(
        **make_networks(Edges, 1, spectral=True, **options),
        make_inputs=make_masked_inputs,
        make_targets=lambda scene, batch: make_targets(
            scene, batch, _detect_true_edges(batch), _encode_true_labels(batch)
        ),
        compute_metrics=functools.partial(compute_edge_metrics, _detect_true_edges),
        visualize=metrics.visualize_edges,
        needs_labels=True,
    )


def build_labels(**options: Any) -> Stage:
    """Builds the stage of kind "paper_labels". `options` go to `make_networks`."""
    return Stage(
        **make_networks(Labels, 1, **options),
        make_inputs=functools.partial(
            make_conditioned_inputs, lambda batch: {"edges": _detect_true_edges(batch)}
        ),
        make_targets=lambda scene, batch: make_targets(
            scene, batch, _encode_true_labels(batch), _detect_true_edges(batch)
        ),
        compute_metrics=metrics.compute_label_metrics,
        visualize=metrics.visualize_labels,
        needs_labels=True,
    )


def build_texture(**options: Any) -> Stage:
    """Builds the stage of kind "paper_texture". `options` go to `make_networks`."""
    return Stage(
        **make_networks(Texture, 3, **options),
        make_inputs=functools.partial(
            make_conditioned_inputs, lambda batch: {"labels": one_hot(fill_unlabelled(batch.labels))}
        ),
        make_targets=lambda scene, batch: make_targets(scene, batch, batch.image, _encode_true_labels(batch)),
        compute_metrics=metrics.compute_image_metrics,
        visualize=metrics.visualize_image,
        needs_labels=True,
    )


def _encode_ids(ids: Array) -> Array:
    return ids[..., None] / LAST_CLASS


def _get_masked_labels(scene: Scene) -> tuple[Array, Array]:
    """Returns S ∘ (1 − M) and M, both (B, H, W, 1). M excludes the pixels of the layout."""
    missing = scene.hidden * (1 - scene.layout)
    ids = jnp.where(scene.labels.any(-1), scene.labels.argmax(-1), classes.UNLABELLED)
    return _encode_ids(fill_unlabelled(ids)) * (1 - missing), missing


def _encode_true_labels(batch: Batch) -> Array:
    return _encode_ids(fill_unlabelled(batch.labels))


def _detect_true_edges(batch: Batch) -> Array:
    return detect_label_edges(_encode_true_labels(batch))
