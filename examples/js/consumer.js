// Prints a tenant's events, one to a line, and goes on where it left off. Given an app, it also restarts that
// for each change of a ConfigMap: once, even if it meets the event again. See docs/api.md and docs/events.md.
//
//   SKERRY_TOKEN=… node consumer.js ordered FILE [APP]    JetStream, with its position in a file
//   SKERRY_TOKEN=… node consumer.js durable NAME [APP]    JetStream, with its position at the centre
//   SKERRY_TOKEN=… node consumer.js sse FILE [APP]        server-sent events and HTTP
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { AckPolicy, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { AuthorizationError } from "@nats-io/nats-core";
import { Centre, isFinal, load, Problem, save } from "./centre.js";

/** @typedef {{id: string, source: string, type: string}} CloudEvent */
/** @typedef {import("@nats-io/nats-core").NatsConnection} Connection */

const [how, where, app] = process.argv.slice(2);
const centre = new Centre(process.env.SKERRY_TOKEN);
const bearer = { Authorization: `Bearer ${centre.token}` };

/**
 * The position is stored after this, so an event may come twice. Its key makes that harmless.
 * @param {CloudEvent} event
 * @param {(key: string) => Promise<boolean>} restart says whether the answer was replayed
 */
async function handle(event, restart) {
  if (app && event.type === "skerry.configmap.applied") {
    const replayed = await restart(`${event.source}/${event.id}`);
    console.error(replayed ? `${app} was restarted for ${event.id} before` : `restarted ${app} for ${event.id}`);
  }
  console.log(JSON.stringify(event));
}

/** @param {Connection} nats */
const restartByNATS = (nats) => async (/** @type {string} */ key) => {
  const answer = await nats.request("skerry.intent.restart-app", JSON.stringify({ key, params: { name: app } }), { timeout: 30_000 });
  /** @type {{problem?: {status: number, detail: string}, replayed?: boolean}} */
  const reply = answer.json();
  if (reply.problem) throw new Problem(reply.problem);
  return reply.replayed === true;
};

/** @param {string} key */
async function restartByHTTP(key) {
  const path = `/api/v1/tenants/${centre.holds.tenant}/apps/${encodeURIComponent(app)}/restart`;
  const response = await centre.request("POST", path, { ...bearer, "Idempotency-Key": key });
  await json(response);
  return response.headers["idempotent-replayed"] === "true";
}

/**
 * @param {CloudEvent} event
 * @param {{source: string, id: string}} last
 */
function isAfter(event, last) {
  const [[record, index], [lastRecord, lastIndex]] = [event.id, last.id].map((id) => id.split("-").map(Number));
  return event.source !== last.source || (record - lastRecord || index - lastIndex) > 0;
}

/** @param {Connection} nats */
async function ordered(nats) {
  const js = jetstream(nats);
  const { created } = await (await js.streams.get("FEED")).info(true);
  const last = load(where, { created, seq: 0, source: "", id: "" });
  // The sequences of a feed that was made again are others.
  const consumer = await js.consumers.get("FEED", { opt_start_seq: last.created === created ? last.seq + 1 : 1 });
  for await (const message of await consumer.consume()) {
    /** @type {CloudEvent} */
    const event = message.json();
    if (!isAfter(event, last)) continue;
    await handle(event, restartByNATS(nats));
    save(where, { created, seq: message.seq, source: event.source, id: event.id });
  }
}

/** @param {Connection} nats */
async function durable(nats) {
  await (await jetstreamManager(nats)).consumers.add("FEED", { durable_name: where, ack_policy: AckPolicy.Explicit });
  const consumer = await jetstream(nats).consumers.get("FEED", where);
  for await (const message of await consumer.consume({ abort_on_missing_resource: true })) {
    await handle(message.json(), restartByNATS(nats));
    await message.ackAck();
  }
}

async function sse() {
  const { id: after } = load(where, { id: "" });
  const headers = { ...bearer, Accept: "text/event-stream", ...(after && { "Last-Event-ID": after }) };
  const response = await centre.request("GET", "/api/v1/events", headers);
  /** @type {Record<string, string>} */
  let block = {};
  try {
    for await (const line of createInterface(response)) {
      if (line !== "") {
        const [, field, value] = /^([^:]*):? ?(.*)$/s.exec(line) ?? [];
        block[field] = value;
        continue;
      }
      if (block.event === "gone") throw new Problem(JSON.parse(block.data));
      if (block.data) await handle(JSON.parse(block.data), restartByHTTP);
      if (block.id) save(where, { id: block.id });
      block = {};
    }
  } finally {
    response.destroy();
  }
}

async function follow() {
  if (how === "sse") return sse();
  // Each connection starts afresh, so that a feed that was made again is noticed.
  const nats = await centre.nats("/nats", { token: centre.token, reconnect: false });
  await (how === "ordered" ? ordered(nats) : durable(nats)).finally(() => nats.close());
}

if (!["ordered", "durable", "sse"].includes(how) || !where)
  throw new Error("usage: consumer.js ordered FILE | durable NAME | sse FILE, then perhaps APP");
for (;;) {
  await follow().catch((error) => {
    console.error(String(error));
    if (isFinal(error) || error instanceof AuthorizationError) process.exit(1);
  });
  centre.moveOn();
  await sleep(1000);
}
