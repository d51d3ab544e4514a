//! Where Claude Code loads its plugins from.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::dialect::Site;
use super::plugins::{Plugin, folders_in, manifests, read_json};
use crate::words::{distinct, items};

/// `user` is the user's folder.
pub(super) fn all(settings: &[Value], user: &Path, site: &Site<'_>) -> anyhow::Result<Vec<Plugin>> {
    let folders_named = |variable: &str| {
        let set = settings.iter().filter_map(|file| file["env"][variable].as_str().map(Into::into));
        let lists = Vec::<String>::from_iter(set.chain(env::var(variable)));
        let paths = lists.iter().flat_map(|list| list.split(':')).filter(|path| !path.is_empty());
        Vec::from_iter(paths.map(|path| site.resolve(site.project, path)))
    };
    let stores =
        [vec![user.join("plugins")], folders_named("CLAUDE_CODE_PLUGIN_CACHE_DIR")].concat();
    let switches = settings.iter().filter_map(|file| file["enabledPlugins"].as_object()).flatten();
    let mut plugins = Vec::new();
    for name in distinct(switches.filter(|(_, is_on)| **is_on != false).map(|(name, _)| name)) {
        let (own, market) = name.rsplit_once('@').unwrap_or_default();
        if ["builtin", "skills-dir", "inline"].contains(&market) {
            continue;
        }
        let mut plugin = Plugin { name: name.clone(), ..Plugin::default() };
        let declared =
            |file: &Value| file["extraKnownMarketplaces"][market]["source"]["path"].clone();
        let mut tops = Vec::from_iter(settings.iter().map(declared));
        for store in &stores {
            for copy in items(&read_json(&store.join("installed_plugins.json"))?["plugins"][name]) {
                plugin.folders.extend(copy["installPath"].as_str().map(PathBuf::from));
                plugin.declared.push(copy["entryDeclarations"]["hooks"].clone());
            }
            tops.push(
                read_json(&store.join("known_marketplaces.json"))?[market]["installLocation"]
                    .clone(),
            );
        }
        for top in tops.iter().filter_map(Value::as_str) {
            add_listed(&mut plugin, own, &site.resolve(site.project, top))?;
        }
        plugins.push(plugin);
    }
    // These need no switch.
    let skills = [user.join("skills"), site.project.join(".claude/skills")];
    let mut loose = Vec::new();
    for folder in skills.iter().flat_map(|top| folders_in(top)) {
        loose.extend((!manifests(&folder)?.is_empty()).then_some(folder));
    }
    for top in folders_named("CLAUDE_CODE_PLUGIN_DIRS").into_iter().filter(|top| top.exists()) {
        loose.extend(folders_in(&top).chain([top]));
    }
    plugins.extend(loose.into_iter().map(|folder| Plugin {
        name: folder.file_name().unwrap_or_default().to_string_lossy().into(),
        folders: vec![folder],
        declared: Vec::new(),
    }));
    Ok(plugins)
}

/// A plugin that lies in its marketplace's folder is read in place.
fn add_listed(plugin: &mut Plugin, name: &str, market: &Path) -> anyhow::Result<()> {
    let listing = read_json(&market.join(".claude-plugin/marketplace.json"))?;
    let root = market.join(listing["metadata"]["pluginRoot"].as_str().unwrap_or_default());
    for entry in items(&listing["plugins"]).iter().filter(|entry| entry["name"] == name) {
        if let Some(source) = entry["source"].as_str() {
            plugin.folders.extend([market.join(source), root.join(source)]);
        }
        plugin.declared.push(entry["hooks"].clone());
    }
    Ok(())
}
