//! Talking to a guest through a command that passes no stdin, mixes stderr in and cuts its output.
//!
//! The request is an argument. What comes back is in *marks*, such as `@sandproof status 0@`, which
//! are found among whatever else is printed.

use base64::prelude::{BASE64_STANDARD, Engine};

/// The guest's first argument. A packed request follows, and the file for a reply that is longer than [`PAGE`].
pub const ARGUMENT: &str = "--packed";

/// The most that one command is asked to print, which leaves room for other text in 16 KiB.
pub const PAGE: usize = 12 << 10;

/// The most bytes that a packed text may stand for.
const LONGEST: usize = 32 << 20;

/// A shell function that prints a mark. A command that is echoed has none in it.
pub const SHELL_FUNCTION: &str = r#"mark() { printf '\n@%s %s %s@\n' sandproof "$1" "$2"; }"#;

/// Bytes as one short word, which no shell alters.
pub fn pack(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(bytes, 6))
}

/// The reverse. A checksum refuses a text that was cut or altered.
pub fn unpack(word: &str) -> Option<Vec<u8>> {
    let deflated = BASE64_STANDARD.decode(word).ok()?;
    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&deflated, LONGEST).ok()
}

/// The line that gives a name its value.
pub fn mark(name: &str, value: &str) -> String {
    format!("\n@sandproof {name} {value}@\n")
}

/// The value in the last mark of this name, unless that mark is cut.
pub fn marked<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = output.rsplit_once(&format!("@sandproof {name} "))?;
    rest.lines().next()?.trim_end().strip_suffix('@')
}

#[test]
fn a_mark_is_found_among_noise_and_never_when_cut() {
    let word = pack(b"a reply");
    let output = format!("motd@host{}warning: late", mark("reply", &word)).replace('\n', "\r\n");
    assert_eq!(marked(&output, "reply").and_then(unpack).unwrap(), b"a reply");
    assert_eq!(marked(&output[..output.find(&word).unwrap() + 8], "reply"), None);
    assert_eq!(marked(&format!("{SHELL_FUNCTION}; mark reply x@"), "reply"), None);
    assert_eq!(unpack(&word[..word.len() - 4]), None);
}
