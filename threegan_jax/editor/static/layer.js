/** An image layer of any size: an overview of the whole photo, and the visible part at screen resolution. */

import { loadImage } from "./api.js";
import { createElement } from "./dom.js";

const OVERVIEW_SIDE = 1280;
const MAX_DETAIL_SIDE = 4096;
const DETAIL_DELAY_MS = 120;

export class Layer {
  #name;
  #viewport;
  #source = null;
  #overview = null;
  #detail = null;
  #detailTimer = null;
  #loading = Promise.resolve();

  constructor(name, viewport) {
    this.#name = name;
    this.#viewport = viewport;
    this.element = createElement("div", { className: `layer ${name}` });
  }

  /** Shows `version` of this layer of `photoId`, or nothing if `version` is null. Resolves when it is shown. */
  setSource(photoId, version) {
    if (photoId === this.#source?.photoId && version === this.#source.version) return this.#loading;
    if (photoId !== this.#source?.photoId || !version) this.#showImages(null, null, null);
    this.#source = version ? { photoId, version } : null;
    this.element.ariaBusy = Boolean(this.#source);
    this.#loading = this.#source ? this.#loadSource(this.#source) : Promise.resolve();
    return this.#loading;
  }

  updateViewport() {
    clearTimeout(this.#detailTimer);
    this.#detailTimer = setTimeout(async () => {
      await this.#loading;
      const [source, timer] = [this.#source, this.#detailTimer];
      const detail = source && (await this.#loadDetail(source));
      if (source && source === this.#source && timer === this.#detailTimer)
        this.#showImages(source, this.#overview, detail);
    }, DETAIL_DELAY_MS);
  }

  get #overviewScale() {
    return Math.min(1, OVERVIEW_SIDE / Math.max(...this.#viewport.photoSize));
  }

  async #loadSource(source) {
    const overview = this.#loadRegion(source, [0, 0, ...this.#viewport.photoSize], this.#overviewScale);
    const images = await Promise.all([overview, this.#loadDetail(source)]);
    if (source !== this.#source) return;
    this.#showImages(source, ...images);
    this.element.ariaBusy = false;
  }

  async #loadDetail(source) {
    const box = this.#viewport.visibleBox;
    const longSide = Math.max(box[2] - box[0], box[3] - box[1]);
    const scale = Math.min(1, this.#viewport.scale * devicePixelRatio, MAX_DETAIL_SIDE / longSide);
    return scale > this.#overviewScale ? this.#loadRegion(source, box, scale) : null;
  }

  async #loadRegion({ photoId, version }, box, scale) {
    const [left, top, right, bottom] = box;
    const [photoWidth, photoHeight] = this.#viewport.photoSize;
    const [width, height] = [right - left, bottom - top].map((length) =>
      Math.max(1, Math.round(length * scale)),
    );
    const image = await loadImage(`photos/${photoId}/layers/${this.#name}`, {
      left,
      top,
      right,
      bottom,
      width,
      height,
      version,
    });
    if (!image) return null;
    const percentages = box.map((value, index) => (100 * value) / (index % 2 ? photoHeight : photoWidth));
    Object.assign(image.style, {
      left: `${percentages[0]}%`,
      top: `${percentages[1]}%`,
      width: `${percentages[2] - percentages[0]}%`,
      height: `${percentages[3] - percentages[1]}%`,
    });
    return { image, percentages };
  }

  #showImages(source, overview, detail) {
    [this.#overview, this.#detail] = [overview, detail];
    this.element.replaceChildren(...[overview, detail].filter(Boolean).map((region) => region.image));
    this.element.dataset.version = source?.version ?? "";
    this.#renderOverviewClip();
  }

  /** Cuts the detail's box out of the overview, or a translucent layer would be drawn twice there. */
  #renderOverviewClip() {
    if (!this.#overview) return;
    const [left, top, right, bottom] = (this.#detail?.percentages ?? []).map((value) => `${value}%`);
    const cutout = `${left} ${top}, ${right} ${top}, ${right} ${bottom}, ${left} ${bottom}, ${left} ${top}`;
    const outline = "0 0, 100% 0, 100% 100%, 0 100%, 0 0";
    this.#overview.image.style.clipPath = this.#detail ? `polygon(evenodd, ${outline}, ${cutout})` : "";
  }
}
