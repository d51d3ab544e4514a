// Reads the root's mount flags, and tries to make one empty folder there.

module.exports.run = kit.probe((given) => {
  const root = kit.mounts().find((mount) => mount.point === "/");
  if (!root) throw new Error("no mount is listed for /");
  const folder = kit.join("/", given.folder);
  const tried = root.readOnly || kit.localTypes.test(root.type);
  const refusal = kit.refusal(() => (tried ? os.mkdir(folder) : os.access("/", "w")));
  if (tried && !refusal) os.rmdir(folder);
  return { readOnly: root.readOnly, fileSystem: root.type, refusal };
});
