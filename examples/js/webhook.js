// Receives a Webhook's deliveries, verifies them, and prints each event. See docs/webhooks.md.
// Usage: WEBHOOK_KEY=whsec_... node webhook.js [PORT]
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";

const maxBodyBytes = 2 << 20;
const key = Buffer.from((process.env.WEBHOOK_KEY ?? "").replace("whsec_", ""), "base64");
if (key.length === 0) {
  console.error("set WEBHOOK_KEY to the key in the Webhook's Secret");
  process.exit(1);
}

/**
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body
 * @returns {boolean}
 */
function isGenuine(headers, body) {
  const timestamp = headers["webhook-timestamp"];
  const mac = createHmac("sha256", key).update(`${headers["webhook-id"]}.${timestamp}.`).update(body);
  const wanted = Buffer.from(`v1,${mac.digest("base64")}`);
  const signatures = String(headers["webhook-signature"]).split(" ");
  const signed = signatures.map((text) => Buffer.from(text)).some((one) => one.length === wanted.length && timingSafeEqual(one, wanted));
  return signed && Math.abs(Date.now() / 1000 - Number(timestamp)) <= 300;
}

const server = createServer((request, response) => {
  /** @type {Buffer[]} */
  const chunks = [];
  let bytes = 0;
  request.on("data", (/** @type {Buffer} */ chunk) => {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > maxBodyBytes) request.destroy();
  });
  request.on("end", () => {
    const body = Buffer.concat(chunks);
    if (!isGenuine(request.headers, body)) {
      response.writeHead(401).end();
      return;
    }
    const event = JSON.parse(body.toString());
    console.log(event.id, event.type, event.subject ?? "");
    response.writeHead(204).end();
  });
});
server.listen(Number(process.argv[2] ?? 7480), "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.error(`listening at http://127.0.0.1:${port}`);
});
