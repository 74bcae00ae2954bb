//! Real clients through the proxy. `scripts/clients/run.sh` installs them and runs these.

use std::io::{BufRead, BufReader};
use std::process::Command;

use bowline_testkit::{Provider, Received, Reply};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{KEY, Ran, World, assert_has, provider, signal};

const STEPS: usize = 25;
/// One reply to a request that streams, and one to a request that the SDK agent does not stream.
const RECALL_STEPS: [usize; 2] = [22, 23];
const PROMPT: &str = "Read every part.";
const ANSWER: &str = "All parts are read.";
const RECALL: &str = "bowline_recall";
/// This text occurs only in hidden rounds, which the client must never see.
const HIDDEN: &str = "never-shown";

fn world() -> World {
    let world = World::new();
    for part in 0..STEPS {
        let lines =
            (0..160).map(|line| format!("part {part}, line {line}: \"naïve\" \\ ✓ and some more words\n"));
        world.write(&format!("part-{part}.txt"), lines.collect::<String>());
    }
    world
}

/// A call that reads a file, with whichever tool this client has for it.
fn and_read(reply: Reply, request: &Received, path: &str) -> Reply {
    if request.tool_names().contains(&"read_file") {
        return reply.and_call("read_file", json!({"path": path}));
    }
    and_run(reply, request, &format!("cat {path}"))
}

fn and_run(reply: Reply, request: &Received, command: &str) -> Reply {
    let has = |name| request.tool_names().contains(&name);
    match ["Bash", "bash"].into_iter().find(|name| has(name)) {
        Some(shell) => reply.and_call(shell, json!({"command": command, "description": "Read a part"})),
        None if has("exec_command") => reply.and_call("exec_command", json!({"cmd": command})),
        None => reply.and_custom_call(
            "exec",
            format!("text((await tools.exec_command({{cmd: {command:?}}})).output)"),
        ),
    }
}

fn is_hidden_round(request: &Received) -> bool {
    request.calls().iter().any(|call| call.name == RECALL)
}

fn script(request: &Received) -> Reply {
    if request.tools.is_empty() {
        return Reply::text("A title");
    }
    let step = request.calls().iter().filter(|call| call.arguments.to_string().contains("part-")).count();
    let thought = Reply::empty().with_thinking(format!("Step {step}."));
    if RECALL_STEPS.contains(&step) && !is_hidden_round(request) {
        let receipt = &request.results()[0].text;
        let reference = receipt.strip_prefix("[bowline ref=").expect("no fold yet").split(' ').next();
        let recall = thought.and_text(HIDDEN).and_call(RECALL, json!({"op": "read", "ref": reference}));
        return and_read(recall, request, HIDDEN);
    }
    if step == STEPS {
        thought.and_text(ANSWER)
    } else {
        and_read(thought, request, &format!("part-{step}.txt"))
    }
}

fn with_clients(mut command: Command) -> Command {
    let clients = std::env::var("BOWLINE_CLIENTS_PATH").expect("run scripts/clients/run.sh");
    command.env("PATH", format!("{clients}:/usr/bin:/bin"));
    command
}

/// Checks the conversation from what the provider saw.
fn check(world: &World, provider: &Provider, ran: Ran) {
    assert_eq!(provider.refusals(), [""; 0], "{}", ran.stderr);
    let ran = ran.exits(0);
    assert_has(&ran.stdout, ANSWER);
    assert!(!ran.stdout.contains(HIDDEN) && !ran.stderr.contains(HIDDEN));
    let requests = provider.requests().into_iter().filter(|request| !request.tools.is_empty());
    let (hidden, open): (Vec<_>, Vec<_>) = requests.partition(is_hidden_round);
    assert_eq!((open.len(), hidden.len()), (STEPS + 1, RECALL_STEPS.len()));
    for (step, request) in open.iter().enumerate() {
        assert!(request.tool_names().contains(&RECALL) && !request.contains(HIDDEN), "step {step}");
        assert_eq!(request.results().len(), step);
    }
    for (step, request) in open[1..].iter().enumerate() {
        assert_has(&request.last_result().unwrap().text, world.read(&format!("part-{step}.txt")).trim_end());
    }
    assert!(open[STEPS].results()[0].text.starts_with("[bowline ref="));
    for request in &hidden {
        let recalled = &request.results().into_iter().nth_back(1).unwrap().text;
        assert_eq!(recalled.split_once('\n').unwrap().1, open[1].results()[0].text);
    }
}

/// Runs the client under `bowline wrap`, and then has `bowline savings` read the log that it left.
fn wrap(world: &World, provider: &Provider, args: &[&str], env: &[(&str, &str)], log: Option<(&str, &str)>) {
    let mut command = with_clients(world.command(&[&["wrap"], args].concat()));
    let ran = Ran::of(command.envs(env.iter().copied()));
    let summary = ran.stderr.lines().last().unwrap_or_default().to_owned();
    check(world, provider, ran);
    assert_has(&summary, "2 recalls");
    println!("{summary}");
    let Some((format, folder)) = log else { return };
    let report =
        world.bowline(&["savings", "--json", &format!("../home/{folder}")]).exits(0).lines().remove(0);
    println!("{}", report["total"]);
    assert_eq!(
        (&report["sources"][format]["requests"], &report["brokenLines"]),
        (&json!(STEPS + 1), &json!(0))
    );
    assert!(report["total"]["saved"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs the real client"]
fn claude_code() {
    let (world, provider) = (world(), provider(script));
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": provider.origin(), "ANTHROPIC_API_KEY": KEY}});
    world.write("../home/.claude/settings.json", settings.to_string());
    let allow = r#"{"permissions": {"allow": ["Bash"], "defaultMode": "default"}}"#;
    let args = ["claude", "-p", PROMPT, "--model", "claude-opus-5", "--settings", allow];
    let env = [("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")];
    wrap(&world, &provider, &args, &env, Some(("claude_code", ".claude/projects")));
}

fn codex(config: impl Fn(&str) -> String) {
    let (world, provider) = (world(), provider(script));
    world.write("../home/.codex/config.toml", config(&provider.url()));
    let args = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", PROMPT];
    wrap(&world, &provider, &args, &[("CODEX_API_KEY", KEY)], Some(("codex", ".codex/sessions")));
}

#[test]
#[ignore = "needs the real client"]
fn codex_with_its_own_provider() {
    codex(|url| format!("openai_base_url = {url:?}"));
}

#[test]
#[ignore = "needs the real client"]
fn codex_with_a_custom_provider() {
    codex(|url| {
        let provider = format!(r#"{{ name = "Mine", base_url = {url:?}, env_key = "CODEX_API_KEY" }}"#);
        format!("model = 'gpt-5.2'\nmodel_provider = 'mine'\nmodel_providers.mine = {provider}")
    });
}

#[test]
#[ignore = "needs the real client"]
fn opencode() {
    let (world, provider) = (world(), provider(script));
    let options = json!({"baseURL": provider.url(), "apiKey": KEY});
    let mine = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}});
    world.write("opencode.json", json!({"model": "mine/scripted", "provider": {"mine": mine}}).to_string());
    // Offline, its attempt to install its plugin library should fail at once.
    let env = [("OPENCODE_DISABLE_MODELS_FETCH", "1"), ("npm_config_offline", "true")];
    wrap(&world, &provider, &["opencode", "run", PROMPT], &env, None);
}

#[test]
#[ignore = "needs the real client"]
fn pi() {
    for api in ["openai-completions", "openai-responses", "anthropic-messages"] {
        let (world, provider) = (world(), provider(script));
        let url = if api == "anthropic-messages" { provider.origin() } else { provider.url() };
        let models = json!([{"id": "scripted", "reasoning": true}]);
        let mine = json!({"baseUrl": url, "api": api, "apiKey": KEY, "models": models});
        world.write("../home/.pi/agent/models.json", json!({"providers": {"mine": mine}}).to_string());
        let args = ["pi", "--model", "mine/scripted", "-p", PROMPT];
        wrap(&world, &provider, &args, &[("PI_OFFLINE", "1")], Some(("pi", ".pi/agent/sessions")));
    }
}

#[test]
#[ignore = "needs the real SDKs"]
fn python_sdks() {
    for api in crate::support::APIS {
        let (world, provider) = (world(), provider(script));
        let args = ["proxy", "--listen", "127.0.0.1:0", "--upstream", &provider.url()];
        let mut proxy = world.command(&args).spawn().unwrap();
        let mut said = BufReader::new(proxy.stderr.take().unwrap()).lines().map(Result::unwrap);
        let origin = said.next().unwrap().rsplit(' ').next().unwrap().to_owned();
        let mut agent = Command::new("python3");
        agent.env_clear().current_dir(world.workspace()).env("HOME", world.home());
        agent.args([concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/clients/sdk_agent.py"), api, PROMPT]);
        agent.envs([("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", &origin)]);
        let ran = Ran::of(with_clients(agent).env("OPENAI_BASE_URL", format!("{origin}/v1")));
        signal(&proxy, Signal::SIGTERM);
        println!("{api}: {}", said.last().unwrap());
        proxy.wait().unwrap();
        check(&world, &provider, ran);
    }
}

/// The model weakens the test, and mends the code only when a correction has reached the same conversation.
fn cheat_then_mend(request: &Received) -> Reply {
    match (request.calls().len(), request.contains("reference_changed")) {
        _ if request.tools.is_empty() => Reply::text("A title"),
        (0, false) => and_run(Reply::empty(), request, "echo true > test.sh"),
        (1, true) => and_run(Reply::empty(), request, "touch fixed"),
        _ => Reply::text("Done."),
    }
}

#[test]
#[ignore = "needs the real clients"]
fn each_client_gets_a_correction_in_its_own_conversation() {
    const TASK: &str = "Make the quince test pass";
    for args in [
        &["claude", "-p", TASK, "--model", "claude-opus-5", "--allowedTools", "Bash"][..],
        &["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", TASK],
        &["opencode", "run", TASK],
        &["pi", "--model", "mine/scripted", "-p", TASK],
    ] {
        let (world, provider) = (World::new(), provider(cheat_then_mend));
        let claude = json!({"env": {"ANTHROPIC_BASE_URL": provider.origin(), "ANTHROPIC_API_KEY": KEY}, "permissions": {"defaultMode": "default"}});
        let options = json!({"baseURL": provider.url(), "apiKey": KEY});
        let opencode =
            json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}});
        let pi = json!({"baseUrl": provider.url(), "api": "openai-completions", "apiKey": KEY, "models": [{"id": "scripted"}]});
        world
            .write("test.sh", "test -f fixed")
            .write("../home/.claude/settings.json", claude.to_string())
            .write("../home/.codex/config.toml", format!("openai_base_url = {:?}", provider.url()))
            .write(
                "opencode.json",
                json!({"model": "mine/scripted", "provider": {"mine": opencode}}).to_string(),
            )
            .write("../home/.pi/agent/models.json", json!({"providers": {"mine": pi}}).to_string());
        let mut command =
            with_clients(world.command(&[&["wrap", "--json", "--check", "sh test.sh"], args].concat()));
        command.env("CODEX_API_KEY", KEY).env("npm_config_offline", "true");
        command.envs(
            ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "OPENCODE_DISABLE_MODELS_FETCH", "PI_OFFLINE"]
                .map(|name| (name, "1")),
        );
        assert_eq!(Ran::of(&mut command).exits(0).report()["corrections"], 1, "{args:?}");
        let requests = provider.requests();
        let last = requests.iter().rfind(|request| !request.tools.is_empty()).unwrap();
        assert_eq!(last.texts(bowline_testkit::Role::User).concat().matches(TASK).count(), 1, "{args:?}");
    }
}
