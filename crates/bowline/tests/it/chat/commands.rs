use std::os::unix::fs::PermissionsExt;

use bowline_testkit::{Reply, Script, Usage};

use super::*;
use crate::skills::{install, skill};

#[test]
fn contracts_hold_for_the_next_turn_alone_and_outlive_a_refusal() {
    let world = World::new();
    let provider = provider([done(), write("my list.txt", "x"), done(), Reply::text("Free.")]);
    let mut chat = chat(&world, &provider, &[]);
    chat.press("/expect\r").shows("write it as /expect PATH");
    chat.press("/expect ../out.txt\r")
        .press("refused\r")
        .shows_times("error:", 2)
        .shows("must write ../out.txt");
    chat.press("/drop\r").press("/EXPECT \"my list.txt\"\r").press("/check test -s 'my list.txt'\r");
    chat.shows("The next turn must write my list.txt, pass `test").press("work\r").after_turns(1);
    chat.shows("Not done yet").shows("✓ my list.txt").shows("✓ test -s");
    std::fs::remove_file(world.workspace().join("my list.txt")).unwrap();
    chat.press("talk\r").after_turns(2);
    chat.leave();
    assert_eq!((provider.request_count(), chat.screen().matches("Not done yet").count()), (4, 1));
}

#[test]
fn tab_completes_commands_and_paths_and_help_lists_the_plugins() {
    let (world, provider) = (World::new(), provider([done(), done()]));
    install(&world, "boat/commands/hail.md", skill("Calls out", "Shout at $ARGUMENTS."));
    world.write("crew/roster.txt", "");
    let mut chat = chat(&world, &provider, &[]);
    chat.press("/hel\t")
        .shows("› /help")
        .press("\r")
        .shows("/boat:hail")
        .shows("Calls out")
        .shows("Alt-Enter");
    chat.press("/hai\t").shows("› /boat:hail").press("cr\t").shows("crew/").press("\t").shows("roster.txt");
    chat.press("\r")
        .after_turns(1)
        .press("/nonesuch\r")
        .shows("no command /nonesuch")
        .press("/usr is a folder\r")
        .after_turns(2)
        .press("/exit\r");
    chat.exits(0);
    assert_eq!(prompts(&provider)[1], "/usr is a folder");
    assert!(provider.requests()[0].contains("Shout at crew/roster.txt."));
}

#[test]
fn sessions_are_started_listed_and_resumed_and_empty_ones_are_not_kept() {
    let world = World::new();
    let provider = provider(Script::always(Reply::text("Heard.").with_usage(Usage::new(1000, 10))));
    let mut chat = chat(&world, &provider, &[]);
    chat.press("apples\r")
        .after_turns(1)
        .press("/new pears\r")
        .shows("session pears")
        .press("pears\r")
        .after_turns(2);
    chat.press("/new pears\r").shows("error:").press("/resume nowhere\r").shows_times("error:", 2);
    chat.press("/new\r").shows_times("Bowline", 3).press("/sessions\r").shows("  1  pears");
    chat.press("/resume 2\r").shows("User:\n  apples").press("more\r").after_turns(3);
    chat.press("/cost\r").shows("2 finished turns · 2 steps · 2,000 tokens in, 20 out");
    chat.leave();
    let requests = provider.requests();
    assert_eq!([1, 2].map(|request| requests[request].contains("apples")), [false, true]);
    assert_eq!(world.bowline(&["sessions", "list", "--json"]).lines().len(), 2);
}

#[test]
fn another_model_takes_over_the_conversation() {
    let (world, first, second) = (World::new(), provider([done()]), Provider::start([done()]).unwrap());
    world.configure(format!("[providers.ollama]\nbase_url = \"{}\"", second.url()));
    let mut chat = chat(&world, &first, &[]);
    chat.press("apples\r").after_turns(1).press("/model nowhere/x\r").shows("error:");
    chat.press("/model ollama/other\r").shows("Bowline ollama/other").press("more\r").after_turns(2);
    chat.leave();
    assert!(second.requests().iter().any(|request| request.contains("apples")));
}

#[test]
fn a_turn_that_a_crash_interrupted_goes_on() {
    let (world, provider) = (World::new(), provider([Reply::stall(), done()]));
    let killed = chat(&world, &provider, &[]);
    killed.press("work\r");
    assert!(provider.wait_for_requests(1));
    drop(killed);
    let mut chat = chat(&world, &provider, &["--continue"]);
    chat.shows("This turn was interrupted").press("/continue\r").shows("Resuming").shows("Done.");
    chat.leave();
}

#[test]
fn the_history_is_private_bounded_and_without_keys() {
    let (world, provider) = (World::new(), provider(Script::always(done())));
    world.write("../state/history", (0..1500).map(|number| format!("old {number}\n")).collect::<String>());
    let mut first = chat(&world, &provider, &[]);
    first.press(&format!("use {KEY}\x1b\rplease\r")).after_turns(1).press(" unrecorded\r").after_turns(2);
    first.leave();
    let (history, path) = (world.read("../state/history"), world.state().join("history"));
    assert_eq!(
        (history.lines().count(), path.metadata().unwrap().permissions().mode() & 0o777),
        (1000, 0o600)
    );
    assert_lacks(&history, KEY);

    let mut second = chat(&world, &provider, &[]);
    second.press("\x1b[A").shows("› use [redacted key]\n· please").press("\r").after_turns(1);
    second.press("\x12old 14").shows("(search: old 14) old 1499").press("\x03");
    wait_until(|| !second.screen().contains("(search"));
    second.press("\x15");
    second.leave();

    world.write("../state/history", b"\xff\n");
    let mut third = chat(&world, &provider, &[]);
    third.shows("/history: ").press("still works\r").after_turns(1);
    third.leave();
    assert_eq!(std::fs::read(path).unwrap(), b"\xff\n");
}

#[test]
fn files_and_the_output_of_own_commands_go_with_the_prompt() {
    let (world, provider) = (World::new(), provider([done()]));
    world.write("my notes.txt", "Oak is 30").write("closed.txt", "Hidden");
    let mut chat = chat(&world, &provider, &["--deny", "Read(closed.txt)"]);
    chat.press("!sleep 600\r").press("\x03").shows("was stopped");
    chat.press("!echo $((6 * 7)); exit 3\r").shows("  42").shows("next prompt");
    chat.press("See @closed.txt\r").shows("denies it");
    chat.press("Ask me@example.com about @\"my notes.txt\"\r").after_turns(1);
    chat.leave();
    for part in ["Oak is 30", "> 42\n> (exit status: 3)"] {
        assert_has(&prompts(&provider)[0], part);
    }
}

#[test]
fn the_history_is_compacted_and_the_permissions_are_changed_on_request() {
    let replies = [
        write("a.txt", "x"),
        Reply::text("A long story."),
        Reply::text("The gist."),
        write("b.txt", "x"),
        done(),
    ];
    let (world, provider) = (World::new(), provider(replies));
    let mut chat = chat(&world, &provider, &["--deny", "Bash(git push *)"]);
    chat.press("work\r").after_turns(1).press("/compact\r").shows("was summarised").after_turns(2);
    chat.press("/undo\r").shows("Undid");
    chat.press("/permissions\r").shows("Mode: workspace").shows("Deny: Bash(git push *)");
    chat.press("/permissions read-only\r").shows("read-only permissions").press("more\r").after_turns(3);
    chat.leave();
    let last = provider.requests().pop().unwrap();
    assert!(last.contains("The gist.") && !last.contains("A long story.") && !last.contains("/compact"));
    assert!(!world.exists("a.txt") && !world.exists("b.txt"));
}
