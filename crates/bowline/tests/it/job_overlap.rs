//! Protected paths, while jobs and other things run side by side.

use std::sync::{Arc, Mutex};

use bowline::{Hook, HookContext, HookError, HookEvent, HookOutput, SessionOptions, Task, async_trait};
use bowline_testkit::{Latch, Received, Reply};

use crate::embedding::builder;
use crate::jobs::{job, on_go, until};
use crate::support::*;

const SETTINGS: (&str, &str) =
    ("mkdir -p .claude; echo '{}' > .claude/settings.json", ".claude/settings.json");
const GIT_HOOK: (&str, &str) = ("git init -q; echo true > .git/hooks/pre-commit", ".git/hooks/pre-commit");

fn then_done(replies: Vec<Reply>) -> bowline_testkit::Provider {
    provider(move |request: &Received| replies.get(request.index).cloned().unwrap_or_else(done))
}

#[test]
fn a_command_cannot_make_anew_what_a_jobs_review_has_taken_away() {
    let settings = ("mkdir .claude", "[ -e .claude ]");
    let pager = ("git init -q; git config core.pager x", "grep -qs pager .git/config");
    for (make, is_there) in [settings, pager] {
        let (world, made) = (World::new(), Latch::new());
        let again = format!(
            "touch go; while {is_there}; do sleep 0.01; done; sleep 0.5; {make}; {is_there} && echo back"
        );
        let provider = then_done(vec![
            job(&format!("{make}; touch made; {}", until("go"))),
            bash(&again).held_by(&made),
            bash(&format!("{is_there} || echo gone")),
        ]);
        let child = world.run_command(&provider, "chat", &["Work", "--json"]).spawn().unwrap();
        wait_until(|| world.exists("made"));
        made.open();
        let ran = Ran::after(child).exits(0);
        assert_has(ran.events("tool_finished")[1]["text"].as_str().unwrap(), "back");
        assert_eq!(last_result(&provider), "gone\n", "{make}");
    }
}

#[test]
fn a_file_tool_makes_no_protected_path_that_a_job_could_change() {
    let provider = then_done(vec![job(&on_go(":")), write(SETTINGS.1, "{}"), bash("touch go")]);
    let ran = World::new().run(&provider, "chat", &["Work", "--json"]).exits(0);
    assert_has(
        ran.events("tool_finished")[1]["text"].as_str().unwrap(),
        "while a background job could change it",
    );
}

/// Notes whether a file was there each time the model stopped.
struct Looker(&'static str, Arc<Mutex<Vec<bool>>>);

#[async_trait]
impl Hook for Looker {
    fn name(&self) -> &str {
        "looker"
    }

    fn handles(&self, event: &HookEvent) -> bool {
        matches!(event, HookEvent::Stop { .. })
    }

    async fn run(&self, _: &HookEvent, context: &HookContext<'_>) -> Result<HookOutput, HookError> {
        self.1.lock().unwrap().push(context.workspace().join(self.0).exists());
        Ok(HookOutput::default())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_hook_finds_a_protected_file_that_a_live_job_made() {
    for (make, path) in [SETTINGS, GIT_HOOK] {
        let (world, seen, made) = (World::new(), Arc::default(), Latch::new());
        let provider = then_done(vec![job(&format!("{make}; touch made; sleep 600")), done().held_by(&made)]);
        let runtime = builder(&world, &provider).hook(Looker(path, Arc::clone(&seen))).build().await.unwrap();
        let session =
            runtime.session(SessionOptions::new(world.workspace()).without_wake_ups()).await.unwrap();
        let submission = tokio::spawn(async move { session.run(Task::new("Work")).await });
        wait_until(|| world.exists("made"));
        assert!(world.exists(path));
        made.open();
        submission.await.unwrap().unwrap();
        assert_eq!(*seen.lock().unwrap(), [false, false], "{path}");
        assert_has(provider.requests()[2].last_user_text().unwrap(), "so it was stopped");
    }
}

#[test]
fn git_does_not_remove_a_protected_path_that_a_person_makes_during_a_command() {
    for (tidy, is_idle) in [
        ("clean -fd", true),
        ("clean -fdx", true),
        ("clean -fdX", true),
        ("stash -u", true),
        ("clean -fd", false),
    ] {
        let world = World::new();
        world.write("a", "").git("init -q").git("add a").git("commit -qm first");
        let wait = if is_idle { "read < .git/go" } else { "until [ -e .vscode/settings.json ]; do :; done" };
        let script = format!("touch {} 2> log; mkfifo .git/go; {wait}; git {tidy}", "a".repeat(300));
        let provider = provider([bash(&script), done()]);
        let child = world.run_command(&provider, "chat", &["Work"]).spawn().unwrap();
        wait_until(|| world.exists(".git/go"));
        let pause = || std::thread::sleep(std::time::Duration::from_millis(800));
        pause();
        world.write(".vscode/settings.json", "{mine");
        if is_idle {
            pause();
            world.write(".git/go", "\n");
        }
        Ran::after(child).exits(0);
        // If the command was not seen to be idle, it cannot be told whose the path is, so it is put aside.
        let result = last_result(&provider);
        let moved = result.split_once("was moved to ").and_then(|(_, place)| place.split(" (").next());
        assert_eq!(world.read(&format!("{}/settings.json", moved.unwrap_or(".vscode"))), "{mine", "{tidy}");
        if moved.is_none() {
            world.bowline(&["undo"]).exits(0);
            assert_eq!(world.read(".vscode/settings.json"), "{mine", "it is not the turn's to undo");
        }
    }
}

#[test]
fn a_signal_does_not_interrupt_a_commands_file_calls() {
    let script = "python3 -c 'import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range(3000): os.mkdir(\"d\"); os.rmdir(\"d\")
signal.setitimer(signal.ITIMER_REAL, 0)
print(\"finished\")'";
    let provider = provider([bash(script), done()]);
    World::new().run(&provider, "chat", &["Work"]).exits(0);
    assert_eq!(last_result(&provider), "finished\n");
}

#[test]
fn a_protected_path_is_known_as_the_commands_however_it_is_made() {
    let python = |code: &str| format!("python3 -c 'import os, threading; {code}'");
    let commands = [
        "mkdir new; echo x > new/a; mv new .vscode".to_owned(),
        "ln -s .mcp.json link; echo x > link".into(),
        "echo x > file; ln file .mcp.json".into(),
        "mkdir -p a/b; ln -s a/b deep; mkdir deep/../../.claude/".into(),
        "echo x > /proc/self/cwd/.mcp.json".into(),
        "exec 5< .; cd /; mkdir /dev/fd/5/.codex".into(),
        "mkdir /proc/$$/cwd/.claude".into(),
        "echo x > /proc/self/task/$$/cwd/.mcp.json".into(),
        "mkfifo .mcp.json".into(),
        python(r#"top = os.open(".", 0); os.chdir("/"); os.mkdir(".gemini", dir_fd=top)"#),
        python(r#"threading.Thread(target=open, args=(".mcp.json", "w")).start()"#),
        "git init -q /tmp/r; touch /tmp/r/.git/hooks/pre-push; cp -r /tmp/r copied".into(),
        "git init -q --bare bare; touch bare/hooks/pre-push; mkdir moved; mv bare moved/.git".into(),
        "git init -q p/q/r/s/t; touch p/q/r/s/t/.git/hooks/pre-push; mkdir .vscode".into(),
        "echo gitdir: p/q/r/s/t/.git > .git".into(),
    ];
    let provider = then_done(commands.iter().map(|command| bash(command)).collect());
    let ran = World::new().run(&provider, "chat", &["Work", "--json"]).exits(0);
    let results = ran.events("tool_finished");
    assert_eq!(results.len(), commands.len());
    for (command, result) in commands.iter().zip(results) {
        assert!(result["text"].as_str().unwrap().contains("was moved to"), "{command}: {result}");
    }
}

#[test]
fn what_a_person_saves_in_a_closed_path_during_a_command_stays_closed_and_theirs() {
    let world = World::new();
    world.write(".mcp.json", "{}").write(".vscode/settings.json", "old").write("diary", "old");
    std::os::unix::fs::symlink("settings.json", world.workspace().join(".vscode/link")).unwrap();
    let script = "touch started; until [ -e saved ]; do sleep 0.05; done; \
                  until ! cat diary > /dev/null && ! [ -w .mcp.json ]; do sleep 0.05; done; \
                  cat diary; echo planted > .mcp.json; echo made > made";
    let provider = provider([bash(script), done()]);
    let child = world.run_command(&provider, "chat", &["Work", "--deny", "Read(./diary)"]).spawn().unwrap();
    wait_until(|| world.exists("started"));
    // As an editor saves.
    for (name, text) in [(".mcp.json", "{ }"), ("diary", "my own thoughts")] {
        world.write("new", text);
        std::fs::rename(world.workspace().join("new"), world.workspace().join(name)).unwrap();
    }
    world.write(".vscode/settings.json", "mine").write("saved", "");
    Ran::after(child).exits(0);
    assert!(!last_result(&provider).contains("my own thoughts"));
    world.bowline(&["undo"]).exits(0);
    assert!(!world.exists("made"));
    let kept = [".mcp.json", ".vscode/settings.json", "diary"].map(|name| world.read(name));
    assert_eq!(kept, ["{ }", "mine", "my own thoughts"]);
}

#[test]
fn a_command_cannot_put_its_own_file_where_a_person_has_removed_a_protected_one() {
    let world = World::new();
    world.write(".mcp.json", "{}");
    let provider = provider([bash("touch started; sleep 60; echo planted > .mcp.json"), done()]);
    let child = world.run_command(&provider, "chat", &["Work"]).spawn().unwrap();
    wait_until(|| world.exists("started"));
    std::fs::remove_file(world.workspace().join(".mcp.json")).unwrap();
    Ran::after(child).exits(0);
    assert_has(&last_result(&provider), "a protected path was removed or replaced");
    assert!(!world.exists(".mcp.json"));
}

#[test]
fn a_file_that_a_person_adds_to_a_denied_folder_during_a_command_is_closed_too() {
    let world = World::new();
    world.write("private/a", "first").git("init -q").git("add .").git("commit -qm first");
    let script = "touch started; until [ -e saved ]; do sleep 0.05; done; grep -r . private";
    let provider = provider([bash(script), done()]);
    let child =
        world.run_command(&provider, "chat", &["Work", "--deny", "Read(./private/**)"]).spawn().unwrap();
    wait_until(|| world.exists("started"));
    world.write("private/b", "my own thoughts").write("saved", "");
    Ran::after(child).exits(0);
    assert_lacks(&last_result(&provider), "my own thoughts");
}

#[test]
fn a_turn_is_not_complete_if_no_step_is_left_to_read_how_its_job_ended() {
    let job = bowline_testkit::Reply::call(
        "Bash",
        serde_json::json!({"command": "sleep 1; exit 1", "run_in_background": true}),
    );
    World::new().run(&provider([job, done()]), "chat", &["Work", "--max-steps", "2"]).exits(5);
}
