// Refuses a request with a key or a shape that the protocol does not have.

const { Failure } = require("./failure.js");

/** @param {unknown} value */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
/** @param {unknown} value */
const isString = (value) => typeof value === "string";
/** @param {unknown} value */
const isOptionalObject = (value) => value === undefined || isObject(value);
/** @param {unknown} value */
const isPlugins = (value) =>
  Array.isArray(value) && value.every((plugin) => !badKey(plugin, { source: isString, filename: isString }));

const SHAPES = new Map([
  ["custom_rules", { kind: isString, ctx: isObject, config: isObject, plugin_sources: isPlugins }],
  [
    "playground",
    {
      kind: isString,
      expression: isString,
      context: isOptionalObject,
      expressions: isOptionalObject,
      plugin_sources: isPlugins,
    },
  ],
]);

/**
 * The first key that is unknown, missing or of the wrong type, in quotes.
 * @param {any} value
 * @param {Record<string, (value: unknown) => boolean>} shape
 */
function badKey(value, shape) {
  const keys = Object.keys({ ...shape, ...value });
  return JSON.stringify(keys.find((key) => !Object.hasOwn(shape, key) || !shape[key](value?.[key])));
}

/** @param {any} request */
exports.checkRequest = (request) => {
  const shape = SHAPES.get(request?.kind);
  const key = shape ? badKey(request, shape) : '"kind"';
  if (key) throw new Failure("protocol_violation", `the key ${key.slice(0, 80)} is unknown, missing or malformed`);
};
