"""A flat-colored street scene, and a substitute for the fill whose colors show what it was given."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from threegan_jax import classes
from threegan_jax.cli import edit
from threegan_jax.inference.filling import Steps

WIDTH, HEIGHT = 600, 400
WALL, TREE, SIGN, SKY = (190, 180, 170), (30, 110, 40), (250, 0, 250), (150, 200, 250)
VARIANT_COLORS = [(120, 120, 120), (60, 60, 60), (230, 230, 230)]
LAYOUT_COLORS = {classes.WINDOW: (0, 0, 200), classes.DOOR: (120, 60, 0)}
# Boxes are (left, top, right, bottom).
TREE_BOXES = [(60, 140, 240, 400), (310, 260, 390, 400)]
CAR_BOX, CAR = (410, 340, 500, 380), (20, 20, 120)
SIGN_BOX, PREDICTED_WINDOW_BOX, SKY_BOX = (330, 60, 360, 80), (90, 170, 130, 230), (460, 0, 600, 400)
CLONED_SIGN_BOX = (180, 340, 220, 380)  # where the substitute copies the sign to, if it may


def get_slices(box, scale=1):
    left, top, right, bottom = (round(value * scale) for value in box)
    return np.s_[top:bottom, left:right]


def get_center(box):
    return (box[0] + box[2]) // 2, (box[1] + box[3]) // 2


def write_scene(directory, name, scale=1, **save_options):
    """Writes `directory`/photos/`name`, and its labels under `directory`/labels."""
    photo = np.full((HEIGHT, WIDTH, 3), WALL, np.uint8)
    labels = np.full((HEIGHT, WIDTH), classes.WALL, np.uint8)
    photo[get_slices(SIGN_BOX)] = SIGN
    photo[get_slices(SKY_BOX)], labels[get_slices(SKY_BOX)] = SKY, classes.SKY
    photo[get_slices(CAR_BOX)], labels[get_slices(CAR_BOX)] = CAR, classes.OTHER
    for box in TREE_BOXES:
        photo[get_slices(box)], labels[get_slices(box)] = TREE, classes.VEGETATION
    photo_path, labels_path = (
        directory / "photos" / name,
        directory / "labels" / Path(name).with_suffix(".png"),
    )
    for path in (photo_path, labels_path):
        path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(photo).resize((WIDTH * scale, HEIGHT * scale), Image.Resampling.NEAREST)
    image.save(photo_path, **save_options)
    Image.fromarray(classes.PALETTE[labels]).save(labels_path)
    return photo_path


def fill_with_colors(canvas, model, *, variant=0, **options):
    """Replaces `inference.filling.fill`. The confidence falls with the width of the photo."""
    hole, scale = canvas.hole.copy(), canvas.hole.shape[1] / WIDTH
    colors = np.empty_like(canvas.image)
    colors[:] = np.uint8(VARIANT_COLORS[variant])
    if canvas.visible[get_slices(SIGN_BOX, scale)].any():
        colors[get_slices(CLONED_SIGN_BOX, scale)] = SIGN
    labels = np.full(hole.shape, classes.WALL, np.uint8)
    labels[get_slices(PREDICTED_WINDOW_BOX, scale)] = classes.WINDOW
    if canvas.layout is not None:
        np.copyto(labels, canvas.layout, where=canvas.layout != classes.UNLABELLED)
    for class_id, color in LAYOUT_COLORS.items():
        colors[labels == class_id] = color
    np.copyto(canvas.image, colors, where=hole[..., None])
    return Steps(colors, labels, confidence=0.9 / scale)


def make_arguments(directory, model_directory):
    """Returns the arguments that `inpaint` and `edit` share for the scenes in `directory`."""
    options = {"-o": "out", "--labels": "labels", "--report": "report.jsonl"}
    pairs = [(option, str(directory / name)) for option, name in options.items()]
    return [str(directory / "photos"), "--model", str(model_directory), *sum(pairs, ())]


def load_workspace(arguments):
    parser = argparse.ArgumentParser()
    edit.add_arguments(parser)
    return edit.load_workspace(parser.parse_args(arguments))
