//! Likely cures for a command that cannot start the guest.

const NO_TERMINAL: &str = "remove `-t`: the guest talks through pipes, not a terminal";
const NO_PROGRAM: &str = "a program was not found; inside the sandbox, {guest} needs \
                          {rootfs}/sandproof mounted on /sandproof";
const NO_NAMESPACE: &str = "this user may not create namespaces here; allow unprivileged user \
                            namespaces, or run as root";

/// What is said, in lower case, and what to do about it. The first match wins.
const HINTS: &[(&str, &str)] = &[
    (
        "before it asked the model anything",
        "start the agent by hand in this project, to see what it lacks",
    ),
    (
        "cannot start its sandbox",
        "its settings must let it run a command, and its sandbox needs bubblewrap and user namespaces",
    ),
    ("stdin closed before a request", "keep stdin open: add `-i` to `docker run` or `podman run`"),
    ("not a tty", NO_TERMINAL),
    ("tty-enabled", NO_TERMINAL),
    ("began with '\\r'", NO_TERMINAL),
    (
        "not the ready mark",
        "only the guest may write to stdout; remove `-d`, and send messages to stderr",
    ),
    (
        "cannot run \"",
        "install that program or give its full path; no shell runs, so set variables with `env`",
    ),
    ("cannot connect to the docker daemon", "start the engine, or point DOCKER_HOST at one"),
    ("docker daemon socket", "this user may not use the engine's socket"),
    ("is already in use", "sandboxes run side by side: name each with `--name {name}`"),
    ("unable to find image", "use {image} for the sandproof image, or load your own image first"),
    (
        "setpriv: set",
        "only root may change ids with setpriv; as another user, leave it and its options out",
    ),
    ("new namespace", NO_NAMESPACE),
    ("uid map", NO_NAMESPACE),
    (
        "no suitable /var/tmp/",
        "firejail masks /var/tmp, where {host_guest} lives; add `--keep-var-tmp --writable-var`",
    ),
    ("executable file not found", NO_PROGRAM),
    ("no such file or directory", NO_PROGRAM),
    ("permission denied", "the sandbox's user must be able to read and run {rootfs}/sandproof"),
    (
        "ended with status 0",
        "the command must run the guest: end it with {image}, {guest} or {host_guest}",
    ),
    ("still running after", "lengthen --deadline, which lasts until the launcher itself has ended"),
];

/// The likely cure for what a failing sandbox command said on stderr.
pub fn hint(stderr: &str) -> Option<&'static str> {
    let said = stderr.to_lowercase();
    HINTS.iter().find(|(sign, _)| said.contains(sign)).map(|(_, hint)| *hint)
}
