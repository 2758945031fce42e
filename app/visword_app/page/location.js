// The search state is stored in the URL, so that Back, reload and links work.

export const getSearchParams = () => new URLSearchParams(location.search);

/** Navigate to the current URL with `changes`. An array sets a repeated parameter, and null removes one. */
export function navigate(changes, { replace = false } = {}) {
  const params = getSearchParams();
  for (const [name, value] of Object.entries({ k: null, ...changes })) {
    params.delete(name);
    for (const item of [value].flat()) if (item) params.append(name, item);
  }
  history[replace ? "replaceState" : "pushState"](null, "", `/?${params}`);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Navigate with `changes`, keeping the number of results that are loaded. */
export const navigateInPlace = (changes) => navigate({ k: getSearchParams().get("k"), ...changes });

export const searchByImage = (id, region = null) => navigate({ id, region, like: null, unlike: null, hit: null, view: null });

/** Return the values of the repeated parameter `name`, with `value` removed if present and added if not. */
export function toggleValue(name, value) {
  const values = getSearchParams().getAll(name);
  return values.includes(value) ? values.filter((other) => other !== value) : [...values, value];
}

/** Return the URL's parameters with these `names`, for an API request. */
export function pickParams(...names) {
  const params = new URLSearchParams([...getSearchParams()].filter(([name]) => names.includes(name)));
  // Each filter on the page narrows the results. The API unites `label=a` and `label=b`, and intersects `label=a;b`.
  for (const field of ["label", "suggested"]) {
    const pattern = new RegExp(`^\\s*${field}s?\\s*=(?=.)`, "i");
    const filters = params.getAll("filter").filter((filter) => pattern.test(filter));
    if (filters.length < 2) continue;
    for (const filter of filters) params.delete("filter", filter);
    params.append("filter", `${field}=${filters.map((filter) => filter.replace(pattern, "")).join(";")}`);
  }
  return params;
}

/** Return the URL's region as [x, y, width, height] in pixels, or null. */
export const getRegion = () => getSearchParams().get("region")?.split(",").map(Number) ?? null;
