//! Resolving and comparing paths.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Follows the symlinks of an absolute path, dangling ones too. What does not exist is kept as named.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let (mut resolved, mut links_left) = (PathBuf::new(), MAX_LINKS);
    descend(&mut resolved, path, &mut links_left);
    resolved
}

fn descend(resolved: &mut PathBuf, path: &Path, links_left: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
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
pub(crate) fn same_name(left: &OsStr, right: &OsStr) -> bool {
    // Through upper case first, which also folds letters such as the long s.
    let fold = |name: &OsStr| name.to_string_lossy().to_uppercase().to_lowercase();
    left == right || (cfg!(target_os = "macos") && fold(left) == fold(right))
}

/// Whether `path` is `folder` or lies below it.
pub(crate) fn within(path: &Path, folder: &Path) -> bool {
    let mut names = path.iter();
    folder.iter().all(|wanted| names.next().is_some_and(|name| same_name(name, wanted)))
}

/// The depth of the innermost of `folders` that holds `path`.
pub(crate) fn innermost<'a>(path: &Path, folders: impl IntoIterator<Item = &'a PathBuf>) -> Option<usize> {
    folders.into_iter().filter(|folder| within(path, folder)).map(|folder| folder.iter().count()).max()
}
