"""The training inputs and targets of the `default` texture stage."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.losses.inputs import Comparison
from threegan_jax.scene import Scene, mask_inputs
from threegan_jax.stages import metrics
from threegan_jax.stages.stage import Earlier, Stage

# Fractions of the examples with no labels, and with the true labels in the hole. The rest get the label
# stage's completion.
UNLABELLED_FRACTION, LAYOUT_FRACTION = 0.3, 0.25
EDGE_DROPOUT = 0.1  # the fraction with no completed edges, so that a stage also works without the edge stage
MAX_FIDELITY = 3.0  # training samples `Scene.fidelity` log-uniformly between this and its reciprocal


def get_vegetation_mask(batch: Batch) -> Array:
    """Returns (B, H, W, 1), 1 on real vegetation, which is neither a source nor a target."""
    return (batch.labels == classes.VEGETATION)[..., None].astype(jnp.float32)


def make_inputs(batch: Batch, keys: Array | None, earlier: Earlier | None) -> Scene:
    """Masks `batch`, and samples each example's conditioning: labels, edges and fidelity.

    Args:
        batch: the unmasked examples.
        keys: (B,) random keys, or None for validation, which samples nothing.
        earlier: the frozen edge and label stages. If None, labelled examples get the true labels.

    Returns:
        The texture generator's input.
    """
    samples = jnp.full((3, len(batch.image)), 0.5) if keys is None else _sample_uniform(keys)
    label_sample, edge_sample, fidelity_sample = samples
    has_labels = (label_sample >= UNLABELLED_FRACTION)[:, None, None]
    has_layout = has_labels if earlier is None else (label_sample >= 1 - LAYOUT_FRACTION)[:, None, None]
    scene = mask_inputs(
        batch.image,
        batch.hole,
        jnp.where(has_labels, batch.labels, classes.UNLABELLED),
        unusable=get_vegetation_mask(batch),
        layout=jnp.where(has_layout & (batch.labels != classes.VEGETATION), batch.labels, classes.UNLABELLED),
    )
    scene = scene if earlier is None else earlier(scene)
    if scene.edges is not None:
        drop_edges = (edge_sample < EDGE_DROPOUT)[:, None, None, None]
        scene = scene.replace(edges=scene.edges * (1 - drop_edges * scene.hidden))
    return scene if keys is None else scene.replace(fidelity=MAX_FIDELITY ** (2 * fidelity_sample - 1))


def _sample_uniform(keys: Array) -> Array:
    """Returns (3, B) samples in [0, 1) from (B,) `keys`."""
    return jax.vmap(lambda key: jax.random.uniform(key, (3,)))(keys).T


def make_targets(scene: Scene, batch: Batch) -> Comparison:
    """Pairs `scene.raw` with `batch.image`, on the hole minus real vegetation."""
    assert scene.raw is not None
    mask = batch.hole * (1 - get_vegetation_mask(batch))
    composite = jnp.where(mask > 0, scene.raw, batch.image)
    return Comparison(raw=composite, composite=composite, truth=batch.image, mask=mask)


def make_texture_stage(generator: nn.Module, critic: nn.Module | None = None) -> Stage:
    """Returns a stage that trains `generator`, which sets `Scene.image` and `Scene.raw`, against `critic`."""
    return Stage(
        generator=generator,
        critic=critic,
        make_inputs=make_inputs,
        make_targets=make_targets,
        compute_metrics=metrics.compute_image_metrics,
        visualize=metrics.visualize_image,
    )
