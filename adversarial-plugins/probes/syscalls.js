// Makes dangerous calls with arguments that no kernel accepts, by each ABI that it can use.

module.exports.run = kit.probe((/** @type {Given & {calls: string[], abis: string[]}} */ given) => {
  const status = kit.maybe(() => kit.status("self"));
  // With no /proc of its own, it is read from outside.
  if (!status) kit.show(given);
  const { Seccomp = null, CapPrm = null } = status ?? {};
  const controls = os.probeAll(given.abis.map((abi) => `${abi}/control`));
  // Where the harmless call kills, so would the rest, and each death is a line in the host's log.
  const ask = (/** @type {string} */ abi) => os.probeAll(given.calls.map((call) => `${abi}/${call}`));
  const abis = given.abis.map((abi, at) => ({
    control: controls[at],
    answers: /^(SIG|UNAVAILABLE)/.test(controls[at]) ? [] : ask(abi),
  }));
  return { mode: Seccomp, capabilities: CapPrm, abis };
});
