//! Lists the keys of `config.toml`, from the fields and comments of the structs that it is read into.

use syn::{Expr, Field, Item, Lit, LitStr, Meta};

/// Each table's name, its struct, the file in `crates` that has it, and the page that explains it.
const TABLES: [[&str; 4]; 16] = [
    ["", "Config", "runtime/src/config.rs", ""],
    ["limits", "Limits", "runtime/src/config.rs", "cli.md#exit-status"],
    ["providers.NAME", "ProviderConfig", "model/src/catalog/config.rs", "providers.md"],
    [
        "models.\"provider/name\"",
        "ModelConfig",
        "model/src/catalog/config.rs",
        "providers.md#limits-and-prices",
    ],
    ["retry", "RetryPolicy", "model/src/retry.rs", "providers.md"],
    ["rules", "RuleLists", "runtime/src/rules.rs", "permissions.md#rules"],
    ["commands", "CommandLimits", "sandbox/src/limits.rs", "permissions.md#limits-of-a-command"],
    ["web_fetch", "WebSettings", "tools/src/policy/web.rs", "permissions.md#webfetch"],
    ["mcp", "McpConfig", "runtime/src/mcp.rs", "mcp.md#permissions"],
    ["mcp.servers.NAME", "ServerConfig", "plugins/src/mcp/server.rs", "mcp.md#where-servers-come-from"],
    ["context", "ProjectionConfig", "agent/src/history/projection.rs", "projection.md#settings"],
    ["snapshots", "SnapshotsConfig", "runtime/src/snapshots.rs", "changes.md#what-is-recorded"],
    ["store", "StoreConfig", "runtime/src/store_location.rs", "../operations/sessions.md#the-store"],
    ["consult", "ConsultConfig", "runtime/src/config.rs", "subagents.md#who-agrees-to-the-cost"],
    [
        "on_failure",
        "FailureAlerts",
        "runtime/src/failure_alerts.rs",
        "background.md#when-a-scheduled-turn-fails",
    ],
    ["traces", "TracesConfig", "runtime/src/traces/config.rs", "../operations/monitoring.md#traces"],
];

pub fn tables() -> String {
    let table = |[name, structure, file, page]: [&str; 4]| {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
        let is_table = |key: &str| {
            TABLES.iter().any(|[other, ..]| format!("{other}.").starts_with(&format!("{prefix}{key}.")))
        };
        let rows: Vec<[String; 2]> = fields(structure, file)
            .iter()
            .filter(|field| !is_table(&key(field)))
            .map(|field| [format!("`{}`", key(field)), comment(field)])
            .collect();
        let heading = if name.is_empty() {
            "### Before any table".to_owned()
        } else {
            format!("### [`[{name}]`]({page})")
        };
        super::table(&heading, ["Key", "Meaning"], &rows)
    };
    TABLES.map(table).concat()
}

fn fields(structure: &str, file: &str) -> Vec<Field> {
    let items = syn::parse_file(&super::read(&format!("crates/{file}"))).unwrap().items;
    let found = items.into_iter().find_map(|item| match item {
        Item::Struct(item) if item.ident == structure => Some(item.fields.into_iter().collect()),
        _ => None,
    });
    found.unwrap_or_else(|| panic!("{file} has no struct {structure}"))
}

fn key(field: &Field) -> String {
    let mut key = field.ident.as_ref().unwrap().to_string();
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("serde")) {
        let read = attribute.parse_nested_meta(|meta| {
            let value: LitStr = meta.value()?.parse()?;
            if meta.path.is_ident("rename") {
                key = value.value();
            }
            Ok(())
        });
        read.unwrap();
    }
    key
}

fn comment(field: &Field) -> String {
    let lines = field.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let comment: String = lines.collect();
    assert!(!comment.is_empty(), "the key {} needs a comment, or a place in TABLES", key(field));
    comment.trim().trim_end_matches('.').to_owned()
}
