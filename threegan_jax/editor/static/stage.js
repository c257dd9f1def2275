/** The two panes: their image layers, their vector overlays, and the view modes that arrange them. */

import { createElement, createSvgElement, getElement, setAttributes } from "./dom.js";
import { Layer } from "./layer.js";
import { Viewport } from "./viewport.js";

const MAGNIFIED_SCALE = 3; // from which photo pixels are drawn as squares

export class Stage {
  element = getElement("stage");
  viewport = new Viewport(() => this.#renderViewport());

  #onViewportChange;
  #photoId = null;
  #panes;

  constructor(onViewportChange) {
    this.#onViewportChange = onViewportChange;
    this.#panes = [
      this.#createPane("photo-pane", ["photo", "mask", "layout"]),
      this.#createPane("result-pane", ["photo", "result"]),
    ];
    new ResizeObserver(() => this.#arrangePanes()).observe(this.element);
    const divider = getElement("divider");
    divider.addEventListener("input", () => this.element.style.setProperty("--divider", `${divider.value}%`));
  }

  get paneElements() {
    return this.#panes.map((pane) => pane.element);
  }

  /** Returns the SVG element of class `name` in each pane. */
  getOverlays(name) {
    return this.#panes.map((pane) => pane.svg.querySelector(`.${name}`));
  }

  setView(view) {
    this.element.dataset.view = view;
    this.#arrangePanes();
  }

  /** Shows the layers that `state` describes. Resolves when the mask is shown. */
  async showState(state, isLayoutShown) {
    const photoId = state?.entry.id ?? null;
    if (photoId !== this.#photoId) {
      this.#photoId = photoId;
      this.viewport.photoSize = state ? [state.width, state.height] : [1, 1];
      for (const { svg } of this.#panes)
        setAttributes(svg, { viewBox: `0 0 ${this.viewport.photoSize.join(" ")}` });
      this.#arrangePanes();
      this.viewport.zoomToFit();
    }
    const maskVersion = state?.isDetected ? state.revision : null;
    const versions = {
      photo: state?.photoVersion,
      mask: isLayoutShown ? null : maskVersion,
      layout: isLayoutShown && maskVersion ? `${maskVersion}-${state.fill?.version}` : null,
      result: state?.fill?.version,
    };
    const loads = this.#panes.map((pane) =>
      Promise.all(
        Object.entries(pane.layers).map(([name, layer]) => layer.setSource(photoId, versions[name])),
      ),
    );
    await loads[0];
  }

  #createPane(id, layerNames) {
    const layers = Object.fromEntries(layerNames.map((name) => [name, new Layer(name, this.viewport)]));
    const svg = createSvgElement("svg", { preserveAspectRatio: "none" });
    svg.append(...["objects", "openings", "strokes"].map((name) => createSvgElement("g", { class: name })));
    svg.append(createSvgElement("circle", { class: "brush" }));
    const element = getElement(id);
    const content = element.appendChild(createElement("div", { className: "content" }));
    content.append(...Object.values(layers).map((layer) => layer.element), svg);
    return { element, content, layers, svg };
  }

  /** Stacks the panes vertically if that shows the photo larger, as it does for a long wall. */
  #arrangePanes() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const isStacked =
      this.viewport.computeFitScale([width, height / 2]) > this.viewport.computeFitScale([width / 2, height]);
    this.element.classList.toggle("stacked", isStacked);
    const { clientWidth, clientHeight } = this.#panes[0].element;
    this.viewport.setPaneSize([clientWidth, clientHeight]);
  }

  #renderViewport() {
    const { origin, photoSize, scale } = this.viewport;
    const [left, top, width, height] = [...origin, ...photoSize.map((length) => length * scale)].map(
      (value) => `${value}px`,
    );
    for (const { content, layers } of this.#panes) {
      Object.assign(content.style, { left, top, width, height });
      content.classList.toggle("magnified", scale >= MAGNIFIED_SCALE);
      for (const layer of Object.values(layers)) layer.updateViewport();
    }
    getElement("zoom").textContent = `${Math.round(100 * scale)}%`;
    this.#onViewportChange();
  }
}
