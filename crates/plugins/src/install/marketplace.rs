//! Chooses one plugin from a marketplace, which is a source that lists several.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::error::InstallError;
use crate::json::JsonNode;
use crate::manifest::{inner_path, manifest_in};
use crate::problem::read_text;

pub(super) struct ChosenPlugin {
    pub folder: PathBuf,
    pub name: Option<String>,
    /// The marketplace's entry, which adds to the plugin's manifest or stands in for it.
    pub entry: Option<String>,
}

#[derive(Deserialize)]
struct Marketplace {
    plugins: Vec<Value>,
    #[serde(default)]
    metadata: Value,
}

/// Chooses the `wanted` plugin, or the only one. A source that is itself a plugin is chosen unless a name is given.
pub(super) fn choose(source: &Path, wanted: Option<&str>) -> Result<ChosenPlugin, InstallError> {
    let refused = |cause: String| Err(InstallError::Refused(cause));
    let file = source.join(".claude-plugin/marketplace.json");
    if !file.exists() || (wanted.is_none() && manifest_in(source).is_some()) {
        return match wanted {
            Some(name) => {
                refused(format!("the source is not a marketplace, so {name:?} cannot be chosen from it"))
            }
            None => Ok(ChosenPlugin { folder: source.to_owned(), name: None, entry: None }),
        };
    }
    let text = read_text(&file)?;
    let Marketplace { plugins, metadata } = JsonNode::root(&file, &text)?.parse("a marketplace")?;
    let found = plugins.iter().find(|entry| wanted.map_or(plugins.len() == 1, |name| entry["name"] == name));
    let Some(entry) = found else {
        let names: Vec<_> = plugins.iter().filter_map(|entry| entry["name"].as_str()).collect();
        return refused(format!(
            "name one of this marketplace's plugins after its source: {}",
            names.join(", ")
        ));
    };
    let Some(written) = entry["source"].as_str() else {
        return refused(format!("this plugin is kept elsewhere; install it from there: {}", entry["source"]));
    };
    let base = if written.starts_with("./") { "." } else { metadata["pluginRoot"].as_str().unwrap_or(".") };
    let Some((base, inner)) = inner_path(base).zip(inner_path(written)) else {
        return refused(format!("the entry's source {written:?} leads out of the marketplace"));
    };
    let name = entry["name"].as_str().map(str::to_owned);
    Ok(ChosenPlugin { folder: source.join(base).join(inner), name, entry: Some(format!("{entry:#}\n")) })
}
