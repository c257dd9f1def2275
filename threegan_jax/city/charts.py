"""Resamples a wall's charts into one upright metric image, and a fill back into those charts."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax.city.atlases import Atlas, SkippedWallError
from threegan_jax.city.mesh import Mesh, Texture
from threegan_jax.city.rasterization import map_pixels, rasterize_indices
from threegan_jax.city.textures import Patch
from threegan_jax.city.walls import Wall, label_graph_components

GUTTER = 4  # texels around a chart that a fill extends into, which covers two mip levels
MAX_SHARED_FRACTION = 0.2  # of a wall's texels; fewer shared texels are protected individually
MAX_TRANSPARENT_FRACTION = 0.1  # more transparency marks a billboard, such as a tree
MIN_TEXELS = 64
MAX_SIDE, MAX_PIXELS = 16384, 32_000_000  # of an upright image; a finer wall is downsampled
MAX_CHART_SIDE = 32766  # the limit of `cv2.remap`
MAX_OVERSAMPLING = 1.5  # of anisotropic texels, relative to the side of a square of equal area


@dataclass(frozen=True)
class Chart:
    """The triangles of a wall that are connected in one image, with a crop of that image around them."""

    texture: Texture
    origin: tuple[int, int]  # the crop's top row and left column in the image
    triangles: np.ndarray  # (T,) indices into the wall's triangles
    texels: np.ndarray  # (T, 3, 2) in the crop
    colors: np.ndarray  # (h, w, 3); texels outside the chart repeat the nearest texel inside
    indices: np.ndarray  # (h, w) the triangle of the nearest texel inside
    writable: np.ndarray  # (h, w) bool: the chart's own texels and its gutter
    texel_count: int
    shared_count: int
    transparent_count: int


@dataclass(frozen=True)
class UprightWall:
    wall: Wall
    image: np.ndarray  # (H, W, 3) uint8 or uint16, zero where transparent
    transparent: np.ndarray  # (H, W) bool: outside the wall's polygons
    pixel_size: float  # metres
    pixels: np.ndarray  # (T, 3, 2) the wall's triangles in `image`
    charts: list[Chart]


def rectify_wall(wall: Wall, mesh: Mesh, load_atlas: Callable[[Texture], Atlas]) -> UprightWall:
    """Returns `wall` as seen from the front. Texels outside its polygons have no effect on the image.

    Raises:
        SkippedWallError: if a texture is unreadable, tiled or shared, or has too few texels.
    """
    charts = _find_charts(wall, mesh, load_atlas)
    texel_count = sum(chart.texel_count for chart in charts)
    if texel_count < MIN_TEXELS:
        raise SkippedWallError(f"it has fewer than {MIN_TEXELS} texels")
    if sum(chart.shared_count for chart in charts) > MAX_SHARED_FRACTION * texel_count:
        raise SkippedWallError("its texels are shared with other faces")
    if sum(chart.transparent_count for chart in charts) > MAX_TRANSPARENT_FRACTION * texel_count:
        raise SkippedWallError("its texture is a cut-out with transparency")
    pixel_size = _choose_pixel_size(wall, charts)
    width, height = np.maximum(np.rint(wall.size / pixel_size), 1).astype(int)
    pixels = wall.coordinates * ((width, height) / wall.size)
    dtype = np.result_type(*(chart.colors.dtype for chart in charts))
    image, transparent = np.zeros((height, width, 3), dtype), np.ones((height, width), bool)
    for chart in charts:
        crop, triangles = _crop_around(pixels[chart.triangles], (height, width), margin=1)
        indices = rasterize_indices(triangles, transparent[crop].shape)
        colors = _convert_depth(chart.colors, dtype)
        sampled = _sample(colors, map_pixels(triangles, chart.texels, indices), cv2.INTER_LANCZOS4)
        np.copyto(image[crop], sampled, where=(indices >= 0)[..., None])
        transparent[crop] &= indices < 0
    if transparent.all():
        raise SkippedWallError(f"it has fewer than {MIN_TEXELS} texels")
    return UprightWall(wall, image, transparent, pixel_size, pixels, charts)


def project_fill(upright: UprightWall, image: np.ndarray, mask: np.ndarray) -> list[Patch]:
    """Returns the texels under (H, W) `mask` and in their gutter, with colors from (H, W, 3) `image`."""
    nearest = find_nearest(~upright.transparent)[0]
    image, mask = image.reshape(-1, 3)[nearest], mask.ravel()[nearest]
    patches = []
    for chart in upright.charts:
        coordinates = map_pixels(chart.texels, upright.pixels[chart.triangles], chart.indices)
        selected = chart.writable & (_sample(mask * np.uint8(255), coordinates, cv2.INTER_LINEAR) > 127)
        if selected.any():
            colors = _convert_depth(_sample(image, coordinates, cv2.INTER_LANCZOS4), chart.colors.dtype)
            rows, columns = (np.argwhere(selected) + chart.origin).astype(np.int32).T
            patches.append(Patch(chart.texture, rows, columns, colors[selected]))
    return patches


def find_nearest(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the flat index of, and the distance to, each pixel's nearest pixel in the non-empty `mask`."""
    distances, labels = cv2.distanceTransformWithLabels(
        (~mask).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.flatnonzero(mask)[labels.astype(np.intp) - 1], distances


def _find_charts(wall: Wall, mesh: Mesh, load_atlas: Callable[[Texture], Atlas]) -> list[Chart]:
    by_texture: dict[Texture, list[int]] = {}
    for index, surface_index in enumerate(mesh.surface_indices[wall.triangles].tolist()):
        if (texture := mesh.surfaces[surface_index].texture) is not None:
            by_texture.setdefault(texture, []).append(index)
    charts = []
    for texture, members in by_texture.items():
        atlas, triangles = load_atlas(texture), np.array(members)
        texels = atlas.convert_uvs(mesh.uvs[wall.triangles[triangles]])
        corners = np.unique(np.rint(texels) @ (1, 1j), return_inverse=True)[1].reshape(-1, 3)
        components = label_graph_components(corners.size, corners[:, :2].ravel(), corners[:, 1:].ravel())
        for component in np.unique(components[corners[:, 0]]):
            selected = components[corners[:, 0]] == component
            if chart := _extract_chart(texture, atlas, triangles[selected], texels[selected]):
                charts.append(chart)
    return charts


def _extract_chart(texture: Texture, atlas: Atlas, triangles: np.ndarray, texels: np.ndarray) -> Chart | None:
    """Returns the chart of `triangles`, or None if it covers no texel centre."""
    crop, texels = _crop_around(texels, atlas.coverage.shape, margin=2 * GUTTER)
    coverage = atlas.coverage[crop]
    if max(coverage.shape) > MAX_CHART_SIDE:
        raise SkippedWallError(f"its chart exceeds the limit of {MAX_CHART_SIDE} texels a side")
    indices = rasterize_indices(texels, coverage.shape)
    if not (inside := indices >= 0).any():
        return None
    nearest, distances = find_nearest(inside)
    other_charts = (coverage > 0) & ~inside
    # Bilinear filtering reads one texel beyond a chart, so those of other charts are not gutter.
    clearance = find_nearest(other_charts)[1] if other_charts.any() else np.inf
    gutter = (coverage == 0) & (distances <= GUTTER) & (clearance > np.maximum(distances, 1.5))
    return Chart(
        texture=texture,
        origin=(crop[0].start, crop[1].start),
        triangles=triangles,
        texels=texels,
        colors=atlas.colors[crop].reshape(-1, 3)[nearest],
        indices=indices.ravel()[nearest],
        writable=inside & (coverage < 2) | gutter,
        texel_count=int(inside.sum()),
        shared_count=int((coverage[inside] > 1).sum()),
        transparent_count=0 if atlas.transparent is None else int(atlas.transparent[crop][inside].sum()),
    )


def _choose_pixel_size(wall: Wall, charts: list[Chart]) -> float:
    """Returns metres per pixel: the shorter side of a typical texel, within the limits on size."""
    texels = np.concatenate([chart.texels for chart in charts])
    metres = np.concatenate([wall.coordinates[chart.triangles] for chart in charts])
    texel_edges, metre_edges = texels[:, 1:] - texels[:, :1], metres[:, 1:] - metres[:, :1]
    longer, shorter = np.linalg.svd(np.linalg.pinv(texel_edges) @ metre_edges, compute_uv=False).T
    sizes = np.maximum(shorter, np.sqrt(longer * shorter) / MAX_OVERSAMPLING)
    size = np.quantile(sizes, 0.5, weights=np.abs(np.linalg.det(texel_edges)), method="inverted_cdf")
    return float(max(size, wall.size.max() / MAX_SIDE, np.sqrt(wall.size.prod() / MAX_PIXELS)))


def _crop_around(
    triangles: np.ndarray, shape: tuple[int, ...], margin: int
) -> tuple[tuple[slice, slice], np.ndarray]:
    """Returns the non-empty slices of the bounding box within `shape`, and `triangles` relative to it."""
    size = np.array(shape[1::-1])
    low = (np.floor(triangles.min((0, 1))) - margin).clip(0, size - 1).astype(int)
    high = (np.ceil(triangles.max((0, 1))) + margin).clip(low + 1, size).astype(int)
    return (slice(low[1], high[1]), slice(low[0], high[0])), triangles - low


def _sample(image: np.ndarray, coordinates: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.remap(image, coordinates, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _convert_depth(colors: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if colors.dtype == dtype:
        return colors
    return np.rint(colors * (np.iinfo(dtype).max / np.iinfo(colors.dtype).max)).astype(dtype)
