// How far an app's latest change is in each site, and the revisions before it.
import { h } from "../core/dom.js";
import { number, percent, sentence } from "../core/format.js";
import { offered } from "../parts/dialog.js";
import { pager, slice, table } from "../parts/table.js";
import { ago, badge, bar, panel } from "../parts/widgets.js";
import { undo } from "./app-changes.js";

/** @param {Api.SiteRollout} site */
const progress = ({ updated, outdated }) =>
  h(
    "span.meter.wide",
    {},
    bar(percent(updated, updated + outdated)),
    h("span.figure", {}, `${number(updated)} / ${number(updated + outdated)}`),
  );

/** @type {import("./app.js").Tab} */
export async function rolloutTab(visit, app, route) {
  /** @type {[Api.Rollout, Api.Revision[]]} */
  const [rollout, revisions] = await Promise.all([visit.get(`${route}/rollout`), visit.get(`${route}/revisions`)]);
  const sites = slice(rollout.sites ?? [], (site) => site.site);
  /** @param {Api.Revision} revision */
  const action = (revision) =>
    revision.current
      ? badge("current")
      : offered("deployer") && h("button.small", { onclick: () => undo(app, route, revision) }, "Go back to this…");
  return () => [
    panel(
      `Rollout of revision ${rollout.revision}`,
      badge(rollout.state),
      rollout.message && h("p.lead", {}, sentence(rollout.message)),
      table(
        sites.items,
        (site) => site.site,
        [
          ["Site", (site) => h("span.name", {}, site.site)],
          ["Wave", (site) => site.wave, "numeric"],
          ["State", (site) => badge(site.state)],
          ["Updated", progress],
          ["Note", (site) => site.message, "prose"],
        ],
        "It runs in no site.",
      ),
      pager(sites),
    ),
    revisions.length > 0 &&
      panel(
        "Revisions",
        undefined,
        table(
          revisions.toReversed(),
          (revision) => String(revision.revision),
          [
            ["Revision", (revision) => h("span.name", {}, revision.revision)],
            ["Image", (revision) => revision.image, "code"],
            ["Age", (revision) => ago(revision.time), "numeric"],
            ["By", (revision) => revision.actor],
            ["Cause", (revision) => [revision.cause, revision.failure && `; it failed: ${revision.failure}`], "prose"],
            ["State", action],
          ],
          "",
        ),
      ),
  ];
}
