//! Bad flags, files and settings are refused before any model is called.

use crate::support::*;

/// Asserts that the command exits with status 2 and names the cause, sends no request and leaves no session.
#[track_caller]
fn assert_refused(world: &World, args: &[&str], cause: &str) {
    let provider = provider([done()]);
    world.run(&provider, "chat", args).exits(2).says(cause);
    assert_eq!(provider.request_count(), 0);
    // The configuration may name the store, so it must be readable.
    assert_eq!(world.configure("").bowline(&["sessions", "list", "--json"]).exits(0).stdout, "");
}

#[test]
fn bad_flags_are_refused_before_any_model_call() {
    let world = World::new();
    std::os::unix::fs::symlink("../home", world.workspace().join("link")).unwrap();
    let cases: &[(&[&str], &str)] = &[
        (&["--frobnicate"], "--frobnicate"),
        (&["--expect", "/tmp/a"], "is absolute"),
        (&["--expect", "../a"], "`..`"),
        (&["--expect", "link/a"], "outside the workspace"),
        (&["--check", " "], "no command"),
        (&["--protect", "tests/**"], "matches no file"),
        (&["--protect", "a["], "not a glob"),
        (&["--permissions", "root"], "read-only"),
        (&["--allow-write", "nowhere"], "nowhere"),
        (&["--max-steps", "0"], "step limit"),
        (&["--max-cost", "NaN"], "cost limit"),
        (&["--max-cost", "1"], "price of custom/scripted"),
        (&["--timeout", "soon"], "\"soon\" is not a time"),
        (&["--session", ""], "cannot name a session"),
        (&["--fallback-model", "nobody/m"], "nobody"),
        (&["--contracts", "absent.toml"], "absent.toml"),
    ];
    for (args, cause) in cases {
        assert_refused(&world, &[&["Work"], *args].concat(), cause);
    }
    assert_refused(&world, &[" "], "prompt is empty");
    assert_refused(&world, &["--session", "s"], "no interrupted turn");
}

#[test]
fn bad_contracts_are_refused_before_any_model_call() {
    let many: String = (0..33).map(|number| format!("[[artifacts]]\npath = \"{number}\"\n")).collect();
    for (contracts, cause) in [
        ("", "lists no artifacts"),
        ("[[artifacts]]\npath = \"a\"\nrequierd = true", "line 3: unknown field `requierd`"),
        ("[[artifacts]]\nid = \"a\"", "missing field `path`"),
        ("{\"artifacts\": [{\"path\": \"a\"},]}", "line 1"),
        (
            "artifacts = [{ path = \"a\", id = \"x\" }, { path = \"b\", id = \"x\" }]",
            "two contracts have the id \"x\"",
        ),
        ("artifacts = [{ path = \"a\", validatorIds = [\"nope\"] }]", "no validator \"nope\""),
        ("artifacts = [{ path = \"a.csv\", expectedExtensions = [\".xlsx\"] }]", "expectedExtensions"),
        ("artifacts = [{ path = \"a.csv\", options = { minRow = 1 } }]", "option \"minRow\""),
        ("artifacts = [{ path = \"a.csv\", options = { minRows = \"many\" } }]", "minRows"),
        ("artifacts = [{ path = \"a.txt\", options = { requiredPatterns = [\"(\"] } }]", "requiredPatterns"),
        ("artifacts = [{ path = \"a\", options = { allowExisting = \"yes\" } }]", "true or false"),
        (&many, "the limit is 32"),
    ] {
        let world = World::new();
        assert_refused(world.write("c.toml", contracts), &["Work", "--contracts", "c.toml"], cause);
    }
}

#[test]
fn a_bad_configuration_names_its_file_and_line_but_never_quotes_it() {
    for (config, cause) in [
        ("\nmodle = \"a/b\"", "config.toml: line 2: unknown field `modle`"),
        ("[limits]\ntimeout = \"never\"", "line 2"),
        ("[retry]\nattempts = 0", "attempts"),
        ("[providers.mine]\napi = \"chat\"", "base_url"),
    ] {
        assert_refused(World::new().configure(config), &["Work"], cause);
    }
    let ran = World::new()
        .configure("[providers.openai]\napi_key = \"sk-in-the-file\"")
        .bowline(&["run", "Work"])
        .exits(2);
    assert_lacks(&ran.says("api_key_env").stderr, "sk-in-the-file");
}
