// One node, with its tasks.
import { link } from "../core/address.js";
import { Problem, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { age, bytes, number, percent } from "../core/format.js";
import { drainButtons } from "../parts/drain.js";
import { trafficTile } from "../parts/load.js";
import { wanted } from "../parts/table.js";
import { tasksPanel } from "../parts/tasks.js";
import { bar, chips, heading, loadTone, tile } from "../parts/widgets.js";
import { nodeBadges, trafficOf } from "./site.js";

/** @param {string} label @param {number | undefined} used @param {number} reserved @param {string} note */
function loadTile(label, used, reserved, note) {
  const share = used ?? reserved;
  return tile(`${label} ${used === undefined ? "reserved" : "used"}`, [share, h("small", {}, "%")], note, bar(share, loadTone(share)));
}

/** @type {import("../core/visit.js").Page} */
export async function nodePage(visit) {
  const [site, name] = visit.names;
  /** @type {[Api.Slice<Api.Node>, Api.Slice<Api.Task>]} */
  const [nodes, tasks] = await Promise.all([
    visit.get("/overview/nodes", { site, node: name }),
    visit.get("/overview/tasks", { site, node: name, ...wanted() }),
  ]);
  const [node] = nodes.items;
  if (!node) throw new Problem(404, `The fleet has no node ${site}/${name}.`);
  const { resource, reserved, load } = node;
  const { cpuMillis = 0, memoryBytes = 0 } = resource?.capacity ?? {};
  const taints = Object.fromEntries((node.taints ?? []).map((taint) => [`taint ${taint.key}`, `${taint.value ?? ""}:${taint.effect}`]));
  return () => [
    heading(
      {
        title: node.name,
        trail: [
          ["Fleet", link("/fleet")],
          [site, link(path`/fleet/${site}`)],
        ],
        state: nodeBadges(node),
        about: [
          `${node.state} for ${age(node.since)}`,
          resource && ` · ${resource.runtime} on ${resource.arch} · agent ${resource.agentVersion}`,
        ],
      },
      h("a.button", { href: link("/events", { site, node: name }) }, "Events"),
      drainButtons({ site: node.site, node: node.name }, [node.availability]),
    ),
    resource?.trouble && h("p.notice.bad", {}, resource.trouble),
    chips({ ...node.labels, ...taints }),
    h(
      "div.tiles",
      {},
      loadTile(
        "CPU",
        load?.cpuPercent,
        percent(reserved.cpuMillis, cpuMillis),
        `${number(reserved.cpuMillis / 1000)} of ${number(cpuMillis / 1000)} cores reserved`,
      ),
      loadTile(
        "Memory",
        load?.memoryPercent,
        percent(reserved.memoryBytes, memoryBytes),
        `${bytes(reserved.memoryBytes)} of ${bytes(memoryBytes)} reserved`,
      ),
      load && trafficTile(trafficOf(node, "out"), trafficOf(node, "in")),
    ),
    tasksPanel(tasks, "node"),
  ];
}
