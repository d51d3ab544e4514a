//! The policy's profile, limits, allowances, unprotected paths and network.

use super::change::{Change, Effect};
use super::layout::{self, Layout};
use crate::policy::Policy;
use crate::quantity::{toml_size, toml_time};
use crate::run::{Destination, Egress, Limits, Network, Terms, Writable};
use crate::text::toml_string;

const NONE: &str = "\"none\"";

/// A profile that drops promises stands for many waivers, so it needs a reason too.
pub(super) fn name_profile(
    layout: &mut Layout,
    policy: &Policy,
    terms: &Terms,
    reason: &str,
) -> Option<Change> {
    if policy.profiles.contains(&terms.profile) {
        return None;
    }
    let old = Vec::from_iter(policy.profiles.iter().map(String::as_str));
    let text = format!("profiles: {} -> {}", old.join(", "), terms.profile);
    layout::set(layout.root(), "profiles", &layout::list([toml_string(&terms.profile)]));
    if old.iter().any(|profile| terms.extends(profile)) {
        return Some(Change::new(Effect::Tighter, &text));
    }
    layout::comment(layout.root(), "profiles", reason);
    Some(Change::with_reason(&text))
}

/// Makes the policy grant what the run asked for, and no more.
pub(super) fn copy(layout: &mut Layout, policy: &Policy, terms: &Terms) -> Vec<Change> {
    let mut changes = copy_limits(layout, &policy.limits, &terms.limits);
    let usual = Terms::of_profile(&terms.profile).allow;
    let (granted, asked) = (policy.allow.over(usual), &terms.allow);
    let strings = |list: &[String]| Vec::from_iter(list.iter().map(|entry| toml_string(entry)));
    let paths = |list: &[Writable]| Vec::from_iter(list.iter().map(writable));
    for (table, key, old, new) in [
        ("allow", "env", strings(&granted.env), strings(&asked.env)),
        ("allow", "mounts", strings(&granted.mounts), strings(&asked.mounts)),
        ("allow", "writable", paths(&granted.writable), paths(&asked.writable)),
        ("protect", "except", strings(&policy.protect.except), strings(&terms.protect.except)),
    ] {
        changes.extend(copy_list(layout, table, key, &old, new));
    }
    if let Some(network) = &terms.network {
        changes.extend(copy_network(layout, policy.network.as_ref(), network));
    }
    changes
}

/// Each limit's key, its figure if it has one, and its value in TOML.
fn written(limits: &Limits) -> [(&'static str, Option<f64>, String); 8] {
    let size = |key, bytes: Option<u64>| {
        (key, bytes.map(|bytes| bytes as f64), bytes.map_or(NONE.into(), toml_size))
    };
    let number = |key, figure: Option<f64>| {
        (key, figure, figure.map_or(NONE.into(), |figure| figure.to_string()))
    };
    [
        ("deadline", Some(limits.deadline_ms as f64), toml_time(limits.deadline_ms)),
        size("memory", limits.memory_bytes),
        number("cpus", limits.cpus),
        number("pids", limits.pids.map(f64::from)),
        size("scratch", limits.scratch_bytes),
        size("output", limits.output_bytes),
        number("open_files", limits.open_files.map(f64::from)),
        number("monitor_pids", Some(limits.most_monitor_pids().into())),
    ]
}

fn copy_limits(layout: &mut Layout, granted: &Limits, asked: &Limits) -> Vec<Change> {
    let mut changes = Vec::new();
    for ((key, most, old), (_, figure, new)) in written(granted).into_iter().zip(written(asked)) {
        if figure == most {
            continue;
        }
        let is_looser = figure.unwrap_or(f64::INFINITY) > most.unwrap_or(f64::INFINITY);
        let effect = if is_looser { Effect::Looser } else { Effect::Tighter };
        changes.push(Change::new(effect, &format!("[limits] {key}: {old} -> {new}")));
        layout::set(layout.table("limits"), key, &new);
    }
    changes
}

/// `old` is the list of the file, in its order, or the default where the file is silent.
fn copy_list(
    layout: &mut Layout,
    table: &str,
    key: &str,
    old: &[String],
    new: Vec<String>,
) -> Vec<Change> {
    let gone = Vec::from_iter((0..old.len()).filter(|place| !new.contains(&old[*place])));
    let added = Vec::from_iter(new.iter().filter(|entry| !old.contains(entry)).cloned());
    let removed = Vec::from_iter(gone.iter().map(|place| old[*place].clone()));
    let mut changes = Vec::new();
    for (effect, verb, entries) in
        [(Effect::Tighter, "removed", &removed), (Effect::Looser, "added", &added)]
    {
        if !entries.is_empty() {
            let text = format!("[{table}] {key}: {verb} {}", entries.join(", "));
            changes.push(Change::new(effect, &text));
        }
    }
    if !changes.is_empty() {
        match layout.table(table) {
            table if table.contains_key(key) => layout::edit_list(table, key, &gone, added),
            table => layout::set(table, key, &layout::list(new)),
        }
    }
    changes
}

fn writable(entry: &Writable) -> String {
    let path = toml_string(&entry.path);
    if entry.is_plain() {
        return path;
    }
    let mut keys = vec![format!("path = {path}")];
    keys.extend(entry.size.map(|size| format!("size = {}", size.map_or(NONE.into(), toml_size))));
    keys.extend(entry.exec.then(|| "exec = true".into()));
    keys.extend(entry.shared.then(|| "shared = true".into()));
    format!("{{ {} }}", keys.join(", "))
}

/// Each key of a `[network]`, with its value unless that is the default.
fn network_keys(network: &Network) -> [(&'static str, Option<String>); 5] {
    let list = |hosts: &[Destination]| {
        let entries = hosts.iter().map(|host| toml_string(&host.to_string()));
        (!hosts.is_empty()).then(|| layout::list(entries))
    };
    let egress = Some(network.egress).filter(|egress| *egress != Egress::default());
    [
        ("egress", egress.map(|egress| toml_string(&egress.to_string()))),
        ("outside", network.outside.as_deref().map(toml_string)),
        ("proxy", network.proxy.as_deref().map(toml_string)),
        ("allowed", list(&network.allowed)),
        ("refused", list(&network.refused)),
    ]
}

fn copy_network(layout: &mut Layout, granted: Option<&Network>, asked: &Network) -> Option<Change> {
    let effect = match granted {
        Some(granted) if granted == asked => return None,
        Some(granted) if asked.beyond(granted).is_empty() => Effect::Tighter,
        _ => Effect::Looser,
    };
    let table = layout.table("network");
    let old = network_keys(&granted.cloned().unwrap_or_default());
    for ((key, old), (_, new)) in old.into_iter().zip(network_keys(asked)) {
        match new {
            _ if new == old => {}
            Some(text) => layout::set(table, key, &text),
            None => drop(table.remove(key)),
        }
    }
    let old = granted.map_or("none".into(), Network::describe);
    Some(Change::new(effect, &format!("[network]: {old} -> {}", asked.describe())))
}
