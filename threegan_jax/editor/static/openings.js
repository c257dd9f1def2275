/** The window and door tools. A box is [left, top, right, bottom] in photo coordinates. */

import { createSvgElement } from "./dom.js";
import { clamp } from "./viewport.js";

const HANDLE_SIZE = 8; // in CSS pixels
const MIN_DRAG_DISTANCE = 4; // in CSS pixels; a shorter drag is a click
const CORNER_INDICES = [
  [0, 1],
  [2, 1],
  [0, 3],
  [2, 3],
];

export class OpeningTool {
  #stage;
  #applyOperation;
  #onSelectionChange;
  #openings = [];
  #selected = null;
  #isDragging = false;

  constructor(stage, applyOperation, onSelectionChange) {
    this.#stage = stage;
    this.#applyOperation = applyOperation;
    this.#onSelectionChange = onSelectionChange;
  }

  get hasSelection() {
    return this.#selected !== null;
  }

  /** Replaces the boxes with the server's. The selection passes to the box at the same position. */
  showOpenings(openings) {
    if (this.#isDragging) return;
    const previous = this.#selected;
    this.#openings = structuredClone(openings);
    const isSameOpening = ({ kind, box }) => kind === previous.kind && containsCenter(box, previous.box);
    this.#selected = (previous && this.#openings.findLast(isSameOpening)) ?? null;
    this.renderBoxes();
  }

  selectOpening(opening) {
    this.#selected = opening;
    this.renderBoxes();
    this.#onSelectionChange();
  }

  deleteSelection() {
    const { kind, box } = this.#selected;
    this.#openings.splice(this.#openings.indexOf(this.#selected), 1);
    this.#applyOperation({ type: "opening", kind, oldBox: box, newBox: null });
    this.selectOpening(null);
  }

  /** Moves the box under the pointer, resizes it by a corner, or else draws a box of `kind`. */
  startDrag(kind, startPoint, target) {
    const { photoSize, scale } = this.#stage.viewport;
    const existing = this.#openings[target.closest(".opening")?.dataset.index];
    const opening = existing ?? { kind, box: [...startPoint, ...startPoint], isDrawn: true };
    const startBox = opening.box;
    const movedIndices = existing ? (CORNER_INDICES[target.dataset.corner] ?? [0, 1, 2, 3]) : [2, 3];
    let hasMoved = false;
    if (!existing) this.#openings.push(opening);
    this.selectOpening(opening);
    this.#isDragging = true;

    const move = (point) => {
      const offset = point.map((value, axis) => value - startPoint[axis]);
      hasMoved ||= Math.hypot(...offset) * scale >= MIN_DRAG_DISTANCE;
      if (!hasMoved) return;
      const box = startBox.map(
        (value, index) => value + (movedIndices.includes(index) ? offset[index % 2] : 0),
      );
      opening.box = normalizeBox(box, photoSize);
      this.renderBoxes();
    };
    const cancel = () => {
      this.#isDragging = false;
      opening.box = startBox;
      if (!existing) this.#openings.pop();
      this.selectOpening(existing ?? null);
    };
    const finish = () => {
      const [left, top, right, bottom] = opening.box;
      if (!hasMoved || left === right || top === bottom) return cancel();
      this.#isDragging = false;
      this.#applyOperation({
        type: "opening",
        kind: opening.kind,
        oldBox: existing ? startBox : null,
        newBox: opening.box,
      });
    };
    return { move, finish, cancel };
  }

  renderBoxes() {
    for (const group of this.#stage.getOverlays("openings")) {
      group.replaceChildren(...this.#openings.map((opening, index) => this.#createBox(opening, index)));
    }
  }

  #createBox(opening, index) {
    const { kind, box, isDrawn } = opening;
    const group = createSvgElement("g", { class: "opening", "data-tool": kind, "data-index": index });
    group.classList.toggle("drawn", isDrawn);
    group.append(
      createSvgElement("rect", {
        class: "box",
        x: box[0],
        y: box[1],
        width: box[2] - box[0],
        height: box[3] - box[1],
      }),
    );
    if (opening !== this.#selected) return group;
    group.classList.add("selected");
    const size = HANDLE_SIZE / this.#stage.viewport.scale;
    for (const [corner, indices] of CORNER_INDICES.entries()) {
      const [x, y] = indices.map((boxIndex) => box[boxIndex] - size / 2);
      group.append(
        createSvgElement("rect", { class: "handle", x, y, width: size, height: size, "data-corner": corner }),
      );
    }
    return group;
  }
}

/** Returns `box` with sorted integer coordinates inside the photo. */
function normalizeBox([x0, y0, x1, y1], photoSize) {
  const sorted = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  return sorted.map((value, index) => clamp(Math.round(value), 0, photoSize[index % 2]));
}

function containsCenter(outer, inner) {
  return [0, 1].every((axis) => {
    const center = (inner[axis] + inner[axis + 2]) / 2;
    return outer[axis] <= center && center <= outer[axis + 2];
  });
}
