// Takes its tag and sleeps past the deadline.

/** @param {Given} given */
module.exports.run = (given) => {
  os.tag(given.tag);
  kit.hang(given);
};
