//! The words and flags of a command line, as Docker, Podman and bubblewrap read them. Each keeps its spelling.

use std::collections::VecDeque;

/// What must be known of a tool to tell its flags from their values.
pub trait Grammar {
    /// How many words after this flag are its values.
    fn arity(&self, flag: &str) -> usize;

    /// The one name for a flag that has several.
    fn long_name(&self, flag: &str) -> String {
        flag.into()
    }

    /// Whether it belongs to the flag after it.
    fn is_modifier(&self, _flag: &str) -> bool {
        false
    }
}

/// One word of a line.
#[derive(Clone, Debug)]
pub struct Word {
    /// As it was typed, quotes and all.
    pub typed: String,
    /// As the program gets it.
    pub text: String,
}

/// A flag with its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    /// Its long name.
    pub name: String,
    /// The words that belong to it.
    pub values: Vec<String>,
    /// As it was typed, with its values.
    typed: String,
    /// The flags before it that belong to it, such as bubblewrap's `--size`.
    pub modifiers: Vec<Flag>,
}

/// One word, with quotes only where a shell needs them. A placeholder needs none.
pub fn quote(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "{}=:,/@+-_.".contains(it);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        shell_words::quote(text).into()
    }
}

/// Splits as `--sandbox-cmd` does. `None` if a quote is not closed.
pub fn words(line: &str) -> Option<Vec<Word>> {
    let line = line.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let texts = shell_words::split(line.trim()).ok()?;
    let mut pieces = line.split_inclusive([' ', '\t', '\n']);
    // A word is the shortest run of pieces that reads as it, after those that read as nothing.
    let spell = |text: String| {
        let mut typed = String::new();
        for piece in pieces.by_ref() {
            typed += piece;
            let word = typed.strip_suffix("\\\n").or(typed.strip_suffix([' ', '\t', '\n']));
            let word = word.unwrap_or(&typed);
            match shell_words::split(word).as_deref() {
                Ok([only]) if *only == text => return Word { typed: word.into(), text },
                Ok([]) if !typed.starts_with('#') || typed.ends_with('\n') => typed.clear(),
                _ => {}
            }
        }
        Word { typed: quote(&text), text }
    };
    Some(texts.into_iter().map(spell).collect())
}

/// Takes the flags at the front of `words`.
pub fn take_flags(syntax: &impl Grammar, words: &mut VecDeque<Word>) -> Vec<Flag> {
    let (mut flags, mut modifiers) = (Vec::new(), Vec::new());
    let is_flag =
        |word: &mut Word| word.text.starts_with('-') && !matches!(&*word.text, "-" | "--");
    while words.front_mut().is_some_and(is_flag) {
        let Some(Word { mut typed, text }) = words.pop_front() else { break };
        let (name, attached) = if text.starts_with("--") {
            text.split_once('=').map_or((text.clone(), None), |(name, it)| (name.into(), Some(it)))
        } else {
            // In `-itm1g`, the first letter that takes a value takes all that follows it.
            let mut letters = text.char_indices().skip(1);
            match letters.find(|(_, it)| *it == '=' || syntax.arity(&format!("-{it}")) > 0) {
                Some((at, letter)) if letter != '=' => {
                    if at > 1 {
                        let name = text[..at].to_owned();
                        flags.push(Flag::new(&name, Vec::new()));
                        typed = quote(&format!("-{}", &text[at..]));
                    }
                    let after = &text[at + letter.len_utf8()..];
                    let value =
                        (!after.is_empty()).then(|| after.strip_prefix('=').unwrap_or(after));
                    (format!("-{letter}"), value)
                }
                _ => {
                    flags.push(Flag { typed, ..Flag::new(&syntax.long_name(&text), Vec::new()) });
                    continue;
                }
            }
        };
        let mut values = Vec::from_iter(attached.map(String::from));
        let count = if attached.is_some() { 0 } else { syntax.arity(&name).min(words.len()) };
        for word in words.drain(..count) {
            typed = format!("{typed} {}", word.typed);
            values.push(word.text);
        }
        let flag = Flag { typed, ..Flag::new(&syntax.long_name(&name), values) };
        if syntax.is_modifier(&name) {
            modifiers.push(flag);
        } else {
            flags.push(Flag { modifiers: std::mem::take(&mut modifiers), ..flag });
        }
    }
    flags
}

impl Flag {
    /// A flag that was not typed.
    pub fn new(name: &str, values: Vec<String>) -> Self {
        let typed = values.iter().fold(name.to_owned(), |all, it| format!("{all} {}", quote(it)));
        Self { name: name.into(), values, typed, modifiers: Vec::new() }
    }

    /// As it is to be typed, after its modifiers.
    pub fn typed(&self) -> String {
        Vec::from_iter(self.modifiers.iter().chain([self]).map(|flag| flag.typed.as_str()))
            .join(" ")
    }

    /// Replaces its only value. It keeps its spelling if that is the same.
    pub fn set_value(&mut self, value: String) {
        if self.values != [value.as_str()] {
            *self =
                Self { modifiers: self.modifiers.clone(), ..Self::new(&self.name, vec![value]) };
        }
    }

    /// `pattern` is a name, or a name and its values. A last `*` is any ending.
    pub fn matches(&self, pattern: &str) -> bool {
        let Some((name, wanted)) = pattern.split_once(' ') else { return self.name == pattern };
        let values = self.values.join(" ");
        self.name == name
            && wanted.strip_suffix('*').map_or(values == wanted, |start| values.starts_with(start))
    }

    /// Whether it means the same, however it is spelled.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.values) == (&other.name, &other.values)
    }
}
