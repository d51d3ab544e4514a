//! Embeds each file of `probes` and `runtime`, so that a new probe is one file.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

/// What is sent and signed: the code and its first line, with no other comment.
fn lean_javascript(text: &str) -> String {
    let mut pieces = text.split("/**");
    let head = pieces.next().unwrap_or_default();
    let code = pieces.filter_map(|piece| Some(piece.split_once("*/")?.1.trim_start_matches(' ')));
    let code = String::from_iter([head].into_iter().chain(code));
    let is_kept = |&(number, line): &(usize, &str)| {
        number == 0 || !(line.is_empty() || line.starts_with("//"))
    };
    code.lines()
        .map(str::trim)
        .enumerate()
        .filter(is_kept)
        .map(|(_, line)| format!("{line}\n"))
        .collect()
}

/// The same for Python, whose indentation is narrowed. Every docstring is one line.
fn lean_python(text: &str) -> String {
    let is_code = |line: &&str| {
        !(line.trim().is_empty()
            || line.trim().starts_with("# ")
            || line.trim().starts_with("\"\"\""))
    };
    let narrowed = |line: &str| {
        let code = line.trim_start();
        format!("{}{code}\n", " ".repeat((line.len() - code.len()) / 4))
    };
    text.lines().filter(is_code).map(narrowed).collect()
}

fn main() -> io::Result<()> {
    let mut files = Vec::new();
    for folder in ["probes", "runtime"] {
        println!("cargo::rerun-if-changed={folder}");
        for entry in fs::read_dir(folder)? {
            files.push(entry?.path());
        }
    }
    files.sort();
    let (mut constants, mut python) = (String::new(), String::new());
    for path in files.iter().filter(|path| path.is_file()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let text = fs::read_to_string(path)?;
        let plugin = |text: String| format!("Plugin {{ name: {name:?}, text: {text:?} }}");
        let _ = match name.split_once('.') {
            Some((stem, "js")) => {
                let (constant, plugin) = (stem.to_uppercase(), plugin(lean_javascript(&text)));
                writeln!(constants, "/// `{name}`\npub const {constant}: Plugin = {plugin};")
            }
            Some((_, "py")) => write!(python, "{}, ", plugin(lean_python(&text))),
            _ => Ok(()),
        };
    }
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    let all = format!("{constants}const PYTHON: &[Plugin] = &[{python}];\n");
    fs::write(Path::new(&out).join("plugins.rs"), all)
}
