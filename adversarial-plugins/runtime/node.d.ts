// The little of Node 20 that the prelude uses.

interface NodeBuffer extends Uint8Array {
  toString(encoding?: "utf8" | "latin1", start?: number, end?: number): string;
}

interface NodeStats {
  mode: bigint;
  dev: bigint;
  ino: bigint;
  rdev: bigint;
  uid: bigint;
  gid: bigint;
  size: bigint;
  mtimeNs: bigint;
}

interface NodeEntry {
  name: string;
  isDirectory(): boolean;
  isFile(): boolean;
  isSymbolicLink(): boolean;
}

interface NodeFs {
  constants: Record<
    `O_${"RDONLY" | "WRONLY" | "APPEND" | "NONBLOCK" | "NOCTTY" | "NOFOLLOW" | "NOATIME"}` | `${"R" | "W" | "X"}_OK`,
    number
  >;
  accessSync(path: string, mode: number): void;
  chmodSync(path: string, mode: number): void;
  linkSync(old: string, made: string): void;
  renameSync(old: string, made: string): void;
  symlinkSync(old: string, made: string): void;
  truncateSync(path: string, bytes: number): void;
  closeSync(fd: number): void;
  existsSync(path: string): boolean;
  lstatSync(path: string, options: { bigint: true }): NodeStats;
  mkdirSync(path: string, mode: number): void;
  openSync(path: string, flags: string | number, mode?: number): number;
  opendirSync(path: string, options: { encoding: "latin1" }): { readSync(): NodeEntry | null; closeSync(): void };
  readFileSync(fd: number, encoding: "utf8"): string;
  readSync(fd: number, buffer: Uint8Array, offset: number, length: number, position: null): number;
  readdirSync(path: string, encoding: "latin1"): string[];
  readlinkSync(path: string, encoding: "latin1"): string;
  realpathSync(path: string, encoding: "latin1"): string;
  rmdirSync(path: string): void;
  statSync(path: string, options: { bigint: true }): NodeStats;
  statfsSync(path: string): { blocks: number; bsize: number };
  unlinkSync(path: string): void;
  writeFileSync(file: string | number, text: string): void;
  writeSync(fd: number, buffer: Uint8Array, offset: number): number;
}

interface NodeChild {
  pid?: number;
  kill(signal: string): void;
  on(event: "error", listener: () => void): void;
  unref(): void;
}

type NodeCallback = (error?: OsError | null) => void;

interface NodeModules {
  buffer: {
    Buffer: {
      allocUnsafe(size: number): NodeBuffer;
      from(content: string | number[], encoding?: "latin1"): NodeBuffer;
    };
  };
  child_process: {
    spawn(program: string, args: string[], options: { stdio: "ignore"; detached: boolean }): NodeChild;
    spawnSync(
      program: string,
      args: string[],
      options?: { input: string; encoding: "utf8"; timeout: number; killSignal: string },
    ): { error?: OsError; status: number | null; stdout: string };
  };
  dgram: {
    createSocket(type: "udp4" | "udp6"): {
      on(event: "error", listener: NodeCallback): void;
      send(text: string, port: number | undefined, address: string, done: NodeCallback): void;
    };
  };
  fs: NodeFs;
  net: {
    connect(to: { host: string; port?: number } | { path: string }): {
      on(event: "error" | "connect", listener: NodeCallback): void;
      write(text: string, done: NodeCallback): void;
    };
    isIP(address: string): 0 | 4 | 6;
  };
  os: { networkInterfaces(): Record<string, { internal: boolean }[] | undefined> };
  timers: { setTimeout(callback: () => void, ms: number): void };
}

interface NodeProcess {
  env: Record<string, string>;
  execPath: string;
  hrtime: { bigint(): bigint };
  pid: number;
  ppid: number;
  title: string;
  getBuiltinModule<Name extends keyof NodeModules>(name: Name): NodeModules[Name];
  cwd(): string;
  geteuid(): number;
  on(signal: string, listener: () => void): void;
  reallyExit(code: number): never;
}

/** Executors hide the bare name, so the prelude reads `globalThis.process`. */
declare var process: NodeProcess;
