//! The small plugins that `bowline plugins new` writes.

use std::path::{Path, PathBuf};

use super::error::InstallError;
use super::files::{at, staging_folder, write};
use crate::manifest::check_name;

const MANIFEST: &str = r#"{
  "name": "NAME",
  "version": "0.1.0",
  "description": "DESCRIPTION"
}
"#;

const HOOKS: &str = r#"{
  "hooks": {
    "UserPromptSubmit": [
      { "hooks": [{ "type": "command", "command": "sh \"${CLAUDE_PLUGIN_ROOT}/hooks/today.sh\"" }] }
    ]
  }
}
"#;

const SCRIPT: &str = r#"#!/bin/sh
# The event arrives as JSON on standard input. What this prints reaches the model.
echo "Today is $(date +%Y-%m-%d)."
"#;

const SKILL: &str = "---
name: summary
description: Use when asked to summarise a file or a folder.
---

Lead with the conclusion. Give at most five points, and name the file that each comes from.
";

const DOMAIN: &str = r#"# The rules for one kind of task. This one is for meeting minutes: change it to fit yours.
skills = ["minutes"]

# The domain applies to a prompt that matches one of these.
[detect]
patterns = ['(?i)\bminutes\b.*\bmeeting\b', '(?i)\bmeeting minutes\b']

# The turn completes only when this file passes its validators.
[[artifacts]]
id = "minutes"
path = "minutes.md"
validatorIds = ["actions"]

[validators.actions]
command = 'python3 -B "${CLAUDE_PLUGIN_ROOT}/scripts/check.py"'
"#;

const DOMAIN_SKILL: &str = "---
name: minutes
description: Use when asked to write the minutes of a meeting.
---

Write minutes.md. List the decisions first. Then list each action as `- [ ] What to do (Owner)`.
";

const VALIDATOR: &str = r#""""Fails minutes in which an action has no owner. Exit 0 passes them, and exit 2 fails them."""

import json
import re
import sys
from pathlib import Path

path = Path(json.load(sys.stdin)["path"])
lines = path.read_text(encoding="utf-8-sig").splitlines()
issues = [
    {"code": "no_owner", "message": f"line {number}: name the action's owner in brackets"}
    for number, line in enumerate(lines, start=1)
    if line.startswith("- [ ]") and not re.search(r"\(.+\)\.?\s*$", line)
]
print(json.dumps(issues))
sys.exit(2 if issues else 0)
"#;

/// What a new plugin starts with.
#[derive(Clone, Copy)]
pub enum Template {
    /// One hook and one skill.
    Basic,
    /// A domain with a skill, a contract and a validator.
    Domain,
}

impl Template {
    fn description(self) -> &'static str {
        match self {
            Self::Basic => "Tells the model today's date, and how to write a summary",
            Self::Domain => "Holds meeting minutes to the rule that every action has an owner",
        }
    }

    fn files(self) -> [(&'static str, &'static str); 3] {
        match self {
            Self::Basic => {
                [("hooks/hooks.json", HOOKS), ("hooks/today.sh", SCRIPT), ("skills/summary/SKILL.md", SKILL)]
            }
            Self::Domain => [
                ("domain.toml", DOMAIN),
                ("scripts/check.py", VALIDATOR),
                ("skills/minutes/SKILL.md", DOMAIN_SKILL),
            ],
        }
    }

    /// A prompt that shows the plugin at work.
    pub fn sample_prompt(self) -> &'static str {
        match self {
            Self::Basic => "What day is it?",
            Self::Domain => "Write meeting minutes: we ship in May, and Ana books the venue",
        }
    }
}

/// Writes a working plugin as `parent/name`.
pub fn create(template: Template, name: &str, parent: &Path) -> Result<PathBuf, InstallError> {
    check_name(name)?;
    let target = parent.join(name);
    if target.symlink_metadata().is_ok() {
        return Err(InstallError::Refused(format!("{} exists already", target.display())));
    }
    let stage = staging_folder(parent)?;
    let draft = stage.path().join(name);
    let manifest = MANIFEST.replace("DESCRIPTION", template.description()).replacen("NAME", name, 1);
    write(&draft.join(".claude-plugin/plugin.json"), &manifest)?;
    for (path, text) in template.files() {
        write(&draft.join(path), text)?;
    }
    std::fs::rename(&draft, &target).map_err(at(&target))?;
    Ok(target)
}
