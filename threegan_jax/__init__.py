"""Removes trees and other occluders from photos of building walls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threegan_jax.city.api import clean_city
    from threegan_jax.errors import InputError
    from threegan_jax.inference.inpainting import Result, inpaint
    from threegan_jax.inference.masks.detection import find_objects
    from threegan_jax.inference.segmentation import segment
    from threegan_jax.inference.snapshot import load_model
    from threegan_jax.plugins.metrics import register_metric
    from threegan_jax.stages.registry import register_stage

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Result",
    "clean_city",
    "find_objects",
    "inpaint",
    "load_model",
    "register_metric",
    "register_stage",
    "segment",
]

# Imported on first use, so that `threegan --help` does not wait for JAX.
_HOMES = {
    "InputError": "errors",
    "Result": "inference.inpainting",
    "clean_city": "city.api",
    "find_objects": "inference.masks.detection",
    "inpaint": "inference.inpainting",
    "load_model": "inference.snapshot",
    "register_metric": "plugins.metrics",
    "register_stage": "stages.registry",
    "segment": "inference.segmentation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
