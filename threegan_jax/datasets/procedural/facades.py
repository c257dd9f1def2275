"""Town houses in frontal view. Lengths are in pixels; `bay` and `storey` set their scale."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from threegan_jax.classes import DOOR, OTHER, RAILING, ROOF, SKY, WALL, WINDOW
from threegan_jax.datasets.procedural.grain import sample_fractal_noise, sample_noise

_PLASTERS = [
    (226, 208, 172),
    (218, 186, 132),
    (214, 172, 156),
    (196, 204, 200),
    (228, 222, 208),
    (176, 190, 204),
]
_BRICKS = [(164, 88, 64), (142, 78, 62), (186, 128, 88), (196, 170, 124)]
_ROOFS = [(150, 76, 54), (84, 90, 104), (112, 72, 60)]
_PAINTS = [(92, 56, 36), (44, 76, 64), (48, 64, 96), (112, 40, 40), (120, 128, 132)]

type Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class _Canvas:
    colours: np.ndarray  # (H, W, 3) float32
    labels: np.ndarray

    def fill(self, box: Box, colour: ArrayLike, label: int | None = None) -> None:
        """`colour` is one colour, or an image of the canvas's size to take the box from."""
        area, colour = _to_slices(box), np.asarray(colour)
        self.colours[area] = colour[area] if colour.ndim == 3 else colour
        if label is not None:
            self.labels[area] = label

    def draw_shadow(self, box: Box, strength: float) -> None:
        """Darkens `box` by the fraction `strength` at its top, and by less below."""
        part = self.colours[_to_slices(box)]
        part *= np.linspace(1 - strength, 1 - strength / 5, len(part), dtype=np.float32)[:, None, None]

    def draw_ledge(self, box: Box, colour: ArrayLike) -> None:
        left, top, right, bottom = box
        self.draw_shadow((left, bottom, right, bottom + 1.3 * (bottom - top)), 0.45)
        self.fill(box, colour, WALL)
        self.draw_shadow((left, (top + bottom) / 2, right, bottom), 0.15)


@dataclass(frozen=True)
class _Style:
    bay: float
    storey: float
    opening: float  # half a window's width
    trim: np.ndarray
    frame: np.ndarray
    paint: np.ndarray
    glass: np.ndarray  # what the panes reflect, across the whole image
    bars: int
    shutters: bool
    lintels: bool


def draw_facade(seed: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a (height, width, 3) uint8 image, and its exact class ids."""
    rng = np.random.default_rng([seed, 0])
    shape = (height, width)
    ridge, eaves = height * np.cumsum([rng.uniform(0.03, 0.08), rng.uniform(0.06, 0.11)])
    ground = height * rng.uniform(0.95, 0.98)
    floors = max(2, round(rng.uniform(3.5, 5.5) * max(1, height / width) ** 0.7))
    storey = (ground - eaves) / (floors + 0.3)
    bays = max(2, round(width / storey * rng.uniform(1.15, 1.5)))
    style = _sample_style(rng, shape, width / (bays + 0.2), storey)
    canvas = _Canvas(_draw_wall(rng, shape, storey), np.full(shape, WALL, np.uint8))

    canvas.draw_shadow((0, ground - 1.15 * storey, width, ground), rng.uniform(0, 0.15))
    canvas.fill(
        (0, ground - 0.16 * storey, width, ground),
        _draw_masonry(rng, shape, storey / 6, 3) * style.trim * 0.6,
    )
    banded, door, balcony_period = rng.random() < 0.5, rng.integers(bays), rng.integers(1, 4)
    for floor in range(floors):
        level = ground - storey * (floor + 0.15)
        if floor == 1 or (floor and banded):
            canvas.draw_ledge((0, level - 0.02 * storey, width, level + 0.03 * storey), style.trim)
        has_balconies = floor > 0 and rng.random() < 0.4
        for bay in range(bays):
            centre = style.bay * (bay + 0.6)
            if floor == 0 and bay == door:
                _draw_door(canvas, style, centre, ground)
            else:
                _draw_window(
                    rng,
                    canvas,
                    style,
                    centre,
                    level,
                    has_balconies and min(bay, bays - 1 - bay) % balcony_period == 0,
                )
    _draw_roof(rng, canvas, style, ridge, eaves)
    canvas.fill(
        (0, ground, width, height), _draw_masonry(rng, shape, storey / 10, 5) * (140, 138, 134), OTHER
    )

    weathering = 1 + 0.02 * sample_fractal_noise(rng, shape, 3) + 0.012 * sample_noise(rng, shape, (5, 60))
    photo = canvas.colours * weathering + 2.5 * rng.standard_normal((*shape, 1), np.float32)
    return np.rint(cv2.GaussianBlur(photo, (3, 3), 0.5)).clip(0, 255).astype(np.uint8), canvas.labels


def _to_slices(box: Box) -> tuple[slice, slice]:
    """Returns the slices of `box`. Size and position are rounded separately, so equal sizes stay equal."""
    left, top, right, bottom = box
    return _to_slice(top, bottom), _to_slice(left, right)


def _to_slice(start: float, stop: float) -> slice:
    return slice(max(0, round(start)), max(0, round(start) + max(1, round(stop - start))))


def _expand_box(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def _sample_style(rng: np.random.Generator, shape: tuple[int, int], bay: float, storey: float) -> _Style:
    skylight = (
        0.4 + 0.25 * sample_fractal_noise(rng, shape, 4) + np.linspace(0.25, -0.25, shape[0])[:, None, None]
    ).clip(0, 1)
    paint = np.array(rng.choice(_PAINTS))
    return _Style(
        bay=bay,
        storey=storey,
        opening=round(bay * rng.uniform(0.19, 0.25)),
        trim=np.array((232, 226, 212)) * rng.uniform(0.88, 1.03),
        frame=np.array((236, 234, 228)) if rng.random() < 0.75 else paint,
        paint=paint,
        glass=(26, 32, 40) + skylight * (92, 112, 132),
        bars=int(rng.integers(1, 4)),
        shutters=rng.random() < 0.25,
        lintels=rng.random() < 0.6,
    )


def _draw_masonry(
    rng: np.random.Generator, shape: tuple[int, int], course: float, length: float
) -> np.ndarray:
    """Returns (H, W, 1) shades of staggered bricks, slabs or tiles: about 1, and 0.7 in the joints."""
    brick_height = max(3, round(course))
    brick_width = round(brick_height * length)
    row, y_offset = np.divmod(np.arange(shape[0])[:, None], brick_height)
    column, x_offset = np.divmod(np.arange(shape[1]) + row % 2 * (brick_width // 2), brick_width)
    shades = rng.normal(1, 0.05, (row.max() + 1, column.max() + 1))[row, column]
    return np.where((y_offset == 0) | (x_offset == 0), 0.7, shades).astype(np.float32)[..., None]


def _draw_wall(rng: np.random.Generator, shape: tuple[int, int], storey: float) -> np.ndarray:
    kind = rng.integers(3)
    if kind == 0:
        bricks = _draw_masonry(rng, shape, storey / 22, 2.8)
        wall = np.where(bricks < 0.75, (178, 158, 140), bricks**1.5 * rng.choice(_BRICKS))
    elif kind == 1:
        wall = _draw_masonry(rng, shape, storey / 7, 2.4) ** 0.35 * rng.choice(_PLASTERS)
    else:
        wall = (1 + 0.012 * sample_fractal_noise(rng, shape, 24)) * rng.choice(_PLASTERS)
    return (wall * rng.uniform(0.92, 1.04, 3) ** 0.5).astype(np.float32)


def _draw_window(
    rng: np.random.Generator, canvas: _Canvas, style: _Style, centre: float, level: float, balcony: bool
) -> None:
    storey, half, bar = style.storey, style.opening, max(1, round(style.storey / 50))
    centre, top = round(centre), round(level - 0.78 * storey)
    box = left, _, right, bottom = (
        centre - half,
        top,
        centre + half,
        top + round((0.72 if balcony else 0.54) * storey),
    )
    canvas.fill(_expand_box(box, 2 * bar), style.trim)
    if style.lintels:
        canvas.draw_ledge((left - 4 * bar, top - 5 * bar, right + 4 * bar, top - 3 * bar), style.trim)
    if style.shutters:
        for edge in (left - 0.85 * half, right):
            canvas.fill((edge, top, edge + 0.85 * half, bottom), style.paint * 1.3)
            for slat in range(top + bar, bottom - bar, 3 * bar):
                canvas.fill((edge + bar, slat, edge + 0.85 * half - bar, slat + bar), style.paint * 0.8)
    canvas.fill(box, style.frame, WINDOW)
    canvas.fill(_expand_box(box, -bar), style.glass)
    curtain, curtain_sample = np.array((196, 190, 176)) * rng.uniform(0.6, 1), rng.random()
    if curtain_sample < 0.2:
        canvas.fill((left + bar, top + bar, right - bar, top + storey * rng.uniform(0.1, 0.35)), curtain)
    elif curtain_sample < 0.5:
        for edge in (left + bar, right - bar - 0.45 * half):
            canvas.fill((edge, top + bar, edge + 0.45 * half, bottom - bar), curtain * 0.8)
    canvas.fill((centre - bar / 2, top, centre + bar / 2, bottom), style.frame)
    for index in range(style.bars):
        bar_top = top + 0.15 * storey * (index + 1)
        canvas.fill((left, bar_top, right, bar_top + bar), style.frame)
    canvas.draw_shadow((left, top, right, top + 0.09 * storey), 0.55)
    canvas.draw_shadow((left, top, left + 2 * bar, bottom), 0.35)
    half_width = 0.42 * style.bay if balcony else half + 3 * bar
    canvas.draw_ledge(
        (centre - half_width, bottom, centre + half_width, bottom + (3 if balcony else 2) * bar), style.trim
    )
    if balcony:
        _draw_railing(
            canvas,
            (centre - half_width + bar, bottom - 0.26 * storey, centre + half_width - bar, bottom),
            bar,
        )


def _draw_railing(canvas: _Canvas, box: Box, bar: int) -> None:
    left, top, right, bottom = box
    canvas.labels[_to_slices(box)] = RAILING
    iron = (38, 40, 44)
    for post in np.arange(left, right, 3 * bar):
        canvas.fill((post, top, post + 0.7 * bar, bottom), iron)
    for rail in (top, top + 3 * bar, bottom - 2 * bar):
        canvas.fill((left, rail, right, rail + bar), iron)


def _draw_door(canvas: _Canvas, style: _Style, centre: float, ground: float) -> None:
    storey, half, bar = style.storey, 1.3 * style.opening, style.storey / 50
    box = left, top, right, _ = centre - half, ground - 0.93 * storey, centre + half, ground
    canvas.fill(_expand_box(box, 3 * bar), style.trim)
    canvas.fill(box, style.paint, DOOR)
    canvas.fill((left + bar, top + bar, right - bar, top + 0.17 * storey), style.glass)
    for edge in (left, centre):
        for top_fraction, bottom_fraction in ((0.22, 0.58), (0.6, 0.88)):
            panel = _expand_box(
                (edge, top + top_fraction * storey, edge + half, top + bottom_fraction * storey), -2 * bar
            )
            canvas.fill(panel, style.paint * 0.6)
            canvas.fill(_expand_box(panel, -bar), style.paint * 1.2)
    canvas.fill((centre - bar / 2, top, centre + bar / 2, ground), style.paint * 0.4)
    canvas.draw_shadow((left, top, right, top + 0.12 * storey), 0.5)


def _draw_roof(rng: np.random.Generator, canvas: _Canvas, style: _Style, ridge: float, eaves: float) -> None:
    """Draws the sky, roof, chimneys and cornice."""
    height, width = canvas.labels.shape
    haze = (rng.uniform(0, 0.6) + 0.3 * sample_fractal_noise(rng, (height, width), 4)).clip(0, 1)
    canvas.fill((0, 0, width, ridge + 1), (132, 174, 226) + haze * (104, 64, 16), SKY)
    tiles = _draw_masonry(rng, (height, width), style.storey / 16, 1.4)
    canvas.fill((0, ridge, width, eaves), tiles * rng.choice(_ROOFS), ROOF)
    for left in rng.uniform(0, width, rng.integers(1, 4)):
        chimney = (left, 0.4 * ridge, left + 0.3 * style.bay, ridge + 0.3 * (eaves - ridge))
        canvas.fill(chimney, tiles * (150, 100, 80), ROOF)
        canvas.draw_shadow(chimney, 0.3)
    canvas.draw_ledge((0, eaves - 1, width, eaves + 0.09 * style.storey), style.trim)
