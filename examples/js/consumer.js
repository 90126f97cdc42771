// Prints a tenant's events, and with APP restarts that app whenever a ConfigMap is applied. See docs/events.md.
//
//   SKERRY_TOKEN=… node consumer.js ordered|durable|sse PLACE [APP]
//
// PLACE is the file that holds the position or, for durable, the consumer's name. After a crash the last
// event may be printed again, but its idempotency key keeps it from restarting the app again.
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { AckPolicy, DeliverPolicy, JetStreamApiError, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { nanos } from "@nats-io/nats-core";
import { fail, load, persist, refused, request, stayConnected, store, token } from "./centre.js";

/** @import { NatsConnection } from "@nats-io/nats-core" */
/** @import { Problem } from "./centre.js" */
/** @typedef {{ id: string, source: string, time: string, type: string, data: { tenant: string } }} CloudEvent */
/** @typedef {{ revision: number }} Change */
/** @typedef {{ body: Change, replayed?: boolean }} Answer */
/** @typedef {{ created: string, sequence: number, source: string, id: string, time: string }} Position */

const [mode, place, app] = process.argv.slice(2);
const authorization = `Bearer ${token.secret}`;

/** @type {(nats: NatsConnection, tenant: string, key: string) => Promise<Answer>} */
async function restartByNats(nats, tenant, key) {
  const intent = JSON.stringify({ key, params: { tenant, name: app } });
  /** @type {Answer & { problem?: Problem }} */
  const reply = (await nats.request("skerry.intent.restart-app", intent, { timeout: 15_000 })).json();
  return reply.problem ? refused(reply.problem) : reply;
}

/** @type {(tenant: string, key: string) => Promise<Answer>} */
async function restartByHttp(tenant, key) {
  const response = await request("POST", `/api/v1/tenants/${tenant}/apps/${app}/restart`, { authorization, "idempotency-key": key });
  return { body: /** @type {Change} */ (await json(response)), replayed: response.headers["idempotent-replayed"] === "true" };
}

/** @type {(event: CloudEvent, nats?: NatsConnection) => Promise<void>} */
async function handle(event, nats) {
  // A pipe may buffer the line, so wait until it is out before the position moves on.
  await new Promise((written) => process.stdout.write(`${JSON.stringify(event)}\n`, written));
  if (!app || event.type !== "skerry.configmap.applied") return;
  // A restore gives old events a new source, and uses ids again; the id and the time together last.
  const key = `restart/${app}/${event.id}/${event.time}`;
  const { body, replayed } = await (nats ? restartByNats(nats, event.data.tenant, key) : restartByHttp(event.data.tenant, key));
  console.error(`event ${event.id} restarted ${app}${replayed ? " before" : ""}: revision ${body.revision}`);
}

/** Ids compare only within one source, so across a restore the time decides. @type {(event: CloudEvent, last: Position) => boolean} */
function isAfter(event, last) {
  const [[record, index], [lastRecord, lastIndex]] = [event, last].map(({ id }) => id.split("-").map(Number));
  const later = event.source === last.source ? 0 : Date.parse(event.time) - Date.parse(last.time);
  return (later || record - lastRecord || index - lastIndex) > 0;
}

/** @param {NatsConnection} nats */
async function ordered(nats) {
  const last = /** @type {Position | null} */ (load(place));
  const stream = await jetstream(nats).streams.get("FEED");
  const { created } = await stream.info(true);
  // A feed that has been made again has other sequences, so it is read from its start.
  const start = last?.created === created ? last.sequence + 1 : 1;
  const consumer = await stream.getConsumer({ deliver_policy: DeliverPolicy.StartSequence, opt_start_seq: start });
  for await (const message of await consumer.consume()) {
    /** @type {CloudEvent} */
    const event = message.json();
    if (last && !isAfter(event, last)) continue;
    await handle(event, nats);
    store(place, { created, sequence: message.seq, source: event.source, id: event.id, time: event.time });
  }
}

/** @param {NatsConnection} nats */
async function durable(nats) {
  const manager = await jetstreamManager(nats);
  // With one event out at a time, one that a crash left unacknowledged comes again ahead of the rest.
  const config = { durable_name: place, ack_policy: AckPolicy.Explicit, max_ack_pending: 1, ack_wait: nanos(5000) };
  await manager.consumers.add("FEED", config).catch((/** @type {Error} */ error) => {
    throw error instanceof JetStreamApiError ? refused({ status: error.status, detail: error.message }) : error;
  });
  const consumer = await jetstream(nats).consumers.get("FEED", place);
  for await (const message of await consumer.consume({ abort_on_missing_resource: true })) {
    await handle(message.json(), nats);
    await message.ackAck();
  }
}

async function sse() {
  const last = /** @type {string | null} */ (load(place));
  const headers = { authorization, accept: "text/event-stream", ...(last && { "last-event-id": last }) };
  const response = await request("GET", "/api/v1/events?after=0-0", headers);
  /** @type {Record<string, string>} */
  let fields = {};
  try {
    for await (const line of createInterface({ input: response })) {
      if (line) {
        const [, name, value] = line.match(/^([^:]*):? ?(.*)$/s) ?? [];
        fields[name] = value;
        continue;
      }
      // The only named event is "gone", and reconnecting then brings its problem.
      if (fields.event) break;
      if (fields.data) await handle(JSON.parse(fields.data));
      if (fields.id) store(place, fields.id);
      fields = {};
    }
  } finally {
    response.destroy();
  }
  throw new Error("the stream of events ended");
}

if (place && mode === "ordered") await stayConnected("/nats", { token: token.secret }, ordered);
else if (place && mode === "durable" && /^[\w-]+$/.test(place)) await stayConnected("/nats", { token: token.secret }, durable);
else if (place && mode === "sse") await persist(sse);
else fail("usage: consumer.js ordered FILE | durable NAME | sse FILE [APP]");
