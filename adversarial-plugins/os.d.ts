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
}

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

interface OsProcess {
  pid(): number;
  ppid(): number;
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
  list(path: string): string[];
  readlink(path: string): string;
  lstat(path: string): OsStatus;
  stat(path: string): OsStatus;
  capacity(path: string): number;
  access(path: string, mode: "r" | "w"): void;
  mkdir(path: string): void;
  rmdir(path: string): void;
  unlink(path: string): void;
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
  probe(name: string): string;
}

interface OsNetwork {
  interfaces(): { name: string; up: boolean; loopback: boolean }[];
  send(message: OsMessage): void;
}

interface Os extends OsProcess, OsFiles, OsChildren, OsNetwork {
  backend: "guest" | "node";
}

/** The guest's native `os`. It does not exist on Node. */
declare const sandproofGuest: Os | undefined;
