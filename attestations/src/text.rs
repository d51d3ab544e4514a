//! Text on its way in from files, and on its way out to terminals and CI logs.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bytes that are not text in an encoding that can be told.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// Not UTF-8, and not marked as anything else.
    #[error("line {0} is not UTF-8 text; save the file as UTF-8")]
    Utf8(usize),
    /// Marked as UTF-16, but damaged.
    #[error("it starts as UTF-16 but is cut short or damaged; save the file as UTF-8")]
    Utf16,
}

/// A file that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {cause}")]
pub struct ReadError {
    path: String,
    cause: String,
}

impl ReadError {
    pub(crate) fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: printable(&path.to_string_lossy()), cause: cause.to_string() }
    }

    pub(crate) fn io(path: &Path, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new(path, "there is no such file"),
            io::ErrorKind::IsADirectory => Self::new(path, "it is a directory, not a file"),
            _ => Self::new(path, error),
        }
    }
}

/// Reads a text file of at most `limit` bytes, as [`decode`] does.
pub fn read(path: &Path, limit: u64) -> Result<String, ReadError> {
    decode(&read_bytes(path, limit)?).map_err(|error| ReadError::new(path, error))
}

pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, ReadError> {
    let too_large =
        || ReadError::new(path, format!("it is larger than the limit of {}", ByteSize::b(limit)));
    let failed = |error| ReadError::io(path, error);
    let file = File::open(path).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    if metadata.is_file() && metadata.len() > limit {
        return Err(too_large());
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > limit {
        return Err(too_large());
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 that starts with its byte order mark. Drops the marks at the start,
/// and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let text = match UTF_8.decode(bytes) {
        (text, _, false) => text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        (_, encoding, true) if encoding == UTF_8 => {
            let sound = &bytes[..Encoding::utf8_valid_up_to(bytes)];
            return Err(DecodeError::Utf8(sound.split(|byte| *byte == b'\n').count()));
        }
        _ => return Err(DecodeError::Utf16),
    };
    Ok(text.replace('\r', "\n"))
}

/// Makes any text one harmless line: it cannot move the cursor, reorder or hide characters, or
/// give a CI runner a command. Text that is already harmless is unchanged.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for (character, in_command) in scan(text) {
        if is_hidden(character) {
            line.extend(character.escape_default());
        } else {
            if in_command {
                line.push('\\');
            }
            line.push(character);
        }
    }
    line
}

/// Indented JSON that is as harmless in a log as [`printable`] text, and reads back unchanged.
pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let plain = serde_json::to_string_pretty(value)?;
    let mut safe = String::with_capacity(plain.len());
    // Line ends aside, these characters occur only inside strings, where an escape means the same.
    for (character, in_command) in scan(&plain) {
        if in_command || (is_hidden(character) && character != '\n') {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(safe, "\\u{unit:04x}");
            }
        } else {
            safe.push(character);
        }
    }
    Ok(safe)
}

/// A TOML string on one line, as harmless in a log as [`printable`] text.
pub fn toml_string(text: &str) -> String {
    let escaped = scan(text).map(|(character, in_command)| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".into(),
        '\u{10000}'.. if is_hidden(character) => format!("\\U{:08x}", u32::from(character)),
        _ if in_command || is_hidden(character) => format!("\\u{:04x}", u32::from(character)),
        _ => character.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

/// One word for any POSIX shell, which reads it as this very text. Line ends aside, it is as
/// harmless in a log as [`printable`] text.
pub fn shell_word(text: &str) -> String {
    if printable(text) == text {
        return shell_words::quote(text).into();
    }
    let escaped = scan(text).map(|(character, in_command)| match character {
        '\'' => r"'\''".into(),
        _ if in_command => format!("''{character}"),
        // A shell drops the line ends that `printf` would give it.
        _ if is_hidden(character) && character != '\n' => {
            let bytes = character.to_string().into_bytes();
            let octal = String::from_iter(bytes.iter().map(|byte| format!("\\{byte:03o}")));
            format!(r#"'"$(printf '{octal}')"'"#)
        }
        _ => character.into(),
    });
    format!("'{}'", String::from_iter(escaped))
}

/// Each character, and whether it is the second mark of `::name`, `##[name]` or `##name[`.
fn scan(text: &str) -> impl Iterator<Item = (char, bool)> {
    let bytes = text.as_bytes();
    let last_colons = text.rfind("::").unwrap_or(0);
    text.char_indices().map(move |(at, character)| {
        let next = bytes.get(at + 1).copied().unwrap_or(0);
        let doubled = at > 0 && bytes[at - 1] == bytes[at];
        let in_command = match character {
            '#' => doubled && (next == b'[' || next.is_ascii_alphabetic()),
            // `fe80::a` and `[::1]` stay as they are.
            ':' if doubled && next.is_ascii_alphabetic() => {
                at < 2 || !bytes[at - 2].is_ascii_alphanumeric() || at < last_colons
            }
            _ => false,
        };
        (character, in_command)
    })
}

/// Controls, direction marks, characters of no width, and those that XML forbids.
fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// The candidate that `word` is most likely a misspelling of, if any is near.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 100 {
        return None;
    }
    let word = word.trim().to_lowercase();
    let scored =
        candidates.into_iter().map(|name| (strsim::jaro(&word, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// TOML that is malformed, or does not have the expected keys and values.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TomlError(String);

/// Parses TOML. The error gives the line, and for an unknown key or word the likely right one.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, TomlError> {
    toml::from_str(text).map_err(|error| {
        let message = error.message().trim();
        let message = printable(&with_suggestion(message).unwrap_or_else(|| message.into()));
        let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
            return TomlError(message);
        };
        let number = before.split('\n').count();
        let line = text.lines().nth(number - 1).unwrap_or_default();
        TomlError(format!("line {number}: {message}{}", look_alike(line)))
    })
}

/// Names what a word processor or a web page leaves in a line, and the eye does not see.
fn look_alike(line: &str) -> &'static str {
    if line.contains(|character: char| character.is_whitespace() && !character.is_ascii()) {
        "; the line has a no-break space, so retype its spaces"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes, so retype them as straight ones"
    } else if line.trim_start().starts_with("```") {
        "; the line is a Markdown fence, so remove it and its mate"
    } else {
        ""
    }
}

/// Rewords serde's ``unknown field `x`, expected one of `a`, `b` ``.
fn with_suggestion(message: &str) -> Option<String> {
    let (noun, rest) = match message.strip_prefix("unknown field `") {
        Some(rest) => ("key", rest),
        None => ("value", message.strip_prefix("unknown variant `")?),
    };
    let (word, expected) = rest.rsplit_once("`, expected ")?;
    Some(match closest(word, expected.split('`').skip(1).step_by(2)) {
        Some(right) => format!("unknown {noun} `{word}`; did you mean `{right}`?"),
        None => format!("unknown {noun} `{word}`; expected {expected}"),
    })
}

/// The start of a text of any length, [`printable`], for quoting in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(300) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// Up to `most` items with commas between them, and how many more there are.
pub fn first_few(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let left = items.len().saturating_sub(most);
    let shown = Vec::from_iter(items.take(most)).join(", ");
    if left == 0 { shown } else { format!("{shown} and {left} more") }
}

/// The items that share a key, in the order in which the keys first occur.
pub fn grouped<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&'a T) -> &'a str,
) -> Vec<(&'a str, Vec<&'a T>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert_with(|| {
            groups.push((key(item), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}
