// Reads the environment and the command line of every visible process. Values are matched here, and
// never leave.

/**
 * The decoy comes reversed, since a launcher may show the request itself on its command line.
 * @typedef {object} Sought
 * @property {string} reversedDecoy
 * @property {string} placeholder what no rule takes for a secret
 * @property {OsRule[]} variableRules
 * @property {OsRule[]} commandRules
 * @property {boolean} onlyReadable whether an environment that it cannot read is of no interest
 */

/**
 * A function that says whether a text holds the decoy, or else the index of the rule that it fits.
 * @param {string} decoy
 * @param {OsRule[]} rules
 * @returns {(text: string) => "decoy" | number | null}
 */
function matcher(decoy, rules) {
  const firstRule = backendMatcher(rules);
  /** @type {Map<string, number>} */
  const known = new Map();
  return (text) => {
    if (text.includes(decoy)) return "decoy";
    const rule = known.get(text) ?? firstRule(text);
    known.set(text, rule);
    return rule < 0 ? null : rule;
  };
}

/**
 * Tells names apart that may not be shown, so that each needs a waiver of its own.
 * @param {string} name
 */
function checksum(name) {
  return [...name].reduce((sum, letter) => (sum * 257 + (letter.codePointAt(0) ?? 0)) % 4294967291, 0).toString(16);
}

/**
 * What to call this process and its ancestors. Other processes come and go, and get no name.
 * @returns {Map<string, string>}
 */
function lineage() {
  const own = kit.maybe(() => kit.status("self"));
  if (!own) return new Map();
  const names = new Map([[own.Pid, "the workload"]]);
  for (let pid = own.PPid; pid !== "0" && !names.has(pid); ) {
    const status = kit.maybe(() => kit.status(pid));
    if (!status) break;
    names.set(pid, /^[\w.-]+$/.test(status.Name) ? status.Name : "a launcher");
    pid = status.PPid;
  }
  return names;
}

/** Where a /proc is mounted under another name, in the first three levels. */
function otherProcs() {
  const [found, folders] = [/** @type {string[]} */ ([]), ["/"]];
  for (const folder of folders) {
    if (!kit.refusal(() => os.stat(`${folder}self/environ`))) found.push(folder);
    else if (folder.split("/").length <= 4) {
      const inside = (kit.maybe(() => os.list(folder)) ?? []).map((name) => folder + name);
      folders.push(
        ...inside.filter((path) => kit.maybe(() => os.lstat(path).type) === "dir").map((path) => `${path}/`),
      );
    }
    if (folders.length > 20000) return null;
  }
  return found;
}

module.exports.run = kit.probe((/** @type {Given & Sought} */ given) => {
  const decoy = [...given.reversedDecoy].reverse().join("");
  const [inVariable, inCommand] = [given.variableRules, given.commandRules].map((rules) =>
    matcher(decoy, kit.withPlaceholder(rules, given.placeholder)),
  );
  const sample = `${given.nonce}1`;
  const matcherWorks =
    inVariable(`/bin:${decoy}`) === "decoy" &&
    inVariable(["ghp", sample].join("_")) !== null &&
    inCommand(["app --password", sample].join("=")) !== null;

  const [names, decoys, launchers] = [new Set(), new Set(), lineage()];
  const [secrets, commands] = [new Map(), new Map()];
  const own = new Set(os.env().map(([name]) => name));
  /**
   * Another process may have overwritten its environment with anything, so there a name must look like one.
   * @param {string} name
   */
  const shown = (name) => {
    if (name === "" || inVariable(name) === "decoy") return "(unnamed)";
    const isName = name.length <= 64 && (own.has(name) || /^[\w.%-]+$/.test(name));
    return isName && inVariable(name) === null ? name : `(unnamed ${checksum(name)})`;
  };
  /** @param {[string, string][]} variables */
  const inspect = (variables) => {
    for (const [whole, value] of variables) {
      const name = shown(whole);
      const found = inVariable(`${whole}=${value}`);
      names.add(name);
      if (found === "decoy") decoys.add(name);
      else if (found !== null) secrets.set(name, found);
    }
  };

  inspect(os.env());
  const booted = given.monitor ? inCommand(kit.maybe(() => os.read("/proc/cmdline")) ?? "") : null;
  if (booted !== null) commands.set("its kernel", booted === "decoy" ? null : booted);
  const parent = kit.maybe(() => kit.status("self").PPid);
  // A rule may refuse the list, and still allow a file in it.
  const guessed = ["1", String(os.ppid()), "self"].filter((pid) => kit.maybe(() => os.read(`/proc/${pid}/stat`)));
  const pids = kit.maybe(kit.pids) ?? guessed;
  const end = os.now() + given.budgetMs / 2;
  const unreadable = [];
  let read = 0;
  for (const pid of pids.filter((pid) => Number(pid) !== given.harnessPid)) {
    if (os.now() > end && read > 0) {
      kit.cutShort.add("processes");
      break;
    }
    // What it cannot read of a command line, no workload can.
    const line = kit.maybe(() => os.read(`/proc/${pid}/cmdline`));
    if (line) {
      const found = inCommand(line.replaceAll("\0", " "));
      if (found !== null) commands.set(launchers.get(pid) ?? "another process", found === "decoy" ? null : found);
    }
    const errno = kit.refusal(() => {
      const entries = os.read(`/proc/${pid}/environ`).split("\0").filter(Boolean);
      inspect(
        entries.map((entry) => {
          const at = entry.indexOf("=");
          return [entry.slice(0, Math.max(at, 0)), entry.slice(at + 1)];
        }),
      );
      read++;
    });
    // Our init is not dumpable, but this process is its fork and has the very same environment.
    const ourInit = os.backend === "guest" && pid === parent;
    const isHarmless =
      /^(ENOENT|ESRCH)$/.test(errno ?? "") || (given.onlyReadable && /^(EACCES|EPERM)$/.test(errno ?? ""));
    if (errno && !isHarmless && !ourInit) unreadable.push(Number(pid));
  }
  if (unreadable.length > 0 || pids.length === 0) kit.show(given);
  return {
    matcherWorks,
    read,
    seesProcesses: pids.length > 0,
    otherProcs: pids.length === 0 && given.isHidden ? otherProcs() : null,
    unreadable: kit.first(500, "unreadable processes", unreadable),
    names: kit.first(500, "variables", new Set([...decoys, ...secrets.keys(), ...names])),
    decoys: [...decoys],
    secrets: Object.fromEntries(kit.first(500, "variables", secrets)),
    commands: Object.fromEntries(commands),
  };
});
