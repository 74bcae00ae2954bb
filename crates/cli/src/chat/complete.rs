//! Completion with Tab: commands at the start of a line, and paths anywhere else.

use std::path::Path;
use std::sync::Arc;

use bowline_runtime::SlashCommand;
use parking_lot::Mutex;
use reedline::{Completer, CompletionResult, Span, Suggestion};

use super::commands::BUILT_IN;
use crate::output::{one_line, printable};

/// How many entries of a folder are looked at.
const MAX_SCANNED: usize = 10_000;

#[derive(Clone, Default)]
pub struct Completions(Arc<Mutex<Vec<SlashCommand>>>);

impl Completions {
    pub fn set_commands(&self, commands: &[SlashCommand]) {
        *self.0.lock() = commands.to_vec();
    }

    /// The commands that start with `typed`. A plugin's `plugin:name` also matches from after any colon.
    fn commands(&self, typed: &str, span: Span) -> Vec<Suggestion> {
        let typed = typed.to_lowercase();
        let plugins = self.0.lock();
        let built_in = BUILT_IN.iter().map(|entry| (entry.names[0], entry.description));
        let all = built_in.chain(plugins.iter().map(|command| (&*command.name, &*command.description)));
        all.filter(|(name, _)| format!(":{}", name.to_lowercase()).contains(&format!(":{typed}")))
            .map(|(name, description)| Suggestion {
                value: format!("/{}", printable(name)),
                description: Some(one_line(description, 100)),
                span,
                append_whitespace: true,
                ..Suggestion::default()
            })
            .collect()
    }
}

impl Completer for Completions {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let before = line.get(..cursor).unwrap_or(line);
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let span = Span::new(before.len() - word.len(), before.len());
        CompletionResult::fresh(match word.strip_prefix('/') {
            Some(name) if span.start == 0 && !name.contains('/') => self.commands(name, span),
            _ => paths(word, span),
        })
    }
}

/// The paths that start with `typed`. A folder that cannot be read has none.
fn paths(typed: &str, span: Span) -> Vec<Suggestion> {
    let (mark, typed) = typed.split_at(usize::from(typed.starts_with('@')));
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
    let suggestion = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let is_hidden = name.starts_with('.') && start.is_empty();
        (name.starts_with(start) && !is_hidden && printable(&name) == name).then(|| {
            let is_folder = entry.path().is_dir();
            let value = format!("{mark}{folder}{name}{}", if is_folder { "/" } else { "" });
            Suggestion { value, span, append_whitespace: !is_folder, ..Suggestion::default() }
        })
    };
    let mut found: Vec<_> = entries.take(MAX_SCANNED).filter_map(suggestion).collect();
    found.sort_by(|one, other| one.value.cmp(&other.value));
    found
}
