// Starts the dashboard, and follows its address.
import { here, match } from "./core/address.js";
import { call, Problem } from "./core/api.js";
import { patch } from "./core/dom.js";
import { redraw, screen } from "./core/screen.js";
import { has, session, signOut, takeToken, token } from "./core/session.js";
import { Visit } from "./core/visit.js";
import { home, pages } from "./pages/index.js";
import { signInPage } from "./pages/signin.js";
import { dismiss } from "./parts/dialog.js";
import { frame } from "./parts/frame.js";
import { listenForKeys } from "./parts/keys.js";
import { learnSpan } from "./parts/time.js";
import { empty } from "./parts/widgets.js";

const root = /** @type {HTMLElement} */ (document.getElementById("root"));

/** @type {Visit | undefined} */
let visit;
let shownPath = "";
/** Whether a new page has yet to be given the focus. */
let arriving = false;

/** @type {import("./core/visit.js").Page} */
async function currentPage(visit) {
  session.who ??= await call("/identity", { signal: visit.signal });
  learnSpan();
  for (const { path, role, page, title, timeless } of pages) {
    const names = match(path, here().path === "/" ? home() : here().path);
    if (!names) continue;
    document.title = `${names.at(-1) ?? title} · Skerry`;
    if (!has(role)) return () => empty("Not for your role", `This page takes the role ${role}.`);
    if (timeless && visit.at) return () => empty("Not kept for the past", "Go back to the present to see this page.");
    visit.names = names;
    return page(visit);
  }
  throw new Problem(404, "There is no such page.");
}

function arrive() {
  takeToken();
  dismiss();
  const { path, query } = here();
  const last = visit;
  last?.leave();
  visit = token() ? new Visit(query) : undefined;
  if (path !== shownPath) arriving = shownPath !== "";
  // A change of filter or time leaves the page standing until its new data has come.
  else if (visit && session.who) visit.view = last?.view;
  shownPath = path;
  visit?.run(currentPage);
  redraw();
}

function draw() {
  if (visit?.problem?.status === 401) {
    signOut(session.who ? "Your token has expired or was revoked. Sign in again." : "The centre does not accept that token.");
    arrive();
  }
  patch(root, visit && session.who ? frame(visit) : signInPage(visit?.problem));
  if (document.activeElement === document.body) document.getElementById("token")?.focus();
  if (arriving && visit?.view) {
    arriving = false;
    scrollTo({ top: 0 });
    if (!root.querySelector("main :focus")) root.querySelector("main")?.focus({ preventScroll: true });
  }
}

screen.addEventListener("draw", draw);
screen.addEventListener("load", () => visit?.refresh());
document.addEventListener("visibilitychange", () => document.hidden || visit?.refresh());
addEventListener("hashchange", arrive);
listenForKeys();
arrive();
