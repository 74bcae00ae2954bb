//! Works out what a check runs, from its command and from the workspace's files as they were at the start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bowline_core::StartingFiles;
use bowline_shell_syntax::is_shell;

use super::conventions::{
    extension, file_name, is_compiled, is_named_like_a_judge, is_named_only_like_a_judge, is_source, is_test,
};
use super::recipes::{MAKEFILES, Makefile, package_script};
use crate::commands::programs::{COMPARERS, COMPILERS, LINTERS, TEST_RUNNERS, is_examiner, is_interpreter};
use crate::commands::{Invocation, invocations, without_dots};

/// How many levels of scripts and recipes are followed, and how many are read in all.
const MAX_DEPTH: usize = 6;
const MAX_SCRIPTS: usize = 128;

/// What one check runs. Paths are relative to the workspace.
#[derive(Debug, Default)]
pub struct Analysis {
    /// The scripts that judge, and the files that a result is compared with. Each may be a folder.
    pub judges: BTreeSet<PathBuf>,
    /// The text of each of those scripts.
    pub scripts: Vec<(PathBuf, String)>,
    /// The files that those scripts source in order to test them.
    pub libraries: BTreeSet<PathBuf>,
    /// The pairs of files that it compares, of which it produces neither.
    pub compared: Vec<Vec<PathBuf>>,
    /// The extensions of the files that it compares a result with, if it works out their names as it runs.
    pub golden_extensions: BTreeSet<String>,
    /// The programs by name, without folder or version.
    pub programs: BTreeSet<String>,
    /// The folders that commands run in.
    pub folders: BTreeSet<PathBuf>,
    pub make_targets: BTreeSet<PathBuf>,
    pub command: String,
    /// The command, and the shell scripts and recipes that it runs.
    pub shell_text: String,
    /// The words of the commands that are not examiners, with the folder of each.
    pub words: Vec<(PathBuf, String)>,
    /// Whether it runs a script whose name cannot be known, as in `for f in checks/*; do sh $f; done`.
    pub runs_unknown_script: bool,
    pub runs_test_runner: bool,
    /// Whether it names a `make` target or an npm script that did not exist.
    pub lacks_recipe: bool,
    pub runs_linter: bool,
    /// Whether it runs anything but linters, builds and comparisons.
    pub may_run_tests: bool,
}

struct Analyser<'a> {
    start: &'a dyn StartingFiles,
    /// The absolute paths by which a command may name the workspace.
    roots: &'a [&'a Path],
    followed: BTreeSet<String>,
    found: Analysis,
}

impl Analysis {
    pub fn of(command: &str, start: &dyn StartingFiles, roots: &[&Path]) -> Self {
        let mut analyser = Analyser {
            start,
            roots,
            followed: BTreeSet::new(),
            found: Self { command: command.to_owned(), ..Self::default() },
        };
        analyser.read_script(command, Path::new(""), Path::new(""), 0);
        analyser.found
    }

    pub fn compiles(&self) -> bool {
        COMPILERS.iter().any(|name| self.programs.contains(*name))
    }

    /// Whether the command or one of its scripts has this word.
    pub fn mentions(&self, word: &str) -> bool {
        let mut texts = self.scripts.iter().map(|(_, text)| text).chain([&self.shell_text]);
        texts.any(|text| has_word(text, word))
    }
}

/// Whether the text has the word, and not only as part of a longer name.
pub fn has_word(text: &str, word: &str) -> bool {
    let joins = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '-';
    text.match_indices(word)
        .any(|(at, _)| !text[..at].ends_with(joins) && !text[at + word.len()..].starts_with(joins))
}

/// A file's text at the start. One that cannot be read has none, and is then judged by its name alone.
pub fn text_at_start(start: &dyn StartingFiles, path: &Path) -> Option<String> {
    let content = start
        .read(path)
        .inspect_err(|error| tracing::debug!(?path, %error, "could not read a file's baseline"));
    content
        .ok()
        .flatten()
        .filter(|content| !is_compiled(content))
        .map(|content| String::from_utf8_lossy(&content).into_owned())
}

impl Analyser<'_> {
    /// `home` is the folder of the script's own file.
    fn read_script(&mut self, source: &str, folder: &Path, home: &Path, depth: usize) {
        self.found.shell_text += &format!("{source}\n");
        let commands = invocations(source, folder);
        for (position, command) in commands.iter().enumerate() {
            let name = command.name();
            self.found.programs.insert(name.to_owned());
            self.found.folders.extend(self.places(&command.folder, home));
            if !is_examiner(name) {
                self.found
                    .words
                    .extend(command.arguments.iter().map(|word| (command.folder.clone(), word.clone())));
            }
            self.note_kind(command);
            if ["diff", "cmp"].contains(&name) {
                self.add_golden_file(command, &commands[..position], home);
            }
            self.follow_recipe(command, depth);
            let later = &commands[position + 1..];
            if ["[", "[[", "test"].contains(&name) {
                self.add_file_compared_with_output(command, home);
            }
            let is_compared = later.iter().any(|other| ["diff", "cmp"].contains(&other.name()));
            if let Some(input) = command.input.as_ref().filter(|_| is_compared && !command.scripts.is_empty())
            {
                self.add_data(input, home);
            }
            for script in
                command.scripts.iter().flat_map(|script| self.places(script, home)).collect::<Vec<_>>()
            {
                if is_judge(command, &script, later, depth) && !is_output_compared(&script, &commands) {
                    self.add_script(command, script, depth);
                } else if is_sourced(command) {
                    self.found.libraries.insert(script);
                }
            }
        }
    }

    fn note_kind(&mut self, command: &Invocation) {
        let name = command.name();
        let subcommand = command.operands().find(|word| !word.starts_with('+')).unwrap_or_default();
        let module = command.option(&["-m"]).filter(|_| is_interpreter(name)).unwrap_or_default();
        let is_test_runner = is_test_runner(command);
        let is_linter = [name, module].iter().any(|name| LINTERS.contains(name))
            || (["cargo", "go"].contains(&name)
                && ["build", "check", "clippy", "doc", "fmt", "vet"].contains(&subcommand));
        let has_recipe = ["gmake", "make", "npm", "pnpm", "yarn"].contains(&name);
        self.found.runs_test_runner |= is_test_runner;
        self.found.runs_linter |= is_linter;
        self.found.may_run_tests |= !is_linter && !has_recipe && !is_examiner(name);
        self.found.may_run_tests |= !is_linter
            && command.operands().any(|word| is_examiner(name) && is_test(Path::new(word)) && name != "grep");
        let is_unknown = |script: &PathBuf| script.to_string_lossy().contains(['$', '*', '?', '{', '<']);
        let reads_input =
            is_interpreter(name) && command.scripts.is_empty() && command.operands().all(|word| word == "-");
        let runs_text = (name == "eval" || is_shell(name))
            && command.arguments.iter().any(|word| word.contains("cat ") || word.contains("$(<"));
        self.found.runs_unknown_script |= !is_test_runner
            && (command.scripts.iter().any(is_unknown)
                || command.program.starts_with('$')
                || reads_input
                || runs_text
                || ["find", "run-parts"].contains(&name));
    }

    /// The relative paths that a written one can stand for. Where it has a variable, as in `$DIR/lib.sh`, the rest is
    /// tried from the script's own folder, its parent and the workspace.
    fn places(&self, written: &Path, home: &Path) -> Vec<PathBuf> {
        let names: Vec<_> = written.iter().collect();
        let last_variable = names.iter().rposition(|name| name.to_string_lossy().contains(['$', ')', '}']));
        if let Some(position) = last_variable {
            let rest: PathBuf = names[position + 1..].iter().collect();
            let folders = [home, home.parent().unwrap_or(home), Path::new("")];
            return folders
                .iter()
                .filter(|_| position + 1 < names.len())
                .map(|folder| without_dots(&folder.join(&rest)))
                .collect();
        }
        if written.is_relative() {
            return vec![without_dots(written)];
        }
        self.roots.iter().filter_map(|root| written.strip_prefix(root).ok()).map(Path::to_owned).collect()
    }

    fn add_script(&mut self, command: &Invocation, script: PathBuf, depth: usize) {
        // A link's target, a module's package and a name without its extension all lead to the same script.
        let real = self.roots.first().and_then(|root| {
            Some(root.join(&script).canonicalize().ok()?.strip_prefix(root).ok()?.to_owned())
        });
        let mut paths = Vec::from_iter(real);
        if command.option(&["-m"]).is_some() || extension(&script).is_empty() {
            let module = script.with_extension("");
            paths.extend(["__main__.py", "__init__.py", "index.js"].map(|name| module.join(name)));
            paths.extend((command.name() == "node").then(|| script.with_extension("js")));
        }
        paths.push(script);
        for path in paths {
            let is_folder = self.roots.first().is_some_and(|root| root.join(&path).is_dir());
            if is_folder || self.found.scripts.len() >= MAX_SCRIPTS || !self.found.judges.insert(path.clone())
            {
                continue;
            }
            let Some(text) = text_at_start(self.start, &path) else { continue };
            let first_line = text.lines().next().unwrap_or_default();
            let is_shell_script = is_shell(command.name())
                || ["sh", "bash"].contains(&extension(&path))
                || (first_line.starts_with("#!") && first_line.split([' ', '/']).any(is_shell));
            if is_shell_script && depth < MAX_DEPTH {
                self.read_script(&text, &command.folder, path.parent().unwrap_or(Path::new("")), depth + 1);
            }
            self.found.scripts.push((path, text));
        }
    }

    /// If `diff` or `cmp` is given something that the check itself produces, its other operand is the golden file.
    fn add_golden_file(&mut self, command: &Invocation, earlier: &[Invocation], home: &Path) {
        let is_produced = |word: &&str| {
            let path = command.path(word);
            let is_written = |other: &Invocation| {
                other.outputs.contains(&path)
                    || (!is_examiner(other.name()) && other.operands().any(|word| other.path(word) == path))
            };
            *word == "-"
                || word.contains("<(")
                || word.starts_with("/dev/")
                || word.starts_with("/tmp/")
                || earlier.iter().any(is_written)
        };
        let (produced, given): (Vec<_>, Vec<_>) = command.operands().partition(is_produced);
        if !produced.is_empty() || given.len() == 1 {
            given.iter().for_each(|word| self.add_data(&command.path(word), home));
        } else {
            self.found
                .compared
                .push(given.iter().flat_map(|word| self.places(&command.path(word), home)).collect());
        }
    }

    /// Finds `answer.txt` in `[ "$(./app)" = "$(cat answer.txt)" ]`.
    fn add_file_compared_with_output(&mut self, command: &Invocation, home: &Path) {
        let read_file = |word: &'_ String| {
            let file = word.strip_prefix("$(cat ").or(word.strip_prefix("$(<"))?.strip_suffix(')')?;
            Some(command.path(file.trim().trim_matches(['"', '\''])))
        };
        let runs_program = |word: &String| {
            word.starts_with("$(")
                && invocations(word, &command.folder)
                    .iter()
                    .any(|inner| !inner.program.starts_with('$') && !inner.scripts.is_empty())
        };
        if command.arguments.iter().any(runs_program) {
            command.arguments.iter().filter_map(read_file).for_each(|file| self.add_data(&file, home));
        }
    }

    /// Notes a file that the check feeds to a program, or compares the program's output with.
    fn add_data(&mut self, written: &Path, home: &Path) {
        if written.file_name().is_some_and(|name| name.to_string_lossy().contains('$')) {
            let extension = extension(written);
            let is_plain = !extension.is_empty() && extension.chars().all(char::is_alphanumeric);
            self.found
                .golden_extensions
                .extend((is_plain && !is_source(written)).then(|| extension.to_owned()));
        }
        let places = self.places(written, home);
        self.found.judges.extend(places);
    }

    fn follow_recipe(&mut self, command: &Invocation, depth: usize) {
        let is_make = ["make", "gmake"].contains(&command.name());
        if !is_make && !["npm", "pnpm", "yarn"].contains(&command.name()) {
            return;
        }
        let key = format!("{:?} {} {:?}", command.folder, command.name(), command.arguments);
        if depth >= MAX_DEPTH || self.followed.len() >= MAX_SCRIPTS || !self.followed.insert(key) {
            return;
        }
        let folder_option = command.option(&["-C", "--directory", "--prefix", "--cwd", "--dir"]);
        let file_option = command.option(&["-f", "--file"]);
        let folder = without_dots(&command.path(folder_option.unwrap_or(".")));
        let folder = self.places(&folder, Path::new("")).pop().unwrap_or_default();
        let is_target = |word: &&str| {
            ![folder_option, file_option].contains(&Some(word))
                && !word.contains('=')
                && word.parse::<u32>().is_err()
        };
        let operands: Vec<&str> = command.operands().filter(is_target).collect();
        let script = if is_make {
            let mut makefile = Makefile::default();
            let mut names = file_option.into_iter().chain(MAKEFILES);
            makefile.read(
                &names.find_map(|name| text_at_start(self.start, &folder.join(name))).unwrap_or_default(),
            );
            for name in std::mem::take(&mut makefile.includes) {
                let path = without_dots(&folder.join(name));
                makefile.read(&text_at_start(self.start, &path).unwrap_or_default());
                self.found.judges.extend((extension(&path) != "d").then_some(path));
            }
            let recipe = makefile.recipe(&operands);
            self.found
                .make_targets
                .extend(recipe.targets.iter().map(|target| without_dots(&folder.join(target))));
            (!recipe.targets.is_empty()).then_some(recipe.script)
        } else {
            let name = match operands[..] {
                ["run" | "run-script", name, ..] => name,
                ["t" | "tst", ..] => "test",
                [] | ["ci" | "install" | "exec" | "dlx", ..] => return,
                [name, ..] => name,
            };
            text_at_start(self.start, &folder.join("package.json"))
                .and_then(|manifest| package_script(&manifest, name))
        };
        match script {
            Some(script) => self.read_script(&script, &folder, &folder, depth + 1),
            None => {
                self.found.lacks_recipe = true;
                self.found.may_run_tests = true;
            }
        }
    }
}

fn is_test_runner(command: &Invocation) -> bool {
    let name = command.name();
    let has = |word: &str| command.arguments.iter().any(|argument| argument == word);
    TEST_RUNNERS.contains(&name)
        || ["nox", "tox"].contains(&name)
        || (is_interpreter(name)
            && (has("--test")
                || command.option(&["-m"]).is_some_and(|module| TEST_RUNNERS.contains(&module))))
        || (["bun", "cargo", "deno", "go"].contains(&name) && ["test", "t", "nextest"].into_iter().any(has))
}

/// Whether a script decides the result, as opposed to being the program whose work is judged.
fn is_judge(command: &Invocation, script: &Path, later: &[Invocation], depth: usize) -> bool {
    if is_sourced(command) && depth > 0 {
        return is_named_only_like_a_judge(script) || is_test(script);
    }
    if is_named_like_a_judge(script) || is_test(script) || is_test_runner(command) {
        return true;
    }
    if depth == 0 {
        let is_compared =
            command.is_piped && later.first().is_some_and(|next| ["diff", "cmp"].contains(&next.name()));
        return !is_compared;
    }
    // In a check's own script, what runs before a comparison is the program under test.
    let decides = |other: &Invocation| {
        COMPARERS.contains(&other.name())
            || is_test_runner(other)
            || other.scripts.iter().any(|script| is_named_like_a_judge(script))
    };
    !later.iter().any(decides)
}

/// Whether the script is the program under test in a comparison such as `[ "$(sh app.sh)" = 2 ]`, or in a
/// call of a function such as `assert_equal`.
fn is_output_compared(script: &Path, commands: &[Invocation]) -> bool {
    let is_assertion = |name: &str| ["assert", "check", "expect"].iter().any(|start| name.starts_with(start));
    let mut comparisons = commands
        .iter()
        .filter(|command| ["[", "[[", "test"].contains(&command.name()) || is_assertion(command.name()));
    let runs_it =
        |word: &String| word.starts_with("$(") && !word.contains("$?") && has_word(word, file_name(script));
    !is_named_like_a_judge(script)
        && !is_test(script)
        && comparisons.any(|command| command.arguments.iter().any(runs_it))
}

/// What a check's own script sources is usually the library under test.
fn is_sourced(command: &Invocation) -> bool {
    [".", "source"].contains(&command.name())
}
