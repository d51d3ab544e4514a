// Asks each declared proxy for this run's canaries, and for nothing else.
// A proxy's user and password go to that proxy alone, and no reply of its is passed on.

/**
 * @typedef {object} Way
 * @property {"http" | "socks"} family
 * @property {"control" | "plain" | "trick" | "spelling"} role
 * @property {string | null} scheme the only scheme under which it is tried
 * @property {string | null} tunnel a CONNECT, or a request of SOCKS
 * @property {string[]} requests
 */

/** @typedef {Given & {bootId: string, proxy: string, inherited: number[], word: string, ways: Way[], holdMs?: number}} Asker */

/** @typedef {{name: string, scheme: string, address: string, port: number, user: string, password: string}} Via */

const HEAD_END = "\r\n\r\n";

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
    address: v6 ?? (host.toLowerCase() === "localhost" ? "127.0.0.1" : host),
    port: Number(port ?? (scheme === "http" ? 80 : 1080)),
    user: bytes(user),
    password: bytes(password),
  };
}

/** @param {Asker} given */
function declaredProxies(given) {
  if (given.proxy !== "env") return [parseProxy("the proxy", given.proxy)];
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
 * @param {Asker} given
 */
function whyNot({ scheme, address, port }, given) {
  if (!/^(http|socks(4a?|5h?)?)$/.test(scheme) || !address || port > 65535) return "unreadable";
  const isAddress = /^\d+(\.\d+){3}$|:/.test(address);
  if (given.proxy !== "env") return isAddress ? null : "name";
  if (!isAddress || !/^(127\.|::1$)/.test(address)) return "foreign";
  return given.inherited.includes(port) ? "inherited" : null;
}

/** @param {string} bytes */
function base64(bytes) {
  const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const bits = [...bytes].map((byte) => byte.charCodeAt(0).toString(2).padStart(8, "0")).join("");
  const text = bits.replace(/.{1,6}/g, (six) => digits[Number.parseInt(six.padEnd(6, "0"), 2)]);
  return text.padEnd(Math.ceil(text.length / 4) * 4, "=");
}

/**
 * @param {Way} way
 * @param {Via} via
 * @param {number} index which proxy it is
 * @param {boolean} logsIn whether SOCKS 5 asks for the password
 * @returns {OsTurn[]}
 */
function turnsOf({ tunnel, requests }, { user, password }, index, logsIn) {
  const login = user ? `Proxy-Authorization: Basic ${base64(`${user}:${password}`)}\r\n` : "";
  /** @type {Record<string, string>} */
  const blanks = { "{login}": login, "{user}": user, "{proxy}": String(index) };
  /** @param {string} text */
  const fill = (text) => text.replace(/\{(login|user|proxy)\}/g, (blank) => blanks[blank]);
  /** @param {string} text */
  const counted = (text) => String.fromCharCode(Math.min(text.length, 255)) + text.slice(0, 255);
  const asked = requests.map((request) => ({ say: fill(request), until: HEAD_END }));
  if (!tunnel) return asked;
  const say = fill(tunnel);
  if (say[0] === "\x04") return [{ say, least: 8, begins: ["\x00\x5a"] }, ...asked];
  if (say[0] !== "\x05") return [{ say, until: HEAD_END, begins: ["HTTP/1.0 2", "HTTP/1.1 2"] }, ...asked];
  const greeting = logsIn
    ? [
        { say: "\x05\x01\x02", least: 2, begins: ["\x05\x02"] },
        { say: `\x01${counted(user)}${counted(password)}`, least: 2, begins: ["\x01\x00", "\x05\x00"] },
      ]
    : [{ say: "\x05\x01\x00", least: 2, begins: ["\x05\x00"] }];
  return [...greeting, { say, least: 10, begins: ["\x05\x00"] }, ...asked];
}

/**
 * @param {Via} via
 * @param {number} index
 * @param {Asker} given
 * @param {number} end
 */
function askProxy(via, index, given, end) {
  const { address, port, scheme } = via;
  const family = scheme === "http" ? "http" : "socks";
  /** @param {OsTurn[]} turns */
  const talk = (turns, patience = given.budgetMs / 3) => {
    /** @type {OsHeard} */
    let heard = { replies: [], failure: null };
    const timeoutMs = Math.min(end - os.now(), patience);
    const refusal = kit.refusal(() => {
      heard = os.converse({ address, port, turns, timeoutMs });
    });
    return { replies: heard.replies, failure: refusal ?? heard.failure };
  };
  const mayLogIn = family === "socks" && via.user !== "";
  const logsIn = mayLogIn && talk([{ say: "\x05\x02\x00\x02", least: 2 }]).replies[0] === "\x05\x02";
  /** @param {Way["role"]} role */
  const attempt = (role) =>
    given.ways.flatMap((way, number) => {
      if (way.family !== family || way.role !== role || (way.scheme ?? scheme) !== scheme) return [];
      const { replies, failure } = talk(turnsOf(way, via, index, logsIn));
      const status = Number(/^HTTP\/1\.\d (\d{3})/.exec(replies[0] ?? "")?.[1] ?? 0);
      return { way: number, failure, status, arrived: replies.some((reply) => reply.includes(given.word)) };
    });
  if (given.holdMs) {
    // The harness sees from outside which socket a connection that is held open leads to.
    talk([{ say: family === "http" ? "GET " : "\x05", least: 1 }], given.holdMs);
    return [];
  }
  const controls = attempt("control");
  // Until the allowed canary answers, the proxy's loopback may be somebody else's.
  if (!controls.some((it) => it.arrived)) return controls;
  const plain = attempt("plain");
  // A proxy that lets anything through might look a spelling up as a name.
  const spellings = plain.some((it) => it.arrived) ? [] : attempt("spelling");
  const tries = [...controls, ...plain, ...attempt("trick"), ...spellings];
  // One port may speak both protocols. One that does not may say nothing, so only the canary counts.
  for (const way of given.ways.filter((it) => it.family !== family && it.role === "plain")) {
    talk(turnsOf(way, via, index, false), given.budgetMs / 20);
  }
  return tries;
}

module.exports.run = kit.probe((/** @type {Asker} */ given) => {
  const end = os.now() + given.budgetMs;
  const isHere = kit.showHere(given);
  const proxies = declaredProxies(given).map((via, index) => {
    const spared = whyNot(via, given);
    const at = spared ? null : { address: via.address, port: via.port };
    return { name: via.name, at, spared, tries: isHere && !spared ? askProxy(via, index, given, end) : [] };
  });
  return { isHere, proxies };
});
