// The attached Kubernetes clusters.
import { link } from "../core/address.js";
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { filter, pager, slice } from "../parts/table.js";
import { badge, chips, empty, heading, meter } from "../parts/widgets.js";

/** @param {Api.Cluster} cluster */
export const troubleOf = (cluster) => cluster.agents?.find((agent) => agent.trouble)?.trouble;

/** @param {Api.Cluster} cluster */
function card(cluster) {
  const { name, state, labels, load, agents } = cluster;
  return h(
    "article.card",
    { key: name, "data-row": true },
    h("header", {}, h("h2", {}, h("a.cover", { href: link(path`/clusters/${name}`) }, name)), badge(state)),
    chips(labels),
    troubleOf(cluster) && h("p.notice.warn", {}, troubleOf(cluster)),
    h(
      "div.meters",
      { title: load?.measured ? "What is used" : "What is requested" },
      meter(load?.cpuPercent, "CPU"),
      meter(load?.memoryPercent, "Memory"),
    ),
    h(
      "footer",
      {},
      load
        ? [h("span", {}, count(load.nodes, "node")), h("span", {}, count(load.pods, "Pod"))]
        : h("span", {}, "No agent reports its load"),
      h("span", {}, agents?.[0]?.kubernetes),
    ),
  );
}

/** @type {import("../core/visit.js").Page} */
export async function clustersPage(visit) {
  /** @type {Api.Cluster[]} */
  const all = await visit.get("/clusters");
  const clusters = slice(all, (cluster) => cluster.name);
  return () => [
    heading({ title: "Clusters", about: "Kubernetes clusters, reached through the tunnel" }, all.length > 0 && filter("Filter clusters")),
    all.length === 0
      ? empty("No clusters", ["An admin attaches one with ", h("code", {}, "skerry cluster add NAME"), ", and grants access to it."])
      : h("div.cards.roomy", {}, clusters.items.map(card)),
    pager(clusters),
  ];
}
