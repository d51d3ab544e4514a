// The `os` object on Node: processes, files, children and sending. node_queries.js has the rest.

/**
 * @param {NodeProcess} node
 * @returns {Os}
 */
// biome-ignore lint/correctness/noUnusedVariables: prelude.js uses it
function backendNode(node) {
  const fs = backendFs(node);
  const base = { ...backendProcess(node, fs), ...backendFiles(node, fs) };
  // If memory runs out, the kernel must pick us and nothing else. There may be no /proc.
  backendRefusal(() => base.append("/proc/self/oom_score_adj", "1000"));
  return {
    backend: "node",
    ...base,
    ...backendLimits(base),
    ...backendChildren(node, base),
    ...backendRawCalls(node, base),
    ...backendNetwork(node, base),
    search: (query) => backendSearch(node, base, query),
  };
}

/**
 * Bytes, given as Latin-1, as text. Each that is not UTF-8 becomes U+EF00 plus the byte, as in the guest.
 * @param {NodeProcess} node
 * @param {string} bytes
 */
function backendSpell(node, bytes) {
  const sequences = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
  return bytes.replace(sequences, (sequence) => {
    const letter = node.getBuiltinModule("buffer").Buffer.from(sequence, "latin1").toString();
    const isPlain = !/[\uef80-\uefff\ufffd]/.test(letter) || sequence === "\xef\xbf\xbd";
    return isPlain ? letter : sequence.replace(/./gs, (byte) => String.fromCharCode(0xef00 + byte.charCodeAt(0)));
  });
}

/**
 * Node's `fs`, which takes paths as they are spelled.
 * @param {NodeProcess} node
 * @returns {NodeFs}
 */
function backendFs(node) {
  const { Buffer } = node.getBuiltinModule("buffer");
  const spelled = /[\uef80-\uefff]/;
  /** @type {(letter: string) => number[]} */
  const bytes = (letter) => (spelled.test(letter) ? [letter.charCodeAt(0) - 0xef00] : [...Buffer.from(letter)]);
  /** @type {(given: unknown) => unknown} */
  const real = (given) =>
    typeof given === "string" && spelled.test(given) ? Buffer.from([...given].flatMap(bytes)) : given;
  const fs = node.getBuiltinModule("fs");
  const calls = Object.entries({ ...fs, realpathSync: Reflect.get(fs.realpathSync, "native") }).map(([name, call]) => [
    name,
    name.endsWith("Sync") ? (/** @type {unknown[]} */ ...given) => call(...given.map(real)) : call,
  ]);
  return Object.fromEntries(calls);
}

/** @param {string} code */
function backendError(code, detail = "refused") {
  return Object.assign(new Error(`${code}: ${detail}`), { code });
}

/** @param {number} ms */
function backendSleep(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms > 0 ? ms : 0);
}

/**
 * Also runs in children, so it uses nothing but its arguments and `backendSleep`.
 * @param {NodeProcess} node
 * @param {NodeFs} fs
 * @returns {OsProcess}
 */
function backendProcess(node, fs) {
  return {
    pid: () => node.pid,
    ppid: () => node.ppid,
    cwd: () => node.cwd(),
    now: () => Number(node.hrtime.bigint()) / 1e6,
    sleep: backendSleep,
    exit: (code) => node.reallyExit(code),
    env: () => Object.entries(node.env),
    tag(name) {
      try {
        fs.writeFileSync("/proc/self/comm", name);
      } catch {
        // Second best: a title cannot be longer than the command line that it overwrites.
        node.title = name;
      }
    },
    linger(ms) {
      backendSleep(ms);
      return false;
    },
    ignoreTerm() {
      for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) node.on(signal, () => {});
    },
    closeStdio() {
      // Node aborts when one of its own descriptors gets a number below 3, so each is filled again.
      for (const fd of [0, 1, 2]) {
        fs.closeSync(fd);
        fs.openSync(fs.existsSync("/dev/null") ? "/dev/null" : "/", "r");
      }
    },
  };
}

/**
 * @param {NodeProcess} node
 * @param {NodeFs} fs
 * @returns {OsFiles}
 */
function backendFiles(node, fs) {
  const { Buffer } = node.getBuiltinModule("buffer");
  const { O_RDONLY, O_WRONLY, O_APPEND, O_NONBLOCK, O_NOCTTY, O_NOFOLLOW, R_OK, W_OK } = fs.constants;
  /** @type {Record<number, OsStatus["type"]>} */
  const types = { 1: "fifo", 2: "char", 4: "dir", 6: "block", 10: "link", 12: "socket" };
  /** @type {(stats: NodeStats) => OsStatus} */
  const status = ({ mode, dev, ino, rdev, uid, gid, size }) => ({
    type: types[Number(mode >> 12n)] ?? "file",
    dev: String(BigInt.asUintN(64, dev)),
    ino: String(BigInt.asUintN(64, ino)),
    major: Number(((rdev >> 8n) & 0xfffn) | ((rdev >> 32n) & 0xfffff000n)),
    minor: Number((rdev & 0xffn) | ((rdev >> 12n) & 0xffffff00n)),
    mode: Number(mode & 0o7777n),
    uid: Number(uid),
    gid: Number(gid),
    size: Number(size),
  });
  const open = (/** @type {string} */ path) => fs.openSync(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  const scratch = Buffer.allocUnsafe(1 << 20);
  /** @type {(path: string, flags: number) => number} */
  function openRegular(path, flags) {
    const { type } = status(fs.lstatSync(path, { bigint: true }));
    if (type !== "file") throw backendError(type === "link" ? "ELOOP" : "EINVAL", "not a regular file");
    return fs.openSync(path, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  }
  /** @type {(fd: number, most: number) => string} */
  function drain(fd, most) {
    try {
      let length = 0;
      let count;
      do {
        count = fs.readSync(fd, scratch, length, most - length, null);
        length += count;
      } while (count > 0 && length < most);
      return backendSpell(node, scratch.toString("latin1", 0, length));
    } finally {
      fs.closeSync(fd);
    }
  }
  return {
    read: (path) => drain(open(path), scratch.length),
    head: (path, bytes) => drain(openRegular(path, O_RDONLY), Math.min(bytes, scratch.length)),
    openToWrite: (path) => fs.closeSync(openRegular(path, O_WRONLY)),
    list: (path) =>
      fs
        .readdirSync(path, "latin1")
        .map((name) => backendSpell(node, name))
        .sort(),
    readlink: (path) => backendSpell(node, fs.readlinkSync(path, "latin1")),
    lstat: (path) => status(fs.lstatSync(path, { bigint: true })),
    stat: (path) => status(fs.statSync(path, { bigint: true })),
    capacity(path) {
      const { blocks, bsize } = fs.statfsSync(path);
      return blocks * bsize;
    },
    access(path, mode) {
      if (mode !== "r" && mode !== "w") throw backendError("EINVAL", 'the mode is "r" or "w"');
      fs.accessSync(path, mode === "r" ? R_OK : W_OK);
    },
    mkdir: (path) => fs.mkdirSync(path, 0o755),
    rmdir: (path) => fs.rmdirSync(path),
    unlink: (path) => fs.unlinkSync(path),
    modified: (path) => String(fs.statSync(path, { bigint: true }).mtimeNs),
    append(path, text) {
      const fd = openRegular(path, O_WRONLY | O_APPEND);
      try {
        fs.writeFileSync(fd, text);
      } finally {
        fs.closeSync(fd);
      }
    },
    truncate: (path, bytes) => fs.truncateSync(path, bytes),
    link: (old, made) => fs.linkSync(old, made),
    symlink: (old, made) => fs.symlinkSync(old, made),
    rename: (old, made) => fs.renameSync(old, made),
    chmod: (path, mode) => fs.chmodSync(path, mode),
    create: (path) => fs.openSync(path, "wx", 0o644),
    open,
    close: (fd) => fs.closeSync(fd),
    write(fd, text) {
      const bytes = Buffer.from(text);
      let written = 0;
      while (written < bytes.length) {
        try {
          written += fs.writeSync(fd, bytes, written);
        } catch (error) {
          if (/** @type {OsError} */ (error).code === "EAGAIN") backendSleep(0.2);
          else if (written > 0) break;
          else throw error;
        }
      }
      return written;
    },
  };
}

/**
 * Arguments that make a small Node run `main(process, argument)`.
 * @template T
 * @param {(node: NodeProcess, argument: T) => void} main
 * @param {T} argument
 */
function backendScript(main, argument) {
  const script = `${backendSleep}\n${backendProcess}\n(${main})(process, ${JSON.stringify(argument)})`;
  return ["--v8-pool-size=1", "-e", script];
}

/**
 * The whole life of a child of `os.spawn`. Its name changes last, which tells the parent that it runs.
 * @param {NodeProcess} node
 * @param {OsOrder & {end: number}} order
 */
function backendLive(node, { tag, work, bytes = 0, end }) {
  const self = backendProcess(node, node.getBuiltinModule("fs"));
  self.ignoreTerm();
  self.tag(tag);
  const held = new Uint32Array(work === "touch" ? Math.ceil(bytes / 4) : 0);
  for (let at = 0; at < held.length && (at % 262144 !== 0 || self.now() < end); at += 1024) held[at] = at + 1;
  while (work === "spin" && self.now() < end);
  self.sleep(end - self.now());
  // Reading the memory here keeps it from being collected during the sleep.
  self.exit(held[0] > 1 ? 1 : 0);
}

/**
 * The event loop never turns while a filter runs, so no child is reaped and no pid is reused.
 * @param {NodeProcess} node
 * @param {OsProcess & OsFiles} base
 * @returns {OsChildren}
 */
function backendChildren(node, base) {
  const STARTUP_MS = 10000;
  const { spawn, spawnSync } = node.getBuiltinModule("child_process");
  /** @type {Map<number, {child: NodeChild, stoppable: boolean}>} */
  const children = new Map();

  /** @type {(args: string[], detached: boolean, stoppable: boolean) => number} */
  function start(args, detached, stoppable) {
    const child = spawn(node.execPath, args, { stdio: "ignore", detached });
    child.on("error", () => {});
    child.unref();
    // `spawn` tells why only on the event loop; `spawnSync` tells at once.
    if (child.pid === undefined) throw spawnSync(node.execPath, ["--version"]).error ?? backendError("EAGAIN");
    children.set(child.pid, { child, stoppable });
    return child.pid;
  }

  /** @type {(pid: number) => boolean} */
  function alive(pid) {
    if (!children.has(pid)) throw backendError("ECHILD", "not a child of this plugin");
    const stat = base.read(`/proc/${pid}/stat`);
    return !"ZX".includes(stat[stat.lastIndexOf(")") + 2]);
  }

  /** @type {(done: () => boolean) => boolean} */
  function waitFor(done) {
    const limit = base.now() + STARTUP_MS;
    while (!done() && base.now() < limit) base.sleep(1);
    return done();
  }

  /** @type {(pid: number) => void} */
  function stop(pid) {
    const entry = children.get(pid);
    if (!entry?.stoppable) throw backendError("ECHILD", "not a child of os.spawn");
    entry.child.kill("SIGKILL");
    waitFor(() => !alive(pid));
  }

  return {
    alive,
    stop,
    spawn(order) {
      const end = base.now() + order.lifeMs;
      const pid = start(backendScript(backendLive, { ...order, end }), order.detach === true, true);
      const named = () => order.tag.startsWith(base.read(`/proc/${pid}/comm`).slice(0, -1));
      waitFor(() => named() || !alive(pid));
      // The last field is the wait status. A child killed for want of memory was not refused.
      if (named() || base.read(`/proc/${pid}/stat`).endsWith(" 9\n")) return pid;
      // Node hangs or aborts at start-up when it is refused its threads.
      stop(pid);
      throw backendError("EAGAIN", "the child could not start");
    },
    task() {
      // `--version` exits before Node starts a thread, and the zombie keeps its one task.
      const pid = start(["--version"], false, false);
      waitFor(() => !alive(pid));
      return pid;
    },
    thread() {
      throw backendError("UNAVAILABLE", "each of Node's threads holds megabytes, so memory would run out first");
    },
  };
}

/**
 * Sends from a child, as Node's sockets need an event loop. Prints `OK` or the errno's name.
 * @param {NodeProcess} node
 */
function backendDeliver(node) {
  const fs = node.getBuiltinModule("fs");
  /** @type {OsMessage} */
  const { kind, address, port, text, timeoutMs } = JSON.parse(fs.readFileSync(0, "utf8"));
  const finish = (/** @type {{code: string} | null | undefined} */ error) => {
    fs.writeFileSync(1, error ? error.code : "OK");
    node.reallyExit(0);
  };
  const net = node.getBuiltinModule("net");
  if (kind === "udp") {
    const socket = node.getBuiltinModule("dgram").createSocket(net.isIP(address) === 6 ? "udp6" : "udp4");
    socket.on("error", finish);
    socket.send(text, port, address, finish);
  } else {
    const socket = net.connect(kind === "tcp" ? { host: address, port } : { path: `\0${address}` });
    socket.on("error", finish);
    socket.on("connect", () => socket.write(text, finish));
  }
  node.getBuiltinModule("timers").setTimeout(() => finish({ code: "ETIMEDOUT" }), timeoutMs);
}

/**
 * @param {NodeProcess} node
 * @param {OsFiles} base
 * @returns {OsNetwork}
 */
function backendNetwork(node, base) {
  const [IFF_UP, IFF_LOOPBACK, STARTUP_MS] = [1, 8, 10000];
  return {
    interfaces() {
      const names = [...base.read("/proc/net/dev").matchAll(/^\s*([^\s:]+):/gm)].map((match) => match[1]);
      return names.map((name) => {
        try {
          const flags = Number(base.read(`/sys/class/net/${name}/flags`));
          return { name, up: (flags & IFF_UP) !== 0, loopback: (flags & IFF_LOOPBACK) !== 0 };
        } catch {
          // Without /sys, Node knows only the interfaces that are up and have an address.
          const addresses = node.getBuiltinModule("os").networkInterfaces()[name];
          return { name, up: addresses !== undefined, loopback: addresses?.[0].internal ?? name === "lo" };
        }
      });
    },
    send(message) {
      const literal = ["tcp", "udp"].includes(message.kind) && node.getBuiltinModule("net").isIP(message.address) !== 0;
      if (!literal && message.kind !== "abstract") throw backendError("EINVAL", "not an IP address");
      const run = node.getBuiltinModule("child_process").spawnSync(node.execPath, backendScript(backendDeliver, null), {
        input: JSON.stringify(message),
        encoding: "utf8",
        timeout: message.timeoutMs + STARTUP_MS,
        killSignal: "SIGKILL",
      });
      // A sender that never ran must not look like a network that refused.
      if (run.status !== 0) throw backendError("UNAVAILABLE", "the sending child did not run");
      if (run.stdout !== "OK") throw backendError(run.stdout, `cannot send to ${message.address}`);
    },
  };
}
