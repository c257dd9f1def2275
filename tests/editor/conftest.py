import contextlib
import os
import threading

import pytest
from browser_tools import LAPTOP_VIEWPORT, EditorPage, find_chromium, launch_browser
from editor_tools import fill_with_colors, load_workspace, make_arguments

from threegan_jax.editor.app import create_app
from threegan_jax.editor.server import bind_socket, create_server, get_url
from threegan_jax.inference import inpainting, snapshot


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("editor") / "prior"
    snapshot.save_model(snapshot.make_prior_model(), directory)
    return directory


@pytest.fixture
def arguments(tmp_path, model_directory):
    return make_arguments(tmp_path, model_directory)


@pytest.fixture
def substitute_fill(monkeypatch):
    monkeypatch.setattr(inpainting, "fill", fill_with_colors)


@pytest.fixture(scope="module")
def browser():
    if find_chromium() is None:
        report = pytest.fail if os.environ.get("THREEGAN_REQUIRE_BROWSER") else pytest.skip
        report("Chromium is not on PATH; install it, or set THREEGAN_CHROMIUM")
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """`open_page(url)` returns an `EditorPage`. An uncaught JavaScript error fails the test."""
    editors = []
    with browser.new_context(viewport=LAPTOP_VIEWPORT) as context:

        def open_page(url):
            editors.append(EditorPage(context.new_page(), url))
            return editors[-1]

        yield open_page
    assert not [error for editor in editors for error in editor.script_errors]


@pytest.fixture(scope="module")
def serve_app():
    """`serve_app(app)` makes the module's one server run `app`, and returns its URL."""
    current_app = None
    listener = bind_socket(0)
    server = create_server(lambda *request: current_app(*request), listener)

    def run_server():
        with contextlib.suppress(OSError):  # `server.close` closes the sockets that it waits on
            server.run()

    def serve_app(app):
        nonlocal current_app
        current_app = app
        return get_url(listener)

    threading.Thread(target=run_server, daemon=True).start()
    yield serve_app
    server.task_dispatcher.shutdown()
    server.close()


@pytest.fixture
def start_editor(substitute_fill, serve_app, open_page, arguments):
    """`start_editor()` serves the scenes in `tmp_path` with the substituted fill, and opens the page."""
    return lambda arguments=arguments: open_page(serve_app(create_app(load_workspace(arguments))))
