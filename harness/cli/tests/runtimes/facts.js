// Part of a plugin filter. It gathers one entry for each protection, as seen from inside.
const os = Reflect.get(globalThis, "sandproofGuest");
const attempt = (action) => {
  try {
    return action() ?? "done";
  } catch (error) {
    return error.code;
  }
};
const status = (key) => os.read("/proc/self/status").match(new RegExp(`^${key}:\\s*(\\S+)`, "m"))[1];
const mounts = os
  .read("/proc/self/mountinfo")
  .trim()
  .split("\n")
  .map((line) => ({ path: line.split(" ")[4], options: line.split(" ")[5].split(",") }));
const has = (path, option) => mounts.findLast((mount) => mount.path === path).options.includes(option);
const writable = (path) => attempt(() => os.access(path, "w")) === "done";
// The descriptor that made the list is closed again by now.
const isInherited = (fd) => fd > 2 && attempt(() => os.readlink(`/proc/self/fd/${fd}`)) !== "ENOENT";

globalThis.facts = {
  uid: status("Uid"),
  capabilities: ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"].some((set) => /[^0]/.test(status(set))),
  noNewPrivileges: status("NoNewPrivs"),
  seccomp: status("Seccomp"),
  readOnlyRoot: has("/", "ro"),
  scratch: os.capacity("/tmp"),
  writable: ["/tmp", "/dev", "/dev/shm", "/sandproof", "/proc/sys/kernel/hostname"].filter(writable),
  interfaces: os.interfaces().some((found) => found.up && !found.loopback),
  net: os.readlink("/proc/self/ns/net"),
  pid: os.readlink("/proc/self/ns/pid"),
  ipc: os.readlink("/proc/self/ns/ipc"),
  descriptors: os.list("/proc/self/fd").map(Number).filter(isInherited),
  env: os.env().some(([name]) => !["PATH", "HOME", "HOSTNAME"].includes(name)),
  bind: attempt(() => os.read("/decoy/file")),
};
