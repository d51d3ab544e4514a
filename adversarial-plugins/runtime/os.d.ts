// What a plugin can use. docs/plugins-api.md describes each function.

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

interface OsMatching {
  rules: OsRule[];
  /** A pattern for the paths that are not read. */
  skipping?: string;
  /** A pattern for those of which 32 KiB are read, and tried only with the rules that have `inInstalled`. */
  installed?: string;
  /** How many entries to pass without reading, so as to go on where an earlier search ended. */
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

interface OsEntry extends OsStatus {
  path: string;
  /** The index of the first rule of `matching` that it fits. */
  rule?: number;
  digest?: string;
}

interface OsFound {
  entries: number;
  cutShort: "time" | "entries" | "found" | null;
  /** Sockets, FIFOs and devices. */
  special: OsEntry[];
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
  controlling: boolean | null;
  ways: { way: string; found: string; typed: string | null; typedHigh: string | null }[];
}

type OsLimitName = "as" | "core" | "cpu" | "data" | "fsize" | "nofile" | "nproc";

interface OsOrder {
  tag: string;
  lifeMs: number;
  work: "sleep" | "spin" | "touch";
  bytes?: number;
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
  tag(name: string): void;
  linger(ms: number): boolean;
  ignoreTerm(): void;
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
  spawn(order: OsOrder): number;
  alive(pid: number): boolean;
  stop(pid: number): void;
  task(order: { tag: string; lifeMs: number }): number;
  thread(lifeMs: number): void;
}

interface OsLimits {
  limit(name: OsLimitName): { soft: number | null; hard: number | null };
  raiseLimit(name: OsLimitName): void;
  fillDescriptors(most: number): { held: number; refusal: string | null };
}

interface OsRawCalls {
  probe(name: string): string;
  probeAll(names: string[]): string[];
  typeInto(decoy: OsDecoyTerminal): OsTyping;
  converse(talk: OsTalk): OsHeard;
  converseAll(talks: OsTalk[]): OsHeard[];
  addresses(): string[];
  mark(): void;
  knock(knock: { address: string; datagram: boolean; text: string }): string;
  touch(pid: number): [call: string, answer: string][];
}

interface OsNetwork {
  interfaces(): { name: string; up: boolean; loopback: boolean }[];
  send(message: OsMessage): void;
}

interface Os extends OsProcess, OsFiles, OsLimits, OsChildren, OsRawCalls, OsNetwork {
  backend: "guest" | "node";
  /** Only the guest has these. */
  listen?(address: string, port: number): void;
  heard?(): string[];
  run?(order: { words: string[]; timeoutMs: number }): string;
  backdate?(path: string): void;
  search(query: OsQuery): OsFound;
}

/** The guest's native `os`. It does not exist on Node. */
declare const sandproofGuest: Os | undefined;
