// The dialog that shows one hit beside the query, with their shared words.
import { buildCollectionUrl, buildImageUrl, fetchJson, session, updateLabels } from "./api.js";
import { createBar, createImage, createLabelChips, formatTitle, getElement, h, setChildren, showError } from "./elements.js";
import { getRegion, getSearchParams, navigateInPlace, pickParams, searchByImage } from "./location.js";

const WORD_COLORS = ["#ffd600", "#00e5ff", "#76ff03", "#ff4dd2", "#ffffff", "#ff9100"];
const MARK_RADIUS = 1 / 45; // fraction of the longest side
const dialog = getElement("detail");

/** `wordPositions` has a list of [x, y], from 0 to 1, for each shared word. */
function createFigure(caption, record, wordPositions) {
  const radius = MARK_RADIUS * Math.max(record.width, record.height);
  const marks = wordPositions.flatMap((positions, index) => positions.map(([x, y]) =>
    h("circle", { cx: x * record.width, cy: y * record.height, r: radius, "data-word": index, style: { color: WORD_COLORS[index] } })));
  return h("figure", {}, h("figcaption", {}, caption), createImage(record, "/picture", h("svg", { viewBox: `0 0 ${record.width} ${record.height}` }, marks)));
}

function setWordVisible(index, isVisible) {
  for (const mark of dialog.querySelectorAll(`[data-word="${index}"]`)) mark.style.display = isVisible ? "" : "none";
}

function createExplanation({ cosine, parts, words, copy }) {
  return [
    h("h3", {}, `Whole-image similarity ${cosine.toFixed(3)}`),
    copy && h("p", {}, "A copy or near copy of the query, so it ranks first."),
    Object.entries(parts).map(([name, value]) =>
      h("div", { class: "suggestion" }, h("div", { class: "row" }, name, h("span", { class: "score" }, value.toFixed(3))), createBar(value))),
    h("h3", {}, getRegion() ? "Shared words in the region" : "Strongest shared words"),
    !words.length && h("p", { class: "hint" }, "None."),
    words.map((word, index) => h("label", { class: "facet" },
      h("input", { type: "checkbox", checked: true, onchange: ({ target }) => setWordVisible(index, target.checked) }),
      h("i", { class: "swatch", style: { color: WORD_COLORS[index] } }),
      h("span", { title: word.word }, word.kind), h("small", {}, `+${word.contribution.toFixed(3)}`))),
  ];
}

function createLabelForm(hit) {
  const input = h("input", { value: hit.labels.join("; "), "aria-label": "Labels, joined by semicolons", placeholder: "Labels, joined by ;" });
  const saveLabels = async (event) => {
    event.preventDefault();
    try {
      await updateLabels(hit.id, hit.labels, input.value.split(";"));
      navigateInPlace({ hit: null, saved: String(Date.now()) });
    } catch (error) {
      dialog.close();
      showError(error);
    }
  };
  return h("form", { class: "row", onsubmit: saveLabels }, input, h("button", { class: "button" }, "Save"));
}

/** Return a button that toggles the burned-in text of `hit`, whose picture is the dialog's last. */
function createOriginalButton(hit) {
  const toggleOriginal = async ({ currentTarget: button }) => {
    const showOriginal = button.getAttribute("aria-pressed") !== "true";
    const frame = [...dialog.querySelectorAll(".pair .image")].pop();
    const image = h("img", { src: buildImageUrl(hit.id, showOriginal ? "/picture?original=true" : "/picture"), alt: "" });
    const isLoaded = await image.decode().then(() => true, () => false);
    if (showOriginal && !isLoaded) return Object.assign(button, { disabled: true, textContent: "The original file is not available" });
    frame.querySelector("img")?.remove();
    frame.classList.toggle("missing", !isLoaded);
    if (isLoaded) frame.prepend(image);
    button.setAttribute("aria-pressed", String(showOriginal));
    button.textContent = showOriginal ? "Hide text" : "Show original";
  };
  return h("button", { class: "button", "aria-pressed": "false", onclick: toggleOriginal }, "Show original");
}

export async function renderDetail(query, hits) {
  const id = getSearchParams().get("hit");
  if (!id) return dialog.close();
  const [hit, explanation] = await Promise.all([
    hits.find((candidate) => candidate.id === id) ?? fetchJson(buildImageUrl(id)),
    query && fetchJson(buildCollectionUrl(`/explain?${pickParams("id", "region", "hit")}`)),
  ]);
  if (getSearchParams().get("hit") !== id) return;
  const words = explanation?.words ?? [];
  const metadata = { path: hit.path, size: `${hit.width} × ${hit.height}`, group: hit.group, ...hit.fields };
  setChildren(dialog,
    h("div", { class: "row" }, h("h2", { id: "detail-title" }, formatTitle(hit)),
      h("div", { class: "actions" },
        h("button", { class: "button primary", onclick: () => searchByImage(hit.id) }, "Search from this image"),
        session.writable && createOriginalButton(hit),
        h("button", { class: "button", onclick: () => dialog.close() }, "Close"))),
    h("div", { class: "detail" },
      h("div", { class: "pair" },
        query && createFigure("Query", { ...query, box: getRegion() }, words.map((word) => word.query)),
        createFigure(query && hit.score != null ? `Hit, score ${hit.score.toFixed(3)}` : "Image", hit, words.map((word) => word.hit))),
      h("aside", {}, explanation && createExplanation(explanation),
        h("h3", {}, "Labels"), session.writable ? createLabelForm(hit) : createLabelChips(hit),
        h("dl", {}, Object.entries(metadata).map(([name, value]) => value != null && [h("dt", {}, name.replaceAll("_", " ")), h("dd", {}, String(value))])))));
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("close", () => getSearchParams().has("hit") && navigateInPlace({ hit: null }));
// A listener, because an `onclick` handler that returns false cancels the click's default action.
dialog.addEventListener("click", ({ target, offsetX, offsetY }) => {
  const isOutside = Math.min(offsetX, offsetY) < 0 || offsetX > dialog.offsetWidth || offsetY > dialog.offsetHeight;
  if (target === dialog && isOutside) dialog.close();
});
