/**
 * Turns pointer events on the panes into zooming, panning and drags.
 *
 * A drag is an object with the methods `move(photoPoint, panePoint)`, `finish()` and `cancel()`, all optional.
 */

const WHEEL_ZOOM_RATE = 0.002; // logarithm of the zoom factor, per pixel of scrolling
const PINCH_ZOOM_RATE = 0.01; // a touchpad reports pinching as scrolling with Ctrl pressed
const MAX_WHEEL_EXPONENT = 0.4;

export class PointerInput {
  #drag = null;

  /** `startDrag(photoPoint, target)` returns the active tool's drag, or null to pan. */
  constructor(stage, { startDrag, onHover }) {
    const { viewport } = stage;
    for (const pane of stage.paneElements) {
      const getPanePoint = (event) => {
        const { left, top } = pane.getBoundingClientRect();
        return [event.clientX - left, event.clientY - top];
      };
      pane.addEventListener("pointerdown", (event) => {
        if (this.#drag) return;
        const panePoint = getPanePoint(event);
        const toolDrag =
          event.button === 0 ? startDrag(viewport.convertToPhoto(panePoint), event.target) : null;
        this.#drag = toolDrag ?? startPan(viewport, panePoint);
        pane.setPointerCapture(event.pointerId);
      });
      pane.addEventListener("pointermove", (event) => {
        if (!event.isPrimary) return;
        const panePoint = getPanePoint(event);
        this.#drag?.move?.(viewport.convertToPhoto(panePoint), panePoint);
        onHover(viewport.convertToPhoto(panePoint));
      });
      pane.addEventListener("pointerup", () => {
        this.#drag?.finish?.();
        this.#drag = null;
      });
      pane.addEventListener("pointercancel", () => this.cancelDrag());
      pane.addEventListener("contextmenu", (event) => event.preventDefault());
      const zoomByWheel = (event) => {
        event.preventDefault();
        const exponent = Math.abs(event.deltaY) * (event.ctrlKey ? PINCH_ZOOM_RATE : WHEEL_ZOOM_RATE);
        viewport.zoomBy(
          Math.exp(-Math.sign(event.deltaY) * Math.min(exponent, MAX_WHEEL_EXPONENT)),
          getPanePoint(event),
        );
      };
      pane.addEventListener("wheel", zoomByWheel, { passive: false });
    }
  }

  cancelDrag() {
    this.#drag?.cancel?.();
    this.#drag = null;
  }
}

function startPan(viewport, startPoint) {
  let previousPoint = startPoint;
  return {
    move(_, panePoint) {
      viewport.panBy(panePoint.map((value, axis) => value - previousPoint[axis]));
      previousPoint = panePoint;
    },
  };
}
