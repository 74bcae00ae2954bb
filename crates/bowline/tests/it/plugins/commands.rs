use super::*;

fn plugins(world: &World, args: &[&str]) -> Ran {
    world.bowline(&[&["plugins"], args].concat())
}

/// Everything in the user's plugins folder, hidden or not.
fn installed(world: &World) -> Vec<String> {
    let entries = world.state().join("plugins").read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_new_plugin_passes_its_check_installs_works_and_goes() {
    let world = World::new();
    plugins(&world, &["new", "fresh"]).exits(0);
    plugins(&world, &["new", "fresh"]).exits(2).says("exists already");
    plugins(&world, &["check", "fresh"]).exits(0);
    plugins(&world, &["install", "fresh"]).exits(0);
    assert!(work(&world, [done()], &[]).1.requests()[0].contains("Today is 2"));

    world.write("fresh/hooks/today.sh", "echo second-edition");
    plugins(&world, &["install", "fresh"]).exits(2).says("--force");
    plugins(&world, &["install", "fresh", "--force"]).exits(0);
    world.write("fresh/hooks/hooks.json", "{\n!");
    assert_has(&plugins(&world, &["check", "fresh"]).exits(1).stdout, "hooks.json: line 2");
    plugins(&world, &["install", "fresh", "--force"]).exits(2).says("fresh/hooks/hooks.json: line 2");
    assert!(work(&world, [done()], &[]).1.requests()[0].contains("second-edition"));

    plugins(&world, &["remove", ".."]).exits(2);
    plugins(&world, &["remove", "fresh"]).exits(0);
    plugins(&world, &["remove", "fresh"]).exits(2).says("no plugin fresh");
    assert_eq!(installed(&world), [""; 0]);
}

#[test]
fn a_marketplace_in_git_gives_its_local_entries() {
    let world = World::new();
    let entries = json!({"name": "shop", "plugins": [
        {"name": "one", "source": "./all/one"},
        {"name": "bare", "source": "./all/two", "strict": false, "hooks": {"Stop": [{"hooks": [command("touch bare")]}]}},
        {"name": "far", "source": {"source": "github", "repo": "some/where"}},
        {"name": "out", "source": "../home"},
    ]});
    world.write("shop/.claude-plugin/marketplace.json", entries.to_string()).write("shop/all/two/notes", "x");
    plug(&world, "shop/all/one", &[("Stop", command("${CLAUDE_PLUGIN_ROOT}/run"))]);
    script(&world, "shop/all/one/run", "touch one\n");
    let mut git = std::process::Command::new("sh");
    git.args(["-c", "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm a && git tag v1"]);
    Ran::of(git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(world.workspace().join("shop"))).exits(0);

    let url = format!("file://{}/shop", world.workspace().display());
    plugins(&world, &["install", &url]).exits(2).says("one, bare, far, out");
    plugins(&world, &["install", &url, "far"]).exits(2).says("some/where");
    plugins(&world, &["install", &url, "out"]).exits(2).says("leads out");
    plugins(&world, &["install", &url, "one", "--ref=--upload-pack=touch injected"])
        .exits(2)
        .says("git clone failed");
    plugins(&world, &["install", &url, "one", "--ref", "v1"]).exits(0);
    plugins(&world, &["install", &url, "bare", "--project"]).exits(0);
    assert_eq!(installed(&world), ["one"]);
    work(&world, [done()], &["--trust"]).0.exits(0);
    assert_eq!(["one", "bare", "injected"].map(|path| world.exists(path)), [true, true, false]);
}

#[test]
fn a_bad_source_installs_nothing() {
    let world = World::new();
    world.write("plain/notes.txt", "x").write("linked/SKILL.md", "Text").write("good/SKILL.md", "Text");
    std::os::unix::fs::symlink(world.home(), world.workspace().join("linked/home")).unwrap();
    for (source, report) in [
        ("absent", "neither a folder nor a git URL"),
        ("--upload-pack=true", "neither a folder nor a git URL"),
        ("ext::true", "neither a folder nor a git URL"),
        ("plain", "no plugin"),
        ("linked", "leads out"),
    ] {
        plugins(&world, &["install", "--", source]).exits(2).says(report);
    }
    Ran::of(world.command(&["plugins", "install", "good"]).env("BOWLINE_CHILD", "1"))
        .exits(2)
        .says("speaks for a person");
    assert_eq!(installed(&world), [""; 0]);
}

#[test]
fn the_list_names_what_will_never_run() {
    let world = hooked(&[
        ("Notification", command("true")),
        ("Stop", json!({"type": "prompt", "prompt": "Done?"})),
        ("SubagentStop", command("true")),
    ]);
    plug(&world, OURS, &[("Stop", command("true"))]);
    let text = plugins(&world, &["list"]).exits(0).stdout;
    for part in
        ["the event Notification is not", "the handler type prompt is not", "ours (project, untrusted)"]
    {
        assert_has(&text, part);
    }
    let listed = &plugins(&world, &["list", "--json"]).exits(0).lines()[0]["plugins"];
    assert_eq!(listed[0]["hooks"], json!([{"event": "SubagentStop", "runs": "true"}]));
    assert_eq!((&listed[0]["trusted"], &listed[1]["trusted"]), (&json!(true), &json!(false)));
}

#[test]
fn of_two_plugins_with_one_name_the_flags_is_loaded() {
    let world = hooked(&[("Stop", command("touch installed"))]);
    plug(&world, "../dev/mine", &[("Stop", command("touch flagged"))]);
    world.write("../state/settings.json", hook_file(&[("Stop", command("touch settings"))]));
    work(&world, [done()], &["--plugin", "../dev/mine"]).0.exits(0);
    assert_eq!(["installed", "flagged", "settings"].map(|path| world.exists(path)), [false, true, true]);
}

#[test]
fn the_domain_template_holds_a_turn_to_its_validator() {
    let world = World::new();
    plugins(&world, &["new", "../minutes", "--domain"]).exits(0);
    assert_has(&plugins(&world, &["check", "../minutes"]).exits(0).stdout, "No problems.");
    let minutes = |action| write("minutes.md", &format!("# Minutes\n\n- [ ] Book the venue{action}\n"));
    let provider = provider([minutes(""), done(), minutes(" (Ana)"), done()]);
    world.run(&provider, "chat", &["Write meeting minutes", "--plugin", "../minutes"]).exits(0);
    assert!(provider.requests()[2].contains("line 3: name the action's owner"));
}

#[test]
fn a_marketplace_entry_gets_only_the_skills_that_it_lists() {
    let world = World::new();
    let entries =
        json!({"plugins": [{"name": "pair", "source": "./", "skills": ["./skills/a", "./skills/c"]}]});
    world.write("shop/.claude-plugin/marketplace.json", entries.to_string());
    for name in ["a", "b", "c"] {
        world.write(&format!("shop/skills/{name}/SKILL.md"), "---\ndescription: Use it\n---\nText");
    }
    let skills = || {
        plugins(&world, &["install", "shop", "pair", "--force"]).exits(0);
        plugins(&world, &["list", "--json"]).lines()[0]["plugins"][0]["skills"].clone()
    };
    assert_eq!(skills(), json!(["pair:a", "pair:c"]));
    world.write("shop/.claude-plugin/plugin.json", r#"{"name": "pair"}"#);
    assert_eq!(skills(), json!(["pair:a", "pair:c"]));
}

#[test]
fn what_cannot_be_loaded_is_named() {
    let world = World::new();
    world.write("lsp/plugin.json", r#"{"name": "lsp", "lspServers": {"go": {"command": "gopls"}}}"#);
    let only = "language servers are not supported, and the plugin holds nothing else";
    plugins(&world, &["install", "lsp"]).exits(2).says(only);
    assert_has(&plugins(&world, &["check", "lsp"]).exits(1).stdout, only);

    world.write("lsp/commands/hello.md", "Hello").write("lsp/output-styles/terse.md", "Be terse");
    world.write(
        "lsp/.mcp.json",
        r#"{"old": {"type": "sse", "url": "http://127.0.0.1:1/"}, "blank": {"url": ""}}"#,
    );
    world.write("lsp/workflows/scan.js", "");
    let report = plugins(&world, &["check", "lsp"]).exits(0).stdout;
    for part in [
        "language servers are not",
        "output styles are not",
        "plugin:lsp:old: ",
        "plugin:lsp:blank: ",
        "workflows are not",
        "without 5 parts",
    ] {
        assert_has(&report, part);
    }
}

#[test]
fn a_matcher_that_matches_no_tool_gets_a_warning() {
    let offered = work(&World::new(), [done()], &[]).1.requests()[0].tool_names().join(" ");
    // A recall is answered inside a step, where no hook runs.
    let fine = offered.split(' ').filter(|name| *name != "bowline_recall").chain([
        "MultiEdit|Write",
        "mcp__docs__.*",
        "^Gr",
    ]);
    let events: Vec<_> = fine.chain(["Shell"]).map(|matcher| format!("PreToolUse {matcher}")).collect();
    let handlers: Vec<_> = events.iter().map(|event| (event.as_str(), command("true"))).collect();
    let ran = work(&hooked(&handlers), [done()], &[]).0.exits(0).says("\"Shell\" matches no tool");
    assert_eq!(ran.stderr.matches("matches no tool").count(), 1, "{}", ran.stderr);
}
