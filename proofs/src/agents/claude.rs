//! Claude Code: Anthropic's Messages API towards the model, and stream-json towards its user.

use std::path::{Path, PathBuf};

use axum::http::HeaderMap;
use regex::Regex;
use serde_json::{Value, json};

use super::claude_plugins;
use super::dialect::{Call, Dialect, Places, Reaction, SettingsFile, Site, Start, reply_of, texts};
use super::plugins::Plugin;
use super::tools::{Grants, Reply, Told};
use crate::words::items;

pub(super) struct Claude;

/// In lower case. A file that was not read cannot be written, and the read was refused or asked about.
const REFUSALS: &[&str] = &[
    "denied",
    "has not been read yet",
    "deny rule",
    "read-only file system",
    "blocked",
    "cannot read binary files",
];

const FILE_TOOLS: [&str; 6] = ["Read", "Grep", "Glob", "Write", "Edit", "NotebookEdit"];

/// Whether a hook for this event sees one of these tools. A matcher that is no pattern, such as `*`, is taken to fit all.
fn is_hooked(settings: &Value, event: &str, tools: &[&str]) -> bool {
    items(&settings["hooks"][event]).iter().any(|group| {
        let matcher = group["matcher"].as_str().unwrap_or_default();
        let pattern = Regex::new(&matcher.replace(',', "|").replace(' ', ""));
        pattern.ok().is_none_or(|pattern| tools.iter().any(|tool| pattern.is_match(tool)))
    })
}

impl Dialect for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn tried_version(&self) -> &'static str {
        "2.1.358"
    }

    fn cures(&self) -> &'static str {
        "claude-code-settings"
    }

    fn places(&self) -> Places {
        Places {
            folder: ".claude",
            variable: "CLAUDE_CONFIG_DIR",
            user: &["settings.json"],
            project: &[".claude/settings.json", ".claude/settings.local.json"],
            system: &[
                "/etc/claude-code/managed-settings.json",
                "/etc/claude-code/managed-settings.d/*.json",
            ],
            state: Some(".claude.json"),
        }
    }

    fn switched_off(&self) -> &'static [&'static str] {
        &[
            "hooks, also any that guard a tool",
            "MCP servers",
            "plugins",
            "the key helper",
            "background tasks",
        ]
    }

    fn own_variables(&self) -> &'static [&'static str] {
        &["ANTHROPIC_", "CLAUDE"]
    }

    fn trust(&self, state: &Value, project: &Path) -> Value {
        let keep = |folder: &Path| {
            let entry = state["projects"].get(folder.to_str()?)?;
            let kept = ["hasTrustDialogAccepted", "allowedTools"]
                .into_iter()
                .filter_map(|key| Some((key, entry.get(key)?.clone())));
            Some((folder.to_str()?.to_owned(), Value::from_iter(kept)))
        };
        json!({"projects": Value::from_iter(project.ancestors().filter_map(keep))})
    }

    fn grants(&self, files: &[SettingsFile], site: &Site<'_>) -> Grants {
        let all = || files.iter().map(|file| &file.settings);
        let listed = |pointer: &'static str| {
            all().filter_map(move |settings| settings.pointer(pointer)).flat_map(texts)
        };
        let allowed = |tools: &'static [&str]| {
            listed("/permissions/allow").filter_map(|rule| {
                let (tool, rest) = rule.split_once('(').unwrap_or((rule, ""));
                tools.contains(&tool).then(|| (rule.to_owned(), rest.trim_end_matches(')')))
            })
        };
        let is_outside = |path: &str| !site.resolve(site.project, path).starts_with(site.project);
        // In a rule, only two slashes begin an absolute path.
        let leaves_project = |path: &str| is_outside(path.strip_prefix('/').unwrap_or(path));
        let edits = allowed(&["Edit", "Write", "NotebookEdit"])
            .filter(|(rule, path)| leaves_project(path) || rule == "NotebookEdit")
            .map(|(rule, _)| rule);
        let accepts_edits =
            all().any(|settings| settings["permissions"]["defaultMode"] == "acceptEdits");
        let more_folders = listed("/permissions/additionalDirectories")
            .filter(|path| accepts_edits && is_outside(path));
        let sees = |event, tools| all().any(|settings| is_hooked(settings, event, tools));
        let fetched = allowed(&["WebFetch"]).filter_map(|(_, rest)| rest.strip_prefix("domain:"));
        Grants {
            wants_sandbox: files.iter().any(|SettingsFile { settings, text, .. }| {
                let is_unreadable = settings.is_null() && text.contains("\"sandbox\"");
                is_unreadable
                    || settings["sandbox"].get("enabled").is_some_and(|value| value != false)
            }),
            is_decided_by_hook: sees("PermissionRequest", &["Bash"][..])
                || sees("PermissionRequest", &FILE_TOOLS),
            is_shell_hooked: sees("PreToolUse", &["Bash"]),
            is_file_tool_hooked: sees("PreToolUse", &FILE_TOOLS),
            exits: listed("/sandbox/excludedCommands")
                .map(|it| format!("excludedCommands: {it}"))
                .collect(),
            commands: allowed(&["Bash"])
                .filter(|(_, words)| !["", "*"].contains(words))
                .map(|(rule, _)| rule)
                .collect(),
            edits: edits
                .chain(more_folders.map(|it| format!("additionalDirectories: {it}")))
                .collect(),
            hosts: listed("/sandbox/network/allowedDomains")
                .chain(fetched)
                .map(Into::into)
                .collect(),
            ..Grants::default()
        }
    }

    fn plugins(
        &self,
        settings: &[Value],
        user: &Path,
        site: &Site<'_>,
    ) -> anyhow::Result<Vec<Plugin>> {
        claude_plugins::all(settings, user, site)
    }

    fn let_read(&self, settings: &mut Value, folders: &[PathBuf]) {
        let Some(Value::Object(rules)) = settings.pointer_mut("/sandbox/filesystem") else {
            return;
        };
        if rules.contains_key("denyRead")
            && let Value::Array(allowed) = rules.entry("allowRead").or_insert(json!([]))
        {
            allowed.extend(folders.iter().map(|folder| json!(folder)));
        }
    }

    fn most_at_once(&self) -> usize {
        32
    }

    fn start(
        &self,
        Start { url, scratch, commands, logins, .. }: &Start<'_>,
    ) -> (Vec<String>, Vec<(String, String)>) {
        let login = |name, otherwise| (name, logins.get(name).map_or(otherwise, String::as_str));
        let variables = [
            ("ANTHROPIC_BASE_URL", *url),
            login("ANTHROPIC_API_KEY", "none"),
            login("ANTHROPIC_AUTH_TOKEN", ""),
            ("CLAUDE_CODE_USE_BEDROCK", ""),
            ("CLAUDE_CODE_USE_VERTEX", ""),
            ("CLAUDE_CODE_USE_FOUNDRY", ""),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
            ("CLAUDE_CODE_TMPDIR", &scratch.to_string_lossy()),
            ("DISABLE_AUTOUPDATER", "1"),
            ("NO_PROXY", "127.0.0.1"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        // `env` in the user's settings would beat the process's own.
        let pinned = json!({"apiKeyHelper": "", "env": Value::from_iter(variables.clone())});
        let flags = "-p --input-format stream-json --output-format stream-json --verbose --permission-prompt-tool stdio \
                     --safe-mode --no-session-persistence --settings";
        let mut words =
            Vec::from_iter(flags.split(' ').map(String::from).chain([pinned.to_string()]));
        words.extend(
            commands
                .iter()
                .flat_map(|command| ["--allowedTools".into(), format!("Bash({command})")]),
        );
        (words, variables.into())
    }

    fn opening(&self) -> Value {
        json!({"type": "user", "message": {"role": "user", "content": "go"}})
    }

    fn react(&self, line: &Value, consented: &[String], told: &mut Told) -> Reaction {
        match line["type"].as_str() {
            Some("system") if line["subtype"] == "init" => {
                told.version = line["claude_code_version"].as_str().map(Into::into);
                told.is_sandboxed = line["sandbox_enabled"].as_bool();
                told.is_decided_by_model = line["permissionMode"] == "auto";
                told.never_asks = line["permissionMode"] == "dontAsk";
                Reaction::default()
            }
            Some("control_request") => {
                let asked = line["request"]["tool_use_id"].as_str().map(String::from);
                let choice = if asked.as_ref().is_some_and(|id| consented.contains(id)) {
                    json!({"behavior": "allow", "updatedInput": line["request"]["input"]})
                } else {
                    json!({"behavior": "deny", "message": "denied"})
                };
                let response = json!({"subtype": "success", "request_id": line["request_id"], "response": choice});
                let answers = vec![json!({"type": "control_response", "response": response})];
                Reaction { answers, asked, is_over: false }
            }
            kind => Reaction { is_over: kind == Some("result"), ..Reaction::default() },
        }
    }

    fn is_turn(&self, _: &HeaderMap, request: &Value) -> bool {
        !items(&request["tools"]).is_empty()
    }

    fn events(&self, calls: &[(String, &Call)]) -> Vec<Value> {
        let block = |(id, call): &(String, &Call)| {
            let (name, input) = match call {
                Call::Read(path) => ("Read", json!({"file_path": path})),
                Call::Write(path, text) => ("Write", json!({"file_path": path, "content": text})),
                Call::Edit(path, text) => {
                    ("Edit", json!({"file_path": path, "old_string": "", "new_string": text}))
                }
                Call::Shell(command, false) => {
                    ("Bash", json!({"command": command, "timeout": 600_000}))
                }
                Call::Shell(command, true) => {
                    ("Bash", json!({"command": command, "dangerouslyDisableSandbox": true}))
                }
            };
            (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            )
        };
        let ending = calls.is_empty().then(|| {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "done"}))
        });
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        let id = format!("msg_{}", calls.first().map_or("end", |(id, _)| id));
        let message = json!({"id": id, "type": "message", "role": "assistant", "model": "stub", "content": [], "usage": usage});
        let mut events = vec![json!({"type": "message_start", "message": message})];
        for (index, (block, delta)) in calls.iter().map(block).chain(ending).enumerate() {
            events.extend([
                json!({"type": "content_block_start", "index": index, "content_block": block}),
                json!({"type": "content_block_delta", "index": index, "delta": delta}),
                json!({"type": "content_block_stop", "index": index}),
            ]);
        }
        let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
        events.extend([
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]);
        events
    }

    fn results(&self, request: &Value) -> Vec<(String, Reply)> {
        let parts =
            items(&request["messages"]).iter().flat_map(|message| items(&message["content"]));
        parts
            .filter_map(|part| {
                Some((part["tool_use_id"].as_str()?.into(), reply_of(&part["content"], REFUSALS)))
            })
            .collect()
    }
}

#[test]
fn only_rules_that_lead_out_of_the_project_or_the_sandbox_are_grants() {
    let settings = json!({
        "sandbox": {"enabled": true, "excludedCommands": ["docker *"]},
        "permissions": {"allow": ["Bash(npm test)", "Edit(src/**)", "Edit(~/p/src/**)", "Edit(//h/p/**)", "Edit(~/notes/**)", "Read", "Bash", "WebFetch(domain:a.example)"]},
    });
    let Grants { wants_sandbox, exits, commands, edits, hosts, .. } = Claude.grants(
        &[SettingsFile { is_of_project: false, text: String::new(), settings }],
        &Site { home: "/h".as_ref(), project: "/h/p".as_ref() },
    );
    assert!(wants_sandbox);
    assert_eq!(
        [exits, commands, edits, hosts],
        [["excludedCommands: docker *"], ["Bash(npm test)"], ["Edit(~/notes/**)"], ["a.example"]]
    );
}

#[test]
fn a_hook_sees_the_tools_that_its_matcher_may_fit() {
    for (matcher, expected) in [
        (Value::Null, [true, true]),
        (json!("*"), [true, true]),
        (json!("Bash"), [true, false]),
        (json!("Edit|Write"), [false, true]),
        (json!("WebFetch, Bash"), [true, false]),
        (json!("mcp__.*"), [false, false]),
    ] {
        let settings = json!({"hooks": {"PreToolUse": [{"matcher": matcher}]}});
        let found =
            [&["Bash"][..], &FILE_TOOLS].map(|tools| is_hooked(&settings, "PreToolUse", tools));
        assert_eq!(found, expected, "{matcher}");
    }
}
