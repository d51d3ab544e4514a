//! What agent-sandbox's controller adds to the pods of a `SandboxTemplate`.

use serde_json::{Value, json};

use crate::json::name;

/// By this label its NetworkPolicy selects them. The controller adopts no pod that belongs to a Job.
const LABEL: &str = "agents.x-k8s.io/sandbox-template-ref-hash";

pub(crate) struct SandboxTemplate<'a>(&'a Value);

impl<'a> SandboxTemplate<'a> {
    pub fn of(document: &'a Value) -> Option<Self> {
        (document["kind"] == "SandboxTemplate").then_some(Self(document))
    }

    /// The 32-bit FNV-1a of its name.
    pub fn label(&self) -> (String, String) {
        let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        (LABEL.into(), format!("{:08x}", name(self.0).bytes().fold(0x811c_9dc5, step)))
    }

    /// The name of the NetworkPolicy that the controller keeps for it, unless it is told to keep none.
    pub fn policy_name(&self) -> Option<String> {
        (self.0["spec"]["networkPolicyManagement"] != "Unmanaged")
            .then(|| format!("{}-network-policy", name(self.0)))
    }

    /// That policy's rules. With none given, the controller opens it to the internet.
    pub fn rules(&self) -> &Value {
        &self.0["spec"]["networkPolicy"]
    }

    /// All that decides its network.
    pub fn network(&self) -> Value {
        json!([self.policy_name(), self.rules()])
    }
}

#[test]
fn the_label_is_the_controller_s_hash() {
    let document = json!({"kind": "SandboxTemplate", "metadata": {"name": "foobar"}});
    assert_eq!(SandboxTemplate::of(&document).unwrap().label().1, "bf9cf968");
}
