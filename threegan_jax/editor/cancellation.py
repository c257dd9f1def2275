"""Cancels a computation whose result the page no longer needs, so that the next one gets every core."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType

from threegan_jax.errors import RunError

# Its functions change only arrays of their own call, so an exception at their entry leaves no broken state.
CANCELLABLE_PACKAGE = "threegan_jax.inference."


class CancelledError(RunError):
    """Raised inside `cancel_when`."""


@contextlib.contextmanager
def cancel_when(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Raises `CancelledError` at this thread's next call into `CANCELLABLE_PACKAGE` after `is_cancelled()`.

    Python cannot stop a thread from outside. A profile function sees every call of the thread, so `inpaint`
    needs no cancellation parameter.
    """

    def check_call(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and is_cancelled():
            module_name = frame.f_globals.get("__name__", "")
            if module_name.startswith(CANCELLABLE_PACKAGE):
                raise CancelledError("the request was cancelled")

    previous_function = sys.getprofile()
    sys.setprofile(check_call)
    try:
        yield
    finally:
        sys.setprofile(previous_function)
