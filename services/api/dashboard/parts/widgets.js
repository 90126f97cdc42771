// The small things that every page is made of.
import { link } from "../core/address.js";
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { age, moment, number } from "../core/format.js";
import { has } from "../core/session.js";

/** @typedef {import("../core/dom.js").Child} Child */
/** @typedef {"good" | "busy" | "warn" | "bad" | "idle"} Tone */

/** @type {[Tone, string][]} */
const states = [
  ["good", "ready running complete completed succeeded current linked serving"],
  ["busy", "progressing active assigned pulling starting rolling-back moving"],
  ["warn", "silent pending paused deferred restarting suspended missing unready behind cordoned draining emptying rolled-back degraded"],
  ["bad", "lost failed crashing crashloopbackoff errimagepull imagepullbackoff blocked halted away down"],
];

/** @param {string} state @returns {Tone} */
export const toneOf = (state) => states.find(([, names]) => names.split(" ").includes(state.toLowerCase()))?.[0] ?? "idle";

/** A state in words, as colour alone would not do. @param {string} text @param {Tone} [tone] */
export const badge = (text, tone = toneOf(text)) => h("span.badge", { class: tone }, text);

/** @param {string} title @param {Child} hint */
export const empty = (title, hint) => h("div.empty", {}, h("h2", {}, title), h("p", {}, hint));

/** @param {{title: Child, trail?: [string, string][], state?: Child, about?: Child}} head @param {Child[]} actions */
export const heading = ({ title, trail = [], state, about }, ...actions) =>
  h(
    "div.heading",
    {},
    h(
      "div.titles",
      {},
      trail.length > 0 &&
        h(
          "nav.trail",
          { "aria-label": "Above this page" },
          trail.map(([name, to]) => h("a", { href: to }, name)),
        ),
      h("div.title", {}, h("h1", {}, title), state),
      about && h("p.about", {}, about),
    ),
    h("div.actions", {}, actions),
  );

/** @param {string} title @param {Child} aside @param {Child[]} body */
export const panel = (title, aside, ...body) => h("section.panel", { key: title }, h("header", {}, h("h2", {}, title), aside), body);

/** @param {number} share From 0 to 100. @param {string} [tone] */
export const bar = (share, tone) => h("span.bar", { class: tone, "--share": Math.max(0, Math.min(100, share)), "aria-hidden": "true" });

/** @param {number} share */
export const loadTone = (share) => (share >= 90 ? "bad" : share >= 80 ? "warn" : undefined);

/** @param {number | undefined} share @param {string} [label] */
export const meter = (share, label) =>
  h(
    "span.meter",
    {},
    label && h("span.label", {}, label),
    bar(share ?? 0, loadTone(share ?? 0)),
    h("span.figure", {}, share === undefined ? "–" : `${share}%`),
  );

/** @param {number} ready @param {number} desired */
export const readiness = (ready, desired) =>
  h(
    "span.meter.wide",
    {},
    bar(desired ? (100 * ready) / desired : 0, ready < desired ? "warn" : "good"),
    h("span.figure", {}, `${number(ready)} / ${number(desired)}`),
  );

/** @param {string} label @param {Child} value @param {Child} note @param {Child} [picture] */
export const tile = (label, value, note, picture) =>
  h("div.tile", {}, h("span.label", {}, label), h("strong", {}, value), picture, h("span.note", {}, note));

/** @param {number} part @param {number} whole */
export const outOf = (part, whole) => [number(part), h("small", {}, ` / ${number(whole)}`)];

/** @param {Api.Labels | null | undefined} labels */
export const chips = (labels) =>
  h(
    "span.chips",
    {},
    Object.entries(labels ?? {}).map(([key, value]) => h("span.chip", {}, value ? `${key}=${value}` : key)),
  );

/** @param {string} time */
export const ago = (time) => h("time", { datetime: time, title: moment(time) }, age(time));

/** @param {string} tenant @param {string} name @param {import("../core/api.js").Query} [query] */
export const appAddress = (tenant, name, query) => link(path`/apps/${tenant}/${name}`, query);

/** @param {string} tenant @param {string} name */
export const appLink = (tenant, name) => h("a.name", { href: appAddress(tenant, name) }, h("span.quiet", {}, `${tenant}/`), name);

/** A tenant sees the names of nodes, but not their pages. @param {string} site @param {string} node */
export const nodeLink = (site, node) =>
  h(
    has("operator") ? "a.name" : "span",
    { href: has("operator") && link(path`/fleet/${site}/${node}`) },
    h("span.quiet", {}, `${site}/`),
    node,
  );
