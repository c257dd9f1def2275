"""Threads that read batches and write files while the devices compute."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threegan_jax.training.cluster import is_first_process

PREFETCH_COUNT = 3


def prefetch[T](batches: Iterator[T]) -> Generator[T]:
    """Yields the items of the infinite iterator `batches`, which a thread advances PREFETCH_COUNT ahead."""
    pool = ThreadPoolExecutor(1, "prefetch")
    try:
        futures = deque(pool.submit(next, batches) for _ in range(PREFETCH_COUNT))
        while True:
            futures.append(pool.submit(next, batches))
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Writer:
    """Runs the first process's writes in order, in a thread. After a failure it skips the remaining ones."""

    def __init__(self) -> None:
        self.error: Exception | None = None
        self._pool = ThreadPoolExecutor(1, "writer")

    def submit(self, write: Callable[..., object], *args: Any) -> None:
        if is_first_process():
            self._pool.submit(self._run_write, write, args)

    def wait(self) -> None:
        self._pool.submit(lambda: None).result()

    def close(self) -> None:
        self._pool.shutdown()

    def _run_write(self, write: Callable[..., object], args: tuple[Any, ...]) -> None:
        try:
            if self.error is None:
                write(*args)
        except Exception as error:
            self.error = error
