/** Element lookup and creation. Text is only ever set through `textContent`. */

export function getElement(id) {
  return document.getElementById(id);
}

export function createElement(tagName, properties = {}) {
  return Object.assign(document.createElement(tagName), properties);
}

export function createSvgElement(tagName, attributes = {}) {
  return setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tagName), attributes);
}

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
