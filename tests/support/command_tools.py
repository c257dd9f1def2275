"""A small photo with its mask, and file helpers, for the tests of `inpaint` and `segment`."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

WALL = np.tile(
    np.random.default_rng(0).integers(60, 200, (4, 4, 3), np.uint8).repeat(4, 0).repeat(4, 1), (6, 8, 1)
)
MASK = np.zeros((96, 128), bool)
MASK[32:64, 32:80] = True
PHOTO = np.where(MASK[..., None], np.uint8([20, 160, 20]), WALL)


def write_image(path, array, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)


def read_image(path):
    return np.asarray(Image.open(path))


def get_modification_times(directory):
    return {
        p.relative_to(directory).as_posix(): p.stat().st_mtime_ns
        for p in Path(directory).rglob("[!.]*")
        if p.is_file()
    }


def read_records(path="report.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]
