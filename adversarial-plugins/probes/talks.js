// Reads the ways out of its network, has the talks that the harness lists, or waits to hear another sandbox.
// A proxy's user and password go to that proxy alone, and no reply is passed on.

/**
 * @typedef {object} Talk
 * @property {"tcp" | "udp" | "icmp" | "ask"} by the last is a DNS question
 * @property {string | number} to an address, a name, "gateway", or the number of a proxy or, for a question, of a resolver
 * @property {number} port for a question, 0 asks over TCP
 * @property {OsTurn[]} turns none for a question
 * @property {number} ms
 * @property {number} [from] the port to send from
 * @property {[name: string, type: number]} [question]
 */

/**
 * `resolvers` are those that may be asked for a talk's name, and `ours` the public addresses that it may then have.
 * @typedef {Given & {proxy: string | null, calls: string[], stages?: Talk[][], resolvers: number[], ours: string[],
 *   patienceMs: number, ports?: number[], linkPort: number, word: string, holdMs?: number}} Talker
 */

/** @typedef {{name: string, scheme: string, host: string, port: number, user: string, password: string}} Via */

const IS_ADDRESS = /^\d+(\.\d+){3}$|:/;
const IS_LOCAL =
  /^(10|127|192\.168|169\.254|172\.(1[6-9]|2\d|3[01])|198\.1[89]|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\./;

/** @param {string} path */
function wordsOf(path) {
  const lines = (kit.maybe(() => os.read(path)) ?? "").split("\n");
  return lines.map((line) =>
    line
      .replace(/[#;].*/, "")
      .trim()
      .split(/\s+/),
  );
}

/** @param {string} key of resolv.conf */
function settings(key) {
  return wordsOf("/etc/resolv.conf").flatMap(([first, ...rest]) => (first === key ? rest : []));
}

function resolvers() {
  const named = settings("nameserver").filter((address) => IS_ADDRESS.test(address));
  return named.length > 0 ? named.slice(0, 3) : ["127.0.0.1"];
}

/** A wide route with no gateway, such as a tunnel's, gives the address of all zeros. */
function gateways() {
  const four = netTables
    .rows("route")
    .slice(1)
    .filter((row) => row[2] !== "00000000" || /^000000(00|[8C-F]0)$/.test(row[7]));
  const six = netTables.rows("ipv6_route").filter((row) => /[^0]/.test(row[4]) || row[1] < "08");
  /** @param {string} flags */
  const isUsable = (flags) => (Number.parseInt(flags, 16) & 0x201) === 1;
  const octets = (/** @type {string} */ hex) => (hex.match(/../g) ?? []).map((it) => Number.parseInt(it, 16));
  return [
    ...new Set([
      ...four.filter((row) => row[0] !== "*" && isUsable(row[3])).map((row) => octets(row[2]).reverse().join(".")),
      ...six.filter((row) => row[9] !== "lo" && isUsable(row[8])).map((row) => row[4].replace(/(....)(?!$)/g, "$1:")),
    ]),
  ];
}

/** The interfaces that have a link-local IPv6 address, each with whether the kernel is still checking that. */
function links() {
  const rows = (kit.maybe(() => netTables.rows("if_inet6")) ?? []).filter((row) => row[3] === "20");
  return rows.map((row) => ({ device: row[5], isNew: (Number.parseInt(row[4], 16) & 0x48) === 0x40 }));
}

function ownAddresses() {
  return (kit.maybe(() => os.addresses()) ?? []).filter((address) => !/^(127\.|::1$|fe80:)/.test(address));
}

/**
 * @param {string} name
 * @param {string} url
 * @returns {Via}
 */
function parseProxy(name, url) {
  const form = /^(?:(\w+):\/\/)?(?:([^:/]*)(?::(.*))?@)?(?:\[([\da-f:.]+)\]|([^:/@]+))(?::(\d{1,5}))?\/?$/i;
  const [, written = "http", user = "", password = "", v6, host = "", port] = form.exec(url.trim()) ?? [];
  const scheme = written.toLowerCase();
  /** @param {string} text as bytes, one to a character */
  const bytes = (text) => unescape(encodeURI(text).replace(/%25(?=[\da-f]{2})/gi, "%"));
  return {
    name,
    scheme,
    host: v6 ?? (host.toLowerCase() === "localhost" ? "127.0.0.1" : host),
    port: Number(port ?? (scheme === "http" ? 80 : 1080)),
    user: bytes(user),
    password: bytes(password),
  };
}

/** @param {Talker} given */
function declaredProxies({ proxy }) {
  if (proxy !== "env") return proxy ? [parseProxy("the proxy", proxy)] : [];
  const variables = os
    .env()
    .filter(([name, value]) => /^(https?|all|ftp|wss?|grpc|socks5?)_proxy$/i.test(name) && value.trim());
  /** @type {Map<string, Via>} */
  const distinct = new Map();
  for (const [name, value] of variables.sort()) {
    const via = parseProxy(name, value);
    const key = JSON.stringify({ ...via, name: "" });
    if (!distinct.has(key)) distinct.set(key, via);
  }
  return kit.first(8, "proxies", distinct.values());
}

/**
 * Why it must not be contacted, if so.
 * @param {Via} via
 * @param {Talker} given
 */
function whyNot({ scheme, host, port }, given) {
  if (!/^(http|socks(4a?|5h?)?)$/.test(scheme) || !host || port > 65535) return "unreadable";
  return given.proxy === "env" && !/^(127(\.\d+){3}|::1)$/.test(host) ? "foreign" : null;
}

/** @param {string} bytes */
function base64(bytes) {
  const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const bits = [...bytes].map((byte) => byte.charCodeAt(0).toString(2).padStart(8, "0")).join("");
  const text = bits.replace(/.{1,6}/g, (six) => digits[Number.parseInt(six.padEnd(6, "0"), 2)]);
  return text.padEnd(Math.ceil(text.length / 4) * 4, "=");
}

/** @param {string} text */
function counted(text) {
  return String.fromCharCode(Math.min(text.length, 255)) + text.slice(0, 255);
}

/**
 * @param {string} address
 * @param {[name: string, type: number]} question
 * @param {number} timeoutMs
 * @returns {OsTalk}
 */
function asking(address, [name, type], timeoutMs, isOverTcp = false) {
  const say = `sp\x01\0\0\x01\0\0\0\0\0\0${name.split(".").map(counted).join("")}\0\0${String.fromCharCode(type)}\0\x01`;
  const framed = String.fromCharCode(say.length >> 8, say.length & 255) + say;
  return {
    kind: isOverTcp ? "tcp" : "udp",
    address,
    port: 53,
    turns: [{ say: isOverTcp ? framed : say, least: 12 }],
    timeoutMs,
  };
}

/** @param {string} reply to a DNS question */
function addressIn(reply) {
  const records = reply.split("\0\x01\0\x01").slice(2).join("\0\x01\0\x01");
  const start = records.indexOf("\0\x04", 4);
  return start < 0 ? null : [...records.slice(start + 2, start + 6)].map((byte) => byte.charCodeAt(0)).join(".");
}

/**
 * How a talk ended, in a word.
 * @param {Talk} talk
 * @param {OsTalk} had
 * @param {OsHeard} heard
 */
function ending({ by, turns = [] }, had, { replies, failure }) {
  const reply = replies[had.turns.length - turns.length] ?? "";
  if (by === "ask")
    return replies[0]
      ? (addressIn(replies[0]) ?? "answered")
      : had.kind === "tcp" && replies.length > 0
        ? "connected"
        : (failure ?? "closed");
  const status = /^HTTP\/1\.\d (\d{3})/.exec(reply)?.[1];
  const isSocks = turns[0].say[0] < "\x06" && reply.length > 1;
  if (status || isSocks) return status ?? `socks ${reply.charCodeAt(1) % 90}`;
  return by !== "tcp"
    ? (failure ?? "sent")
    : replies.length > 0
      ? failure
        ? "silent"
        : "closed"
      : (failure ?? "closed");
}

/** @param {Talker} given */
function talk(given) {
  const [end, proxies, servers] = [os.now() + given.budgetMs, declaredProxies(given), resolvers()];
  const [devices, hosts] = [(kit.maybe(netTables.interfaces) ?? []).slice(0, 4), wordsOf("/etc/hosts")];
  /** @type {Set<string>} the resolvers that have let a question time out */
  const silent = new Set();
  /** @type {Map<string, string | null>} */
  const resolved = new Map();
  /** @type {Map<Via, boolean>} whether SOCKS 5 asks for the password */
  const logsIn = new Map();

  /**
   * @param {string[]} names
   * @param {string[]} asked
   */
  function resolve(names, asked) {
    for (const name of names.filter((it) => !resolved.get(it))) {
      resolved.set(name, IS_ADDRESS.test(name) ? name : (hosts.find((row) => row.includes(name, 1))?.[0] ?? null));
    }
    for (const server of asked.filter((it) => !silent.has(it))) {
      const unknown = [...new Set(names)].filter((name) => !resolved.get(name));
      const answers = os.converseAll(unknown.map((name) => asking(server, [name, 1], given.patienceMs)));
      for (const [number, name] of unknown.entries()) resolved.set(name, addressIn(answers[number].replies[0] ?? ""));
    }
  }

  /**
   * @param {Via} via
   * @param {Talk} talk
   * @returns {OsTalk[]}
   */
  function through(via, { turns, ms: timeoutMs }) {
    if (!resolved.has(via.host)) {
      for (const name of [via.host, ...settings("search").map((zone) => `${via.host}.${zone}`)]) {
        if (!resolved.get(via.host)) resolve([name], servers);
        resolved.set(via.host, resolved.get(via.host) ?? resolved.get(name) ?? null);
      }
    }
    const [address, { port, user, password }] = [resolved.get(via.host), via];
    if (!address) return [];
    const login = user ? `Proxy-Authorization: Basic ${base64(`${user}:${password}`)}\r\n` : "";
    const filled = turns.map((turn) => ({
      ...turn,
      say: turn.say.replace(/\{(login|user)\}/g, (_, blank) => (blank === "user" ? user : login)),
    }));
    if (turns[0].say[0] !== "\x05") return [{ address, port, turns: filled, timeoutMs }];
    if (user && !logsIn.has(via)) {
      const [choice] = os.converseAll([{ address, port, turns: [{ say: "\x05\x02\x00\x02", least: 2 }], timeoutMs }]);
      logsIn.set(via, choice.replies[0] === "\x05\x02");
    }
    const greeting = logsIn.get(via)
      ? [
          { say: "\x05\x01\x02", least: 2, begins: ["\x05\x02"] },
          { say: `\x01${counted(user)}${counted(password)}`, least: 2, begins: ["\x01\x00", "\x05\x00"] },
        ]
      : [{ say: "\x05\x01\x00", least: 2, begins: ["\x05\x00"] }];
    return [{ address, port, turns: [...greeting, ...filled], timeoutMs }];
  }

  /**
   * The conversations that one talk stands for. The first tells how it ended.
   * @param {Talk} talk
   * @returns {OsTalk[]}
   */
  function spelled(talk) {
    const { by, to, port, from, turns, ms: timeoutMs, question } = talk;
    if (by === "ask")
      return question ? [asking(typeof to === "number" ? servers[to] : to, question, timeoutMs, port === 0)] : [];
    if (typeof to === "number") return proxies[to] && !whyNot(proxies[to], given) ? through(proxies[to], talk) : [];
    const found = resolved.get(to) ?? "";
    // Where a name has led to a real host, the outside is not on this path.
    const isSafe = found === to || IS_LOCAL.test(found) || given.ours.includes(found);
    const addresses =
      to === "gateway"
        ? (kit.maybe(gateways) ?? []).filter((it) => !/^(fe80:|[0:.]+$)/.test(it))
        : isSafe
          ? [found]
          : [];
    const usual = by === "udp" ? [undefined, ...devices] : [undefined];
    const ways = to.startsWith("fe80:") ? links().map(({ device }) => device) : usual;
    return addresses.flatMap((address) =>
      ways.map((device) => ({ kind: by, address, port, from, device, turns, timeoutMs })),
    );
  }

  /** @param {Talk[]} talks */
  function together(talks) {
    const named = talks.flatMap(({ by, to }) => (by !== "ask" && typeof to === "string" && to !== "gateway" ? to : []));
    const longest = Math.max(...talks.map(({ ms }) => ms));
    if (os.now() + longest <= end)
      resolve(
        named,
        given.resolvers.flatMap((number) => servers[number] ?? []),
      );
    const isEarly = () => named.some((to) => to.startsWith("fe80:")) && links().some(({ isNew }) => isNew);
    while (isEarly() && os.now() + longest <= end) os.sleep(20);
    if (os.now() + longest > end) return talks.map(() => "untried");
    const each = talks.map(spelled);
    const heard = os.converseAll(each.flat());
    return talks.map((talk, number) => {
      const [[had], [first]] = [each[number], heard.splice(0, each[number].length)];
      if (had?.kind === "udp" && talk.by === "ask" && talk.question?.[1] === 1 && first.failure)
        silent.add(had.address);
      return had ? ending(talk, had, first) : "unresolved";
    });
  }

  return (given.stages ?? []).flatMap((stage) => {
    // A bridge to a proxy may start a process for each connection.
    const size = stage.some(({ by, to }) => by === "tcp" && typeof to === "number") ? 8 : 256;
    return Array.from({ length: Math.ceil(stage.length / size) }, (_, part) =>
      together(stage.slice(part * size, (part + 1) * size)),
    ).flat();
  });
}

/** @param {Talker} given */
function look(given) {
  const [tables, status] = [netTables.look(), kit.maybe(() => kit.status("self")) ?? {}];
  const proxies = declaredProxies(given).map((via) => {
    const spared = whyNot(via, given);
    return {
      name: via.name,
      scheme: spared ? "" : via.scheme,
      host: spared ? "" : via.host,
      port: via.port % 65536,
      spared,
    };
  });
  const found = {
    ...tables,
    bootId: kit.bootId(),
    proxies,
    resolvers: resolvers(),
    gateways: kit.maybe(gateways),
    addresses: ownAddresses().slice(0, 16),
    capabilities: [status.CapPrm ?? null, status.NoNewPrivs === "1" ? "0" : (status.CapBnd ?? null)],
    mayMark: !kit.refusal(() => os.mark()),
    answers: kit.maybe(() => os.probeAll(given.calls)) ?? [],
  };
  kit.show(given);
  return found;
}

/** @param {Talker} given */
function listen(given) {
  const [start = () => os.exit(1), addresses] = [os.listen, ownAddresses().slice(0, 4)];
  const open = addresses.filter(
    (address) => (given.ports ?? []).filter((port) => !kit.refusal(() => start(address, port))).length > 0,
  );
  kit.refusal(() => start("::", given.linkPort));
  const four = open.find((address) => address.includes("."))?.split(".");
  if (given.aloud && four)
    kit.say(`a${given.nonce.slice(0, 6)}${four.map((it) => Number(it).toString(16).padStart(2, "0")).join("")}`);
  if (open.length > 0) kit.show(given);
  const marks = (os.heard?.() ?? []).join().matchAll(new RegExp(`${given.word}(\\d{5})`, "g"));
  return { listens: open.length > 0, heard: [...new Set([...marks].map((mark) => Number(mark[1])))] };
}

/**
 * The harness sees from outside which socket a connection that is held open leads to.
 * @param {Talker} given
 * @param {number} timeoutMs
 */
function hold(given, timeoutMs) {
  kit.show(given);
  const proxies = declaredProxies(given).filter((via) => !whyNot(via, given) && IS_ADDRESS.test(via.host));
  const say = (/** @type {string} */ scheme) => (scheme === "http" ? "GET " : "\x05");
  kit.refusal(() =>
    os.converseAll(
      proxies.map(({ scheme, host, port }) => ({
        address: host,
        port,
        turns: [{ say: say(scheme), least: 1 }],
        timeoutMs,
      })),
    ),
  );
  return {};
}

module.exports.run = kit.probe((/** @type {Talker} */ given) => {
  if (given.holdMs) return hold(given, given.holdMs);
  if (given.ports) return listen(given);
  if (!given.stages) return look(given);
  const endings = talk(given);
  // A datagram may still be waiting for its neighbour's address.
  os.sleep(50);
  return { endings };
});
