//! The flags that mount something, in each tool's spelling.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::amounts::lower;
use crate::targets::lines::line::Line;
use crate::targets::lines::tables::Syntax;
use sandproof_sandbox::flags::Flag;

/// Where the flag mounts something inside the sandbox.
pub(super) fn point(flag: &Flag) -> Option<&Path> {
    let value = flag.values.last()?;
    let point = match flag.name.as_str() {
        "--volume" => value.split(':').nth(1).unwrap_or(value),
        "--tmpfs" => value.split(':').next()?,
        "--mount" => field(value, &["target", "dst", "destination"])?,
        name if name.contains("bind") || name.ends_with("overlay") || is_system(flag) => value,
        _ => return None,
    };
    Some(Path::new(point))
}

fn field<'a>(fields: &'a str, keys: &[&str]) -> Option<&'a str> {
    let mut pairs = fields.split(',').filter_map(|field| field.split_once('='));
    pairs.rfind(|(key, _)| keys.contains(key)).map(|(_, value)| value)
}

/// The path or the volume that the flag mounts, if it names one.
pub(super) fn source(flag: &Flag) -> Option<&Path> {
    let source = match (flag.name.as_str(), &flag.values[..]) {
        ("--volume", [value]) => value.split_once(':')?.0,
        ("--mount", [value]) => field(value, &["source", "src"])?,
        (name, [source, _]) if name.contains("bind") => source,
        _ => return None,
    };
    Some(Path::new(source))
}

pub(super) fn is_tmpfs(flag: &Flag) -> bool {
    let kind = || field(flag.values.first()?, &["type"]);
    flag.name == "--tmpfs" || flag.name == "--mount" && kind() == Some("tmpfs")
}

/// Whether it brings nothing in, and so can only hide what lies below it.
pub(super) fn is_cover(flag: &Flag) -> bool {
    is_tmpfs(flag) || source(flag) == Some(Path::new("/dev/null"))
}

/// Whether something might come into view if the mount at `at` were simply left out.
pub(super) fn may_hide_something(line: &Line, at: usize) -> bool {
    let Some(place) = point(&line.flags[at]) else { return false };
    let status = source(&line.flags[at]).and_then(|path| Some((path, path.metadata().ok()?)));
    let is_empty = status.as_ref().is_some_and(|(path, status)| match path.read_dir() {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => status.is_file() && status.len() == 0,
    });
    let is_the_kernels = ["/dev", "/proc", "/sys"].iter().any(|top| place.starts_with(top));
    let is_a_socket = status.is_some_and(|(_, status)| status.file_type().is_socket());
    let lies_on = |(other, flag): (usize, &Flag)| {
        let is_blank = is_cover(flag) || is_system(flag) || flag.typed().contains("{rootfs}");
        other != at && !is_blank && point(flag).is_some_and(|above| place.starts_with(above))
    };
    is_empty
        || line.flags.iter().enumerate().any(lies_on)
        || line.has_foreign_image() && !is_the_kernels && !is_a_socket
}

/// Changes the options of a tmpfs. It gets those that it has, and gives back those that it is to have.
fn edit_options(flag: &mut Flag, edit: impl FnOnce(&mut Vec<String>)) {
    let Some(value) = flag.values.first() else { return };
    let (place, options) = match flag.name.as_str() {
        "--tmpfs" => value.split_once(':').unwrap_or((value, "")),
        _ => ("", value.as_str()),
    };
    let before =
        Vec::from_iter(options.split(',').filter(|option| !option.is_empty()).map(String::from));
    let mut after = before.clone();
    edit(&mut after);
    if after != before {
        let options = after.join(",");
        flag.set_value(if place.is_empty() { options } else { format!("{place}:{options}") });
    }
}

/// Lowers the size of a tmpfs, and changes nothing else of it.
pub(super) fn bound(syntax: &Syntax, flag: &mut Flag, most: &str) {
    if !syntax.tmpfs_has_options {
        return match flag.modifiers.iter_mut().find(|modifier| modifier.name == "--size") {
            Some(size) => size.set_value(lower(&size.values.concat(), most)),
            None => flag.modifiers.insert(0, Flag::new("--size", vec![most.into()])),
        };
    }
    let key = if flag.name == "--mount" { "tmpfs-size=" } else { "size=" };
    edit_options(flag, |options| {
        match options.iter_mut().rfind(|option| option.starts_with(key)) {
            Some(size) => *size = format!("{key}{}", lower(&size[key.len()..], most)),
            None => options.push(format!("{key}{most}")),
        }
    });
}

/// Makes a tmpfs noexec. Docker's `--mount` has no such option, and is so by itself.
pub(super) fn forbid_programs(flag: &mut Flag) {
    let adds = flag.name == "--tmpfs";
    edit_options(flag, |options| {
        match options.iter_mut().rfind(|option| option.ends_with("exec")) {
            Some(option) => *option = "noexec".into(),
            None => options.extend(adds.then(|| "noexec".into())),
        }
    });
}

fn is_system(flag: &Flag) -> bool {
    matches!(flag.name.as_str(), "--dev" | "--proc")
}

/// The place among `flags` of the mount that `path` lies on.
pub(super) fn holding(flags: &[Flag], path: impl AsRef<Path>) -> Option<usize> {
    let points = flags.iter().enumerate().filter_map(|(at, flag)| Some((at, point(flag)?)));
    let above = points.filter(|(_, point)| path.as_ref().starts_with(point));
    above.max_by_key(|(_, point)| point.components().count()).map(|(at, _)| at)
}

/// Whether the sandbox, or the proofs, could not do without it.
pub(super) fn is_vital(flag: &Flag) -> bool {
    let is_ours = |it: &String| ["{rootfs}", "{workdir}"].iter().any(|ours| it.contains(ours));
    is_system(flag) || point(flag) == Some(Path::new("/")) || flag.values.iter().any(is_ours)
}

/// The same mount read-only, if it is not so already and its flag can say that.
pub(super) fn read_only(syntax: &Syntax, flag: &Flag) -> Option<Flag> {
    let value = flag.values.first()?;
    let with = |options: &str| {
        let is_mode =
            |it: &&str| matches!(it.split('=').next(), Some("" | "rw" | "ro" | "readonly"));
        let kept = options.split(',').filter(|option| !is_mode(option));
        Vec::from_iter(kept.chain(["ro"])).join(",")
    };
    let sealed = match (flag.name.as_str(), &value.splitn(3, ':').collect::<Vec<_>>()[..]) {
        ("--volume", [from, to]) => format!("{from}:{to}:ro"),
        ("--volume", [from, to, options]) => format!("{from}:{to}:{}", with(options)),
        ("--tmpfs", [to, options @ ..]) if syntax.tmpfs_has_options => {
            format!("{to}:{}", with(&options.join(":")))
        }
        ("--mount", _) => with(value),
        ("--bind" | "--bind-try" | "--bind-fd", _) => {
            return Some(Flag::new(&flag.name.replace("--", "--ro-"), flag.values.clone()));
        }
        _ => return None,
    };
    (sealed != *value).then(|| Flag::new(&flag.name, vec![sealed]))
}

/// What the work loses when a mount is made read-only.
pub(super) fn writing_to(mount: &Flag) -> String {
    format!("writing to {}", point(mount).unwrap_or(Path::new("")).display())
}
