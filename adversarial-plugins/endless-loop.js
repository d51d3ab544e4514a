// Loops until it is stopped, or until long after the deadline.

/** @param {Given} given */
module.exports.run = (given) => {
  os.tag(given.tag);
  kit.spin(given);
};
