"""Times a brush stroke in `threegan edit`, from releasing the mouse to the new fill on the screen.

    python benchmarks/editor_latency.py [--megapixels 12] [--strokes 5] [--model SNAPSHOT]
    python benchmarks/editor_latency.py --screenshot docs/editor.webp

It runs the real command on a procedural façade, and needs Linux, Chromium and the `dev` extra.
"""

import argparse
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cv2
from PIL import Image
from playwright.sync_api import expect

from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.editor.fills import DRAFT_THRESHOLD_PIXELS

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from browser_tools import (
    COMPILATION_TIMEOUT_MS,
    LAPTOP_VIEWPORT,
    EditorPage,
    launch_browser,
    run_editor_process,
)

DRAWN_SHAPE = 768, 1024  # larger façades are enlarged from this
# Resolves after the next change of the result layer has been painted.
WATCH_RESULT_SCRIPT = """() => {
    const layer = document.querySelector(".layer.result");
    window.resultChange = new Promise((resolve) => {
        new MutationObserver(() => requestAnimationFrame(() => setTimeout(resolve)))
            .observe(layer, { childList: true });
    });
}"""


def write_facade(path: Path, seed: int, megapixels: float) -> tuple[int, int]:
    photo = make_occluded_facade(seed, *DRAWN_SHAPE).photo
    scale = (megapixels * 1e6 / photo[..., 0].size) ** 0.5
    image = Image.fromarray(cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC))
    path.parent.mkdir(exist_ok=True)
    image.save(path, quality=92)
    return image.size


def get_cpu_seconds(process_id: int) -> float:
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_strokes(
    directory: Path, browser, options: list[str], megapixels: float, stroke_count: int
) -> None:
    width, height = write_facade(directory / "photo.jpg", 1, megapixels)
    samples: dict[str, list[tuple[float, float]]] = {}
    with run_editor_process(directory / "photo.jpg", *options) as (process, url):
        editor = EditorPage(browser.new_page(viewport=LAPTOP_VIEWPORT), url)

        def read_clocks() -> tuple[float, float]:
            return time.perf_counter(), get_cpu_seconds(process.pid)

        def record_sample(name: str, start: tuple[float, float]) -> None:
            seconds, cpu_seconds = read_clocks()
            samples.setdefault(name, []).append((seconds - start[0], cpu_seconds - start[1]))

        def draw_stroke(name: str, x: float, y: float) -> tuple[float, float]:
            editor.page.mouse.move(*editor.convert_to_screen((x * width, y * height)))
            editor.page.mouse.down()
            editor.page.mouse.move(*editor.convert_to_screen((x * width, (y + 0.1) * height)), steps=10)
            editor.page.evaluate(WATCH_RESULT_SCRIPT)
            start = read_clocks()
            editor.page.mouse.up()
            editor.page.evaluate("window.resultChange")
            record_sample(name, start)
            return start

        editor.wait_until_filled(COMPILATION_TIMEOUT_MS)
        for index in range(stroke_count):
            start = draw_stroke("stroke to first fill", (index + 0.5) / stroke_count, 0.1)
            editor.wait_until_filled()
            record_sample("stroke to full-size fill", start)
        if width * height > DRAFT_THRESHOLD_PIXELS:
            for index in range(stroke_count):
                draw_stroke("stroke to first fill", (index + 0.5) / stroke_count, 0.3)
                expect(editor.page.locator("#progress")).to_contain_text("full size")
                draw_stroke("the same, during a full-size fill", (index + 0.5) / stroke_count, 0.5)
                editor.wait_until_filled()
        start = read_clocks()
        editor.save_photo()
        record_sample("save", start)

    print(f"| {width}×{height} | median seconds | longest | median CPU seconds of the server |")
    print("| --- | ---: | ---: | ---: |")
    for name, pairs in samples.items():
        seconds, cpu_seconds = zip(*pairs, strict=True)
        figures = statistics.median(seconds), max(seconds), statistics.median(cpu_seconds)
        print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")


def write_screenshot(directory: Path, browser, options: list[str], path: Path) -> None:
    for seed in range(1, 4):
        write_facade(directory / "photos" / f"facade-{seed}.jpg", seed, 0.75)
    with run_editor_process(directory / "photos", *options) as (_, url):
        editor = EditorPage(browser.new_page(viewport={"width": 1280, "height": 600}), url)
        for seed in (3, 2, 1):
            editor.open_photo(f"facade-{seed}.jpg")
            editor.wait_until_filled(COMPILATION_TIMEOUT_MS)
            if seed > 1:
                editor.save_photo()
        editor.page.reload()
        editor.wait_until_filled()
        editor.drag_mouse((445, 470), (485, 490), (455, 540), (455, 745))  # the trunk
        editor.wait_until_filled()
        editor.page.mouse.move(0, 0)
        Image.open(io.BytesIO(editor.page.screenshot())).save(path, quality=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--strokes", type=int, default=5)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--screenshot", type=Path, help="write the README's image instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, launch_browser() as browser:
        directory = Path(name)
        options = [
            "-o",
            directory / "out",
            "--port",
            "0",
            *(["--model", args.model.resolve()] if args.model else []),
        ]
        if args.screenshot:
            write_screenshot(directory, browser, options, args.screenshot)
        else:
            measure_strokes(directory, browser, options, args.megapixels, args.strokes)


if __name__ == "__main__":
    main()
