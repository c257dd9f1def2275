"""The HTTP interface and the command's arguments, without a browser."""

import io

import cv2
import numpy as np
import pytest
from editor_tools import TREE, VARIANT_COLORS, WALL, load_workspace, write_scene
from PIL import ExifTags, Image

from threegan_jax import cli
from threegan_jax.editor import document
from threegan_jax.editor.app import create_app
from threegan_jax.editor.server import bind_socket
from threegan_jax.inference import inpainting
from threegan_jax.inference.filling import Steps
from threegan_jax.jobs.edits import Edits, read_edits, write_edits

STROKE = {"type": "stroke", "brush": "remove", "radius": 10, "points": [[150, 60]]}


class EditorClient:
    def __init__(self, arguments):
        self.workspace = load_workspace(arguments)
        self.http = create_app(self.workspace).test_client()
        self.first_entry = self.http.get("/api/photos").json["entries"][0]
        self.photo_url = f"/api/photos/{self.first_entry['id']}"

    def post_action(self, action, body=None, expected_status=200, **options):
        response = self.http.post(f"{self.photo_url}/{action}", json=body or {}, **options)
        assert response.status_code == expected_status, response.json
        return response.json

    def get_document(self):
        return self.workspace.open_document(self.workspace.entries[self.first_entry["id"]])


@pytest.fixture
def client(tmp_path, arguments, substitute_fill):
    write_scene(tmp_path, "a.png")
    return EditorClient(arguments)


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "editor.invalid"}, 400),
        ({"Host": "127.0.0.1.editor.invalid"}, 400),
        ({"Origin": "http://editor.invalid"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(client, tmp_path, headers, expected_status):
    for path in ("/api/photos", f"{client.photo_url}/thumbnail"):
        assert client.http.get(path, headers=headers).status_code == expected_status
    client.post_action("operations", STROKE, expected_status, headers=headers)
    assert not list(tmp_path.glob("out-edits/*"))


def test_tunnelled_port_is_accepted(client):
    client.post_action("open", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})


@pytest.mark.parametrize("path", ["/static/../app.py", "/api/photos/a.png/thumbnail", "/photos/a.png"])
def test_only_queued_photos_and_page_files_are_served(client, path):
    assert client.http.get(path).status_code == 404


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        ({"type": "paint"}, "unknown operation"),
        (STROKE | {"brush": ["remove"]}, "unknown brush"),
        (STROKE | {"radius": 0}, "radius"),
        (STROKE | {"radius": None}, "radius"),
        (STROKE | {"points": []}, "points"),
        (STROKE | {"points": [[1e12, 0]]}, "points"),
        ({"type": "object", "id": 99}, "no object"),
        ({"type": "opening", "kind": "door", "newBox": [1, 2, 3]}, "newBox"),
    ],
)
def test_invalid_operation_is_rejected(client, operation, expected_message):
    assert expected_message in client.post_action("operations", operation, 400)["error"]
    assert not client.post_action("open")["canUndo"]


def test_stroke_covers_pixels_within_radius(client, tmp_path):
    client.post_action("operations", STROKE | {"points": [[-20, 60], [200, 60]]})
    rows, columns = np.indices((400, 600)) + 0.5
    distance = np.hypot(rows - 60, np.maximum(columns - 200, 0))
    add_mask = read_edits(tmp_path / "out-edits/a.png.edits.zip").add_mask
    assert add_mask[distance < 9].all() and not add_mask[distance > 11.5].any()


def test_shown_mask_and_preview_equal_saved_result(tmp_path, arguments, substitute_fill):
    write_scene(tmp_path, "a.png", scale=3)
    client = EditorClient([*arguments, "--dilate", "7", "--steps", str(tmp_path / "steps")])
    for brush, x in {"remove": 100, "keep": 300, "avoid": 500}.items():
        client.post_action("operations", STROKE | {"brush": brush, "points": [[x, 100], [x + 200, 900]]})
    assert client.post_action("fill", {"isDraft": True})["fill"]["isDraft"]
    assert not client.post_action("fill")["fill"]["isDraft"]
    client.post_action("save")
    with Image.open(tmp_path / "out/a.png") as saved, Image.open(tmp_path / "steps/mask/a.png") as mask:
        np.testing.assert_array_equal(client.get_document().fill.image, saved)
        np.testing.assert_array_equal(client.get_document().revision.mask, np.asarray(mask) > 0)


def test_layer_shows_requested_region(client):
    client.post_action("fill")
    region = {"left": 140, "top": 260, "right": 180, "bottom": 300, "width": 20, "height": 20}
    response = client.http.get(f"{client.photo_url}/layers/result", query_string=region)
    pixels = np.asarray(Image.open(io.BytesIO(response.data)))
    np.testing.assert_allclose(pixels, np.full((20, 20, 3), VARIANT_COLORS[0]), atol=2)
    for invalid in ({"right": 601}, {"width": 5000}, {"left": 180}):
        assert (
            client.http.get(f"{client.photo_url}/layers/mask", query_string=region | invalid).status_code
            == 400
        )


def save_rotated(image, path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def save_with_transparent_margin(image, path):
    pixels = np.array(image.convert("RGBA"))
    pixels[:20, :, 3] = 0
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    ("name", "save_photo"),
    [
        ("rotated.jpg", save_rotated),
        ("transparent.png", save_with_transparent_margin),
        ("cmyk.jpg", lambda image, path: image.convert("CMYK").save(path)),
        ("16-bit.png", lambda image, path: cv2.imwrite(path, np.asarray(image)[..., ::-1] * np.uint16(257))),
    ],
)
def test_layers_show_photo_as_displayed(tmp_path, arguments, name, save_photo, monkeypatch):
    path = write_scene(tmp_path, name)
    with Image.open(path) as image:
        save_photo(image.copy(), path)
    monkeypatch.setattr(inpainting, "fill", lambda canvas, *_, **__: Steps(canvas.image))  # leaves it black
    client = EditorClient(arguments)
    client.post_action("operations", STROKE)
    state = client.post_action("fill")
    assert (state["width"], state["height"]) == (600, 400)
    region = {"left": 0, "top": 0, "right": 600, "bottom": 400, "width": 150, "height": 100}
    for layer, expected in {"photo": [WALL, TREE, WALL], "result": [(0, 0, 0), (0, 0, 0), WALL]}.items():
        response = client.http.get(f"{client.photo_url}/layers/{layer}", query_string=region)
        pixels = np.asarray(Image.open(io.BytesIO(response.data)))
        np.testing.assert_allclose(pixels[[15, 70, 15], [37, 37, 60]], expected, atol=12)
    assert client.http.get(f"{client.photo_url}/thumbnail").mimetype == "image/jpeg"


def test_failed_write_changes_neither_edits_nor_history(client, monkeypatch):
    before = client.post_action("operations", STROKE)

    def fail_write(path, edits):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(document, "write_edits", fail_write)
    assert "No space" in client.post_action("operations", {"type": "undo"}, 500)["error"]
    after = client.post_action("open")
    assert (after["revision"], after["canUndo"], after["canRedo"]) == (before["revision"], True, False)


def test_externally_changed_edits_are_reloaded(client, tmp_path):
    client.post_action("operations", STROKE)
    path = tmp_path / "out-edits/a.png.edits.zip"
    write_edits(path, Edits(variant=2))
    assert client.post_action("operations", STROKE)["variant"] == 2
    path.write_bytes(b"no archive")
    assert "cannot read the edits" in client.post_action("operations", STROKE, 400)["error"]
    assert path.read_bytes() == b"no archive"


def test_batch_run_skips_saved_photo_and_restart_restores_state(client, tmp_path, arguments, capsys):
    client.post_action("operations", STROKE)
    assert EditorClient(arguments).first_entry["state"] == "edited"
    client.post_action("save")
    assert cli.main(["inpaint", *arguments, "--edits", str(tmp_path / "out-edits")]) == 0
    assert "1 up to date" in capsys.readouterr().err
    entry = EditorClient(arguments).first_entry
    assert (entry["state"], entry["warning"]) == ("saved", None)
    assert "other options" in EditorClient([*arguments, "--dilate", "3"]).first_entry["warning"]


def test_single_photo_is_saved_to_named_file(tmp_path, arguments, substitute_fill):
    photo = write_scene(tmp_path, "a.png")
    client = EditorClient([str(photo), *arguments[1:], "-o", str(tmp_path / "clean.tif")])
    client.post_action("operations", STROKE)
    entry = client.post_action("save")["entry"]
    assert (entry["state"], entry["confidence"]) == ("saved", 0.9)
    assert (tmp_path / "clean-edits/a.png.edits.zip").is_file()
    with Image.open(tmp_path / "clean.tif") as saved:
        assert saved.getpixel((150, 60)) == VARIANT_COLORS[0]


def test_command_rejects_used_port_and_missing_source(tmp_path, arguments, capsys):
    with bind_socket(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"
        assert cli.main(["edit", *arguments, "--port", str(listener.getsockname()[1])]) == 1
    assert cli.main(["edit", *arguments, "--port", "0"]) == 2
    used_port, missing_source = capsys.readouterr().err.splitlines()
    assert "--port" in used_port and "does not exist" in missing_source
    assert not list(tmp_path.iterdir())
