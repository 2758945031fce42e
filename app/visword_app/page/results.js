// The cards of hits and of visual words, and the facets.
import { buildImageUrl } from "./api.js";
import { createImage, createLabelChips, formatPercent, formatTitle, getElement, h, setChildren } from "./elements.js";
import { getSearchParams, navigate, navigateInPlace, searchByImage, toggleValue } from "./location.js";

const THUMB_ICON_PATH = "M7 10v11H3V10zm0 1 4-8c2 0 3 1 3 3l-.7 4H19a2 2 0 0 1 2 2.4l-1.4 7A2 2 0 0 1 17.6 21H7";
const CROP_FRACTION = 0.2; // of the longest side

/** Return a button that toggles `hit` in the URL parameter `name`, and removes it from `oppositeName`. */
function createFeedbackButton(hit, name, oppositeName, title) {
  const onclick = () =>
    navigateInPlace({ [name]: toggleValue(name, hit.id), [oppositeName]: getSearchParams().getAll(oppositeName).filter((id) => id !== hit.id) });
  const isPressed = getSearchParams().getAll(name).includes(hit.id);
  return h("button", { class: `feedback ${name}`, title, "aria-label": title, "data-key": name + hit.id, "aria-pressed": String(isPressed), onclick },
    h("svg", { viewBox: "0 0 24 24" }, h("path", { d: THUMB_ICON_PATH })));
}

export const createHitCard = (hit, isRanked) =>
  h("li", { class: "card", "data-id": hit.id },
    h("button", { class: "open", "aria-label": `Open ${formatTitle(hit)}`, "data-key": hit.id, onclick: () => navigateInPlace({ hit: hit.id }) }, createImage(hit)),
    h("div", { class: "caption" },
      isRanked
        ? h("div", { class: "row" }, h("span", { class: "score" }, hit.score.toFixed(3)),
          h("span", {}, createFeedbackButton(hit, "like", "unlike", "More like this"), createFeedbackButton(hit, "unlike", "like", "Fewer like this")))
        : h("div", { class: "row" }, h("button", { class: "link", onclick: () => searchByImage(hit.id) }, "Find similar")),
      createLabelChips(hit),
      h("small", { title: hit.path }, formatTitle(hit))));

function createCropButton(example, term) {
  const side = Math.ceil(Math.min(example.width, example.height, CROP_FRACTION * Math.max(example.width, example.height)));
  const computeOffset = (center, length) => Math.round(Math.min(length - side, Math.max(0, center * length - side / 2)));
  const [x, y] = [computeOffset(example.x, example.width), computeOffset(example.y, example.height)];
  const style = { width: formatPercent(example.width / side), left: formatPercent(-x / side), top: formatPercent(-y / side) };
  return h("button", { "aria-label": `Search for a region with the word ${term}`, onclick: () => searchByImage(example.id, [x, y, side, side].join()) },
    h("img", { src: buildImageUrl(example.id, "/thumbnail"), alt: "", loading: "lazy", style }));
}

export const createWordCard = (word) =>
  h("li", { class: "card word" },
    h("div", { class: "row" }, h("b", {}, word.word), h("small", {}, `${word.kind}, in ${word.images.toLocaleString()} images`)),
    h("div", { class: "crops" }, word.examples.map((example) => createCropButton(example, word.word))));

const isExpandedByField = new Map([["label", true], ["modality", true], ["suggested", true]]);

/** Render the active filters, and the `facets` if they are given. */
export function renderFilters(facets) {
  const activeFilters = getSearchParams().getAll("filter");
  const toggleFilter = (filter) => navigate({ filter: toggleValue("filter", filter) });
  setChildren(getElement("active-filters"), activeFilters.map((filter) =>
    h("button", { class: "chip", "aria-label": `Remove the filter ${filter}`, onclick: () => toggleFilter(filter) }, `${filter} ×`)));
  if (!facets) return;
  const fields = Object.keys(facets).sort((a, b) => (b === "label") - (a === "label"));
  setChildren(getElement("facets"), fields.map((field) =>
    h("details", { open: isExpandedByField.get(field), ontoggle: ({ target }) => isExpandedByField.set(field, target.open) },
      h("summary", {}, field.replaceAll("_", " ")),
      h("div", {}, Object.entries(facets[field]).map(([value, count]) => {
        const filter = `${field}=${value}`;
        return h("label", { class: "facet" },
          h("input", { type: "checkbox", checked: activeFilters.includes(filter), "data-key": filter, onchange: () => toggleFilter(filter) }),
          h("span", { title: value }, value), h("small", {}, count.toLocaleString()));
      })))));
}
