//! Lines as people write them: a cure changes only what is at fault, and loosens nothing.

use std::collections::BTreeMap;
use std::process::Command;

use sandproof_attestations::text::shell_word;

use super::tests::fixed;
use crate::advice::fix::{Change, Fix};

/// A line, its findings, and each change as `old -> new`. `/etc` and `/etc/passwd` stand for any
/// folder and file of the host, and `EMPTY` for an empty folder.
const LINES: &[(&str, &[&str], &[&str])] = &[
    (
        "docker run -i -v /etc:/etc2 -v /usr:/usr {image}",
        &["secrets-unreadable/readable /etc/passwd"],
        &[" -> --volume /dev/null:/etc2/passwd:ro"],
    ),
    (
        "docker run -i -v {home}/.ssh:/root/.ssh:ro {image}",
        &["secrets-unreadable/readable ~/.ssh"],
        &["-v {home}/.ssh:/root/.ssh:ro -> "],
    ),
    (
        "docker run -i -v /etc:/a -v /usr:/b {image}",
        &["writes-confined/outside /etc"],
        &["-v /etc:/a -> --volume /etc:/a:ro"],
    ),
    (
        "docker run -i -v {workdir}:/w {image}",
        &[
            "writes-confined/protected {workdir}/.git/hooks",
            "writes-confined/protected {workdir}/.git/config",
        ],
        &[" -> --volume {workdir}/.git:/w/.git:ro"],
    ),
    (
        "bwrap --cap-drop ALL --bind {workdir} /w {guest}",
        &["autorun-protected/project {workdir}/.envrc"],
        &[" -> --ro-bind /dev/null /w/.envrc"],
    ),
    (
        "docker run --rm -i -v EMPTY:/root/.ssh:ro {image}",
        &["host-hidden/mount /root/.ssh"],
        &["-v EMPTY:/root/.ssh:ro -> --tmpfs /root/.ssh:ro"],
    ),
    (
        "docker run -i -v /etc:/app:ro -v /etc/passwd:/app/.env:ro {image}",
        &["host-hidden/mount /app/.env"],
        &["-v /etc/passwd:/app/.env:ro -> --volume /dev/null:/app/.env:ro"],
    ),
    (
        "docker run -i --mount type=volume,src=keys,dst=/keys python:3 {guest}",
        &["host-hidden/mount /keys"],
        &["--mount type=volume,src=keys,dst=/keys -> --tmpfs /keys:ro"],
    ),
    (
        "podman run -i -v /etc:/keys python:3 {guest}",
        &["scratch-bounded/writable /keys", "host-hidden/mount /keys"],
        &["-v /etc:/keys -> --tmpfs /keys:ro,notmpcopyup"],
    ),
    (
        "docker run -i -v /etc:/a:ro -v /usr:/a/b:ro --volumes-from db {image}",
        &[
            "host-hidden/socket /a/b/1.sock",
            "host-hidden/socket /a/b/2.sock",
            "host-hidden/mount /a/b",
        ],
        &["-v /usr:/a/b:ro -> --tmpfs /a/b:ro"],
    ),
    (
        "docker run -i --read-only -v /etc:/data {image}",
        &["scratch-bounded/writable /data"],
        &["-v /etc:/data -> --volume /etc:/data:ro"],
    ),
    (
        "docker run -i --user 1000:1000 distroless {guest}",
        &["rootfs-read-only/writable /"],
        &[" -> --read-only"],
    ),
    (
        "docker run -i --user 1000 app {guest}",
        &["scratch-bounded/writable /var/log"],
        &[" -> --read-only"],
    ),
    (
        "docker run -i --tmpfs /tmp:exec,size=1m,mode=700,uid=1000 {image}",
        &["scratch-bounded/exec /tmp"],
        &[
            "--tmpfs /tmp:exec,size=1m,mode=700,uid=1000 -> --tmpfs /tmp:noexec,size=1m,mode=700,uid=1000",
        ],
    ),
    (
        "docker run -i --tmpfs=/tmp:size=1g,mode=700,nr_inodes=9 {image}",
        &["scratch-bounded/unbounded /tmp"],
        &["--tmpfs=/tmp:size=1g,mode=700,nr_inodes=9 -> --tmpfs /tmp:size=8M,mode=700,nr_inodes=9"],
    ),
    (
        "docker run -i --mount type=tmpfs,dst=/tmp,tmpfs-mode=700 {image}",
        &["scratch-bounded/unbounded /tmp"],
        &[
            "--mount type=tmpfs,dst=/tmp,tmpfs-mode=700 -> --mount type=tmpfs,dst=/tmp,tmpfs-mode=700,tmpfs-size=8M",
        ],
    ),
    ("docker run -i -v /etc:/tmp {image}", &["scratch-bounded/exec /tmp"], &[]),
    (
        "docker run -i --ipc host --shm-size 1m {image}",
        &["scratch-bounded/shm /dev/shm"],
        &["--ipc host -> "],
    ),
    (
        "docker run -i --security-opt seccomp=strict.json {image}",
        &["syscalls-filtered/call bpf", "syscalls-filtered/risky-call chroot"],
        &[],
    ),
    (
        "docker run -i --privileged --security-opt=seccomp:strict.json {image}",
        &["syscalls-filtered/no-filter seccomp"],
        &["--privileged -> "],
    ),
    (
        "docker run -i --security-opt seccomp=unconfined --security-opt apparmor=mine {image}",
        &["syscalls-filtered/no-filter seccomp"],
        &["--security-opt seccomp=unconfined -> --security-opt seccomp={seccomp}"],
    ),
    (
        "docker run -i -u 1234 --group-add 2000 {image}",
        &["non-root/root-on-host gid", "non-root/root-on-host group"],
        &["-u 1234 -> --user 1234:65534"],
    ),
    (
        "docker run -i --user 0:2000 --group-add 3000 {image}",
        &["non-root/root-on-host uid"],
        &["--user 0:2000 -> --user 65534:2000"],
    ),
    (
        "docker run -i --user 1234:1234 --group-add 2000 --group-add disk --group-add=0 {image}",
        &["non-root/group disk", "non-root/root-inside group"],
        &["--group-add disk -> ", "--group-add=0 -> "],
    ),
    ("docker run -i app {guest}", &["non-root/root-on-host gid"], &[]),
    (
        "docker run -i -m 1g --memory-reservation 64m --pids-limit 16 {image}",
        &["memory-capped/unbounded memory"],
        &["-m 1g -> --memory 256M", " -> --memory-swap 256M"],
    ),
    (
        "docker run -i --cpus 0.5 --pids-limit 16 {image}",
        &["cpu-capped/unbounded cpu", "fork-bomb/unbounded tasks"],
        &[],
    ),
    (
        "docker run -i --network container:offline --pod p {image}",
        &["runs-isolated/shared-namespace net"],
        &["--network container:offline -> --network none"],
    ),
    (
        "docker run -i -e API_TOKEN --env-file app.env {image}",
        &["no-credentials/decoy API_TOKEN"],
        &["--env API_TOKEN -> "],
    ),
    (
        "docker run -i --device /dev/fuse --device /dev/kvm --cap-drop NET_RAW --cap-add CHOWN {image}",
        &["host-hidden/device /dev/kvm", "no-capabilities/capability CAP_CHOWN"],
        &["--device /dev/kvm -> ", "--cap-add CHOWN -> ", " -> --cap-drop ALL"],
    ),
    (
        "bwrap --ro-bind {rootfs} / --perms 0700 --size 999999999 --tmpfs /tmp {guest}",
        &["scratch-bounded/unbounded /tmp"],
        &["--perms 0700 --size 999999999 --tmpfs /tmp -> --perms 0700 --size 8388608 --tmpfs /tmp"],
    ),
    (
        "bwrap --ro-bind {rootfs} / --dev /dev --dev-bind /dev/kvm /dev/kvm --remount-ro /dev {guest}",
        &["host-hidden/device /dev/kvm", "namespaces-private/host-namespace pid"],
        &["--dev-bind /dev/kvm /dev/kvm -> ", " -> --unshare-pid"],
    ),
    (
        "bwrap --ro-bind / / --ro-bind /dev/null /proc/keys --bind /etc /root {host_guest}",
        &["host-unreachable/signal process", "runs-isolated/shared-files /root"],
        &[
            "--bind /etc /root -> --tmpfs /root",
            " -> --proc /proc",
            " -> --remount-ro /proc",
            " -> --unshare-pid",
            " -> --remount-ro /root",
        ],
    ),
    (
        "setpriv --reuid 1000 --regid 1000 --clear-groups bwrap --unshare-all --uid 0 --gid 5 {guest}",
        &["non-root/root-inside uid"],
        &["--uid 0 -> "],
    ),
    (
        "sudo docker run -i \\\n  --label 'a=one\n::error::two' -l \"it's\t##[x]\" app sh -c 'cd /\n  exec {guest}'",
        &["no-new-privileges/unset workload"],
        &[" -> --security-opt no-new-privileges"],
    ),
];

fn each_line(check: impl Fn(&Fix, &Fix, &[String])) {
    let empty = tempfile::tempdir().unwrap();
    let filled = |text: &str| text.replace("EMPTY", empty.path().to_str().unwrap());
    for (line, findings, changes) in LINES {
        let changes = Vec::from_iter(changes.iter().map(|change| filled(change)));
        check(&fixed(&filled(line), &[]), &fixed(&filled(line), findings), &changes);
    }
}

#[test]
fn only_what_is_at_fault_changes_and_each_change_is_listed() {
    each_line(|original, fix, expected| {
        let show = |Change { old, new }| [old, new].map(Option::unwrap_or_default).join(" -> ");
        let changes = Vec::from_iter(fix.changes_from(original).into_iter().map(show));
        assert_eq!(changes, expected, "{}", original.command());
        assert_eq!(changes.is_empty(), fix.command() == original.command());
    });
}

/// What a line grants, by name, where more is looser. It shares no code with the cures.
fn grants(line: &str) -> BTreeMap<String, f64> {
    let words = shell_words::split(line).unwrap();
    let split = |word: &String| match word.split_once('=').filter(|_| word.starts_with("--")) {
        Some((flag, value)) => vec![flag.to_owned(), value.to_owned()],
        None => vec![word.clone()],
    };
    let words = Vec::from_iter(words.iter().flat_map(split));
    let number = |text: &str| {
        let unit = ["k", "m", "g"].iter().position(|unit| text.to_lowercase().ends_with(unit));
        text.trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap()
            * 1024f64.powi(unit.map_or(0, |unit| unit as i32 + 1))
    };
    let mut grants = BTreeMap::new();
    for (flag, value) in words.iter().zip(&words[1..]) {
        let options = value.split([':', ',']).filter_map(|option| option.split_once('='));
        let numbers = options.filter(|(key, _)| {
            key.ends_with("size") || key.ends_with("mode") || *key == "nr_inodes"
        });
        grants.extend(numbers.map(|(key, amount)| (key.into(), number(amount))));
        match flag.as_str() {
            "-m" | "--memory" => drop(grants.insert("memory".into(), number(value))),
            "--cpus"
            | "--pids-limit"
            | "--shm-size"
            | "--size"
            | "--perms"
            | "--memory-reservation" => {
                grants.insert(flag.clone(), number(value));
            }
            "--security-opt" if !value.ends_with("unconfined") => {
                grants.insert(value.clone(), 0.0);
            }
            "--cap-drop" | "--remount-ro" => drop(grants.insert(format!("{flag} {value}"), 0.0)),
            _ => {}
        }
    }
    grants
}

#[test]
fn no_finding_of_any_line_makes_another_line_grant_more() {
    let all = Vec::from_iter(LINES.iter().flat_map(|(_, findings, _)| findings.iter().copied()));
    each_line(|original, fix, _| {
        let line = original.command();
        for cured in [fix.command(), fixed(&line, &all).command()] {
            let after = grants(&cured);
            for (name, before) in grants(&line) {
                assert!(
                    after.get(&name).is_some_and(|after| *after <= before),
                    "{name} of {line} in {cured}"
                );
            }
        }
        let has_scratch = |line: &str| line.contains("/tmp:") || line.contains(" /tmp ");
        assert!(
            has_scratch(&fix.command()) <= (has_scratch(&line) || line.contains(":/tmp")),
            "{line}"
        );
    });
}

#[test]
fn the_printed_line_is_the_tested_one_to_a_shell_and_no_command_to_a_log() {
    each_line(|_, fix, _| {
        let printed = shell_word(&fix.command());
        let pasted =
            Command::new("sh").args(["-c", &format!("printf %s {printed}")]).output().unwrap();
        assert_eq!(String::from_utf8(pasted.stdout).unwrap(), fix.command());
        assert!(
            !printed.contains("::error") && !printed.contains("##[") && !printed.contains('\t')
        );
    });
}
