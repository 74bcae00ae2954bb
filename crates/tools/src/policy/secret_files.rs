//! Finds a project's files of secrets, such as `.env`, so that their values are masked wherever they turn up.

use std::path::Path;

use bowline_formats::text_of;
use bowline_sandbox::paths::path_words;

use super::{Policy, folders};

const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How many of the paths that a command names are looked at.
const MAX_NAMED_PATHS: usize = 64;
/// Folders of other people's code, or of build output.
const SKIPPED: [&str; 7] = [".git", ".venv", "__pycache__", "node_modules", "target", "vendor", "venv"];

const NAMES: &str = ".dev.vars .envrc .flaskenv .my.cnf .netrc .npmrc .pgpass .pypirc .s3cfg .secrets credentials \
     credentials.json database.yml id_ecdsa id_ed25519 id_rsa secrets.json secrets.toml secrets.yaml secrets.yml";
const EXTENSIONS: [&str; 4] = ["env", "key", "pem", "tfvars"];
/// A file with one of these in its name shows the form of the secrets, and not their values.
const TEMPLATE_WORDS: [&str; 5] = ["defaults", "dist", "example", "sample", "template"];

/// Whether a file's name says that it holds secrets.
pub fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_env = name
        .strip_prefix(".env")
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '_', '~']));
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
    (is_env || has_extension || NAMES.split(' ').any(|known| known == name))
        && !name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word))
}

impl Policy {
    /// Learns the secrets of the files in the workspace, and of those above it in its repository.
    pub(crate) fn learn_project_secrets(&self) {
        let workspace = self.workspace();
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace);
        for folder in workspace.ancestors().take_while(|folder| folder.starts_with(top)) {
            let max_depth = if folder == workspace { MAX_DEPTH } else { 1 };
            folders::walk(folder, MAX_ENTRIES, |path, _, depth| {
                self.learn_secrets_in(path);
                depth < max_depth && !SKIPPED.iter().any(|name| path.ends_with(name))
            });
        }
    }

    /// Learns the secrets of the files that a command or its output names, wherever they are.
    pub(crate) fn learn_secrets_named_by(&self, command: &str) {
        for path in
            path_words(command).map(Path::new).filter(|path| holds_secrets(path)).take(MAX_NAMED_PATHS)
        {
            self.learn_secrets_in(&self.absolute(path));
        }
    }

    /// Learns the file's secrets, if its name says that it holds some.
    pub(crate) fn learn_secrets_in(&self, path: &Path) {
        let is_small_file =
            || path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
        // A file that cannot be read here cannot be shown by a tool either.
        if holds_secrets(path)
            && is_small_file()
            && let Some(text) = std::fs::read(path).ok().and_then(|bytes| text_of(&bytes))
        {
            self.secrets.learn_file(&text);
        }
    }
}
