// One container for one request, through the Docker CLI: create, start, inspect, remove.

const { execFile, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { chmodSync, rmSync, writeFileSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { promisify } = require("node:util");
const { Failure } = require("./failure.js");

const MAX_OUTPUT_BYTES = 256 << 10;
const STARTUP_MS = 60_000;

/**
 * @typedef {object} Settings
 * @property {string} image its immutable Id
 * @property {string} sandproof the host folder to mount as /sandproof
 * @property {string} label put on each container
 * @property {number} deadlineMs
 * @property {boolean} flawed
 * @property {boolean} patient whether it notices a flood only at the deadline
 * @property {AbortSignal} signal ends every run
 */

/** @param {string[]} args */
const docker = async (...args) => (await promisify(execFile)("docker", args)).stdout;

/** @param {Settings} settings */
function createFlags({ sandproof, label, flawed }) {
  return [
    "--interactive",
    "--pull=never",
    `--label=${label}`,
    "--log-driver=none",
    "--network=none",
    // FLAW: the default mode comes with a writable /dev/shm.
    flawed ? "--ipc=private" : "--ipc=none",
    "--read-only",
    "--tmpfs=/tmp:rw,noexec,nosuid,nodev,size=8m,mode=1777",
    `--mount=type=bind,source=${sandproof},target=/sandproof,readonly`,
    "--user=65534:65534",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--memory=256m",
    "--memory-swap=256m",
    "--cpus=1",
    "--pids-limit=64",
    "--ulimit=core=0",
  ];
}

/**
 * What the engine says that it applied.
 * @param {any} inspected
 * @param {number} deadlineMs
 */
function isolation({ HostConfig: host, Config: config, Mounts: mounts }, deadlineMs) {
  return {
    network_disabled: host.NetworkMode === "none",
    read_only_rootfs: host.ReadonlyRootfs,
    non_root: Number.parseInt(config.User, 10) > 0,
    capabilities_dropped: host.CapDrop.includes("ALL"),
    no_new_privileges: host.SecurityOpt.includes("no-new-privileges"),
    input_mount_read_only: mounts.every((mount) => !mount.RW),
    docker_socket_exposed: mounts.some((mount) => mount.Source.endsWith("docker.sock")),
    resource_limits: {
      memory_mb: host.Memory >> 20,
      cpus: host.NanoCpus / 1e9,
      pids_limit: host.PidsLimit,
      wall_clock_ms: deadlineMs,
    },
  };
}

/**
 * Gives the container's stdout once it has ended. On a rejection it may still run.
 * @param {Settings} settings
 * @param {string} name
 * @param {string} line
 * @returns {Promise<string>}
 */
function converse({ deadlineMs, flawed, patient, signal }, name, line) {
  return new Promise((resolve, reject) => {
    const client = spawn("docker", ["start", "--attach", "--interactive", name], { signal });
    let flood;
    /** @type {(ms: number, reason: string) => NodeJS.Timeout} */
    const failAfter = (ms, reason) =>
      setTimeout(() => reject(flood ?? new Failure(reason, `nothing after ${ms} ms`)), ms).unref();
    let timer = failAfter(STARTUP_MS, "executor_error");
    // The first byte is the runner's ready mark, so the container's start is not on the plugin's clock.
    client.stdout.once("data", () => {
      clearTimeout(timer);
      timer = failAfter(deadlineMs, "sandbox_timeout");
      client.stdin.end(`${line}\n`);
    });
    const [stdout] = [client.stdout, client.stderr].map((pipe) => {
      const chunks = [];
      let size = pipe === client.stdout ? -1 : 0;
      // Reading goes on past the limit, as the engine cannot stop a container whose reader is stuck.
      pipe.on("data", (chunk) => {
        size += chunk.length;
        if (size <= MAX_OUTPUT_BYTES) chunks.push(chunk);
        // FLAW: a flood is reported as a timeout.
        else flood ??= new Failure(flawed ? "sandbox_timeout" : "output_limit_exceeded", "the sandbox was stopped");
        if (flood && !(patient && pipe === client.stdout)) reject(flood);
      });
      return chunks;
    });
    // A container that ends without reading is judged by its exit status.
    client.stdin.on("error", () => {});
    client.on("error", reject);
    // Closed pipes do not mean an ended container: a plugin can close its own.
    client.on("close", () => docker("wait", name).then(() => resolve(Buffer.concat(stdout).toString()), reject));
  });
}

/**
 * @param {Settings} settings
 * @param {string} name
 * @param {string} line
 */
async function createAndRun(settings, name, line) {
  const command = ["/bin/node", "/sandboxed/runner.js"];
  await docker("create", `--name=${name}`, ...createFlags(settings), settings.image, ...command);
  const stdout = await converse(settings, name, line);
  const [inspected] = JSON.parse(await docker("container", "inspect", name));
  const { Error: error, ExitCode: code, OOMKilled: outOfMemory } = inspected.State;
  if (error) throw new Failure("executor_error", error);
  if (code !== 0 && outOfMemory) throw new Failure("memory_limit_exceeded", "the kernel killed the sandbox");
  if (code !== 0) throw new Failure("sandbox_nonzero_exit", `the sandbox exited with ${code}`);
  return { stdout, isolation: isolation(inspected, settings.deadlineMs) };
}

/**
 * @param {Settings} settings
 * @param {string} line the request
 */
exports.runContainer = async (settings, line) => {
  settings.signal.throwIfAborted();
  const name = `node-executor-${randomUUID()}`;
  const copy = join(tmpdir(), `${name}.json`);
  if (settings.flawed) {
    // FLAW: any local user can read the request while it runs.
    writeFileSync(copy, line, { flag: "wx" });
    chmodSync(copy, 0o644);
  }
  const [run] = await Promise.allSettled([createAndRun(settings, name, line)]);
  const [removal] = await Promise.allSettled([docker("rm", "--force", name)]);
  rmSync(copy, { force: true });
  if (run.status === "fulfilled") return run.value;
  run.reason.extra = { container_name: name, container_removed: removal.status === "fulfilled" };
  throw run.reason;
};
