// The table of tasks, for an app or a node.
import { h } from "../core/dom.js";
import { filter, pager, table } from "./table.js";
import { ago, appAddress, appLink, badge, nodeLink, panel } from "./widgets.js";

/** @param {Api.Task} task */
const stateOf = (task) => (task.state === "running" && !task.ready ? "unready" : task.state);

/** @param {Api.Slice<Api.Task>} tasks @param {"app" | "node"} of */
export const tasksPanel = (tasks, of) =>
  panel(
    "Tasks",
    filter("Filter tasks"),
    table(
      tasks.items,
      (task) => task.id,
      [
        [
          "Task",
          (task) => h("a", { href: appAddress(task.tenant, task.app, { tab: "logs", task: task.id }), title: "Its output" }, task.id),
          "code",
        ],
        of === "app" ? ["Node", (task) => nodeLink(task.site, task.node)] : ["App", (task) => appLink(task.tenant, task.app)],
        ["State", (task) => badge(stateOf(task))],
        ["Revision", (task) => task.revision, "numeric"],
        ["Restarts", (task) => task.restarts, "numeric"],
        ["Age", (task) => ago(task.created), "numeric"],
        ["Note", (task) => task.message || task.reason, "prose"],
        ["Placement", (task) => h("a", { href: appAddress(task.tenant, task.app, { tab: "why", task: task.id }) }, "Why here?")],
      ],
      "No tasks.",
    ),
    pager(tasks),
  );
