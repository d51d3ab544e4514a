//! A command line as its tool reads it. A word that is not edited keeps its spelling.

use std::collections::VecDeque;
use std::path::Path;

use super::tables::Syntax;

#[derive(Clone, Debug)]
pub(super) struct Word {
    /// As it was typed, quotes and all.
    pub typed: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Flag {
    /// Its long name.
    pub name: String,
    pub values: Vec<String>,
    /// As it was typed, with its values.
    typed: String,
    /// The flags before it that belong to it, such as bubblewrap's `--size`.
    pub modifiers: Vec<Flag>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Line {
    /// What starts the tool, such as `sudo`.
    pub launcher: Vec<String>,
    /// The tool, with its global flags.
    pub program: Vec<String>,
    verb: Vec<String>,
    pub flags: Vec<Flag>,
    /// The image or the workload, and all after it.
    rest: Vec<String>,
}

/// One word, with quotes only where a shell needs them. A placeholder needs none.
pub(super) fn quote(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "{}=:,/@+-_.".contains(it);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => shell_words::quote(text).into(),
    }
}

/// Splits as `--sandbox-cmd` does. `None` if a quote is not closed.
pub(super) fn words(line: &str) -> Option<Vec<Word>> {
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
pub(super) fn take_flags(syntax: &Syntax, words: &mut VecDeque<Word>) -> Vec<Flag> {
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
        if syntax.modifiers.contains(&name) {
            modifiers.push(flag);
        } else {
            flags.push(Flag { modifiers: std::mem::take(&mut modifiers), ..flag });
        }
    }
    flags
}

impl Line {
    /// Reads the line with the tool at word `at`, if there it starts a sandbox.
    pub fn parse(syntax: &Syntax, words: &[Word], at: usize) -> Option<Self> {
        if Path::new(&words[at].text).file_name()? != syntax.program.as_str() {
            return None;
        }
        let typed = |words: &[Word]| words.iter().map(|word| word.typed.clone()).collect();
        let mut left = VecDeque::from(words[at + 1..].to_vec());
        let (mut program, mut verb) = (vec![words[at].typed.clone()], Vec::new());
        if !syntax.verbs.is_empty() {
            program.extend(take_flags(syntax, &mut left).into_iter().map(|flag| flag.typed()));
            let mut verbs = syntax.verbs.iter().map(|verb| verb.split(' ').collect::<Vec<_>>());
            let is_next =
                |verb: &Vec<&str>| left.iter().take(verb.len()).map(|it| &it.text).eq(verb.iter());
            let length = verbs.find(is_next)?.len();
            verb.extend(left.drain(..length).map(|word| word.typed));
        }
        let mut flags = take_flags(syntax, &mut left);
        if let Some(Flag { name, typed, .. }) =
            flags.pop_if(|it| Some(&it.name) == syntax.last.as_ref())
        {
            left.push_front(Word { typed, text: name });
        }
        let (launcher, rest): (_, Vec<_>) = (typed(&words[..at]), typed(left.make_contiguous()));
        (!rest.is_empty()).then_some(Self { launcher, program, verb, flags, rest })
    }

    pub fn typed(&self) -> String {
        let before = self.launcher.iter().chain(&self.program).chain(&self.verb);
        let all =
            before.cloned().chain(self.flags.iter().map(Flag::typed)).chain(self.rest.clone());
        Vec::from_iter(all).join(" ")
    }

    /// Whether its root is an image other than ours, in which anything may lie.
    pub fn has_foreign_image(&self) -> bool {
        let is_ours = |word: &String| word.contains("{image}") || word.contains("{rootfs}");
        !self.verb.is_empty() && !self.rest.iter().take(2).any(is_ours)
    }

    /// Puts flags in at this place, but for those that it has.
    pub fn insert(&mut self, place: usize, mut added: Vec<Flag>) {
        added.retain(|new| !self.flags.iter().any(|old| old.is_like(new)));
        // It would keep a later mount from making its mount point.
        let last = Vec::from_iter(added.extract_if(.., |new| new.name == "--remount-ro"));
        self.flags.splice(place..place, added);
        self.flags.extend(last);
    }

    /// Gives the last flag of this name another value, or adds one.
    pub fn set(&mut self, name: &str, value: String) {
        match self.flags.iter_mut().rfind(|flag| flag.name == name) {
            Some(flag) => flag.set_value(value),
            None => self.flags.push(Flag::new(name, vec![value])),
        }
    }

    /// The value that the tool uses for this flag: the last.
    pub fn value(&self, name: &str) -> Option<&str> {
        Some(self.flags.iter().rfind(|flag| flag.name == name)?.values.first()?)
    }
}

impl Flag {
    pub fn new(name: &str, values: Vec<String>) -> Self {
        let typed = values.iter().fold(name.to_owned(), |all, it| format!("{all} {}", quote(it)));
        Self { name: name.into(), values, typed, modifiers: Vec::new() }
    }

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

    pub fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.values) == (&other.name, &other.values)
    }
}
