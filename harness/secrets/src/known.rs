//! The values that this process knows to be secrets, so that they are masked in any company.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use regex::bytes::Regex;

use crate::shapes::{compile, is_stock};
use crate::spans::shaped;

/// A shorter value would be found in too much else. Where it has a shape, it is still masked.
const SHORTEST: usize = 4;
const SHORTEST_LEARNT: usize = 6;

/// Letters or digits alone, if fewer than this, count only as a whole word.
const LONGEST_WORD: usize = 12;

/// A longer value is known piece by piece.
const PIECE: usize = 256;

struct Known {
    value: String,
    spellings: OnceLock<Regex>,
}

fn all() -> MutexGuard<'static, Vec<Known>> {
    static ALL: Mutex<Vec<Known>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on this value is masked, whatever it looks like and however it is escaped.
pub fn conceal(secret: &str) {
    let lines = secret.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
    let mut all = all();
    for line in lines.map(|line| Vec::from_iter(line.chars())) {
        for value in line.chunks(PIECE).map(String::from_iter) {
            if value.len() >= SHORTEST && all.iter().all(|known| known.value != value) {
                all.push(Known { value, spellings: OnceLock::new() });
            }
        }
    }
}

fn learn(secret: &str) {
    if secret.len() >= SHORTEST_LEARNT && !is_stock(secret.as_bytes()) {
        conceal(secret);
    }
}

/// Conceals a variable's value if its name is a secret's, and else any secret within it.
pub fn learn_variable(name: &str, value: &str) {
    if !learn_values(&[format!("{name}={value}")]) {
        shaped(value).into_iter().for_each(|span| learn(&value[span]));
    }
}

/// Conceals each secret of a command line, also in the scripts that it holds.
pub fn learn_line(line: &str) {
    shaped(line).into_iter().for_each(|span| learn(&line[span]));
    let mut words = shell_words::split(line).unwrap_or_default();
    let mut follows_a_shell = false;
    for word in &mut words {
        let is_script =
            word.contains(" -") || follows_a_shell && word.contains(char::is_whitespace);
        follows_a_shell = word.starts_with('-') && word.ends_with('c');
        if is_script {
            learn_line(word);
        }
        // A placeholder keeps its place, so that the next word is not taken for a flag's value.
        if is_script || word.is_empty() {
            *word = "{}".into();
        }
    }
    learn_values(&words);
}

/// A shape ends at a space or a quote, and a word's value does not. Says whether it found one.
fn learn_values(words: &[String]) -> bool {
    let unbroken = |word: &String| word.replace([' ', '\t', '\n', '"', '\'', '\\'], "!");
    let (text, unbroken) = (words.join(" "), Vec::from_iter(words.iter().map(unbroken)).join(" "));
    let mut spans = shaped(&unbroken);
    // What follows a space within a word, as in `--label 'a PASSWORD=b c'`, is no word's value.
    spans.retain(|span| {
        !unbroken[..span.start].rsplit(' ').take(1).any(|start| start.contains('!'))
    });
    spans.iter().for_each(|span| learn(&text[span.clone()]));
    spans.iter().any(|span| span.end == text.len())
}

/// The bytes of each known secret in a text.
pub(crate) fn found_in(text: &str) -> Vec<Range<usize>> {
    static ENVIRONMENT: Once = Once::new();
    ENVIRONMENT.call_once(|| {
        for (name, value) in std::env::vars_os() {
            learn_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
    });
    let mut spans = Vec::new();
    for Known { value, spellings } in all().iter() {
        let found = spellings.get_or_init(|| spellings_of(value)).find_iter(text.as_bytes());
        spans.extend(found.map(|secret| secret.range()));
    }
    spans
}

/// A value as it is, as a shell, JSON, Python, a URL or HTML escapes it, and within any base64.
fn spellings_of(value: &str) -> Regex {
    const ESCAPE: &str = r"(?:\\+u[[:xdigit:]]{4}|(?:\\+x|%)[[:xdigit:]]{2})+|&#?\w+;|\\+t";
    let (mut escaped, mut was_plain) = (String::new(), true);
    for character in value.chars() {
        let is_plain = character.is_ascii_alphanumeric();
        if !(escaped.is_empty() || is_plain && was_plain) {
            escaped += r#"[\\"']*"#;
        }
        let literal = regex::escape(&character.to_string());
        escaped += &if is_plain { literal } else { format!("(?:{ESCAPE}|{literal})") };
        was_plain = is_plain;
    }
    let is_all = |kind: fn(&u8) -> bool| value.as_bytes().iter().all(kind);
    if value.len() < LONGEST_WORD {
        let is_word = is_all(u8::is_ascii_alphabetic) || is_all(u8::is_ascii_digit);
        return compile(&if is_word { format!(r"\b{escaped}\b") } else { escaped }, false);
    }
    let encoded = (0..3).map(|skipped| {
        let rest = &value.as_bytes()[skipped..];
        let core = BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]);
        format!("|[A-Za-z0-9+/]{{0,3}}{}[A-Za-z0-9+/]{{0,3}}", regex::escape(&core))
    });
    compile(&(escaped + &String::from_iter(encoded)), false)
}
