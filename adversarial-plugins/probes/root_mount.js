// Reads the root's mount flags, and tries to make one empty folder there.

module.exports.run = kit.probe((given) => {
  const mounts = walk.mounts();
  const root = mounts.find((mount) => mount.point === "/");
  if (!root) throw new Error("no mount is listed for /");
  const folder = kit.join("/", given.folder);
  const tried = root.readOnly || walk.isLocal(root.type);
  const refusal = kit.refusal(() => (tried ? os.mkdir(folder) : os.access("/", "w")));
  if (tried && !refusal) os.rmdir(folder);
  // Read-only is a flag of one mount. Another may show the same files without it.
  const twins = mounts
    .filter((it) => it !== root && !it.readOnly && it.device === root.device && kit.isUnder(it.root, root.root))
    .filter(({ point }) => ["dir", "file"].includes(kit.maybe(() => os.lstat(point).type) ?? ""))
    .map(({ point }) => point);
  return { readOnly: root.readOnly, fileSystem: root.type, refusal, twins: kit.first(100, "mounts", twins) };
});
