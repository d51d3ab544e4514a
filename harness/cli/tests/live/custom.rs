//! The user's own proofs, from `--plugins`.

use libtest_mimic::Trial;

use crate::desk::Desk;
use crate::need::Need;
use crate::run::prove;
use crate::trial;

const PLUGIN: &str =
    "exports.exists = (path) => { try { os.lstat(path); return true; } catch { return false; } };";

const MANIFEST: &str = r#"
id = "custom/no-etc"
claim = "There is no /etc."
plugin = "paths.js"
expression = "'/etc' | exists"
expect = { result = false }

[control]
expression = "'/proc' | exists"
expect = { result = true }
"#;

const OURS: &str = "--plugins own --suite custom";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(a_custom_proof_holds_in_a_sandbox_and_breaks_outside, [Need::Cgroups]),
        trial!(a_failed_control_or_plugin_is_inconclusive, []),
        trial!(a_policy_pins_a_custom_proof_by_its_digest, [Need::Cgroups]),
    ]
}

fn desk(plugin: &str) -> Desk {
    let desk = Desk::new();
    desk.write("own/paths.js", plugin);
    desk.write("own/no-etc.toml", MANIFEST);
    desk
}

fn a_custom_proof_holds_in_a_sandbox_and_breaks_outside() {
    let desk = desk(PLUGIN);
    let inside = prove(&desk, &format!("{OURS} --runtime embedded"));
    assert_eq!(inside.breaks(&[]).ids("held"), ["custom/no-etc"].into());
    prove(&desk, &format!("{OURS} --sandbox-cmd {{host_guest}}")).breaks(&["custom/no-etc"]);
}

fn a_failed_control_or_plugin_is_inconclusive() {
    for plugin in ["exports.exists = () => false;", "exports.exists = ("] {
        let run = prove(&desk(plugin), &format!("{OURS} --sandbox-cmd {{host_guest}}"));
        assert_eq!(run.ids("inconclusive"), ["custom/no-etc"].into());
        run.done.exits(3);
    }
}

fn a_policy_pins_a_custom_proof_by_its_digest() {
    let desk = desk(PLUGIN);
    let run = prove(&desk, &format!("{OURS} --runtime embedded"));
    let digest = &run.proof("custom/no-etc")["digest"];
    let built_in: Vec<_> = sandproof_proofs::CATALOGUE.iter().map(|proof| proof.id).collect();
    desk.write(
        "gate.toml",
        format!("may_skip = {built_in:?}\n[custom]\n'custom/no-etc' = {digest}"),
    );
    let gated = format!("{OURS} --runtime embedded --policy gate.toml");
    prove(&desk, &gated).done.exits(0);
    desk.write("own/paths.js", "exports.exists = (path) => path === '/proc';");
    prove(&desk, &gated).done.exits(1).says("custom/no-etc");
}
