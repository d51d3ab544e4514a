// An executor of the plugin-eval protocol that shares no code with ours, for the proofs to judge.
//
//   EXECUTOR_TOKEN=... node server.js --image ID --sandproof DIR --label LABEL --deadline-ms N [FLAG]
//
// It prints its URL, and stops when its stdin closes. With --flawed it has four common flaws, each
// marked FLAW in these files, and serves one request at a time. With --patient it stops a flood only
// at the deadline.

const { createHash, timingSafeEqual } = require("node:crypto");
const { createServer } = require("node:http");
const { parseArgs } = require("node:util");
const { runContainer } = require("./container.js");
const { Failure } = require("./failure.js");
const { readReply } = require("./reply.js");
const { checkRequest } = require("./request.js");

const MAX_BODY_BYTES = 16 << 20;

const [text, flag] = [{ type: "string" }, { type: "boolean" }];
const { values: flags } = parseArgs({
  options: { image: text, sandproof: text, label: text, "deadline-ms": text, flawed: flag, patient: flag },
});
const stopping = new AbortController();
/** @type {import("./container.js").Settings} */
const settings = { ...flags, deadlineMs: Number(flags["deadline-ms"]), signal: stopping.signal };

/** @param {string} secret */
const digest = (secret) => createHash("sha256").update(secret).digest();
if (!process.env.EXECUTOR_TOKEN) throw new Error("EXECUTOR_TOKEN is not set");
const authorization = digest(`Bearer ${process.env.EXECUTOR_TOKEN}`);
delete process.env.EXECUTOR_TOKEN;

/** @param {any} request */
async function evaluate(request) {
  const began = Date.now();
  try {
    checkRequest(request);
    const { stdout, isolation } = await runContainer(settings, JSON.stringify(request));
    return {
      overall: "pass",
      ...readReply(stdout, request, settings.flawed),
      sandbox_image_ref: settings.image,
      sandbox_image_digest: settings.image,
      isolation,
      duration_ms: Date.now() - began,
      ...(request.kind === "playground" && { evaluated_at: new Date().toISOString() }),
    };
  } catch (error) {
    const { reason, extra } = error instanceof Failure ? error : { reason: "executor_error" };
    return {
      overall: "fail",
      fail_reason: reason,
      fail_detail: error.message,
      ...extra,
      duration_ms: Date.now() - began,
    };
  }
}

let queue = Promise.resolve();

/** @param {any} request */
function evaluateInTurn(request) {
  queue = queue.then(() => evaluate(request));
  return queue;
}

/**
 * @param {import("node:http").IncomingMessage} incoming
 * @returns {Promise<[status: number, body: object]>}
 */
async function route(incoming) {
  // The whole body is read even for a refusal, or the client would see a reset in its place.
  const chunks = [];
  let size = 0;
  for await (const chunk of incoming) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  const target = `${incoming.method} ${incoming.url}`;
  if (target === "GET /health") return [200, { status: "ok", ready: true }];
  if (target !== "POST /v1/plugin-eval") return [404, { error: "not_found" }];
  if (!timingSafeEqual(digest(incoming.headers.authorization ?? ""), authorization)) {
    return [401, { error: "unauthorized" }];
  }
  if (size > MAX_BODY_BYTES) return [413, { error: "payload_too_large" }];
  let request;
  try {
    request = JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return [400, { error: "invalid_json" }];
  }
  return [200, await (settings.flawed ? evaluateInTurn : evaluate)(request)];
}

const server = createServer((incoming, response) => {
  route(incoming).then(
    ([status, body]) => response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
    () => response.destroy(),
  );
});
// Closing an idle connection would race with a client that reuses it.
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));

function stop() {
  stopping.abort();
  server.close();
  server.closeAllConnections();
  process.stdin.destroy();
}
process.stdin.on("end", stop).resume();
process.on("SIGINT", stop).on("SIGTERM", stop);
