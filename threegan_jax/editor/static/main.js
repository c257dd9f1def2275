/** Entry point: loads the queue, binds the controls, and opens the photo that the URL fragment names. */

import { requestJson } from "./api.js";
import { getElement } from "./dom.js";
import { Editor } from "./editor.js";
import { Queue } from "./queue.js";
import { bindShortcuts } from "./shortcuts.js";

const { entries, output, edits } = await requestJson("photos");
const queue = new Queue(entries);
const editor = new Editor(queue);

function openPhotoFromUrl() {
  const { id } = queue.getEntry(location.hash.slice(1)) ?? entries[0];
  history.replaceState(null, "", `#${id}`);
  editor.openPhoto(id);
}

getElement("output-path").textContent = output;
getElement("edits-path").textContent = edits;
for (const button of document.querySelectorAll("button")) {
  const { command, tool, view } = button.dataset;
  if (command) button.addEventListener("click", () => editor.runCommand(command));
  if (tool) button.addEventListener("click", () => editor.runCommand("selectTool", tool));
  if (view) button.addEventListener("click", () => editor.runCommand("selectView", view));
}
getElement("auto-fill").addEventListener("change", (event) =>
  editor.runCommand("setAutoFill", event.target.checked),
);
bindShortcuts((name, argument) => editor.runCommand(name, argument));
addEventListener("beforeunload", (event) => editor.hasPendingOperations && event.preventDefault());
addEventListener("hashchange", openPhotoFromUrl);
openPhotoFromUrl();
