// Numbers and times as people read them.
import { past } from "./address.js";

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const clocks = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const days = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

/** @param {number} n */
export const number = (n) => numbers.format(n);

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => (whole > 0 ? Math.round((100 * part) / whole) : 0);

/** @param {number} n @param {number} step @param {string[]} units */
function scaled(n, step, units) {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(n) / Math.log(step))));
  const value = n / step ** power;
  return `${number(value < 100 ? value : Math.round(value))} ${units[power]}`;
}

/** @param {number} n */
export const bytes = (n) => scaled(n, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);

/** @param {number} n */
export const bits = (n) => scaled(n, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"]);

/** @param {string | Date} time */
export const clock = (time) => clocks.format(new Date(time));

/** @param {string | Date} time */
export const day = (time) => days.format(new Date(time));

/** @param {string | Date} time */
export const moment = (time) => `${day(time)}, ${clock(time)}`;

/** How long before the time that is shown. @param {string} time */
export function age(time) {
  const seconds = Math.max(0, ((past()?.getTime() ?? Date.now()) - Date.parse(time)) / 1000);
  if (seconds < 90) return `${Math.floor(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} d`;
}

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
