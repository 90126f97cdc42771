// The fragment of the address holds the page, its filters and the time shown, so that any view can be linked to.
import { search } from "./api.js";

/** @typedef {{path: string, query: Record<string, string>}} Address */

/** @returns {Address} */
export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/** The time that is shown, or undefined for the present. */
export function past() {
  const time = Date.parse(here().query.at);
  return Number.isNaN(time) ? undefined : new Date(time);
}

/** The address of a page, at the time that is shown. @param {string} path @param {import("./api.js").Query} [query] */
export const link = (path, query = {}) => `#${path}${search({ at: here().query.at, ...query })}`;

/** Changes some of this page's query, without a step in the browser's history. @param {import("./api.js").Query} changes */
export function adjust(changes) {
  history.replaceState(null, "", link(here().path, { ...here().query, ...changes }));
  dispatchEvent(new Event("hashchange"));
}

/** The names that a path has for each * of a pattern, if it fits. @param {string} pattern @param {string} path */
export function match(pattern, path) {
  const found = new RegExp(`^${pattern.replaceAll("*", "([^/]+)")}$`).exec(path);
  try {
    return found?.slice(1).map(decodeURIComponent);
  } catch {
    return undefined;
  }
}
