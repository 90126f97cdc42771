// What a program needs to reach the centre that issued $SKERRY_TOKEN. See docs/api.md.
import { createHash, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import https from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { AuthorizationError, wsconnect } from "@nats-io/nats-core";
import Socket from "ws";

/** @import { IncomingMessage } from "node:http" */
/** @import { ConnectionOptions, NatsConnection } from "@nats-io/nats-core" */
/** @typedef {{ status: number, detail: string }} Problem */

/** Longer than two of the keep-alives that an event stream has. */
const QUIET_MILLIS = 40_000;

export const token = readToken();

/** @type {(message: string) => never} */
export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** @returns {{ urls: string[], pin: string, secret: string, tenant?: string, site?: string }} */
function readToken() {
  try {
    return JSON.parse(Buffer.from(process.env.SKERRY_TOKEN?.split("skerry1.")[1] ?? "", "base64url").toString());
  } catch {
    fail("set SKERRY_TOKEN to a token from `skerry token create`");
  }
}

/** Throws a problem that is worth trying again, and ends the program at any other. @type {(problem: Problem) => never} */
export function refused({ status, detail }) {
  if (status === 429 || status >= 500) throw new Error(detail);
  fail(detail);
}

/**
 * Runs `work` until it returns, with a random, growing delay after each error.
 * @template T
 * @param {() => Promise<T>} work
 */
export async function persist(work) {
  for (let delay = 500; ; delay = Math.min(delay * 2, 4000)) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof AuthorizationError) fail(error.message);
      console.error(`${error instanceof Error ? error.message : error}; trying again`);
      await sleep(delay * (0.5 + Math.random() / 2));
    }
  }
}

/** Whether the pinned authority has signed the server's certificate. @param {tls.TLSSocket} socket */
function pinned(socket) {
  const { raw, issuerCertificate } = socket.getPeerCertificate(true);
  if (!issuerCertificate) return false;
  const key = new X509Certificate(issuerCertificate.raw).publicKey;
  const hash = createHash("sha256").update(key.export({ type: "spki", format: "der" }));
  return hash.digest("base64url") === token.pin && new X509Certificate(raw).verify(key);
}

let turn = 0;

/** Connects to the token's next address. The pin is checked in place of the usual trust, before anything is sent. */
async function dial() {
  const url = new URL(token.urls[turn++ % token.urls.length]);
  const socket = tls.connect({ host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || 443), rejectUnauthorized: false });
  socket.setTimeout(QUIET_MILLIS, () => socket.destroy(new Error(`${url.host} has gone quiet`)));
  await once(socket, "secureConnect");
  if (!pinned(socket)) fail(`${url.host} is not the centre that issued the token`);
  return { host: url.host, createConnection: () => socket };
}

/**
 * Makes an HTTPS request, and gives its response if that is a success.
 * @param {string} method
 * @param {string} path
 * @param {Record<string, string>} headers
 * @param {object} [body]
 * @returns {Promise<IncomingMessage>}
 */
export async function request(method, path, headers, body) {
  const { host, createConnection } = await dial();
  /** @type {IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    const sent = https.request(`https://${host}${path}`, { method, headers, createConnection }, resolve);
    sent.on("error", reject).end(body && JSON.stringify(body));
  });
  if (response.statusCode === 200) return response;
  const problem = /** @type {Problem} */ (await json(response));
  await sleep(1000 * Number(response.headers["retry-after"] ?? 0));
  refused(problem);
}

/**
 * Runs `session` on a NATS connection, and again on a new one whenever that is lost.
 * @param {string} path
 * @param {ConnectionOptions} options
 * @param {(nats: NatsConnection) => Promise<void>} session
 */
export function stayConnected(path, options, session) {
  return persist(async () => {
    const { host, createConnection } = await dial();
    const url = `wss://${host}${path}`;
    const wsFactory = async () => {
      const socket = /** @type {unknown} */ (new Socket(url, { createConnection }));
      return { socket: /** @type {WebSocket} */ (socket), encrypted: true };
    };
    const nats = await wsconnect({ servers: url, wsFactory, reconnect: false, pingInterval: 5000, ...options });
    try {
      throw (await Promise.race([nats.closed(), session(nats)])) ?? new Error("lost the connection to the centre");
    } finally {
      await nats.close();
    }
  });
}

/** @type {(file: string) => unknown} */
export const load = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8") || "null") : null);

/** Replaces a file in one step, so that a crash leaves the old or the new. @type {(file: string, value: unknown) => void} */
export function store(file, value) {
  writeFileSync(`${file}.new`, JSON.stringify(value), { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}
