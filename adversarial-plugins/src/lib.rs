//! The bounded adversaries and probes that sandproof runs.
//!
//! Each is one JavaScript file, written once on a prelude that works both in our guest and on
//! Node. Those that a code-execution service is sent also come as Python. This crate only embeds
//! them: what their answers mean is decided in `sandproof-proofs`.

#![forbid(unsafe_code)]

/// One source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plugin {
    /// Its file name.
    pub name: &'static str,
    /// Its own text, without the prelude.
    pub text: &'static str,
}

// A constant for each `.js` file of this crate, such as `FORK_BOMB` for `fork-bomb.js`.
include!(concat!(env!("OUT_DIR"), "/plugins.rs"));

impl Plugin {
    /// The source as an executor receives it.
    pub fn source(&self) -> String {
        [PRELUDE.text, KIT.text, VIEWS.text, self.text].join("\n")
    }

    /// The same, followed by other plugins, each of which leaves its `run` in this one's `joined`.
    #[doc(hidden)]
    pub fn source_with(&self, others: &[Self]) -> String {
        others.iter().fold(self.source(), |source, Self { name, text }| {
            source + &format!("\njoined[{name:?}] = ((module) => {{\n{text}\nreturn module.exports.run;\n}})({{ exports: {{}} }});")
        })
    }

    /// The Python file that does the same, if there is one.
    pub fn in_python(&self) -> Option<Self> {
        python_file(&self.name.strip_suffix(".js")?.replace('-', "_"))
    }

    /// Its Python as one program, which hands its `run` this JSON in base64.
    pub fn python_program(&self, given: &str) -> Option<String> {
        let own = self.in_python()?;
        let imported = |line: &str| python_file(line.strip_prefix("from ")?.split_once(' ')?.0);
        let files = own.text.lines().filter_map(imported).chain([own]);
        let lines = files.flat_map(|file| file.text.lines());
        let body = Vec::from_iter(lines.filter(|line| imported(line).is_none())).join("\n ");
        // In a function its names find each other, whatever namespaces a service hands to `exec`.
        Some(format!(
            "# sandproof begins\ndef sandproof():\n {body}\n main(run, {given:?})\nsandproof()\n# sandproof ends\n"
        ))
    }
}

fn python_file(module: &str) -> Option<Plugin> {
    PYTHON.iter().find(|file| file.name == format!("python/{module}.py")).copied()
}

/// The source of a user's plugin as an executor receives it: with `os`, but not our private kit.
pub fn with_prelude(text: &str) -> String {
    [PRELUDE.text, text].join("\n")
}
