// What a draft of the policy would say of what already runs.
import { h } from "../core/dom.js";
import { count, number, percent } from "../core/format.js";
import { appLink, badge, bar } from "../parts/widgets.js";

const [shownGroups, shownNodes] = [20, 4];

/** @param {Api.PolicyDiff} diff */
export const verdictOf = ({ tasks, apps, checked }) =>
  `It would refuse ${number(tasks?.length ?? 0)} of ${count(checked, "running task")}, and ${count(apps?.length ?? 0, "app")} at their next apply.`;

/** @param {string} title @param {Api.Objection[] | null} objections */
function grouped(title, objections) {
  /** @type {Map<string, Api.Objection[]>} */
  const groups = new Map();
  for (const objection of objections ?? []) {
    const key = JSON.stringify([objection.tenant, objection.app, objection.reason, objection.already]);
    if (!groups.get(key)?.push(objection)) groups.set(key, [objection]);
  }
  const items = [...groups].slice(0, shownGroups).map(([key, group]) => {
    const { tenant, app, task, reason, already } = group[0];
    const nodes = [...new Set(group.map(({ site, node }) => `${site}/${node}`))];
    const more = nodes.length > shownNodes && ` and ${number(nodes.length - shownNodes)} more`;
    return h(
      "li",
      { key },
      h(
        "div",
        {},
        appLink(tenant, app),
        badge(already ? "refused already" : task ? count(group.length, "task") : "refused", already ? "idle" : "warn"),
      ),
      h("div.reason", {}, reason),
      task && h("p", {}, "On ", nodes.slice(0, shownNodes).join(", "), more),
    );
  });
  return (
    groups.size > 0 && [
      h("h3", {}, title),
      h("ul.items", {}, items),
      groups.size > shownGroups && h("p.none", {}, `And ${number(groups.size - shownGroups)} more; skerry policy diff lists all.`),
    ]
  );
}

/** @param {Api.PolicyDiff | undefined} diff @param {string | undefined} mistake @param {boolean | undefined} asking */
export function effectOf(diff, mistake, asking) {
  if (mistake) return h("pre.notice.bad", {}, mistake);
  if (!diff)
    return h(
      "p.none",
      {},
      asking
        ? "Trying the draft on every running task…"
        : "Show the effect to see which running tasks and apps this text would refuse. That changes nothing.",
    );
  const refused = diff.tasks?.length ?? 0;
  return [
    h(
      "div.summary",
      {},
      h("p", {}, diff.to === diff.from && "This is the policy in force. ", verdictOf(diff)),
      bar(percent(refused, diff.checked), "warn"),
    ),
    grouped("Would run on, but not be placed there again", diff.tasks),
    grouped("Could not be applied again, or scaled up", diff.apps),
  ];
}
