// Drains a node or a site, after showing what would move.
import { call, describe } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { ask, offered } from "./dialog.js";
import { table } from "./table.js";

/** @typedef {{site: string, node?: string}} Place */

const shownApps = 8;

/** @param {Place} place */
const nameOf = ({ site, node }) => (node ? `${site}/${node}` : `all of ${site}`);

/** @param {Place & {availability?: string, dryRun?: boolean}} body @returns {Promise<Api.Moves>} */
const maintain = (body) => call("/maintenance", { method: "POST", body });

/** @param {Api.Planned[]} apps */
const effect = (apps) => [
  table(
    apps.slice(0, shownApps),
    (app) => `${app.tenant}/${app.name}`,
    [
      ["App", (app) => `${app.tenant}/${app.name}`],
      ["Leave", (app) => app.stopped?.length ?? 0, "numeric"],
      ["Stay", (app) => app.stranded?.length ?? 0, "numeric"],
      ["Note", (app) => app.note, "prose"],
    ],
    "No task would move.",
  ),
  apps.length > shownApps && h("p.quiet", {}, `And ${count(apps.length - shownApps, "more app")}.`),
];

/** @param {Place} place */
async function drain(place) {
  /** @type {import("../core/visit.js").View} */
  let preview = () => h("p.none", {}, "Working out what would move…");
  let ready = false;
  ask({
    title: `Drain ${nameOf(place)}?`,
    body: () => [h("p", {}, "It gets no new tasks, and those that can move do, within their apps' budgets."), preview()],
    verb: "Drain",
    danger: true,
    ready: () => ready,
    act: () => maintain({ ...place, availability: "draining" }).then(() => `Draining ${nameOf(place)}.`),
  });
  try {
    const { apps } = await maintain({ ...place, availability: "draining", dryRun: true });
    [preview, ready] = [() => effect((apps ?? []).filter((app) => app.stopped?.length || app.stranded?.length)), true];
  } catch (error) {
    preview = () => h("p.notice.bad", { role: "alert" }, describe(error));
  }
  redraw();
}

/** @param {Place} place */
const uncordon = (place) =>
  ask({
    title: `Uncordon ${nameOf(place)}?`,
    body: () => h("p", {}, "It takes new tasks again. Those that have left do not come back by themselves."),
    verb: "Uncordon",
    act: () => maintain(place).then(() => `Uncordoned ${nameOf(place)}.`),
  });

/** @param {Place} place @param {(string | undefined)[]} availabilities Those of its nodes. */
export const drainButtons = (place, availabilities) =>
  offered("operator") && [
    availabilities.some(Boolean) && h("button", { key: "uncordon", onclick: () => uncordon(place) }, "Uncordon…"),
    availabilities.some((a) => !a || a === "cordoned") && h("button", { key: "drain", onclick: () => drain(place) }, "Drain…"),
  ];
