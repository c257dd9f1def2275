/** Keyboard shortcuts, and their list in the help dialog. */

import { createElement, getElement } from "./dom.js";

// Each row: the description, then for each key the command and its argument. Ctrl also stands for Cmd.
const SHORTCUTS = [
  ["Remove, keep", { B: ["selectTool", "remove"], E: ["selectTool", "keep"] }],
  ["Don’t copy, clear strokes", { A: ["selectTool", "avoid"], C: ["selectTool", "clear"] }],
  ["Smaller, larger brush", { "[": ["shrinkBrush"], "]": ["growBrush"] }],
  ["Objects, pan", { O: ["selectTool", "object"], H: ["selectTool", "pan"] }],
  ["Window, door", { W: ["selectTool", "window"], D: ["selectTool", "door"] }],
  ["Delete the selection", { Delete: ["deleteOpening"], Backspace: ["deleteOpening"] }],
  ["Undo", { "Ctrl+Z": ["undo"] }],
  ["Redo", { "Ctrl+Shift+Z": ["redo"], "Ctrl+Y": ["redo"] }],
  ["Fill", { F: ["fill"] }],
  ["Next, previous variant", { V: ["nextVariant"], "Shift+V": ["previousVariant"] }],
  ["Save", { "Ctrl+S": ["save"] }],
  ["Previous, next photo", { Left: ["openAdjacent", -1], Right: ["openAdjacent", 1] }],
  ["Zoom (or scroll)", { "+": ["zoomIn"], "=": ["zoomIn"], "-": ["zoomOut"] }],
  ["Fit, 100%", { 0: ["zoomToFit"], Z: ["zoomToPixels"] }],
  [
    "Views",
    {
      1: ["selectView", "both"],
      2: ["selectView", "photo"],
      3: ["selectView", "result"],
      4: ["selectView", "compare"],
    },
  ],
  ["Hold to pan (or right-drag)", { Space: ["setPanning", true] }],
  ["Hold to see the original", { X: ["setOriginalShown", true] }],
  ["Cancel, help", { Escape: ["cancel"], "?": ["showHelp"] }],
];
const BINDINGS = new Map(SHORTCUTS.flatMap(([, bindings]) => Object.entries(bindings)));
const HELD_COMMANDS = new Map([
  ["Space", "setPanning"],
  ["X", "setOriginalShown"],
]);

export function bindShortcuts(runCommand) {
  for (const [description, bindings] of SHORTCUTS) {
    const keys = createElement("dt", { textContent: Object.keys(bindings).join(", ") });
    getElement("shortcuts").append(keys, createElement("dd", { textContent: description }));
  }
  addEventListener("keydown", (event) => {
    const name = getKeyName(event);
    const binding = BINDINGS.get(name);
    if (!binding || getElement("help").open || isUsedByControl(name, event.target)) return;
    event.preventDefault();
    runCommand(...binding);
  });
  addEventListener("keyup", (event) => {
    const command = HELD_COMMANDS.get(getKeyName({ key: event.key }));
    if (command) runCommand(command, false);
  });
  addEventListener("blur", () => HELD_COMMANDS.forEach((command) => runCommand(command, false)));
  // After a click, Space and the arrow keys are shortcuts again. Controls that were reached by Tab keep them.
  addEventListener("pointerup", () => getElement("help").open || document.activeElement.blur());
}

/** Returns the name in SHORTCUTS. Symbols ignore Shift and Alt, which many keyboard layouts need to type them. */
function getKeyName({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const isLetter = /^[a-z]$/i.test(key);
  const isSymbol = key.length === 1 && !isLetter;
  const modifiers = [
    (ctrlKey || metaKey) && !(altKey && isSymbol) && "Ctrl",
    altKey && !isSymbol && "Alt",
    shiftKey && isLetter && "Shift",
  ];
  const name = isLetter ? key.toUpperCase() : key.replace("Arrow", "").replace(" ", "Space");
  return [...modifiers.filter(Boolean), name].join("+");
}

function isUsedByControl(keyName, target) {
  if (keyName === "Space") return target.matches("button, input[type=checkbox]");
  return ["Left", "Right"].includes(keyName) && target.matches("input[type=range]");
}
