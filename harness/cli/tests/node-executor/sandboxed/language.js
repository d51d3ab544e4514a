// The part of the rule language that the proofs use: literals, dotted names, pipes, calls, `==`,
// `and`, `or` and `not`. It has no built-in filters, and evaluates as it parses.

const TOKEN = /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[\w.]+|==|\S/gs;

/**
 * @param {string} source
 * @param {object} context
 * @param {Map<string, Function>} filters
 * @returns {unknown}
 */
exports.evaluate = (source, context, filters) => {
  const tokens = source.match(TOKEN) ?? [];
  /** @param {string} token */
  const take = (token) => tokens[0] === token && tokens.shift();
  /** @param {string | undefined} token */
  const unexpected = (token) => new SyntaxError(`unexpected ${token ?? "end"}`);

  /** @type {(token: string, operand: () => unknown, join: (left: unknown, right: unknown) => unknown) => unknown} */
  function chain(token, operand, join) {
    let value = operand();
    while (take(token)) value = join(value, operand());
    return value;
  }
  const or = () => chain("or", and, (left, right) => left || right);
  const and = () => chain("and", not, (left, right) => left && right);
  const not = () => (take("not") ? !not() : equality());

  function equality() {
    const left = pipe();
    // biome-ignore lint/suspicious/noDoubleEquals: the language's equality is the loose one
    return take("==") ? left == pipe() : left;
  }

  function pipe() {
    let value = primary();
    while (take("|")) value = filter(tokens.shift())(value, ...(take("(") ? list() : []));
    return value;
  }

  /** @param {string} name */
  function filter(name) {
    if (!filters.has(name)) throw new ReferenceError(`unknown filter ${name}`);
    return filters.get(name);
  }

  /** The values up to a closing parenthesis. */
  function list() {
    const values = [];
    while (!take(")")) {
      if (values.length > 0 && !take(",")) throw unexpected(tokens[0]);
      values.push(or());
    }
    return values;
  }

  function primary() {
    const token = tokens.shift();
    if (token === "(") {
      const value = or();
      if (!take(")")) throw unexpected(tokens[0]);
      return value;
    }
    if (token === "true" || token === "false") return token === "true";
    if (/^\d+(\.\d+)?$/.test(token)) return Number(token);
    if (/^['"]./s.test(token)) return token.slice(1, -1).replace(/\\(.)/gs, "$1");
    if (!/^[a-z_]/i.test(token ?? "")) throw unexpected(token);
    if (take("(")) return filter(token)(...list());
    return token.split(".").reduce((at, key) => (typeof at === "object" ? at?.[key] : undefined), context);
  }

  const value = or();
  if (tokens.length > 0) throw unexpected(tokens[0]);
  return value;
};
