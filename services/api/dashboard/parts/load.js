// The load and the link of the fleet, or of one site.
import { h } from "../core/dom.js";
import { bits, bytes, count, number, percent } from "../core/format.js";
import { badge, bar, loadTone, outOf, tile } from "./widgets.js";

/** @param {Api.Tally} tally */
export const nodesOf = (tally) => tally.ready + tally.silent + tally.lost;

/** Load is not kept for the past, so what was reserved stands in. @param {Api.Tally} tally @param {keyof Api.Resources} what */
export const shareOf = (tally, what) =>
  tally.capacity[what] > 0 ? percent((tally.used ?? tally.reserved)[what], tally.capacity[what]) : undefined;

/** @param {Api.Tally} tally */
const absent = ({ silent, lost }) =>
  [silent > 0 && `${number(silent)} silent`, lost > 0 && `${number(lost)} lost`].filter(Boolean).join(", ");

/** @param {Api.Site} site */
export function linkBadge({ tally, heldUntil, flapping }) {
  if (nodesOf(tally) === 0) return badge("no nodes");
  if (tally.ready === 0) return badge("cut off", tally.lost > 0 ? "bad" : "warn");
  if (absent(tally)) return badge(absent(tally), tally.lost > 0 ? "bad" : "warn");
  if (heldUntil) return badge("held", "warn");
  return flapping > 0 ? badge("flapping", "warn") : badge("linked");
}

/** @param {Api.Tally} tally */
export function nodesTile(tally) {
  const parts = Object.entries({ good: tally.ready, warn: tally.silent, bad: tally.lost }).filter(([, n]) => n > 0);
  const picture = h(
    "span.stack",
    { "aria-hidden": "true" },
    parts.map(([tone, n]) => h("i", { class: tone, "--parts": n })),
  );
  return tile("Nodes ready", outOf(tally.ready, nodesOf(tally)), absent(tally) || "All in touch", picture);
}

/** @param {Api.Tally} tally */
export function loadTiles(tally) {
  const how = tally.used ? "used" : "reserved";
  /** @param {string} label @param {keyof Api.Resources} what @param {string} whole */
  const load = (label, what, whole) => {
    const share = shareOf(tally, what) ?? 0;
    return tile(`${label} ${how}`, [share, h("small", {}, "%")], `of ${whole}`, bar(share, loadTone(share)));
  };
  return [
    load("CPU", "cpuMillis", count(Math.round(tally.capacity.cpuMillis / 1000), "core")),
    load("Memory", "memoryBytes", bytes(tally.capacity.memoryBytes)),
    tally.outBits + tally.inBits > 0 && trafficTile(tally.outBits, tally.inBits),
  ];
}

/** @param {number} out @param {number} into */
export function trafficTile(out, into) {
  const [figure, unit] = bits(out).split(" ");
  return tile("Traffic out", [figure, h("small", {}, ` ${unit}`)], `${bits(into)} in`);
}
