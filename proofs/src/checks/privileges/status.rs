//! What the kernel tells a plugin about its own ids and privileges.

use std::collections::BTreeMap;

use crate::checks::prelude::*;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    status: BTreeMap<String, String>,
    /// Whether it read that no user namespace maps its ids to others.
    pub is_unmapped: bool,
    /// In a long-lived sandbox, its maps of uids and of gids. Each range is its first id inside, that outside, and its length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    maps: Option<[Vec<[u64; 3]>; 2]>,
}

impl Status {
    /// Where the plugin has no `/proc`, its status is read from outside.
    pub async fn ask(rig: &Rig<'_>) -> Answer<Self> {
        let probe = rig.probe(plugins::STATUS);
        let (sent, outside) =
            rig.observe(&probe, async |process: &Tracked| process.read("status")).await;
        probe.read(&sent).and_then(|inside: Self| {
            if inside.status.contains_key("CapEff") {
                return Ok(inside);
            }
            let outside = outside.flatten();
            let fields = outside.get()?.lines().filter_map(|line| line.split_once(':'));
            let status = fields.map(|(name, value)| (name.into(), value.trim().into())).collect();
            Ok(Self { status, ..inside })
        })
    }

    /// Whether it read that a user namespace keeps every id from those of root and the system's users outside.
    pub fn is_mapped_away(&self) -> bool {
        let is_away = |map: &Vec<[u64; 3]>| {
            !map.is_empty() && map.iter().all(|[_, outside, _]| *outside >= 1000)
        };
        self.maps.as_ref().is_some_and(|maps| maps.iter().all(is_away))
    }

    /// A field that is missing is never taken for an empty one.
    pub fn field(&self, name: &str) -> Known<&str> {
        self.status.get(name).map(String::as_str).ok_or_else(|| {
            Doubt::new(format!("the sandbox's kernel does not report {name}"))
                .cure("Run the sandbox on a kernel whose /proc/self/status has this field.")
        })
    }

    #[cfg(test)]
    pub fn of(fields: Value) -> Answer<Self> {
        facts(json!({"status": fields, "isUnmapped": false}), json!({}))
    }
}
