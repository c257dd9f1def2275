"""Loads and validates the API's array arguments. Files are read exactly as the commands read them."""

import os

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.masks import convert_mask, read_mask
from threegan_jax.image_files.photos import read_photo

type ImageLike = ArrayLike | str | os.PathLike[str] | Image.Image


def load_image(image: ImageLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns `image` as (H, W, 3) uint8 or uint16, and (H, W) bool transparency if its file has any."""
    if isinstance(image, str | os.PathLike):
        photo = read_photo(image)
        return photo.native_rgb, photo.transparent
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(f"image must be RGB, of shape (height, width, 3), got {image.shape}")
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"image must be uint8 or uint16, got {image.dtype}")
    return np.ascontiguousarray(image), None


def load_mask(mask: ImageLike, shape: tuple[int, ...], name: str = "mask") -> np.ndarray:
    """Returns `mask` as (H, W) bool.

    Args:
        mask: A path, a PIL image, or an array. A uint8 array is set where it is 1 if it holds only 0 and 1,
            and otherwise where it is at least 128.
        shape: The image's (H, W).
        name: The parameter that an error names.
    """
    if isinstance(mask, str | os.PathLike):
        return read_mask(mask, shape)
    if isinstance(mask, Image.Image):
        return convert_mask(mask, shape, name)
    mask = _check_shape(mask, shape, name)
    if mask.dtype == bool:
        return mask
    if mask.dtype != np.uint8:
        raise InputError(f"{name} must be bool or uint8, got {mask.dtype}")
    max_value = mask.max()
    if 1 < max_value < 128:
        raise InputError(f"{name} has the ambiguous maximum {max_value}; use 0 and 1, or 0 and 255")
    return mask > (0 if max_value == 1 else 127)


def load_labels(
    labels: ImageLike, shape: tuple[int, ...], name: str, ignored: np.ndarray | None = None
) -> np.ndarray:
    """Returns `labels` as (H, W) uint8 class ids.

    Args:
        labels: An integer array, or the path of a label file.
        shape: The image's (H, W).
        name: The parameter that an error names.
        ignored: (H, W) bool. These pixels become UNLABELLED, and are not validated.
    """
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels, shape=shape, ignored=ignored)
    labels = _check_shape(labels, shape, name)
    if not np.issubdtype(labels.dtype, np.integer):
        raise InputError(f"{name} must be integer class ids, got {labels.dtype}")
    if ignored is not None:
        labels = np.where(ignored, np.uint8(classes.UNLABELLED), labels)
    unknown = np.unique(labels[(labels < 0) | (labels >= classes.COUNT) & (labels != classes.UNLABELLED)])
    if unknown.size:
        raise InputError(
            f"unknown class ids in {name}: {', '.join(map(str, unknown[:10]))}; "
            f"use 0 to {classes.COUNT - 1}, or {classes.UNLABELLED} for unlabelled"
        )
    return np.ascontiguousarray(labels, np.uint8)


def check_nonnegative(name: str, value: int) -> None:
    """Raises InputError, naming the parameter `name`, unless `value` is an integer >= 0."""
    if not isinstance(value, int | np.integer) or value < 0:
        raise InputError(f"{name} must be an integer >= 0, got {value!r}")


def _check_shape(array: ImageLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.asarray(array)
    if array.shape != shape:
        raise InputError(f"{name} must have the image's height and width, {shape}, got {array.shape}")
    return np.ascontiguousarray(array)
