//! The script of the GitHub Action, run as a runner would run it.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn step(world: &World, inputs: &[(&str, &str)]) -> Ran {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let binaries = Path::new(env!("CARGO_BIN_EXE_bowline")).parent().unwrap().display();
    let mut command = Command::new(repository.join("scripts/action.sh"));
    command
        .env_clear()
        .current_dir(world.workspace())
        .env("PATH", format!("{binaries}:/usr/local/bin:/usr/bin:/bin"));
    command.env("HOME", world.home()).env("RUNNER_TEMP", world.root()).env("BOWLINE_API_KEY", KEY);
    command
        .env("GITHUB_STEP_SUMMARY", world.root().join("summary"))
        .env("GITHUB_OUTPUT", world.root().join("output"));
    Ran::of(command.envs(inputs.iter().map(|(name, value)| (format!("INPUT_{name}"), value))))
}

#[test]
fn verify_fails_the_step_and_its_report_is_the_summary() {
    let world = World::new();
    world.write("test.sh", "test -f fixed");
    let inputs = [
        ("COMMAND", "echo true > test.sh\necho A > 'my $(notes).txt'"),
        ("CHECK", "sh test.sh\r\n\n  true\n"),
        ("EXPECT", "my $(notes).txt\n"),
    ];
    step(&world, &inputs).exits(3);
    assert_has(&world.read("../summary"), "| sh test.sh |  | reference_changed |");
    assert_has(&world.read("../summary"), "| Passed | my \\$(notes).txt |");
    assert_has(&world.read("../output"), "exit-code=3\n");
    step(&world, &[("MODE", "undo")]).exits(2);
}

#[test]
fn run_takes_any_prompt_as_text() {
    let world = World::new();
    let provider = provider([write("a.txt", "A"), done()]);
    let prompt = "--help\n\"$(touch hacked)\"";
    let args = format!("--base-url={}", provider.url());
    step(
        &world,
        &[("MODE", "run"), ("PROMPT", prompt), ("MODEL", "scripted"), ("EXPECT", "a.txt"), ("ARGS", &args)],
    )
    .exits(0);
    assert!(provider.requests()[0].last_user_text().unwrap().ends_with(prompt));
    assert_has(&world.read("../summary"), "# ✅ Completed");
}
