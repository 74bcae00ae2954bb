//! `bowline proxy` as a process. The proxy crate's tests cover what it does to requests.

use std::io::{BufRead, BufReader, Read};

use bowline_testkit::{Latch, Provider, Reply};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{APIS, KEY, Ran, World};

#[test]
fn it_projects_a_client_s_requests_and_drains_on_sigterm() {
    for api in APIS {
        let (gate, world) = (Latch::new(), World::new());
        let provider = Provider::start([Reply::text("All done.").held_by(&gate)]).unwrap();
        world.configure("[context]\nmode = 'off'\nkeep_tools = ['Read']\n[context.prices.scripted]\nread = 0.5\nwrite = 1\n");
        let flags = [
            "proxy",
            "--listen",
            "localhost:0",
            "--upstream",
            &provider.origin(),
            "--mode",
            "On",
            "--policy",
            "v1",
        ];
        let mut proxy = world.command(&flags).spawn().unwrap();
        let (mut said, mut stderr) = (String::new(), BufReader::new(proxy.stderr.take().unwrap()));
        stderr.read_line(&mut said).unwrap();
        let url = said.trim().strip_prefix("Listening on ").unwrap();

        let mut client =
            world.command(&["run", "Go", "--base-url", url, "--api", api, "--model", "scripted"]);
        let client = client.env("BOWLINE_API_KEY", KEY).spawn().unwrap();
        let arrived = provider.wait_for_requests(1);
        kill(Pid::from_raw(proxy.id() as i32), Signal::SIGTERM).unwrap();
        while !said.contains("Finishing") {
            assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "{said}");
        }
        gate.open();
        let ran = Ran::from(client.wait_with_output().unwrap());
        stderr.read_to_string(&mut said).unwrap();
        assert!(proxy.wait().unwrap().success() && arrived);
        assert_eq!(ran.stdout.trim(), "All done.", "{}", ran.stderr);
        assert!(provider.requests()[0].tool_names().contains(&"bowline_recall"));
        assert!(
            said.contains("1 request, 0 folds, 0 recalls. The estimated") && !said.contains(KEY),
            "{said}"
        );
    }
}

#[test]
fn a_wrong_setting_is_named() {
    let world = World::new();
    for (flags, config, words) in [
        (["--mode", "fast"], "", "duplicates"),
        (["--policy", "v9"], "", "v1"),
        (["--listen", "8787"], "", "an address and a port"),
        (["--upstream", "api.example.com"], "", "not a base URL"),
        (["--stream", "hold"], "[context.prices.x]\nread = 2\nwrite = 1", "read <= write"),
    ] {
        let ran = world.configure(config).bowline(&[&["proxy"], &flags[..]].concat());
        assert!(ran.code == Some(2) && ran.stderr.contains(words), "{}", ran.stderr);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn small_bodies_that_expand_take_turns_at_its_memory() {
    use std::io::Write;

    use crate::serve::client::Client;

    let world = World::new();
    let slow = Reply::text("ok").delayed(std::time::Duration::from_millis(300));
    let provider = Provider::start(bowline_testkit::Script::always(slow)).unwrap();
    let mut proxy = world
        .command(&["proxy", "--listen", "127.0.0.1:0", "--upstream", &provider.origin()])
        .spawn()
        .unwrap();
    let (mut said, mut stderr) = (String::new(), BufReader::new(proxy.stderr.take().unwrap()));
    stderr.read_line(&mut said).unwrap();
    let client = Client::new(said.trim().strip_prefix("Listening on http://").unwrap(), KEY);
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(&[b'x'; 1 << 20]).unwrap();
    let body = encoder.finish().unwrap().repeat(57);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                client.with("Content-Encoding", "gzip").send("POST", "/v1/chat/completions", &body)
            });
        }
    });
    let peak = crate::serve::peak_mib(proxy.id());
    proxy.kill().unwrap();
    proxy.wait().unwrap();
    assert_eq!(provider.request_count(), 16);
    assert!(peak < 400, "{peak} MiB");
}
