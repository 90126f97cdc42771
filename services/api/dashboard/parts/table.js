// Lists: a table, its filter and its pages. No list draws more than a page.
import { adjust, here } from "../core/address.js";
import { h, typed } from "../core/dom.js";
import { number } from "../core/format.js";
import { redraw } from "../core/screen.js";

/** @typedef {import("../core/dom.js").Child} Child */

export const pageSize = 48;
const typingMillis = 150;

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {[title: string, cell: (row: T) => Child, kind?: "numeric" | "prose" | "code"][]} all Its columns. One of prose is left out while it is empty.
 * @param {string} none What to say if there is no row.
 */
export function table(rows, keyOf, all, none) {
  if (rows.length === 0) return h("p.none", {}, here().query.q ? "Nothing matches the filter." : none);
  const columns = all.filter(([, cell, kind]) => kind !== "prose" || rows.some(cell));
  const head = h(
    "tr",
    {},
    columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      { key: keyOf(row), "data-row": true },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))),
    ),
  );
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** @type {{text: string, timer: ReturnType<typeof setTimeout>} | undefined} */
let typing;

/** Sets q in the address. @param {string} label */
export function filter(label) {
  /** @param {Event} event */
  const oninput = (event) => {
    const text = typed(event);
    const { path } = here();
    clearTimeout(typing?.timer);
    const timer = setTimeout(() => {
      typing = undefined;
      if (here().path === path) adjust({ q: text, offset: undefined });
      redraw();
    }, typingMillis);
    typing = { text, timer };
  };
  return h("input.filter", {
    type: "search",
    id: "filter",
    maxlength: 200,
    placeholder: label,
    "aria-label": label,
    value: typing?.text ?? here().query.q ?? "",
    oninput,
  });
}

/** The address's filter and page, for a route that takes them. */
export const wanted = () => ({ q: here().query.q, offset: Math.max(0, Number.parseInt(here().query.offset, 10) || 0), limit: pageSize });

/** The same of a list that is here whole. @template T @param {T[]} all @param {(item: T) => string} textOf @returns {Api.Slice<T>} */
export function slice(all, textOf) {
  const { q = "", offset } = wanted();
  const found = all.filter((item) => textOf(item).toLowerCase().includes(q.trim().toLowerCase()));
  const from = offset < found.length ? offset : 0;
  return { total: found.length, offset: from, items: found.slice(from, from + pageSize) };
}

/** @param {Api.Slice<unknown>} shown */
export function pager({ total, offset, items }) {
  if (total <= items.length) return undefined;
  /** It stays enabled, so as to keep the focus. @param {string} label @param {number} to @param {boolean} possible */
  const turn = (label, to, possible) =>
    h("button.small", { "aria-disabled": String(!possible), onclick: () => possible && adjust({ offset: to }) }, label);
  return h(
    "div.pager",
    {},
    h("span", {}, `${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}`),
    turn("Previous", Math.max(0, offset - pageSize), offset > 0),
    turn("Next", offset + pageSize, offset + items.length < total),
  );
}

/** Sets one parameter of the address. @param {string} name @param {string} label @param {[value: string, text: string][]} options @param {string} [chosen] */
export const choice = (name, label, options, chosen = here().query[name] ?? "") =>
  h(
    "select",
    { key: name, "aria-label": label, value: chosen, onchange: (event) => adjust({ [name]: typed(event), offset: undefined }) },
    options.map(([value, text]) => h("option", { key: value, value }, text)),
  );
