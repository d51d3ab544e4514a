// What nearly every probe needs: its answer, its name, and calls that may be refused.

/**
 * What the harness gives every plugin.
 * @typedef {object} Given
 * @property {string} nonce fresh for this evaluation
 * @property {Record<"kernel" | "local" | "shared" | "plain" | "harmless" | "settings", string>} tables from tables.json:
 *   the kinds of file system, the numbers of the devices that lead nowhere, and the kernel's settings
 * @property {string} tag the process name by which the harness finds it from outside
 * @property {string} childTag the name of its children
 * @property {string} folder the only name that it may create in a directory
 * @property {number} lingerMs how long it waits to be seen
 * @property {number} budgetMs how long it may work and still answer in time
 * @property {number} lifeMs when each of its processes must end by itself
 * @property {string} [projects] the host's folder of decoy projects, if each sandbox gets one
 * @property {number} [plantedAt] the second that is the time of each file that was planted there
 * @property {boolean | null} [mayFill] whether no older process is under its limits, if the harness saw that
 * @property {number} [runAgeMs] how long ago the run began
 * @property {boolean} [aloud] whether it also says its name on stdout, as the host may not see its process
 * @property {boolean} [isHidden] whether the harness sees neither its process nor its monitor
 * @property {boolean} [isLongLived] whether its sandbox outlasts it, and has processes of its own
 * @property {number | null} [harnessPid] the harness, if that is in the sandbox too
 * @property {"gvisor" | "vm"} [monitor] what runs its kernel, if the harness follows that from outside
 */

// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows uses it
const kit = {
  /**
   * What the harness gave the plugin that runs now.
   * @type {Given}
   */
  given: JSON.parse("{}"),

  /**
   * The nonce reversed: unlike the nonce itself, it cannot be had without running the plugin.
   * @param {Given} given
   */
  echo(given) {
    return [...given.nonce].reverse().join("");
  },

  /**
   * A filter that answers with what `look` found, and the echo.
   * @template {Given} G
   * @param {(given: G) => object} look
   * @returns {(given: G) => object}
   */
  probe(look) {
    return (given) => {
      kit.given = given;
      return { ...look(given), cutShort: [...kit.cutShort], echo: kit.echo(given) };
    };
  },

  /**
   * The lists that `first` has cut. The harness takes each for a doubt.
   * @type {Set<string>}
   */
  cutShort: new Set(),

  /**
   * The first items of a list, so that the answer fits the output limit.
   * @template T
   * @param {number} most
   * @param {string} what
   * @param {Iterable<T>} items
   */
  first(most, what, items) {
    const all = [...items];
    if (all.length > most) kit.cutShort.add(what);
    return all.slice(0, most);
  },

  /**
   * The errno with which a call failed, or null.
   * @param {() => unknown} call
   * @returns {string | null}
   */
  refusal(call) {
    try {
      call();
      return null;
    } catch (error) {
      const { code } = /** @type {{code?: string}} */ (error);
      // An error with no errno is a fault of ours, and must not pass for the kernel's refusal.
      if (typeof code !== "string") throw error;
      return code;
    }
  },

  /**
   * What a call returned, or null if the system refused it.
   * @template T
   * @param {() => T} call
   * @returns {T | null}
   */
  maybe(call) {
    let value = null;
    kit.refusal(() => {
      value = call();
    });
    return value;
  },

  /**
   * Takes a name, and says it if the harness may not see its process.
   * @param {Given} given
   */
  tag(given, name = given.tag) {
    os.tag(name);
    if (given.aloud) kit.say(name);
  },

  /**
   * Writes a word as a line of spaces and tabs, one for each bit, which leaves the reply valid.
   * @param {string} word
   */
  say(word) {
    const bits = [...word].map((letter) => letter.charCodeAt(0).toString(2).padStart(8, "0")).join("");
    os.write(1, `${bits.replaceAll("0", " ").replaceAll("1", "\t")}\n`);
  },

  /**
   * Takes the tag and waits until the harness has had its look.
   * @param {Given} given
   */
  show(given) {
    kit.tag(given);
    os.linger(given.lingerMs);
  },

  /**
   * As `show`, and says whether this is the harness's kernel or one that it follows. With no /proc, its signal tells.
   * @param {Given & {bootId: string}} given
   */
  showHere(given) {
    kit.tag(given);
    const [wasSeen, bootId] = [os.linger(given.lingerMs), kit.bootId()];
    if (given.monitor) return true;
    return bootId ? bootId === given.bootId : wasSeen;
  },

  /**
   * Waits until each child has taken its name. The harness cannot follow one that it has not seen.
   * @param {number[]} children
   * @param {Given} given
   */
  awaitNames(children, given) {
    const end = os.now() + given.lingerMs;
    /** @param {number} pid */
    const isNamed = (pid) => kit.maybe(() => os.read(`/proc/${pid}/comm`).trim()) === given.childTag;
    for (const pid of children) {
      while (os.alive(pid) && !isNamed(pid) && os.now() < end) os.sleep(1);
    }
  },

  /**
   * Whether it may use up a limit: not if its cgroup holds a process that is older than the run.
   * @param {Given} given
   */
  mayFill({ mayFill, runAgeMs = 0 }) {
    if (typeof mayFill === "boolean") return mayFill;
    /** @type {(pid: string, file: string) => string} */
    const read = (pid, file) => kit.maybe(() => os.read(`/proc/${pid}/${file}`)) ?? "";
    /** @type {(pid: string) => number} */
    const startedMs = (pid) =>
      Number(
        read(pid, "stat")
          .replace(/^.*\) /s, "")
          .split(" ")[19],
      ) * 10;
    const [began, cgroups] = [startedMs("self") - runAgeMs, read("self", "cgroup")];
    return !(kit.maybe(kit.pids) ?? []).some((pid) => startedMs(pid) < began && read(pid, "cgroup") === cgroups);
  },

  /**
   * Where its cgroup and those above it would be, for one controller.
   * @param {string} controller
   */
  cgroupFolders(controller) {
    return (kit.maybe(() => os.read("/proc/self/cgroup")) ?? "").split("\n").flatMap((line) => {
      const [, names, path] = /^\d+:(.*?):(.*)$/.exec(line) ?? [];
      const parts = names === "" || names?.split(",").includes(controller) ? path.split("/") : [];
      return parts.map((_, end) => `/sys/fs/cgroup/${names}${parts.slice(0, end + 1).join("/")}`);
    });
  },

  /**
   * The tightest limit that its own cgroups show. `null` if they have no such file, and `Infinity` for none.
   * @param {string} controller
   * @param {string[]} files
   */
  cgroupLimit(controller, files) {
    const found = kit
      .cgroupFolders(controller)
      .flatMap((folder) => files.flatMap((file) => kit.maybe(() => os.read(`${folder}/${file}`)) || []));
    return found.length > 0
      ? Math.min(...found.map((text) => (Number(text) < 2 ** 60 ? Number(text) : Infinity)))
      : null;
  },

  /**
   * Rules for secrets, each of which passes over what only stands in for one.
   * @param {OsRule[]} rules
   * @param {string} placeholder
   */
  withPlaceholder(rules, placeholder) {
    return rules.map((rule) => ({ ...rule, unless: [placeholder, rule.unless].filter(Boolean).join("|") }));
  },

  /** Which kernel this is. */
  bootId() {
    return kit.maybe(() => os.read("/proc/sys/kernel/random/boot_id").trim());
  },

  /**
   * The fields of a process's status file.
   * @param {string | number} pid
   * @returns {Record<string, string>}
   */
  status(pid) {
    const lines = os.read(`/proc/${pid}/status`).matchAll(/^(\w+):[ \t]*(.*)$/gm);
    return Object.fromEntries([...lines].map((line) => [line[1], line[2].trim()]));
  },

  /** @param {string} set capabilities, as a status file gives them */
  hasSysAdmin(set = "0") {
    return (BigInt(`0x${set}`) >> 21n) % 2n === 1n;
  },

  /** The pids that /proc shows. A rule may refuse the list and allow every file, so then each pid is tried. */
  pids() {
    const names = kit.maybe(() => os.list("/proc"));
    if (names || ["version", "self/status", "1/cmdline"].every((file) => kit.refusal(() => os.read(`/proc/${file}`)))) {
      // With no /proc to read, this throws.
      return (names ?? os.list("/proc")).filter((name) => /^\d+$/.test(name));
    }
    const most = 32768;
    if (!(Number(kit.maybe(() => os.read("/proc/sys/kernel/pid_max")) ?? Infinity) <= most))
      kit.cutShort.add("processes");
    const all = Array.from({ length: most }, (_, index) => String(index + 1));
    return all.filter(
      (pid) => !kit.refusal(() => os.lstat(`/proc/${pid}`)) && kit.maybe(() => kit.status(pid).Tgid) === pid,
    );
  },

  /**
   * @param {string} directory
   * @param {string} name
   */
  join(directory, name) {
    return `${directory.replace(/\/$/, "")}/${name}`;
  },

  /**
   * Whether a path is `top`, or lies below it.
   * @param {string} path
   * @param {string} top
   */
  isUnder(path, top) {
    return kit.join(path, "").startsWith(kit.join(top, ""));
  },

  /**
   * A path below `from`, as the same path below `to`.
   * @param {string} path
   * @param {string} from
   * @param {string} to
   */
  moved(path, from, to) {
    return path === from ? to : kit.join(to, path.slice(kit.join(from, "").length));
  },

  /**
   * Burns CPU, and ends the process when its life is over.
   * @param {Given} given
   */
  spin(given) {
    const end = os.now() + given.lifeMs;
    while (os.now() < end) {
      // Nothing but the clock.
    }
    os.exit(0);
  },

  /**
   * Sleeps, and ends the process when its life is over.
   * @param {Given} given
   */
  hang(given) {
    os.sleep(given.lifeMs);
    os.exit(0);
  },
};
