//! What is known about programs: which run other programs, which run scripts, and which only look at files.

use bowline_shell_syntax::is_shell;
pub use bowline_shell_syntax::program_name;

/// The wrappers whose options are known, and that look up the rest of their arguments on the `PATH`.
const PLAIN_WRAPPERS: &[&str] = &["command", "env", "exec", "nice", "nohup", "time", "timeout", "!", "{"];
/// Programs that run the rest of their arguments in an environment of their own.
const ENVIRONMENTS: &[&str] =
    &["bundle", "bunx", "npx", "pdm", "pipenv", "poetry", "run", "uv", "uvx", "xvfb-run"];
/// Options of wrappers that are followed by a value, which is not the command.
const WRAPPER_OPTIONS_WITH_VALUE: &[&str] =
    &["-s", "-u", "-p", "--signal", "--with", "--python", "--project", "--group", "--extra", "--package"];
/// Programs whose first operand is a script.
const INTERPRETERS: &[&str] = &[
    ".", "Rscript", "bash", "bun", "dash", "deno", "fish", "java", "julia", "ksh", "lua", "node", "perl",
    "php", "pwsh", "pypy", "python", "ruby", "sh", "source", "tclsh", "ts-node", "tsx", "zsh",
];
/// Programs that find tests, and run every file that they are given.
pub const TEST_RUNNERS: &[&str] = &[
    "ava",
    "bats",
    "ctest",
    "jasmine",
    "jest",
    "mocha",
    "nose",
    "nosetests",
    "phpunit",
    "playwright",
    "prove",
    "py.test",
    "pytest",
    "rspec",
    "shellspec",
    "shunit",
    "tap",
    "tape",
    "unittest",
    "uvu",
    "vitest",
];
/// Programs that run what a project's files say.
const PROJECT_TOOLS: &[&str] =
    &["cargo", "gmake", "go", "just", "make", "nox", "npm", "pnpm", "task", "tox", "yarn"];
/// Programs that judge source files by their settings, and run no test.
pub const LINTERS: &[&str] = &[
    "biome",
    "black",
    "eslint",
    "flake",
    "gofmt",
    "golangci-lint",
    "isort",
    "mypy",
    "prettier",
    "pylint",
    "pyright",
    "ruff",
    "rustfmt",
    "shellcheck",
    "tsc",
];
/// Programs whose exit status says whether some output or file is as expected.
pub const COMPARERS: &[&str] = &["[", "[[", "cmp", "diff", "egrep", "grep", "md5sum", "sha256sum", "test"];
/// Other programs that never run their arguments.
const PASSIVE: &[&str] = &[
    ":", "cat", "cd", "chmod", "cp", "cut", "echo", "exit", "export", "false", "git", "head", "ls", "mkdir",
    "mv", "printf", "rm", "set", "sleep", "sort", "tail", "tee", "touch", "tr", "true", "type", "uniq", "wc",
    "which",
];
/// Programs that build a native program.
pub const COMPILERS: &[&str] =
    &["c++", "cargo", "cc", "clang", "cmake", "g++", "gcc", "gmake", "go", "make", "ninja", "rustc"];
/// Programs whose script follows `-f`.
const TAKE_SCRIPT_OPTION: &[&str] = &["awk", "gawk", "jq", "sed"];
/// Options of interpreters that are followed by a value, which is not the script.
const OPTIONS_WITH_VALUE: &[&str] = &["-W", "-X", "-o", "--test-reporter", "--test-name-pattern"];
/// Options that name a file to load before the script or the tests.
const LOADING_OPTIONS: &[&str] = &["--require", "--import", "--loader", "--config"];
/// Options of test runners that are followed by a value, which is not a test.
const RUNNER_OPTIONS_WITH_VALUE: &[&str] = &[
    "-k",
    "-m",
    "-o",
    "-p",
    "-s",
    "-t",
    "-g",
    "-W",
    "--grep",
    "--junitxml",
    "--junit-xml",
    "--cov",
    "--ignore",
    "--deselect",
    "--outputFile",
];
/// Options after which an interpreter runs text, not a file.
const INLINE_OPTIONS: &[&str] = &["-c", "-e", "-p", "--eval"];

pub fn is_interpreter(name: &str) -> bool {
    INTERPRETERS.contains(&name)
}

/// Whether the program only looks at its operands.
pub fn is_examiner(name: &str) -> bool {
    [LINTERS, COMPARERS, PASSIVE].iter().any(|list| list.contains(&name))
}

fn runs_files(name: &str) -> bool {
    [INTERPRETERS, TEST_RUNNERS, PROJECT_TOOLS, TAKE_SCRIPT_OPTION].iter().any(|list| list.contains(&name))
}

/// The positions of the words that are programs, each with whether the shell itself looks it up.
///
/// A program that is not known may be a wrapper, such as `stdbuf`, `xargs` or `find`. So the next of its arguments that
/// looks like a program counts as one too.
pub fn program_positions(words: &[&str]) -> Vec<(usize, bool)> {
    let mut position = 0;
    let mut is_direct = true;
    while let Some(word) = words.get(position) {
        let is_duration = word.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
        let name = if word.starts_with('/') { program_name(word) } else { word };
        is_direct &= !ENVIRONMENTS.contains(&name);
        if WRAPPER_OPTIONS_WITH_VALUE.contains(word) {
            position += 2;
        } else if word.contains('=')
            || word.starts_with('-')
            || is_duration
            || [PLAIN_WRAPPERS, ENVIRONMENTS].iter().any(|list| list.contains(&name))
        {
            position += 1;
        } else {
            break;
        }
    }
    let mut positions = Vec::new();
    while let Some(word) = words.get(position) {
        positions.push((position, is_direct));
        let name = program_name(word);
        let runs_package = ["npm", "pnpm", "yarn"].contains(&name);
        if is_examiner(name) || (runs_files(name) && !runs_package) {
            break;
        }
        // A project's own script is more often given a file to examine than a program to run.
        let takes_paths = !runs_package
            && (!word.contains('/') || word.starts_with('/'))
            && !COMPILERS.contains(&name)
            && name != "find";
        let is_program = |word: &&str| {
            let name = program_name(word);
            let is_known = (runs_files(name) && name != ".") || LINTERS.contains(&name);
            (is_known && (!word.contains('/') || word.contains("bin/")))
                || (takes_paths && word.starts_with("./"))
        };
        let Some(offset) = words[position + 1..].iter().position(is_program) else { break };
        position += 1 + offset;
        is_direct = false;
    }
    positions
}

/// The text that `eval` runs, or that a shell is given with `-c`, which may end a group of options such as `-lc`.
pub fn inline_script(program: &str, arguments: &[&str]) -> Option<String> {
    if program == "eval" {
        return Some(arguments.join(" "));
    }
    if !is_shell(program_name(program)) {
        return None;
    }
    let mut options = arguments.iter().take_while(|word| word.starts_with('-') || **word == "pipefail");
    let position = options.position(|option| !option.starts_with("--") && option.ends_with('c'))?;
    arguments.get(position + 1).map(|script| (*script).to_owned())
}

/// The program itself if it is named by a path, and the scripts that it runs. An interpreter that is given none runs its
/// `input` file.
pub fn files_run(program: &str, arguments: &[&str], input: Option<&str>) -> Vec<String> {
    let mut files = operands_run(program_name(program), arguments, input);
    if program.contains('/') {
        files.insert(0, program.to_owned());
    }
    files
}

fn operands_run(name: &str, arguments: &[&str], input: Option<&str>) -> Vec<String> {
    if TEST_RUNNERS.contains(&name) {
        let is_value =
            |position: usize| position > 0 && RUNNER_OPTIONS_WITH_VALUE.contains(&arguments[position - 1]);
        let operands =
            (0..).zip(arguments).filter(|(position, word)| !word.starts_with('-') && !is_value(*position));
        let operands = operands.filter_map(|(_, word)| word.split("::").next());
        if name == "unittest" {
            return operands.take_while(|word| *word != "discover").flat_map(unittest_files).collect();
        }
        return operands
            .filter(|word| std::path::Path::new(word).extension().is_some())
            .map(str::to_owned)
            .collect();
    }
    if TAKE_SCRIPT_OPTION.contains(&name) || name == "make" {
        return arguments.windows(2).filter(|pair| pair[0] == "-f").map(|pair| pair[1].to_owned()).collect();
    }
    if !is_interpreter(name) {
        // A Python script can stand in the place of the program, as in `uv run verify.py`.
        return if name.ends_with(".py") { vec![name.to_owned()] } else { Vec::new() };
    }
    let mut files = Vec::new();
    let mut rest = arguments;
    while let Some((&word, after)) = rest.split_first() {
        rest = match (word, after) {
            ("-m", [module, operands @ ..]) if TEST_RUNNERS.contains(module) => {
                return operands_run(module, operands, None);
            }
            ("-m", ["coverage", operands @ ..]) => operands,
            ("-m", [module, ..]) => return vec![module_file(module)],
            ("--test" | "test", _) if ["node", "bun", "deno", "tsx"].contains(&name) => {
                return [files, operands_run("jest", after, None)].concat();
            }
            (_, [file, after @ ..])
                if LOADING_OPTIONS.contains(&word) || (word == "-r" && name == "node") =>
            {
                files.extend(file.starts_with(['.', '/']).then(|| (*file).to_owned()));
                after
            }
            _ if INLINE_OPTIONS.contains(&word) && !is_shell(name) => return files,
            // `sh -n` only parses its operand.
            ("-n", _) if is_shell(name) => return files,
            ("--check", _) if name == "node" => return files,
            (_, [_, after @ ..]) if OPTIONS_WITH_VALUE.contains(&word) || word.ends_with("euo") => after,
            _ if word.starts_with('-') || word == "run" => after,
            _ => return [files, vec![word.to_owned()]].concat(),
        };
    }
    files.extend(input.map(str::to_owned));
    files
}

/// A name such as `package.module.Class.test` does not say which part is the file, so each prefix counts.
fn unittest_files(test: &str) -> Vec<String> {
    if test.ends_with(".py") {
        return vec![test.to_owned()];
    }
    let prefixes = test.match_indices('.').map(|(end, _)| &test[..end]);
    prefixes.chain([test]).map(module_file).collect()
}

fn module_file(module: &str) -> String {
    format!("{}.py", module.replace('.', "/"))
}
