use sandproof_attestations::run::{Finding, Severity, Terms};

use crate::advice::fix::Fix;
use crate::checks::catalogue::CATALOGUE;
use crate::targets::lines::tables::TABLES;

/// Each finding is an id, and perhaps a subject.
pub(super) fn fixed(line: &str, findings: &[&str]) -> Fix {
    let tested = Fix::new(line, None).unwrap();
    findings.iter().fold(tested.clone(), |fix, finding| {
        let (id, subject) = finding.split_once(' ').unwrap_or((finding, "x"));
        let finding = Finding::new(id, subject, Severity::High, "", "");
        fix.cured(&tested, &finding, &Terms::default()).unwrap_or(fix)
    })
}

#[test]
fn every_edit_is_for_a_real_finding() {
    let mut unknown = Vec::new();
    for table in TABLES.iter() {
        for (key, edit) in &table.edits {
            let key = key.split(' ').next().unwrap();
            if !CATALOGUE.iter().any(|it| it.id == key || it.findings().any(|it| it.0 == *key)) {
                unknown.push(format!("{}: {key}", table.name));
            }
            assert!(edit.like.iter().all(|other| table.edits[other].like.is_none()), "{key}");
            let line = format!("{} run --memory 1g image", table.syntax.program);
            let fix = fixed(&line, &[&format!("{key} /a")]);
            assert!(!format!("{} {:?}", fix.command(), fix.stop()).contains('$'), "{key}");
        }
    }
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn flags_are_read_as_the_tool_reads_them() {
    for (line, finding, expected) in [
        (
            "docker run -im1g img -m 2",
            "memory-capped/unbounded",
            "docker run -i --memory 256M --memory-swap 256M img -m 2",
        ),
        (
            "docker run -m=1g --rm -l -m img",
            "memory-capped/unbounded",
            "docker run --memory 256M --rm -l -m --memory-swap 256M img",
        ),
        ("docker run -m 64m img", "memory-capped/swap", "docker run -m 64m --memory-swap 64m img"),
        (
            "docker run -m 64m --cpus=.5 img",
            "limits-private/missing pids",
            "docker run -m 64m --cpus=.5 --pids-limit 64 img",
        ),
        (
            "docker container run --net=host -it img",
            "network-egress/heard",
            "docker container run --network none -it img",
        ),
        (
            "docker run --tmpfs /run img",
            "rootfs-read-only/writable-part /run",
            "docker run --tmpfs /run:ro img",
        ),
        (
            "bwrap --tmpfs /run g",
            "scratch-bounded/writable /run/a",
            "bwrap --tmpfs /run --remount-ro /run g",
        ),
        ("bwrap g", "host-hidden/unmasked /proc/keys", "bwrap --ro-bind /dev/null /proc/keys g"),
        ("bwrap g", "host-hidden/unmasked /proc/sys", "bwrap --remount-ro /proc g"),
        (
            "docker run --read-only=false img",
            "rootfs-read-only/writable",
            "docker run --read-only img",
        ),
        (
            "docker run --tmpfs /tmp -v /a:/b:rw,z img",
            "scratch-bounded/writable /b/c",
            "docker run --tmpfs /tmp --volume /a:/b:z,ro img",
        ),
        (
            "docker run --mount type=bind,src=/a,dst=/b -v /a:/bc {image}",
            "host-hidden/mount /b",
            "docker run -v /a:/bc {image}",
        ),
        (
            "docker run -v {rootfs}/s:/s img",
            "host-hidden/mount /s",
            "docker run -v {rootfs}/s:/s img",
        ),
        (
            "podman run --rootfs {rootfs}:O {guest}",
            "cpu-capped/unbounded",
            "podman run --cpus 1 --rootfs {rootfs}:O {guest}",
        ),
        (
            "bwrap --size 9999999999 --tmpfs /tmp --bind /a /tmp/a -- g",
            "scratch-bounded/unbounded /tmp",
            "bwrap --size 8388608 --tmpfs /tmp --bind /a /tmp/a -- g",
        ),
        (
            "bwrap --setenv A --cap-add --cap-add ALL g",
            "no-capabilities/capability",
            "bwrap --setenv A --cap-add --cap-drop ALL g",
        ),
        (
            "nice bwrap --setenv A 1 --setenv AB 2 g",
            "no-credentials/variable A",
            "nice bwrap --setenv AB 2 g",
        ),
    ] {
        assert_eq!(fixed(line, &[finding]).command(), expected);
        assert_eq!(fixed(line, &[finding, finding]).command(), expected);
    }
}

#[test]
fn what_is_not_edited_keeps_its_spelling() {
    let line = r#"sudo -u docker docker -H "unix:///a b" run -l 'a  b' -l c\ d --name=j-{name} img sh -c "x 'y'" ''"#;
    let fix =
        fixed(&line.replace(" run ", " run \\\r\n  # a note\n "), &["deadline-kill/survivor"]);
    assert_eq!(fix.command(), line.replace(" img", " --rm img"));
    assert_eq!(fix.stop(), Some(r#"sudo -u docker docker -H "unix:///a b" kill j-{name}"#));
}

#[test]
fn a_removed_mount_or_variable_is_named_without_its_value() {
    let findings = ["no-credentials/token A", "host-hidden/socket /b/s"];
    let fix = fixed("docker run -eA=hush -e AB -v /a:/b {image}", &findings);
    assert_eq!(fix.command(), "docker run -e AB {image}");
    assert_eq!(fix.losses(), ["the variables of `--env A`", "the mount `-v /a:/b`"]);
}

#[test]
fn other_lines_are_refused() {
    for line in [
        "firejail g",
        "sh -c 'docker run img'",
        "docker exec -i box g",
        "docker compose run a",
        "docker run",
        "bwrap 'a",
    ] {
        assert!(Fix::new(line, None).is_err(), "{line}");
    }
}
