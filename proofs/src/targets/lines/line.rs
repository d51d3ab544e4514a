//! A command line as its tool reads it. A word that is not edited keeps its spelling.

use std::collections::VecDeque;
use std::path::Path;

use sandproof_sandbox::flags::{Flag, Word, take_flags};

use super::tables::Syntax;

#[derive(Clone, PartialEq)]
pub(crate) struct Line {
    /// What starts the tool, such as `sudo`.
    pub launcher: Vec<String>,
    /// The tool, with its global flags.
    pub program: Vec<String>,
    pub verb: Vec<String>,
    pub flags: Vec<Flag>,
    /// The image or the workload, and all after it.
    pub rest: Vec<String>,
}

impl Line {
    /// Reads the line at the first word at which one of these tools starts a sandbox. Gives that tool too.
    pub fn find<'a, T>(
        words: &[Word],
        tools: &'a [T],
        syntax_of: fn(&T) -> &Syntax,
    ) -> Option<(Self, &'a T)> {
        (0..words.len()).find_map(|at| {
            tools.iter().find_map(|tool| Some((Self::parse(syntax_of(tool), words, at)?, tool)))
        })
    }

    /// Reads the line with the tool at word `at`, if there it starts a sandbox.
    fn parse(syntax: &Syntax, words: &[Word], at: usize) -> Option<Self> {
        if Path::new(&words[at].text).file_name()? != syntax.program.as_str() {
            return None;
        }
        let typed = |words: &[Word]| words.iter().map(|word| word.typed.clone()).collect();
        let mut left = VecDeque::from(words[at + 1..].to_vec());
        let (mut program, mut verb) = (vec![words[at].typed.clone()], Vec::new());
        if !syntax.verbs.is_empty() {
            program.extend(take_flags(syntax, &mut left).into_iter().map(|flag| flag.typed()));
            if let Some(plugin) = &syntax.plugin {
                program.push(left.pop_front_if(|word| word.text == *plugin)?.typed);
                program.extend(take_flags(syntax, &mut left).into_iter().map(|flag| flag.typed()));
            }
            let mut verbs = syntax.verbs.iter().map(|verb| verb.split(' ').collect::<Vec<_>>());
            let is_next =
                |verb: &Vec<&str>| left.iter().take(verb.len()).map(|it| &it.text).eq(verb.iter());
            let length = verbs.find(is_next)?.len();
            verb.extend(left.drain(..length).map(|word| word.typed));
        }
        let mut flags = take_flags(syntax, &mut left);
        if let Some(last) = flags.pop_if(|flag| Some(&flag.name) == syntax.last.as_ref()) {
            left.push_front(Word { typed: last.typed(), text: last.name });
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
