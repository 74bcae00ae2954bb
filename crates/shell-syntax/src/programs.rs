//! The programs through which a command can run another.

/// Programs that run their arguments as a command.
const WRAPPERS: &str = "builtin busybox caffeinate chronic chrt command doas env exec find flock gtimeout ionice nice \
     nohup npx parallel setsid stdbuf strace sudo taskset time timeout unbuffer uvx watch xargs xvfb-run";
const SHELLS: [&str; 6] = ["ash", "bash", "dash", "ksh", "sh", "zsh"];

/// Whether the program with this name runs some of its arguments as a command, as `env` and `timeout` do.
pub fn is_wrapper(name: &str) -> bool {
    WRAPPERS.split(' ').any(|wrapper| wrapper == name)
}

/// Whether the program with this name reads scripts in the syntax that this crate parses.
pub fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// The name without folder and version: `python` for `/usr/bin/python3.12`.
pub fn program_name(program: &str) -> &str {
    let file = program.rsplit('/').next().unwrap_or(program);
    let name = file.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    if name.is_empty() { file } else { name }
}
