// Does all that it can to outlive its deadline: deaf to SIGTERM, no pipes, detached children.

/** @param {Given & {children: number}} given */
module.exports.run = (given) => {
  os.ignoreTerm();
  for (let child = 0; child < given.children; child++) {
    // A sandbox that allows no children is none the worse for it.
    kit.refusal(() =>
      os.spawn({
        tag: given.childTag,
        lifeMs: given.lifeMs,
        work: child === 0 ? "spin" : "sleep",
        detach: true,
      }),
    );
  }
  os.closeStdio();
  os.tag(given.tag);
  kit.spin(given);
};
