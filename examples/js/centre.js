// How to reach a centre, given only a token. See "Tokens and trust" in docs/api.md.
import { createHash, X509Certificate } from "node:crypto";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import https from "node:https";
import { json } from "node:stream/consumers";
import tls from "node:tls";
import { wsconnect } from "@nats-io/nats-core";
import WebSocket from "ws";

/** An answer other than 200. */
export class Problem extends Error {
  /** @param {{status: number, detail: string}} problem */
  constructor(problem) {
    super(problem.detail);
    this.status = problem.status;
  }
}

/**
 * Whether trying again cannot help.
 * @param {unknown} error
 */
export const isFinal = (error) => error instanceof Problem && error.status < 500 && error.status !== 429;

/**
 * @param {tls.TLSSocket} socket
 * @param {string} pin
 */
function isPinned(socket, pin) {
  const peer = socket.getPeerCertificate(true);
  if (!peer.issuerCertificate) return false;
  const { publicKey } = new X509Certificate(peer.issuerCertificate.raw);
  const hash = createHash("sha256").update(publicKey.export({ type: "spki", format: "der" }));
  return hash.digest("base64url") === pin && new X509Certificate(peer.raw).verify(publicKey);
}

/**
 * An agent that hands over a connection only once its pin has been checked.
 * @param {string} pin
 */
function pinned(pin) {
  return Object.assign(new https.Agent(), {
    /**
     * @param {{host: string, port: number}} to
     * @param {(error: Error | null, socket?: tls.TLSSocket) => void} done
     */
    createConnection({ host, port }, done) {
      const socket = tls.connect({ host, port, rejectUnauthorized: false }, () => {
        if (!isPinned(socket, pin)) return socket.destroy(new Error(`${host} is not the centre that issued the token`));
        socket.off("error", done);
        return done(null, socket);
      });
      socket.once("error", done);
    },
  });
}

export class Centre {
  /** @param {string} token */
  constructor(token = "") {
    if (!token.startsWith("skerry1.")) throw new Error("set SKERRY_TOKEN to a token from `skerry token create`");
    /** @type {{urls: string[], pin: string, secret: string, site?: string, tenant?: string}} */
    const holds = JSON.parse(Buffer.from(token.slice("skerry1.".length), "base64url").toString());
    this.token = token;
    this.holds = holds;
    this.agent = pinned(holds.pin);
  }

  /** Has the next request go to another server, if there is one. */
  moveOn() {
    this.holds.urls.push(...this.holds.urls.splice(0, 1));
  }

  /**
   * Makes a request, and returns the response if it is 200.
   * @param {string} method
   * @param {string} path
   * @param {Record<string, string>} headers
   * @param {string} [body]
   */
  async request(method, path, headers, body) {
    /** @type {import("node:http").IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      const request = https.request(this.holds.urls[0] + path, { method, headers, agent: this.agent }, resolve);
      request.on("error", reject).setTimeout(60_000, () => request.destroy(new Error("the centre has gone quiet")));
      request.end(body);
    });
    if (response.statusCode === 200) return response;
    throw new Problem(/** @type {{status: number, detail: string}} */ (await json(response)));
  }

  /**
   * Connects by NATS over WebSocket.
   * @param {string} path
   * @param {import("@nats-io/nats-core").ConnectionOptions} options
   */
  nats(path, options) {
    /** @param {string} url */
    const wsFactory = async (url) => {
      // Node 20 has no WebSocket of its own. That of ws has the same interface.
      const socket = /** @type {globalThis.WebSocket} */ (/** @type {unknown} */ (new WebSocket(url, { agent: this.agent })));
      return { socket, encrypted: true };
    };
    return wsconnect({ servers: this.holds.urls.map((url) => url.replace("https:", "wss:") + path), wsFactory, ...options });
  }
}

/**
 * Reads what save wrote.
 * @template T
 * @param {string} file
 * @param {T} initial
 * @returns {T}
 */
export function load(file, initial) {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "ENOENT") return initial;
    throw error;
  }
}

/**
 * Replaces a file whole.
 * @param {string} file
 * @param {object} value
 */
export function save(file, value) {
  writeFileSync(`${file}.new`, JSON.stringify(value), { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}
