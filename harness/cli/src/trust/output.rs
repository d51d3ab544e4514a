//! What the trust commands print and write.

use std::fmt::Write as _;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use console::style;
use sandproof_attestations::envelope::{MAX_FILE_BYTES, MAX_FLEET_BYTES};
use sandproof_attestations::fleet::{self, Overview};
use sandproof_attestations::gate::Decision;
use sandproof_attestations::run::{Run, Terms, Unit};
use sandproof_attestations::text::printable;
use sandproof_attestations::{PrivateKey, PublicKey, Role, Statement, Subject, date, file};

use crate::terminal::{fact, print};

/// Prints the gate's decision to stdout, with every reason, waiver and note. `arguments` are those
/// with which `verify` and `accept` take the run.
pub fn print_decision(decision: &Decision, arguments: &str) {
    // The exit code carries the decision even if stdout is gone.
    let _ = print(&decision_lines(decision, arguments));
}

pub(super) fn decision_lines(decision: &Decision, arguments: &str) -> String {
    let mut text = String::new();
    for (label, lines) in [("note:", &decision.notes), ("waiver:", &decision.waivers)] {
        text.extend(lines.iter().map(|line| format!("{} {line}\n", style(label).yellow())));
    }
    let headline = style(decision.headline()).bold();
    let _ = writeln!(text, "{}", if decision.allowed { headline.green() } else { headline.red() });
    text.extend(decision.reasons.iter().map(|reason| format!("  - {reason}\n")));
    text.extend(decision.advice(arguments).map(|advice| advice + "\n"));
    text
}

/// What a statement says was tested, a fact to a line, and once for all the nodes of a fleet.
pub fn facts_of_all(statements: &[&Statement]) -> String {
    match statements {
        [only] if only.run().fleet.is_none() => facts_of(only.run(), only.subjects()),
        _ => Overview::of(statements.iter().map(|it| it.run())).map_or_else(String::new, |it| {
            facts_of(&it.whole, &fleet::subjects(statements.to_vec())) + &fact("nodes", &it.tally())
        }),
    }
}

fn facts_of(run: &Run, subjects: &[Subject]) -> String {
    let mut text = fact("tested", &run.target.describe());
    text.extend(
        run.describe_setting().iter().map(|(label, value)| fact(&label.to_lowercase(), value)),
    );
    for (label, command) in run.target.further_commands() {
        text.extend(command.map(|command| fact(label, command)));
    }
    text += &fact("target", &run.target.digest);
    for subject in subjects {
        let remark = match subject.role() {
            Role::Target => continue,
            Role::File => format!(" {} (named, not tested)", subject.name()),
            _ if subject.is_dirty() => " (dirty tree)".into(),
            _ => String::new(),
        };
        text += &fact(&subject.role().to_string(), &(subject.digest() + &remark));
    }
    // Catalogue 1 had no profiles.
    if run.catalogue_version > 1 || !run.terms.has_first_profile() {
        text += &fact("profile", &run.terms.profile);
    }
    if !run.terms.promise.is_empty() {
        text += &fact("promised", &run.terms.promise.join(", "));
    }
    text += &fact("limits", &run.terms.limits.describe().join(", "));
    for (name, extra) in run.terms.allowed_beyond(&Terms::of_profile(&run.terms.profile)) {
        text += &fact("allowed", &format!("under {name}: {}", extra.join(", ")));
    }
    if !run.terms.protect.except.is_empty() {
        text += &fact("except", &format!("not protected: {}", run.terms.protect.except.join(", ")));
    }
    for (label, value) in run.terms.describe_additions() {
        text += &fact(&label.to_lowercase(), &value);
    }
    let when = date::show(run.started_at);
    text += &fact("ran", &format!("{when}, with sandproof {}", run.tool_version));
    text.extend(run.weakening.iter().map(|name| fact("weakened", name)));
    text.extend(run.calibration.iter().map(|calibration| {
        fact(
            "trials",
            &format!("weakenings of the {} runtime: {}", calibration.runtime, calibration.tally()),
        )
    }));
    text + &fact("result", &format!("{}: {}", run.conclusion(), run.tally()))
}

/// Refuses the size of an attestation file that `verify` would refuse.
pub(super) fn check_readable(bytes: usize) -> Result<()> {
    check_size(bytes, MAX_FILE_BYTES)
}

/// As [`check_readable`], for the whole file of a fleet.
pub(super) fn check_fleet_readable(bytes: usize) -> Result<()> {
    check_size(bytes, MAX_FLEET_BYTES)
}

fn check_size(bytes: usize, most: u64) -> Result<()> {
    if bytes as u64 > most {
        bail!(
            "the attestation would take {}, and `verify` reads at most {}",
            Unit::Bytes.show(bytes as f64),
            Unit::Bytes.show(most as f64)
        );
    }
    Ok(())
}

/// A path in a message.
pub(super) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// A path as one word of a command that can be pasted into a shell.
pub(super) fn quoted(path: &Path) -> String {
    let text = shown(path);
    let text = if text.starts_with('-') { format!("./{text}") } else { text };
    shell_words::quote(&text).into_owned()
}

/// Writes a file that the user named, whole, unless it is a key or one of the command's `inputs`.
pub(super) fn write<'a>(
    path: &Path,
    text: &str,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let written = match fs::metadata(path) {
        Ok(_) if inputs.into_iter().any(|input| identity(input) == identity(path)) => {
            bail!("{} is also an input, and would be lost; write to another file", shown(path))
        }
        Ok(existing) if existing.is_file() => {
            if PrivateKey::read(path).is_ok() || PublicKey::read(path).is_ok() {
                bail!("{} is a key, and would be lost; write to another file", shown(path));
            }
            fs::canonicalize(path).and_then(|real| file::write_whole(real, text))
        }
        // A pipe or a device is written to, not replaced.
        Ok(_) => fs::write(path, text),
        Err(_) => {
            let folder = path.parent().unwrap_or(Path::new(""));
            fs::create_dir_all(folder).and_then(|()| file::write_whole(path, text))
        }
    };
    written.with_context(|| format!("cannot write {}", shown(path)))
}
