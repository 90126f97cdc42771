// Follows the output of a task or a Pod.
import { describe, open } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw } from "../core/screen.js";

/** So many lines are asked for at first, and at most so many characters are kept. */
export const tailLines = 500;
const keptCharacters = 256 * 1024;

/** A terminal's colours and movements. */
const escapes = new RegExp(`${String.fromCharCode(27)}\\[[0-9;?]*[A-Za-z]|\r`, "g");

/**
 * A stream that has ended is opened again by a refresh, once it has rested. A hidden tab lets go of it, as a browser
 * has only six connections to a server.
 * @param {import("../core/visit.js").Visit} visit @param {string} address @param {import("../core/api.js").Query} query
 * @param {number} restSeconds
 */
export function followLog(visit, address, query, restSeconds) {
  const log = visit.keep(address, () => ({ text: "", due: 0, trouble: "", heard: false }));
  const read = async () => {
    const hidden = new AbortController();
    const signal = AbortSignal.any([visit.signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal });
    log.due = Infinity;
    try {
      const { body } = await open(address, { query, signal });
      const reader = /** @type {ReadableStream<BufferSource>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
      Object.assign(log, { trouble: "", heard: true });
      redraw();
      for (let text = "", part = await reader.read(); !part.done; part = await reader.read()) {
        text = (text + part.value).slice(-keptCharacters);
        log.text = text;
        redraw();
      }
    } catch (error) {
      if (!signal.aborted) log.trouble = describe(error);
    }
    log.due = signal.aborted ? 0 : Date.now() + restSeconds * 1000;
    hidden.abort();
    redraw();
  };
  if (Date.now() >= log.due) read();
  return () => [
    log.trouble && h("p.notice.warn", { role: "status" }, log.trouble),
    h(
      "pre.log",
      { key: address, tabindex: 0, "aria-label": "Output", "data-follow": true },
      log.text.replace(escapes, "") || h("span.quiet", {}, log.heard ? "No output yet." : ""),
    ),
  ];
}
