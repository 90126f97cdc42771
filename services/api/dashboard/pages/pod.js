// One Pod's log.
import { link } from "../core/address.js";
import { json, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { followLog, tailLines } from "../parts/log.js";
import { choice } from "../parts/table.js";
import { heading, panel } from "../parts/widgets.js";
import { freshSeconds, podBadge } from "./cluster.js";

/** @type {import("../core/visit.js").Page} */
export async function podPage(visit) {
  const [cluster, namespace, name] = visit.names;
  const address = path`/clusters/${cluster}/api/v1/namespaces/${namespace}/pods/${name}`;
  /** @type {Api.Pod} */
  const pod = await visit.seldom("", freshSeconds, () => json(address, { signal: visit.signal }));
  const names = pod.spec.containers.map((container) => container.name);
  const container = visit.query.container ?? names[0];
  const log = followLog(visit, `${address}/log`, { container, follow: true, tailLines }, freshSeconds);
  return () => [
    heading({
      title: name,
      trail: [
        ["Clusters", link("/clusters")],
        [cluster, link(path`/clusters/${cluster}`)],
        [namespace, link(path`/clusters/${cluster}`, { namespace })],
      ],
      state: podBadge(pod),
      about: h("code", {}, pod.spec.containers.find((other) => other.name === container)?.image),
    }),
    panel(
      "Log",
      choice(
        "container",
        "Container",
        names.map((other) => [other, other]),
        container,
      ),
      log(),
    ),
  ];
}
