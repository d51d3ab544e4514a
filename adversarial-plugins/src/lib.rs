//! The bounded adversaries and probes that sandproof runs.
//!
//! Each is one JavaScript file in `probes`, written on the files in `runtime`. Those that a
//! code-execution service is sent also come as Python. This crate only embeds and joins them: what
//! their answers mean is decided in `sandproof-proofs`.

#![forbid(unsafe_code)]

use std::sync::LazyLock;

use serde_json::Value;

/// One source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plugin {
    /// Its file name.
    pub name: &'static str,
    /// Its own text.
    pub text: &'static str,
}

/// What may run a plugin's JavaScript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Our guest, whose `os` is native.
    Guest,
    /// An executor that may use Node, for which `os` is sent along.
    GuestOrNode,
}

// A constant for each `.js` file, such as `FORK_BOMB` for `fork_bomb.js`, and the list `PYTHON`.
include!(concat!(env!("OUT_DIR"), "/plugins.rs"));

/// The kinds of file system and the other lists, which both dialects are given with each request.
pub const TABLES_FILE: Plugin =
    Plugin { name: "tables.json", text: include_str!("../runtime/tables.json") };

/// The same as JSON.
pub static TABLES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(TABLES_FILE.text).expect("tables.json is JSON"));

/// Each goes in front of a file that has its word. It uses only those before it.
const LIBRARIES: [(&str, Plugin); 6] = [
    ("backendMatcher(", MATCHER),
    ("kit.", KIT),
    ("netTables.", NET_TABLES),
    ("walk", WALK),
    ("decoyProject.", DECOY_PROJECT),
    ("views.", VIEWS),
];

/// Whether a probe may make files on a file system of this type.
pub fn is_local(file_system: &str) -> bool {
    TABLES["local"].as_str().is_some_and(|types| types.split(' ').any(|local| local == file_system))
}

/// The files that go in front of these.
fn runtime_of(backend: Backend, plugins: &[Plugin]) -> Vec<Plugin> {
    let prelude = match backend {
        Backend::Guest => &[PRELUDE][..],
        Backend::GuestOrNode => &[PRELUDE, NODE, NODE_QUERIES],
    };
    let mut used = Vec::new();
    for (word, library) in LIBRARIES.into_iter().rev() {
        if prelude.iter().chain(plugins).chain(&used).any(|file| file.text.contains(word)) {
            used.insert(0, library);
        }
    }
    [prelude, &used].concat()
}

impl Plugin {
    /// The files of its source, in order.
    pub fn files(&self, backend: Backend) -> Vec<Self> {
        [runtime_of(backend, &[*self]), vec![*self]].concat()
    }

    /// The source as an executor receives it.
    pub fn source(&self, backend: Backend) -> String {
        self.source_with(backend, &[])
    }

    /// The same, followed by other plugins, each of which leaves its `run` in this one's `joined`.
    pub fn source_with(&self, backend: Backend, others: &[Self]) -> String {
        let runtime = runtime_of(backend, &[&[*self], others].concat());
        let own = String::from_iter(runtime.iter().chain([self]).map(|file| file.text));
        others.iter().fold(own, |source, Self { name, text }| {
            source + &format!("\njoined[{name:?}] = ((module) => {{\n{text}\nreturn module.exports.run;\n}})({{ exports: {{}} }});")
        })
    }

    /// The Python file that does the same, if there is one.
    pub fn in_python(&self) -> Option<Self> {
        python_file(self.name.strip_suffix(".js")?)
    }

    /// That file, after those that it imports.
    pub fn python_files(&self) -> Vec<Self> {
        let own = self.in_python();
        let imports = own.iter().flat_map(|own| own.text.lines()).filter_map(imported);
        own.iter().filter_map(|_| python_file("unguard")).chain(imports).chain(own).collect()
    }

    /// Its Python as one program, which hands its `run` this JSON in base64.
    pub fn python_program(&self, given: &str) -> Option<String> {
        let files = self.python_files();
        let (guard, files) = files.split_first()?;
        let guard = guard.text.split_once('\n')?.1;
        let lines = files.iter().flat_map(|file| file.text.lines());
        let body = Vec::from_iter(lines.filter(|line| imported(line).is_none())).join("\n ");
        // In a function its names find each other, whatever namespaces a service hands to `exec`.
        Some(format!(
            "# sandproof begins\n{guard}def sandproof():\n {body}\n main(run, {given:?})\nunguarded(sandproof)()\n# sandproof ends\n"
        ))
    }
}

/// The file of ours that a line of Python imports.
fn imported(line: &str) -> Option<Plugin> {
    python_file(line.strip_prefix("from ")?.split_once(' ')?.0)
}

fn python_file(module: &str) -> Option<Plugin> {
    PYTHON.iter().find(|file| file.name.strip_suffix(".py") == Some(module)).copied()
}

/// The source of a user's plugin as an executor receives it: with `os`, but not our private kit.
pub fn with_prelude(backend: Backend, text: &str) -> String {
    runtime_of(backend, &[]).iter().map(|file| file.text).chain([text]).collect()
}
