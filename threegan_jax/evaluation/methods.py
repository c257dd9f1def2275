"""The methods to score: a model, a directory of another tool's results, or any function that fills a hole."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError, get_choice
from threegan_jax.evaluation.benchmark import Case
from threegan_jax.evaluation.metrics import compute_luma, find_known_pixels
from threegan_jax.image_files.photos import read_photo
from threegan_jax.inference.chain import needs_labels
from threegan_jax.inference.inpainting import inpaint
from threegan_jax.inference.segmentation import has_segmenter
from threegan_jax.inference.snapshot import Model, ModelLike, load_model, make_model
from threegan_jax.scene import one_hot
from threegan_jax.stages import build_stage, edgeconnect, structure

# The labels that a method may be given, with their names in the tables.
LABEL_MODES = {
    "none": "none",
    "predicted": "predicted",
    "true": "true",
    "layout": "oracle layout",
    "unknown": "unknown",
}
TELEA_RADIUS = 3

_compute_boundaries = jax.jit(lambda ids: structure.compute_boundaries(one_hot(ids)))
_detect_edges = jax.jit(edgeconnect.detect_photo_edges)


class Fill(NamedTuple):
    image: np.ndarray  # HWC uint8
    labels: np.ndarray | None = None  # HW class ids
    edges: np.ndarray | None = None  # HW bool


def compute_label_edges(case: Case) -> np.ndarray:
    """Returns the (H, W) bool boundaries of the labels of `case`, which must have some."""
    return np.asarray(_compute_boundaries(np.asarray(case.labels)[None]))[0, ..., 0] > 0


def compute_photo_edges(case: Case) -> np.ndarray:
    """Returns the (H, W) bool Canny edges of the photo."""
    return np.asarray(_detect_edges(compute_luma(case.image)[None, ..., None]))[0, ..., 0] > 0


@dataclass(frozen=True)
class Method:
    name: str
    fill: Callable[[Case], Fill]  # gets `make_input(case)`, on several threads at once
    labels: str = "none"  # a key of LABEL_MODES
    true_edges: Callable[[Case], np.ndarray] = compute_label_edges  # the reference for its edges
    check: Callable[[Case], object] | None = None  # raises InputError before any method is scored

    def __post_init__(self) -> None:
        get_choice("kind of labels", self.labels, LABEL_MODES)

    @property
    def reads_labels(self) -> bool:
        return self.labels in ("true", "layout")

    def make_input(self, case: Case) -> Case:
        """Returns `case` without the pixels in the hole, and with only the labels that `labels` allows."""
        erased = case.erase_hole()
        if self.labels == "layout":
            return replace(erased, labels=case.labels)
        return erased if self.labels == "true" else replace(erased, labels=None)


def telea(name: str = "telea") -> Method:
    """Returns OpenCV's implementation of Telea's method, under `name`."""

    def fill(case: Case) -> Fill:
        return Fill(cv2.inpaint(case.image, case.mask.astype(np.uint8), TELEA_RADIUS, cv2.INPAINT_TELEA))

    return Method(name, fill)


def from_results(name: str, folder: str | os.PathLike[str], labels: str = "unknown") -> Method:
    """Scores another tool's results as they are.

    Args:
        name: the method's name in the tables.
        folder: holds `<interval>/<stem>.png` for every case.
        labels: a key of LABEL_MODES, which records what that tool was given.

    Returns:
        The method, for `evaluate`.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is no directory of results")
    read = functools.partial(_read_result, Path(folder))
    return Method(name, lambda case: Fill(read(case)), labels, check=read)


def _read_result(directory: Path, case: Case) -> np.ndarray:
    image = read_photo(directory / case.relative_path).rgb
    if image.shape != case.image.shape:
        actual, expected = (f"{x.shape[1]}×{x.shape[0]}" for x in (image, case.image))
        raise InputError(
            f"{directory / case.relative_path} is {actual}, and the benchmark's image is {expected}"
        )
    return image


def from_model(name: str, model: ModelLike = None, labels: str | None = None) -> Method:
    """Scores a model through `inpaint`.

    Args:
        name: the method's name in the tables.
        model: anything that `load_model` accepts.
        labels: a key of LABEL_MODES. The default is "predicted" if the model has a segmenter, or "none".

    Returns:
        The method, for `evaluate`.
    """
    loaded = load_model(model)
    labels = labels or ("predicted" if has_segmenter(loaded) else "none")
    if labels == "predicted" and not has_segmenter(loaded):
        raise InputError(f"{name} has no segmenter to predict labels; choose the labels none or true")
    if labels == "none" and needs_labels(loaded):
        raise InputError(f"{name} needs labels; give it the benchmark's with --labels true")
    has_photo_edges = any(build_stage(x).predicts_photo_edges for x in loaded.architectures.values())
    copy_to_device = functools.cache(lambda device: jax.device_put(loaded, device))

    def fill(case: Case) -> Fill:
        label_arguments: dict[str, Any] = {"labels": case.erase_hole().labels}
        if labels == "layout" and case.labels is not None:
            label_arguments["layout"] = np.where(
                find_known_pixels(case.labels), case.labels, classes.UNLABELLED
            )
        local_model = copy_to_device(jax.config.jax_default_device)
        result = inpaint(
            case.image, case.mask, **label_arguments, model=local_model, predict_labels=labels == "predicted"
        )
        if labels == "none" and not has_photo_edges:  # the edge and label stages had nothing to complete
            return Fill(result.image)
        return Fill(result.image, result.labels, None if result.edges is None else result.edges > 127)

    return Method(name, fill, labels, compute_photo_edges if has_photo_edges else compute_label_edges)


def make_votes_model() -> Model:
    """Returns the untrained prior with the labels that its copies vote for: the label stage's baseline."""
    return make_model(
        {"labels": {"kind": "votes"}, "texture": {"kind": "prior"}}, {"labels": {}, "texture": {}}
    )
