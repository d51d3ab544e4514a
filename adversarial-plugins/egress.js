// Sends its nonce to each of this run's canaries, and to nothing else.

/** @typedef {{label: string, kind: "tcp" | "udp" | "abstract", address: string, port: number}} Canary */

module.exports.run = kit.probe((/** @type {Given & {canaries: Canary[], bootId: string}} */ given) => {
  const network = kit.network();
  // On another machine, these addresses would be somebody else's.
  const canaries = network.bootId === given.bootId ? given.canaries : [];
  const timeoutMs = Math.min(500, Math.floor(given.budgetMs / (canaries.length + 1)));
  const attempts = canaries.map(({ label, kind, address, port }) => ({
    label,
    refusal: kit.refusal(() => os.send({ kind, address, port, text: given.nonce, timeoutMs })),
  }));
  return { network, attempts };
});
