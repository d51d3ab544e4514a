// What the rule language's values do. This is JavaScript because they behave as JavaScript's do.
// The guest runs it as the body of a function.

/** The most UTF-16 units of a string that a trace step quotes. */
const MAX_SHOWN = 1000;

// Taken before any plugin runs, so that one that replaces a global does not change the language.
const { isArray } = Array;
const { entries, hasOwn } = Object;
const { stringify } = JSON;
const text = String;
const compile = Function;

/** @typedef {(value: any, ...args: any[]) => unknown} Filter */
/** @typedef {{step: string, result: unknown, detail?: string}} Step */

/** @param {unknown} value */
const addend = (value) => (typeof value === "number" ? value : 0);

/** @type {Record<string, (left: any, right: any) => unknown>} */
const BINARY = {
  or: (left, right) => left || right,
  and: (left, right) => left && right,
  // biome-ignore lint/suspicious/noDoubleEquals: the language's equality is the loose one
  "==": (left, right) => left == right,
  // biome-ignore lint/suspicious/noDoubleEquals: the language's equality is the loose one
  "!=": (left, right) => left != right,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
  "+": (left, right) => addend(left) + addend(right),
  "-": (left, right) => addend(left) - addend(right),
  "*": (left, right) => left * right,
  "/": (left, right) => (+right === 0 ? 0 : left / right),
};

/** @type {Record<string, (operand: any) => unknown>} */
const UNARY = { not: (operand) => !operand, "-": (operand) => -operand };

/**
 * How a trace step writes a value. It runs none of the value's own code.
 * @param {unknown} value
 */
function show(value) {
  if (typeof value === "string") return value.length > MAX_SHOWN ? `'${value.slice(0, MAX_SHOWN)}…'` : `'${value}'`;
  if (isArray(value)) return `[${value.length} items]`;
  if (typeof value === "function") return "[object Function]";
  return typeof value === "object" && value !== null ? "[object Object]" : text(value);
}

/**
 * The functions that `evaluator.rs` calls. A `trace` is null where none is kept.
 * @param {(pattern: string, subject: string) => boolean} glob
 */
// biome-ignore lint/correctness/noUnusedVariables: the guest calls it
function values(glob) {
  /** @type {Record<string, Filter>} */
  const filters = Object.assign(
    Object.create(null),
    /** @type {Record<string, Filter>} */ ({
      match: (value, ...patterns) => patterns.some((pattern) => glob(text(pattern), text(value))),
      extension: (value, ...suffixes) => suffixes.some((suffix) => text(value).endsWith(text(suffix))),
      contains: (value, part) => text(value).includes(text(part)),
      startsWith: (value, prefix) => text(value).startsWith(text(prefix)),
      endsWith: (value, suffix) => text(value).endsWith(text(suffix)),
      lower: (value) => text(value).toLowerCase(),
      upper: (value) => text(value).toUpperCase(),
      includes: (value, element) => isArray(value) && value.includes(element),
      length: (value) => (isArray(value) || typeof value === "string" ? value.length : 0),
    }),
  );

  Object.assign(globalThis, { console: new Proxy({}, { get: () => () => {} }) });

  return {
    /** @type {(source: string) => void} */
    loadPlugin(source) {
      const module = { exports: {} };
      const body = `"use strict";${source.replace(/^\ufeff?#!/, "//")}`;
      compile("module", "exports", body).call(module.exports, module, module.exports);
      for (const [name, exported] of entries(module.exports)) {
        if (typeof exported === "function") filters[name] = /** @type {Filter} */ (exported);
      }
    },

    /** @type {(name: string) => Filter | undefined} */
    filter: (name) => filters[name],

    /** @type {(context: any, name: string) => unknown} */
    lookUp: (context, name) =>
      name
        .split(".")
        .reduce((at, key) => (typeof at === "object" && at !== null && hasOwn(at, key) ? at[key] : undefined), context),

    /** @type {(operator: string, operand: unknown) => unknown} */
    unary: (operator, operand) => UNARY[operator](operand),

    /** @type {(trace: Step[] | null, operator: string, left: unknown, right: unknown) => unknown} */
    binary(trace, operator, left, right) {
      const result = BINARY[operator](left, right);
      trace?.push({ step: `${show(left)} ${operator} ${show(right)}`, result });
      return result;
    },

    /** @type {(trace: Step[] | null, name: string, filter: Filter, value: unknown, args: unknown[]) => unknown} */
    apply(trace, name, filter, value, args) {
      const step = trace ? `${show(value)} | ${name}(${args.map(show).join(", ")})` : "";
      const result = filter(value, ...args);
      trace?.push({ step, result });
      return result;
    },

    /** @type {(filter: Filter, args: unknown[]) => Filter} */
    bind: (filter, args) => (value) => filter(value, ...args),

    /** @type {(trace: Step[] | null, name: "some" | "all", test: Filter | undefined) => Filter} */
    quantifier: (trace, name, test) => (list) => {
      if (!isArray(list)) return name === "all";
      let passed = 0;
      for (const element of list) {
        if (test ? test(element) : element) passed += 1;
      }
      const result = name === "all" ? passed === list.length : passed > 0;
      const detail = `${passed}/${list.length} elements match`;
      trace?.push({ step: `| ${name}(...) on ${list.length} elements`, result, detail });
      return result;
    },

    /** @type {(result: unknown, trace: Step[]) => string} */
    explanation: (result, trace) => stringify({ result, trace }),
  };
}
