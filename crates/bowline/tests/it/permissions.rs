use std::io::{Read, Write};

use bowline_testkit::Reply;
use serde_json::json;

use crate::serve::{self, Server};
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

#[test]
fn an_allowed_port_of_localhost_is_reached_beside_the_commands_own_servers() {
    let listen = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = |listener: &std::net::TcpListener| listener.local_addr().unwrap().port();
    let (allowed, closed) = (listen(), listen());
    let unused_port = port(&listen());
    let script = format!(
        "echo own > page; for port in {0} {unused_port}; do python3 -m http.server -b 127.0.0.1 $port 2> log >&2 & \
         until (: > /dev/tcp/127.0.0.1/$port) 2> log; do sleep 0.05; done; \
         python3 -c \"import urllib.request as r; print(r.urlopen('http://localhost:$port/page').read())\"; \
         kill $!; wait; done; cat < /dev/tcp/localhost/{1}",
        port(&closed),
        port(&allowed),
    );
    let domains = [port(&allowed), unused_port].map(|port| format!("--allow-domain=localhost:{port}"));
    std::thread::spawn(move || allowed.accept().unwrap().0.write_all(b"machine"));
    let provider = provider([bash(&script), done()]);
    World::new().run(&provider, "chat", &["Work", &domains[0], &domains[1]]).exits(0);
    assert_eq!(last_result(&provider), "b'own\\n'\nb'own\\n'\nmachine");
}

#[test]
fn a_change_is_refused_if_its_file_changes_while_the_approval_waits() {
    let edit = Reply::call("Edit", json!({"file_path": "a", "old_string": "one", "new_string": "two"}));
    for (call, file) in [(write("a", "two\n"), "a"), (edit, "a"), (write("new", "two\n"), "new")] {
        let (world, provider) = (World::new(), provider([read("a"), call, done()]));
        world.write("a", "one\n");
        let server = Server::start(&world, &provider, &["--permissions", "ask"]);
        let session = server.session(json!({}));
        let mut events = server.follow(&session);
        let turn = server.submit(&session, json!({"prompt": "Go"}));
        let asked = events.until("approval_requested").pop().unwrap();
        world.write(file, "one\nmine\n");
        let approval = format!("{session}/approvals/{}", asked["id"].as_str().unwrap());
        server.post(&approval, json!({"approve": true})).text(204);
        server.finished(&turn);
        assert_eq!(world.read(file), "one\nmine\n");
        assert_has(&last_result(&provider), "changed while the approval waited");
    }
}

#[test]
fn a_served_session_runs_a_python_from_the_home_folder_and_reads_nothing_else_there() {
    let world = World::new();
    let python = world.home().join("tools/python");
    let mut install = std::process::Command::new("python3");
    Ran::of(install.args(["-m", "venv", "--without-pip"]).arg(&python)).exits(0);
    world.write("../home/tools/notes", "private");
    let provider = provider([bash("python3 -c 'import sys; print(sys.prefix)'; cat ~/tools/notes"), done()]);
    let path = format!("{}/bin:/usr/bin:/bin", python.display());
    let server = Server::of(serve::command(&world, &provider, &[]).env("PATH", path));
    server.ask(&server.session(json!({})), "Go");
    assert_has(&last_result(&provider), "home/tools/python\n");
    assert_lacks(&last_result(&provider), "private");
}
