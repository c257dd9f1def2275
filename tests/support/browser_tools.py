"""Drives the editor's page in Chromium, for its tests and its benchmark."""

import contextlib
import io
import os
import shutil
import subprocess
import sys

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

LAPTOP_VIEWPORT = {"width": 1366, "height": 660}
TIMEOUT_MS = 120_000
COMPILATION_TIMEOUT_MS = 300_000  # for the first fill of a real model
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic"]


def find_chromium():
    """Returns the path in THREEGAN_CHROMIUM, or that of Chromium or Chrome on PATH, or None."""
    paths = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    return os.environ.get("THREEGAN_CHROMIUM") or next(filter(None, paths), None)


@contextlib.contextmanager
def launch_browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)


@contextlib.contextmanager
def run_editor_process(*arguments):
    """Runs `threegan edit` with `arguments`, and yields the process and the URL that it prints."""
    command = [sys.executable, "-m", "threegan_jax", "edit", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), f"threegan edit exited with {process.wait()}"
            yield process, url
        finally:
            process.kill()


class EditorPage:
    """Mouse and keyboard input in photo coordinates, and what the page shows."""

    def __init__(self, page, url):
        self.page, self.url, self.script_errors = page, url, []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: self.script_errors.append(error))
        page.goto(url)

    def wait_until_filled(self, timeout_ms=TIMEOUT_MS):
        """Waits until the page shows the full-size fill of the current edits."""
        expect(self.page.locator("#result-caption")).to_have_text("After", timeout=timeout_ms)
        self.page.wait_for_function("() => !document.querySelector('.layer[aria-busy=true], .stroke')")

    def open_photo(self, name):
        self.page.locator("#queue a").filter(has=self.page.get_by_text(name, exact=True)).click()
        expect(self.page.locator("#photo-name")).to_have_text(name)

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def save_photo(self):
        self.page.keyboard.press("Control+s")
        expect(self.page.locator("#status")).to_contain_text("Saved to")

    def convert_to_screen(self, point, pane="photo"):
        script = """(svg, [x, y]) => {
            const point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
            return [point.x, point.y];
        }"""
        return self.page.locator(f"#{pane}-pane svg").evaluate(script, list(point))

    def drag_mouse(self, *points, pane="photo"):
        """Presses at the first of `points`, (x, y) in the photo, and releases at the last. One is a click."""
        positions = [self.convert_to_screen(point, pane) for point in points]
        self.page.mouse.move(*positions[0])
        self.page.mouse.down()
        for position in positions[1:]:
            self.page.mouse.move(*position, steps=2)
        self.page.mouse.up()

    def get_screen_colors(self, *points, pane="photo"):
        """Returns the (N, 3) RGB values that the screen shows at `points`, with the pointer moved away."""
        self.page.mouse.move(0, 0)
        screen = np.asarray(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"), int)
        columns, rows = np.array([self.convert_to_screen(point, pane) for point in points], int).T
        return screen[rows, columns]

    def get_opening_boxes(self, selector=".opening"):
        """Returns [left, top, right, bottom] of each box that matches `selector`."""
        script = """(boxes) => boxes.map((box) => box.getBBox())
            .map(({ x, y, width, height }) => [x, y, x + width, y + height])"""
        return self.page.locator(f"#photo-pane {selector} .box").evaluate_all(script)
