"""Decoded textures with the number of faces on each texel, in a cache of bounded size."""

import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np

from threegan_jax.city.mesh import Mesh, Texture
from threegan_jax.city.rasterization import count_coverage
from threegan_jax.city.textures import TextureReader, decode_texture
from threegan_jax.errors import InputError

MAX_UV_OVERSHOOT = 0.25  # a triangle that extends further beyond one repeat of its image tiles it
CACHE_TEXELS = 40_000_000  # at least two images are cached, whatever their size


class SkippedWallError(Exception):
    """A wall is left as it is. The message is the reason, for the report."""


@dataclass(frozen=True)
class Atlas:
    colors: np.ndarray  # (H, W, 3) uint8 or uint16, as stored
    transparent: np.ndarray | None  # (H, W) bool
    coverage: np.ndarray  # (H, W) uint8: 0 for an unused texel, 1 for one face, 2 for more

    def convert_uvs(self, uvs: np.ndarray) -> np.ndarray:
        """Returns (T, 3, 2) `uvs` in texels."""
        return _wrap_uvs(uvs) * self.coverage.shape[::-1]


class AtlasCache:
    """Loads the atlases of one mesh on demand, and evicts the least recently used. It is thread-safe."""

    def __init__(self, mesh: Mesh, reader: TextureReader) -> None:
        self._mesh, self._reader, self._lock = mesh, reader, threading.Lock()
        self._entries: OrderedDict[Texture, Atlas] = OrderedDict()
        self._skip_reasons: dict[Texture, str] = {}
        self._triangles: dict[Texture | None, list[np.ndarray]] = defaultdict(list)
        order = np.argsort(mesh.surface_indices, kind="stable")
        surface_indices, starts = np.unique(mesh.surface_indices[order], return_index=True)
        for index, triangles in zip(surface_indices, np.split(order, starts[1:]), strict=False):
            self._triangles[mesh.surfaces[index].texture].append(triangles)

    def load_atlas(self, texture: Texture) -> Atlas:
        """Returns the atlas of `texture`.

        Raises:
            SkippedWallError: if it is unreadable, tiled or locked.
        """
        with self._lock:
            if texture not in self._entries and texture not in self._skip_reasons:
                try:
                    self._entries[texture] = self._build_atlas(texture)
                except SkippedWallError as error:
                    self._skip_reasons[texture] = str(error)
            if texture in self._skip_reasons:
                raise SkippedWallError(self._skip_reasons[texture])
            self._entries.move_to_end(texture)
            texel_count = sum(atlas.coverage.size for atlas in self._entries.values())
            while len(self._entries) > 2 and texel_count > CACHE_TEXELS:
                texel_count -= self._entries.popitem(last=False)[1].coverage.size
            return self._entries[texture]

    def _build_atlas(self, texture: Texture) -> Atlas:
        if texture.problem is not None:
            raise SkippedWallError(texture.problem)
        if reason := self._mesh.locked_textures.get(texture):
            raise SkippedWallError(reason)
        uvs = _wrap_uvs(self._mesh.uvs[np.concatenate(self._triangles[texture])])
        if np.abs(uvs - 0.5).max() > 0.5 + MAX_UV_OVERSHOOT:
            raise SkippedWallError("its texture is tiled")
        try:
            colors, transparent = decode_texture(self._reader.read_bytes(texture), str(texture))
        except InputError as error:
            raise SkippedWallError(str(error)) from error
        height, width = colors.shape[:2]
        texels = uvs * (width, height)
        coverage = count_coverage(texels, (height, width))
        # A face that is smaller than a texel covers no centre, but it displays the texel that it lies in.
        centres = texels[np.ptp(texels, axis=1).max(1) < 1].mean(1)
        columns, rows = centres.clip(0, (width - 1, height - 1)).astype(int).T
        coverage[rows, columns] = np.maximum(coverage[rows, columns], 1)
        return Atlas(colors, transparent, coverage)


def _wrap_uvs(uvs: np.ndarray) -> np.ndarray:
    """Shifts each triangle that lies wholly in another repeat of the image into [0, 1]."""
    is_outside = (uvs.min(1, keepdims=True) < -1e-4) | (uvs.max(1, keepdims=True) > 1 + 1e-4)
    return uvs - np.floor(uvs.mean(1, keepdims=True)) * is_outside
