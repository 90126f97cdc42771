// The policy. A draft can be applied only once its effect has been shown.
import { call, describe } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { ask } from "../parts/dialog.js";
import { table } from "../parts/table.js";
import { ago, badge, heading, panel } from "../parts/widgets.js";
import { editor } from "./policy-editor.js";
import { effectOf, verdictOf } from "./policy-effect.js";

/** @typedef {{base: string, files: Api.PolicyFile[], open: number, edited: boolean, asking?: boolean, diff?: Api.PolicyDiff, mistake?: string}} Draft */

const shownRevisions = 8;

/** @type {Draft} It outlasts a look at another page. base is the version that was in force when it was begun. */
let draft = { base: "", files: [], open: 0, edited: false };

addEventListener("beforeunload", (event) => draft.edited && event.preventDefault());

/** Any change makes a new draft, whose effect is unknown. @param {Api.PolicyFile[]} files @param {number} open */
function edit(files, open) {
  draft = { base: draft.base, files, open: Math.max(0, Math.min(open, files.length - 1)), edited: true };
  redraw();
}

/** @param {Api.Policy} policy */
function begin(policy) {
  draft = {
    base: policy.version,
    files: policy.files ?? [],
    open: draft.open < (policy.files?.length ?? 0) ? draft.open : 0,
    edited: false,
  };
  redraw();
}

async function showEffect() {
  const asked = draft;
  if (asked.asking) return;
  Object.assign(asked, { asking: true, diff: undefined, mistake: undefined });
  redraw();
  try {
    asked.diff = await call("/policy/diff", { method: "POST", body: { files: asked.files } });
  } catch (error) {
    asked.mistake = describe(error);
  }
  asked.asking = false;
  redraw();
}

/** @param {Api.PolicyDiff} diff */
function apply(diff) {
  const { files } = draft;
  ask({
    title: `Apply policy ${diff.to}?`,
    body: () => h("p", {}, `${verdictOf(diff)} It steers new tasks, and moves none.`),
    verb: "Apply",
    act: async () => {
      /** @type {Api.Policy} */
      const current = await call("/policy");
      if (current.version !== diff.from) throw new Error("The policy has changed since its effect was shown. Show it again.");
      begin(await call("/policy", { method: "PUT", body: { files } }));
      return `Policy ${diff.to} is in force.`;
    },
  });
}

/** @param {Api.PolicyRevision[]} history */
const historyPanel = (history) =>
  panel(
    "History",
    undefined,
    table(
      history.slice(-shownRevisions).reverse(),
      (past) => String(past.revision),
      [
        ["Revision", (past) => h("span.name", {}, past.revision)],
        ["Version", (past) => past.version, "code"],
        ["Files", (past) => (past.files?.length ? past.files.map(({ name }) => name).join(", ") : "The built-in rules alone"), "prose"],
        ["By", (past) => past.actor],
        ["Age", (past) => past.time && ago(past.time), "numeric"],
        [
          "State",
          (past) =>
            past === history.at(-1)
              ? badge("in force", "good")
              : h("button.small", { onclick: () => edit(past.files ?? [], 0) }, "Open as the draft"),
        ],
      ],
      "",
    ),
  );

/** @type {import("../core/visit.js").Page} */
export async function policyPage(visit) {
  /** @type {Api.Policy} */
  const policy = await visit.get("/policy");
  /** @type {Api.PolicyRevision[]} */
  const history = await visit.seldom(policy.version, 60, () => visit.get("/policy/history"));
  if (!draft.edited && draft.base !== policy.version) begin(policy);
  return () => {
    const { diff, edited, asking, mistake, base } = draft;
    return [
      heading(
        {
          title: "Policy",
          state: edited && badge("draft", "busy"),
          about: `Version ${policy.version} is in force: the built-in rules and ${count(policy.files?.length ?? 0, "file")}`,
        },
        edited && h("button", { key: "discard", onclick: () => begin(policy) }, "Discard"),
        h(
          "button",
          { key: "effect", class: diff ? undefined : "primary", "aria-busy": String(!!asking), onclick: showEffect },
          "Show the effect",
        ),
        h(
          "button",
          { key: "apply", class: diff && "primary", disabled: !diff || diff.to === diff.from, onclick: () => diff && apply(diff) },
          "Apply…",
        ),
      ),
      edited &&
        base !== policy.version &&
        h(
          "p.notice.warn",
          { role: "alert" },
          "Someone has changed the policy since you began this draft. Applying it would replace their change.",
        ),
      h(
        "div.halves",
        {},
        editor(draft, edit),
        panel("Effect", undefined, h("div.effect", { role: "status" }, effectOf(diff, mistake, asking))),
      ),
      historyPanel(history),
    ];
  };
}
