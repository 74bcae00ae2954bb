//! The `bowline` command.

fn main() -> std::process::ExitCode {
    bowline::cli::main()
}
