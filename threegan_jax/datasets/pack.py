"""The pack: the training and validation photos as WebP, compact enough to hold decoded on a device."""

import io

import cv2
import numpy as np
from PIL import Image

from threegan_jax.datasets.label_codes import pack_labels
from threegan_jax.datasets.memory import MemoryStore
from threegan_jax.datasets.mixture import is_facade
from threegan_jax.datasets.samples import LABELMEFACADE, PROCEDURAL, Entry, Sample
from threegan_jax.datasets.stored import SetWriter, StoredSet, decode_image

_FACADE_QUALITY, _LABELMEFACADE_QUALITY, _DEFAULT_QUALITY = 88, 70, 78


def encode_photo(sample: Sample) -> bytes:
    quality = _LABELMEFACADE_QUALITY if sample.origin == LABELMEFACADE else _DEFAULT_QUALITY
    if is_facade(sample.origin) or sample.origin == PROCEDURAL:
        quality = _FACADE_QUALITY
    file = io.BytesIO()
    Image.fromarray(sample.image).save(file, "WEBP", quality=quality, method=2)
    return file.getvalue()


class PackWriter(SetWriter):
    def add_photo(self, split: str, entry: Entry, image: bytes, labels: bytes, objects: bytes) -> None:
        self._add_entry(split, entry)
        for kind, content in ("images", image), ("labels", labels), ("objects", objects):
            self._add_file(kind, split, content)


def load_pack(pack: StoredSet, split: str) -> MemoryStore:
    """Decodes one split into device memory."""
    images, labels, objects = (list(pack.read_files(kind, split)) for kind in ("images", "labels", "objects"))

    def decode_photo(index: int) -> tuple[np.ndarray, np.ndarray]:
        codes = decode_image(labels[index], cv2.IMREAD_GRAYSCALE)
        if objects and objects[index].size:
            codes = pack_labels(codes, decode_image(objects[index], cv2.IMREAD_GRAYSCALE))
        return decode_image(images[index], cv2.IMREAD_COLOR_RGB), codes

    return MemoryStore(pack.entries[split], decode_photo)
