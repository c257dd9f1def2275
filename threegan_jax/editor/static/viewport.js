/** The zoom and pan that both panes share. Photo coordinates are pixels of the full-size photo. */

const MAX_SCALE = 16;
const FIT_MARGIN = 0.98;

export function clamp(value, minimum, maximum) {
  return Math.min(Math.max(value, minimum), maximum);
}

export class Viewport {
  photoSize = [1, 1];
  paneSize = [1, 1];
  /** CSS pixels per photo pixel. */
  scale = 1;
  /** The photo coordinates at the center of a pane. */
  center = [0, 0];

  #isFitted = true;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** The position of the photo's top left corner in a pane, in CSS pixels. */
  get origin() {
    return this.center.map((value, axis) => this.paneSize[axis] / 2 - value * this.scale);
  }

  /** [left, top, right, bottom] of the visible part, in integer photo coordinates. */
  get visibleBox() {
    const corners = [
      ...this.convertToPhoto([0, 0]).map(Math.floor),
      ...this.convertToPhoto(this.paneSize).map(Math.ceil),
    ];
    return corners.map((value, index) => clamp(value, 0, this.photoSize[index % 2]));
  }

  convertToPhoto(panePoint) {
    return panePoint.map((value, axis) => (value - this.origin[axis]) / this.scale);
  }

  computeFitScale(paneSize = this.paneSize) {
    return (
      FIT_MARGIN * Math.min(...paneSize.map((length, axis) => Math.max(length, 1) / this.photoSize[axis]))
    );
  }

  setPaneSize(paneSize) {
    this.paneSize = paneSize;
    if (this.#isFitted) this.zoomToFit();
    else this.#onChange();
  }

  zoomToFit() {
    this.scale = this.computeFitScale();
    this.center = this.photoSize.map((length) => length / 2);
    this.#isFitted = true;
    this.#onChange();
  }

  /** Multiplies the scale by `factor`, and keeps the photo pixel at `panePoint` in position. */
  zoomBy(factor, panePoint = this.paneSize.map((length) => length / 2)) {
    const anchor = this.convertToPhoto(panePoint);
    const fitScale = this.computeFitScale();
    this.scale = clamp(this.scale * factor, Math.min(fitScale / 2, 1), Math.max(fitScale, MAX_SCALE));
    this.#setCenter(
      anchor.map((value, axis) => value - (panePoint[axis] - this.paneSize[axis] / 2) / this.scale),
    );
  }

  panBy(paneOffset) {
    this.#setCenter(this.center.map((value, axis) => value - paneOffset[axis] / this.scale));
  }

  #setCenter(center) {
    this.center = center.map((value, axis) => clamp(value, 0, this.photoSize[axis]));
    this.#isFitted = false;
    this.#onChange();
  }
}
