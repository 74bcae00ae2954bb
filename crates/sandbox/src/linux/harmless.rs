//! Recognises editors' and agents' settings that can neither run a program nor grant a right.
//!
//! Only what is listed here counts, since each new version of those programs may add a setting that does.

use std::path::Path;

use serde_json::Value;

/// The folders whose files can be judged.
const FOLDERS: [&str; 6] = [".bowline", ".claude", ".codex", ".cursor", ".gemini", ".vscode"];

/// Settings whose value does not matter. One that ends in a dot stands for all that begin with it.
const SETTINGS: &str = "$schema cSpell.ignoreWords cSpell.language cSpell.words diffEditor. editor. explorer. \
     files.associations files.autoSave files.encoding files.eol files.exclude files.insertFinalNewline \
     files.trimFinalNewlines files.trimTrailingWhitespace files.watcherExclude includeCoAuthoredBy model \
     outputStyle permissions.ask permissions.deny python.analysis.typeCheckingMode recommendations search. theme \
     unwantedRecommendations version window.title window.zoomLevel workbench.colorCustomizations \
     workbench.colorTheme workbench.editor. workbench.iconTheme";

/// The keys that a rule's front matter may have.
const FRONT_MATTER: [&str; 5] = ["alwaysApply", "description", "globs", "name", "paths"];

/// Whether a protected path is of a kind that can be harmless. A git hook, for one, never is.
pub(super) fn can_be(top: &Path) -> bool {
    top.ends_with(".mcp.json") || FOLDERS.iter().any(|name| top.ends_with(name))
}

/// Whether a file at or below such a path is harmless with this content.
pub(super) fn is_file(name: &Path, content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}').trim();
    match name.extension().and_then(|extension| extension.to_str()) {
        _ if text.is_empty() => true,
        Some("json") => match jsonc_parser::parse_to_serde_value(text, &Default::default()) {
            Ok(value) => sets_nothing_else("", &value),
            // Editors also read JSON with faults, but find no setting outside braces.
            Err(_) => !text.contains('{'),
        },
        Some("txt") => true,
        Some("mdc") => has_plain_front_matter(text),
        // Skills and commands run what follows a `!`.
        Some("md") => has_plain_front_matter(text) && !["!`", "``!", "~!"].iter().any(|it| text.contains(it)),
        _ => false,
    }
}

/// Whether `value`, which is at the dotted path `key`, holds only listed settings.
fn sets_nothing_else(key: &str, value: &Value) -> bool {
    let is_listed = |it: &str| if it.ends_with('.') { key.starts_with(it) } else { key == it };
    SETTINGS.split(' ').any(is_listed)
        || match value {
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.iter().all(|(name, inner)| match key {
                // VS Code groups a language's settings under a key such as `[python]`.
                "" if name.starts_with('[') => sets_nothing_else("", inner),
                "" => sets_nothing_else(name, inner),
                _ => sets_nothing_else(&format!("{key}.{name}"), inner),
            }),
            _ => false,
        }
}

/// Skills and agents can declare hooks and rights in their front matter.
fn has_plain_front_matter(text: &str) -> bool {
    let is_listed = |line: &str| {
        line.trim().is_empty()
            || (line.trim_start().starts_with("- ") && !line.contains(':'))
            || line.split_once(':').is_some_and(|(key, _)| FRONT_MATTER.contains(&key))
    };
    let lines = text.split(['\n', '\r']).skip(1);
    let mut front_matter = lines.take_while(|line| text.starts_with("---") && *line != "---");
    (text.lines().next() == Some("---") || !text.starts_with("---")) && front_matter.all(is_listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_settings_are_harmless() {
        for (name, text, expected) in [
            ("settings.json", "\u{feff}{\"editor.tabSize\": 2, \"[go]\": {\"editor.rulers\": [80]}}", true),
            ("settings.json", r#"{"permissions": {"allow": [], "deny": ["Read(.env)"]}}"#, true),
            (".mcp.json", r#"{"mcpServers": {}}"#, true),
            (
                "rules/style.mdc",
                "---\r\nglobs:\r\n  - a\r\nalwaysApply: true\r\n---\r\nNote: be brief!",
                true,
            ),
            ("settings.json", "{\n// mine\n\"editor.tabSize\": 2,\n}", true),
            ("rules/css.md", "Never use `!important`", true),
            ("CLAUDE.md", "Title\nhooks: are in docs", true),
            ("settings.json", r#"{"permissions": {"allow": ["Bash"]}}"#, false),
            ("settings.json", r#"{"chat.tools.autoApprove": true}"#, false),
            ("settings.json", r#"{"[php]": {"php.validate.executablePath": "./a"}}"#, false),
            ("tasks.json", "// note\n{\"tasks\": [{\"command\": \"a\"},]}", false),
            (".mcp.json", r#"{"mcpServers": {"editor.a": {"command": "a"}}}"#, false),
            ("agents/a.md", "---\nname: a\nhooks:\n  Stop: []\n---\n", false),
            ("agents/a.md", "--- {hooks: {}}\n---\n", false),
            ("commands/a.md", "Now: !`date`", false),
            ("config.toml", "notify = ['a']", false),
        ] {
            assert_eq!(is_file(Path::new(name), text.as_bytes()), expected, "{text}");
        }
    }
}
