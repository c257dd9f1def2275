"""EdgeConnect (Nazeri et al. 2019): an edge stage, then a texture stage. `paper` reuses their parts."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from threegan_jax.batch import Batch
from threegan_jax.errors import InputError
from threegan_jax.losses.inputs import Comparison, Term
from threegan_jax.networks import patch_critic
from threegan_jax.networks.edgeconnect import Generator, squash
from threegan_jax.ops.canny import canny
from threegan_jax.scene import Scene, mask_inputs
from threegan_jax.stages import metrics
from threegan_jax.stages.critics import ConditionalCritic
from threegan_jax.stages.stage import Earlier, Stage

detect_photo_edges = functools.partial(canny, sigma=2.0, low=0.1, high=0.2)


class Edges(nn.Module):
    """Completes the Canny edges of the greyscale image."""

    network: Generator

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        grey = _compute_luma(scene.image) + scene.hidden  # hidden pixels are white in the input
        return complete_edges(self.network, scene, grey, detect_photo_edges(grey, scene.hidden), scene.hidden)


class Texture(nn.Module):
    """Fills the image, conditioned on the completed edges."""

    network: Generator

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        x = jnp.concatenate([scene.image + scene.hidden, require_edges(self, scene)], -1)
        return composite_image(scene, squash(self.network(x)))


def complete_edges(network: Generator, scene: Scene, grey: Array, edges: Array, missing: Array) -> Scene:
    """Sets `Scene.edges` to the composite of eq. 4, and `Scene.raw` to the network's probabilities.

    Args:
        network: the edge generator.
        scene: the scene to update.
        grey: (B, H, W, 1) masked image from which `edges` were detected.
        edges: (B, H, W, 1) known edges.
        missing: (B, H, W, 1), 1 where edges are to be predicted.
    """
    raw = nn.sigmoid(network(jnp.concatenate([grey, edges, missing], -1)))
    return scene.replace(edges=jnp.where(missing > 0, raw, edges), raw=raw)


def require_edges(module: nn.Module, scene: Scene) -> Array:
    """Returns `scene.edges`, or zeros while `module` initialises. Raises InputError if it is unset."""
    if scene.edges is None and not module.is_initializing():
        raise InputError("the model has no edges stage, which its later stages require")
    return jnp.zeros_like(scene.hole) if scene.edges is None else scene.edges


def composite_image(scene: Scene, raw: Array) -> Scene:
    """Returns `scene` with the (B, H, W, 3) output `raw`, clipped, on its hidden pixels."""
    return scene.replace(image=jnp.where(scene.hidden > 0, jnp.clip(raw, 0, 1), scene.image), raw=raw)


def make_masked_inputs(batch: Batch, keys: Array | None, earlier: Earlier | None) -> Scene:
    """Returns the input of a first stage: `batch` with its hole erased."""
    return mask_inputs(batch.image, batch.hole, batch.labels)


def make_conditioned_inputs(
    truth: Callable[[Batch], dict[str, Array]], batch: Batch, keys: Array | None, earlier: Earlier | None
) -> Scene:
    """Returns the input of a later stage: the output of `earlier`, or if None the fields `truth(batch)`."""
    scene = make_masked_inputs(batch, keys, None)
    return scene.replace(**truth(batch)) if earlier is None else earlier(scene)


def make_targets(scene: Scene, batch: Batch, truth: Array, condition: Array | None = None) -> Comparison:
    """Pairs all of `scene.raw`, visible pixels included, with `truth` of the same shape."""
    assert scene.raw is not None
    composite = jnp.where(batch.hole > 0, scene.raw, truth)
    return Comparison(raw=scene.raw, composite=composite, truth=truth, mask=batch.hole, condition=condition)


def compute_edge_metrics(truth: Callable[[Batch], Array], scene: Scene, batch: Batch) -> dict[str, Term]:
    """Returns the metrics of `scene.edges` against `truth(batch)` in the hole."""
    assert scene.edges is not None
    return metrics.compute_edge_metrics(scene.edges, truth(batch), batch.hole)


def make_networks(
    wrapper: Callable[[Generator], nn.Module],
    outputs: int,
    *,
    critic_widths: tuple[int, ...] = patch_critic.WIDTHS,
    **options: Any,
) -> dict[str, Any]:
    """Returns the `generator` and `critic` arguments of a `Stage`. `options` are fields of `Generator`."""
    network = Generator(outputs, **options)
    return {"generator": wrapper(network), "critic": ConditionalCritic(critic_widths, dtype=network.dtype)}


def build_edges(**options: Any) -> Stage:
    """Builds the stage of kind "edgeconnect_edges". `options` go to `make_networks`."""
    return Stage(
        **make_networks(Edges, 1, spectral=True, **options),
        make_inputs=make_masked_inputs,
        make_targets=lambda scene, batch: make_targets(
            scene, batch, _detect_true_edges(batch), _compute_luma(batch.image)
        ),
        compute_metrics=functools.partial(compute_edge_metrics, _detect_true_edges),
        visualize=metrics.visualize_edges,
        predicts_photo_edges=True,
    )


def build_texture(**options: Any) -> Stage:
    """Builds the stage of kind "edgeconnect_texture". `options` go to `make_networks`."""
    return Stage(
        **make_networks(Texture, 3, **options),
        make_inputs=functools.partial(
            make_conditioned_inputs, lambda batch: {"edges": _detect_true_edges(batch)}
        ),
        make_targets=lambda scene, batch: make_targets(scene, batch, batch.image),
        compute_metrics=metrics.compute_image_metrics,
        visualize=metrics.visualize_image,
    )


def _compute_luma(image: Array) -> Array:
    return (image * jnp.array(metrics.LUMA_WEIGHTS)).sum(-1, keepdims=True)


def _detect_true_edges(batch: Batch) -> Array:
    return detect_photo_edges(_compute_luma(batch.image))
