// Requests to the HTTP API.
import { getSearchParams } from "./location.js";

export const session = { writable: false, collections: [] };

export const buildCollectionUrl = (path) => `/api/collections/${encodeURIComponent(getSearchParams().get("c"))}${path}`;
export const buildImageUrl = (id, suffix = "") => buildCollectionUrl(`/images/${encodeURIComponent(id)}${suffix}`);

export async function fetchJson(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new Error("The server does not answer. Check that visword serve is running.");
  }
  if (response.status === 401) location.reload();
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail ?? `The server answered ${response.status}.`);
  return body;
}

export function postFile(path, file, fields = {}) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ image: file, ...fields })) body.append(name, value);
  return fetchJson(buildCollectionUrl(path), { method: "POST", body });
}

/** Send only the difference between the `shown` labels and the new `labels`, so that another user's change holds too. */
export function updateLabels(id, shown, labels) {
  const newLabels = labels.map((label) => label.trim());
  const changes = { add_labels: newLabels.filter((label) => !shown.includes(label)), remove_labels: shown.filter((label) => !newLabels.includes(label)) };
  return fetchJson(buildImageUrl(id), { method: "PATCH", headers: { "Content-Type": "application/json" }, body: JSON.stringify(changes) });
}
