"""The `default` edge and label stages. Each predicts a correction to the votes of the prior's copies."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.losses.inputs import Comparison, Term
from threegan_jax.networks.unet import PixelHead, UNet
from threegan_jax.scene import PriorState, Scene, mask_inputs, one_hot
from threegan_jax.stages import inputs, metrics, prior
from threegan_jax.stages.critics import ConditionalCritic
from threegan_jax.stages.stage import Earlier, Stage

PATCH_SIZE = 4


def compute_boundaries(labels: Array) -> Array:
    """Returns (B, H, W, 1) from one-hot `labels`: 1 on both sides of a boundary between two classes."""
    ids = (labels * jnp.arange(1, classes.COUNT + 1)).sum(-1, keepdims=True)
    padded = jnp.pad(ids, ((0, 0), (1, 1), (1, 1), (0, 0)))
    neighbours = padded[:, :-2, 1:-1], padded[:, 2:, 1:-1], padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]
    return jnp.sign(sum(ids * other * jnp.abs(ids - other) for other in neighbours))


def compute_visible_edges(scene: Scene) -> Array:
    """Returns the (B, H, W, 1) class boundaries between visible pixels."""
    return compute_boundaries(scene.labels * (1 - scene.hidden))


def get_edges(scene: Scene) -> Array:
    """Returns (B, H, W, 1) `scene.edges`, or the visible edges if no edge stage has run."""
    return compute_visible_edges(scene) if scene.edges is None else scene.edges


def _get_label_votes(scene: Scene, state: PriorState) -> Array:
    """Returns (B, H, W, COUNT) `scene.votes`, or computes them if no earlier stage has."""
    if scene.votes is not None:
        return scene.votes
    all_ids = jnp.arange(1, classes.COUNT + 1, dtype=jnp.int8)[:, None, None]
    source_ids = prior.shift_class_ids(state.copies, scene.labels * (1 - scene.hidden))
    votes = prior.average_over_copies(state, source_ids, lambda ids: ids == all_ids)
    # A copy whose source is hidden has no label, so the votes are renormalised over the other copies.
    return votes / (votes.sum(-1, keepdims=True) + 0.01)


def _compute_edge_votes(scene: Scene, state: PriorState) -> Array:
    edges = compute_visible_edges(scene)[..., 0].astype(jnp.int8)
    return prior.average_over_copies(state, prior.shift_by_copies(state.copies, edges), lambda x: x[None])


def _get_prediction_mask(scene: Scene) -> Array:
    """Returns (B, H, W, 1): the hidden pixels outside the layout, in examples that have any labels."""
    has_labels = scene.labels.max((1, 2, 3), keepdims=True)
    return scene.hidden * (1 - scene.layout) * has_labels


def _complete_labels(scene: Scene, state: PriorState, votes: Array, correction: Array | float) -> Scene:
    logits = jnp.log(votes + 0.05) + correction
    # Vegetation is what is being removed, so it is never predicted.
    excluded = jnp.arange(classes.COUNT) == classes.VEGETATION
    if scene.controls is not None:
        excluded |= jnp.asarray(scene.controls.excluded_classes)[:, None, None]
    logits = jnp.where(excluded, -1e4, logits)
    labels = jnp.where(_get_prediction_mask(scene) > 0, nn.softmax(logits), scene.labels)
    return scene.replace(prior=state, votes=votes, labels=labels, logits=logits)


class Votes(nn.Module):
    """Completes the labels with the uncorrected votes: the baseline for the label stage."""

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        state = prior.get_prior_state(scene)
        return _complete_labels(scene, state, _get_label_votes(scene, state), 0.0)


class VoteCorrector(nn.Module):
    """The U-Net of the edge and label generators."""

    widths: tuple[int, int]
    depth: int
    dtype: DTypeLike

    def predict_correction(
        self, scene: Scene, state: PriorState, votes: Array, edges: Array, channel_count: int
    ) -> Array:
        """Returns (B, H, W, `channel_count`) logits from the blend, the label `votes` and `edges`."""
        labels = jnp.where(scene.hidden > scene.layout, votes, scene.labels)
        x = jnp.concatenate([prior.encode_blend(state, scene.hidden), labels, 2 * edges], -1)
        return PixelHead(PATCH_SIZE, channel_count)(
            UNet(PATCH_SIZE, self.widths, self.depth, wide=False)(x.astype(self.dtype))
        )


class EdgeGenerator(VoteCorrector):
    """Completes the class boundaries, and sets `Scene.edges` and `Scene.logits`."""

    @nn.compact
    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        state = prior.get_prior_state(scene)
        label_votes, edge_votes = _get_label_votes(scene, state), _compute_edge_votes(scene, state)
        known_edges, predicted = compute_boundaries(scene.labels), _get_prediction_mask(scene) > 0
        initial_edges = jnp.where(predicted, edge_votes, known_edges)
        logits = jnp.log((edge_votes + 0.05) / (1.05 - edge_votes))
        logits += self.predict_correction(scene, state, label_votes, initial_edges, 1)
        edges = jnp.where(predicted, nn.sigmoid(logits), known_edges)
        return scene.replace(prior=state, votes=label_votes, edges=edges, logits=logits)


class LabelGenerator(VoteCorrector):
    """Completes `Scene.labels`, and sets `Scene.logits`."""

    @nn.compact
    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        state = prior.get_prior_state(scene)
        votes = _get_label_votes(scene, state)
        correction = self.predict_correction(scene, state, votes, get_edges(scene), classes.COUNT)
        return _complete_labels(scene, state, votes, correction)


def _make_inputs(batch: Batch, keys: Array | None, earlier: Earlier | None) -> Scene:
    scene = mask_inputs(batch.image, batch.hole, batch.labels, unusable=inputs.get_vegetation_mask(batch))
    if earlier is None:
        return scene
    scene = earlier(scene)
    if keys is None:
        return scene
    drop_edges = jax.vmap(jax.random.uniform)(keys)[:, None, None, None] < inputs.EDGE_DROPOUT
    return scene.replace(edges=jnp.where(drop_edges, compute_visible_edges(scene), get_edges(scene)))


def _make_targets(logits: Array, output: Array, truth: Array, batch: Batch, condition: Array) -> Comparison:
    mask = metrics.get_labelled_hole(batch)
    composite = jnp.where(mask > 0, output, truth)
    return Comparison(
        raw=composite, composite=composite, truth=truth, mask=mask, condition=condition, logits=logits
    )


def _make_edge_targets(scene: Scene, batch: Batch) -> Comparison:
    assert scene.logits is not None
    labels = one_hot(batch.labels)
    return _make_targets(scene.logits, nn.sigmoid(scene.logits), compute_boundaries(labels), batch, labels)


def _make_label_targets(scene: Scene, batch: Batch) -> Comparison:
    assert scene.logits is not None
    labels = one_hot(batch.labels)
    return _make_targets(scene.logits, nn.softmax(scene.logits), labels, batch, compute_boundaries(labels))


def _compute_edge_metrics(scene: Scene, batch: Batch) -> dict[str, Term]:
    targets = _make_edge_targets(scene, batch)
    return metrics.compute_edge_metrics(targets.composite, targets.truth, targets.mask)


def _make_critic(width: int, dtype: DTypeLike) -> nn.Module:
    return ConditionalCritic((width, 2 * width, 4 * width), (2, 2, 2), dtype)


def _make_label_stage(generator: nn.Module, critic: nn.Module | None) -> Stage:
    return Stage(
        generator=generator,
        critic=critic,
        make_inputs=_make_inputs,
        make_targets=_make_label_targets,
        compute_metrics=metrics.compute_label_metrics,
        visualize=metrics.visualize_labels,
    )


def build_edges(dtype: DTypeLike, widths: tuple[int, int], depth: int, critic_width: int) -> Stage:
    """Builds the stage of kind "edges".

    Args:
        dtype: the computation type.
        widths: the U-Net's outer and inner channel counts.
        depth: the U-Net's number of attention blocks.
        critic_width: the channel count of the critic's first layer.
    """
    return Stage(
        generator=EdgeGenerator(widths, depth, dtype),
        critic=_make_critic(critic_width, dtype),
        make_inputs=_make_inputs,
        make_targets=_make_edge_targets,
        compute_metrics=_compute_edge_metrics,
        visualize=metrics.visualize_edges,
    )


def build_labels(dtype: DTypeLike, widths: tuple[int, int], depth: int, critic_width: int) -> Stage:
    """Builds the stage of kind "labels", with the arguments of `build_edges`."""
    return _make_label_stage(LabelGenerator(widths, depth, dtype), _make_critic(critic_width, dtype))


def build_votes(dtype: DTypeLike) -> Stage:
    """Builds the stage of kind "votes", which has no weights."""
    return _make_label_stage(Votes(), None)
