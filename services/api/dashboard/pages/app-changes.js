// Scaling an app, and going back to an earlier revision.
import { call, describe } from "../core/api.js";
import { h, typed } from "../core/dom.js";
import { count } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { ask, offered } from "../parts/dialog.js";

/** @param {Api.App} app @param {string} route */
function scale(app, route) {
  let replicas = String(app.desired);
  /** @param {Event} event */
  const oninput = (event) => {
    replicas = typed(event);
    redraw();
  };
  ask({
    title: `Scale ${app.tenant}/${app.name}?`,
    body: () => [
      h(
        "label.field",
        {},
        "Replicas",
        h("input", {
          type: "number",
          min: 0,
          required: true,
          value: replicas,
          oninput,
          onfocus: (event) => /** @type {HTMLInputElement} */ (event.target).select(),
        }),
      ),
      h("p.quiet", {}, replicas === "0" ? "Every task will stop." : `It has ${count(app.desired, "replica")} now.`),
    ],
    verb: "Scale",
    act: async () => {
      await call(`${route}/scale`, { method: "PUT", body: { replicas: Number(replicas) } });
      return `Scaled ${app.name} to ${count(Number(replicas), "replica")}.`;
    },
  });
}

/**
 * Names the revision before asking, and sends that one, so that what happens is what was agreed to.
 * @param {Api.App} app @param {string} route @param {Api.Revision} [to] By default, the last before this one that did not fail.
 */
export async function undo(app, route, to) {
  let missing = "Looking for the revision before this one…";
  ask({
    title: `Undo the rollout of ${app.tenant}/${app.name}?`,
    body: () =>
      h(
        "p",
        {},
        to
          ? [
              "It goes from ",
              h("code", {}, app.image),
              ` back to revision ${to.revision}, `,
              h("code", {}, to.image),
              ". Its tasks are replaced as in any rollout.",
            ]
          : missing,
      ),
    verb: "Undo",
    danger: true,
    ready: () => to !== undefined,
    act: async () => {
      await call(`${route}/undo`, { method: "POST", body: { revision: to?.revision } });
      return `${app.name} is going back to revision ${to?.revision}.`;
    },
  });
  if (to) return;
  try {
    /** @type {Api.Revision[]} */
    const revisions = await call(`${route}/revisions`);
    to = revisions.findLast(({ revision, failure }) => revision < app.revision && !failure);
    missing = "There is no earlier revision to go back to.";
  } catch (error) {
    missing = describe(error);
  }
  redraw();
}

/** @param {Api.App} app @param {string} route */
export function appButtons(app, route) {
  const { perSite, everyNode, autoscale } = app.manifest.spec;
  return (
    offered("deployer") && [
      app.revision > 1 && h("button", { key: "undo", onclick: () => undo(app, route) }, "Undo…"),
      !app.run &&
        perSite === undefined &&
        !everyNode &&
        !autoscale &&
        h("button.primary", { key: "scale", onclick: () => scale(app, route) }, "Scale…"),
    ]
  );
}
