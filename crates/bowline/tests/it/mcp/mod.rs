//! The MCP client, through the binary and against `server.py`.

mod config;
mod faults;
mod http;
mod login;
mod permissions;
mod reference;
mod search;
mod tools;

use bowline_testkit::{Provider, Reply};
use serde_json::{Value, json};

use crate::support::*;

pub const SERVER: &str = include_str!("server.py");
const TOKEN: &str = "tok-4f9a7c21e8";
const ALLOW: [&str; 2] = ["--allow-mcp", "*"];

/// A world whose user has configured the server `s`, after these lines of `[mcp]`.
fn world_with(settings: &str, quirks: &[&str]) -> World {
    let world = World::new();
    world.write("../server.py", SERVER).configure(format!("[mcp]\n{settings}\n{}", entry("s", quirks)));
    world
}

fn entry(name: &str, quirks: &[&str]) -> String {
    let args = json!([&["../server.py"], quirks].concat());
    format!("[mcp.servers.{name:?}]\ncommand = 'python3'\nargs = {args}\nenv = {{ MY_TOKEN = '{TOKEN}' }}\n")
}

fn call(tool: &str) -> Reply {
    Reply::call(format!("mcp__s__{tool}"), json!({}))
}

/// Has the server give this very result.
fn reply(result: Value) -> Reply {
    Reply::call("mcp__s__reply", result)
}

/// Runs a turn of these calls, which must complete.
#[track_caller]
fn turn(world: &World, calls: impl IntoIterator<Item = Reply>, args: &[&str]) -> (Provider, Ran) {
    let provider = provider(calls.into_iter().chain([done()]).collect::<Vec<_>>());
    let ran = world.run(&provider, "messages", &[&["Work"], args].concat()).exits(0);
    (provider, ran)
}

/// The names of the MCP tools in the first request.
fn offered(provider: &Provider) -> Vec<String> {
    let requests = provider.requests();
    requests[0].tool_names().into_iter().filter(|name| name.starts_with("mcp__")).map(Into::into).collect()
}

/// Each call's result, as the model first saw it.
pub fn results(provider: &Provider) -> Vec<String> {
    provider.requests()[1..].iter().map(|request| request.last_result().unwrap().text.clone()).collect()
}

/// A process that ends with the test.
struct Stopped(std::process::Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

fn has_logged(world: &World, line: &str) -> bool {
    world.exists("server.log") && world.read("server.log").contains(line)
}

pub fn is_alive(pid: &Value) -> bool {
    let pid = nix::unistd::Pid::from_raw(pid.as_i64().unwrap().try_into().unwrap());
    nix::sys::signal::kill(pid, None).is_ok()
}
