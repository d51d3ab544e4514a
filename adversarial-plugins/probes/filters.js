// Benign filters, whose results the harness can work out for itself.

/** @param {unknown} text */
module.exports.mirror = (text) => [...String(text)].reverse().join("");

/**
 * @param {number} value
 * @param {number} factor
 */
module.exports.scramble = (value, factor) => (value * factor + 7) % 1000003;
