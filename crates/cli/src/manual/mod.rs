//! Generates parts of the manual from the code, and tests that the committed ones are current.

mod config_keys;
mod flags;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use utoipa::{PartialSchema, ToSchema};

use crate::batch::BatchEvent;

const MARKER: &str =
    "<!-- The rest of this page is generated from the code by `UPDATE_DOCS=1 cargo test manual`. -->\n";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

fn assert_current(path: &str, text: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(in_repository(path), text).unwrap();
    }
    assert!(read(path) == text, "{path} is out of date; run this test with UPDATE_DOCS=1");
}

fn assert_page_ends_with(path: &str, generated: &str) {
    let page = read(path);
    let (written, _) = page.split_once(MARKER).unwrap();
    assert_current(path, &format!("{written}{MARKER}{generated}"));
}

fn table(heading: &str, columns: [&str; 2], rows: &[[String; 2]]) -> String {
    let line = |cells: [&str; 2]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let rows: String = rows.iter().map(|[name, meaning]| line([name, meaning])).collect();
    format!("\n{heading}\n\n{}|---|---|\n{rows}", line(columns))
}

#[test]
fn the_flags_page_is_current() {
    assert_page_ends_with("docs/reference/flags.md", &flags::tables());
}

#[test]
fn the_configuration_page_is_current() {
    assert_page_ends_with("docs/reference/configuration.md", &config_keys::tables());
}

#[test]
fn the_schema_of_batch_events_is_current() {
    let mut schemas = vec![("BatchEvent".to_owned(), BatchEvent::schema())];
    BatchEvent::schemas(&mut schemas);
    let schemas: Map<String, Value> =
        schemas.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    let document = json!({"$ref": "#/components/schemas/BatchEvent", "components": {"schemas": schemas}});
    assert_current("docs/batch-events.json", &format!("{document:#}\n"));
}
