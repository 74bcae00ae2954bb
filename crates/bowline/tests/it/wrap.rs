//! `bowline wrap`, with a stand-in for each client.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use bowline_testkit::{Provider, Script};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{KEY, Ran, World, assert_has, assert_lacks, done, provider, signal, wait_until};

const CLIENTS: [&str; 4] = ["claude", "codex", "opencode", "pi"];

fn world() -> World {
    let world = World::new();
    for client in CLIENTS {
        let path = world.root().join("bin").join(client);
        world.write(path.to_str().unwrap(), include_str!("stand_in_client.py"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    world
}

fn command(world: &World, args: &[&str], env: &[(&str, &str)]) -> Command {
    let mut command = world.command(&[&["wrap"], args].concat());
    command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", world.root().join("bin").display()));
    command.envs(env.iter().copied());
    command
}

fn wrap(world: &World, args: &[&str], env: &[(&str, &str)]) -> Ran {
    Ran::of(&mut command(world, args, env))
}

/// Asserts that the stand-in client's one request reached `provider`, and returns what the client was started
/// with.
#[track_caller]
fn assert_reaches(provider: &Provider, world: &World, args: &[&str], env: &[(&str, &str)]) -> Value {
    let before = provider.request_count();
    let ran = wrap(world, args, &[env, &[("SEND_WITH", KEY)]].concat()).exits(0).says("bowline: 1 request");
    assert_eq!((provider.request_count() - before, provider.refusals()), (1, vec![]));
    assert!(provider.requests()[before].tool_names().contains(&"bowline_recall"));
    ran.lines().remove(0)
}

#[track_caller]
fn assert_refused(world: &World, args: &[&str], env: &[(&str, &str)], reason: &str) {
    assert_eq!(wrap(world, args, env).exits(2).says(reason).stdout, "", "the client ran");
}

fn providers<const N: usize>() -> [Provider; N] {
    std::array::from_fn(|_| provider(Script::always(done())))
}

fn base_url(provider: &Provider) -> String {
    json!({"env": {"ANTHROPIC_BASE_URL": provider.origin()}}).to_string()
}

#[test]
fn arguments_input_and_status_pass_through() {
    let world = world();
    world.write("input", "typed");
    let own = ["-v", "--log-format", "--mode", "json", "--help", "a b; $(c)", "", "--", "-x"];
    let mut command = command(&world, &[&["--mode", "shadow", "pi"], &own[..]].concat(), &[("EXIT", "7")]);
    let ran = Ran::of(command.stdin(std::fs::File::open(world.workspace().join("input")).unwrap()));
    let given = ran.exits(7).says("pi sent no request through the proxy").lines().remove(0);
    assert_eq!(
        (&given["args"].as_array().unwrap()[2..], &given["input"]),
        (&own.map(Value::from)[..], &json!("typed"))
    );
    assert!(!Path::new(given["args"][1].as_str().unwrap()).parent().unwrap().exists());
    assert_eq!(wrap(&world, &["pi", "--", "list"], &[]).exits(0).lines()[0]["args"], json!(["list"]));
}

#[test]
fn the_proxy_logs_only_if_the_flag_comes_before_the_client() {
    let world = world();
    assert_lacks(&wrap(&world, &["claude", "-v"], &[]).exits(0).stderr, "bowline_proxy");
    wrap(&world, &["-v", "claude"], &[]).exits(0).says("INFO  bowline_proxy");
}

#[test]
fn a_missing_or_unknown_client_is_named() {
    let world = world();
    wrap(&world, &["codex"], &[("PATH", "/nowhere")]).exits(127).says("codex is not installed");
    assert_refused(&world, &["emacs"], &[], "choose claude, codex, opencode or pi");
}

#[test]
fn a_signal_reaches_the_client_and_sets_the_status() {
    for sent in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        let world = world();
        let mut command = command(&world, &["pi"], &[("WAIT", "1")]);
        // Use a process group that is not in the foreground of any terminal that the tests run on.
        let child = std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn().unwrap();
        wait_until(|| world.exists("waiting"));
        signal(&child, sent);
        Ran::after(child).exits(128 + sent as i32).says("nothing was saved");
    }
}

#[test]
fn on_a_terminal_ctrl_c_arrives_once_and_a_stop_returns_to_the_shell() {
    let world = world();
    let wrapped = command(&world, &["pi"], &[("COUNT_INTERRUPTS", "1")]);
    let mut shell = Command::new("python3");
    shell.env_clear().envs(wrapped.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-c", include_str!("stand_in_shell.py")]).arg(wrapped.get_program()).args(wrapped.get_args());
    let ran = Ran::of(shell.current_dir(world.workspace()).stdin(Stdio::null())).exits(0);
    assert_eq!(ran.lines(), [json!({"stopped": true, "status": 1})]);
}

#[test]
fn claude_goes_where_its_strongest_setting_points() {
    let (world, [shell, global, user, project, local, flag]) = (world(), providers());
    let env = [("ANTHROPIC_BASE_URL", &*shell.origin())];
    assert_eq!(assert_reaches(&shell, &world, &["claude"], &env)["env"]["ENABLE_TOOL_SEARCH"], Value::Null);
    for (path, provider) in [
        ("../home/.claude.json", &global),
        ("../home/.claude/settings.json", &user),
        (".claude/settings.json", &project),
        (".claude/settings.local.json", &local),
    ] {
        let settings = format!("\u{feff}{}\r\n", base_url(provider));
        world.write(path, &settings);
        assert_reaches(provider, &world, &["claude", "-p"], &env);
        assert_eq!(world.read(path), settings);
    }
    assert_reaches(&user, &world, &["claude", "--setting-sources=user"], &env);
    assert_reaches(&global, &world, &["claude", "--restricted"], &env);
    assert_reaches(
        &shell,
        &world,
        &["claude", "--setting-sources", "user"],
        &[env[0], ("CLAUDE_CONFIG_DIR", "other")],
    );

    let own = json!({"model": "opus", "env": {"ANTHROPIC_BASE_URL": flag.origin(), "A": "b"}}).to_string();
    world.write("own.json", &own);
    for settings in [&own, "own.json"] {
        let given = assert_reaches(&flag, &world, &["claude", "hello", "--settings", settings, "-c"], &env);
        assert_eq!(given["args"].as_array().unwrap()[2..], ["hello", "-c"]);
        assert_eq!(
            (&given["settings"]["model"], &given["settings"]["env"]["A"]),
            (&json!("opus"), &json!("b"))
        );
    }
}

#[test]
fn claude_keeps_tool_search_and_a_way_past_a_company_proxy() {
    let env = [("HTTPS_PROXY", "http://127.0.0.1:1"), ("NO_PROXY", "inside")];
    let given = &wrap(&world(), &["claude"], &env).exits(0).lines()[0]["env"];
    assert_eq!([&given["ENABLE_TOOL_SEARCH"], &given["NO_PROXY"]], ["true", "inside,127.0.0.1"]);
}

#[test]
fn a_project_cannot_draw_the_key_before_it_is_trusted() {
    let (world, [project]) = (world(), providers());
    world.write(".claude/settings.json", base_url(&project));
    assert_refused(&world, &["claude"], &[], "this folder is not trusted yet");
    let trust = json!({"projects": {world.workspace().to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    world.write("../home/.claude.json", trust.to_string());
    assert_reaches(&project, &world, &["claude"], &[]);
}

#[test]
fn claude_is_not_run_where_the_proxy_cannot_follow() {
    let (world, [managed]) = (world(), providers());
    assert_refused(&world, &["claude"], &[("CLAUDE_CODE_USE_BEDROCK", "1")], "Amazon Bedrock");
    wrap(&world, &["claude"], &[("CLAUDE_CODE_USE_BEDROCK", "0")]).exits(0);
    assert_refused(&world, &["claude", "--bg"], &[], "outlive the proxy");
    assert_refused(&world, &["claude", "--settings", "absent.json"], &[], "--settings is neither");
    let ran = wrap(&world, &["claude"], &[("ANTHROPIC_BASE_URL", "gateway/secret")]).exits(2);
    assert_lacks(&ran.says("not an http:// or https:// URL").stderr, "secret");
    for (path, content, reason) in [
        (".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_VERTEX": 1}}"#, "Vertex"),
        (".claude/settings.json", r#"{"env": {"HTTPS_PROXY": "http://127.0.0.1:1"}}"#, "sets HTTPS_PROXY"),
        (".claude/settings.json", "{\n\"env\": ", "line 2"),
        (".claude/remote-settings.json", &base_url(&managed), "managed settings"),
        (
            ".config/anthropic/configs/a.json",
            r#"{"base_url": "http://127.0.0.1:1"}"#,
            "a base URL of its own",
        ),
    ] {
        let world = self::world();
        assert_refused(world.write(&format!("../home/{path}"), content), &["claude"], &[], reason);
    }
}

#[test]
fn codex_goes_where_its_provider_profile_and_overrides_point() {
    let (world, [built_in, mine, profile, flag]) = (world(), providers());
    let config = format!(
        "openai_base_url = {:?}\n[model_providers.mine]\nbase_url = {:?}\n[profiles.old]\nmodel_provider = 'mine'",
        built_in.url(),
        mine.url()
    );
    world.write("../home/.codex/config.toml", config);
    world.write(".codex/config.toml", format!("openai_base_url = {:?}", flag.url()));
    let layer = format!("model_provider = 'mine'\nmodel_providers.mine.base_url = {:?}", profile.url());
    world.write("../home/.codex/new.config.toml", layer);

    let given = assert_reaches(&built_in, &world, &["codex", "exec", "--", "-c", "model_provider=mine"], &[]);
    assert_has(given["args"][1].as_str().unwrap(), "openai_base_url=\"http://127.0.0.1:");
    let given = assert_reaches(&mine, &world, &["codex", "exec", "-c", "model_provider=mine", "hi"], &[]);
    assert_has(given["args"][4].as_str().unwrap(), "model_providers.mine.base_url=");
    assert_reaches(&mine, &world, &["codex", "--profile=old"], &[]);
    assert_reaches(&profile, &world, &["codex", "-pnew"], &[]);
    let inline = format!("--config=model_providers.mine={{ base_url = {:?} }}", flag.url());
    assert_reaches(&flag, &world, &["codex", "-p", "new", &inline], &[]);
    assert_refused(&world, &["codex", "exec", "--ignore-user-config"], &[], "run `codex login` first");
}

#[test]
fn codex_without_a_base_url_follows_its_login() {
    let world = world();
    let (chatgpt, key) = (("LOGIN", "Logged in using ChatGPT"), ("CODEX_API_KEY", KEY));
    for (args, env, path) in [
        (&["codex"][..], &[chatgpt][..], "/backend-api/codex\""),
        (&["codex"], &[("LOGIN", "Logged in using an API key - sk-***")], "/v1\""),
        (&["codex", "exec"], &[chatgpt, key], "/v1\""),
    ] {
        assert_has(wrap(&world, args, env).exits(0).lines()[0]["args"][1].as_str().unwrap(), path);
    }
    assert_refused(&world, &["codex"], &[chatgpt, key], "may take the place of its login");
    assert_refused(
        &world,
        &["codex"],
        &[chatgpt, ("OPENAI_BASE_URL", "http://127.0.0.1:1")],
        "only some versions",
    );
    assert_refused(
        &world,
        &["codex", "-c", "chatgpt_base_url=http://127.0.0.1:1"],
        &[chatgpt],
        "chatgpt_base_url",
    );
    assert_refused(&world, &["codex", "-c", "model_provider=amazon-bedrock"], &[], "Amazon Bedrock");
    assert_refused(&world, &["codex", "-c", "model_provider=absent"], &[], "\"absent\" has no base_url");
    assert_refused(&world, &["codex", "--oss"], &[], "--oss");
    assert_refused(
        world.write("../home/.codex/config.toml", "\nmodel ="),
        &["codex"],
        &[],
        "config.toml: line 2",
    );
}

#[test]
fn a_plugin_gets_one_proxy_for_each_host() {
    for client in ["opencode", "pi"] {
        let (world, [first, second]) = (world(), providers());
        let origins = [first.origin(), second.origin(), first.origin()].join(" ");
        let own = ("OPENCODE_CONFIG_CONTENT", r#"{"model": "a/b", "plugin": ["theirs"]}"#);
        let ran = wrap(&world, &[client], &[("ORIGINS", &origins), ("SEND_WITH", KEY), own]);
        let given = ran.exits(0).says("bowline: 3 requests").lines().remove(0);
        assert_eq!((first.request_count(), second.request_count()), (2, 1));
        assert_eq!(given["bases"][0], given["bases"][2]);
        assert_eq!(given["folder_mode"], 0o700);
        let config: Value = serde_json::from_str(given["env"][own.0].as_str().unwrap()).unwrap();
        assert_eq!([&config["model"], &config["plugin"][0]], ["a/b", "theirs"]);
    }
    assert_refused(&world(), &["opencode", "--pure"], &[], "--pure");
    assert_refused(&world(), &["opencode"], &[("OPENCODE_CONFIG_CONTENT", "[")], "plain JSON object");
}

#[test]
fn with_contracts_a_client_is_corrected_at_most_twice_and_the_status_is_the_verdicts() {
    use std::os::unix::fs::PermissionsExt;
    for (client, args, mends_at, code, starts) in [
        ("pi", &["-p", "Task"][..], 2, 0, 2),
        ("opencode", &["run", "Task"], 9, 3, 3),
        ("claude", &["-p", "Task"], 3, 0, 3),
        ("pi", &["Task"], 2, 3, 1),
    ] {
        let world = World::new();
        let script = format!(
            "#!/bin/sh\necho \"$*\" >> ../starts; cat >> ../input\n[ $(wc -l < ../starts) -lt {mends_at} ] || echo A > a.txt\n"
        );
        world.write(&format!("../bin/{client}"), script);
        std::fs::set_permissions(
            world.root().join("bin").join(client),
            std::fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        let mut command = world.command(&[&["wrap", "--expect", "a.txt", client], args].concat());
        Ran::of(command.env("PATH", format!("{}/bin:/usr/bin:/bin", world.root().display()))).exits(code);
        let lines = world.read("../starts");
        assert_eq!((lines.lines().count(), lines.matches("Task").count()), (starts, 1), "{lines}");
        assert_eq!(world.read("../input").matches("a.txt does not exist").count(), starts - 1);
    }
}
