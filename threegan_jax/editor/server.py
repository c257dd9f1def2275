"""The loopback HTTP server."""

import logging
import socket
from typing import Any

import waitress
from flask import Flask

from threegan_jax.errors import RunError

HOST = "127.0.0.1"
# A fixed default lets an open page reconnect after a restart.
DEFAULT_PORT = 8733
THREAD_COUNT = 12  # a browser opens at most 6 connections per tab
MAX_REQUEST_BYTES = 4 * 2**20


def bind_socket(port: int | None) -> socket.socket:
    """Returns a socket that listens on loopback.

    Args:
        port: 0 for any free port. None for `DEFAULT_PORT`, or any free port if that is in use.
    """
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return bind_socket(0)
        raise RunError(f"cannot listen on --port {port}: {error.strerror}") from error


def get_url(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}/"


def create_server(app: Flask, listener: socket.socket) -> Any:
    """Returns a Waitress server for `app`. Its `run` method serves until Ctrl+C."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # warns whenever all threads are busy
    return waitress.create_server(
        app,
        sockets=[listener],
        threads=THREAD_COUNT,
        max_request_body_size=MAX_REQUEST_BYTES,
        channel_request_lookahead=1,  # keeps reading during a request, which detects that it was aborted
    )
