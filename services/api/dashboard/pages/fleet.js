// The fleet by site.
import { link } from "../core/address.js";
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { age, bits, count, number, percent } from "../core/format.js";
import { linkBadge, loadTiles, nodesOf, nodesTile, shareOf } from "../parts/load.js";
import { filter, pager, wanted } from "../parts/table.js";
import { briefTimeline, latestEvents } from "../parts/timeline.js";
import { appLink, badge, bar, empty, heading, meter, nodeLink, outOf, panel, tile, toneOf } from "../parts/widgets.js";
import { appBadge, appNote, settled } from "./apps.js";

const [shownApps, shownEvents] = [4, 6];

/** @type {import("../core/visit.js").Page} */
export async function fleetPage(visit) {
  /** @type {[Api.Fleet, Api.Apps, Api.Timeline]} */
  const [fleet, apps, timeline] = await Promise.all([
    visit.get("/overview", wanted()),
    visit.get("/overview/apps", { limit: shownApps }),
    // The fleet is worth showing while the feed is not to be had.
    latestEvents(visit, {}, shownEvents).catch(() => ({ events: [], newest: 0 })),
  ]);
  const { tally, sites, allSites } = fleet;
  if (allSites === 0) {
    return () => [
      heading({ title: "Fleet" }),
      empty("No nodes yet", [
        "Make a join token with ",
        h("code", {}, "skerry token create --role node --site SITE"),
        ", and give it to skerry-agent on a machine.",
      ]),
    ];
  }
  return () => [
    heading(
      { title: "Fleet", about: `${count(allSites, "site")}, ${count(nodesOf(tally), "node")} and ${count(apps.all, "app")}` },
      filter("Filter sites"),
    ),
    h(
      "div.tiles",
      {},
      nodesTile(tally),
      tile(
        "Replicas ready",
        outOf(apps.ready, apps.desired),
        apps.pending ? `${number(apps.pending)} pending` : "None pending",
        bar(percent(apps.ready, apps.desired), "good"),
      ),
      loadTiles(tally),
    ),
    h(
      "div.split",
      {},
      h(
        "div.column",
        {},
        sites.total === 0
          ? h("p.none", {}, "Nothing matches the filter.")
          : [h("div.cards", { class: sites.items.length < 2 && "roomy" }, sites.items.map(siteCard)), legend()],
        pager(sites),
      ),
      h(
        "div.column",
        {},
        attention(fleet.troubled, apps),
        panel("Latest events", h("a", { href: link("/events") }, "All"), briefTimeline(timeline)),
      ),
    ),
  ];
}

/** @param {Api.Mark} node */
function mark({ name, state, availability, cpuPercent }) {
  const said = state === "ready" ? availability : state;
  const title = `${name}: ${said ?? `${cpuPercent}% CPU`}`;
  return h("i.mark", {
    key: name,
    title,
    class: state === "ready" ? availability && "closed" : toneOf(state),
    "--share": cpuPercent,
  });
}

/** @param {Api.Site} site */
function siteCard(site) {
  const { name, tally, marks, roundTripMillis } = site;
  const more = nodesOf(tally) - marks.length;
  return h(
    "article.card",
    { key: name, "data-row": true },
    h("header", {}, h("h2", {}, h("a.cover", { href: link(path`/fleet/${name}`), title: name }, name)), linkBadge(site)),
    h(
      "div.marks",
      { role: "img", "aria-label": `${tally.ready} of ${count(nodesOf(tally), "node")} ready` },
      marks.map(mark),
      more > 0 && h("span", {}, `+${number(more)}`),
    ),
    h("div.meters", {}, meter(shareOf(tally, "cpuMillis"), "CPU"), meter(shareOf(tally, "memoryBytes"), "Memory")),
    h(
      "footer",
      {},
      h("span", {}, count(tally.tasks, "task")),
      tally.outBits > 0 && h("span", { title: "Traffic out" }, bits(tally.outBits)),
      !!roundTripMillis &&
        h(
          "span",
          { title: "Round trip to the centre" },
          `${number(roundTripMillis < 10 ? roundTripMillis : Math.round(roundTripMillis))} ms`,
        ),
    ),
  );
}

const legend = () =>
  h(
    "p.legend",
    { "aria-hidden": "true" },
    h("span", {}, "A square is a node:"),
    h(
      "span",
      {},
      [5, 35, 65, 100].map((share) => h("i.mark", { "--share": share })),
      "idle to busy",
    ),
    h("span", {}, h("i.mark.closed"), "cordoned"),
    h("span", {}, h("i.mark.warn"), "silent"),
    h("span", {}, h("i.mark.bad"), "lost"),
  );

/** @param {Api.Slice<Api.Node>} nodes @param {Api.Apps} apps */
function attention(nodes, apps) {
  /** @type {(key: string, name: import("../core/dom.js").Child, state: import("../core/dom.js").Child, note?: string) => import("../core/dom.js").Tag} */
  const item = (key, name, state, note) => h("li", { key }, h("div", {}, name, state), h("p", { title: note }, note));
  const items = [
    ...nodes.items.map((node) => {
      const away = node.state !== "ready";
      const note = away ? `For ${age(node.since)}, with ${count(node.tasks, "task")}` : node.resource?.trouble;
      return item(`node ${node.site}/${node.name}`, nodeLink(node.site, node.name), badge(away ? node.state : "blocked"), note);
    }),
    ...apps.apps.items
      .filter((app) => !settled(app))
      .map((app) => item(`app ${app.tenant}/${app.name}`, appLink(app.tenant, app.name), appBadge(app), appNote(app))),
  ];
  const total = nodes.total + apps.unsettled;
  return panel(
    "Needs attention",
    total > 0 && h("span.quiet", {}, total > items.length ? `${items.length} of ${number(total)}` : total),
    total === 0 ? h("p.none", {}, "Every node is in touch, and every app is as it should be.") : h("ul.items", {}, items),
  );
}
