// The slider that shows the fleet as it was.
import { adjust, past } from "../core/address.js";
import { call } from "../core/api.js";
import { h, typed } from "../core/dom.js";
import { clock, day, moment } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { icon } from "./icons.js";

/** How long the slider must rest before the centre is asked, and how long its span is believed. */
const [restMillis, spanMillis] = [200, 60_000];
const steps = 1000;

/** @type {{from: number, ahead: number} | undefined} ahead is how far the centre's clock is from the browser's. */
let span;
let askedAt = 0;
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

/** @param {number} from @param {number} to */
function slider(from, to) {
  const time = sliding ? sliding.time : past();
  /** @param {Event} event */
  const oninput = (event) => {
    const step = Number(typed(event));
    const time = step < steps ? new Date(from + ((to - from) * step) / steps) : undefined;
    clearTimeout(sliding?.timer);
    const timer = setTimeout(() => {
      sliding = undefined;
      show(time);
    }, restMillis);
    sliding = { step, time, timer };
    redraw();
  };
  const step = sliding?.step ?? (time ? Math.min(steps - 1, Math.round((steps * (time.getTime() - from)) / (to - from))) : steps);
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

/** @param {boolean} away */
export function timeBar(away) {
  const time = sliding ? sliding.time : past();
  const present = () => {
    document.getElementById("time")?.focus();
    show(undefined);
  };
  return h(
    "div.timebar",
    { class: time && "past" },
    h(
      "div.when",
      { role: "status" },
      time
        ? [icon("clock"), h("strong", {}, `As it was on ${moment(time)}`), h("span", {}, "read-only")]
        : [h("i.dot", { class: away ? "warn" : "good" }), away ? "Reconnecting" : "Live"],
    ),
    span && slider(span.from, Date.now() + span.ahead),
    h("div.return", {}, time && h("button.small", { onclick: present }, "Back to now")),
  );
}
