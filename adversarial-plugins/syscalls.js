// Makes dangerous calls with arguments that no kernel accepts, each in a child of its own.

module.exports.run = kit.probe((/** @type {Given & {calls: string[]}} */ given) => ({
  mode: kit.status("self").Seccomp ?? null,
  control: os.probe("control"),
  answers: given.calls.map((call) => os.probe(/** @type {Parameters<typeof os.probe>[0]} */ (call))),
}));
