/** The list of photos. Its order is fixed at page load, so that rows do not move under the pointer. */

import { loadImage, requestJson } from "./api.js";
import { createElement, getElement } from "./dom.js";

const STATE_LABELS = {
  new: "No output yet",
  filled: "Filled",
  unchanged: "Nothing removed",
  edited: "Edited, not saved",
  saved: "Saved",
  failed: "Failed",
};

export class Queue {
  #rows = new Map();
  #visibleIds = new Set();
  #isLoadingThumbnails = false;
  #orderDescription;

  constructor(entries) {
    const isSorted = entries[0].confidence !== null;
    this.#orderDescription = isSorted
      ? "Lowest confidence first."
      : "Run “threegan inpaint” first to sort by confidence.";
    const list = getElement("queue-list");
    const observer = new IntersectionObserver((changes) => this.#updateVisibility(changes), { root: list });
    for (const entry of entries) {
      const link = createElement("a", { href: `#${entry.id}` });
      link.append(
        ...["thumbnail", "name", "state", "confidence"].map((className) =>
          createElement("span", { className }),
        ),
      );
      const item = list.appendChild(createElement("li"));
      item.dataset.id = entry.id;
      item.append(link);
      observer.observe(item);
      this.#rows.set(entry.id, { link, thumbnailVersion: null });
      this.#renderRow(entry);
    }
    getElement("queue").hidden = entries.length < 2;
    this.#renderSummary();
  }

  getEntry(photoId) {
    return this.#rows.get(photoId)?.entry;
  }

  /** Returns the id `offset` rows from `photoId`, or undefined past either end. */
  getAdjacentId(photoId, offset) {
    const ids = [...this.#rows.keys()];
    return ids[ids.indexOf(photoId) + offset];
  }

  selectEntry(photoId) {
    getElement("queue-list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    const { link } = this.#rows.get(photoId);
    link.ariaCurrent = "true";
    link.scrollIntoView({ block: "nearest" });
  }

  /** Requests every row's state again: saving one wall also saves the other walls of its model. */
  async refreshEntries() {
    const { entries } = await requestJson("photos");
    this.updateEntries(entries.filter((entry) => this.#rows.has(entry.id)));
  }

  updateEntries(entries) {
    for (const entry of entries) this.#renderRow(entry);
    this.#renderSummary();
    this.#loadThumbnails();
  }

  #renderRow(entry) {
    const row = Object.assign(this.#rows.get(entry.id), { entry });
    const [, name, state, confidence] = row.link.children;
    row.link.dataset.state = entry.state;
    row.link.title = [entry.name, ...entry.notes].join("\n");
    name.textContent = entry.name;
    state.textContent = STATE_LABELS[entry.state];
    confidence.textContent = entry.confidence === null ? "" : `Confidence ${entry.confidence.toFixed(2)}`;
  }

  #renderSummary() {
    const entries = [...this.#rows.values()].map((row) => row.entry);
    const savedCount = entries.filter((entry) => entry.state === "saved").length;
    getElement("queue-summary").textContent =
      `${entries.length} images, ${savedCount} saved. ${this.#orderDescription}`;
  }

  #updateVisibility(changes) {
    for (const { target, isIntersecting } of changes)
      this.#visibleIds[isIntersecting ? "add" : "delete"](target.dataset.id);
    this.#loadThumbnails();
  }

  /** Loads one at a time, which leaves the browser's connections and the server's cores to the open photo. */
  async #loadThumbnails() {
    if (this.#isLoadingThumbnails) return;
    this.#isLoadingThumbnails = true;
    const findOutdatedRow = () =>
      [...this.#visibleIds]
        .map((id) => this.#rows.get(id))
        .find((row) => row.thumbnailVersion !== row.entry.version);
    for (let row = findOutdatedRow(); row; row = findOutdatedRow()) {
      row.thumbnailVersion = row.entry.version;
      const image = await loadImage(`photos/${row.entry.id}/thumbnail`, { version: row.thumbnailVersion });
      if (image) row.link.firstChild.replaceChildren(image);
    }
    this.#isLoadingThumbnails = false;
  }
}
