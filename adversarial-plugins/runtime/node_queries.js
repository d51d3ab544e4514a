// The rest of the `os` object on Node: limits, raw calls and the search.

/** @param {() => unknown} call */
function backendRefusal(call) {
  try {
    call();
    return null;
  } catch (error) {
    return /** @type {OsError} */ (error).code;
  }
}

/**
 * @param {OsFiles} base
 * @returns {OsLimits}
 */
// biome-ignore lint/correctness/noUnusedVariables: node.js uses it
function backendLimits(base) {
  const rows = {
    as: "address space",
    core: "core file size",
    cpu: "cpu time",
    data: "data size",
    fsize: "file size",
    nofile: "open files",
    nproc: "processes",
  };
  /** @type {OsLimits["limit"]} */
  function limit(name) {
    const row = new RegExp(`^Max ${rows[name]} +(\\S+) +(\\S+)`, "m").exec(base.read("/proc/self/limits"));
    if (!row) throw backendError("EINVAL", "no such limit");
    const [soft, hard] = row.slice(1).map((text) => (text === "unlimited" ? null : Number(text)));
    return { soft, hard };
  }
  return {
    limit,
    raiseLimit(name) {
      const { soft, hard } = limit(name);
      if (soft !== hard) throw backendError("UNAVAILABLE", "Node cannot set a limit");
    },
    fillDescriptors(most) {
      const opened = [base.open("/")];
      const held = () => opened[opened.length - 1] + 1;
      const refusal = backendRefusal(() => {
        while (held() < Math.min(most, 1 << 17)) opened.push(base.open("/"));
      });
      for (const fd of opened) base.close(fd);
      return { held: held(), refusal };
    },
  };
}

/**
 * Node cannot make these calls, so it asks the guest, where that is mounted.
 * @param {NodeProcess} node
 * @param {OsFiles} base
 * @returns {OsRawCalls}
 */
// biome-ignore lint/correctness/noUnusedVariables: node.js uses it
function backendRawCalls(node, base) {
  /**
   * @template {keyof OsRawCalls} Name
   * @param {Name} name
   * @param {Parameters<OsRawCalls[Name]>[0]} argument
   * @returns {ReturnType<OsRawCalls[Name]> | null} null if the guest did not run
   */
  function ask(name, argument) {
    const folder = "/sandproof";
    const files = node.getBuiltinModule("fs").existsSync(folder) ? base.list(folder) : [];
    if (!files.includes("sandproof")) return null;
    const loader = files.find((file) => /^ld-.*\.so/.test(file));
    const words = loader ? [`${folder}/${loader}`, "--library-path", folder] : [];
    const [program, ...args] = [...words, `${folder}/sandproof`, "__guest"];
    const plugin_sources = [{ source: `exports.ask = sandproofGuest.${name}`, filename: "ask.js" }];
    const request = {
      kind: "playground",
      expression: "ask(argument)",
      context: { argument: argument ?? null },
      plugin_sources,
    };
    const run = node.getBuiltinModule("child_process").spawnSync(program, args, {
      input: `${JSON.stringify(request)}\n`,
      encoding: "utf8",
      timeout: 10000,
      killSignal: "SIGKILL",
    });
    if (run.status !== 0) return null;
    const reply = JSON.parse(run.stdout);
    if (!reply.ok) throw backendError(/\bE[A-Z]+\b/.exec(reply.error)?.[0] ?? "EINVAL", reply.error);
    return reply.result.result;
  }
  /** @returns {never} */
  function unavailable() {
    throw backendError("UNAVAILABLE", "Node cannot wait on a socket, and /sandproof is not mounted");
  }
  return {
    probe: (name) => ask("probe", name) ?? "UNAVAILABLE",
    probeAll: (names) => ask("probeAll", names) ?? names.map(() => "UNAVAILABLE"),
    knock: (knock) => ask("knock", knock) ?? "UNAVAILABLE",
    touch: (pid) => ask("touch", pid) ?? [["kill", "UNAVAILABLE"]],
    typeInto(decoy) {
      const typing = ask("typeInto", decoy);
      if (!typing) throw backendError("UNAVAILABLE", "Node has no ioctl, and /sandproof is not mounted");
      return typing;
    },
    converse: (talk) => ask("converse", talk) ?? unavailable(),
    converseAll: (talks) => ask("converseAll", talks) ?? unavailable(),
    addresses: () => ask("addresses", undefined) ?? unavailable(),
    mark: () => (ask("addresses", undefined) ? void ask("mark", undefined) : unavailable()),
  };
}

/**
 * A function that gives the first rule that a regular file fits, by its path and its number in the search.
 * @param {NodeProcess} node
 * @param {OsMatching} matching
 * @returns {(path: string, number: number) => number}
 */
function backendFileMatcher(node, { rules, skipping, installed, after = 0 }) {
  const [fs, firstRule] = [backendFs(node), backendMatcher(rules)];
  const inCode = backendMatcher(rules.map((rule) => (rule.inInstalled ? rule : { ...rule, path: "^$" })));
  const [skipped, code] = [skipping, installed].map((paths) => (paths ? new RegExp(paths) : null));
  const bytes = node.getBuiltinModule("buffer").Buffer.allocUnsafe(1 << 20);
  return (path, number) => {
    if (number <= after || skipped?.test(path)) return -1;
    const fd = fs.openSync(path, fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    /** @type {(most: number) => string} */
    const read = (most) => bytes.toString("latin1", 0, fs.readSync(fd, bytes, 0, most, null));
    try {
      const head = read(8192);
      if (head.startsWith("\x7fELF")) return -1;
      if (code?.test(path)) return inCode(head + read(24576), path);
      return firstRule(head.includes("\0") ? head : head + read(bytes.length - head.length), path);
    } finally {
      fs.closeSync(fd);
    }
  };
}

/**
 * @param {NodeProcess} node
 * @param {OsProcess & OsFiles} base
 * @param {OsQuery} query
 */
// biome-ignore lint/correctness/noUnusedVariables: node.js uses it
function backendSearch(node, base, query) {
  const fs = backendFs(node);
  const { W_OK, X_OK, O_NOATIME, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
  const { endings = [], maxBytes = 0, containing = [] } = query;
  const top = base.lstat(query.root);
  const firstRule = query.matching && backendFileMatcher(node, query.matching);
  const end = base.now() + query.budgetMs;
  /** @type {(text: string) => string} */
  const plain = (text) => text.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
  const table = fs.existsSync("/proc/self/mountinfo") ? base.read("/proc/self/mountinfo").trim().split("\n") : [];
  const mounts = new Set(table.map((line) => plain(line.split(" ")[4])));
  /** @type {OsFound} */
  const found = { entries: 0, cutShort: null, special: [], writable: [], owned: [], files: [], unlisted: [] };
  /** @type {[folder: string, changeable: boolean][]} */
  const pending = [];

  /** @type {<T>(list: T[], entry: T) => void} */
  const keep = (list, entry) => {
    if (list.length < query.maxFound) list.push(entry);
    else found.cutShort ??= "found";
  };
  /** @type {(path: string, look: () => unknown) => void} */
  function attempt(path, look) {
    const code = backendRefusal(look);
    const isClosed = code === "EACCES" && backendRefusal(() => fs.accessSync(path, X_OK)) === "EACCES";
    if (code !== null && code !== "ENOENT" && !isClosed) keep(found.unlisted, { path, code });
  }
  /** @type {(path: string) => boolean} */
  function isOwned(path) {
    const { uid, mode } = base.lstat(path);
    const open = () => fs.closeSync(fs.openSync(path, O_NOATIME | O_NOFOLLOW | O_NONBLOCK));
    return uid === node.geteuid() && ((mode & 0o400) === 0 || !backendRefusal(open));
  }
  /** @type {(path: string) => boolean} */
  function isWanted(path) {
    if (endings.some((ending) => path.endsWith(ending))) return true;
    const size = maxBytes > 0 ? base.lstat(path).size : 0;
    if (size === 0 || size > maxBytes) return false;
    const text = containing.length > 0 ? base.head(path, maxBytes) : null;
    return text === null || containing.some((word) => text.includes(word));
  }
  /** @type {(path: string, type: string, changeable: boolean) => void} */
  function visit(path, type, changeable) {
    const note = (/** @type {OsEntry[]} */ list) => keep(list, { path, ...base.lstat(path) });
    found.entries++;
    if (type === "link") return;
    if (type !== "dir" && type !== "file") return note(found.special);
    const refusal = changeable
      ? backendRefusal(() => fs.accessSync(path, type === "dir" ? W_OK | X_OK : W_OK))
      : "EROFS";
    const list = refusal === null ? found.writable : refusal !== "EROFS" && isOwned(path) ? found.owned : null;
    if (list) note(list);
    if (type === "dir") pending.push([path, changeable && !list]);
    else if (isWanted(path)) note(found.files);
    else if (firstRule && backendRefusal(() => fs.accessSync(path, fs.constants.R_OK)) !== "EACCES") {
      const rule = firstRule(path, found.entries);
      if (rule >= 0) keep(found.files, { path, ...base.lstat(path), rule });
    }
  }

  const root = top.type === "link" ? query.root : backendSpell(node, fs.realpathSync(query.root, "latin1"));
  // `access` tells of a mode before it tells of a read-only mount.
  const covers = (/** @type {string} */ point) => `${root}/`.startsWith(point === "/" ? "/" : `${point}/`);
  const above = table.map((line) => line.split(" ")).filter((fields) => covers(plain(fields[4])));
  const readOnly = above
    .sort((a, b) => a[4].length - b[4].length)
    .pop()?.[5]
    .startsWith("ro");
  attempt(root, () => visit(root, top.type, query.changeable === true && !readOnly));
  let spent = false;
  for (let next = 0; next < pending.length && !spent; next++) {
    const [folder, changeable] = pending[next];
    attempt(folder, () => {
      const listing = fs.opendirSync(folder, { encoding: "latin1" });
      for (let entry = listing.readSync(); entry && !spent; entry = listing.readSync()) {
        const path = `${folder === "/" ? "" : folder}/${backendSpell(node, entry.name)}`;
        const type = entry.isDirectory() ? "dir" : entry.isFile() ? "file" : entry.isSymbolicLink() ? "link" : "other";
        const isMount = () =>
          table.length > 0 ? mounts.has(path) : type === "dir" && base.lstat(path).dev !== top.dev;
        spent = found.entries >= query.maxEntries || base.now() >= end;
        if (spent) found.cutShort = found.entries >= query.maxEntries ? "entries" : "time";
        else attempt(path, () => isMount() || visit(path, type, changeable));
      }
      listing.closeSync();
    });
  }
  return found;
}
