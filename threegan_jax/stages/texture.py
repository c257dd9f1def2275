"""The `default` texture stage: a context U-Net, a selector over the prior's copies, and a refinement U-Net.

Every output layer is initialised to zero, so the untrained stage returns the prior's blend. The networks are
conditioned on `Scene.fidelity`, the weight of the pixel loss, which varies in training. One run therefore
learns the whole trade-off between distortion and perceptual quality.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax import classes
from threegan_jax.networks.copy_selector import CopySelector
from threegan_jax.networks.unet import PixelHead, UNet, rms_norm
from threegan_jax.ops import filters
from threegan_jax.prior.blending import Copies
from threegan_jax.scene import PriorState, Scene
from threegan_jax.stages import inputs, prior, structure
from threegan_jax.stages.critics import FeatureCritic
from threegan_jax.stages.stage import Stage

INITIAL_PREDICTED_ERROR = 0.1


def _compute_copy_features(
    copies: Copies, logits: Array, source_ids: Array, labels: Array, blend: Array
) -> Array:
    """Computes the selector's input for one image.

    Args:
        copies: the image's copies.
        logits: (2, K, h, w) prior logits.
        source_ids: (K, H, W), from `prior.shift_class_ids`.
        labels: (H, W, COUNT) completed labels.
        blend: (H, W, 3) prior blend.

    Returns:
        (K, C, h, w) features of each copy in each cell.
    """
    # Labels and detail are compared at every second pixel. The green channel approximates luminance.
    expected, blend = jnp.moveaxis(labels[::2, ::2], -1, 0), jnp.moveaxis(blend, -1, 0)
    unexpected = expected.sum(0) - expected
    blend_detail = 12 * _high_pass(blend[1])[::2, ::2]

    def compare_copy(ids: Array, detail: Array) -> Array:
        conflict = sum((ids[::2, ::2] == c + 1) * unexpected[c] for c in range(classes.COUNT))
        green = 12 * detail[1, ::2, ::2]
        return filters.pool(jnp.stack([3 * conflict, jnp.abs(green), jnp.abs(green - blend_detail)]), 2)

    red, green, blue = jnp.moveaxis(8 * (copies.colors + copies.offset - filters.pool(blend)), 1, 0)
    rows, columns, signs = copies.transforms.T
    transform_features = [
        2 * copies.scores,
        jnp.abs(rows) < 4,
        (jnp.abs(columns) < 4) & (signs > 0),
        signs < 0,
        jnp.tanh(rows / 64),
        jnp.where(signs > 0, jnp.exp(-jnp.hypot(rows, columns) / 48), 0),
    ]
    cell_features = [
        *(jnp.broadcast_to(feature[:, None, None], green.shape) for feature in transform_features),
        copies.visible_fraction,
        copies.valid_fraction,
        copies.overlap,
        4 * nn.softmax(logits[1], 0),
        jnp.maximum(logits[0] - logits[0].max(0), -8) / 3,
        *(x * copies.valid_fraction for x in (green, jnp.abs(green), red - green, blue - green)),
        8 * copies.offset[:, 1],
        8 * jnp.abs(copies.offset).mean(1),
    ]
    pixel_features = filters.map_batch(compare_copy, source_ids, copies.detail)
    return jnp.concatenate([jnp.stack(cell_features, 1), copies.errors / 2, pixel_features], 1)


def _high_pass(x: Array) -> Array:
    return x - filters.upsample(filters.pool(x))


def _zero_copies(scene: Scene, state: PriorState) -> PriorState:
    """Returns `state` with only the base color, for the ablation of the prior."""
    copies = jax.tree.map(jnp.zeros_like, state.copies).replace(base_color=state.copies.base_color)
    return prior.make_prior_state(scene, copies, jnp.zeros_like(state.logits))


class TextureGenerator(nn.Module):
    """Fills `Scene.image`, and sets `Scene.raw` and `Scene.predicted_error`. `build` describes the fields."""

    planner: tuple[int, int, int]
    painter: tuple[int, int, int]
    chooser: int
    copies: bool
    fidelity: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        state, hidden = prior.get_prior_state(scene), scene.hidden
        if not self.copies:
            state = _zero_copies(scene, state)
        fidelity = jnp.full(len(scene.image), self.fidelity) if scene.fidelity is None else scene.fidelity
        log_fidelity = jnp.log(fidelity)[:, None, None, None] * hidden
        conditioning = [scene.labels, scene.layout, structure.get_edges(scene), log_fidelity]
        planner = UNet(filters.CELL, self.planner[:2], self.planner[2], name="planner")
        x = jnp.concatenate([prior.encode_blend(state, hidden), *conditioning], -1)
        context = planner(x.astype(self.dtype))

        # A hidden source pixel holds the first-pass fill, whose labels are the votes.
        source_labels = jnp.where(hidden > 0, 0.0 if scene.votes is None else scene.votes, scene.labels)
        source_ids = prior.shift_class_ids(state.copies, source_labels)
        copy_features = jax.vmap(_compute_copy_features)(
            state.copies, state.logits, source_ids, scene.labels, state.blend
        )
        selector = CopySelector(self.chooser, name="chooser")
        logits = selector(state.logits, copy_features, state.copies.transforms, context)
        if scene.controls is not None:
            conflicts = prior.compute_class_conflicts(state.copies, source_labels, scene.labels)
            penalty = jnp.asarray(scene.controls.class_penalty)[:, None, None, None] * conflicts
            logits -= jnp.stack([scale * penalty for scale in prior.BIAS_SCALES], 1)
        state = prior.make_prior_state(scene, state.copies, logits)

        detail = jnp.moveaxis(_high_pass(jnp.moveaxis(state.blend, -1, 1)), 1, -1)
        painter = UNet(2, self.painter[:2], self.painter[2], name="painter")
        x = jnp.concatenate(
            [prior.encode_blend(state, hidden), 8 * detail, 8 * state.color_delta[..., 1:2], log_fidelity], -1
        )
        features = painter(x.astype(self.dtype), rms_norm(context))
        residual, detail_gain, delta_gain = jnp.split(PixelHead(2, 5, name="retouch")(features), [3, 4], -1)
        # A direct color head gives the planner gradients while the painter's output layer is still zero.
        tint = PixelHead(1, 3, name="tint")(rms_norm(context))
        residual += 0.3 * jnp.moveaxis(filters.upsample(jnp.moveaxis(tint, -1, 1)), 1, -1)
        raw = (
            state.blend + 0.1 * residual + 0.25 * detail_gain * detail + 0.5 * delta_gain * state.color_delta
        )

        # The gradient is stopped, so that the error head's loss does not affect the image.
        log_error = PixelHead(1, 1, name="doubt")(jax.lax.stop_gradient(rms_norm(context)))[..., 0]
        error = filters.upsample(INITIAL_PREDICTED_ERROR * jnp.exp(jnp.minimum(0.25 * log_error, 3)))
        return scene.replace(
            prior=state,
            image=jnp.where(hidden > 0, jnp.clip(raw, 0, 1), scene.image),
            raw=raw,
            predicted_error=error[..., None] * hidden,
            fidelity=fidelity,
        )


def build(
    dtype: DTypeLike,
    planner: tuple[int, int, int],
    painter: tuple[int, int, int],
    chooser: int,
    copies: bool,
    fidelity: float,
    critic_width: int,
    critic_layers: tuple[str, ...],
) -> Stage:
    """Builds the stage of kind "texture".

    Args:
        dtype: the computation type.
        planner: the outer width, inner width and depth of the context U-Net.
        painter: the same of the refinement U-Net.
        chooser: the width of the `CopySelector`.
        copies: False to ablate the prior's copies.
        fidelity: the value for a scene whose `fidelity` is None.
        critic_width: the channel count of the critic's heads.
        critic_layers: the VGG layers that each get a critic head.
    """
    generator = TextureGenerator(planner, painter, chooser, copies, fidelity, dtype)
    return inputs.make_texture_stage(generator, FeatureCritic(critic_width, critic_layers, dtype))
