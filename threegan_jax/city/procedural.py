"""A small procedural city model, whose atlas has rotated, sheared and mirrored charts."""

from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.datasets.procedural import draw_facade, draw_tree
from threegan_jax.image_files.png import encode_png_array

PIXEL_SIZE = 0.07  # metres
WALL_SHAPE = (192, 256)
CELL_SIDE = 400  # texels of the atlas for each face
BUILDING_SPACING = 30.0  # metres
# From the upright wall to its chart, for each side of a building.
CHART_MATRICES = (
    np.array([[0.94, -0.34], [0.34, 0.94]]),
    np.array([[1.0, 0.3], [0.0, -1.0]]),
    np.array([[0.0, 1.1], [1.0, 0.0]]),
    np.array([[-1.0, 0.0], [0.0, -1.0]]),
)
_ROOF_COLOR, _UNUSED_COLOR = (140, 75, 60), (0, 0, 0)


@dataclass(frozen=True)
class ProceduralWall:
    """The upright images of one wall, each of `WALL_SHAPE`."""

    photo: np.ndarray  # (H, W, 3) uint8
    truth: np.ndarray  # (H, W, 3) uint8, without the tree
    mask: np.ndarray  # (H, W) bool: the tree, if there is one
    labels: np.ndarray  # (H, W) uint8, of the photo


@dataclass(frozen=True)
class ProceduralFace:
    building_id: str
    surface_id: str
    points: np.ndarray  # (4, 3) metres with z up, counterclockwise from outside
    uvs: np.ndarray  # (4, 2), with the origin at the bottom left
    wall: ProceduralWall | None  # None for a roof


@dataclass(frozen=True)
class ProceduralCity:
    faces: list[ProceduralFace]
    atlas: np.ndarray  # (H, W, 3) uint8


def make_procedural_city(seed: int, building_count: int = 2) -> ProceduralCity:
    """Returns box-shaped buildings, each with a tree in the texture of its first three walls."""
    height, width = WALL_SHAPE
    atlas = np.full((building_count * CELL_SIDE, 5 * CELL_SIDE, 3), _UNUSED_COLOR, np.uint8)
    corners = np.array([[0, height], [width, height], [width, 0], [0, 0]]) - (width / 2, height / 2)
    faces = []
    for index in range(building_count):
        angles = 0.4 + index + np.pi / 2 * np.arange(5)
        ground = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * width * PIXEL_SIZE / 2**0.5
        ground[:, 0] += index * BUILDING_SPACING
        top = ground + np.array([0, 0, height * PIXEL_SIZE])
        for side, matrix in enumerate((*CHART_MATRICES, np.eye(2))):
            wall = _make_wall(seed * building_count + index, side) if side < 4 else None
            image = np.full((*WALL_SHAPE, 3), _ROOF_COLOR, np.uint8) if wall is None else wall.photo
            cell = atlas[
                index * CELL_SIDE : (index + 1) * CELL_SIDE, side * CELL_SIDE : (side + 1) * CELL_SIDE
            ]
            _draw_chart(cell, image, matrix)
            texels = corners @ matrix.T + np.array([side + 0.5, index + 0.5]) * CELL_SIDE
            uvs = texels / atlas.shape[1::-1] * (1, -1) + (0, 1)
            points = (
                top[:4] if wall is None else np.array([*ground[side : side + 2], top[side + 1], top[side]])
            )
            name = f"building{index}"
            faces.append(
                ProceduralFace(name, f"{name}-{'roof' if wall is None else f'wall{side}'}", points, uvs, wall)
            )
    return ProceduralCity(faces, atlas)


def encode_obj(city: ProceduralCity) -> dict[str, bytes]:
    """Returns the files of `city` as a Y-up OBJ model, by name."""
    lines = ["mtllib city.mtl", "usemtl atlas"]
    for index, face in enumerate(city.faces):
        if index == 0 or face.building_id != city.faces[index - 1].building_id:
            lines.append(f"o {face.building_id}")
        lines.append(f"g {face.surface_id}")
        lines += [f"v {x:.6f} {z:.6f} {-y:.6f}" for x, y, z in face.points]
        lines += [f"vt {u:.8f} {v:.8f}" for u, v in face.uvs]
        lines.append("f " + " ".join(f"{corner}/{corner}" for corner in range(4 * index + 1, 4 * index + 5)))
    return {
        "city.obj": "\n".join([*lines, ""]).encode(),
        "city.mtl": b"newmtl atlas\nKd 1 1 1\nmap_Kd atlas.png\n",
        "atlas.png": encode_png_array(city.atlas),
    }


def _make_wall(building_seed: int, side: int) -> ProceduralWall:
    height, width = WALL_SHAPE
    image, ids = draw_facade(building_seed, 2 * height, 2 * width)
    rows = slice(np.flatnonzero(np.isin(ids, (classes.SKY, classes.ROOF)).any(1)).max(initial=-1) + 1, None)
    truth = cv2.resize(image[rows], (width, height), interpolation=cv2.INTER_AREA)
    labels = cv2.resize(ids[rows], (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    layer = np.zeros((height, width, 4), np.uint8)
    if side < 3:
        left = 20 + 55 * side
        layer[-140:, left : left + 100] = draw_tree(
            5 * building_seed + side, 140, 100
        )  # seeds of trees in leaf
    alpha, mask = layer[..., 3:] / 255, layer[..., 3] > 0
    photo = np.rint(layer[..., :3] * alpha + truth * (1 - alpha)).astype(np.uint8)
    return ProceduralWall(photo, truth, mask, np.where(mask, np.uint8(classes.VEGETATION), labels))


def _draw_chart(cell: np.ndarray, image: np.ndarray, matrix: np.ndarray) -> None:
    """Draws `image`, transformed by the (2, 2) `matrix`, at the centre of `cell` with a 3-texel gutter."""
    padded = np.pad(image, ((3, 3), (3, 3), (0, 0)), mode="edge")
    offset = (CELL_SIDE - 1) / 2 - matrix @ (np.array(padded.shape[1::-1]) - 1) / 2
    affine, size = np.column_stack([matrix, offset]), (CELL_SIDE, CELL_SIDE)
    cell[:] = cv2.warpAffine(padded, affine, size, flags=cv2.INTER_LANCZOS4, borderValue=_UNUSED_COLOR)
