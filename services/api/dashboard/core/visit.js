// A visit keeps one page up to date, for as long as its address stands.
import { past } from "./address.js";
import { call, describe, Problem } from "./api.js";
import { redraw } from "./screen.js";

/** @typedef {() => import("./dom.js").Child} View */
/** @typedef {(visit: Visit) => Promise<View>} Page */

/** A page is fetched again after this time, or after `rest` times what it last took, so that a busy centre is asked less. */
const [soonest, latest, rest] = [2000, 30_000, 5];

export class Visit {
  /** @type {string[]} Those in the page's path. */
  names = [];
  /** @type {View | undefined} */
  view;
  /** @type {Problem | undefined} */
  problem;
  /** @type {Date | undefined} When the view's data came. */
  heard;
  #leaving = new AbortController();
  /** @type {Map<string, unknown>} */
  #kept = new Map();
  /** Whether to fetch again without a pause. */
  #due = false;
  #wake = () => {};

  /** @param {Record<string, string>} query */
  constructor(query) {
    this.query = query;
    this.at = past()?.toISOString();
    this.signal = this.#leaving.signal;
  }

  /** Reads a route at the time that is shown. @template T @param {string} route @param {import("./api.js").Query} [query] @returns {Promise<T>} */
  get(route, query = {}) {
    return call(route, { query: { at: this.at, ...query }, signal: this.signal });
  }

  /** Makes something once, and keeps it over refreshes. @template T @param {string} key @param {() => T} make @returns {T} */
  keep(key, make) {
    if (!this.#kept.has(key)) this.#kept.set(key, make());
    return /** @type {T} */ (this.#kept.get(key));
  }

  /**
   * Fetches what costs the centre much, again only once its version differs or it is some seconds old.
   * @template T @param {string} version @param {number} seconds @param {() => Promise<T>} fetch @returns {Promise<T>}
   */
  async seldom(version, seconds, fetch) {
    const last = this.keep("seldom", () => /** @type {{version?: string, until: number, value?: T}} */ ({ until: 0 }));
    if (last.value === undefined || last.version !== version || Date.now() > last.until) {
      Object.assign(last, { value: await fetch(), version, until: Date.now() + seconds * 1000 });
    }
    return /** @type {T} */ (last.value);
  }

  /** Fetches one answer at a time, and none while the tab is hidden or the past is shown. @param {Page} page */
  async run(page) {
    while (!this.signal.aborted) {
      const started = performance.now();
      this.#due = false;
      try {
        this.view = await page(this);
        [this.problem, this.heard] = [undefined, new Date()];
      } catch (error) {
        if (!(error instanceof Problem)) reportError(error);
        this.problem = error instanceof Problem ? error : new Problem(400, describe(error));
      }
      if (this.signal.aborted) return;
      redraw();
      const pause = Math.min(latest, Math.max(soonest, rest * (performance.now() - started)));
      const settled = this.at !== undefined && !this.problem?.passing;
      if (this.#due) continue;
      await new Promise((resolve) => {
        this.#wake = () => resolve(undefined);
        if (!settled) setTimeout(() => document.hidden || resolve(undefined), this.problem ? soonest : pause);
      });
    }
  }

  refresh() {
    this.#due = true;
    this.#wake();
  }

  leave() {
    this.#leaving.abort();
    this.#wake();
  }
}
