//! A command line with placeholders, split as a shell would split it.

/// What a command line can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placeholder {
    Image,
    Rootfs,
    Guest,
    HostGuest,
    SentGuest,
    Name,
    Seccomp,
    Workdir,
    Home,
    User,
    Allowed,
    Resolver,
    Id,
    Script,
    From,
    To,
}

/// Those of a line that starts a sandbox.
const PLACEHOLDERS: [(&str, Placeholder); 12] = [
    ("image", Placeholder::Image),
    ("rootfs", Placeholder::Rootfs),
    ("guest", Placeholder::Guest),
    ("host_guest", Placeholder::HostGuest),
    ("sent_guest", Placeholder::SentGuest),
    ("name", Placeholder::Name),
    ("seccomp", Placeholder::Seccomp),
    ("workdir", Placeholder::Workdir),
    ("home", Placeholder::Home),
    ("user", Placeholder::User),
    ("allowed", Placeholder::Allowed),
    ("resolver", Placeholder::Resolver),
];

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Hole(Placeholder),
}

/// At least one word.
#[derive(Clone, Debug)]
pub(super) struct Template(Vec<Vec<Piece>>);

impl Template {
    pub(super) fn parse(line: &str) -> Result<Self, String> {
        Self::parse_with(line, &PLACEHOLDERS)
    }

    /// The same for a line that has only these placeholders.
    pub(super) fn parse_with(line: &str, known: &[(&str, Placeholder)]) -> Result<Self, String> {
        let line = line.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if line.contains('\0') {
            return Err("it holds a NUL character".into());
        }
        let words = shell_words::split(line.trim())
            .map_err(|_| "a quote is not closed; quote it as for a shell".to_owned())?;
        if words.is_empty() {
            return Err("it is empty; give a command such as `docker run --rm -i {image}`".into());
        }
        words.iter().map(|word| pieces(word, known)).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn uses(&self, placeholder: Placeholder) -> bool {
        self.0.iter().flatten().any(|piece| *piece == Piece::Hole(placeholder))
    }

    pub(super) fn uses_only(&self, these: &[Placeholder]) -> bool {
        PLACEHOLDERS.iter().all(|(_, it)| these.contains(it) || !self.uses(*it))
    }

    pub(super) fn mentions(&self, name: &str) -> bool {
        PLACEHOLDERS.iter().any(|&(known, placeholder)| known == name && self.uses(placeholder))
    }

    /// A placeholder that is a whole word becomes its words. Within a word, as in a script for
    /// `sh -c`, several words are quoted and joined, and so are a script and a path to copy.
    pub(super) fn fill(&self, value: impl Fn(Placeholder) -> Vec<String>) -> Vec<String> {
        use Placeholder::{From, Script, To};
        let text = |piece: &Piece, is_script: bool| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Hole(hole) => match &value(*hole)[..] {
                [word] if !(is_script && [Script, From, To].contains(hole)) => word.clone(),
                words => shell_words::join(words),
            },
        };
        let has_space = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains(char::is_whitespace));
        let words = |word: &Vec<Piece>| match word[..] {
            [Piece::Hole(hole)] => value(hole),
            _ => vec![word.iter().map(|piece| text(piece, word.iter().any(has_space))).collect()],
        };
        self.0.iter().flat_map(words).collect()
    }
}

/// Other uses of braces stay as they are: `${VAR}`, `{{end}}`, `{}` and JSON.
fn pieces(word: &str, known: &[(&str, Placeholder)]) -> Result<Vec<Piece>, String> {
    let is_name = |name: &&str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '-'))
    };
    let mut pieces = Vec::new();
    let mut done = 0;
    for (open, _) in word.match_indices('{') {
        let name = word[open + 1..].split_once('}').map(|(name, _)| name).filter(is_name);
        let Some(name) = name.filter(|_| !word[..open].ends_with(['$', '{'])) else { continue };
        let Some((_, hole)) = known.iter().find(|(known, _)| *known == name) else {
            let known =
                Vec::from_iter(known.iter().map(|(known, _)| format!("{{{known}}}"))).join(", ");
            return Err(format!("{{{name}}} is not a placeholder; there are {known}"));
        };
        pieces.extend([Piece::Text(word[done..open].into()), Piece::Hole(*hole)]);
        done = open + name.len() + 2;
    }
    pieces.push(Piece::Text(word[done..].into()));
    pieces.retain(|piece| *piece != Piece::Text(String::new()));
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(line: &str) -> Vec<String> {
        Template::parse(line).unwrap().fill(|placeholder| match placeholder {
            Placeholder::Guest => vec!["/a b/ld".into(), "__guest".into()],
            _ => vec!["/x y".into()],
        })
    }

    #[test]
    fn a_whole_word_becomes_several_and_a_part_stays_one() {
        assert_eq!(
            filled("run -v {rootfs}/s:/s '' {guest}"),
            ["run", "-v", "/x y/s:/s", "", "/a b/ld", "__guest"]
        );
        assert_eq!(filled("sh -c 'exec {guest}'"), ["sh", "-c", "exec '/a b/ld' __guest"]);
    }

    #[test]
    fn other_braces_are_left_alone() {
        let words = ["${HOME}", "{{end}}", "{}", "{\"a\":1}", "{a,b}", "{"];
        assert_eq!(filled(&shell_words::join(words)), words);
    }

    #[test]
    fn a_line_saved_on_windows_reads_like_a_clean_one() {
        assert_eq!(
            filled("\u{feff}docker run \\\r\n  -i {image}\r\n"),
            ["docker", "run", "-i", "/x y"]
        );
    }

    #[test]
    fn a_bad_line_is_refused_with_its_fault() {
        for (line, fault) in
            [("run {imgae}", "{imgae} is not"), ("run 'a", "quote"), (" ", "empty")]
        {
            assert!(Template::parse(line).unwrap_err().contains(fault), "{line}");
        }
    }
}
