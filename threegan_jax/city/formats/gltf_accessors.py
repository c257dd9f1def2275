"""Decodes the vertex attributes and triangles of a glTF primitive."""

import DracoPy
import numpy as np

from threegan_jax.city.formats.gltf_container import GltfContainer, Json
from threegan_jax.city.mesh import check_triangle_count

_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 4, 5, 6


def read_primitive(
    container: GltfContainer, primitive: Json, names: list[str]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Returns (T, 3) vertex indices, and (N, width) float64 values for each attribute in `names`."""
    accessors = [container.document["accessors"][primitive["attributes"][name]] for name in names]
    if draco := primitive.get("extensions", {}).get("KHR_draco_mesh_compression"):
        decoded = DracoPy.decode(bytes(container.read_view(draco["bufferView"])))
        indices = np.asarray(decoded.faces, np.int64).reshape(-1, 3)
        arrays = [
            decoded.get_attribute_by_unique_id(draco["attributes"][name])["data"]
            if name in draco["attributes"]
            else _read_accessor(container, accessor)
            for name, accessor in zip(names, accessors, strict=True)
        ]
    else:
        arrays = [_read_accessor(container, accessor) for accessor in accessors]
        if "indices" in primitive:
            sequence = _read_accessor(container, container.document["accessors"][primitive["indices"]])[:, 0]
        else:
            sequence = np.arange(len(arrays[0]))
        indices = _assemble_triangles(sequence.astype(np.int64), primitive.get("mode", TRIANGLES))
    return indices, [_normalize(*pair) for pair in zip(arrays, accessors, strict=True)]


def _read_accessor(container: GltfContainer, accessor: Json) -> np.ndarray:
    check_triangle_count(accessor["count"] // 3)
    width, component_type = _WIDTHS[accessor["type"]], accessor["componentType"]
    values = _read_array(container, accessor, (accessor["count"], width), component_type)
    if sparse := accessor.get("sparse"):
        rows = _read_array(
            container, sparse["indices"], (sparse["count"], 1), sparse["indices"]["componentType"]
        )
        values = values.copy()
        values[rows[:, 0]] = _read_array(
            container, sparse["values"], (sparse["count"], width), component_type
        )
    return values


def _read_array(
    container: GltfContainer, item: Json, shape: tuple[int, int], component_type: int
) -> np.ndarray:
    dtype = np.dtype(_DTYPES[component_type])
    if "bufferView" not in item:
        return np.zeros(shape, dtype)
    stride = container.document["bufferViews"][item["bufferView"]].get("byteStride")
    strides = stride or shape[1] * dtype.itemsize, dtype.itemsize
    return np.ndarray(
        shape, dtype, container.read_view(item["bufferView"]), item.get("byteOffset", 0), strides
    )


def _normalize(values: np.ndarray, accessor: Json) -> np.ndarray:
    floats = np.asarray(values, np.float64).reshape(len(values), -1)
    if accessor.get("normalized") and np.asarray(values).dtype.kind in "iu":
        return np.maximum(floats / np.iinfo(_DTYPES[accessor["componentType"]]).max, -1)
    return floats


def _assemble_triangles(sequence: np.ndarray, mode: int) -> np.ndarray:
    if mode == TRIANGLES:
        return sequence[: len(sequence) // 3 * 3].reshape(-1, 3)
    first = np.arange(max(0, len(sequence) - 2))
    if mode == TRIANGLE_FAN:
        return sequence[np.column_stack([0 * first, first + 1, first + 2])]
    return sequence[np.column_stack([first, first + 1 + first % 2, first + 2 - first % 2])]
