//! The patterns of `match`. All positions in the pattern advance together, so nothing backtracks
//! and the time is at most the pattern's length times the text's.

const SLASH: u16 = b'/' as u16;
const STAR: u16 = b'*' as u16;
const QUESTION_MARK: u16 = b'?' as u16;

#[derive(Clone, Copy)]
enum Part {
    Literal(u16),
    /// `?`
    One,
    /// `*`
    WithinFolder,
    /// `**`
    Anything,
    /// Stands before the two parts of `**/`, and lets a match skip both.
    SkipFolders,
}

/// Both are UTF-16, as lengths are in the language.
pub fn matches(pattern: &[u16], text: impl IntoIterator<Item = u16>) -> bool {
    let parts = parts(pattern);
    let mut reached = vec![false; parts.len() + 1];
    let mut next = reached.clone();
    reached[0] = true;
    skip_empty(&parts, &mut reached);
    for unit in text {
        next.fill(false);
        for (at, part) in parts.iter().enumerate().filter(|(at, _)| reached[*at]) {
            match *part {
                Part::Literal(wanted) if unit == wanted => next[at + 1] = true,
                Part::One if unit != SLASH => next[at + 1] = true,
                Part::WithinFolder if unit != SLASH => next[at] = true,
                Part::Anything => next[at] = true,
                _ => {}
            }
        }
        if !next.contains(&true) {
            return false;
        }
        skip_empty(&parts, &mut next);
        std::mem::swap(&mut reached, &mut next);
    }
    reached[parts.len()]
}

fn parts(mut pattern: &[u16]) -> Vec<Part> {
    let mut parts = Vec::new();
    loop {
        let (found, rest): (&[Part], _) = match pattern {
            [] => return parts,
            [STAR, STAR, SLASH, rest @ ..] => {
                (&[Part::SkipFolders, Part::Anything, Part::Literal(SLASH)], rest)
            }
            [STAR, STAR, rest @ ..] => (&[Part::Anything], rest),
            [STAR, rest @ ..] => (&[Part::WithinFolder], rest),
            [QUESTION_MARK, rest @ ..] => (&[Part::One], rest),
            [unit, rest @ ..] => (&[Part::Literal(*unit)], rest),
        };
        parts.extend(found);
        pattern = rest;
    }
}

/// Adds the positions that can be reached without reading anything.
fn skip_empty(parts: &[Part], reached: &mut [bool]) {
    for (at, part) in parts.iter().enumerate() {
        match part {
            Part::WithinFolder | Part::Anything if reached[at] => reached[at + 1] = true,
            Part::SkipFolders if reached[at] => (reached[at + 1], reached[at + 3]) = (true, true),
            _ => {}
        }
    }
}
