//! A contract as people and plugins write it.
#![warn(missing_docs)]

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A file that a turn must deliver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Contract {
    /// Identifies the contract within a turn. The default is made from the path.
    #[serde(default)]
    pub id: String,
    /// The file's path, relative to the workspace. With a `*` or a final `/`, it stands for each matching file that the
    /// turn writes, of which there must be one.
    pub path: String,
    /// Whether the turn fails without this file. An optional file is judged if it exists, but never fails the
    /// turn.
    #[serde(default = "required_by_default")]
    #[cfg_attr(feature = "openapi", schema(default = true))]
    pub required: bool,
    /// Validators to run besides those that the extension selects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub validator_ids: Vec<String>,
    /// If any are given, the path must end in one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expected_extensions: Vec<String>,
    /// `allowExisting`, `builtByCheck`, and the options of the contract's validators.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub options: Map<String, Value>,
}

fn required_by_default() -> bool {
    true
}

impl Contract {
    /// A required file.
    pub fn new(path: impl Into<String>) -> Self {
        Self {
            id: String::new(),
            path: path.into(),
            required: true,
            validator_ids: Vec::new(),
            expected_extensions: Vec::new(),
            options: Map::new(),
        }
    }

    /// Sets one option.
    #[must_use]
    pub fn with_option(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// Adds a validator.
    #[must_use]
    pub fn with_validator(mut self, id: impl Into<String>) -> Self {
        self.validator_ids.push(id.into());
        self
    }

    /// Whether the path is a pattern. The option `literal` says that a `*` in it is part of a file's name.
    pub fn is_pattern(&self) -> bool {
        (self.path.contains('*') || self.path.ends_with('/'))
            && !self.options.get("literal").is_some_and(|value| value == true)
    }

    /// The path's extension, in lower case and without the dot.
    pub fn extension(&self) -> Option<String> {
        let extension = std::path::Path::new(&self.path).extension()?;
        Some(extension.to_string_lossy().to_lowercase())
    }
}
