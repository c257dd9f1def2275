"""Reads the scene of a glTF 2.0, GLB or b3dm file."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from threegan_jax.city.coordinates import UP_ROTATIONS
from threegan_jax.city.formats.gltf_accessors import TRIANGLES, read_primitive
from threegan_jax.city.formats.gltf_container import (
    GltfContainer,
    Json,
    UnsupportedEncodingError,
    open_container,
)
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.mesh import Mesh, MeshBuilder, Surface, Texture, find_texture
from threegan_jax.errors import InputError

_FEATURE_ATTRIBUTES = ("_BATCHID", "_FEATURE_ID_0")
_ID_PROPERTIES = ("gml_id", "gml:id", "gmlId", "id", "ID", "name")  # of a b3dm batch table


def list_references(source: ModelSource) -> list[Texture]:
    """Returns the external buffers and images."""
    document = open_container(source.directory, source.path).document
    uris = [item.get("uri", "data:") for key in ("buffers", "images") for item in document.get(key, ())]
    uris.append(document.get("extensions", {}).get("EXT_structural_metadata", {}).get("schemaUri", "data:"))
    return [find_texture(source.directory, source.path, uri) for uri in uris if not uri.startswith("data:")]


def read_mesh(source: ModelSource) -> Mesh:
    """Returns the textured triangles of all nodes, after the node, axis and tile transforms."""
    container, builder = open_container(source.directory, source.path), MeshBuilder()
    document, textures = container.document, _find_textures(container)
    to_z_up = np.eye(4)
    to_z_up[:3, :3], to_z_up[:3, 3] = UP_ROTATIONS[source.up or "y"], _read_centre(container)
    tile_transform, *other_tiles = source.tile_transforms or (np.eye(4),)
    for node_index, matrix in _iterate_nodes(document, tile_transform @ to_z_up):
        node = document["nodes"][node_index]
        mesh = document["meshes"][node["mesh"]]
        name = str(node.get("name") or mesh.get("name") or f"node{node_index}")
        is_instanced = bool(other_tiles) or "EXT_mesh_gpu_instancing" in node.get("extensions", ())
        for primitive_index, primitive in enumerate(mesh["primitives"]):
            material = document["materials"][primitive["material"]] if "material" in primitive else {}
            if (info := _find_color_texture(material)) is None or primitive.get(
                "mode", TRIANGLES
            ) < TRIANGLES:
                continue
            # An extension's image, such as WebP, and its fallback are both cleaned.
            entry = document["textures"][info["index"]]
            images = [
                item["source"] for item in (entry, *entry.get("extensions", {}).values()) if "source" in item
            ]
            surfaces = [
                Surface(
                    source.path,
                    textures[image],
                    name,
                    f"node{node_index}/{primitive_index}",
                    layer=str(layer),
                )
                for layer, image in enumerate(dict.fromkeys(images))
            ]
            reason = "its texture is shared by instances" if is_instanced else None
            try:
                for feature_name, triangles in _read_features(container, primitive, info, matrix):
                    for surface in surfaces:
                        builder.add_triangles(surface._replace(building_id=feature_name or name), triangles)
            except UnsupportedEncodingError as error:
                builder.problems.append(reason := str(error))
            if reason:
                builder.locked_textures |= {textures[image]: reason for image in images}
    return builder.build()


def _find_textures(container: GltfContainer) -> list[Texture]:
    """Returns one texture for each image. Images in the same byte range get the same texture."""
    textures: list[Texture] = []
    first_indices: dict[object, int] = {}
    for index, image in enumerate(container.document.get("images", ())):
        if not image.get("uri", "data:").startswith("data:"):
            textures.append(find_texture(container.directory, container.path, image["uri"]))
            continue
        key: object = index
        if "bufferView" in image:
            view = container.document["bufferViews"][image["bufferView"]]
            key = view["buffer"], view.get("byteOffset", 0)
        textures.append(Texture(container.path, first_indices.setdefault(key, index)))
    return textures


def _read_centre(container: GltfContainer) -> np.ndarray:
    """Returns the (3,) z-up offset of a tile's vertices."""
    centre = container.document.get("extensions", {}).get("CESIUM_RTC", {}).get("center", (0, 0, 0))
    centre = container.feature_table.get("RTC_CENTER", centre)
    if isinstance(centre, dict):
        return np.frombuffer(container.feature_binary, "<f4", 3, centre["byteOffset"])
    return np.array(centre)


def _iterate_nodes(document: Json, root_matrix: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the index and the (4, 4) global transform of each node that has a mesh."""
    nodes = document.get("nodes", [])
    children = [child for node in nodes for child in node.get("children", ())]
    if len(children) != len(set(children)):
        raise InputError("a node has several parents, which glTF forbids")
    stack = [(index, root_matrix) for index in sorted(set(range(len(nodes))) - set(children), reverse=True)]
    while stack:
        index, parent_matrix = stack.pop()
        node, local = nodes[index], np.eye(4)
        if "matrix" in node:
            local = np.reshape(node["matrix"], (4, 4)).T
        else:
            rotation = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix()
            local[:3, :3], local[:3, 3] = rotation * node.get("scale", 1), node.get("translation", 0)
        matrix = parent_matrix @ local
        if "mesh" in node:
            yield index, matrix
        stack += [(child, matrix) for child in reversed(node.get("children", ()))]


def _find_color_texture(material: Json) -> Json | None:
    """Returns the `textureInfo` that holds the photograph."""
    pbr, extensions = material.get("pbrMetallicRoughness", {}), material.get("extensions", {})
    is_black = not any(pbr.get("baseColorFactor", (1, 1, 1))[:3])
    candidates = (
        material.get("emissiveTexture") if is_black else None,
        pbr.get("baseColorTexture"),
        extensions.get("KHR_materials_pbrSpecularGlossiness", {}).get("diffuseTexture"),
        *extensions.get("KHR_techniques_webgl", {}).get("values", {}).values(),
        material.get("emissiveTexture"),
    )
    return next((info for info in candidates if isinstance(info, dict) and "index" in info), None)


def _read_features(
    container: GltfContainer, primitive: Json, info: Json, matrix: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name and the (T, 3, 5) triangles of each feature; the name is empty without feature ids."""
    transform = info.get("extensions", {}).get("KHR_texture_transform", {})
    names = ["POSITION", f"TEXCOORD_{transform.get('texCoord', info.get('texCoord', 0))}"]
    if not all(name in primitive["attributes"] for name in names):
        return
    names += [name for name in _FEATURE_ATTRIBUTES if name in primitive["attributes"]][:1]
    indices, (points, uvs, *feature_ids) = read_primitive(container, primitive, names)
    cosine, sine = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    uvs = uvs * transform.get("scale", 1) @ [[cosine, -sine], [sine, cosine]] + transform.get("offset", 0)
    if np.linalg.det(matrix) < 0:  # a mirroring transform reverses the winding
        indices = indices[:, ::-1]
    triangles = np.column_stack([points @ matrix[:3, :3].T + matrix[:3, 3], uvs])[indices]
    if not feature_ids:
        yield "", triangles
        return
    ids = feature_ids[0][indices[:, 0], 0].round().astype(np.int64)
    order = np.argsort(ids, kind="stable")
    values, starts = np.unique(ids[order], return_index=True)
    columns = (container.batch_table.get(name) for name in _ID_PROPERTIES)
    column = next((column for column in columns if isinstance(column, list)), [])
    for value, part in zip(values, np.split(triangles[order], starts[1:]), strict=False):
        yield str(column[value] if value < len(column) and column[value] else f"feature{value}"), part
