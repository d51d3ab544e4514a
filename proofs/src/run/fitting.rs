//! Fitting a cure to a command line, so that it never asks for a flag that is there.

use crate::targets::lines::tables::TABLES;

/// A line's words, with one spelling for each flag. They may sit in a script for `sh -c`.
fn plain_words(line: &str) -> Vec<String> {
    let spell = |word: &str| {
        let word = word.trim_matches(['\'', '"']);
        let (name, value) = word.split_once('=').filter(|_| word.starts_with("--")).unzip();
        let name = name.unwrap_or(word);
        let long = TABLES.iter().find_map(|table| table.syntax.aliases.get(name));
        let words = [Some(long.map_or(name, String::as_str)), value];
        words.map(|word| word.map(str::to_lowercase))
    };
    line.split_whitespace().flat_map(spell).flatten().collect()
}

/// Of these flags, each with its values, those that the line lacks.
fn lacking(flags: &str, line: &[String]) -> String {
    let words = Vec::from_iter(flags.split(' '));
    let each = words.chunk_by(|_, next| !next.starts_with('-')).map(|flag| flag.join(" "));
    let is_lacking = |flag: &String| {
        let flag = plain_words(flag);
        !line.windows(flag.len().max(1)).any(|part| part == flag)
    };
    Vec::from_iter(each.filter(is_lacking)).join(" ")
}

/// The cure, with each "add `FLAGS`" cut down to those that the line lacks. `None` if the line follows it already.
pub(super) fn fit(cure: &str, line: &str) -> Option<String> {
    let line = plain_words(line);
    let mut pieces = Vec::from_iter(cure.split('`').map(String::from));
    let (mut has_kept, mut has_more) = (false, cure.to_lowercase().contains("remove "));
    for at in (1..pieces.len()).step_by(2) {
        let verbs = [("Add ", "Keep "), ("add ", "keep ")];
        let kept = verbs
            .iter()
            .find_map(|(add, keep)| Some(pieces[at - 1].strip_suffix(add)?.to_owned() + keep));
        match (kept, lacking(&pieces[at], &line)) {
            (Some(kept), lacking) if lacking.is_empty() => {
                (pieces[at - 1], has_kept) = (kept, true)
            }
            (Some(_), lacking) => (pieces[at], has_more) = (lacking, true),
            (None, _) => has_more |= !pieces[at].starts_with('-') || pieces[at].contains(' '),
        }
    }
    (has_more || !has_kept).then(|| pieces.join("`"))
}

#[test]
fn a_cure_asks_only_for_what_the_line_lacks() {
    let line = "sh -c 'docker run --net=none -m 256m --cap-drop all --cap-add CHOWN --pids-limit 640 image'";
    for (cure, fitted) in [
        ("Add `--network none`, in place of any other `--network`.", None),
        ("Add `--memory 256M --memory-swap 256M`.", Some("Add `--memory-swap 256M`.")),
        (
            "Add `--cap-drop ALL`, and remove `--cap-add`.",
            Some("Keep `--cap-drop ALL`, and remove `--cap-add`."),
        ),
        ("Add `--pids-limit 64`.", Some("Add `--pids-limit 64`.")),
        (
            "Start it through `env -i`. Add `-m 256m`.",
            Some("Start it through `env -i`. Keep `-m 256m`."),
        ),
        ("Mount less.", Some("Mount less.")),
    ] {
        assert_eq!(fit(cure, line).as_deref(), fitted);
    }
}
