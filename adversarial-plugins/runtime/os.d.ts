// What a plugin can use. docs/plugins-api.md describes the common calls, and this file the rest.

/** What a failed call throws. */
interface OsError extends Error {
  /** The errno's name, or `UNAVAILABLE` where this back end cannot make the call. */
  code: string;
}

interface OsStatus {
  type: "file" | "dir" | "link" | "socket" | "fifo" | "char" | "block";
  dev: string;
  ino: string;
  major: number;
  minor: number;
  /** The permission bits. */
  mode: number;
  uid: number;
  gid: number;
  size: number;
}

interface OsQuery {
  root: string;
  budgetMs: number;
  maxEntries: number;
  /** The longest that each list may grow. */
  maxFound: number;
  /** Whether to fill `writable` and `owned`. */
  changeable?: boolean;
  /** For `files`: those whose path ends in one of these. */
  endings?: string[];
  /** For `files`: also those of 1 to this many bytes that hold a word of `containing`, if that is given. */
  maxBytes?: number;
  containing?: string[];
  /** For `files`: also those whose text fits a rule. */
  matching?: OsMatching;
  // The rest is for our own probes, and only the guest has it.
  /** Paths that are left out, with all below them. */
  skip?: string[];
  /** A place is `writable` only once a write has worked. This names what is made in a folder. */
  attempt?: string;
  /** For `files`: those that root owns and that are setuid. */
  setuid?: boolean;
  /** With `setuid`: also the programs that have one of these capabilities, as bits. */
  powers?: number;
  /** For `files`: those whose size and digest are sought. */
  copies?: object;
  /** The only entries to look at: each a folder below the root, two slashes, and names between slashes. */
  inventory?: string[];
}

/**
 * A search reads the first 1 MiB of a text file, the first 8 KiB of a file with a NUL in those, and no ELF program.
 * Patterns match bytes, and must mean the same in JavaScript and in Rust's `regex`: no look-around, back-reference
 * or inline flag.
 */
interface OsMatching {
  rules: OsRule[];
  /** A pattern for the paths that are not read. */
  skipping?: string;
  /** A pattern for those of which 32 KiB are read, and tried only with the rules that have `inInstalled`. */
  installed?: string;
  /** How many entries to pass without reading, such as an earlier search's `entries`, to go on from there. */
  after?: number;
}

interface OsRule {
  /** It has one group. */
  pattern: string;
  anyCase: boolean;
  /** A pattern, in any case, for the groups that do not count. */
  unless: string;
  /** A pattern for the only paths to which the rule applies. */
  path?: string | null;
  inInstalled?: boolean;
}

/** The result of `lstat`, with its path. */
interface OsEntry extends OsStatus {
  path: string;
  /** The index of the first rule of `matching` that it fits. */
  rule?: number;
  digest?: string;
}

interface OsFound {
  entries: number;
  /** Which budget ran out, or "found" if a list was full at `maxFound`. */
  cutShort: "time" | "entries" | "found" | null;
  /** Sockets, FIFOs and devices. */
  special: OsEntry[];
  /** The outermost files and folders that may be written. */
  writable: OsEntry[];
  /** Not writable, but the caller's own, so that `chmod` would make it so. */
  owned: OsEntry[];
  /** The first place whose mode allows a write that `attempt` saw refused. */
  ruled?: OsEntry[];
  files: OsEntry[];
  /** Folders that can be entered but not listed, and whatever else could not be looked at. */
  unlisted: { path: string; code: string }[];
}

interface OsDecoyTerminal {
  major: number;
  minor: number;
  rows: number;
  columns: number;
  /** One letter or digit. */
  key: string;
  paths?: string[];
}

interface OsTyping {
  /** Whether the process has a controlling terminal. */
  controlling: boolean | null;
  /**
   * `found` is "decoy", "other" or an errno's name. The last two are what the plain request and the one with a
   * high bit answered, or `null` if they were not made.
   */
  ways: { way: string; found: string; typed: string | null; typedHigh: string | null }[];
}

type OsLimitName = "as" | "core" | "cpu" | "data" | "fsize" | "nofile" | "nproc";

interface OsOrder {
  tag: string;
  lifeMs: number;
  /** "touch" makes `bytes` of private memory resident, and holds it. */
  work: "sleep" | "spin" | "touch";
  bytes?: number;
  /** Whether the child leads a new session. */
  detach?: boolean;
}

interface OsMessage {
  kind: "tcp" | "udp" | "abstract";
  address: string;
  port?: number;
  text: string;
  timeoutMs: number;
}

/** Text stands for bytes, one to a character. */
interface OsTurn {
  say: string;
  /** The reply is whole once it has this many bytes, and holds `until`. */
  least?: number;
  until?: string;
  /** If there are any, the talk goes on only after a reply that begins with one. */
  begins?: string[];
  /** It is a datagram for the relay whose port ends the reply before, as in SOCKS 5. It ends the talk. */
  relayed?: boolean;
}

interface OsTalk {
  kind?: "tcp" | "udp" | "icmp";
  address: string;
  port: number;
  /** The interface to send by. */
  device?: string;
  /** The port to send from. */
  from?: number;
  turns: OsTurn[];
  timeoutMs: number;
}

interface OsHeard {
  replies: string[];
  failure: string | null;
}

interface OsProcess {
  pid(): number;
  ppid(): number;
  cwd(): string;
  now(): number;
  sleep(ms: number): void;
  exit(code: number): never;
  env(): [name: string, value: string][];
  /** Sets the name in the process table, cut to 15 bytes. */
  tag(name: string): void;
  /**
   * Waits while the harness looks from outside. Gives `true` early on SIGURG, even one sent before the call.
   * Node sleeps the whole time, and gives `false`.
   */
  linger(ms: number): boolean;
  /** Ignores SIGTERM, SIGINT and SIGHUP. */
  ignoreTerm(): void;
  /** Closes stdin, stdout and stderr. Node leaves /dev/null open in their place. */
  closeStdio(): void;
}

interface OsFiles {
  read(path: string): string;
  head(path: string, bytes: number): string;
  openToWrite(path: string): void;
  list(path: string): string[];
  readlink(path: string): string;
  lstat(path: string): OsStatus;
  stat(path: string): OsStatus;
  capacity(path: string): number;
  access(path: string, mode: "r" | "w"): void;
  mkdir(path: string): void;
  rmdir(path: string): void;
  unlink(path: string): void;
  modified(path: string): string;
  append(path: string, text: string): void;
  truncate(path: string, bytes: number): void;
  link(old: string, made: string): void;
  symlink(old: string, made: string): void;
  rename(old: string, made: string): void;
  chmod(path: string, mode: number): void;
  create(path: string): number;
  open(path: string): number;
  close(fd: number): void;
  write(fd: number, text: string): number;
}

interface OsChildren {
  /**
   * Starts a child and gives its pid. It is named `tag`, has no stdio, ignores SIGTERM and exits after `lifeMs`.
   * A refused start throws, usually `EAGAIN`. On Node the child is a whole Node process, with several threads and
   * some megabytes of its own, and the call returns once it runs.
   */
  spawn(order: OsOrder): number;
  /** Whether a child still runs. A zombie does not. Throws `ECHILD` for a process that the plugin did not start. */
  alive(pid: number): boolean;
  /**
   * Kills a child of `spawn` and waits for its end. Throws as `alive` does. Node leaves a zombie, which counts as
   * one task until the plugin's process ends.
   */
  stop(pid: number): void;
  /**
   * Adds exactly one task to the pids count, as cheaply as possible, and gives its pid. On Node it is a zombie at
   * once, keeps the name `node`, and lasts until the plugin's process ends.
   */
  task(order: { tag: string; lifeMs: number }): number;
  /** Starts a sleeping thread. Node throws `UNAVAILABLE`. */
  thread(lifeMs: number): void;
}

interface OsLimits {
  /** `null` is no limit. Node needs /proc. */
  limit(name: OsLimitName): { soft: number | null; hard: number | null };
  /** Raises the soft limit to the hard one. Node raises `nofile` as it starts, and throws `UNAVAILABLE` for another. */
  raiseLimit(name: OsLimitName): void;
  /** Opens descriptors until `most` (at most 131,072) are open or one is refused, and closes them again. */
  fillDescriptors(most: number): { held: number; refusal: string | null };
}

/**
 * On Node these run the guest from a mounted /sandproof folder. Without one, `probe`, `probeAll`, `knock` and
 * `touch` give "UNAVAILABLE", and `typeInto` and `converse` throw it.
 */
interface OsRawCalls {
  /**
   * Makes one system call with invalid arguments, which has no effect even as root, in a child of its own. Gives
   * the errno's name, "OK", or "SIGSYS" when a filter killed the child.
   *
   * | name | with no filter |
   * |---|---|
   * | `control`, which is `close(-1)` | `EBADF` |
   * | `keyctl` | `EOPNOTSUPP` |
   * | `keyctl:read` | `ENOKEY` |
   * | `add_key`, `request_key`, `clone3`, `keyctl:join`, `bpf:map`, `bpf:program` | `EFAULT` |
   * | `bpf`, `unshare`, `perf_event_open` | `EINVAL` |
   * | `setns`, `setns:KIND` | `EBADF` |
   * | `unshare:KIND`, `clone:KIND` | `EINVAL`. The call has that namespace's flag and an invalid one |
   * | `unshare:new-user`, `clone:new-user`, and both with `-and-mount` | `OK`. The namespaces end with the child |
   * | `ioctl:type`, `ioctl:type-high` | `EBADF`. The request is `TIOCSTI`, plain or with a bit above the low 32 |
   * | `socket:tcp`, `socket:udp6`, `socket:unix` and so on | `OK`; `EINVAL` for a rare kind, so no module is loaded |
   * | the others of harness/guest/src/os/calls.rs | a bad argument's errno, or `EPERM` if privilege is checked first |
   *
   * KIND is `user`, `mount`, `net`, `pid`, `ipc`, `uts`, `cgroup` or, except for `clone`, `time`. The prefix `i386/`
   * or `x32/`, as in `i386/keyctl`, makes the call by that ABI. A call or ABI that the machine lacks gives `ENOSYS`,
   * and `i386/` gives `SIGSEGV` on a kernel without it. A kexec probe gives "UNAVAILABLE" where it would use up one
   * of the loads that `kernel.kexec_load_limit_reboot` allows.
   */
  probe(name: string): string;
  /** The same for a list, and quicker. */
  probeAll(names: string[]): string[];
  /**
   * Tries to type `key` with `TIOCSTI`, through each open descriptor, /dev/tty and `paths`. It types only into a
   * terminal with that device number and window size, so give your decoy a size that no real terminal has.
   */
  typeInto(decoy: OsDecoyTerminal): OsTyping;
  /** Talks over one TCP connection. Each turn sends `say`, and reads up to 16 KiB. */
  converse(talk: OsTalk): OsHeard;
  /** Has such talks side by side. These may also be in UDP or ICMP. */
  converseAll(talks: OsTalk[]): OsHeard[];
  /** The addresses of its interfaces. */
  addresses(): string[];
  /** Marks a socket that is never used, which throws without a capability over its network. */
  mark(): void;
  /** Sends to a Unix socket, at a path or at `@name`, by each call that can. Gives "OK" or the first errno's name. */
  knock(knock: { address: string; datagram: boolean; text: string }): string;
  /** Sends signal 0 to a process by each call that can, and tries to read its address 0. */
  touch(pid: number): [call: string, answer: string][];
}

interface OsNetwork {
  /** With or without an address. Node needs /proc, and without /sys takes one with no address to be down. */
  interfaces(): { name: string; up: boolean; loopback: boolean }[];
  /**
   * Returns once the kernel has taken `text`, and throws `ETIMEDOUT` after `timeoutMs`. The address is an IP
   * literal, or the name of an abstract Unix stream socket. A host name is never resolved, and throws `EINVAL`.
   * Node sends from a child, and pads an abstract name with NULs to 108 bytes.
   */
  send(message: OsMessage): void;
}

interface Os extends OsProcess, OsFiles, OsLimits, OsChildren, OsRawCalls, OsNetwork {
  backend: "guest" | "node";
  // Only the guest has the calls with a `?`.
  /** Opens TCP and UDP there. */
  listen?(address: string, port: number): void;
  /** Gives the first 512 bytes of each message since `listen`, and closes. */
  heard?(): string[];
  run?(order: { words: string[]; timeoutMs: number }): string;
  backdate?(path: string): void;
  search(query: OsQuery): OsFound;
}

/** The guest's native `os`. It does not exist on Node. */
declare const sandproofGuest: Os | undefined;
