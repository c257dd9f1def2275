"""File locks between runs. The operating system releases one when its process exits."""

import contextlib
import errno
import logging
import os
import threading
from collections.abc import Iterator

import filelock

from threegan_jax.errors import InputError
from threegan_jax.storage import is_remote
from threegan_jax.training.cluster import is_first_process

logger = logging.getLogger(__name__)

LOCK_FILE = ".lock"
_POLL_SECONDS = 0.05
_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre and NFS without locking


@contextlib.contextmanager
def lock_work_directory(directory: os.PathLike[str]) -> Iterator[None]:
    """Raises InputError if another run holds `directory`. Where locks are unsupported, it takes none."""
    with contextlib.ExitStack() as stack:
        if not is_remote(directory):
            # A marker file in place of the lock would outlive a killed job, and block its resume.
            lock = filelock.FileLock(f"{directory}/{LOCK_FILE}", timeout=0, fallback_to_soft=False)
            try:
                stack.enter_context(lock)
            except filelock.Timeout:
                raise InputError(
                    f"another run is training in {directory}; choose another --workdir"
                ) from None
            except OSError as error:
                if error.errno not in _UNSUPPORTED_ERRNOS:
                    raise
                logger.warning(
                    "%s does not support file locks, so a second run there is not refused", directory
                )
        yield


@contextlib.contextmanager
def lock_turn_file(path: str, stop_requested: threading.Event) -> Iterator[None]:
    """Waits for the lock on `path` and holds it. It stops waiting when `stop_requested` is set."""
    with contextlib.ExitStack() as stack:
        while path and is_first_process() and not stop_requested.is_set():
            with contextlib.suppress(filelock.Timeout):
                stack.enter_context(filelock.FileLock(path, timeout=_POLL_SECONDS))
                break
        yield
