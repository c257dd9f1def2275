/** One open photo: sends its operations in order, and requests the fills that they make necessary. */

import { requestJson } from "./api.js";
import { showError, trackProgress } from "./messages.js";

const FULL_SIZE_DELAY_MS = 400; // after a draft, so that its image loads first

export class Session {
  /** The server's latest description of the photo; null until it is decoded. */
  state = null;
  /** The message of the error that prevented opening the photo. */
  failure = null;
  isAutoFill = true;
  isSaving = false;
  pendingCount = 0;

  #onChange;
  #lastOperation = Promise.resolve();
  #runningFill = null;
  #isFillRequested = true;
  #fullSizeTimer = null;
  #closeController = new AbortController();

  constructor(photoId, onChange) {
    this.photoId = photoId;
    this.#onChange = onChange;
  }

  async open() {
    const { signal } = this.#closeController;
    try {
      await trackProgress("Reading the photo", this.#sendRequest("open", {}, signal));
      await trackProgress("Finding occluders", this.#sendRequest("detect", {}, signal));
      this.#scheduleFill();
    } catch (error) {
      if (signal.aborted) return;
      this.failure = error.message;
      this.#onChange(this);
    }
  }

  /** Cancels detection and fills. Pending operations and saves still complete. */
  close() {
    this.#closeController.abort();
    this.#runningFill?.abort();
    clearTimeout(this.#fullSizeTimer);
  }

  /** Queues `operation`, and resolves when the server has stored it or rejected it. */
  applyOperation(operation) {
    clearTimeout(this.#fullSizeTimer);
    this.#runningFill?.abort();
    this.pendingCount += 1;
    this.#lastOperation = this.#lastOperation.then(async () => {
      await this.#sendRequest("operations", operation).catch((error) => showError(error.message));
      this.pendingCount -= 1;
      this.#isFillRequested = this.isAutoFill;
      this.#scheduleFill();
      this.#onChange(this);
    });
    return this.#lastOperation;
  }

  requestFill() {
    this.#isFillRequested = true;
    this.#scheduleFill();
  }

  async save() {
    const { name } = this.state.entry;
    this.isSaving = true;
    this.#onChange(this);
    try {
      await trackProgress(
        `Saving ${name}`,
        this.#lastOperation.then(() => this.#sendRequest("save")),
      );
    } catch (error) {
      showError(`${name} was not saved: ${error.message}`);
    }
    this.isSaving = false;
    this.#onChange(this);
  }

  #scheduleFill() {
    clearTimeout(this.#fullSizeTimer);
    const isBusy = this.pendingCount || this.#runningFill?.signal.aborted === false;
    if (isBusy || this.#closeController.signal.aborted || !this.#isFillRequested || !this.state) return;
    const { fill, revision, hasDraft } = this.state;
    if (fill?.revision !== revision) this.#runFill(hasDraft);
    else if (fill.isDraft) this.#fullSizeTimer = setTimeout(() => this.#runFill(false), FULL_SIZE_DELAY_MS);
  }

  async #runFill(isDraft) {
    const controller = (this.#runningFill = new AbortController());
    const label = this.state.hasDraft && !isDraft ? "Filling at full size" : "Filling";
    try {
      await trackProgress(label, this.#sendRequest("fill", { isDraft }, controller.signal));
    } catch (error) {
      if (controller.signal.aborted) return;
      this.#isFillRequested = false;
      showError(`The fill failed: ${error.message}`);
    }
    if (this.#runningFill === controller) this.#runningFill = null;
    this.#scheduleFill();
  }

  async #sendRequest(action, body = {}, signal = undefined) {
    const state = await requestJson(`photos/${this.photoId}/${action}`, body, signal);
    // Concurrent requests may complete out of order.
    if (this.state && state.timestamp < this.state.timestamp) return;
    this.state = state;
    this.#onChange(this);
  }
}
