"""The HTTP routes. Photos are addressed by opaque ids, so no part of a request becomes a file path."""

import time
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from threegan_jax.editor.cancellation import cancel_when
from threegan_jax.editor.document import Document
from threegan_jax.editor.layers import EncodedImage, Region, encode_layer, encode_thumbnail
from threegan_jax.editor.openings import remove_overridden
from threegan_jax.editor.queue import Entry, sort_entries
from threegan_jax.editor.workspace import Workspace
from threegan_jax.errors import InputError, RunError
from threegan_jax.image_files.photos import read_photo
from threegan_jax.jobs.report import make_failure_outcome

TRUSTED_HOSTS = ["127.0.0.1", "localhost"]  # on any port, because an SSH tunnel may change it
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

type Json = dict[str, Any]


def create_app(workspace: Workspace) -> Flask:
    """Returns the WSGI application that serves the page and the photos of `workspace`."""
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = TRUSTED_HOSTS
    app.before_request(_reject_other_origins)
    app.after_request(_set_response_headers)

    def get_entry(photo_id: str) -> Entry:
        return workspace.entries.get(photo_id) or abort(404, "This photo is not in the queue.")

    @app.get("/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/photos")
    def list_photos() -> Json:
        return {
            "entries": [_describe_entry(entry) for entry in sort_entries(workspace.entries.values())],
            "output": str(workspace.run.output),
            "edits": str(workspace.run.edits_directory),
        }

    @app.get("/api/photos/<photo_id>/thumbnail")
    def get_thumbnail(photo_id: str) -> Response:
        return _make_image_response(encode_thumbnail(read_photo(get_entry(photo_id).get_thumbnail_source())))

    @app.get("/api/photos/<photo_id>/layers/<name>")
    def get_layer(photo_id: str, name: str) -> Response:
        region = Region(*(request.args.get(field, 0, type=int) for field in Region._fields))
        return _make_image_response(encode_layer(workspace.open_document(get_entry(photo_id)), name, region))

    @app.post("/api/photos/<photo_id>/<any(open, detect, operations, fill, save):action>")
    def run_action(photo_id: str, action: str) -> Json:
        entry, body = get_entry(photo_id), request.get_json()
        if not isinstance(body, dict):
            raise InputError("the request body must be a JSON object")
        is_aborted = request.environ.get("waitress.client_disconnected", lambda: False)
        if action == "detect":
            with cancel_when(is_aborted):
                workspace.detect_occluders(entry)
        elif action == "operations":
            workspace.apply_operation(entry, body)
        elif action == "fill":
            with cancel_when(is_aborted):
                workspace.compute_fill(entry, is_draft=bool(body.get("isDraft")))
        elif action == "save":
            workspace.save_output(entry)
        with entry.lock:
            return _describe_document(workspace.open_document(entry), entry)

    @app.errorhandler(Exception)
    def describe_error(error: Exception) -> tuple[Json, int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        if not isinstance(error, InputError | RunError | OSError | MemoryError):
            app.log_exception((type(error), error, error.__traceback__))  # type: ignore[arg-type]
        return {"error": make_failure_outcome(error)["notes"][0]}, 400 if isinstance(
            error, InputError
        ) else 500

    return app


def _reject_other_origins() -> None:
    """Aborts a request from another site's page. Reading `request.host` applies `TRUSTED_HOSTS`."""
    own_origin = f"http://{request.host}"
    # A link on another site may open the page itself, which holds no data.
    is_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    is_other_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if request.headers.get("Origin", own_origin) != own_origin or (is_other_site and not is_link):
        abort(403, "Requests from other origins are refused.")


def _set_response_headers(response: Response) -> Response:
    response.headers.update(SECURITY_HEADERS)
    response.headers["Cache-Control"] = "no-store"
    if request.path.endswith(".js") and response.status_code == 200:
        response.mimetype = (
            "text/javascript"  # the Windows registry may map it to text/plain, invalid for modules
        )
    return response


def _make_image_response(image: EncodedImage) -> Response:
    return Response(image.content, mimetype=image.media_type)


def _describe_entry(entry: Entry) -> Json:
    return {
        "id": entry.id,
        "name": entry.job.name.as_posix(),
        "output": str(entry.destination),
        "state": entry.get_state(),
        "confidence": entry.confidence,
        "notes": entry.outcome.get("notes", []),
        "warning": entry.warning,
        "version": entry.get_thumbnail_version(),
    }


def _describe_document(document: Document, entry: Entry) -> Json:
    revision, fill = document.revision, document.fill
    predicted = remove_overridden(fill.openings, revision.edits.layout) if fill else []
    return {
        "timestamp": time.time_ns() // 1000,
        "entry": _describe_entry(entry),
        "height": document.shape[0],
        "width": document.shape[1],
        "photoVersion": document.version,
        "revision": revision.id,
        "isDetected": document.is_detected,
        "hasDraft": document.has_draft,
        "hasEdits": revision.digest is not None,
        "canUndo": entry.history.can_undo,
        "canRedo": entry.history.can_redo,
        "variant": document.get_variant(),
        "objects": [
            {"id": outline.id, "polygons": outline.polygons, "isRemoved": outline.is_removed(revision.mask)}
            for outline in document.outlines
        ],
        "openings": [
            {"kind": opening.kind, "box": opening.box, "isDrawn": opening.is_drawn}
            for opening in (*predicted, *revision.openings)
        ],
        "fill": fill
        and {
            "version": f"{fill.revision_id}-{'draft' if fill.is_draft else 'full'}",
            "revision": fill.revision_id,
            "isDraft": fill.is_draft,
            "confidence": fill.confidence,
            "maskFraction": fill.mask_fraction,
            "notes": fill.notes,
        },
    }
