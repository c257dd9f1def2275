"""A small set held in device memory, so that a step moves almost nothing from the host."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from threegan_jax.datasets.augmentation import Patches
from threegan_jax.datasets.plans import Crops
from threegan_jax.datasets.samples import Entry
from threegan_jax.ops import backend
from threegan_jax.ops.filters import map_batch


class MemoryStore:
    """All photos, concatenated along their long axes into one array. Wide photos are transposed."""

    def __init__(
        self, entries: Sequence[Entry], load: Callable[[int], tuple[np.ndarray, np.ndarray]]
    ) -> None:
        """`load` returns an entry's image and its label codes, and is called from several threads."""
        self.entries = entries
        shapes = np.array([(entry.height, entry.width) for entry in entries])
        self._wide = shapes[:, 1] > shapes[:, 0]
        self._starts = np.cumsum([0, *shapes.max(1)])
        side = shapes.min(1).max()
        image = np.zeros((self._starts[-1] + side, side, 3), np.uint8)
        labels = np.zeros(image.shape[:2], np.uint8)

        def copy_photo(index: int) -> None:
            for buffer, pixels in zip((image, labels), load(index), strict=True):
                portrait = cv2.transpose(pixels) if self._wide[index] else pixels
                buffer[self._starts[index] : self._starts[index + 1], : portrait.shape[1]] = portrait

        with ThreadPoolExecutor() as pool:
            list(pool.map(copy_photo, range(len(entries))))
        self._images, self._codes = jax.device_put((image, labels))

    def read_patches(self, crops: Iterable[Crops]) -> Iterator[Patches]:
        for photo, box in crops:
            wide, box = self._wide[photo], box.copy()
            # Along the long axis, the patch starts where the box does.
            long_axis_index = np.arange(len(box)), wide.astype(int)
            starts = (self._starts[photo] + box[long_axis_index]).astype(np.int32)
            box[long_axis_index] = 0
            yield _slice_patches(self._images, self._codes, starts, wide, box)


@backend.jit
def _slice_patches(
    image: Array, labels: Array, starts: ArrayLike, wide: ArrayLike, box: ArrayLike
) -> Patches:
    def slice_patch(start: Array, wide: Array, box: Array) -> Patches:
        squares = (lax.dynamic_slice_in_dim(buffer, start, buffer.shape[1]) for buffer in (image, labels))
        pixels, ids = (jnp.where(wide, square.swapaxes(0, 1), square) for square in squares)
        return Patches(pixels, ids, box)

    return map_batch(slice_patch, starts, wide, box)
