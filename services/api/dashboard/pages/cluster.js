// One cluster's workloads and Pods, from its own API and with the caller's own rights there.
import { link } from "../core/address.js";
import { describe, json, Problem, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { choice, filter, pager, slice, table } from "../parts/table.js";
import { ago, badge, chips, empty, heading, panel, readiness } from "../parts/widgets.js";
import { troubleOf } from "./clusters.js";

/** @typedef {import("../core/visit.js").Visit} Visit */

/** Each request to a cluster is audited, so lists are kept for a while. */
export const freshSeconds = 15;
const listLimit = 500;
const kinds = ["Deployment", "StatefulSet", "DaemonSet"];

/** One kind may be forbidden and the next allowed. @template T @param {Visit} visit @param {string} address */
async function list(visit, address) {
  try {
    /** @type {Api.KubeList<T>} */
    const { items, metadata } = await json(address, { query: { limit: listLimit }, signal: visit.signal });
    return { items: items ?? [], trouble: metadata.continue && `Only the first ${listLimit} are listed; choose a namespace.` };
  } catch (error) {
    return { items: [], trouble: describe(error) };
  }
}

/** @param {Visit} visit @param {string} name */
async function contents(visit, name) {
  /** @type {Api.ClusterAccess} */
  const access = await visit.get(path`/clusters/${name}/access`);
  const namespace = visit.query.namespace || access.namespaces[0] || "";
  const [root, within] = [path`/clusters/${name}`, namespace && path`/namespaces/${namespace}`];
  /** @type {[{items: Api.Pod[], trouble?: string}, {items: {metadata: Api.KubeMeta}[]}, ...{items: Api.Workload[], trouble?: string}[]]} */
  const [pods, spaces, ...lists] = await Promise.all([
    list(visit, `${root}/api/v1${within}/pods`),
    access.namespaces.length > 0 ? { items: [] } : list(visit, `${root}/api/v1/namespaces`),
    ...kinds.map((kind) => list(visit, `${root}/apis/apps/v1${within}/${kind.toLowerCase()}s`)),
  ]);
  return {
    namespace,
    namespaces: access.namespaces.length > 0 ? access.namespaces : ["", ...spaces.items.map((space) => space.metadata.name)],
    pods: pods.items,
    workloads: lists.flatMap(({ items }, i) => items.map((item) => ({ ...item, kind: kinds[i] }))),
    troubles: [...new Set([pods, ...lists].map(({ trouble }) => trouble))].filter(Boolean),
  };
}

/** @param {{metadata: Api.KubeMeta}} object */
const nameOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;

/** @param {{metadata: Api.KubeMeta}} object */
const qualified = ({ metadata }) => [h("span.quiet", {}, `${metadata.namespace}/`), metadata.name];

/** @param {Api.Pod} pod */
const waitingOf = (pod) => pod.status.containerStatuses?.find(({ state }) => state.waiting)?.state.waiting;

/** @param {Api.Pod} pod */
export const podBadge = (pod) => badge(pod.metadata.deletionTimestamp ? "Terminating" : (waitingOf(pod)?.reason ?? pod.status.phase));

/** @param {Api.Slice<Api.Workload & {kind: string}>} workloads */
const workloadsTable = (workloads) => [
  table(
    workloads.items,
    (workload) => `${workload.kind} ${nameOf(workload)}`,
    [
      ["Workload", (workload) => h("span.name", {}, qualified(workload))],
      ["Kind", (workload) => workload.kind],
      [
        "Ready",
        ({ spec, status }) =>
          readiness(status.readyReplicas ?? status.numberReady ?? 0, spec.replicas ?? status.desiredNumberScheduled ?? 0),
      ],
      ["Images", (workload) => workload.spec.template.spec.containers.map(({ image }) => h("div", {}, image)), "code"],
      ["Age", (workload) => ago(workload.metadata.creationTimestamp), "numeric"],
    ],
    "No workloads.",
  ),
  pager(workloads),
];

/** @param {string} cluster @param {Api.Slice<Api.Pod>} pods */
const podsTable = (cluster, pods) => [
  table(
    pods.items,
    nameOf,
    [
      [
        "Pod",
        (pod) =>
          h(
            "a.name",
            { href: link(path`/clusters/${cluster}/${pod.metadata.namespace}/${pod.metadata.name}`), title: "Its log" },
            qualified(pod),
          ),
      ],
      ["State", podBadge],
      ["Node", (pod) => pod.spec.nodeName],
      ["Restarts", (pod) => (pod.status.containerStatuses ?? []).reduce((sum, { restartCount }) => sum + restartCount, 0), "numeric"],
      ["Age", (pod) => ago(pod.metadata.creationTimestamp), "numeric"],
      ["Note", (pod) => waitingOf(pod)?.message ?? pod.status.message, "prose"],
    ],
    "No Pods.",
  ),
  pager(pods),
];

/** @type {import("../core/visit.js").Page} */
export async function clusterPage(visit) {
  const [name] = visit.names;
  /** @type {Api.Cluster[]} */
  const all = await visit.get("/clusters");
  const cluster = all.find((other) => other.name === name);
  if (!cluster) throw new Problem(404, `There is no cluster ${name} that you may see.`);
  /** @param {import("../core/dom.js").Child[]} actions */
  const head = (...actions) =>
    heading({ title: name, trail: [["Clusters", link("/clusters")]], state: badge(cluster.state), about: chips(cluster.labels) }, actions);
  if (!cluster.granted) return () => [head(), empty("No access to its workloads", "An admin gives that with a ClusterGrant.")];
  if (cluster.state !== "ready") return () => [head(), empty("Out of reach", troubleOf(cluster) ?? "None of its agents is connected.")];
  const found = await visit.seldom("", freshSeconds, () => contents(visit, name));
  const [workloads, pods] = [slice(found.workloads, nameOf), slice(found.pods, nameOf)];
  return () => [
    head(
      choice(
        "namespace",
        "Namespace",
        found.namespaces.map((space) => [space, space || "Every namespace"]),
        found.namespace,
      ),
      filter("Filter by name"),
    ),
    found.troubles.map((trouble) => h("p.notice.warn", {}, trouble)),
    panel("Workloads", undefined, workloadsTable(workloads)),
    panel("Pods", undefined, podsTable(name, pods)),
  ];
}
