// Requests to the centre.
import { token } from "./session.js";

/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/** @typedef {{query?: Query, method?: string, body?: object, signal?: AbortSignal}} Options */

/** How long an answer may take. A plan gets 30 s at the centre. */
const patience = 40_000;

/** A request that failed. Its status is 0 if nothing answered. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether the same request may work in a moment. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A template's tag that keeps each value to one segment of a path. @param {TemplateStringsArray} parts @param {string[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Leaves out what is empty. @param {Query} query */
export function search(query) {
  const text = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))).toString();
  return text && `?${text}`;
}

/** @param {string} address @param {Options} options @returns {Promise<Response>} */
export async function open(address, { query = {}, method = "GET", body, signal }) {
  const headers = { Authorization: `Bearer ${token()}`, ...(body && { "Content-Type": "application/json" }) };
  const request = { method, headers, signal, body: body && JSON.stringify(body) };
  const response = await fetch(address + search(query), { ...request, cache: "no-store" }).catch(unanswered);
  if (response.ok) return response;
  /** @type {{detail?: string, message?: string, errors?: {message: string}[]}} Kubernetes says message. */
  const said = await response.json().catch(() => ({}));
  throw new Problem(response.status, said.errors?.[0]?.message ?? said.detail ?? said.message ?? `The answer was ${response.status}.`);
}

/** @returns {never} */
function unanswered() {
  throw new Problem(0, "The centre does not answer.");
}

/** @template T @param {string} address @param {Options} options @returns {Promise<T>} */
export async function json(address, options) {
  const signal = AbortSignal.any([AbortSignal.timeout(patience), ...(options.signal ? [options.signal] : [])]);
  return (await open(address, { ...options, signal })).json().catch(unanswered);
}

/** Calls a route under /api/v1. @template T @param {string} route @param {Options} [options] @returns {Promise<T>} */
export const call = (route, options = {}) => json(`/api/v1${route}`, options);

/** @param {unknown} error */
export const describe = (error) => (error instanceof Error ? error.message : String(error));
