// The pages, and who may see them.
import { has } from "../core/session.js";
import { appPage } from "./app.js";
import { appsPage } from "./apps.js";
import { clusterPage } from "./cluster.js";
import { clustersPage } from "./clusters.js";
import { eventsPage } from "./events.js";
import { fleetPage } from "./fleet.js";
import { nodePage } from "./node.js";
import { podPage } from "./pod.js";
import { policyPage } from "./policy.js";
import { routesPage } from "./routes.js";
import { sitePage } from "./site.js";

/**
 * One with a key is in the menu. A timeless one has only the present.
 * @type {{path: string, title: string, role: Api.Role, page: import("../core/visit.js").Page, key?: string, timeless?: boolean}[]}
 */
export const pages = [
  { path: "/fleet", title: "Fleet", role: "operator", page: fleetPage, key: "f" },
  { path: "/fleet/*", title: "Site", role: "operator", page: sitePage },
  { path: "/fleet/*/*", title: "Node", role: "operator", page: nodePage },
  { path: "/apps", title: "Apps", role: "viewer", page: appsPage, key: "a" },
  { path: "/apps/*/*", title: "App", role: "viewer", page: appPage },
  { path: "/routes", title: "Routes", role: "viewer", page: routesPage, key: "r" },
  { path: "/clusters", title: "Clusters", role: "viewer", page: clustersPage, key: "c", timeless: true },
  { path: "/clusters/*", title: "Cluster", role: "viewer", page: clusterPage, timeless: true },
  { path: "/clusters/*/*/*", title: "Pod", role: "viewer", page: podPage, timeless: true },
  { path: "/events", title: "Events", role: "viewer", page: eventsPage, key: "e" },
  { path: "/policy", title: "Policy", role: "operator", page: policyPage, key: "p", timeless: true },
];

export const menu = () => pages.filter((page) => page.key && has(page.role));

export const home = () => menu()[0].path;
