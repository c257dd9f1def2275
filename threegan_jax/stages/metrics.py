"""Validation metrics and visualizations of the edge, label and texture stages."""

import jax.numpy as jnp
from jax import Array

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.losses.inputs import Term
from threegan_jax.scene import Scene

LUMA_WEIGHTS = (0.2125, 0.7154, 0.0721)


def get_labelled_hole(batch: Batch) -> Array:
    """Returns (B, H, W, 1): the hole minus unlabelled pixels and real vegetation, whose target is unknown."""
    return batch.hole * ((batch.labels < classes.COUNT) & (batch.labels != classes.VEGETATION))[..., None]


def compute_pooled_mean(values: Array, mask: Array) -> Term:
    """Returns each example's mean of (B, ...) `values` over `mask`, weighted by the area of `mask`."""
    axes = tuple(range(1, mask.ndim))
    count = mask.sum(axes, dtype=jnp.float32)
    return Term((values * mask).sum(axes) / jnp.maximum(count, 1), count)


def compute_edge_metrics(edges: Array, truth: Array, mask: Array) -> dict[str, Term]:
    """Returns the squared error, precision and recall of `edges` over `mask`. All are (B, H, W, 1)."""
    predicted, expected = edges > 0.5, truth > 0.5
    return {
        "error": compute_pooled_mean(jnp.square(edges - truth), mask),
        "precision": compute_pooled_mean(expected, predicted * mask),
        "recall": compute_pooled_mean(predicted, expected * mask),
    }


def compute_label_metrics(scene: Scene, batch: Batch) -> dict[str, Term]:
    """Returns the error rate and the window IoU of `scene.labels` in the labelled part of the hole."""
    ids, mask = scene.labels.argmax(-1), get_labelled_hole(batch)[..., 0]
    predicted, expected = ids == classes.WINDOW, batch.labels == classes.WINDOW
    return {
        "error": compute_pooled_mean(ids != batch.labels, mask),
        "window_iou": compute_pooled_mean(predicted & expected, (predicted | expected) * mask),
    }


def compute_image_metrics(scene: Scene, batch: Batch) -> dict[str, Term]:
    """Returns the mean absolute error of `scene.image` in the hole, and the PSNR of its whole luma."""
    error = (scene.image - batch.image) * batch.hole
    area = batch.hole.sum((1, 2, 3))
    mse = jnp.square((error * jnp.array(LUMA_WEIGHTS)).sum(-1)).mean((1, 2))
    return {
        "error": Term(jnp.abs(error).mean(-1).sum((1, 2)) / jnp.maximum(area, 1), area),
        "psnr": Term(-10 * jnp.log10(mse + 1e-10), jnp.sign(area)),
    }


def visualize_edges(scene: Scene) -> Array:
    """Returns (B, H, W, 3): edges in black on white, and in blue on grey where hidden."""
    assert scene.edges is not None
    edge_color = scene.hidden * jnp.array([0.1, 0.3, 0.9])
    return scene.edges * edge_color + (1 - scene.edges) * (1 - 0.15 * scene.hidden)


def visualize_labels(scene: Scene) -> Array:
    """Returns (B, H, W, 3): the labels in the palette's colors, dimmed where visible."""
    return scene.labels @ (classes.PALETTE[: classes.COUNT] / 255) * (0.7 + 0.3 * scene.hidden)


def visualize_image(scene: Scene) -> Array:
    """Returns the (B, H, W, 3) filled image."""
    return scene.image
