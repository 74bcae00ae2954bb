//! Compares an edited document with what it was before the turn.

use std::collections::BTreeMap;

use bowline_core::Issue;

use super::table::same_name;
use super::{Options, lost_rows};
use crate::document::Content;
use crate::excerpt;

/// A document of at least this many words has lost its text if it keeps less than a tenth of them.
const MIN_WORDS_TO_LOSE: usize = 50;
/// A presentation of at least this many slides has lost them if it keeps less than half.
const MIN_SLIDES_TO_LOSE: usize = 4;

pub(super) fn lost_content(old: &Content, new: &Content) -> Vec<Issue> {
    let counts =
        old.counts.iter().map(|(kind, count)| (*kind, *count, new.counts.get(kind).copied().unwrap_or(0)));
    let mut issues: Vec<_> = counts.filter_map(|(kind, before, after)| lost(kind, before, after)).collect();
    let [before, after] = [old, new].map(|content| content.text.split_whitespace().count());
    if before >= MIN_WORDS_TO_LOSE && after * 10 < before {
        issues.extend(lost("words", before, after));
    }
    if old.slides >= MIN_SLIDES_TO_LOSE && new.slides * 2 < old.slides {
        issues.extend(lost("slides", old.slides, new.slides));
    }
    issues.extend(lost_rows::find_in_text(&old.text, &new.text));
    issues
}

/// An issue if there are fewer of something than there were.
pub(super) fn lost(kind: &str, before: usize, after: usize) -> Option<Issue> {
    let message = || {
        format!(
            "the file has lost {kind}: it had {before} and now has {after}; edit the original so that they stay"
        )
    };
    (after < before).then(|| Issue::error("lost_content", message()))
}

/// An issue for each section that has changed though `editable` does not name it or a section around it.
pub(super) fn outside_edits(old: &Content, new: &Content, options: &Options) -> Vec<Issue> {
    let Some(editable) = &options.editable else { return Vec::new() };
    let [old, new] = [old, new].map(|content| fixed_sections(content, editable));
    let changed = old.iter().filter(|(title, words)| new.get(*title) != Some(words));
    let changed =
        changed.map(|(title, _)| (title, if new.contains_key(title) { "changed" } else { "removed" }));
    let added = new.keys().filter(|title| !old.contains_key(*title)).map(|title| (title, "added"));
    let issue = |(title, what): (&String, &str)| {
        let place = match title.as_str() {
            "" => "the text before the first heading".to_owned(),
            title => format!("the section {:?}", excerpt(title, 80)),
        };
        Issue::error("outside_edit", format!("{place} was {what}, but only {editable:?} may change"))
    };
    changed.chain(added).map(issue).collect()
}

/// The words of each section that may not change, by its title. A slide can also be named as "Slide 3".
fn fixed_sections<'a>(content: &'a Content, editable: &[String]) -> BTreeMap<String, Vec<&'a str>> {
    let words = |start: usize, end: Option<usize>| {
        content.text.get(start..end.unwrap_or(content.text.len())).unwrap_or_default().split_whitespace()
    };
    let offset = |index: usize| content.headings.get(index).map(|heading| heading.offset);
    let mut sections = BTreeMap::from([(String::new(), words(0, offset(0)).collect::<Vec<_>>())]);
    let mut editable_level = None;
    for (index, heading) in content.headings.iter().enumerate() {
        let unnumbered = heading.title.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
        let names = [&heading.title, unnumbered, &format!("Slide {}", index + 1)];
        editable_level.take_if(|level| heading.level <= *level);
        if editable.iter().any(|entry| names.iter().any(|name| same_name(entry, name))) {
            editable_level.get_or_insert(heading.level);
        }
        if editable_level.is_none() {
            sections
                .entry(heading.title.clone())
                .or_default()
                .extend(words(heading.offset, offset(index + 1)));
        }
    }
    sections
}
