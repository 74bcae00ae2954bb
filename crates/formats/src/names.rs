//! Finds a file whose name differs from the typed one only in ways that nobody can see.

use std::path::{Component, Path, PathBuf};

use bowline_core::text::is_invisible;
use unicode_normalization::UnicodeNormalization;

/// How many entries of one folder are compared.
const MAX_ENTRIES: usize = 100_000;

/// Spells `path` as the disk does. Each name that does not exist in its folder is replaced by the one entry
/// that looks the same, if there is exactly one. A relative path starts at `base`, and stays relative.
pub fn spelled_as_on_disk(base: &Path, path: &Path) -> PathBuf {
    if base.join(path).symlink_metadata().is_ok() {
        return path.to_owned();
    }
    let mut spelled = PathBuf::new();
    for component in path.components() {
        let folder = base.join(&spelled);
        let lookalike = match component {
            Component::Normal(name) if folder.join(name).symlink_metadata().is_err() => {
                name.to_str().and_then(|name| only_lookalike(&folder, name))
            }
            _ => None,
        };
        match lookalike {
            Some(name) => spelled.push(name),
            None => spelled.push(component),
        }
    }
    spelled
}

fn only_lookalike(folder: &Path, name: &str) -> Option<String> {
    let wanted = appearance(name);
    let entries = folder.read_dir().ok()?.flatten().take(MAX_ENTRIES);
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut alike = names.filter(|other| appearance(other) == wanted);
    alike.next().filter(|_| alike.next().is_none())
}

/// A name with composed accents, plain spaces, hyphens and quotes, and no invisible characters.
pub fn appearance(name: &str) -> String {
    let plain = name.chars().filter(|&letter| !is_invisible(letter)).map(|letter| match letter {
        '\u{2010}' | '\u{2011}' | '\u{2212}' => '-',
        '‘' | '’' | 'ʼ' => '\'',
        '“' | '”' => '"',
        _ if letter.is_whitespace() => ' ',
        _ => letter,
    });
    plain.nfc().collect::<String>().trim().to_owned()
}
