"""The images of `--steps`: each stage's output, and an overview like figure 1 of the paper."""

from collections.abc import Collection

import cv2
import numpy as np
from PIL import Image, ImageDraw

from threegan_jax import classes
from threegan_jax.image_files.png import encode_png_array
from threegan_jax.image_files.value_range import expand_range, to_uint8
from threegan_jax.inference.inpainting import Result

PANEL_AREA, MAX_PANEL_SIDE, MIN_PANEL_WIDTH = 448**2, 1600, 64
CAPTION_HEIGHT, PADDING = 28, 8


def encode_steps(steps: Collection[str], photo: np.ndarray, result: Result) -> dict[str, bytes]:
    """Returns a PNG file for each of `steps`. One that no stage produced is blank.

    Args:
        steps: any of "mask", "edges", "labels" and "overview".
        photo: (H, W, 3), the input of `inpaint`.
        result: its result.
    """
    if not steps:
        return {}
    shape = result.mask.shape
    edges = np.zeros(shape, np.uint8) if result.edges is None else result.edges
    labels = np.full(shape, classes.UNLABELLED, np.uint8) if result.labels is None else result.labels
    mask = result.mask * np.uint8(255)
    overview = _draw_overview(photo, mask, edges, labels, result.image)
    images = {"mask": mask, "edges": edges, "labels": labels, "overview": overview}
    return {
        step: encode_png_array(images[step], classes.PALETTE if step == "labels" else None) for step in steps
    }


def _draw_overview(
    photo: np.ndarray, mask: np.ndarray, edges: np.ndarray, labels: np.ndarray, filled: np.ndarray
) -> np.ndarray:
    """Returns five captioned panels in a row, or in a column if the photo is wide."""
    scale = min((PANEL_AREA / mask.size) ** 0.5, MAX_PANEL_SIDE / max(mask.shape))
    height, width = (max(1, round(side * scale)) for side in mask.shape)

    def resize_panel(image: np.ndarray, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
        return to_uint8(cv2.resize(image, (width, height), interpolation=interpolation))

    panels = {
        "input": resize_panel(expand_range(photo)[0]),
        "mask": resize_panel(mask),
        "edges": ~resize_panel(edges),
        "labels": classes.PALETTE[resize_panel(labels, cv2.INTER_NEAREST_EXACT)],
        "result": resize_panel(expand_range(filled)[0]),
    }
    column_count, row_count = (1, len(panels)) if width > 2 * height else (len(panels), 1)
    cell_width, cell_height = max(width, MIN_PANEL_WIDTH) + PADDING, CAPTION_HEIGHT + height + PADDING
    overview = Image.new("RGB", (column_count * cell_width + PADDING, row_count * cell_height), (235,) * 3)
    for index, (caption, panel) in enumerate(panels.items()):
        left, top = PADDING + index % column_count * cell_width, index // column_count * cell_height
        ImageDraw.Draw(overview).text((left, top + 4), caption, fill="black", font_size=18)
        overview.paste(Image.fromarray(panel), (left, top + CAPTION_HEIGHT))
    return np.asarray(overview)
