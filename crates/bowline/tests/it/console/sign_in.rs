use std::os::unix::fs::PermissionsExt;

use super::browser::*;
use crate::serve::client::Client;
use crate::serve::{Server, TOKEN, command};
use crate::support::*;

const SIGN_IN: &str = "/console/sign-in";

/// Starts a server with `--open`, and gives the file that it hands to the browser.
fn opened(world: &World) -> (Server, String) {
    world.write("../opener", "#!/bin/sh\nenv > environment; printf %s \"$*\" > new; mv new arguments");
    std::fs::set_permissions(world.root().join("opener"), PermissionsExt::from_mode(0o755)).unwrap();
    let server =
        Server::of(command(world, &provider([]), &["--open"]).env("BROWSER", world.root().join("opener")));
    wait_until(|| world.exists("arguments"));
    (server, world.read("arguments"))
}

fn pass_for(server: &Server, secret: &str) -> String {
    let answer = Client::new(&server.address, secret).send("POST", SIGN_IN, "").json(200);
    answer["pass"].as_str().unwrap().to_owned()
}

#[test]
fn a_pass_works_wherever_its_token_does_and_buys_no_other() {
    let (world, provider) = (World::new(), provider([]));
    let pass = pass_for(&Server::start(&world, &provider, &[]), TOKEN);
    assert_lacks(&pass, TOKEN);
    let other_machine = World::new();
    let twin = Server::start(&other_machine, &provider, &[]);
    Client::new(&twin.address, &pass).get("/v1/sessions").json(200);
    for secret in [&pass, "wrong", ""] {
        Client::new(&twin.address, secret).send("POST", SIGN_IN, "").refused(401, "unauthorized");
    }
    twin.with("Origin", "http://127.0.0.1:1").send("POST", SIGN_IN, "").refused(403, "Origin");
    let stranger = Server::of(command(&world, &provider, &[]).env("BOWLINE_TOKEN", "another"));
    Client::new(&stranger.address, &pass).get("/v1/sessions").refused(401, "unauthorized");
}

#[test]
fn open_hands_over_a_private_file_whose_code_works_once() {
    let world = World::new();
    let (server, path) = opened(&world);
    let page = world.read(&path);
    assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_lacks(&(world.read("environment") + &page), TOKEN);
    let code = page.split_once("#code=").unwrap().1.split('"').next().unwrap();
    Client::new(&server.address, code).get("/v1/sessions").refused(401, "unauthorized");
    Client::new(&server.address, &pass_for(&server, code)).get("/v1/sessions").json(200);
    Client::new(&server.address, code).send("POST", SIGN_IN, "").refused(401, "unauthorized");
    server.terminate();
    assert_lacks(&server.ended().exits(0).stderr, code);
    assert!(!world.exists(&path));
}

#[test]
fn a_browser_signs_in_and_out_and_never_keeps_the_token() {
    let Some(browser) = Browser::start() else { return };
    let world = World::new();
    let (server, path) = opened(&world);
    browser.visit(&format!("file://{path}"));
    browser.shows("h1", "What needs doing?");
    assert_eq!(browser.value("location.href"), format!("http://{}/", server.address));
    browser.click(".sidebar button", "Sign out");
    browser.shows("#token", "");
    assert_eq!(browser.value("localStorage.length"), 0);

    browser.visit(&format!("file://{path}"));
    browser.shows(".problem", "the link has been used");
    browser.write("#token", &format!("two words{ENTER}"));
    browser.shows(".problem", "without spaces");
    browser.write("#token", &format!(" {TOKEN} {ENTER}"));
    browser.shows("h1", "What needs doing?");
    let kept =
        "[location.href, document.cookie, {...localStorage}, {...sessionStorage}, document.body.outerHTML]";
    assert_lacks(&browser.value(kept).to_string(), TOKEN);

    browser.value("localStorage.setItem('bowline.pass', 'pass.1.expired')");
    browser.reload();
    browser.shows("#token", "");
    browser.assert_no_faults();
}
