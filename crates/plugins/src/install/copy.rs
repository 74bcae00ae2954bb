//! Copying a plugin's files.

use std::fs;
use std::path::Path;

use super::at;
use crate::Problem;
use crate::trust::{MAX_BYTES, MAX_FILES};

/// Copies `from`, less git's files and the folder `plugins`. A link is replaced by what it points to,
/// which must lie in `source`.
pub(super) fn tree(from: &Path, to: &Path, source: &Path, plugins: &Path) -> Result<(), Problem> {
    let plugins = plugins.canonicalize().map_err(at(plugins))?;
    let (mut waiting, mut bytes) = (vec![(from.to_owned(), to.to_owned())], 0);
    for _ in 0..MAX_FILES {
        let Some((from, to)) = waiting.pop() else { return Ok(()) };
        let real = from.canonicalize().map_err(at(&from))?;
        if !real.starts_with(source) {
            return Err(Problem::new(from, "is a link that leads out of the plugin's source"));
        }
        let found = real.metadata().map_err(at(&from))?;
        if found.is_dir() && real != plugins {
            fs::create_dir_all(&to).map_err(at(&to))?;
            for entry in from.read_dir().map_err(at(&from))? {
                let name = entry.map_err(at(&from))?.file_name();
                if name != ".git" && name != "__pycache__" {
                    waiting.push((from.join(&name), to.join(&name)));
                }
            }
        } else if found.is_file() {
            bytes += found.len();
            if bytes > MAX_BYTES {
                break;
            }
            fs::copy(&real, &to).map_err(at(&from))?;
        }
    }
    Err(Problem::new(from, format!("holds more than {MAX_FILES} files or {MAX_BYTES} bytes")))
}
