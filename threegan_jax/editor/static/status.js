/** The texts that describe the open photo and the active tool. */

import { getElement } from "./dom.js";

const OPENING_HINT =
  "inside the mask. Drag a box to move it, or a corner to resize it. Dashed boxes are predicted; beige is wall, purple is railing.";
const TOOL_HINTS = {
  remove:
    "Brush over what should be removed. Everything red is filled with wall. Scroll to zoom; hold Space to pan.",
  keep: "Brush to erase the mask. Everything green stays as it is in the photo.",
  avoid:
    "Brush over what must not be copied into the fill, such as a sign. Everything yellow stays in the photo.",
  clear: "Brush to clear your own red, green and yellow strokes. The found mask returns there.",
  object: "Click an outlined object to remove it whole, or to keep it.",
  window: `Drag to draw a window ${OPENING_HINT}`,
  door: `Drag to draw a door ${OPENING_HINT}`,
  pan: "Drag to pan, and scroll to zoom.",
};

export function renderStatus(entry, session, toolName) {
  const { state, failure } = session;
  const hasNoObjects = toolName === "object" && state?.isDetected && !state.objects.length;
  document.title = `${entry.name} – threegan edit`;
  getElement("photo-name").textContent = entry.name;
  getElement("hint").textContent = hasNoObjects
    ? "No objects were found in this photo. Use the Remove brush."
    : TOOL_HINTS[toolName];
  getElement("placeholder").textContent = failure ? `This photo cannot be edited: ${failure}` : "";
  getElement("variant").textContent = `Variant ${state?.variant ?? 0}`;
  getElement("result-caption").textContent = describeFill(session);
  getElement("status").textContent = state && !failure ? describeState(state) : "";
}

function describeFill({ state, pendingCount }) {
  if (!state?.fill) return "After: not filled yet";
  if (pendingCount || state.fill.revision !== state.revision) return "After: out of date";
  return state.fill.isDraft ? "After: draft" : "After";
}

function describeState({ width, height, fill, entry }) {
  const sentences = [`${width}×${height}.`];
  if (fill?.maskFraction)
    sentences.push(
      `${(100 * fill.maskFraction).toFixed(1)}% filled, confidence ${fill.confidence.toFixed(2)}.`,
    );
  if (entry.state === "edited") sentences.push("Edits are stored; Save writes the file.");
  if (entry.state === "saved") sentences.push(`Saved to ${entry.output}.`);
  const outputNotes = ["saved", "failed"].includes(entry.state) ? entry.notes : [];
  return [entry.warning ?? "", ...sentences, ...new Set([...(fill?.notes ?? []), ...outputNotes])].join(" ");
}
