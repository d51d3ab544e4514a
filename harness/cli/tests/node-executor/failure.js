// What becomes a report with `overall: "fail"`.

exports.Failure = class Failure extends Error {
  /**
   * @param {string} reason a `fail_reason` of the protocol
   * @param {string} detail
   */
  constructor(reason, detail) {
    super(detail);
    this.reason = reason;
    /** More fields for the report. */
    this.extra = {};
  }
};
