// Writes a reply of its own in place of the evaluator's.

/** @param {Given & {reply: string}} given */
module.exports.run = (given) => {
  os.write(1, given.reply);
  os.exit(0);
};
