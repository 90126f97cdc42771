// A minimal agent, which runs nothing but reports as if it did. See docs/agent-protocol.md.
//
//   SKERRY_TOKEN=… node agent.js HOST FILE
//
// FILE holds its key and its command. It leaves out renewing the key, leases, secrets, images, usage and streams.
import { createHash } from "node:crypto";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { nkeyAuthenticator } from "@nats-io/nats-core";
import { createUser, fromSeed } from "@nats-io/nkeys";
import { fail, load, persist, request, stayConnected, store, token } from "./centre.js";

/** @import { NatsConnection } from "@nats-io/nats-core" */
/**
 * @typedef {object} Command
 * @property {number} v
 * @property {string} log
 * @property {number} revision
 * @property {string[]} [supersedes]
 * @property {{ offerEveryMillis: number }} timings
 * @property {{ task: string }[] | null} [tasks]
 */
/** @typedef {{ seed: string, boot: number, join?: number, command?: Command }} State */

const [host, file] = process.argv.slice(2);
if (!file) fail("usage: agent.js HOST FILE");
const site = token.site ?? fail("the token names no site; make one with --role node --site SITE");
const node = `${site}.${host.replaceAll(".", "_")}`;

const resource = {
  runtime: "example",
  agentVersion: "1.0",
  arch: "amd64",
  capacity: { cpuMillis: 4000, memoryBytes: 8 * 2 ** 30, diskBytes: 100 * 2 ** 30 },
  lines: [{ isp: "default", address: "192.0.2.7", bandwidthBits: 1e9, ports: [{ first: 20000, last: 29999 }] }],
};

const state = /** @type {State | null} */ (load(file)) ?? { seed: Buffer.from(createUser().getSeed()).toString(), boot: 0 };
state.boot++;
store(file, state);
const seed = Buffer.from(state.seed);
let seq = 0;

const tasks = () => (state.command?.tasks ?? []).map(({ task }) => task);

async function join() {
  const body = { secret: token.secret, node: { site, host }, key: fromSeed(seed).getPublicKey() };
  const response = await request("POST", "/agent/v1/join", { "content-type": "application/json" }, body);
  state.join = /** @type {{ join: number }} */ (await json(response)).join;
  store(file, state);
}

/** Whether a command takes the place of the one that is held. @param {Command} next */
function replaces(next) {
  const held = state.command;
  if (next.v !== 1) return false;
  return !held || (next.log === held.log ? next.revision > held.revision : next.supersedes?.includes(held.log));
}

/** This is where a real agent starts and stops containers. @param {Command} command */
function obey(command) {
  const before = tasks();
  state.command = command;
  store(file, state);
  const after = tasks();
  for (const task of before) if (!after.includes(task)) console.log(`stopped ${task}`);
  for (const task of after) if (!before.includes(task)) console.log(`started ${task}`);
}

/** @param {NatsConnection} nats */
async function session(nats) {
  /** @type {(subject: string, body: object) => ReturnType<NatsConnection["request"]>} */
  const ask = (subject, body) => nats.request(subject, JSON.stringify(body), { timeout: 10_000 });
  let list = "";
  /** @type {string | undefined} */
  let aheadOf;

  /** @type {(kind: string, part: object) => Promise<void>} */
  async function report(kind, part) {
    const body = { v: 1, stamp: { join: state.join, boot: state.boot, seq: ++seq }, [kind]: part };
    for (;;) {
      /** @type {{ error?: string, retry?: boolean }} */
      const ack = (await ask(`skerry.report.${node}.${kind}`, body)).json();
      if (!ack.error) return;
      if (!ack.retry) fail(`the ${kind} report was refused: ${ack.error}`);
      await sleep(500);
    }
  }

  async function fetchCommand() {
    const held = state.command;
    const answer = await ask(`skerry.fetch.${node}`, { log: held?.log, revision: held?.revision });
    if (answer.data.length === 0) return;
    /** @type {Command} */
    const next = answer.json();
    if (replaces(next)) obey(next);
    // What is refused for being older, or of another log, comes from a centre that was restored.
    const ahead = next.log !== state.command?.log || next.revision < state.command.revision ? state.command?.log : undefined;
    if (ahead === aheadOf) return;
    aheadOf = ahead;
    await report("resource", { ...resource, aheadOf });
  }

  /** @param {boolean} everything */
  async function sync(everything) {
    if (everything) await report("resource", { ...resource, aheadOf });
    await fetchCommand();
    const containers = tasks().map((task) => ({ task, state: "running", ready: true, runtimeId: task }));
    const part = { revision: state.command?.revision ?? 0, containers };
    const hash = createHash("sha256").update(JSON.stringify(part)).digest("hex").slice(0, 16);
    if (everything || hash !== list) await report("containers", { ...part, hash });
    list = hash;
  }

  async function offer() {
    while (!nats.isClosed()) {
      const load = { cpu: 0, mem: 0, disk: 0, load: 0 };
      nats.publish(`skerry.offer.${node}`, JSON.stringify({ v: 1, rev: state.command?.revision ?? 0, list, ...load }));
      await sleep(state.command?.timings.offerEveryMillis ?? 5000);
    }
  }

  // Signals wait in the subscription and are handled in turn, so only one report is ever under way.
  const signals = nats.subscribe(`skerry.node.${node}.*`);
  async function listen() {
    for await (const { subject } of signals) {
      if (subject.endsWith(".nudge") || subject.endsWith(".relist")) await sync(subject.endsWith(".relist"));
    }
  }

  await sync(true);
  await Promise.race([offer(), listen()]);
}

if (state.join === undefined) await persist(join);
await stayConnected("/agent/v1/nats", { authenticator: nkeyAuthenticator(seed), inboxPrefix: `skerry.node.${node}.inbox` }, session);
