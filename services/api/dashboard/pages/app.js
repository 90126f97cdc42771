// One app: its head, and a tab for each thing to know of it.
import { link } from "../core/address.js";
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { age, count, moment, number, percent } from "../core/format.js";
import { followLog, tailLines } from "../parts/log.js";
import { choice, pageSize, wanted } from "../parts/table.js";
import { tasksPanel } from "../parts/tasks.js";
import { fullTimeline, latestEvents } from "../parts/timeline.js";
import { appAddress, bar, chips, empty, heading, outOf, panel, tile, toneOf } from "../parts/widgets.js";
import { appButtons } from "./app-changes.js";
import { rolloutTab } from "./app-rollout.js";
import { whyTab } from "./app-why.js";
import { appBadge, appNote } from "./apps.js";

/** @typedef {(visit: import("../core/visit.js").Visit, app: Api.App, route: string) => Promise<import("../core/visit.js").View>} Tab */

/** Output that has ended is asked for again after so long, as it crosses the site's link. */
const restSeconds = 10;

/** @type {Tab} */
async function tasksTab(visit, app) {
  /** @type {Api.Slice<Api.Task>} */
  const tasks = await visit.get("/overview/tasks", { tenant: app.tenant, app: app.name, kept: true, ...wanted() });
  return () => tasksPanel(tasks, "app");
}

/** @type {Tab} */
async function logsTab(visit, app) {
  if (visit.at) return () => empty("Not kept for the past", "A task's output stays on its node.");
  /** @type {Api.Slice<Api.Task>} */
  const { items } = await visit.get("/overview/tasks", { tenant: app.tenant, app: app.name, kept: true, limit: pageSize });
  if (!visit.query.task && items.length === 0)
    return () => empty("No output", "The app has no task on a node. A Pod's log is under its cluster.");
  const id = visit.keep("task", () => visit.query.task ?? items[0].id);
  const log = followLog(visit, path`/api/v1/tasks/${id}/logs`, { follow: true, tail: tailLines }, restSeconds);
  const options = new Map([[id, id]]);
  for (const task of items) options.set(task.id, `${task.id} on ${task.site}/${task.node}`);
  return () => panel("Output", choice("task", "Task", [...options], id), log());
}

/** @type {Tab} */
async function eventsTab(visit, app) {
  const { before } = visit.query;
  const timeline = await latestEvents(visit, { tenant: app.tenant, app: app.name, before }, pageSize);
  return () => panel("Events", undefined, fullTimeline(timeline, !!before));
}

/** @type {[name: string, title: string, tab: Tab][]} */
const tabs = [
  ["tasks", "Tasks", tasksTab],
  ["rollout", "Rollout", rolloutTab],
  ["why", "Why", whyTab],
  ["logs", "Logs", logsTab],
  ["events", "Events", eventsTab],
];

/** @param {Api.App} app */
const replicaTiles = (app) => [
  tile("Ready", outOf(app.ready, app.desired), `Made ${age(app.created)} ago`, bar(percent(app.ready, app.desired), "good")),
  tile(`On revision ${app.revision}`, outOf(app.updated, app.desired), `Rollout: ${app.rollout}`, bar(percent(app.updated, app.desired))),
];

/** @param {NonNullable<Api.App["run"]>} run */
const runTiles = (run) => [
  tile("Run", number(run.number), run.next ? `The next is due ${moment(run.next)}` : "No other is due"),
  tile("Tasks succeeded", number(run.succeeded), `${number(run.failed)} failed`),
];

/** @param {Api.App} app */
function pendingTile({ tenant, name, pending }) {
  const why = h("a", { href: appAddress(tenant, name, { tab: "why" }) }, "Why pending?");
  return tile("Pending", number(pending), pending > 0 ? [`No node for ${count(pending, "replica")}. `, why] : "Every replica has a place");
}

/** @type {import("../core/visit.js").Page} */
export async function appPage(visit) {
  const route = path`/tenants/${visit.names[0]}/apps/${visit.names[1]}`;
  /** @type {Api.App} */
  const app = await visit.get(route);
  const [chosen, , tab] = tabs.find(([name]) => name === visit.query.tab) ?? tabs[0];
  const body = await tab(visit, app, route);
  return () => [
    heading(
      {
        title: app.name,
        trail: [
          ["Apps", link("/apps")],
          [app.tenant, link("/apps", { q: `${app.tenant}/` })],
        ],
        state: appBadge(app),
        about: [h("code", {}, app.image), chips(app.manifest.metadata.labels)],
      },
      appButtons(app, route),
    ),
    (app.failure || app.run?.message) &&
      h(
        "p.notice",
        { class: toneOf(app.run?.state ?? "failed") },
        appNote(app),
        app.failure?.task && [
          " ",
          h("a", { href: appAddress(app.tenant, app.name, { tab: "logs", task: app.failure.task }) }, "Its output"),
        ],
      ),
    h("div.tiles", {}, app.run ? runTiles(app.run) : replicaTiles(app), pendingTile(app)),
    h(
      "nav.tabs",
      { "aria-label": "About this app" },
      tabs.map(([name, title]) =>
        h("a", { href: appAddress(app.tenant, app.name, { tab: name }), "aria-current": name === chosen && "page" }, title),
      ),
    ),
    body(),
  ];
}
