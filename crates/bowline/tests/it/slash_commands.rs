use bowline_testkit::Role;

use crate::embedding::{builder, open};
use crate::skills::{install, load, skill};
use crate::support::*;

/// What the model is told when a person types this.
fn expansion(world: &World, prompt: &str) -> String {
    let provider = provider([done()]);
    world.run(&provider, "chat", &[prompt, "--session", "s"]).exits(0);
    provider.requests()[0].texts(Role::User).join("\n")
}

#[test]
fn the_model_gets_the_expansion_and_the_transcript_what_was_typed() {
    let world = World::new();
    install(&world, "boat/commands/crew/hail.md", "Shout at $ARGUMENTS.");
    assert_has(&expansion(&world, "/hail the deck"), "Shout at the deck.");
    assert_has(&expansion(&world, "/boat:crew:hail\nall"), "Shout at all.");
    let transcript = world.bowline(&["sessions", "show", "s"]).exits(0).stdout;
    assert_has(&transcript, "/hail the deck");
    assert_lacks(&transcript, "Shout");
}

#[test]
fn arguments_and_output_stay_text() {
    let world = World::new();
    let body = "A !`printf '<%s>' $ARGUMENTS`\nB !`echo \"[$0]\" '[$0]'`\nC $ARGUMENTS\n```!\necho '!'\"\\`touch e\\`\"\n```";
    install(&world, "odd name/commands/say.md", body);
    let text = expansion(&world, "/say \"$(touch a) *\" it's ;touch${IFS}b --to='x y' !`touch c`");
    assert_has(&text, "A <$(touch a) *><it's><;touch${IFS}b><--to=x y><!`touch><c`>");
    assert_has(&text, "B [$(touch a) *] [$(touch a) *]");
    assert_has(&text, "!`touch c`\n!`touch e`");
    assert_eq!(world.workspace().read_dir().unwrap().count(), 0);
}

#[test]
fn examples_and_exclamation_marks_are_not_commands() {
    let world = World::new();
    let body = "`#REF!`: bad, `touch a`\nUse `x !` or `touch b`\n```markdown\n```sh\nls\n```\n!`touch c`\n```\nNow: !`echo $((6*7))`";
    install(&world, "p/commands/teach.md", body);
    assert_has(&expansion(&world, "/teach"), &body.replace("!`echo $((6*7))`", "42"));
    assert_eq!(world.workspace().read_dir().unwrap().count(), 0);
}

fn with_set_up_script() -> World {
    let world = World::new();
    let script = "[ -n \"$1\" ] || { echo 'Give a task' >&2; exit 1; }\nmkdir -p .claude && printf '%s|' \"$@\" \"${BOWLINE_API_KEY-}\" \"${#CLAUDE_CODE_SESSION_ID}\" > .claude/state.md";
    install(&world, "p/set-up.sh", script);
    let start = "```!\nbash \"${CLAUDE_PLUGIN_ROOT}/set-up.sh\" $ARGUMENTS\n```";
    install(&world, "p/skills/start/SKILL.md", skill("Starts", start));
    install(&world, "p/commands/other.md", "!`bash ${CLAUDE_PLUGIN_ROOT}/set-up.sh x; cat .claude/nothing`");
    world
}

#[test]
fn a_plugins_own_script_may_write_its_settings_when_a_person_calls_it() {
    let world = with_set_up_script();
    expansion(&world, "/start \"mend the sail\" --max-iterations 3");
    assert_eq!(world.read(".claude/state.md"), "mend the sail|--max-iterations|3||12|");
    world.run(&provider([done()]), "chat", &["/start"]).exits(4).says("Give a task");
}

#[test]
fn the_same_script_is_confined_for_the_model_and_beside_other_commands() {
    let world = with_set_up_script();
    let provider = provider([load("start", "x"), done(), done()]);
    world.run(&provider, "chat", &["Go"]).exits(0);
    assert_has(&last_result(&provider), "Follow the skill p:start");
    world.run(&provider, "chat", &["/other"]).exits(0).says("exited with status 1");
    assert!(!world.exists(".claude/state.md"));
}

#[test]
fn an_unknown_command_lists_the_known_ones_and_a_path_is_a_prompt() {
    let (world, provider) = (World::new(), provider([done(), done(), done()]));
    world.run(&provider, "chat", &["/hial"]).exits(4).says("/hial is unknown; no commands are loaded");
    install(&world, "boat/commands/hail.md", "Shout");
    world.run(&provider, "chat", &["/hial the boat"]).exits(4).says("these exist: /boat:hail");
    assert!(provider.requests().is_empty());
    for prompt in ["/usr is full", "/api/users is slow", "/login is broken"] {
        world.run(&provider, "chat", &[prompt]).exits(0);
    }
}

#[tokio::test]
async fn a_session_lists_its_commands() {
    let (world, provider) = (World::new(), provider([done()]));
    install(&world, "boat/commands/hail.md", skill("Hails\nargument-hint: [who]", "Shout"));
    install(&world, "boat/skills/lore/SKILL.md", skill("Lore\nuser-invocable: false", "Old"));
    let session = open(&world, builder(&world, &provider)).await;
    let listed = session.commands().iter().filter(|command| command.name.starts_with("boat:"));
    let listed: Vec<_> =
        listed.map(|it| (&*it.name, &*it.description, it.argument_hint.as_deref())).collect();
    assert_eq!(listed, [("boat:hail", "Hails", Some("[who]"))]);
}
