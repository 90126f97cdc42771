// What stands around every page: the menu, the time, and word of a centre that is away.
import { adjust, here, link } from "../core/address.js";
import { h } from "../core/dom.js";
import { clock, sentence } from "../core/format.js";
import { session, signOut } from "../core/session.js";
import { home, menu } from "../pages/index.js";
import { dialog, toast } from "./dialog.js";
import { brand, icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { toggleTheme } from "./theme.js";
import { timeBar } from "./time.js";
import { empty } from "./widgets.js";

/** @param {import("../core/visit.js").Visit} visit */
export function frame(visit) {
  const { problem, heard, view } = visit;
  const skip = () => document.querySelector("main")?.focus();
  const busy = !heard && !problem;
  return h(
    "div.frame",
    {},
    h("button.skip", { onclick: skip }, "Skip to the page"),
    sidebar(),
    h(
      "div.stage",
      {},
      timeBar(problem?.passing ?? false),
      h(
        "main",
        { tabindex: -1, "aria-busy": String(busy) },
        problem?.passing &&
          h(
            "p.notice.warn",
            { role: "status" },
            h("strong", {}, `${sentence(problem.message).replace(/\.$/, "")}. `),
            heard && `This is how things stood at ${clock(heard)}. `,
            "Trying again; running tasks are unaffected.",
          ),
        problem && !problem.passing
          ? empty(problem.status === 404 ? "Not found" : "This cannot be shown", problem.message)
          : h("div.page", { key: here().path }, (heard || !problem) && view?.()),
      ),
    ),
    dialog(),
    toast(),
  );
}

function sidebar() {
  const current = here().path === "/" ? home() : here().path;
  const who = session.who;
  const leave = () => {
    signOut("");
    adjust({});
  };
  /** @param {string} name @param {string} label @param {() => void} onclick */
  const tool = (name, label, onclick) => h("button.tool", { onclick, title: label, "aria-label": label }, icon(name));
  return h(
    "header.sidebar",
    {},
    h("a.brand", { href: link("/") }, brand()),
    h(
      "nav",
      { "aria-label": "Pages" },
      menu().map(({ path, title }) => h("a", { href: link(path), "aria-current": current.startsWith(path) && "page" }, icon(title), title)),
    ),
    h(
      "div.account",
      {},
      h(
        "div.who",
        {},
        h("strong", { title: who?.name }, who?.name || `Token ${who?.id}`),
        h("span", {}, who?.role, who?.tenant && ` of ${who.tenant}`),
      ),
      h("div.tools", {}, tool("theme", "Light or dark", toggleTheme), tool("keys", "Keys", showKeys), tool("leave", "Sign out", leave)),
    ),
  );
}
