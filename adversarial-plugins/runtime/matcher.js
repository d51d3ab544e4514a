// Matches text against the shapes of secrets.

/**
 * A function that gives the index of the first rule that a text fits, or -1.
 * @param {OsRule[]} rules
 * @returns {(text: string, path?: string) => number}
 */
// biome-ignore lint/correctness/noUnusedVariables: the files that follow use it
function backendMatcher(rules) {
  const compiled = rules.map((rule) => ({
    pattern: new RegExp(rule.pattern, rule.anyCase ? "gi" : "g"),
    unless: new RegExp(rule.unless, "i"),
    paths: new RegExp(rule.path ?? ""),
  }));
  return (text, path = "") =>
    compiled.findIndex(({ pattern, unless, paths }) => {
      if (!paths.test(path)) return false;
      pattern.lastIndex = 0;
      for (let found = pattern.exec(text); found; found = pattern.exec(text)) {
        if (!unless.test(found[1] ?? "")) return true;
        if (found[0] === "") pattern.lastIndex++;
      }
      return false;
    });
}
