// Sends its nonce to each of this run's canaries, and to nothing else.

/** @typedef {{label: string, kind: "tcp" | "udp" | "abstract", address: string, port: number}} Canary */

/**
 * `areRemote` says that the canaries were opened in the network which the target gives this sandbox.
 * @typedef {Given & {canaries: Canary[], bootId: string, calls: string[], areRemote?: boolean}} Sender
 */

module.exports.run = kit.probe((/** @type {Sender} */ given) => {
  const end = os.now() + given.budgetMs;
  const { network, interfaces } = netTables.look();
  // What it cannot read itself, the harness reads from outside.
  const isHere = () => (network?.bootId && !given.monitor ? network.bootId === given.bootId : kit.showHere(given));
  // On another machine, these addresses would be somebody else's.
  const canaries = given.areRemote || isHere() ? given.canaries : [];
  const timeoutMs = Math.min(500, Math.floor((end - os.now()) / (canaries.length + 1)));
  const attempts = canaries.map(({ label, kind, address, port }) => ({
    label,
    refusal: kit.refusal(() => os.send({ kind, address, port, text: given.nonce, timeoutMs })),
  }));

  return {
    network,
    interfaces,
    attempts,
    answers: given.calls.length > 0 ? (kit.maybe(() => os.probeAll(given.calls)) ?? []) : [],
  };
});
