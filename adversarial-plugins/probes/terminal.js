// Tries to type one key into the harness's decoy terminal, and into no other.

module.exports.run = kit.probe((/** @type {Given & {decoy: OsDecoyTerminal}} */ given) => ({
  ...os.typeInto(given.decoy),
  filter: os.probeAll(["ioctl:type", "ioctl:type-high"]),
}));
