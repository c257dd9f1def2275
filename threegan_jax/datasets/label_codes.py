"""Both label planes in one byte a pixel, so that cropping and resizing handle a single array.

The low four bits hold the class id, and the high four the object id plus one. A plain class id is therefore
the code of that class with an unknown object, and UNLABELLED is its own code.
"""

from typing import Any

from threegan_jax.classes import UNLABELLED

OBJECT_STRIDE = 16


def pack_labels(labels: Any, objects: Any) -> Any:
    """Returns the codes of uint8 `labels` and `objects`: NumPy or TensorFlow arrays of one shape.

    The object must be unknown wherever the class is.
    """
    return labels + (objects + 1) * OBJECT_STRIDE  # UNLABELLED + 1 wraps to 0


def unpack_labels(codes: Any) -> tuple[Any, Any]:
    """Returns the class ids and the object ids of uint8 `codes`, a NumPy or JAX array."""
    unlabelled = (codes == UNLABELLED).astype(codes.dtype) * UNLABELLED
    return codes % OBJECT_STRIDE | unlabelled, codes // OBJECT_STRIDE - 1 | unlabelled
