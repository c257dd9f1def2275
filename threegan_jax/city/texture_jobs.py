"""Splits a group of models into jobs: sets of buildings with all the image files that they change."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from threegan_jax.city import formats
from threegan_jax.city.formats.gltf_container import UnsupportedEncodingError, replace_images
from threegan_jax.city.mesh import Mesh, MeshBuilder, Texture, concatenate_meshes
from threegan_jax.city.planning import ModelGroup, group_by_shared_keys
from threegan_jax.city.textures import Patch, TextureReader, encode_texture
from threegan_jax.city.walls import Wall, find_walls, remove_duplicate_triangles
from threegan_jax.errors import InputError

MAX_WALLS_PER_BATCH = 1000  # splits a connected mesh, so that several devices can share it


@dataclass(frozen=True)
class TextureJob:
    """The unit of receipts and shards. No other job writes any of `files`."""

    batches: Sequence[Sequence[Wall]]  # each is one building, or a part of a very large one
    files: Sequence[Path]

    @property
    def walls(self) -> list[Wall]:
        return [wall for batch in self.batches for wall in batch]

    @property
    def name(self) -> str:
        return self.batches[0][0].name.as_posix()


def read_group(group: ModelGroup, reader: TextureReader) -> tuple[Mesh, dict[Path, Exception]]:
    """Returns the triangles of all readable models of `group`, and the error of each invalid model."""
    meshes, unread = [], MeshBuilder()
    errors: dict[Path, Exception] = {}
    owners: dict[Texture | None, str] = {}
    for source in sorted(group.sources, key=lambda source: list(formats.READERS).index(source.format)):
        try:
            mesh = formats.read_mesh(source)
        except (InputError, OSError) as error:
            if isinstance(error, UnsupportedEncodingError):
                unread.problems.append(f"{source.path}: {error}")
            else:
                errors[source.path] = error
            reason = f"its texture is shared with {source.path}, which cannot be read"
            unread.locked_textures |= {Texture(path): reason for path in group.references[source.path]}
            continue
        # The same model in a second format would make every texel look shared.
        surfaces = [
            surface
            if surface.texture is None or owners.setdefault(surface.texture, source.format) == source.format
            else surface._replace(
                texture=Texture(
                    source.path, problem=f"its texture is cleaned through the {owners[surface.texture]} model"
                )
            )
            for surface in mesh.surfaces
        ]
        for texture in {surface.texture for surface in surfaces}:
            buffer = texture and _find_buffer(texture, reader)
            if texture and buffer and sum(buffer in paths for paths in group.references.values()) > 1:
                unread.locked_textures[texture] = f"its texture is in {buffer}, which other models share"
        meshes.append(dataclasses.replace(mesh, surfaces=surfaces))
    return remove_duplicate_triangles(concatenate_meshes([*meshes, unread.build()])), errors


def plan_jobs(mesh: Mesh, reader: TextureReader) -> list[TextureJob]:
    """Returns the walls of `mesh` in jobs that write disjoint sets of files."""
    batches = [
        batch
        for _, walls in itertools.groupby(find_walls(mesh), key=lambda wall: wall.building_index)
        for batch in itertools.batched(walls, MAX_WALLS_PER_BATCH, strict=False)
    ]
    file_sets = []
    for batch in batches:
        indices = {index for wall in batch for index in mesh.surface_indices[wall.triangles].tolist()}
        textures = {mesh.surfaces[index].texture for index in indices}
        readable = [texture for texture in textures if texture is not None and texture.problem is None]
        writable = [texture for texture in readable if texture not in mesh.locked_textures]
        file_sets.append(
            {path for item in writable for path in (item.path, _find_buffer(item, reader)) if path}
        )
    return [
        TextureJob([batches[i] for i in group], sorted(set().union(*(file_sets[i] for i in group))))
        for group in group_by_shared_keys(file_sets)
    ]


def encode_files(patches: Sequence[Patch], reader: TextureReader) -> dict[Path, bytes]:
    """Returns the new content of each image, model and buffer file that `patches` change."""
    by_texture = defaultdict(list)
    for patch in patches:
        by_texture[patch.texture].append(patch)
    files: dict[Path, bytes] = {}
    embedded: Mapping[Path, dict[int, bytes]] = defaultdict(dict)
    for texture, texture_patches in by_texture.items():
        content = encode_texture(reader.read_bytes(texture), str(texture), texture_patches)
        if texture.image_index is None:
            files[texture.path] = content
        else:
            embedded[texture.path][texture.image_index] = content
    for path, images in embedded.items():
        files |= replace_images(reader.open_container(path), images)
    return files


def _find_buffer(texture: Texture, reader: TextureReader) -> Path | None:
    """Returns the external glTF buffer that stores `texture`, if there is one and it exists."""
    try:
        index = texture.image_index
        return None if index is None else reader.open_container(texture.path).find_image_buffer(index)
    except InputError:  # reported for each wall when the image is read
        return None
