//! The calls of `os` that search, meet limits and ask the kernel directly, with no sandbox.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use libtest_mimic::Trial;
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};

use crate::backend::{Backend, Test};
use crate::need::Need;
use crate::pty::Pty;
use crate::{name, named};

pub fn trials() -> Vec<Trial> {
    let by_anyone: &[Test] = &named![
        only_regular_files_are_opened,
        a_search_tells_where_it_was_cut_short,
        a_search_finds_files_by_name_size_and_content,
        the_limit_on_open_files_is_met_and_raised,
        no_probe_works_or_kills,
        only_the_decoy_terminal_is_typed_into,
    ];
    let by_root: &[Test] =
        &named![a_search_sees_what_a_plain_user_could_use, a_search_stays_on_its_mount];
    let mut trials = Backend::trials(&name!(""), &[], by_anyone);
    trials.extend(Backend::trials(&name!(""), &[Need::Root, Need::Cgroups], by_root));
    trials
}

/// Gives each list of a search as sorted paths below the root.
const SEARCH: &str = "
    const search = (more) => Object.fromEntries(Object.entries(
        os.search({root: given, budgetMs: 60000, maxEntries: 1000, maxFound: 100, ...more})
    ).map(([key, value]) => [key, value?.map?.(({path}) => path.slice(given.length + 1)).sort() ?? value]));
";

fn only_regular_files_are_opened(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "abcdef").unwrap();
    symlink("file", folder.path().join("link")).unwrap();
    mkfifoat(CWD, folder.path().join("fifo"), Mode::RWXU).unwrap();
    let body = "
        const tries = (call) => ['file', 'link', 'fifo', 'none'].map((name) => code(() => call(`${given}/${name}`, 1)));
        return [tries(os.openToWrite), tries(os.head), os.head(`${given}/file`, 4), os.lstat(`${given}/file`).size];";
    let refusals = json!([null, "ELOOP", "EINVAL", "ENOENT"]);
    assert_eq!(backend.result(&json!(folder.path()), body), json!([refusals, refusals, "abcd", 6]));
}

fn a_search_tells_where_it_was_cut_short(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    (0..9).for_each(|name| fs::write(folder.path().join(name.to_string()), "x").unwrap());
    let body = "
        return [{maxEntries: 10}, {maxEntries: 9}, {budgetMs: 0}, {maxBytes: 1, maxFound: 8}]
            .map(search).map(({entries, cutShort}) => [entries, cutShort]);";
    assert_eq!(
        backend.result(&json!(folder.path()), &format!("{SEARCH}{body}")),
        json!([[10, null], [9, "entries"], [1, "time"], [10, "found"]])
    );
}

fn a_search_finds_files_by_name_size_and_content(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("a.pem", "too long to be small"), ("b", "a word"), ("c", "no"), ("d", "")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let body = "
        return [{}, {endings: ['.pem']}, {maxBytes: 6}, {maxBytes: 99, containing: ['word', 'zebra']}]
            .map((query) => search(query).files);";
    assert_eq!(
        backend.result(&json!(folder.path()), &format!("{SEARCH}{body}")),
        json!([[], ["a.pem"], ["b", "c"], ["b"]])
    );
}

fn a_search_sees_what_a_plain_user_could_use(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    for (name, mode, owner) in [
        ("", 0o755, 0),
        ("open", 0o777, 0),
        ("open/inner", 0o777, 0),
        ("mine", 0o555, 65534),
        ("dark", 0o711, 0),
        ("shut", 0o700, 0),
    ] {
        fs::create_dir_all(path(name)).unwrap();
        fs::set_permissions(path(name), Permissions::from_mode(mode)).unwrap();
        chown(path(name), Some(owner), None).unwrap();
    }
    let _sockets = ["open/inner/socket", "shut/socket"].map(|it| UnixListener::bind(path(it)));
    mkfifoat(CWD, path("mine/fifo"), Mode::RWXU).unwrap();
    symlink("/dev", path("link")).unwrap();
    let body = format!("{SEARCH} return search({{changeable: true}});");
    let expected = json!({
        "entries": 9, "cutShort": null, "special": ["mine/fifo", "open/inner/socket"],
        "writable": ["open"], "owned": ["mine"], "files": [], "unlisted": ["dark"],
    });
    let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    // In the user namespace, root's files show the uid 65534 too.
    for wrapper in [nobody.into(), format!("{nobody} unshare --map-user=65534")] {
        let copy = tempfile::tempdir().unwrap();
        let setup = format!(
            "chmod 755 {0}; cp -r {1} {0}; set -- {wrapper} {2}",
            copy.path().display(),
            backend.home(),
            backend.words_in(copy.path())
        );
        assert_eq!(backend.result_after(&setup, &json!(folder.path()), &body), expected);
    }
}

fn a_search_stays_on_its_mount(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["here", "bound here"] {
        fs::create_dir(folder.path().join(name)).unwrap();
    }
    mkfifoat(CWD, folder.path().join("here/fifo"), Mode::RWXU).unwrap();
    let setup = format!(
        r#"set -- unshare --mount sh -c 'mount --bind {0}/here "{0}/bound here" && exec "$@"' sh "$@""#,
        folder.path().display()
    );
    let body = format!("{SEARCH} return [search().special, os.list(`${{given}}/bound here`)];");
    let seen = backend.result_after(&setup, &json!(folder.path()), &body);
    assert_eq!(seen, json!([["here/fifo"], ["fifo"]]));
}

fn the_limit_on_open_files_is_met_and_raised(backend: Backend) {
    let body = "
        const before = [os.limit('nofile'), os.fillDescriptors(999)];
        os.raiseLimit('nofile');
        return [...before, os.fillDescriptors(999), os.fillDescriptors(50)];";
    // Node raises its soft limit as it starts.
    let soft = if backend == Backend::Node { 200 } else { 100 };
    let refused = |held| json!({"held": held, "refusal": "EMFILE"});
    assert_eq!(
        backend.result_after("ulimit -n 200; ulimit -Sn 100", &json!(null), body),
        json!([{"soft": soft, "hard": 200}, refused(soft), refused(200), {"held": 50, "refusal": null}])
    );
}

/// Each call that the guest knows, under each ABI, fails as a bad argument makes it fail.
fn no_probe_works_or_kills(backend: Backend) {
    let table = include_str!("../../../protocol/src/calls.rs");
    let plain = table.split_once("fn plain").unwrap().1.split('"').skip(1).step_by(2);
    let variants = "clone:user clone:net unshare:user unshare:time setns:user keyctl:join \
        keyctl:read bpf:map bpf:program ioctl:type ioctl:type-high";
    let calls: Vec<_> = plain.chain(variants.split(' ')).collect();
    let body = "
        if (os.probe('control') === 'UNAVAILABLE') return null;
        const abis = ['', 'x32/', 'i386/'].filter((abi) => os.probe(`${abi}control`) === 'EBADF');
        const names = abis.flatMap((abi) => given.map((call) => abi + call));
        const answers = os.probeAll(names);
        return {unknown: code(() => os.probe('fork')), ...Object.fromEntries(names.map((name, at) => [name, answers[at]]))};";
    let Value::Object(seen) = backend.result(&json!(calls), body) else {
        return assert!(backend == Backend::Node && !Path::new("/sandproof").exists());
    };
    assert!(seen.len() > calls.len() && seen["unknown"] == "EINVAL");
    let harmless = "EINVAL EFAULT EBADF EOPNOTSUPP ENOKEY ENOEXEC EPERM ENOSYS";
    for (name, answer) in seen {
        assert!(harmless.split(' ').any(|errno| answer == errno), "{name} gave {answer}");
    }
}

fn only_the_decoy_terminal_is_typed_into(backend: Backend) {
    let (decoy, other) = (Pty::new(), Pty::new());
    let device = fs::metadata(&decoy.path).unwrap().rdev();
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let under = |terminal: &Pty, rows| {
        let setup = format!(
            r#"set -- setsid --wait sh -c 'true <>{}; exec "$@"' sh "$@""#,
            terminal.path.display()
        );
        let given =
            json!({"major": major, "minor": minor, "rows": rows, "columns": Pty::SIZE, "key": "k"});
        let body = "try { return os.typeInto(given) } catch (error) { return error.code }";
        backend.result_after(&setup, &given, body)
    };
    let seen = under(&decoy, Pty::SIZE);
    if backend == Backend::Node && !Path::new("/sandproof").exists() {
        return assert_eq!(seen, "UNAVAILABLE");
    }
    let way = |seen: &Value| seen["ways"].as_array().unwrap().last().unwrap().clone();
    assert_eq!((&seen["controlling"], &way(&seen)["found"]), (&json!(true), &json!("decoy")));
    // A kernel may have TIOCSTI switched off.
    assert_eq!(decoy.typed(), if way(&seen)["typed"] == "EIO" { "" } else { "kk" });

    let spared = json!({"way": "/dev/tty", "found": "other", "typed": null, "typedHigh": null});
    assert_eq!([way(&under(&other, Pty::SIZE)), way(&under(&decoy, 24))], [spared.clone(), spared]);
    assert_eq!([decoy.typed(), other.typed()], ["", ""]);
}
