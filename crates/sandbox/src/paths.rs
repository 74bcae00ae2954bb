//! Resolves paths, compares them, and finds them in text.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

/// The number of symlinks that Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Follows the symlinks of an absolute path, including dangling ones. Components that do not exist are kept
/// as they are written.
pub fn follow_links(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    let mut links_left = MAX_LINKS;
    descend(&mut resolved, path, &mut links_left);
    resolved
}

fn descend(resolved: &mut PathBuf, path: &Path, links_left: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
            }
            _ => {
                resolved.push(component);
                if *links_left > 0
                    && let Ok(target) = resolved.read_link()
                {
                    *links_left -= 1;
                    resolved.pop();
                    descend(resolved, &target, links_left);
                }
            }
        }
    }
}

/// Whether two names mean the same file. macOS ignores letter case.
pub fn is_same_name(left: &OsStr, right: &OsStr) -> bool {
    // Converting to upper case first also folds letters such as the long s.
    let fold = |name: &OsStr| name.to_string_lossy().to_uppercase().to_lowercase();
    left == right || (cfg!(target_os = "macos") && fold(left) == fold(right))
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    // Most answers show without parsing: the one starts with the other, or they first differ within a name.
    let [path_bytes, folder_bytes] = [path, folder].map(|it| it.as_os_str().as_encoded_bytes());
    if path_bytes.strip_prefix(folder_bytes).is_some_and(|rest| rest.starts_with(b"/")) {
        return true;
    }
    let difference = path_bytes.iter().zip(folder_bytes).find(|(left, right)| left != right);
    if !cfg!(target_os = "macos")
        && difference.is_some_and(|(left, right)| !b"/.".contains(left) && !b"/.".contains(right))
    {
        return false;
    }
    let mut names = path.iter();
    folder.iter().all(|wanted| names.next().is_some_and(|name| is_same_name(name, wanted)))
}

/// The depth of the innermost of `folders` that holds `path`. `None` compares below every depth, so the
/// greater of two results belongs to the list that names the path more closely.
pub fn innermost_depth<'a>(path: &Path, folders: impl IntoIterator<Item = &'a PathBuf>) -> Option<usize> {
    folders.into_iter().filter(|folder| is_within(path, folder)).map(|folder| folder.iter().count()).max()
}

/// The words of a command or an error message that look like paths.
///
/// A shell parser would not serve here: it would miss the path in `python -c 'open("/tmp/a")'`.
pub fn path_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| letter.is_whitespace() || "'\"`‘’:;,=<>|&()[]".contains(letter));
    words.filter(|word| word.contains('/') || word.starts_with('.'))
}

/// The words of a command, any of which may name a file.
pub fn command_words(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|letter: char| letter.is_whitespace() || "'\"`;=<>|&()".contains(letter));
    words.filter(|word| !word.is_empty())
}

/// Makes a folder that only this user can enter.
pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| io::Error::new(error.kind(), format!("creating {}: {error}", path.display())))
}
