"""Small segmenters, loss inputs, and synthetic scenes whose segmentation is known."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.classes import OTHER, RAILING, SKY, VEGETATION, WALL
from threegan_jax.datasets.samples import get_meanings
from threegan_jax.inference import segmentation
from threegan_jax.inference.segmentation import LAWN, PERSON, POLE, VEHICLE
from threegan_jax.inference.snapshot import make_model
from threegan_jax.losses.inputs import LossInputs
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage, segmenter

TINY_SEGMENTER = {"kind": "segmenter", "widths": (4, 4, 4), "head": (4, 4, 4)}
COLORS = {
    WALL: (210, 190, 160),
    RAILING: (20, 20, 20),
    VEGETATION: (50, 110, 40),
    SKY: (150, 190, 250),
    OTHER: (90, 90, 90),
    VEHICLE: (200, 30, 30),
    PERSON: (30, 30, 200),
    POLE: (60, 60, 70),
    LAWN: (130, 170, 40),
}


def make_random_model(architectures, scale=0.1):
    rng, scene = np.random.default_rng(0), mask_inputs(np.zeros((1, 256, 256, 3)), np.zeros((1, 256, 256, 1)))
    shapes = {
        name: jax.eval_shape(build_stage(architecture).generator.init, jax.random.key(0), scene)
        for name, architecture in architectures.items()
    }
    return make_model(
        architectures, jax.tree.map(lambda x: rng.normal(0, scale, x.shape).astype(x.dtype), shapes)
    )


def make_loss_inputs(origin, labels, probabilities, hole=0.0, objects=None, object_probabilities=None):
    """Returns the inputs for one example of the set `origin`, with the predicted `probabilities`."""
    labels = np.uint8(labels)[None]
    hole = np.broadcast_to(np.float32(hole), labels.shape)[..., None]
    meanings, objects = get_meanings(origin)[None], None if objects is None else jnp.uint8(objects)[None]
    batch = Batch(np.zeros((*labels.shape, 3)), jnp.asarray(labels), hole, jnp.asarray(meanings), objects)
    probabilities = jnp.broadcast_to(probabilities, (*labels.shape, classes.COUNT))
    scene = mask_inputs(batch.image, hole).replace(logits=jnp.log(probabilities), labels=probabilities)
    if object_probabilities is not None:
        shape = *labels.shape, classes.OBJECT_COUNT
        scene = scene.replace(object_logits=jnp.log(jnp.broadcast_to(object_probabilities, shape)))
    fields = dict.fromkeys(field.name for field in dataclasses.fields(LossInputs))
    return LossInputs(
        **fields | vars(segmenter.make_targets(scene, batch)) | {"scene": scene, "batch": batch}
    )


def make_disk(shape, row, column, radius):
    rows, columns = np.indices(shape)
    return np.hypot(rows - row, columns - column) <= radius


def render_ids(ids):
    """Returns an image with one color for each extended id."""
    palette = np.zeros((256, 3), np.uint8)
    palette[list(COLORS)] = list(COLORS.values())
    return palette[ids]


def mock_segmenter(monkeypatch, ids, *, objects=True, vegetation_floor=0.0):
    """Returns a prior model whose segmenter predicts the extended `ids` for any photo."""
    probabilities = np.eye(classes.COUNT, dtype=np.float32)[np.minimum(ids, OTHER)]
    probabilities[..., VEGETATION] = np.maximum(probabilities[..., VEGETATION], vegetation_floor)
    if objects:
        object_ids = np.maximum(ids.astype(int) - classes.COUNT, 0)
        probabilities = np.dstack([probabilities, np.eye(classes.OBJECT_COUNT, dtype=np.float32)[object_ids]])
    monkeypatch.setattr(segmentation, "predict_probabilities", lambda *_: probabilities)
    architectures = {"segmenter": TINY_SEGMENTER | {"objects": objects}, "texture": {"kind": "prior"}}
    return make_model(architectures, {"segmenter": {}, "texture": {}})
