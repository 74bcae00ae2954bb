//! Choosing one plugin from a source that lists several.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::InstallError;
use crate::json::Node;
use crate::manifest::{existing, inner_path, manifest_in};
use crate::read_text;

pub(super) struct Chosen {
    pub folder: PathBuf,
    pub name: Option<String>,
    /// The marketplace's entry, which stands in for a missing manifest.
    pub manifest: Option<String>,
}

#[derive(Deserialize)]
struct Marketplace {
    plugins: Vec<Value>,
    #[serde(default)]
    metadata: Value,
}

pub(super) fn choose(source: &Path, wanted: Option<&str>) -> Result<Chosen, InstallError> {
    let refused = |cause: String| Err(InstallError::Refused(cause));
    let listing = existing(source, ".claude-plugin/marketplace.json");
    let Some(file) = listing.filter(|_| wanted.is_some() || manifest_in(source).is_none()) else {
        return match wanted {
            Some(name) => {
                refused(format!("the source is not a marketplace, so {name:?} cannot be chosen from it"))
            }
            None => Ok(Chosen { folder: source.to_owned(), name: None, manifest: None }),
        };
    };
    let text = read_text(&file)?;
    let Marketplace { plugins, metadata } = Node::root(&file, &text)?.parse("a marketplace")?;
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
    let base = metadata["pluginRoot"].as_str().filter(|_| !written.starts_with("./")).unwrap_or(".");
    let Some((base, inner)) = inner_path(base).zip(inner_path(written)) else {
        return refused(format!("the entry's source {written:?} leads out of the marketplace"));
    };
    let name = entry["name"].as_str().map(str::to_owned);
    Ok(Chosen { folder: source.join(base).join(inner), name, manifest: Some(format!("{entry:#}\n")) })
}
