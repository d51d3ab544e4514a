//! Decoding, printing, quantities and whole files.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use sandproof_attestations::file::{Staged, sweep, write_whole};
use sandproof_attestations::quantity::{parse_duration, parse_size};
use sandproof_attestations::run::{Limits, LimitsTable, Unit};
use sandproof_attestations::text::{DecodeError, decode, parse_toml, printable, read};

#[test]
fn controls_and_ci_commands_are_defused() {
    assert_eq!(printable("a\u{1b}[0m\r\n\u{202e}\u{200b}"), r"a\u{1b}[0m\r\n\u{202e}\u{200b}");
    assert_eq!(printable("::error::x"), r":\:error::x");
    assert_eq!(printable("x::add-mask::1"), r"x:\:add-mask::1");
    assert_eq!(printable("##[group] ###vso[task]"), r"#\#[group] ##\#vso[task]");
}

#[test]
fn ordinary_text_is_printed_as_it_is() {
    for text in ["[::1]:8080", "fe80::a", "## notes", "größe 日本語 ✓", r"C:\keys"] {
        assert_eq!(printable(text), text);
    }
}

#[test]
fn marks_line_ends_and_utf16_decode_to_clean_text() {
    let units = || "a = 'é'\r\nb\r".encode_utf16();
    let marked = || [0xfeff].into_iter().chain(units());
    let forms: [Vec<u8>; 3] = [
        "\u{feff}a = 'é'\r\nb\r".into(),
        marked().flat_map(u16::to_le_bytes).collect(),
        marked().flat_map(u16::to_be_bytes).collect(),
    ];
    for form in forms {
        assert_eq!(decode(&form).unwrap(), "a = 'é'\nb\n");
    }
    assert_eq!(decode(b"a\ncaf\xe9\n"), Err(DecodeError::Utf8(2)));
    assert_eq!(decode(b"\xff\xfea"), Err(DecodeError::Utf16));
}

#[test]
fn a_read_error_names_the_path_and_the_cause() {
    let error = |path| read(Path::new(path), 1024).unwrap_err().to_string();
    assert_eq!(error("/no/such"), "cannot read /no/such: there is no such file");
    assert_eq!(error("/"), "cannot read /: it is a directory, not a file");
    assert_eq!(error("/dev/zero"), "cannot read /dev/zero: it is larger than the limit of 1.0 KiB");
}

#[test]
fn sizes_and_durations_read_as_people_mean_them() {
    for size in ["256MiB", " 256 mib ", "256m", "256M", "0.25g", "268435456"] {
        assert_eq!(parse_size(size), Ok(256 << 20), "{size}");
    }
    assert_eq!(parse_size("256MB"), Ok(256_000_000));
    for size in ["", "0", "-1m", "1,5g", "NaN", "9999999999999999999999g"] {
        assert!(parse_size(size).is_err(), "{size}");
    }
    assert_eq!(parse_duration("1m 30s"), Ok(Duration::from_secs(90)));
    assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
    for duration in ["10", "0s", "-1s", "1ns", "999999999999years"] {
        assert!(parse_duration(duration).is_err(), "{duration}");
    }
}

#[test]
fn a_limits_table_changes_only_what_it_names_and_refuses_nonsense() {
    let table: LimitsTable = parse_toml("cpus = 0.5\ndeadline = '2s'").unwrap();
    assert_eq!(
        table.over(Limits::default()),
        Limits { cpus: Some(0.5), deadline_ms: 2000, ..Limits::default() }
    );
    for line in [
        "cpus = nan",
        "cpus = inf",
        "cpus = 0",
        "pids = 0",
        "pids = 1.5",
        "memory = 256",
        "scratch = -1",
        "output = true",
        "deadline = '2d'",
    ] {
        assert!(parse_toml::<LimitsTable>(line).is_err(), "{line}");
    }
}

#[test]
fn figures_are_shown_in_their_units() {
    assert_eq!(Unit::Bytes.show(8_388_608.0), "8 MiB");
    assert_eq!(Unit::Milliseconds.show(10_012.0), "10.01 s");
    assert_eq!(Unit::Tasks.show(1.0), "1 task");
    assert_eq!(Unit::Cpus.show(0.984), "0.98 CPUs");
}

#[test]
fn a_file_is_replaced_whole_or_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (kept, link) = (folder.path().join("kept"), folder.path().join("link"));
    write_whole(&kept, "old").unwrap();
    drop(Staged::new(&kept, b"abandoned", 0o666).unwrap());
    assert!(Staged::new(&kept, b"second", 0o666).unwrap().create().is_err());
    symlink(&kept, &link).unwrap();
    write_whole(&link, "new").unwrap();
    assert_eq!([&kept, &link].map(|path| fs::read_to_string(path).unwrap()), ["old", "new"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_sweep_takes_only_what_a_dead_writer_staged() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path(".sandproof-staged-AbC123"), "abandoned").unwrap();
    fs::write(path(".sandproof-config"), "the user's").unwrap();
    let live = Staged::new(&path("report.html"), b"whole", 0o666).unwrap();
    sweep(folder.path());
    live.replace().unwrap();
    assert!(!path(".sandproof-staged-AbC123").exists() && path(".sandproof-config").exists());
}
