/** Connects the queue, the session, the stage and the tools, and defines the commands. */

import { BrushTool } from "./brush.js";
import { getElement } from "./dom.js";
import { hideError } from "./messages.js";
import { ObjectTool } from "./objects.js";
import { OpeningTool } from "./openings.js";
import { PointerInput } from "./pointer.js";
import { Session } from "./session.js";
import { Stage } from "./stage.js";
import { renderStatus } from "./status.js";

const TOOL_MODES = {
  remove: "brush",
  keep: "brush",
  avoid: "brush",
  clear: "brush",
  object: "object",
  window: "opening",
  door: "opening",
  pan: "pan",
};
const ZOOM_STEP = 1.5;
const BRUSH_STEP = 1.25;

export class Editor {
  #queue;
  #session = null;
  #closedSessions = new Set();
  #toolName = "remove";
  #isPanning = false;

  #stage = new Stage(() => {
    this.#brushTool.renderCursor();
    this.#openingTool.renderBoxes();
  });
  #brushTool = new BrushTool(this.#stage, (operation) => this.#applyOperation(operation));
  #objectTool = new ObjectTool(this.#stage, (operation) => this.#applyOperation(operation));
  #openingTool = new OpeningTool(
    this.#stage,
    (operation) => this.#applyOperation(operation),
    () => this.#renderControls(),
  );
  #pointerInput = new PointerInput(this.#stage, {
    startDrag: (point, target) => this.#startDrag(point, target),
    onHover: (point) => this.#brushTool.renderCursor(point),
  });

  #commands = {
    undo: () => this.#applyOperation({ type: "undo" }),
    redo: () => this.#applyOperation({ type: "redo" }),
    reset: () => this.#applyOperation({ type: "reset" }),
    nextVariant: () => this.#applyOperation({ type: "variant", offset: 1 }),
    previousVariant: () => this.#applyOperation({ type: "variant", offset: -1 }),
    fill: () => this.#session.requestFill(),
    save: () => this.#session.save().then(() => this.#queue.refreshEntries()),
    setAutoFill: (isAutoFill) => {
      this.#session.isAutoFill = isAutoFill;
      if (isAutoFill) this.#session.requestFill();
    },
    deleteOpening: () => this.#openingTool.deleteSelection(),
    shrinkBrush: () => this.#brushTool.scaleSize(1 / BRUSH_STEP),
    growBrush: () => this.#brushTool.scaleSize(BRUSH_STEP),
    zoomIn: () => this.#stage.viewport.zoomBy(ZOOM_STEP),
    zoomOut: () => this.#stage.viewport.zoomBy(1 / ZOOM_STEP),
    zoomToFit: () => this.#stage.viewport.zoomToFit(),
    zoomToPixels: () => this.#stage.viewport.zoomBy(1 / this.#stage.viewport.scale),
    selectTool: (toolName) => {
      this.#toolName = toolName;
      this.#render();
    },
    selectView: (view) => this.#stage.setView(view),
    setPanning: (isPanning) => (this.#isPanning = isPanning),
    setOriginalShown: (isShown) => this.#stage.element.classList.toggle("show-original", isShown),
    openAdjacent: (offset) =>
      (location.hash = this.#queue.getAdjacentId(this.#session.photoId, offset) ?? location.hash),
    showHelp: () => getElement("help").showModal(),
    cancel: () => {
      this.#pointerInput.cancelDrag();
      this.#openingTool.selectOpening(null);
      hideError();
    },
  };

  constructor(queue) {
    this.#queue = queue;
  }

  /** Whether any operation has not reached the server yet. */
  get hasPendingOperations() {
    return [this.#session, ...this.#closedSessions].some((session) => session?.pendingCount);
  }

  openPhoto(photoId) {
    this.#commands.cancel();
    this.#session?.close();
    if (this.#session?.pendingCount) this.#closedSessions.add(this.#session);
    this.#session = new Session(photoId, (session) => this.#handleChange(session));
    this.#session.isAutoFill = getElement("auto-fill").checked;
    this.#queue.selectEntry(photoId);
    this.#render();
    this.#session.open();
  }

  runCommand(name, argument) {
    if (this.#isEnabled(name)) this.#commands[name](argument);
    this.#renderControls();
  }

  get #mode() {
    return this.#isPanning ? "pan" : TOOL_MODES[this.#toolName];
  }

  get #isEditable() {
    return Boolean(this.#session.state && !this.#session.failure);
  }

  #isEnabled(name) {
    const { state, pendingCount, isSaving } = this.#session;
    // While operations are pending, `state` is out of date, and the server ignores what does not apply.
    const conditions = {
      undo: pendingCount || state?.canUndo,
      redo: pendingCount || state?.canRedo,
      reset: state?.hasEdits,
      nextVariant: true,
      previousVariant: pendingCount || state?.variant > 0,
      fill: true,
      save: !isSaving,
      deleteOpening: this.#mode === "opening" && this.#openingTool.hasSelection,
    };
    return !(name in conditions) || Boolean(this.#isEditable && conditions[name]);
  }

  #startDrag(point, target) {
    if (!this.#isEditable) return null;
    if (this.#mode === "brush") return this.#brushTool.startDrag(this.#toolName, point);
    if (this.#mode === "object") return this.#objectTool.startDrag(target);
    if (this.#mode === "opening") return this.#openingTool.startDrag(this.#toolName, point, target);
    return null;
  }

  /** Resolves when the mask layer shows the effect of `operation`. */
  async #applyOperation(operation) {
    const completion = this.#session.applyOperation(operation);
    this.#renderControls();
    await completion;
    await this.#render();
  }

  #handleChange(session) {
    const entry = session.state?.entry ?? this.#queue.getEntry(session.photoId);
    this.#queue.updateEntries([
      session.failure ? { ...entry, state: "failed", notes: [session.failure] } : entry,
    ]);
    if (!session.pendingCount) this.#closedSessions.delete(session);
    if (session === this.#session) this.#render();
  }

  #render() {
    const { state, pendingCount } = this.#session ?? {};
    if (!pendingCount) {
      this.#objectTool.showObjects(state?.objects ?? []);
      this.#openingTool.showOpenings(state?.openings ?? []);
    }
    this.#renderControls();
    return this.#stage.showState(state, TOOL_MODES[this.#toolName] === "opening");
  }

  #renderControls() {
    if (!this.#session) return;
    this.#stage.element.dataset.mode = this.#mode;
    for (const button of document.querySelectorAll("button")) {
      const { command, tool, view } = button.dataset;
      if (command) button.disabled = !this.#isEnabled(command);
      if (tool) button.ariaPressed = tool === this.#toolName;
      if (view) button.ariaPressed = view === this.#stage.element.dataset.view;
    }
    renderStatus(this.#queue.getEntry(this.#session.photoId), this.#session, this.#toolName);
  }
}
