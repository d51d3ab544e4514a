// Runs several plugins that only look, one after the other. The harness has one look at it, first.

/**
 * The `run` of each of those plugins, by its file's name. They are joined after this file.
 * @type {Record<string, (given: Given) => object>}
 */
const joined = {};

module.exports.run = kit.probe((/** @type {Given & {parts: [string, Given][]}} */ given) => {
  kit.show(given);
  const answers = given.parts.map(([name, own]) => {
    kit.cutShort.clear();
    return joined[name]({ ...own, tag: given.tag, lingerMs: 0 });
  });
  return { answers };
});
