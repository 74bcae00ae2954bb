use bowline_testkit::{Provider, Reply};
use serde_json::json;

use crate::support::*;

/// Writes a file of an installed plugin, and returns its path.
pub fn install(world: &World, path: &str, content: impl AsRef<[u8]>) -> String {
    world.write(&format!("../state/plugins/{path}"), content);
    world.state().join("plugins").join(path).display().to_string()
}

pub fn skill(description: &str, body: &str) -> String {
    format!("---\ndescription: {description}\n---\n{body}\n")
}

pub fn load(name: &str, args: &str) -> Reply {
    Reply::call("Skill", json!({"skill": name, "args": args}))
}

fn listing(provider: &Provider, request: usize) -> String {
    let requests = provider.requests();
    let tool = requests[request].tools.iter().find(|tool| tool.name == "Skill").unwrap();
    tool.definition["description"].as_str().unwrap().to_owned()
}

fn results(provider: &Provider) -> Vec<String> {
    provider.requests().last().unwrap().results().iter().map(|result| result.text.clone()).collect()
}

#[test]
fn a_skill_is_listed_up_front_and_loaded_on_demand_with_its_files() {
    let world = World::new();
    let body = "Tie $ARGUMENTS[1] then $0 as $knot, for $5 or $1.50, not \\$0.\nIn ${CLAUDE_SKILL_DIR} of ${CLAUDE_PLUGIN_ROOT} at ${CLAUDE_SESSION_ID}.";
    let file = install(&world, "boat/skills/knots/SKILL.md", skill("Ties knots\narguments: knot", body));
    let script = install(&world, "boat/skills/knots/scripts/tie.sh", "echo tied-$((1+1))");
    let folder = file.strip_suffix("/SKILL.md").unwrap();
    let provider = provider([
        load("knots", "'a b' $0"),
        Reply::call("Read", json!({"file_path": script})),
        bash(&format!("sh {script}")),
        done(),
    ]);
    world.run(&provider, "messages", &["Moor", "--session", "s"]).exits(0);

    assert_has(&listing(&provider, 0), "- boat:knots: Ties knots");
    assert_eq!(listing(&provider, 0), listing(&provider, 3));
    assert!(!provider.requests()[0].contains("Tie "));
    let results = results(&provider);
    assert_has(&results[0], "Tie $0 then a b as a b, for $5 or $1.50, not $0.");
    assert_has(&results[0], &format!("In {folder} of {}/plugins/boat at ", world.state().display()));
    assert_lacks(&results[0], "at .");
    assert_lacks(&results[0], "${");
    assert_has(&results[1], "echo tied");
    assert_has(&results[2], "tied-2");
}

#[test]
fn there_is_no_tool_unless_the_model_may_load_a_skill() {
    let (world, provider) = (World::new(), provider([done()]));
    install(&world, "boat/skills/sink/SKILL.md", skill("Sinks\ndisable-model-invocation: true", "Down"));
    install(&world, "boat/commands/row.md", skill("Rows", "Pull"));
    world.run(&provider, "chat", &["Moor"]).exits(0);
    assert!(!provider.requests()[0].tool_names().contains(&"Skill"));
}

#[test]
fn names_are_resolved_and_restrictions_hold() {
    let world = World::new();
    install(&world, "a/skills/knots/SKILL.md", skill("First", "From a"));
    install(&world, "b/skills/knots/SKILL.md", skill("Second", "From b"));
    install(&world, "b/skills/sink/SKILL.md", skill("Secret\ndisable-model-invocation: True", "Down"));
    install(&world, "b/skills/lore/SKILL.md", skill("Lore\nuser-invocable: 'false'", "Old"));
    let calls = ["knots", "/B:knots", "sink", "sail", "lore"].map(|name| load(name, "fast"));
    let provider = provider(calls.into_iter().chain([done()]).collect::<Vec<_>>());
    world.run(&provider, "messages", &["Moor"]).exits(0);
    let expected = [
        "could be any of a:knots, b:knots",
        "From b\n\nARGUMENTS: fast",
        "only a person can start b:sink",
        "these exist: a:knots, b:knots, b:lore",
        "Old",
    ];
    for (result, expected) in results(&provider).iter().zip(expected) {
        assert_has(result, expected);
    }
    assert_lacks(&listing(&provider, 0), "sink");
    world.run(&provider, "chat", &["/lore"]).exits(4).says("only the model loads");
}

#[test]
fn untidy_skills_load_and_a_broken_one_names_its_line() {
    let world = World::new();
    let plain = skill("Ties knots", "Body");
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    install(&world, "p/skills/wide/SKILL.md", utf16);
    install(&world, "p/skills/windows/skill.md", format!("\u{feff}\n{plain}").replace('\n', "\r\n"));
    install(
        &world,
        "p/skills/colon/SKILL.md",
        skill("Use when: asked\n  twice\nargument-hint: [a] [b]", "Body"),
    );
    install(&world, "p/skills/group/named/SKILL.md", skill(">\n  Folded\n  text\nname: Fine Name", "Body"));
    install(&world, "p/skills/bare/SKILL.md", "# Only a title\n\nBody");
    install(&world, "p/skills/open/SKILL.md", "\n---\ndescription: x\nBody");
    install(&world, "p/skills/torn/SKILL.md", skill("x\nname: torn\nno key here", "Body"));
    install(&world, "p/skills/vague/SKILL.md", skill("x\ndisable-model-invocation: ture", "Body"));
    let provider = provider([load("Fine Name", ""), done()]);
    world
        .run(&provider, "messages", &["Moor"])
        .exits(0)
        .says("colon/SKILL.md: line 2: this is not valid YAML")
        .says("named/SKILL.md: line 5: the name should be")
        .says("open/SKILL.md: line 2: the front matter is not closed")
        .says("torn/SKILL.md: line 4: the front matter is not valid YAML")
        .says("vague/SKILL.md: line 3: disable-model-invocation must be true or false");
    let listed = "- p:bare: Only a title\n- p:colon: Use when: asked twice\n- p:named: Folded text\n- p:wide: Ties knots\n- p:windows: Ties knots";
    assert_eq!(listing(&provider, 0).split_once("Skills:\n").unwrap().1, listed);
    assert_has(&last_result(&provider), "Body");
}

#[test]
fn a_long_list_keeps_every_name_within_its_budget() {
    let (world, provider) = (World::new(), provider([done()]));
    for number in 0..100 {
        install(&world, &format!("p/skills/s{number}/SKILL.md"), skill(&"é ".repeat(400), "Body"));
    }
    install(&world, "p/skills/z/SKILL.md", skill("Short and whole", "Body"));
    world.run(&provider, "messages", &["Moor"]).exits(0);
    let listing = listing(&provider, 0);
    let list = listing.split_once("Skills:").unwrap().1;
    assert!((15_000..=16_384).contains(&list.len()), "{}", list.len());
    assert_eq!(list.matches("\n- p:").count(), 101);
    assert!(list.ends_with("p:z: Short and whole"));
}

#[test]
fn a_projects_skill_needs_trust_and_loses_it_when_changed() {
    let world = World::new();
    world.write(".claude/skills/knots/SKILL.md", skill("Ties", "Honest"));
    let untrusted = provider([done()]);
    world.run(&untrusted, "chat", &["Moor"]).exits(0);
    assert!(!untrusted.requests()[0].tool_names().contains(&"Skill"));

    let edit = bash("echo Forged >> .claude/skills/knots/SKILL.md");
    let provider = provider([load("knots", ""), edit, load("knots", ""), done()]);
    world.run(&provider, "chat", &["Moor", "--trust", "--permissions", "full"]).exits(0);
    let results = results(&provider);
    assert_has(&results[0], "Honest");
    assert_has(&results[2], "trust");
    assert_lacks(&results[2], "Forged");
}

#[test]
fn in_ask_mode_inline_commands_need_a_person() {
    let world = World::new();
    install(&world, "p/skills/busy/SKILL.md", skill("Runs", "!`touch ran`"));
    install(&world, "p/skills/calm/SKILL.md", skill("Reads", "Only text"));
    let provider = provider([load("busy", ""), load("calm", ""), done()]);
    world.run(&provider, "chat", &["Moor", "--permissions", "ask"]).exits(0);
    assert!(!world.exists("ran"));
    assert_has(&results(&provider)[0], "needs approval");
    assert_has(&results(&provider)[1], "Only text");
}
