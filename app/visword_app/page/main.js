// Renders the page from the URL.
import { buildCollectionUrl, buildImageUrl, fetchJson, session } from "./api.js";
import { renderDetail } from "./detail.js";
import { getElement, h, setChildren, showError } from "./elements.js";
import { getSearchParams, navigate, pickParams } from "./location.js";
import { renderQuery } from "./query.js";
import { createHitCard, createWordCard, renderFilters } from "./results.js";
import { renderSuggestions } from "./suggestions.js";

const HIT_PAGE_SIZE = 30;
const WORD_PAGE_SIZE = 24;
const MAX_WORDS = 2000;
const SKELETON_COUNT = 12;
let rendered = { key: null, query: null, hits: [] };
let latestRenderId = 0;

const getRequestedCount = (pageSize) => Number(getSearchParams().get("k")) || pageSize;

/** `nextCount` is the number of results after "Show more", and `emptyMessage` is a [heading, text] pair. */
function renderView({ title, status = "", cards = [], nextCount = 0, emptyMessage }) {
  getElement("title").textContent = title;
  getElement("status").textContent = status;
  setChildren(getElement("grid"), cards).ariaBusy = "false";
  const message = emptyMessage && [h("h2", {}, emptyMessage[0]), h("p", {}, emptyMessage[1])];
  setChildren(getElement("empty"), message).hidden = cards.length > 0 || !emptyMessage;
  getElement("more").hidden = !nextCount;
  getElement("more").onclick = () => navigate({ k: nextCount }, { replace: true });
}

async function loadImagesView(query, facetsRequest) {
  const k = getRequestedCount(HIT_PAGE_SIZE);
  const isRanked = Boolean(query) || getSearchParams().has("like");
  const params = `${pickParams("id", "region", "text", "filter", "like", "distinct", ...(isRanked ? ["unlike"] : []))}&k=${k}&browse=true`;
  const start = performance.now();
  const { hits } = await fetchJson(buildCollectionUrl(`/search?${params}`));
  const elapsedMs = Math.round(performance.now() - start);
  return {
    hits,
    csvUrl: buildCollectionUrl(`/search?${params}&format=csv`),
    title: getSearchParams().has("region") ? "Images with a similar region" : isRanked ? "Similar images" : "Browse the collection",
    status: `${hits.length} of ${(await facetsRequest).images.toLocaleString()} images${isRanked ? `, found in ${elapsedMs} ms` : ""}`,
    cards: hits.map((hit) => createHitCard(hit, isRanked)),
    nextCount: hits.length === k && k + HIT_PAGE_SIZE,
    emptyMessage: ["No images match", "Remove a filter, or try other words."],
  };
}

async function loadWordsView() {
  const count = getRequestedCount(WORD_PAGE_SIZE);
  const offsets = Array.from({ length: Math.ceil(Math.min(count, MAX_WORDS) / WORD_PAGE_SIZE) }, (_, index) => index * WORD_PAGE_SIZE);
  const pages = await Promise.all(offsets.map((offset) => fetchJson(buildCollectionUrl(`/words?start=${offset}&count=${WORD_PAGE_SIZE}`))));
  return {
    title: "Visual words",
    status: `The ${pages[0].total.toLocaleString()} recurring patterns by which parts of images are indexed. Click one to search for it.`,
    cards: pages.flatMap((page) => page.words.map(createWordCard)),
    nextCount: count < pages[0].total && count + WORD_PAGE_SIZE,
    emptyMessage: ["No words for parts", "This recipe describes each image as a whole."],
  };
}

async function renderPage() {
  const params = getSearchParams();
  const renderId = ++latestRenderId;
  const isWordsView = params.get("view") === "words";
  getElement("error").hidden = true;
  getElement("collection").value = params.get("c");
  getElement("text").value = params.get("text") ?? "";
  getElement("distinct").checked = params.has("distinct");
  getElement("tools").hidden = isWordsView;
  getElement("view-words").ariaCurrent = String(isWordsView);
  getElement("view-images").ariaCurrent = String(!isWordsView);
  params.delete("hit");
  try {
    if (rendered.key !== String(params)) {
      const grid = getElement("grid");
      grid.ariaBusy = "true";
      if (!grid.children.length) setChildren(grid, Array.from({ length: SKELETON_COUNT }, () => h("li", { class: "skeleton" })));
      renderFilters();
      const query = params.has("id") ? await fetchJson(buildImageUrl(params.get("id"))) : null;
      if (renderId !== latestRenderId) return;
      renderQuery(query);
      const facetsRequest = fetchJson(buildCollectionUrl(`/facets?${pickParams("text", "filter")}`));
      const [view, { facets }] = await Promise.all([isWordsView ? loadWordsView() : loadImagesView(query, facetsRequest), facetsRequest]);
      if (renderId !== latestRenderId) return;
      rendered = { key: String(params), query, hits: view.hits ?? [] };
      if (view.csvUrl) getElement("export").href = view.csvUrl;
      renderView(view);
      renderFilters(facets);
      renderSuggestions(query, Object.keys(facets.label ?? {}));
    }
    await renderDetail(rendered.query, rendered.hits);
  } catch (error) {
    if (renderId !== latestRenderId) return;
    rendered.key = null;
    if (getElement("query").hidden || error.message.includes("send the image again")) renderQuery(null);
    renderView({ title: "No results" });
    showError(error, renderPage);
  }
}

async function initializePage() {
  try {
    Object.assign(session, await fetchJson("/api/collections"));
  } catch (error) {
    renderView({ title: "No results" });
    return showError(error, initializePage);
  }
  getElement("error").hidden = true;
  if (!session.collections.length) {
    document.querySelector("aside").inert = getElement("tools").hidden = getElement("collection").hidden = true;
    return renderView({ title: "Welcome", emptyMessage: ["There is no collection yet", "Run “visword ingest FOLDER”, then reload this page."] });
  }
  setChildren(getElement("collection"), session.collections.map(({ name }) => h("option", {}, name)));
  addEventListener("popstate", renderPage);
  if (getSearchParams().has("c")) renderPage();
  else navigate({ c: session.collections[0].name }, { replace: true });
}

getElement("collection").onchange = ({ target }) =>
  navigate({ ...Object.fromEntries([...getSearchParams().keys()].map((name) => [name, null])), c: target.value });
getElement("view-images").onclick = () => navigate({ view: null });
getElement("view-words").onclick = () => navigate({ view: "words" });
getElement("distinct").onchange = ({ target }) => navigate({ distinct: target.checked && "true" });
getElement("text").oninput = ({ target }) => {
  if (!target.value && getSearchParams().has("text")) navigate({ text: null });
};
getElement("text-form").onsubmit = (event) => {
  event.preventDefault();
  navigate({ text: getElement("text").value.trim(), view: null });
};
getElement("filter-form").onsubmit = (event) => {
  event.preventDefault();
  navigate({ filter: [...getSearchParams().getAll("filter"), getElement("filter").value.trim()] });
  getElement("filter").value = "";
};
initializePage();
