// Why here, and why pending: the filters as a funnel, and the scores as bars.
import { h } from "../core/dom.js";
import { count, number, sentence } from "../core/format.js";
import { choice, pageSize, table } from "../parts/table.js";
import { bar, empty, nodeLink, panel, readiness } from "../parts/widgets.js";

/** @typedef {{label: string, note?: string, left: number, dropped?: number, tone?: string}} Step */

/** A pending app's explanation has the centre copy the fleet, so it is asked again only on a change, or after so long. */
const freshSeconds = 30;

/** @param {number} all @param {Api.Refusal[]} refusals @returns {Step[]} */
function filters(all, refusals) {
  let left = all;
  const steps = refusals
    .filter(({ nodes }) => nodes > 0)
    .map(({ reason, nodes, example }) => {
      left = Math.max(0, left - nodes);
      return { label: sentence(reason), note: example && (nodes > 1 ? `such as ${example}` : example), left, dropped: nodes };
    });
  return [{ label: "Nodes considered", left: all }, ...steps];
}

/** @param {Step[]} steps */
const funnel = (steps) =>
  h(
    "ol.funnel",
    {},
    h(
      "li.head",
      { "aria-hidden": "true" },
      h("h3.step", {}, "Filters"),
      h("span.gap"),
      h("h3.minus", {}, "Out"),
      h("h3.minus", {}, "Left"),
    ),
    steps.map(({ label, note, left, dropped = 0, tone }) =>
      h(
        "li",
        { class: tone, "--left": left / (steps[0].left || 1), "--dropped": dropped / (steps[0].left || 1) },
        h("span.step", {}, label, note && h("small", {}, note)),
        h("span.flow", { "aria-hidden": "true" }, left > 0 && h("i.kept"), dropped > 0 && h("i.dropped")),
        h("span.minus", {}, dropped > 0 && `−${number(dropped)}`),
        h("strong", {}, number(left)),
      ),
    ),
  );

/** @param {string[]} notes */
const remarks = (notes) => notes.map((note) => h("p.notice", {}, sentence(note)));

/** @param {Api.Pending} pending @param {Api.Candidate} [nearest] */
function pendingPanel({ count: replicas, waiting, refusals = [], notes = [], policy }, nearest) {
  const all = refusals.reduce((sum, { nodes }) => sum + nodes, 0);
  const general = refusals.filter(({ nodes }) => nodes === 0).map(({ reason }) => reason);
  if (waiting) general.push(`room is set aside for ${number(waiting)}, once the tasks that hold it have stopped`);
  return panel(
    "Why pending",
    h(
      "span.quiet",
      {},
      replicas > 0 ? `${count(replicas, "replica")} without a node` : "No node is allowed",
      policy && ` · policy ${policy}`,
    ),
    h(
      "div.why",
      {},
      h(
        "div.filters",
        {},
        all > 0 && funnel([...filters(all, refusals), { label: "Nodes that fit", left: 0, tone: "bad" }]),
        remarks([...general, ...notes]),
      ),
      nearest &&
        h(
          "div.verdict",
          {},
          h("h3", {}, "The nearest miss"),
          h("p.winner", {}, nodeLink(nearest.site, nearest.node)),
          h(
            "ul.remedies",
            {},
            (nearest.reasons ?? []).map((reason, i) =>
              h("li", {}, sentence(reason), nearest.remedies?.[i] && h("p", {}, h("strong", {}, "To fit: "), nearest.remedies[i])),
            ),
          ),
        ),
    ),
  );
}

/** @param {Api.Placed} placed @param {Api.Placed[]} all */
function placedPanel({ task, site, node, cause, replaces, why }, all) {
  const steps = filters(why.nodes, why.refusals ?? []);
  /** @param {string} label @param {number} left @param {string} [note] @param {string} [tone] */
  const narrow = (label, left, note, tone) =>
    steps.push({ label, note, left, tone, dropped: Math.max(0, steps[steps.length - 1].left - left) });
  narrow("Passed every filter", why.feasible);
  if (why.avoided && why.avoided < why.feasible) narrow("Overloaded or failing", why.feasible - why.avoided, "kept as a last resort");
  if (why.finalists > 0) narrow("Not near the best score", why.finalists, "or has more of the app's replicas");
  narrow(why.finalists > 1 ? "Drawn by lot" : "Chosen", 1, `${site}/${node}`, "good");
  const options = new Map(all.slice(0, pageSize).map((other) => [other.task, `${other.task} on ${other.site}/${other.node}`]));
  options.set(task, `${task} on ${site}/${node}`);
  const scores = Object.entries(why.scores ?? {}).sort(([, a], [, b]) => b - a);
  return panel(
    "Why here",
    choice("task", "Task", [...options], task),
    h(
      "div.why",
      {},
      h("div.filters", {}, funnel(steps), remarks(why.notes ?? [])),
      h(
        "div.verdict",
        {},
        h("h3", {}, "Scores, before their weights"),
        h("p.winner", {}, nodeLink(site, node)),
        h(
          "ul.scores",
          {},
          scores.map(([name, score]) => h("li", {}, h("span", {}, name), bar(score), h("strong", {}, score))),
        ),
        h(
          "p.quiet",
          {},
          `Weighted, it scored ${number(why.score)}, and the best node ${number(why.bestScore)}, under policy ${why.policy}.`,
          replaces && ` It replaces ${replaces} (${cause}).`,
        ),
      ),
    ),
  );
}

/** @param {Api.Division} division */
const sharesPanel = ({ shares, refusals = [] }) =>
  panel(
    "Shares among clusters and sites",
    undefined,
    table(
      shares,
      (share) => share.cluster ?? "",
      [
        ["Place", (share) => h("span.name", {}, share.cluster || "The sites")],
        ["Ready", (share) => readiness(share.ready, share.replicas)],
        ["Why", (share) => share.trouble || share.reason, "prose"],
      ],
      "No place has a share.",
    ),
    remarks(refusals.map(({ cluster, reason, remedy }) => [cluster, reason, remedy].filter(Boolean).join(": "))),
  );

/** @type {import("./app.js").Tab} */
export async function whyTab(visit, app, route) {
  const version = JSON.stringify([app.revision, app.desired, app.ready, app.pending, app.reasons]);
  /** @type {Api.Explanation} */
  const { placed, pending, nearest, division } = await visit.seldom(version, freshSeconds, () => visit.get(`${route}/explanation`));
  const asked = placed.find(({ task }) => task === visit.query.task);
  const shown = asked ?? placed.at(0);
  const refused = pending.count > 0 || !!pending.refusals?.length;
  if (!shown && !refused && !division) return () => empty("Nothing to explain", "The app has no task, and wants none.");
  return () => {
    const panels = [refused && pendingPanel(pending, nearest), shown && placedPanel(shown, placed)];
    return [
      visit.query.task &&
        !asked &&
        h("p.notice", {}, `The task ${visit.query.task} is stopping or has ended, so its reasons are only among the events.`),
      division && sharesPanel(division),
      asked ? panels.reverse() : panels,
    ];
  };
}
