// Shortcuts. Everything that they do can also be reached by Tab.
import { link } from "../core/address.js";
import { h } from "../core/dom.js";
import { session } from "../core/session.js";
import { menu } from "../pages/index.js";
import { ask } from "./dialog.js";

export function showKeys() {
  const keys = [
    ...menu().map(({ key, title }) => [`g ${key}`, title]),
    ["/", "Filter"],
    ["j k", "Next and previous row"],
    ["t", "The time slider; then the arrows, and End for now"],
    ["?", "This list"],
  ];
  const body = () =>
    h(
      "dl.keys",
      {},
      keys.map(([key, what]) => [
        h(
          "dt",
          {},
          key.split(" ").map((k) => h("kbd", {}, k)),
        ),
        h("dd", {}, what),
      ]),
    );
  ask({ title: "Keys", body });
}

/** @param {number} by */
function moveRow(by) {
  const rows = [...document.querySelectorAll("main [data-row]")].flatMap((row) => row.querySelector("a") ?? []);
  const at = rows.findIndex((first) => first.closest("[data-row]")?.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
}

/** @type {Map<string, () => void>} */
const actions = new Map([
  ["/", () => document.getElementById("filter")?.focus()],
  ["t", () => document.getElementById("time")?.focus()],
  ["j", () => moveRow(1)],
  ["k", () => moveRow(-1)],
  ["?", showKeys],
]);

export function listenForKeys() {
  let going = false;
  addEventListener("keydown", (event) => {
    const writing = event.target instanceof Element && event.target.closest("input:not([type=range]), textarea, select, dialog");
    if (!session.who || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && writing && !writing.closest("dialog")) {
      event.preventDefault(); // or a filter would be emptied
      document.querySelector("main")?.focus({ preventScroll: true });
    }
    if (writing) return;
    const page = going && menu().find(({ key }) => key === event.key);
    going = event.key === "g";
    if (page) location.hash = link(page.path);
    else actions.get(event.key)?.();
    if (page || actions.has(event.key)) event.preventDefault();
  });
}
