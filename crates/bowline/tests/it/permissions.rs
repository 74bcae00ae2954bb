use std::io::{Read, Write};

use bowline_testkit::Reply;
use serde_json::json;

use crate::support::*;

#[test]
fn each_mode_allows_what_it_says() {
    for (mode, inside, outside) in
        [("read-only", false, false), ("ask", false, false), ("workspace", true, false), ("full", true, true)]
    {
        let calls = write("w", "x")
            .and_call("Bash", json!({"command": "echo x > b"}))
            .and_call("Write", json!({"file_path": "../home/w", "content": "x"}))
            .and_call("Bash", json!({"command": "echo x > ../home/b"}));
        let world = World::new();
        world.run(&provider([calls, done()]), "chat", &["Work", "--permissions", mode]).exits(0);
        assert_eq!(
            ["w", "b", "../home/w", "../home/b"].map(|path| world.exists(path)),
            [inside, inside, outside, outside],
            "{mode}"
        );
    }
}

#[test]
fn a_denial_names_the_flag_to_model_and_person_and_the_flag_works() {
    let world = World::new();
    let denied = provider([write("../home/out.txt", "x"), done()]);
    world.run(&denied, "chat", &["Work"]).exits(0).says("--allow-write");
    assert_has(&last_result(&denied), "--allow-write");
    world.after_command("echo x > ../home/out.txt", &["--allow-write", "../home"]).exits(0);
    assert_eq!(world.read("../home/out.txt"), "x\n");
}

#[test]
fn the_shell_reaches_the_network_only_when_allowed() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("echo hi > /dev/tcp/127.0.0.1/{} && touch connected", listener.local_addr().unwrap().port());
    let world = World::new();
    world.after_command(&connect, &[]).exits(0);
    assert!(!world.exists("connected"));
    world.after_command(&connect, &["--allow-net"]).exits(0);
    assert!(world.exists("connected"));
}

#[test]
fn no_tool_reads_bowlines_state_or_the_users_credentials() {
    let world = World::new();
    world.configure("# marker-one").write("../home/.ssh/id", "marker-two");
    let calls = Reply::call("Read", json!({"file_path": "../state/config.toml"}))
        .and_call("Read", json!({"file_path": "~/.ssh/id"}))
        .and_call("Grep", json!({"pattern": "marker", "path": "..", "output_mode": "content"}))
        .and_call("Bash", json!({"command": "cat ../state/config.toml ../home/.ssh/id"}));
    let provider = provider([calls, done()]);
    world.run(&provider, "chat", &["Work"]).exits(0);
    assert_lacks(&provider.requests()[1].body.to_string(), "marker-");
}

#[test]
fn a_person_at_a_terminal_sees_the_change_and_decides() {
    let world = World::new();
    let provider = provider([write("yes.txt", "new line"), write("no.txt", "x"), done()]);
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = world.run_command(&provider, "chat", &["Work", "--permissions", "ask"]);
    let child = command.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave).spawn().unwrap();
    drop(command);
    let (mut person, mut screen) = (std::fs::File::from(terminal.master), Vec::new());
    for (questions, answer) in [(1, "y\n"), (2, "\n")] {
        while String::from_utf8_lossy(&screen).matches("[y/N]").count() < questions {
            let mut buffer = [0; 4096];
            let count = person.read(&mut buffer).unwrap();
            screen.extend(&buffer[..count]);
        }
        person.write_all(answer.as_bytes()).unwrap();
    }
    Ran::after(child).exits(0);
    assert_has(&String::from_utf8_lossy(&screen), "+new line");
    assert_eq!((world.exists("yes.txt"), world.exists("no.txt")), (true, false));
    assert_has(&last_result(&provider), "declined");
}
