// One site, with its nodes.
import { link } from "../core/address.js";
import { Problem, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { age, bits, count, moment, number } from "../core/format.js";
import { drainButtons } from "../parts/drain.js";
import { linkBadge, loadTiles, nodesTile } from "../parts/load.js";
import { filter, pager, table, wanted } from "../parts/table.js";
import { ago, badge, chips, heading, meter, panel, tile } from "../parts/widgets.js";

/** @param {Api.Node} node */
export const nodeBadges = (node) => h("span.chips", {}, badge(node.state), node.availability && badge(node.availability));

/** @param {Api.Node} node @param {"in" | "out"} way */
export const trafficOf = (node, way) => Object.values(node.load?.traffic ?? {}).reduce((sum, line) => sum + line[way], 0);

/** @type {import("../core/visit.js").Page} */
export async function sitePage(visit) {
  const [name] = visit.names;
  /** @type {[Api.Fleet, Api.Slice<Api.Node>]} */
  const [fleet, nodes] = await Promise.all([
    visit.get("/overview", { site: name }),
    visit.get("/overview/nodes", { site: name, ...wanted() }),
  ]);
  const [site] = fleet.sites.items;
  if (!site) throw new Problem(404, `The fleet has no site ${name}.`);
  const last = site.lastDisconnect;
  return () => [
    heading(
      { title: site.name, trail: [["Fleet", link("/fleet")]], state: linkBadge(site), about: chips(site.labels) },
      drainButtons({ site: site.name }, [
        ...site.marks.map((node) => node.availability),
        ...(site.marks.length < site.nodes ? [undefined] : []),
      ]),
    ),
    site.heldUntil && h("p.notice.warn", {}, `Its tasks are held where they are until ${moment(site.heldUntil)}.`),
    h(
      "div.tiles",
      {},
      nodesTile(site.tally),
      loadTiles(site.tally),
      !!site.roundTripMillis &&
        tile("Round trip", [number(site.roundTripMillis), h("small", {}, " ms")], count(site.reconnects, "reconnect")),
    ),
    last && h("p.notice", {}, h("strong", {}, `${last.node} lost its link ${age(last.time)} ago: `), last.cause),
    panel(
      "Nodes",
      filter("Filter nodes"),
      table(
        nodes.items,
        (node) => node.name,
        [
          ["Node", (node) => h("a.name", { href: link(path`/fleet/${node.site}/${node.name}`) }, node.name)],
          ["State", nodeBadges],
          ["For", (node) => ago(node.since), "numeric"],
          ["CPU", (node) => meter(node.load?.cpuPercent)],
          ["Memory", (node) => meter(node.load?.memoryPercent)],
          ["Traffic out", (node) => (node.load ? bits(trafficOf(node, "out")) : "–"), "numeric"],
          ["Tasks", (node) => node.tasks, "numeric"],
          ["Note", (node) => node.resource?.trouble, "prose"],
        ],
        "No node has joined this site.",
      ),
      pager(nodes),
    ),
  ];
}
