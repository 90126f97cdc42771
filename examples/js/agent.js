// The least of an agent, by docs/agent-protocol.md. It only pretends to run its tasks: start and stop are for you to fill,
// and then you need the rest of that page too: leases, secrets, streams, renewing the key, and aheadOf.
//
//   SKERRY_TOKEN=$(skerry token create --role node --site harbour) node agent.js HOST FILE
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { nkeyAuthenticator } from "@nats-io/nats-core";
import { createUser, fromSeed } from "@nats-io/nkeys";
import { Centre, isFinal, load, save } from "./centre.js";

/** @typedef {import("@nats-io/nats-core").NatsConnection} Connection */
/**
 * @typedef {object} Command
 * @property {number} v
 * @property {string} log
 * @property {number} revision
 * @property {string[]} [supersedes]
 * @property {{offerEveryMillis: number}} timings
 * @property {{task: string, template: string}[] | null} tasks
 * @property {Record<string, {image: string}>} templates
 */

const [host, file] = process.argv.slice(2);
const centre = new Centre(process.env.SKERRY_TOKEN);
const { site, secret } = centre.holds;
if (!site || !host || !file) throw new Error("usage: agent.js HOST FILE, with a token that names a site");
const own = `${site}.${host.replaceAll(".", "_")}`;

/** @type {{seed: string, join: number, boot: number, command?: Command}} */
const self = load(file, { seed: Buffer.from(createUser().getSeed()).toString(), join: 0, boot: 0 });
self.boot++;
save(file, self);
const seed = Buffer.from(self.seed);

const resource = {
  runtime: "example",
  agentVersion: "1.0",
  arch: "amd64",
  capacity: { cpuMillis: 4000, memoryBytes: 8 * 2 ** 30, diskBytes: 100 * 2 ** 30 },
  lines: [{ isp: "default", address: "127.0.0.1", bandwidthBits: 1e9, ports: [{ first: 20000, last: 29999 }] }],
};

/** @type {Set<string>} */
const running = new Set();
let seq = 0;

/**
 * @param {string} task
 * @param {string} image
 */
function start(task, image) {
  running.add(task);
  console.log(`started ${task} of ${image}`);
}

/** @param {string} task */
function stop(task) {
  running.delete(task);
  console.log(`stopped ${task}`);
}

/**
 * Brings the tasks into line with a command, and returns those that it stopped.
 * @param {Command} command
 */
function obey({ tasks, templates }) {
  const stopped = [...running].filter((task) => !tasks?.some((wanted) => wanted.task === task));
  stopped.forEach(stop);
  for (const { task, template } of tasks ?? []) {
    if (!running.has(task)) start(task, templates[template].image);
  }
  return stopped;
}

/** @param {Command} next */
function isNewer(next, held = self.command) {
  return next.v === 1 && (!held || (next.log === held.log ? next.revision > held.revision : next.supersedes?.includes(held.log)));
}

/**
 * @param {Connection} nats
 * @param {string} subject
 * @param {object} message
 */
const ask = (nats, subject, message) => nats.request(subject, JSON.stringify(message), { timeout: 30_000 });

/**
 * @param {Connection} nats
 * @param {string} kind
 * @param {object} part
 */
async function report(nats, kind, part) {
  const message = { v: 1, stamp: { join: self.join, boot: self.boot, seq: ++seq }, [kind]: part };
  for (;;) {
    /** @type {{error?: string, retry?: boolean}} */
    const ack = (await ask(nats, `skerry.report.${own}.${kind}`, message)).json();
    if (!ack.error) return;
    if (!ack.retry) throw new Error(`the centre refused the ${kind} report: ${ack.error}`);
    await sleep(500);
  }
}

/**
 * Serves one connection, until it fails.
 * @param {Connection} nats
 */
async function serve(nats) {
  const due = { fetch: true, resource: true };
  let wake = () => {};
  nats.subscribe(`skerry.node.${own}.*`, {
    callback: (_, { subject }) => {
      due.fetch ||= subject.endsWith(".nudge");
      due.resource ||= subject.endsWith(".relist");
      wake();
    },
  });
  for (let list = ""; !nats.isClosed(); ) {
    if (due.resource) {
      [due.resource, list] = [false, ""];
      await report(nats, "resource", resource);
    }
    if (due.fetch) {
      due.fetch = false;
      const answer = await ask(nats, `skerry.fetch.${own}`, { log: self.command?.log, revision: self.command?.revision });
      if (answer.data.length > 0 && isNewer(answer.json())) {
        const command = /** @type {Command} */ (answer.json());
        save(file, Object.assign(self, { command }));
        const tasks = obey(command).map((task) => ({ task, time: new Date(), state: "stopped" }));
        if (tasks.length > 0) await report(nats, "update", { tasks });
      }
    }
    // These tasks never fail, so the list changes only with the command.
    const revision = self.command?.revision ?? 0;
    const hash = `${self.command?.log}-${revision}`;
    if (list !== hash) {
      const containers = [...running].map((task) => ({ task, state: "running", ready: true, runtimeId: task }));
      await report(nats, "containers", { revision, hash, containers });
      list = hash;
    }
    nats.publish(`skerry.offer.${own}`, JSON.stringify({ v: 1, rev: revision, list, cpu: 0, mem: 0, disk: 0, load: 0 }));
    if (!due.fetch && !due.resource) {
      const waiting = new AbortController();
      wake = () => waiting.abort();
      await sleep(self.command?.timings.offerEveryMillis ?? 5000, null, waiting).catch(() => {});
    }
  }
}

async function link() {
  if (!self.join) {
    const request = { secret, node: { site, host }, key: fromSeed(seed).getPublicKey() };
    const response = await centre.request("POST", "/agent/v1/join", { "Content-Type": "application/json" }, JSON.stringify(request));
    self.join = /** @type {{join: number}} */ (await json(response)).join;
    save(file, self);
  }
  const nats = await centre.nats("/agent/v1/nats", {
    authenticator: nkeyAuthenticator(seed),
    inboxPrefix: `skerry.node.${own}.inbox`,
    reconnect: false,
    pingInterval: 5000,
  });
  await serve(nats).finally(() => nats.close());
}

if (self.command) obey(self.command);
for (let failures = 0; ; failures++) {
  await link().catch((error) => {
    console.error(String(error));
    if (isFinal(error)) process.exit(1);
  });
  centre.moveOn();
  await sleep(Math.random() * Math.min(100 * 2 ** failures, 3000));
}
