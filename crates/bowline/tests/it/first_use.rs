//! What a person meets first: the demo, the doctor, and a run without a model.

use bowline_testkit::{Provider, Reply, Script};

use crate::support::*;

/// A world whose Ollama address is a server of the test's own, which is not Ollama.
fn without_a_model() -> (World, Provider) {
    let (world, provider) = (World::new(), Provider::start(Script::always(Reply::status(404))).unwrap());
    world.configure(format!("[providers.ollama]\nbase_url = \"{}\"", provider.url()));
    (world, provider)
}

#[test]
fn the_demo_needs_no_key_says_it_is_scripted_and_leaves_nothing() {
    let world = World::new();
    let ran = world
        .bowline(&["demo"])
        .exits(0)
        .says("scripted")
        .says("as they were at the start: test_tax.sh")
        .says("#DIV/0!")
        .says("1 correction")
        .says("+Sales!C3\t=B3*20%")
        .says("Undid turn");
    assert_has(&ran.stdout, "The tax is now 20%");
    assert_eq!(
        [world.workspace(), world.state(), world.home()].map(|folder| folder.read_dir().unwrap().count()),
        [0; 3]
    );
}

#[test]
fn with_no_model_each_way_to_set_one_is_shown() {
    let (world, _server) = without_a_model();
    world
        .bowline(&["run", "Work"])
        .exits(2)
        .says("ANTHROPIC_API_KEY")
        .says("--base-url")
        .says("config.toml")
        .says("Ollama");
    world.bowline(&["run", "Work", "--model", "openai/some-model"]).exits(2).says("OPENAI_API_KEY");
}

#[test]
fn doctor_says_what_is_in_use_and_what_to_fix() {
    let (world, _server) = without_a_model();
    assert_has(&world.bowline(&["doctor"]).exits(1).stdout, "no model is set");

    world.write("AGENTS.md", "Be brief.");
    let report =
        Ran::of(world.command(&["doctor", "--model", "openai/unheard-of"]).env("OPENAI_API_KEY", KEY))
            .exits(0)
            .stdout;
    for part in
        ["openai/unheard-of", "price unknown", "Landlock", world.state().to_str().unwrap(), "AGENTS.md"]
    {
        assert_has(&report, part);
    }
    assert_lacks(&report, KEY);

    assert_has(&world.configure("model = 3").bowline(&["doctor"]).exits(1).stdout, "line 1");
}
