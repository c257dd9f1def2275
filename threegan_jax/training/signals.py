"""SIGTERM and SIGINT: a stage that is training saves first, and at any other time the process exits."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

# The handlers use os.write, because print takes a lock that the interrupted code may hold.
_STDERR = 2


@contextlib.contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Exits with status 1 at SIGTERM, unless the program has its own handler. Every write is atomic.

    The default action is not enough: the kernel ignores it for a container's first process, and JAX's
    preemption service replaces it with a handler that does nothing.
    """

    def exit_process(signal_number: int, frame: object) -> None:
        os.write(_STDERR, b"threegan: terminated with no unsaved steps; run again to resume\n")
        os._exit(1)  # an exception would wait for the threads that are compiling

    has_default_action = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with _install_handler(exit_process, [signal.SIGTERM] if has_default_action else []):
        yield


@contextlib.contextmanager
def defer_stop_signals(stop_requested: threading.Event) -> Iterator[None]:
    """SIGTERM and SIGINT set `stop_requested`. A SIGINT after that raises KeyboardInterrupt."""

    def request_stop(signal_number: int, frame: object) -> None:
        if stop_requested.is_set() and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        stop_requested.set()
        os.write(_STDERR, b"\nsaving within a few steps; Ctrl-C again exits immediately\n")

    with _install_handler(request_stop, [signal.SIGTERM, signal.SIGINT]):
        yield


@contextlib.contextmanager
def _install_handler(handler: Callable[[int, object], None], signal_numbers: list[int]) -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signal_numbers if is_main_thread}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, previous_handler or signal.SIG_DFL)
