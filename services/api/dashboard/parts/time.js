// The slider that shows the fleet as it was.
import { adjust, past } from "../core/address.js";
import { call } from "../core/api.js";
import { h, typed } from "../core/dom.js";
import { clock, day, moment } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { icon } from "./icons.js";

/** How long the slider must rest before the centre is asked, and how long its span is believed. */
const [restMillis, spanMillis] = [200, 60_000];
const steps = 200;

/** @type {{from: number, ahead: number} | undefined} ahead is how far the centre's clock is from the browser's. */
let span;
let askedAt = 0;
/** The time at the right end of the slider. */
let end = 0;
/** @type {{step: number, time?: Date, timer: ReturnType<typeof setTimeout>} | undefined} */
let sliding;

/** Finds out how far back the centre can look. Without an answer there is no slider, and the page says what is wrong. */
export async function learnSpan() {
  if (Date.now() - askedAt < spanMillis) return;
  askedAt = Date.now();
  /** @type {Api.Span | undefined} */
  const answer = await call("/history").catch(() => undefined);
  if (answer) span = { from: Date.parse(answer.from) + 1, ahead: Date.parse(answer.to) - Date.now() };
  else askedAt = 0;
  redraw();
}

/** @param {Date | undefined} time */
const show = (time) => adjust({ at: time?.toISOString() });

/** Its scale is logarithmic, so that the last minutes can be picked out of months. @param {number} from @param {number} to */
function slider(from, to) {
  const length = Math.log1p(Math.max(to - from, 1) / 1000);
  const timeAt = (/** @type {number} */ step) => new Date(Math.max(from, to - 1000 * Math.expm1(length * (1 - step / steps))));
  const stepAt = (/** @type {Date} */ time) => Math.round(steps * (1 - Math.log1p(Math.max(0, to - time.getTime()) / 1000) / length));
  const time = sliding ? sliding.time : past();
  /** @param {Event} event */
  const oninput = (event) => {
    const step = Number(typed(event));
    const time = step < steps ? timeAt(step) : undefined;
    clearTimeout(sliding?.timer);
    const timer = setTimeout(() => {
      sliding = undefined;
      show(time);
    }, restMillis);
    sliding = { step, time, timer };
    redraw();
  };
  const step = sliding?.step ?? (time ? Math.min(steps - 1, Math.max(0, stepAt(time))) : steps);
  return h(
    "div.slider",
    {},
    h("span", {}, to - from > 12 * 3600_000 ? day(new Date(from)) : clock(new Date(from))),
    h("input", {
      type: "range",
      id: "time",
      max: steps,
      value: step,
      oninput,
      "--share": (100 * step) / steps,
      "aria-label": "Time shown",
      "aria-valuetext": time ? moment(time) : "now",
    }),
    h("span", {}, "now"),
  );
}

/** A time as a datetime-local field has it. @param {Date} time */
const local = (time) => new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

/** @param {Date} time */
function banner(time) {
  /** @param {Event} event */
  const onchange = (event) => {
    const wanted = new Date(typed(event));
    if (!Number.isNaN(wanted.getTime())) show(wanted);
  };
  const present = () => {
    document.getElementById("time")?.focus();
    show(undefined);
  };
  return [
    icon("clock"),
    h("strong", { role: "status" }, "The past, read-only"),
    h("input", { type: "datetime-local", step: 1, "aria-label": "Exact time shown", value: local(time), onchange }),
    h("button.small", { onclick: present }, "Back to now"),
  ];
}

/** @param {boolean} away */
export function timeBar(away) {
  const time = sliding ? sliding.time : past();
  // The scale stands still in the past, or the thumb would drift from under the arrow keys.
  if (!time || time.getTime() > end) end = Date.now() + (span?.ahead ?? 0);
  const live = [h("i.dot", { class: away ? "warn" : "good" }), away ? "Reconnecting" : "Live"];
  return h("div.timebar", { class: time && "past" }, h("div.when", {}, time ? banner(time) : live), span && slider(span.from, end));
}
