//! The request that is evaluated, and its right answer.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

const PLUGIN: &str = "module.exports.isBot = (author) => author.endsWith('[bot]');";

/// Conditions, each with whether it holds of the pull request.
const CONDITIONS: [(&str, bool); 5] = [
    ("files | some(match('src/**/*.rs'))", true),
    ("files | all(extension('.md'))", false),
    ("author | isBot and not draft", true),
    ("changes.added + changes.deleted > 500", false),
    ("labels | includes('bug') and title | lower | startsWith('fix')", true),
];

/// Rules and one plugin over a pull request.
#[derive(Clone, Copy)]
pub struct Workload {
    pub files: usize,
    pub rules: usize,
}

/// A request's text, and the names of the rules that match.
pub struct Case {
    pub line: Vec<u8>,
    matches: Value,
}

impl Workload {
    pub const USUAL: Self = Self { files: 20, rules: 5 };

    /// The rules' names hold `serial`, so no other request has the same answer.
    pub fn case(self, serial: usize) -> Case {
        let (mut rules, mut matches) = (Map::new(), Vec::new());
        for (index, (condition, holds)) in CONDITIONS.iter().cycle().take(self.rules).enumerate() {
            let name = format!("rule-{serial}-{index}");
            let run = json!([{"action": "add-label", "args": {"label": name}}]);
            matches.extend(holds.then(|| name.clone()));
            rules.insert(name, json!({"if": condition, "run": run}));
        }
        let files: Vec<_> = (0..self.files).map(|n| format!("src/part-{n}/module.rs")).collect();
        let request = json!({
            "kind": "custom_rules",
            "ctx": {
                "author": "updater[bot]",
                "title": "Fix a crash on empty input",
                "draft": false,
                "labels": ["bug", "p1"],
                "changes": {"added": 40, "deleted": 2},
                "files": files,
            },
            "config": {"custom_rules": rules},
            "plugin_sources": [{"filename": "bots.js", "source": PLUGIN}],
        });
        Case { line: format!("{request}\n").into_bytes(), matches: matches.into() }
    }
}

impl Case {
    /// Checks an executor's report.
    pub fn check_report(&self, report: &[u8]) -> Result<()> {
        self.check(report, "result")
    }

    /// Checks what a bare guest wrote.
    pub fn check_reply(&self, reply: &[u8]) -> Result<()> {
        self.check(reply, "matchedRuleNames")
    }

    fn check(&self, text: &[u8], key: &str) -> Result<()> {
        let right = serde_json::from_slice(text).is_ok_and(|it: Value| it[key] == self.matches);
        ensure!(right, "a wrong answer: {:.500}", String::from_utf8_lossy(text));
        Ok(())
    }
}
