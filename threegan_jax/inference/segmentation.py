"""Segmentation of a photo of any size. It runs on square tiles of one size, so one program is compiled."""

import itertools
import math
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.image_files.value_range import expand_range
from threegan_jax.inference import trace_cache
from threegan_jax.inference.arguments import ImageLike, load_image, load_mask
from threegan_jax.inference.chain import SEGMENTER
from threegan_jax.inference.geometry import label_components
from threegan_jax.inference.masks.grids import WORKING_SIDE, limit_shape, resize, scale_shape
from threegan_jax.inference.snapshot import Model, ModelLike, load_model
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage

TILE, STRIDE = 256, 192
SHORT_SIDES = (256, 384)  # of the scales that are averaged; a small photo gets only the first
MAX_STRETCH_GAIN = 4.0
MAX_LONG_SIDE = 4096  # of any scale, which bounds the work on a panorama

# An extended id is a class id, or COUNT + an object id. It also indexes the channels of the probabilities.
VEHICLE, PERSON, POLE, LAWN = (
    classes.COUNT + object_id for object_id in (classes.VEHICLE, classes.PERSON, classes.POLE, classes.LAWN)
)
# Hysteresis: a component above the low threshold is kept if this fraction of the photo is above the high one.
THRESHOLDS = {
    classes.VEGETATION: (0.45, 0.8, 0.001),
    POLE: (0.4, 0.7, 0.0001),
    VEHICLE: (0.45, 0.8, 0.0002),
    PERSON: (0.45, 0.7, 0.0001),
}
WALL_VEGETATION_THRESHOLDS = (0.35, 0.6, 0.001)  # wall textures are blurred, so probabilities are lower


def has_segmenter(model: ModelLike) -> bool:
    """Returns whether `model` can predict labels."""
    return SEGMENTER in load_model(model).architectures


def has_object_head(model: ModelLike) -> bool:
    """Returns whether the segmenter of `model` detects vehicles, people, poles and lawn."""
    return bool(load_model(model).architectures.get(SEGMENTER, {}).get("objects"))


def segment(image: ImageLike, mask: ImageLike | None = None, *, model: ModelLike = None) -> np.ndarray:
    """Predicts the class of each pixel.

    Args:
        image: (H, W, 3) RGB, uint8 or uint16, or the path of a photo.
        mask: (H, W) bool or uint8, a path or a PIL image. The segmenter never reads these pixels.
        model: A snapshot, a work directory or a loaded model. By default, the shipped one.

    Returns:
        (H, W) uint8 class ids, UNLABELLED under `mask` and where a photo's file is transparent.
    """
    image, hidden = load_image(image)
    if mask is not None:
        mask = load_mask(mask, image.shape[:2])
        hidden = mask if hidden is None else hidden | mask
    probabilities = predict_probabilities(expand_range(image, hidden)[0], hidden, load_model(model))
    return to_class_ids(decode_probabilities(probabilities, image.shape), image.shape, hidden)


def predict_probabilities(
    image: np.ndarray, hidden: np.ndarray | None, model: Model, wall: bool = False
) -> np.ndarray:
    """Averages the segmenter's output over the scales in `SHORT_SIDES`.

    Args:
        image: (H, W, 3) uint8 or uint16.
        hidden: (H, W) bool, the pixels that the segmenter must not read.
        model: It has a segmenter.
        wall: Whether `image` is a wall texture. Its haze and color cast are then removed, unless the
            segmenter was trained on degraded images.

    Returns:
        (h, w, C) float32 at the largest scale: the softmax over the classes, followed by that over the
        objects if there is an object head.
    """
    if not has_segmenter(model):
        raise InputError("this model has no segmenter; give a mask or labels, or use another model")
    short, long = sorted(image.shape[:2])
    scales = {
        min(side / short, MAX_LONG_SIDE / long) for side in SHORT_SIDES if side <= max(1.2 * short, TILE)
    }
    shapes = [scale_shape(image.shape, scale) for scale in sorted(scales, reverse=True)]
    resized, resized_hidden = _resize_visible(image, hidden, shapes[0])
    if wall and not model.architectures[SEGMENTER].get("degrade"):
        resized = _stretch_levels(resized, resized_hidden == 0)
    outputs = [_predict_tiled(model, resize(resized, x), resize(resized_hidden, x) > 0) for x in shapes]
    return np.mean([resize(output, shapes[0]) for output in outputs], 0)


def decode_probabilities(probabilities: np.ndarray, shape: tuple[int, ...], wall: bool = False) -> np.ndarray:
    """Chooses each pixel's most probable class, and overlays the components that pass `THRESHOLDS`.

    Args:
        probabilities: (h, w, C) from `predict_probabilities`.
        shape: The photo's (H, W).
        wall: Whether the photo is one wall, which has no lawn.

    Returns:
        uint8 extended ids, of `shape` limited to `WORKING_SIDE`.
    """
    shape = limit_shape(shape, WORKING_SIDE)
    ids, best = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    for class_id in sorted(set(range(classes.COUNT)) - {classes.VEGETATION}):
        probability = resize(probabilities[..., class_id], shape)
        np.copyto(ids, class_id, where=probability > best)
        np.maximum(best, probability, out=best)
    if probabilities.shape[-1] > LAWN and not wall:
        ids[resize(probabilities[..., LAWN], shape) > 0.5] = LAWN
    thresholds = THRESHOLDS | ({classes.VEGETATION: WALL_VEGETATION_THRESHOLDS} if wall else {})
    for extended_id, (low, high, min_fraction) in thresholds.items():
        if extended_id < probabilities.shape[-1] and probabilities[..., extended_id].max() > high:
            probability = resize(probabilities[..., extended_id], shape)
            candidates = (probability > low) & (ids != LAWN)
            components, (seed_areas,) = label_components(candidates, candidates & (probability > high))
            np.copyto(ids, extended_id, where=(seed_areas > min_fraction * ids.size)[components])
    return ids


def to_class_ids(ids: np.ndarray, shape: tuple[int, ...], hidden: np.ndarray | None) -> np.ndarray:
    """Returns extended `ids` as class ids of `shape`: objects are OTHER, and `hidden` is UNLABELLED."""
    labels = resize_nearest(np.minimum(ids, np.uint8(classes.OTHER)), shape[:2])
    if hidden is not None:
        np.copyto(labels, classes.UNLABELLED, where=hidden)
    return labels


def _resize_visible(
    image: np.ndarray, hidden: np.ndarray | None, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean of the visible pixels in [0, 1] at `shape`, and 1 where most of a pixel is hidden."""
    max_value = np.float32(np.iinfo(image.dtype).max)
    if hidden is None or not hidden.any():
        return resize(image, shape) / max_value, np.zeros(shape, np.float32)
    visible = (~hidden).view(np.uint8) * np.uint8(255)
    resized = resize(cv2.copyTo(image, visible), shape) / max_value
    coverage = resize(visible, shape) / np.float32(255)
    return resized / np.maximum(coverage, 0.5)[..., None], (coverage < 0.5).astype(np.float32)


def _stretch_levels(image: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Maps percentiles 0.5 and 99.5 of each channel's `visible` values to 0 and 0.9, with a bounded gain."""
    if not visible.any():
        return image
    low, high = np.percentile(image[visible], (0.5, 99.5), axis=0).astype(np.float32)
    return np.clip((image - low) * np.minimum(0.9 / np.maximum(high - low, 1e-3), MAX_STRETCH_GAIN), 0, 1)


def _predict_tiled(model: Model, image: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Blends overlapping tiles under a triangular window. An image under `TILE` is padded as hidden."""
    height, width = hidden.shape
    padding = (0, max(0, TILE - height)), (0, max(0, TILE - width))
    image, hidden = np.pad(image, (*padding, (0, 0))), np.pad(hidden, padding, constant_values=True)
    ramp = np.minimum(np.arange(TILE, dtype=np.float32) + 1, np.arange(TILE, 0, -1, dtype=np.float32))
    window = np.outer(ramp, ramp)[..., None]
    channel_count = classes.COUNT + classes.OBJECT_COUNT * has_object_head(model)
    total = np.zeros((*hidden.shape, channel_count), np.float32)
    starts = [np.linspace(0, n - TILE, math.ceil((n - TILE) / STRIDE) + 1).astype(int) for n in hidden.shape]
    for top, left in itertools.product(*starts):
        tile = np.s_[top : top + TILE, left : left + TILE]
        total[tile] += window * np.asarray(trace_cache.call(_predict_tile, model, image[tile], hidden[tile]))
    return (total / total[..., : classes.COUNT].sum(-1, keepdims=True))[:height, :width]


@jax.jit
def _predict_tile(model: Model, image: Array, hidden: Array) -> Array:
    generator = build_stage(model.architectures[SEGMENTER]).generator
    scene: Any = generator.apply(
        model.variables[SEGMENTER], mask_inputs(image[None], hidden[None, ..., None])
    )
    heads = [logits for logits in (scene.logits, scene.object_logits) if logits is not None]
    return jnp.concatenate([jax.nn.softmax(logits[0]) for logits in heads], -1)
