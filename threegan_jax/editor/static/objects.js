/** The object tool: outlines every removable object, and toggles the one that is clicked. */

import { createSvgElement } from "./dom.js";

export class ObjectTool {
  #stage;
  #applyOperation;

  constructor(stage, applyOperation) {
    this.#stage = stage;
    this.#applyOperation = applyOperation;
  }

  showObjects(objects) {
    for (const group of this.#stage.getOverlays("objects"))
      group.replaceChildren(...objects.map(createOutline));
  }

  /** Returns null outside every object, where a drag pans. */
  startDrag(target) {
    if (!target.matches(".object")) return null;
    const operation = {
      type: "object",
      id: Number(target.dataset.id),
      remove: target.dataset.removed !== "true",
    };
    return { finish: () => this.#applyOperation(operation) };
  }
}

function createOutline({ id, polygons, isRemoved }) {
  const d = polygons.map((points) => `M${points.join(" ")}Z`).join("");
  const path = createSvgElement("path", { class: "object", d, "data-id": id, "data-removed": isRemoved });
  path.appendChild(createSvgElement("title")).textContent = isRemoved ? "Click to keep" : "Click to remove";
  return path;
}
