"""Distributes jobs over local devices and threads."""

import contextlib
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import jax

from threegan_jax.inference.snapshot import Model

THREADS_PER_DEVICE = 3  # to decode, compute and encode concurrently
PIXELS_PER_DEVICE = 64_000_000  # of all running jobs; a larger job runs alone


class DevicePool:
    """Up to `max_count` local devices, each with a copy of `model`."""

    def __init__(self, model: Model, max_count: int) -> None:
        devices = jax.local_devices()[: max(1, max_count)]
        self.count = len(devices)
        self._free: queue.SimpleQueue[tuple[jax.Device, Model]] = queue.SimpleQueue()
        for device in devices:
            self._free.put((device, jax.device_put(model, device)))

    @contextlib.contextmanager
    def acquire(self) -> Iterator[Model]:
        """Waits for a free device, makes it this thread's default, and yields its copy of the model."""
        device, model = self._free.get()
        try:
            with jax.default_device(device):
                yield model
        finally:
            self._free.put((device, model))


def map_unordered[T, R](
    function: Callable[[T], R], items: Iterable[T], count_pixels: Callable[[T], int], device_count: int
) -> Iterator[R]:
    """Yields `function(item)` for each of `items` in order of completion, computed in threads.

    Args:
        function: its exceptions propagate.
        items: consumed lazily. One starts when a thread is free and `PIXELS_PER_DEVICE` allows it.
        count_pixels: returns the number of pixels that an item holds in memory.
        device_count: `DevicePool.count`, which scales both limits.
    """
    thread_count, pixel_limit = THREADS_PER_DEVICE * device_count, PIXELS_PER_DEVICE * device_count
    running: dict[Future[R], int] = {}

    def collect_results() -> Iterator[R]:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            del running[future]
            yield future.result()

    with ThreadPoolExecutor(thread_count) as executor:
        for item in items:
            pixel_count = count_pixels(item)
            while running and (
                len(running) == thread_count or sum(running.values()) + pixel_count > pixel_limit
            ):
                yield from collect_results()
            running[executor.submit(function, item)] = pixel_count
        while running:
            yield from collect_results()
