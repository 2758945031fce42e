// Suggested labels for the query image, which one click accepts or corrects.
import { buildCollectionUrl, fetchJson, postFile, session, updateLabels } from "./api.js";
import { createBar, createImage, createLabelChips, formatTitle, getElement, h, setChildren, showError } from "./elements.js";
import { navigate, searchByImage } from "./location.js";
import { uploadedFiles } from "./query.js";

const MAX_ALTERNATIVES = 8;
let renderedKey = null;

/** Give `record` these `labels`. An upload is added to the collection first. */
async function applyLabels(record, labels) {
  try {
    const id = uploadedFiles.has(record.id)
      ? (await postFile("/images", uploadedFiles.get(record.id), { label: labels.join(";") })).ids[0]
      : (await updateLabels(record.id, record.labels, labels)).id;
    renderedKey = null;
    if (id === record.id) navigate({ saved: String(Date.now()) }, { replace: true });
    else searchByImage(id);
  } catch (error) {
    showError(error);
  }
}

export async function renderSuggestions(record, collectionLabels) {
  const panel = getElement("suggestions");
  panel.hidden = !record || !collectionLabels.length;
  const key = !panel.hidden && JSON.stringify([buildCollectionUrl(""), record.id, record.labels]);
  if (key === renderedKey) return;
  renderedKey = key;
  if (!key) return;
  const heading = h("h2", {}, "Suggested labels");
  setChildren(panel, heading, h("p", { class: "hint" }, "Asking the neighbours…"));
  const annotation = await fetchJson(buildCollectionUrl(`/annotate?id=${encodeURIComponent(record.id)}`))
    .catch((error) => ({ labels: [], errorMessage: error.message }));
  if (key !== renderedKey) return;
  const isUploadedFile = uploadedFiles.has(record.id);
  const canLabel = session.writable && (isUploadedFile || !record.id.startsWith("upload-"));
  const suggestedLabels = annotation.labels.map((suggestion) => suggestion.label);
  const alternatives = [...new Set([...collectionLabels, ...record.labels])].filter((label) => !suggestedLabels.includes(label));
  setChildren(panel, heading,
    annotation.errorMessage && h("p", { class: "hint" }, annotation.errorMessage),
    annotation.unknown && h("p", { class: "hint" }, "Unknown: this image is unlike the labelled ones."),
    annotation.labels.map(({ label, score, evidence }) => h("div", { class: "suggestion" },
      h("div", { class: "row" }, h("b", {}, label), h("span", { class: "score" }, `${Math.round(100 * score)}%`)),
      createBar(score),
      h("div", { class: "row" },
        h("div", { class: "strip" }, evidence.map((hit) =>
          h("button", { title: formatTitle(hit), "aria-label": `Evidence: ${formatTitle(hit)}`, onclick: () => navigate({ hit: hit.id }) }, createImage(hit)))),
        canLabel && !record.labels.includes(label) &&
          h("button", { class: "button", onclick: () => applyLabels(record, [...record.labels, label]) }, isUploadedFile ? "Accept and add" : "Accept")))),
    record.labels.length > 0 && [h("h3", {}, "Labelled"), createLabelChips(record)],
    canLabel && alternatives.length > 0 && [
      h("h3", {}, isUploadedFile ? "Or add as" : "Correct to"),
      h("div", { class: "chips" }, alternatives.slice(0, MAX_ALTERNATIVES).map((label) =>
        h("button", { class: "chip", onclick: () => applyLabels(record, [label]) }, label))),
    ],
    h("p", { class: "hint" }, "A support for a reader, not a diagnosis."));
}
