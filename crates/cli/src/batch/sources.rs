//! Lists what a batch runs over: the files that match a pattern, or the rows of a table.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use bowline_runtime::internal::Values;
use globset::GlobBuilder;
use serde_json::Value;
use serde_json::value::RawValue;

use super::relative_to;
use crate::Error;
use crate::output::warn;

pub const MAX_ITEMS: usize = 100_000;
const MAX_ROWS_FILE_BYTES: u64 = 64 << 20;
const TOTAL_LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// One file or row.
pub struct Source {
    /// What people know it by: the file's path, or the row's first value.
    pub label: String,
    pub values: Values,
    /// The file, relative to the workspace unless it lies outside.
    pub input: Option<PathBuf>,
}

/// The files that match any of the patterns, sorted by path.
pub fn files(patterns: &[String], workspace: &Path) -> Result<Vec<Source>, Error> {
    let mut paths = BTreeSet::new();
    for pattern in patterns {
        let matched = matching(pattern, workspace)?;
        if matched.is_empty() {
            return Err(Error::usage(format!("--each {pattern:?} matches no file")));
        }
        paths.extend(matched);
    }
    if paths.len() > MAX_ITEMS {
        return Err(too_many());
    }
    let source = |path: PathBuf| {
        let label = path.to_string_lossy().into_owned();
        let mut values = Values::default();
        // A name that starts with a hyphen must not pass for an option.
        values.set("input", if label.starts_with('-') { format!("./{label}") } else { label.clone() });
        values.set("name", path.file_name().unwrap_or_default().to_string_lossy());
        values.set("stem", path.file_stem().unwrap_or_default().to_string_lossy());
        Source { label, values, input: Some(path) }
    };
    Ok(paths.into_iter().map(source).collect())
}

fn too_many() -> Error {
    Error::usage(format!("a batch has at most {MAX_ITEMS} items"))
}

/// Letter case does not matter, so `*.pdf` finds `SCAN.PDF`. As in a shell, a wildcard skips names that start with a dot.
pub fn matching(pattern: &str, workspace: &Path) -> Result<Vec<PathBuf>, Error> {
    let whole = relative_to(workspace, Path::new(pattern));
    if workspace.join(&whole).is_file() {
        return Ok(vec![whole]);
    }
    let whole = if workspace.join(&whole).is_dir() {
        PathBuf::from(globset::escape(&whole.to_string_lossy())).join("*")
    } else {
        whole
    };
    let glob =
        GlobBuilder::new(&whole.to_string_lossy()).literal_separator(true).case_insensitive(true).build();
    let matcher = glob
        .map_err(|error| Error::usage(format!("--each {pattern:?} is not a glob: {}", error.kind())))?
        .compile_matcher();
    let start: PathBuf =
        whole.iter().take_while(|part| !part.to_string_lossy().contains(WILDCARDS)).collect();
    let depth = if pattern.contains("**") { usize::MAX } else { whole.iter().count() - start.iter().count() };
    let wants_hidden =
        whole.iter().skip(start.iter().count()).any(|part| part.to_string_lossy().starts_with('.'));
    // Office keeps a lock file, whose name starts with `~$`, beside each document that is open.
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with("~$") || (name.starts_with('.') && !wants_hidden))
    };
    let mut paths = Vec::new();
    let start = workspace.join(start);
    for entry in walkdir::WalkDir::new(&start)
        .max_depth(depth)
        // As in a shell, `*` goes through a link to a folder and `**` does not.
        .follow_links(depth != usize::MAX)
        .into_iter()
        .filter_entry(is_shown)
        .filter(|_| start.exists())
    {
        let found = match entry {
            Ok(entry) => entry.into_path(),
            // A link that leads nowhere fails its item alone.
            Err(error) => match error.path().filter(|path| path.is_symlink()) {
                Some(link) => link.to_owned(),
                None => return Err(Error::usage(format!("--each {pattern:?}: {error}"))),
            },
        };
        let path = relative_to(workspace, &found);
        if matcher.is_match(&path) && !found.is_dir() {
            paths.push(path);
        }
        if paths.len() > MAX_ITEMS {
            return Err(too_many());
        }
    }
    Ok(paths)
}

/// The names of a table's columns, or `None` if the file is not a table.
pub fn header(path: &Path) -> Option<Vec<String>> {
    Some(read_table(path).ok()?.0)
}

fn read_table(path: &Path) -> Result<(Vec<String>, Vec<Vec<String>>), String> {
    if path.metadata().map_err(|error| error.to_string())?.len() > MAX_ROWS_FILE_BYTES {
        return Err(format!("is larger than {MAX_ROWS_FILE_BYTES} bytes"));
    }
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        "jsonl" | "ndjson" => json_lines(&bytes),
        _ => bowline_formats::table_rows(&extension, &bytes).map_err(|error| error.to_string()),
    }
}

/// Whether a row starts with "Total" or its like, and has no other words.
fn is_total(row: &[String]) -> bool {
    let mut cells = row.iter().filter(|cell| !cell.trim().is_empty());
    let label = cells.next().map(|label| label.trim().trim_end_matches(':').to_lowercase());
    label.is_some_and(|label| TOTAL_LABELS.contains(&label.as_str()))
        && !cells.any(|cell| cell.contains(char::is_alphabetic))
}

pub fn rows(path: &Path) -> Result<Vec<Source>, Error> {
    let refuse = |cause: &dyn std::fmt::Display| Error::file(path, cause);
    let (header, mut rows) = read_table(path).map_err(|cause| refuse(&cause))?;
    if header.len() > 1 && rows.len() > 1 && rows.pop_if(|row| is_total(row)).is_some() {
        warn(&format!("the last row of {} is a total, so it is not an item", path.display()));
    }
    if rows.len() > MAX_ITEMS {
        return Err(too_many());
    }
    let mut names = HashSet::new();
    if let Some(name) = header.iter().find(|name| !name.trim().is_empty() && !names.insert(Values::key(name)))
    {
        return Err(refuse(&format!("has two columns named {name:?}")));
    }
    if rows.is_empty() {
        return Err(refuse(&"has no rows"));
    }
    let mut firsts = HashSet::new();
    let has_names = rows
        .iter()
        .all(|row| row.first().is_some_and(|first| !first.trim().is_empty() && firsts.insert(first)));
    let source = |(number, row): (usize, &Vec<String>)| {
        let mut values = Values::default();
        for (position, name) in header.iter().enumerate().filter(|(_, name)| !name.trim().is_empty()) {
            values.set(name, row.get(position).map_or("", |value| value.trim()));
        }
        let label = row
            .first()
            .filter(|_| has_names)
            .map_or_else(|| format!("row {number}"), |first| first.trim().to_owned());
        Source { label, values, input: None }
    };
    Ok((1..).zip(&rows).map(source).collect())
}

/// The names of all fields, and each line's values in that order.
fn json_lines(bytes: &[u8]) -> Result<(Vec<String>, Vec<Vec<String>>), String> {
    let text = bowline_formats::text_of(bytes).ok_or("is not text")?;
    let mut header: Vec<String> = Vec::new();
    let mut rows = Vec::new();
    for (number, line) in
        (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).take(MAX_ITEMS + 1)
    {
        let fields: serde_json::Map<String, Value> = serde_json::from_str(line)
            .map_err(|error| format!("line {number} is not a JSON object: {error}"))?;
        let new: Vec<String> = fields.keys().filter(|name| !header.contains(name)).cloned().collect();
        header.extend(new);
        // A number keeps its digits as they are written.
        let written: HashMap<String, &RawValue> =
            serde_json::from_str(line).map_err(|error| error.to_string())?;
        let as_text = |name: &String| match fields.get(name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(Value::Number(_)) => written.get(name).map(ToString::to_string).unwrap_or_default(),
            Some(other) => other.to_string(),
        };
        rows.push(header.iter().map(as_text).collect());
    }
    Ok((header, rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_in_json_lines_keeps_its_digits() {
        let (_, rows) = json_lines(br#"{"id": 123456789012345678901234, "price": 10.10}"#).unwrap();
        assert_eq!(rows, [["123456789012345678901234", "10.10"]]);
    }

    #[test]
    fn a_star_goes_through_a_link_to_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("in/real")).unwrap();
        std::fs::write(folder.path().join("in/real/a.txt"), "").unwrap();
        std::os::unix::fs::symlink("real", folder.path().join("in/linked")).unwrap();
        let mut found = matching("in/*/*.txt", folder.path()).unwrap();
        found.sort();
        assert_eq!(found, [Path::new("in/linked/a.txt"), Path::new("in/real/a.txt")]);
    }
}
