// Routes, from their hosts to their backends, and the gateways that serve them.
import { h } from "../core/dom.js";
import { count, day } from "../core/format.js";
import { has } from "../core/session.js";
import { filter, pager, pageSize, slice, table } from "../parts/table.js";
import { ago, appAddress, badge, empty, heading, panel } from "../parts/widgets.js";

/** @param {Api.Route} route */
function stateOf({ backends, troubles }) {
  if (!backends?.some(({ ready }) => ready > 0)) return badge("no backend", "bad");
  return badge(troubles?.length ? "degraded" : "serving");
}

/** @param {Api.Route} route */
function entrances({ manifest: { spec }, certificates = [] }) {
  return [
    (spec.hosts ?? []).map((host) => h("div", {}, host)),
    !!spec.port && h("div", {}, `${spec.protocol} port ${spec.port}`),
    certificates.map(({ expires }) => h("div.quiet", {}, expires ? `TLS until ${day(expires)}` : "TLS without a certificate")),
  ];
}

/** @param {Api.Route} route */
function rules({ manifest: { spec } }) {
  /** @param {string} when @param {Api.Backend[]} backends */
  const line = (when, backends) => {
    const names = backends.map((b) => `${b.app ?? b.service ?? b.clusterService}${backends.length > 1 ? ` ×${b.weight ?? 1}` : ""}`);
    return h("div", {}, when, h("span.quiet", {}, " → "), names.join(", "));
  };
  const conditions = (/** @type {Api.Rule} */ { methods = [], path = {}, headers = [] }) =>
    [...methods, path.exact ?? path.prefix ?? path.regex ?? "/", ...headers.map(({ name }) => `[${name}]`)].join(" ");
  return [(spec.rules ?? []).map((rule) => line(conditions(rule), rule.backends)), spec.backends && line("*", spec.backends)];
}

/** @param {Api.Route} route */
const backendsOf = ({ tenant, backends }) =>
  (backends ?? []).map(({ backend, ready, sites }) =>
    h(
      "div",
      {},
      backend.includes("/") ? backend : h("a.name", { href: appAddress(tenant, backend.split(":")[0]) }, backend),
      h("span.quiet", {}, ` ${ready} ready in ${count(sites, "site")}`),
    ),
  );

/** @param {Api.Gateway[]} gateways */
const gatewaysPanel = (gateways) =>
  panel(
    "Gateways",
    gateways.length > pageSize && h("span.quiet", {}, `${pageSize} of ${gateways.length}, those that are not current first`),
    table(
      gateways.toSorted((a, b) => Number(a.connected && a.current) - Number(b.connected && b.current)).slice(0, pageSize),
      (gateway) => `${gateway.site}/${gateway.name}`,
      [
        ["Gateway", (gateway) => h("span.name", {}, gateway.site && h("span.quiet", {}, `${gateway.site}/`), gateway.name)],
        ["State", (gateway) => badge(gateway.connected ? (gateway.current ? "current" : "behind") : "away")],
        ["Type", (gateway) => gateway.type],
        ["For", (gateway) => ago(gateway.since), "numeric"],
        ["Note", (gateway) => gateway.troubles?.join("; "), "prose"],
      ],
      "No gateway has joined, so nothing serves these Routes.",
    ),
  );

/** @type {import("../core/visit.js").Page} */
export async function routesPage(visit) {
  /** @type {[Api.Route[] | null, Api.Gateway[] | undefined]} */
  const [all, gateways] = await Promise.all([visit.get("/routes"), has("operator") && !visit.at ? visit.get("/gateways") : undefined]);
  const routes = slice(all ?? [], (route) => `${route.tenant}/${route.name} ${route.manifest.spec.hosts?.join(" ")}`);
  return () => [
    heading({ title: "Routes", about: "Host names and ports, and the apps that they lead to" }),
    all?.length
      ? panel(
          "All routes",
          filter("Filter routes"),
          table(
            routes.items,
            (route) => `${route.tenant}/${route.name}`,
            [
              ["Route", (route) => h("span.name", {}, h("span.quiet", {}, `${route.tenant}/`), route.name)],
              ["State", stateOf],
              ["Hosts", entrances, "code"],
              ["Rules", rules, "code"],
              ["Backends", backendsOf],
              ["Note", (route) => route.troubles?.map((trouble) => h("div", {}, trouble)), "prose"],
            ],
            "",
          ),
          pager(routes),
        )
      : empty("No routes yet", "Apply a Route to give an app a host name."),
    gateways && gatewaysPanel(gateways),
  ];
}
