/** The brush tools. A stroke is drawn as a polyline until the server's mask includes it. */

import { createSvgElement, getElement, setAttributes } from "./dom.js";

const MIN_RADIUS = 0.5; // in photo pixels

export class BrushTool {
  #stage;
  #applyOperation;
  #sizeInput = getElement("brush-size");

  constructor(stage, applyOperation) {
    this.#stage = stage;
    this.#applyOperation = applyOperation;
    this.#sizeInput.addEventListener("input", () => this.renderCursor());
  }

  /** In photo pixels. The slider gives the diameter on screen, so zooming in gives a finer brush. */
  get #radius() {
    return Math.max(MIN_RADIUS, this.#sizeInput.valueAsNumber / 2 / this.#stage.viewport.scale);
  }

  scaleSize(factor) {
    this.#sizeInput.valueAsNumber *= factor;
    this.renderCursor();
  }

  renderCursor(photoPoint) {
    const position = photoPoint && { cx: photoPoint[0], cy: photoPoint[1] };
    for (const circle of this.#stage.getOverlays("brush"))
      setAttributes(circle, { r: this.#radius, ...position });
  }

  startDrag(brush, startPoint) {
    const radius = this.#radius;
    const points = [startPoint];
    const polylines = this.#stage
      .getOverlays("strokes")
      .map((group) =>
        group.appendChild(
          createSvgElement("polyline", { class: "stroke", "data-tool": brush, "stroke-width": 2 * radius }),
        ),
      );
    const addPoint = (point) => {
      points.push(point);
      for (const polyline of polylines) polyline.setAttribute("points", points.join(" "));
    };
    const removePolylines = () => polylines.forEach((polyline) => polyline.remove());
    addPoint(startPoint); // a segment of length 0 is drawn as a disk
    return {
      move: addPoint,
      finish: () => this.#applyOperation({ type: "stroke", brush, radius, points }).then(removePolylines),
      cancel: removePolylines,
    };
  }
}
