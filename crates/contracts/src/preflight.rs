//! Refuses a check that could not judge anything, before the work begins.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_core::{Check, CheckMode, ContractError, RegisteredRequirements, Shell, ShellCommand, ShellExit};
use tokio_util::sync::CancellationToken;

use crate::commands::programs::is_interpreter;
use crate::commands::{Invocation, invocations};
use crate::reference::is_test_code;
use crate::second_run::registered_patterns;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
/// How many files and folders are looked at to tell whether a project has tests.
const MAX_SEARCHED_ENTRIES: usize = 20_000;
/// Commands that only prepare the shell for those after them.
const PREPARING: &[&str] = &["cd", "export", "pushd", "set", "umask", "unset"];

/// Fails if the check's first command names a program or a script that does not exist, unless the model is to write it.
/// Later commands may run what the first one builds.
pub async fn ensure_program_exists(
    check: &Check,
    requirements: &RegisteredRequirements,
    workspace: &Path,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Result<(), ContractError> {
    let allow_edit = registered_patterns(&requirements.allow_edit);
    let is_missing = |path: &&PathBuf| {
        let inner = path.strip_prefix(workspace).unwrap_or(path);
        let is_deliverable =
            requirements.contracts.iter().any(|registered| Path::new(&registered.contract.path) == inner);
        // Node adds the extension itself.
        let exists = [(*path).clone(), path.with_added_extension("js")]
            .iter()
            .any(|path| workspace.join(path).exists());
        is_literal(&path.to_string_lossy()) && !exists && !is_deliverable && !allow_edit.matches(inner)
    };
    let missing = |name: String| ContractError::MissingProgram { check: check.command.clone(), name };
    let may_install = shell.is_confined() && shell.has_network();
    let all = invocations(&check.command, Path::new(""));
    for command in all.iter().filter(|command| !PREPARING.contains(&command.name())) {
        let runs_module = command.option(&["-m"]).is_some()
            && command.scripts.iter().all(|script| {
                !command.arguments.iter().any(|word| {
                    word.contains(".py") && script.ends_with(word.split("::").next().unwrap_or(word))
                })
            });
        if let Some(script) =
            command.scripts.iter().find(is_missing).filter(|_| !runs_module && command.name() != "unittest")
        {
            return Err(missing(script.display().to_string()));
        }
        if is_looked_up(command, &check.command) && !is_on_path(&command.program, shell, cancel).await {
            return Err(missing(command.program.clone()));
        }
        if let Some(module) = command
            .option(&["-m"])
            .filter(|_| command.name() == "python" && is_looked_up(command, &check.command))
            && let package = module.split('.').next().unwrap_or(module)
            && [format!("{package}.py"), package.to_owned()]
                .iter()
                .all(|name| is_missing(&&command.path(name)))
            && !may_install
            && !check.command.contains("PYTHON")
            && !has_module(&command.program, package, shell, cancel).await
        {
            return Err(missing(format!("{package}.py")));
        }
        if let Some(folder) = test_folders(command).iter().find(is_missing)
            && !requirements
                .contracts
                .iter()
                .any(|registered| Path::new(&registered.contract.path).starts_with(folder))
            && has_tests(workspace)
        {
            return Err(missing(folder.display().to_string()));
        }
        // A wrapper, or a shell with `-c`, is followed by the program that it runs.
        let runs_text =
            is_interpreter(command.name()) && command.scripts.is_empty() && command.name().ends_with("sh");
        let wraps = all.iter().any(|other| {
            !other.is_direct
                && command.arguments.ends_with(&other.arguments)
                && command.arguments.contains(&other.program)
        });
        if !runs_text && !wraps {
            break;
        }
    }
    Ok(())
}

/// The operands that follow a test runner's name, before any option, or that end in a slash.
fn test_folders(command: &Invocation) -> Vec<PathBuf> {
    let arguments = match &command.arguments[..] {
        [option, runner, rest @ ..] if option == "-m" && runner == "pytest" => rest,
        all if ["bats", "mocha", "py.test", "pytest"].contains(&command.name()) => all,
        _ => &[],
    };
    let leading = arguments.iter().take_while(|word| !word.starts_with('-'));
    let marked = arguments
        .windows(2)
        .filter(|pair| pair[1].ends_with('/') && !pair[1].starts_with('-') && pair[0].len() == 2);
    let folders = leading.chain(marked.map(|pair| &pair[1])).filter(|word| !word.contains("::"));
    folders.map(|word| command.path(word)).collect()
}

/// A project without any test may get its first ones in the folder that the check names.
fn has_tests(workspace: &Path) -> bool {
    let mut entries = ignore::Walk::new(workspace).flatten().take(MAX_SEARCHED_ENTRIES);
    entries.any(|entry| entry.path().strip_prefix(workspace).is_ok_and(is_test_code))
}

/// If the interpreter cannot tell, the check will report why when it runs.
async fn has_module(python: &str, module: &str, shell: &dyn Shell, cancel: &CancellationToken) -> bool {
    let script = r#""$PROGRAM" -B -c 'import importlib.util, sys; sys.exit(0 if importlib.util.find_spec(sys.argv[1]) else 9)' "$MODULE""#;
    let command = ShellCommand {
        env: vec![("PROGRAM".to_owned(), python.to_owned()), ("MODULE".to_owned(), module.to_owned())],
        check: Some(CheckMode::default()),
        ..ShellCommand::new(script, LOOKUP_TIMEOUT)
    };
    !shell.run(command, cancel).await.is_ok_and(|output| output.exit == ShellExit::Code(9))
}

fn is_literal(word: &str) -> bool {
    !word.contains(['$', '*', '?', '[', '{', '`', '~', '<'])
}

/// Whether the shell would look for the program on the `PATH` that it starts with.
fn is_looked_up(command: &Invocation, whole: &str) -> bool {
    let defines_it = whole.contains("PATH=") || whole.contains(&format!("{}()", command.program));
    command.is_direct && !command.program.contains('/') && is_literal(&command.program) && !defines_it
}

/// If the shell cannot tell, the check will report why when it runs.
async fn is_on_path(program: &str, shell: &dyn Shell, cancel: &CancellationToken) -> bool {
    let command = ShellCommand {
        env: vec![("PROGRAM".to_owned(), program.to_owned())],
        check: Some(CheckMode::default()),
        ..ShellCommand::new(r#"command -v -- "$PROGRAM""#, LOOKUP_TIMEOUT)
    };
    !shell.run(command, cancel).await.is_ok_and(|output| matches!(output.exit, ShellExit::Code(1..)))
}
