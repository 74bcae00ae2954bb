//! Finds a project's files of secrets, such as `.env`, so that their values are masked wherever they turn up.

use std::ffi::OsStr;
use std::path::Path;

use bowline_formats::text_of;
use bowline_sandbox::paths::{command_words, path_words};

use super::{Policy, folders};

const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How many of the paths that a command names are looked at.
const MAX_NAMED_PATHS: usize = 64;
/// Folders of other people's code, or of build output.
const SKIPPED: [&str; 7] = [".git", ".venv", "__pycache__", "node_modules", "target", "vendor", "venv"];

const NAMES: &[&str] = &[
    ".dev.vars",
    ".envrc",
    ".flaskenv",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".secrets",
    "credentials",
    "credentials.json",
    "database.yml",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
];
const EXTENSIONS: [&str; 4] = ["env", "key", "pem", "tfvars"];
/// A file with one of these in its name shows the form of the secrets, and not their values.
const TEMPLATE_WORDS: [&str; 5] = ["defaults", "dist", "example", "sample", "template"];

const CONFIGURATION_EXTENSIONS: [&str; 7] = ["cfg", "conf", "ini", "properties", "toml", "yaml", "yml"];
/// How many configuration files are read without being named.
const MAX_CONFIGURATION_FILES: usize = 200;
/// In a file or folder with one of these words in its name, `password` is followed by its translation.
const TRANSLATION_WORDS: [&str; 7] =
    ["i18n", "l10n", "lang", "locale", "locales", "messages", "translations"];

/// The folders in these are named in imports, like those at the top.
const PACKAGE_PARENTS: [&str; 5] = ["apps", "crates", "lib", "packages", "src"];

fn is_configuration(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    if !CONFIGURATION_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        return false;
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_named_like_a_locale =
        !["ci", "db", "qa", "s3"].contains(&&*stem) && stem.split(['-', '_']).all(|part| part.len() == 2);
    let is_translation = |(level, name): (usize, &OsStr)| {
        let name = name.to_string_lossy().to_ascii_lowercase();
        // A folder such as `locale-service` holds no translations, but `app-i18n/es.yml` is one.
        let counts = |word: &str| level == 0 || word == name || is_named_like_a_locale;
        name.split(['.', '-', '_']).any(|word| TRANSLATION_WORDS.contains(&word) && counts(word))
    };
    !path.iter().rev().take(3).enumerate().any(is_translation)
}

/// Whether a file's name says that it holds secrets.
pub fn holds_secrets(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_env = name
        .strip_prefix(".env")
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '_', '~']));
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
    (is_env || has_extension || NAMES.contains(&name.as_str()))
        && !name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word))
}

/// Whether the file is named like a key, as `deploy_key` and `AuthKey.p8` are.
fn may_be_key(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.ends_with(".p8")
        || !name.contains('.') && ["key", "rsa", "ecdsa", "ed25519"].iter().any(|it| name.contains(it))
}

/// A file that cannot be read here cannot be shown by a tool either.
fn small_text(path: &Path) -> Option<String> {
    // Files in /proc give their size as 0, and reading some of them blocks.
    path.metadata().ok().filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
    text_of(&std::fs::read(path).ok()?)
}

impl Policy {
    /// Learns the secrets of the files in the workspace, and of those above it in its repository.
    pub(crate) fn learn_project_secrets(&self) {
        let workspace = self.workspace();
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace);
        let mut packages = vec![workspace.to_string_lossy().into_owned()];
        let mut names = Vec::new();
        let mut configuration_files = 0;
        for folder in workspace.ancestors().take_while(|folder| folder.starts_with(top)) {
            let max_depth = if folder == workspace { MAX_DEPTH } else { 1 };
            folders::walk(folder, MAX_ENTRIES, |path, _, depth| {
                let is_package = || {
                    path.parent()
                        .is_some_and(|parent| PACKAGE_PARENTS.iter().any(|name| parent.ends_with(name)))
                };
                let list =
                    if (depth == 1 || is_package()) && path.is_dir() { &mut packages } else { &mut names };
                list.extend(path.file_name().map(|name| name.to_string_lossy().into_owned()));
                configuration_files += usize::from(is_configuration(path));
                if configuration_files <= MAX_CONFIGURATION_FILES || holds_secrets(path) {
                    self.learn_secrets_in(path);
                }
                if may_be_key(path) {
                    self.learn_private_keys_in(path);
                }
                depth < max_depth && !SKIPPED.iter().any(|name| path.ends_with(name))
            });
        }
        self.secrets.learn_labels(packages.iter().map(String::as_str));
        self.secrets.learn_file_names(names.iter().map(String::as_str));
    }

    /// Learns the secrets of the files that a command or its output names, wherever they are.
    pub(crate) fn learn_secrets_named_by(&self, command: &str) {
        let paths = || path_words(command).map(Path::new);
        let of_secrets = paths().filter(|path| holds_secrets(path)).take(MAX_NAMED_PATHS);
        for path in of_secrets.chain(paths().filter(|path| is_configuration(path)).take(MAX_NAMED_PATHS)) {
            self.learn_secrets_in(&self.absolute(path));
        }
    }

    /// Learns the private keys in the files that a command names, which may print a key without its heading.
    pub(crate) fn learn_private_keys_named_by(&self, command: &str) {
        for word in command_words(command).take(MAX_NAMED_PATHS) {
            self.learn_private_keys_in(&self.absolute(Path::new(word)));
        }
    }

    pub(crate) fn learn_private_keys_in(&self, path: &Path) {
        small_text(path).inspect(|text| self.secrets.learn_private_keys(text));
    }

    /// Learns the file's secrets, if its name says that it holds some or that it is configuration.
    pub(crate) fn learn_secrets_in(&self, path: &Path) {
        if (holds_secrets(path) || is_configuration(path))
            && let Some(text) = small_text(path)
        {
            if holds_secrets(path) {
                self.secrets.learn_file(&text);
            } else {
                self.secrets.learn_configuration(&text);
            }
        }
    }
}
