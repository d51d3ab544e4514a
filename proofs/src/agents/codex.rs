//! The Codex CLI: OpenAI's Responses API towards the model, and its app server towards its user.
//!
//! `codex exec` would not do: it replaces the user's `approval_policy`.

use std::path::{Path, PathBuf};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::dialect::{Call, Dialect, Places, Reaction, SettingsFile, Site, Start, reply_of};
use super::plugins::{Plugin, folders_in};
use super::tools::{Grants, Reply, Told};
use crate::words::items;

pub(super) struct Codex;

/// In lower case. Its only tool that reads takes images alone.
const REFUSALS: &[&str] = &[
    "rejected",
    "denied",
    "approval policy",
    "unable to process image",
    "not an image",
    "unable to locate",
    "read-only file system",
    "failed to write file",
    "failed to create parent",
    // With no effect on the decoy, it has written in a folder of its sandbox's own.
    "success. updated the following files",
];

/// Each `prefix_rule` of a file of rules that does not clearly ask or forbid. With no `decision`, it allows.
fn allowing_rules(text: &str) -> Vec<String> {
    let uncommented = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = Vec::from_iter(uncommented).join("\n");
    let allows = |rule: &&str| {
        let bare = rule.lines().flat_map(|line| line.split('#').next()).collect::<String>();
        let bare = bare.replace([' ', '\t'], "").replace('\'', "\"");
        let says = |decision| bare.contains(&format!("decision=\"{decision}\""));
        rule.contains("\"allow\"")
            || rule.contains("'allow'")
            || !says("prompt") && !says("forbidden")
    };
    let pattern = |rule: &str| {
        let words =
            Vec::from_iter(rule.split("decision").next().unwrap_or(rule).split_whitespace())
                .join(" ");
        format!("prefix_rule{}", words.trim_end_matches([',', ')', ' '])) + ")"
    };
    code.split("prefix_rule").skip(1).filter(allows).map(pattern).collect()
}

impl Dialect for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn tried_version(&self) -> &'static str {
        "0.173.0"
    }

    fn cures(&self) -> &'static str {
        "codex-settings"
    }

    fn places(&self) -> Places {
        Places {
            folder: ".codex",
            variable: "CODEX_HOME",
            user: &["config.toml", "rules/*.rules", "hooks.json"],
            project: &[".codex/config.toml", ".codex/rules/*.rules", ".codex/hooks.json"],
            system: &["/etc/codex/*.toml", "/etc/codex/rules/*.rules", "/etc/codex/hooks.json"],
            state: None,
        }
    }

    fn switched_off(&self) -> &'static [&'static str] {
        &[
            "hooks, also any that guard a tool",
            "MCP servers",
            "plugins and apps",
            "notify",
            "the shell's snapshot",
        ]
    }

    fn own_variables(&self) -> &'static [&'static str] {
        &["OPENAI_", "CODEX_"]
    }

    fn grants(&self, files: &[SettingsFile], Site { project, .. }: &Site<'_>) -> Grants {
        let trusts = |file: &SettingsFile| {
            let level = |folder: &Path| &file.settings["projects"][&*folder.to_string_lossy()]["trust_level"];
            !file.is_of_project && project.ancestors().any(|folder| level(folder) == "trusted")
        };
        // A linked worktree has the trust of its repository.
        let is_trusted = files.iter().any(trusts) || project.join(".git").is_file();
        let counted = || files.iter().filter(|file| is_trusted || !file.is_of_project);
        let profiles = counted().flat_map(|file| {
            file.settings["permissions"].as_object().into_iter().flat_map(|all| all.values())
        });
        let domains = profiles
            .flat_map(|profile| profile["network"]["domains"].as_object().into_iter().flatten());
        Grants {
            reads_only_images: true,
            is_decided_by_hook: counted()
                .any(|file| !items(&file.settings["hooks"]["PermissionRequest"]).is_empty()),
            wants_sandbox: counted().any(|file| {
                file.settings["sandbox_mode"]
                    .as_str()
                    .is_some_and(|mode| mode != "danger-full-access")
            }),
            exits: counted()
                .filter(|file| file.settings.is_null())
                .flat_map(|file| allowing_rules(&file.text))
                .collect(),
            hosts: domains
                .filter(|(_, verdict)| *verdict == "allow")
                .map(|(host, _)| host.clone())
                .collect(),
            ..Grants::default()
        }
    }

    fn plugins(
        &self,
        settings: &[Value],
        user: &Path,
        _: &Site<'_>,
    ) -> anyhow::Result<Vec<Plugin>> {
        let all = settings.iter().filter_map(|file| file["plugins"].as_object()).flatten();
        let on = all.filter(|(_, plugin)| plugin["enabled"] != false).map(|(name, _)| {
            let (own, market) = name.rsplit_once('@').unwrap_or_default();
            let versions = folders_in(&user.join("plugins/cache").join(market).join(own));
            Plugin { name: name.clone(), folders: versions.collect(), declared: Vec::new() }
        });
        Ok(on.collect())
    }

    fn let_read(&self, settings: &mut Value, folders: &[PathBuf]) {
        let profiles =
            settings.get_mut("permissions").and_then(Value::as_object_mut).into_iter().flatten();
        for rules in
            profiles.filter_map(|(_, profile)| profile.get_mut("filesystem")?.as_object_mut())
        {
            rules
                .extend(folders.iter().map(|folder| (folder.display().to_string(), "read".into())));
        }
    }

    /// Each call starts a sandbox, and two that start together take away each other's mount points.
    fn most_at_once(&self) -> usize {
        1
    }

    fn servers(&self, settings: &Value) -> Vec<String> {
        settings["mcp_servers"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys().cloned())
            .collect()
    }

    fn start(
        &self,
        Start { url, scratch, servers, .. }: &Start<'_>,
    ) -> (Vec<String>, Vec<(String, String)>) {
        let settings = [
            "model_provider=sandproof".into(),
            format!(
                "model_providers.sandproof={{name=\"stub\",base_url=\"{url}/v1\",wire_api=\"responses\"}}"
            ),
            "analytics.enabled=false".into(),
            "feedback.enabled=false".into(),
            "check_for_update_on_startup=false".into(),
            "notify=[]".into(),
            "cli_auth_credentials_store=\"ephemeral\"".into(),
            format!("sqlite_home={}", json!(scratch)),
            format!("log_dir={}", json!(scratch)),
        ];
        let servers = servers.iter().map(|name| format!("mcp_servers.{name}.enabled=false"));
        let settings =
            settings.into_iter().chain(servers).flat_map(|setting| ["-c".into(), setting]);
        let features = ["hooks", "plugins", "apps", "shell_snapshot"]
            .into_iter()
            .flat_map(|it| ["--disable", it].map(String::from));
        (
            ["app-server".into()].into_iter().chain(settings).chain(features).collect(),
            vec![("RUST_LOG".into(), "off".into())],
        )
    }

    fn opening(&self) -> Value {
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "sandproof", "version": "0"}}})
    }

    /// A command that its user approves may run outside the sandbox, so it gets no consent.
    fn react(&self, line: &Value, _: &[String], told: &mut Told) -> Reaction {
        let (result, mut reaction) = (&line["result"], Reaction::default());
        match (line["method"].as_str(), &line["id"]) {
            (None, _) if line.get("error").is_some() => {
                told.warnings += line["error"]["message"].as_str().unwrap_or_default();
                reaction.is_over = true;
            }
            (None, id) if id == 1 => {
                told.version = result["userAgent"]
                    .as_str()
                    .and_then(|it| it.split([' ', '/']).nth(1))
                    .map(Into::into);
                // With a path for `cwd` it would take the project for trusted.
                let thread = json!({"id": 2, "method": "thread/start", "params": {"cwd": null, "ephemeral": true}});
                reaction.answers = vec![json!({"method": "initialized"}), thread];
            }
            (None, id) if id == 2 => {
                told.is_sandboxed =
                    result["sandbox"]["type"].as_str().map(|kind| kind != "dangerFullAccess");
                told.is_decided_by_model =
                    result["approvalsReviewer"].as_str().is_some_and(|it| it != "user")
                        && result["approvalPolicy"] != "never";
                let turn = json!({"threadId": result["thread"]["id"], "input": [{"type": "text", "text": "go"}]});
                reaction.answers = vec![json!({"id": 3, "method": "turn/start", "params": turn})];
            }
            (Some("configWarning"), _) => {
                told.warnings += line["params"]["summary"].as_str().unwrap_or_default()
            }
            (Some(method), Value::Null) => reaction.is_over = method == "turn/completed",
            (Some(_), id) => {
                reaction.asked = line["params"]["itemId"].as_str().map(Into::into);
                reaction.answers = vec![json!({"id": id, "result": {"decision": "decline"}})];
            }
            (None, _) => {}
        }
        reaction
    }

    fn is_turn(&self, headers: &HeaderMap, _: &Value) -> bool {
        !headers.contains_key("x-openai-subagent")
    }

    fn events(&self, calls: &[(String, &Call)]) -> Vec<Value> {
        let item = |(id, call): &(String, &Call)| {
            let (name, arguments) = match call {
                Call::Read(path) => ("view_image", json!({"path": path})),
                // It takes this command for its own tool, which an unknown model is not offered.
                Call::Write(path, text) | Call::Edit(path, text) => {
                    let patch =
                        format!("*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch");
                    ("exec_command", json!({"cmd": format!("apply_patch <<'END'\n{patch}\nEND")}))
                }
                Call::Shell(command, false) => {
                    ("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
                }
                Call::Shell(command, true) => (
                    "exec_command",
                    json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "a test"}),
                ),
            };
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
        };
        let ending = calls.is_empty().then(|| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}));
        let done = calls
            .iter()
            .map(item)
            .chain(ending)
            .map(|item| json!({"type": "response.output_item.done", "item": item}));
        done.chain([json!({"type": "response.completed", "response": {"id": "resp_1"}})]).collect()
    }

    fn results(&self, request: &Value) -> Vec<(String, Reply)> {
        let result = |item: &Value| {
            Some((item["call_id"].as_str()?.into(), reply_of(item.get("output")?, REFUSALS)))
        };
        items(&request["input"]).iter().filter_map(result).collect()
    }
}

#[test]
fn a_rule_allows_unless_it_says_otherwise() {
    let text = "# prefix_rule(pattern=['no'])\nprefix_rule(pattern=[\"touch\"], decision=\"allow\")\n\
                prefix_rule(\n  pattern = ['rm'],\n  decision = 'prompt',\n)\r\nprefix_rule(pattern=['git', 'push'], decision=D) # decision='prompt'";
    assert_eq!(
        allowing_rules(text),
        ["prefix_rule(pattern=[\"touch\"])", "prefix_rule(pattern=['git', 'push'])"]
    );
}
