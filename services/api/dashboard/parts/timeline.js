// Events, newest first.
import { adjust, link } from "../core/address.js";
import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, day, moment } from "../core/format.js";
import { appLink, nodeLink } from "./widgets.js";

/** @type {[import("./widgets.js").Tone, RegExp][]} */
const tones = [
  ["bad", /\.(lost|failed|crashing|blocked|halted|revoked|expired|found)$/],
  ["warn", /\.(silent|pending|missing|exited|unready|suspended|overdue|rolled-back|cordoned|held)$/],
  ["good", /\.(ready|rolled-out|succeeded|joined|synced)$/],
  ["busy", /\.(applied|placed|scaled|created)$/],
];

/**
 * Fetches the latest events, and again only once there is a new one, as a rare filter has the centre search far.
 * @param {import("../core/visit.js").Visit} visit @param {import("../core/api.js").Query} query @param {number} limit
 * @returns {Promise<Api.Timeline>}
 */
export async function latestEvents(visit, query, limit) {
  const kept = visit.keep("timeline", () => /** @type {{last?: Api.Timeline}} */ ({}));
  const { last } = kept;
  if (last && query.before) return last;
  if (last) {
    /** @type {Api.Timeline} */
    const { events, newest, older } = await visit.get("/overview/events", { ...query, limit: 1, after: last.newest });
    if (events.length === 0 && !older && newest >= last.newest) return Object.assign(last, { newest });
  }
  kept.last = await visit.get("/overview/events", { ...query, limit });
  return /** @type {Api.Timeline} */ (kept.last);
}

/** @param {Api.Event["data"]} about */
function subject({ tenant, app, site, node, cluster, name }) {
  if (tenant && app) return [appLink(tenant, app), site && node && [h("span.quiet", {}, " on "), nodeLink(site, node)]];
  if (site && node) return nodeLink(site, node);
  if (cluster) return h("a.name", { href: link(path`/clusters/${cluster}`) }, cluster);
  return site || name || "fleet";
}

/** @param {Api.Event} event @param {boolean} brief */
function entry({ id, type, time, data }, brief) {
  const kind = type.replace(/^skerry\./, "");
  const message = data.message || data.reason;
  return h(
    "li.event",
    { key: id, "data-row": !brief },
    h("time", { datetime: time, title: moment(time) }, clock(time)),
    h("i.dot", { class: tones.find(([, pattern]) => pattern.test(kind))?.[0] }),
    h("span.kind", {}, kind),
    h("span.subject", {}, subject(data)),
    !brief &&
      h("span.message", {}, message, data.commit && h("span.quiet", {}, ` commit ${data.commit.id.slice(0, 8)} by ${data.commit.author}`)),
    !brief && h("span.actor", { title: data.actor }, data.actor),
  );
}

/** @param {Api.Timeline} timeline */
export const briefTimeline = ({ events }) =>
  events.length === 0
    ? h("p.none", {}, "Nothing has happened lately.")
    : h(
        "ol.timeline.brief",
        {},
        events.map((event) => entry(event, true)),
      );

/** @param {Api.Timeline} timeline @param {boolean} turned Whether this is not the latest page. */
export function fullTimeline({ events, older }, turned) {
  const entries = events.map((event, i) => [
    (i === 0 || day(events[i - 1].time) !== day(event.time)) && h("li.day", { key: day(event.time) }, day(event.time)),
    entry(event, false),
  ]);
  return [
    events.length === 0 ? h("p.none", {}, older ? "None of the latest events match." : "No events match.") : h("ol.timeline", {}, entries),
    (turned || !!older) &&
      h(
        "div.pager",
        {},
        h("button.small", { "aria-disabled": String(!turned), onclick: () => adjust({ before: undefined }) }, "Latest"),
        h("button.small", { "aria-disabled": String(!older), onclick: () => older && adjust({ before: older }) }, "Older"),
      ),
  ];
}
