// The query panel: uploading an image, and selecting a region in it.
import { buildImageUrl, postFile } from "./api.js";
import { computeBoxStyle, createImage, getElement, h, setChildren, showError } from "./elements.js";
import { getRegion, getSearchParams, navigate, searchByImage, toggleValue } from "./location.js";

const MIN_DRAG_PIXELS = 4;
const KEYBOARD_STEPS_PER_SIDE = 25;
const INITIAL_BOX = [0.4, 0.4, 0.2, 0.2]; // x, y, width, height as fractions
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const uploadedFiles = new Map(); // by upload id, so that a file can be added to the collection later
const selector = getElement("region-selector");
let queryRecord = null;
let selectedBox = null;

async function uploadQuery(file) {
  if (!file || !getSearchParams().get("c")) return;
  getElement("status").textContent = `Reading ${file.name}…`;
  try {
    const { id } = await postFile("/uploads", file);
    uploadedFiles.set(id, file);
    searchByImage(id);
  } catch (error) {
    getElement("status").textContent = "";
    showError(error);
  }
}

function selectBox(box) {
  selectedBox = box;
  getElement("selected-box").hidden = !box;
  if (box) Object.assign(getElement("selected-box").style, computeBoxStyle(box, queryRecord));
}

const clampToInteger = (value, low, high) => Math.round(Math.min(high, Math.max(low, value)));

/** Return the position of the pointer `event` in the query's pixels. */
function getImagePoint(event) {
  const bounds = selector.getBoundingClientRect();
  return [
    clampToInteger(((event.clientX - bounds.left) / bounds.width) * queryRecord.width, 0, queryRecord.width),
    clampToInteger(((event.clientY - bounds.top) / bounds.height) * queryRecord.height, 0, queryRecord.height),
  ];
}

function startDrag(downEvent) {
  const [startX, startY] = getImagePoint(downEvent);
  selector.setPointerCapture(downEvent.pointerId);
  selector.onpointermove = (moveEvent) => {
    const [x, y] = getImagePoint(moveEvent);
    selectBox([Math.min(x, startX), Math.min(y, startY), Math.abs(x - startX), Math.abs(y - startY)]);
  };
  selector.onpointerup = selector.onpointercancel = (endEvent) => {
    selector.onpointermove = selector.onpointerup = selector.onpointercancel = null;
    const distance = Math.min(Math.abs(endEvent.clientX - downEvent.clientX), Math.abs(endEvent.clientY - downEvent.clientY));
    const isBox = distance > MIN_DRAG_PIXELS && selectedBox?.[2] && selectedBox[3];
    if (isBox && endEvent.type === "pointerup") navigate({ region: selectedBox.join() });
    else selectBox(getRegion());
  };
}

function handleKeyDown(event) {
  const direction = ARROW_DIRECTIONS[event.key];
  if (event.key === "Enter" && selectedBox) navigate({ region: selectedBox.join() });
  if (event.key === "Escape") navigate({ region: null });
  if (!direction) return;
  event.preventDefault();
  const sides = [queryRecord.width, queryRecord.height];
  const box = selectedBox ? [...selectedBox] : INITIAL_BOX.map((fraction, index) => Math.ceil(fraction * sides[index % 2]));
  sides.forEach((side, axis) => {
    const step = direction[axis] * Math.ceil(side / KEYBOARD_STEPS_PER_SIDE);
    if (event.shiftKey) box[axis + 2] = clampToInteger(box[axis + 2] + step, 1, side - box[axis]);
    else box[axis] = clampToInteger(box[axis] + step, 0, side - box[axis + 2]);
  });
  selectBox(box);
}

export function renderQuery(record) {
  const params = getSearchParams();
  queryRecord = record;
  getElement("drop").hidden = Boolean(record);
  getElement("query").hidden = !record;
  getElement("clear").hidden = !record && !params.has("like");
  getElement("clear-region").hidden = !params.has("region");
  if (record) {
    const previewUrl = buildImageUrl(record.id, "/picture");
    selector.style.setProperty("--ratio", record.width / record.height);
    if (getElement("query-image").getAttribute("src") !== previewUrl) getElement("query-image").src = previewUrl;
    const hint = params.has("region") ? "Searching for the marked region" : "Drag a box to search for a region";
    getElement("query-hint").textContent = record.frame == null || record.path ? hint : `Frame ${record.frame} of the file. ${hint}`;
    selectBox(getRegion());
  }
  setChildren(getElement("feedback"), Object.entries({ like: "More like", unlike: "Fewer like" }).map(([name, heading]) =>
    params.has(name) && [
      h("h3", {}, heading),
      h("div", { class: "strip" }, params.getAll(name).map((id) =>
        h("button", { title: "Take back", "aria-label": `Take back: ${heading}`, onclick: () => navigate({ [name]: toggleValue(name, id) }) }, createImage({ id })))),
    ]));
}

getElement("drop").onclick = () => getElement("file").click();
getElement("file").onchange = ({ target }) => uploadQuery(target.files[0]).then(() => { target.value = ""; });
getElement("clear").onclick = () => searchByImage(null);
getElement("clear-region").onclick = () => navigate({ region: null });
selector.onpointerdown = startDrag;
selector.onkeydown = handleKeyDown;
addEventListener("paste", (event) => uploadQuery(event.clipboardData.files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") uploadQuery(event.dataTransfer.files[0]);
  });
}
