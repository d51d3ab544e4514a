//! Paths as text. A path is any bytes, but JSON and JavaScript take only Unicode.
//!
//! So each byte that is not UTF-8 is *spelled* as a private character, U+EF00 plus the byte. A name
//! that has one of those characters itself is spelled by its bytes, so no two names share a spelling.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

const FIRST: u32 = 0xef00;

fn stands_for(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST)?).ok().filter(|byte| !byte.is_ascii())
}

/// Any bytes, as text from which [`real`] gives them back.
pub fn spell_bytes(bytes: &[u8]) -> String {
    let private = |byte: &u8| char::from_u32(FIRST + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().is_ascii() {
            text += chunk.valid();
        } else {
            for character in chunk.valid().chars() {
                match stands_for(character) {
                    Some(_) => {
                        text.extend(character.to_string().as_bytes().iter().filter_map(private))
                    }
                    None => text.push(character),
                }
            }
        }
        text.extend(chunk.invalid().iter().filter_map(private));
    }
    text
}

/// A path as a probe takes it.
pub fn spell(path: impl AsRef<OsStr>) -> String {
    spell_bytes(path.as_ref().as_bytes())
}

/// The path that has this spelling.
pub fn real(spelled: impl AsRef<OsStr>) -> PathBuf {
    let mut bytes = Vec::new();
    for character in spelled.as_ref().to_string_lossy().chars() {
        match stands_for(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    OsString::from_vec(bytes).into()
}

/// For people: a text in which each spelled byte reads like `\xe9`.
pub fn shown(text: &str) -> String {
    let show =
        |character| stands_for(character).map_or(character.into(), |byte| format!("\\x{byte:02x}"));
    text.chars().map(show).collect()
}

#[test]
fn any_bytes_come_back_and_plain_text_is_as_it_was() {
    for bytes in [&b"jos\xe9"[..], b"\xff\xfe/\xee\xbf", "\u{efe9}é".as_bytes()] {
        assert_eq!(real(spell_bytes(bytes)).as_os_str().as_bytes(), bytes);
    }
    assert_eq!(spell("/josé/😀"), "/josé/😀");
    assert_eq!(shown(&spell_bytes(b"jos\xe9")), r"jos\xe9");
}
