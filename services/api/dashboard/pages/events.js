// The timeline of everything that the centre has accepted or concluded.
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { choice, filter, pageSize } from "../parts/table.js";
import { fullTimeline, latestEvents } from "../parts/timeline.js";
import { heading, panel } from "../parts/widgets.js";

const subjects = ["app", "task", "job", "node", "site", "route", "cluster", "gitsource", "policy", "token", "zombie", "fleet"];

/** @type {import("../core/visit.js").Page} */
export async function eventsPage(visit) {
  const { q, type, site, node, before } = visit.query;
  const timeline = await latestEvents(visit, { q, type, site, node, before }, pageSize);
  /** @type {[string, string][]} */
  const types = [["", "Every kind"], ...subjects.map((name) => /** @type {[string, string]} */ ([name, `${name}.*`]))];
  return () => [
    heading({
      title: "Events",
      about: site
        ? [`Of ${site}${node ? `/${node}` : ""}. `, h("a", { href: link("/events") }, "Show all")]
        : "What was asked, decided and found, newest first",
    }),
    panel(
      "Timeline",
      h("div.actions", {}, choice("type", "Kind of event", types), filter("Filter events")),
      fullTimeline(timeline, !!before),
    ),
  ];
}
