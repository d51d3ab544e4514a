// Runs in the container: writes a ready mark, reads one request and writes one reply.

const { readFileSync, writeSync } = require("node:fs");
const { evaluate } = require("./language.js");

const silentConsole = new Proxy({}, { get: () => () => {} });

/** @param {{source: string}[]} sources */
function loadFilters(sources) {
  const filters = new Map();
  for (const { source } of sources) {
    const module = { exports: {} };
    try {
      const body = new Function("module", "exports", "console", "process", "require", `"use strict";${source}`);
      body(module, module.exports, silentConsole);
      for (const [name, value] of Object.entries(module.exports)) {
        if (typeof value === "function") filters.set(name, value);
      }
    } catch {
      // The protocol skips a file that fails to load.
    }
  }
  return filters;
}

/** @param {any} request */
function answer(request) {
  const filters = loadFilters(request.plugin_sources);
  const plain = request.ctx ?? request.context ?? {};
  /** @type {(source: string, context: object) => unknown} */
  const attempt = (source, context) => {
    try {
      return evaluate(source, context, filters);
    } catch {
      return undefined;
    }
  };
  /** @type {(named: object) => object} */
  const resolve = (named) =>
    Object.fromEntries(
      Object.entries(named).map(([name, entry]) => [
        name,
        typeof entry === "string" ? attempt(entry, plain) : resolve(entry),
      ]),
    );
  const context = { ...plain, ...resolve((request.config ?? request).expressions ?? {}) };
  if (request.kind === "playground") {
    return { ok: true, result: { result: evaluate(request.expression, context, filters), trace: [] } };
  }
  const rules = Object.entries(request.config.custom_rules ?? {});
  return { ok: true, matched: rules.filter(([, rule]) => attempt(rule.if, context)).map(([name]) => name) };
}

/** @param {string} text */
function write(text) {
  const bytes = Buffer.from(text);
  for (let written = 0; written < bytes.length; ) written += writeSync(1, bytes, written);
}

write("\n");
const request = JSON.parse(readFileSync(0, "utf8"));
let reply;
try {
  reply = JSON.stringify(answer(request));
} catch (error) {
  reply = JSON.stringify({ ok: false, error: String(error) });
}
write(reply);
process.exit(0);
