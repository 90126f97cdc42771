// The list of apps, which is a tenant's home.
import { h } from "../core/dom.js";
import { count, number, percent, sentence } from "../core/format.js";
import { session } from "../core/session.js";
import { filter, pager, table, wanted } from "../parts/table.js";
import { ago, appLink, badge, bar, empty, heading, outOf, panel, readiness, tile } from "../parts/widgets.js";

/** @param {Api.App} app */
export const settled = (app) => app.converged && !app.failure;

/** @param {Api.App} app */
export function appBadge(app) {
  if (app.run) return badge(app.run.state);
  if (app.failure || app.rollout === "paused") return badge(app.rollout);
  if (app.pending > 0) return badge("pending");
  if (app.converged) return badge(app.desired > 0 ? "ready" : "stopped");
  return badge(app.rollout === "complete" ? "degraded" : app.rollout);
}

/** What keeps an app from being as it should be. @param {Api.App} app */
export function appNote(app) {
  if (app.failure) return `Revision ${app.failure.revision} failed: ${app.failure.message}`;
  if (app.run) return app.run.message;
  if (app.pending > 0) return sentence(app.reasons?.[0] ?? `${count(app.pending, "replica")} pending`);
  return app.converged ? undefined : `${number(app.updated)} of ${number(app.desired)} ready on revision ${app.revision}`;
}

/** @type {import("../core/visit.js").Page} */
export async function appsPage(visit) {
  /** @type {Api.Apps} */
  const { all, unsettled, desired, ready, pending, apps } = await visit.get("/overview/apps", wanted());
  const head = () => heading({ title: "Apps", about: session.who?.tenant ? `Of the tenant ${session.who.tenant}` : "Of every tenant" });
  if (all === 0) return () => [head(), empty("No apps yet", ["Deploy one with ", h("code", {}, "skerry apply -f app.yaml"), "."])];
  return () => [
    head(),
    h(
      "div.tiles",
      {},
      tile(
        "Apps settled",
        outOf(all - unsettled, all),
        unsettled ? `${number(unsettled)} changing or in trouble` : "All as they should be",
        bar(percent(all - unsettled, all), "good"),
      ),
      tile("Replicas ready", outOf(ready, desired), "Of those that are wanted", bar(percent(ready, desired), "good")),
      tile("Replicas pending", number(pending), pending ? "They fit on no node at present" : "Everything has a place"),
    ),
    panel(
      "All apps",
      filter("Filter apps"),
      table(
        apps.items,
        (app) => `${app.tenant}/${app.name}`,
        [
          ["App", (app) => appLink(app.tenant, app.name)],
          ["State", appBadge],
          ["Ready", (app) => readiness(app.ready, app.desired)],
          ["Image", (app) => app.image, "code"],
          ["Revision", (app) => app.revision, "numeric"],
          ["Age", (app) => ago(app.created), "numeric"],
          ["Note", appNote, "prose"],
        ],
        "No apps.",
      ),
      pager(apps),
    ),
  ];
}
