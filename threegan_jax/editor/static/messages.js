/** The progress indicator and the error alert. */

import { getElement } from "./dom.js";

const UPDATE_INTERVAL_MS = 250;
const DEFAULT_DURATION_MS = 5000;
const lastDurations = new Map(); // by label
const activeTasks = new Set();
let updateTimer = null;

/** Shows `label` and the elapsed time until `promise` settles, and returns its value. */
export async function trackProgress(label, promise) {
  const task = { label, startTime: performance.now() };
  activeTasks.add(task);
  renderProgress();
  try {
    const value = await promise;
    lastDurations.set(label, performance.now() - task.startTime);
    return value;
  } finally {
    activeTasks.delete(task);
    renderProgress();
  }
}

function renderProgress() {
  clearTimeout(updateTimer);
  const task = [...activeTasks].at(-1);
  getElement("progress").hidden = !task;
  if (!task) return;
  const elapsedMs = performance.now() - task.startTime;
  const seconds = Math.floor(elapsedMs / 1000);
  // The server reports no fraction, so the bar is an estimate from the last task with this label.
  getElement("progress-bar").value = Math.tanh(
    (1.5 * elapsedMs) / (lastDurations.get(task.label) || DEFAULT_DURATION_MS),
  );
  getElement("progress-text").textContent = `${task.label}…${seconds ? ` ${seconds} s` : ""}`;
  updateTimer = setTimeout(renderProgress, UPDATE_INTERVAL_MS);
}

export function showError(message) {
  getElement("alert-text").textContent = message;
  getElement("alert").hidden = false;
}

export function hideError() {
  getElement("alert").hidden = true;
}
