"""The segmenter stage. It classifies visible pixels, and predicts nothing for hidden ones."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.losses.inputs import Comparison, Term
from threegan_jax.losses.partial_labels import get_allowed_classes, get_object_targets, has_vegetation_labels
from threegan_jax.networks import resnet
from threegan_jax.networks.pretrained import load_pretrained
from threegan_jax.networks.segmenter import OUTPUT_STRIDE, SegmenterNet, upsample_bilinear
from threegan_jax.scene import Scene, mask_inputs, one_hot
from threegan_jax.stages import degradation
from threegan_jax.stages.stage import Earlier, Stage, Variables


class Segmenter(nn.Module):
    """Sets a scene's `labels` and their logits and, with `objects`, its `object_logits`."""

    widths: tuple[int, ...]
    head: tuple[int, ...]
    dtype: DTypeLike
    objects: bool = False
    normalize_exposure: bool = False

    @nn.compact
    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | None = None) -> Scene:
        network = SegmenterNet(
            self.widths, self.head, self.dtype, self.objects, self.normalize_exposure, name="network"
        )
        logits, object_logits = jax.tree.map(
            lambda x: upsample_bilinear(x, OUTPUT_STRIDE), network(scene.image, scene.hidden)
        )
        labels = nn.softmax(logits) * (1 - scene.hidden)
        return scene.replace(logits=logits, labels=labels, object_logits=object_logits)


def make_inputs(batch: Batch, keys: Array | None, earlier: Earlier | None, degrade: bool = False) -> Scene:
    """Returns the masked `batch`, augmented if there are `keys` (B,)."""

    def augment(key: Array, image: Array, labels: Array) -> Array:
        image = degradation.recolor(key, image, labels)
        return degradation.degrade(jax.random.fold_in(key, 4), image, labels) if degrade else image

    image = batch.image if keys is None else jax.vmap(augment)(keys, batch.image, batch.labels)
    return mask_inputs(image, batch.hole)


def make_targets(scene: Scene, batch: Batch) -> Comparison:
    """Returns the loss targets. Unlike those of the other stages, they cover the visible pixels."""
    return Comparison(
        raw=scene.labels,
        composite=scene.labels,
        truth=one_hot(batch.labels),
        mask=1 - batch.hole,
        logits=scene.logits,
    )


def compute_metrics(scene: Scene, batch: Batch) -> dict[str, Term]:
    """Returns the pixel error, pooled IoUs, and the vegetation predicted in sets that do not label it."""
    predicted = scene.labels.argmax(-1)
    visible = batch.hole[..., 0] == 0
    labelled = visible & (batch.labels != classes.UNLABELLED)
    incorrect = (one_hot(predicted) * get_allowed_classes(batch)).sum(-1) == 0

    def compute_class_iou(class_id: int) -> Term:
        set_has_class = ~batch.meanings[:, classes.WALL, class_id, None, None]
        return _compute_iou(predicted == class_id, batch.labels == class_id, labelled & set_has_class)

    unmarked = visible & ~has_vegetation_labels(batch) & (batch.labels != classes.VEGETATION)
    metrics = {
        "error": _compute_fraction(incorrect, labelled),
        "vegetation_iou": compute_class_iou(classes.VEGETATION),
        "window_iou": compute_class_iou(classes.WINDOW),
        "unmarked_vegetation": _compute_fraction(predicted == classes.VEGETATION, unmarked),
    }
    if scene.object_logits is not None:
        objects, targets = scene.object_logits.argmax(-1), get_object_targets(batch)
        valid = visible & (targets != classes.UNLABELLED)
        for object_id, name in list(enumerate(classes.OBJECT_NAMES))[1:]:
            metrics[f"{name}_iou"] = _compute_iou(objects == object_id, targets == object_id, valid)
    return metrics


def _compute_fraction(selected: Array, valid: Array) -> Term:
    area = valid.sum((1, 2)).astype(jnp.float32)
    return Term((selected & valid).sum((1, 2)) / jnp.maximum(area, 1), area)


def _compute_iou(predicted: Array, target: Array, valid: Array) -> Term:
    return _compute_fraction(predicted & target, (predicted | target) & valid)


def visualize(scene: Scene) -> Array:
    """Returns (B, H, W, 3): the image blended with the class colors."""
    colors = scene.labels @ (classes.PALETTE[: classes.COUNT] / 255)
    return (scene.image + colors) / 2


def load_backbone(repository: str, variables: Variables) -> Variables:
    """Returns `variables` with the backbone weights of the timm model `repository`."""
    network = variables["params"]["network"]
    backbone = resnet.convert_timm_weights(load_pretrained(repository), network["backbone"])
    return {"params": {"network": {**network, "backbone": backbone}}}


def build(
    dtype: DTypeLike,
    backbone: str = "",
    widths: tuple[int, ...] = resnet.WIDTHS,
    head: tuple[int, ...] = (48, 96, 128),
    objects: bool = False,
    normalize_exposure: bool = False,
    degrade: bool = False,
) -> Stage:
    """Builds the stage from the options of its architecture.

    Args:
        dtype: The computation type.
        backbone: A timm ResNet-18 to initialize from. Without one, any `widths` are valid.
        widths: The backbone's channel counts at strides 4, 8 and 16.
        head: The decoder's channel counts at the same strides.
        objects: Adds a second output, over `classes.OBJECT_NAMES`.
        normalize_exposure: Standardizes the brightness and contrast of each input.
        degrade: Adds railing shadows, dusk and aerial imaging to the training augmentation.

    Returns:
        The stage.
    """
    return Stage(
        generator=Segmenter(widths, head, dtype, objects, normalize_exposure),
        make_inputs=functools.partial(make_inputs, degrade=degrade),
        make_targets=make_targets,
        compute_metrics=compute_metrics,
        visualize=visualize,
        pretrain=functools.partial(load_backbone, backbone) if backbone else None,
        pretrained_repositories=(backbone,) if backbone else (),
    )
