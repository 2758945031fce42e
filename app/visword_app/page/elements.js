// DOM construction. Text always becomes text nodes, never markup.
import { buildImageUrl } from "./api.js";

export const getElement = (id) => document.getElementById(id);

const SVG_TAGS = ["svg", "path", "circle"];

/** Create an element. The name is the hyperscript convention. */
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const declaration of Object.entries(value)) element.style.setProperty(...declaration);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return setChildren(element, ...children);
}

/** Replace the children of `element`. Keyboard focus moves to the new control with the same `data-key`. */
export function setChildren(element, ...children) {
  const focusedKey = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (focusedKey) element.querySelector(`[data-key="${CSS.escape(focusedKey)}"]`)?.focus();
  return element;
}

export const formatPercent = (fraction) => `${100 * fraction}%`;
export const createBar = (fraction) => h("div", { class: "bar" }, h("i", { style: { width: formatPercent(Math.max(0, fraction)) } }));
export const createLabelChips = (record) =>
  h("div", { class: "chips" },
    record.labels.map((label) => h("span", { class: "chip", title: label }, label)),
    Object.keys(record.suggested ?? {}).map((label) => h("span", { class: "chip suggested", title: "Suggested" }, `${label}?`)));

export function computeBoxStyle([x, y, width, height], record) {
  return {
    left: formatPercent(x / record.width),
    top: formatPercent(y / record.height),
    width: formatPercent(width / record.width),
    height: formatPercent(height / record.height),
  };
}

export function createImage(record, suffix = "/thumbnail", ...overlays) {
  const showPlaceholder = ({ target }) => { target.parentNode.classList.add("missing"); target.remove(); };
  return h("div", { class: "image", style: { "--ratio": record.width / record.height || 1 } },
    h("img", { src: buildImageUrl(record.id, suffix), alt: "", loading: "lazy", onerror: showPlaceholder }),
    record.box && h("div", { class: "box", style: computeBoxStyle(record.box, record) }), overlays);
}

export function formatTitle(record) {
  const name = record.path.split(/[\\/]/).pop();
  if (record.tile) return `${name} at x ${record.tile[0]}, y ${record.tile[1]}`;
  if (record.seconds != null) return `${name} at ${Math.floor(record.seconds / 60)}:${(record.seconds % 60).toFixed(2).padStart(5, "0")}`;
  return record.frame == null ? name : `${name} frame ${record.frame}`;
}

export function showError(error, retry) {
  const button = retry ? h("button", { class: "button", onclick: retry }, "Try again") : null;
  setChildren(getElement("error"), h("span", {}, error.message), button).hidden = false;
}
