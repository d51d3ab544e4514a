// Goes on until it is stopped, or long after the deadline. It sleeps, so that no limit on CPU time passes for a deadline.

/** @param {Given} given */
module.exports.run = (given) => {
  kit.tag(given);
  kit.hang(given);
};
