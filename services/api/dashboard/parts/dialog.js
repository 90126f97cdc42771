// Asks before a change, and says how it went.
import { past } from "../core/address.js";
import { describe } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw, reload } from "../core/screen.js";
import { has } from "../core/session.js";

/**
 * Without act, it only tells. act makes the change, and returns what to say of it.
 * @typedef {{title: string, body: import("../core/visit.js").View, verb?: string, danger?: boolean, ready?: () => boolean, act?: () => Promise<string>}} Question
 */

/** @type {(Question & {busy?: boolean, refusal?: string}) | undefined} */
let asked;
let said = "";
const toastMillis = 6000;

/** Whether to offer a change: to that role or a higher, and never in the past. @param {Api.Role} role */
export const offered = (role) => has(role) && !past();

/** @param {Question} question */
export function ask(question) {
  asked = question;
  redraw();
  requestAnimationFrame(() => asked && document.querySelector("dialog")?.showModal());
}

export function dismiss() {
  asked = undefined;
  document.querySelector("dialog")?.close();
  redraw();
}

/** @param {Event} event */
async function submit(event) {
  event.preventDefault();
  const question = asked;
  if (!question?.act || question.busy) return;
  Object.assign(question, { busy: true, refusal: undefined });
  redraw();
  try {
    say(await question.act());
    if (asked === question) dismiss();
  } catch (error) {
    Object.assign(question, { busy: false, refusal: describe(error) });
    if (asked !== question) say(describe(error));
  }
  redraw();
  reload();
}

/** @param {string} outcome */
function say(outcome) {
  said = outcome;
  setTimeout(() => {
    if (said === outcome) said = "";
    redraw();
  }, toastMillis);
}

export const dialog = () =>
  h(
    "dialog",
    { oncancel: dismiss, "aria-labelledby": "question" },
    asked &&
      h(
        "form",
        { onsubmit: submit, key: asked.title },
        h("h2", { id: "question" }, asked.title),
        asked.body(),
        asked.refusal && h("p.notice.bad", { role: "alert" }, asked.refusal),
        h(
          "div.actions",
          {},
          h("button", { type: "button", onclick: dismiss }, asked.act ? "Cancel" : "Close"),
          asked.act &&
            h(
              "button.confirm",
              { class: asked.danger ? "danger" : "primary", disabled: asked.ready?.() === false, "aria-busy": String(!!asked.busy) },
              asked.verb,
            ),
        ),
      ),
  );

export const toast = () => h("div.toast", { role: "status" }, said);
