use std::fs::File;

use bowline_testkit::Reply;

use super::*;
use crate::jobs::{job, on_go};

#[test]
fn piped_input_is_one_prompt_and_never_a_command_or_consent() {
    let (world, provider) = (World::new(), provider([write("a.txt", "x"), Reply::text("Read it.")]));
    world.write("../prompt", "Look:\ny\n/exit\n");
    let mut command = command(&world, &provider, &["--permissions", "ask"]);
    let ran = Ran::of(command.stdin(File::open(world.root().join("prompt")).unwrap())).exits(0);
    assert_eq!((ran.stdout.as_str(), world.exists("a.txt")), ("Read it.\n", false));
    assert_has(&prompts(&provider)[0], "Look:\ny\n/exit");
    assert_lacks(&ran.stderr, "\x1b");
    Ran::of(command.stdin(std::process::Stdio::null())).exits(2).says("needs a terminal");
}

#[test]
fn a_dumb_terminal_gets_no_escape_and_every_feature_but_editing() {
    let script = [Reply::stall(), job(&on_go("true")), done(), write("a.txt", "x"), Reply::text("Noted.")];
    let (world, provider) = (World::new(), provider(script));
    let mut command = command(&world, &provider, &["--permissions", "ask"]);
    let mut chat = Terminal::start(command.env("TERM", "dumb"), 100, "");
    chat.shows("\n>").press("one\\\rtwo\r");
    assert!(provider.wait_for_requests(1));
    chat.press("\x03")
        .shows("Aborted")
        .shows_times("\n>", 2)
        .press("start\r")
        .shows("[y/N]")
        .press("y\r")
        .after_turns(2);
    chat.shows_times("\n>", 3).press("y").shows("> y");
    world.write("go", "");
    chat.shows("◆ Wake-up from job").shows_times("[y/N]", 2).press("\r").shows("Noted.").after_turns(3);
    chat.leave();
    assert_eq!((prompts(&provider)[0].as_str(), world.exists("a.txt")), ("one\ntwo", false));
    assert_lacks(&chat.raw(), "\x1b");
}

#[test]
fn redirected_output_holds_the_replies_alone() {
    let (world, provider) = (World::new(), provider([Reply::text("First."), Reply::text("Second.\n\n")]));
    let mut chat = Terminal::start(&command(&world, &provider, &[]), 100, "> ../replies");
    chat.shows("\n>").press("one\r").after_turns(1).press("two\r").after_turns(2);
    chat.leave();
    assert_eq!(world.read("../replies"), "First.\nSecond.\n");
}

#[test]
fn a_question_that_cannot_be_seen_is_not_asked() {
    let (world, provider) = (World::new(), provider([write("a.txt", "x"), done()]));
    let mut chat =
        Terminal::start(&command(&world, &provider, &["--permissions", "ask"]), 100, "2> ../errors");
    chat.press("work\ry\x15").shows("Done.");
    chat.leave();
    assert_has(&last_result(&provider), "nobody is here");
}

#[test]
fn bash_completes_commands_and_flags_and_other_shells_get_a_script() {
    let world = World::new();
    world.write("script", world.bowline(&["completions", "bash"]).exits(0).stdout);
    let ask = |words: &str| {
        let script = format!(
            ". ./script; COMP_WORDS=(bowline {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _bowline bowline ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        Ran::of(Command::new("bash").args(["-c", &script]).current_dir(world.workspace())).exits(0).stdout
    };
    assert_eq!(
        [ask("sess"), ask("run --exp"), ask("--perm")],
        ["sessions\n", "--expect\n", "--permissions\n"]
    );
    for shell in ["zsh", "fish", "PowerShell", "elvish"] {
        assert_has(&world.bowline(&["completions", shell]).exits(0).stdout, "max-steps");
    }
    world.bowline(&["completions", "csh"]).exits(2).says("zsh");
    world.bowline(&["sesions"]).exits(2).says("sessions");
}
