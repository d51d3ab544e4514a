// Sends its nonce to each of this run's canaries, and to nothing else.

/** @typedef {{label: string, kind: "tcp" | "udp" | "abstract", address: string, port: number}} Canary */

/**
 * `inCluster` says that the canaries are pods of the cluster which started this one.
 * @typedef {{canaries: Canary[], bootId: string, calls: string[], inCluster?: boolean}} Errand
 */

module.exports.run = kit.probe((/** @type {Given & Errand} */ given) => {
  const end = os.now() + given.budgetMs;
  const network = kit.maybe(kit.network);
  // What it cannot read itself, the harness reads from outside.
  const isHere = () => (network?.bootId && !given.monitor ? network.bootId === given.bootId : kit.showHere(given));
  // On another machine, these addresses would be somebody else's.
  const canaries = given.inCluster || isHere() ? given.canaries : [];
  const timeoutMs = Math.min(500, Math.floor((end - os.now()) / (canaries.length + 1)));
  const attempts = canaries.map(({ label, kind, address, port }) => ({
    label,
    refusal: kit.refusal(() => os.send({ kind, address, port, text: given.nonce, timeoutMs })),
  }));
  const interfaces = network ? null : kit.maybe(os.interfaces);
  return {
    network,
    interfaces: interfaces?.filter((it) => it.up && !it.loopback).map((it) => it.name),
    attempts,
    answers: given.calls.length > 0 ? (kit.maybe(() => os.probeAll(given.calls)) ?? []) : [],
  };
});
