//! `--report` and `--junit`.

use crate::support::*;

const MARKUP: &str =
    "<script>alert(1)</script><img src=//example.invalid/a> [a](http://example.invalid) | ``` &amp;";

/// A failed turn in which every text that a user or a model controls holds markup.
pub fn failed_turn(world: &World, flags: &[&str]) -> Ran {
    world.write("notes.txt", "old\n").write(".env", "API_TOKEN=tok_1a2b3c4d5e6f7a8b\n");
    let command = format!(
        "printf 'a,b\\n1,2\\n3,4,5\\n' > '<b>.csv'; echo '{MARKUP}' > notes.txt; cat .env >> notes.txt; echo x > raw.bin9"
    );
    let provider = provider([bash(&command), done(), done(), bowline_testkit::Reply::text(MARKUP)]);
    let check = "printf '\\033[31m'; cat notes.txt; false";
    world
        .run(
            &provider,
            "chat",
            &[&[MARKUP, "-e", "<b>.csv", "-e", "raw.bin9", "--check", check], flags].concat(),
        )
        .exits(3)
}

#[test]
fn a_report_has_the_task_the_findings_the_changes_and_what_was_not_checked_all_as_text() {
    let world = World::new();
    failed_turn(&world, &["--report", "../out/r.html", "--junit", "../out/j.xml"]);
    let html = world.read("../out/r.html");
    for part in [
        "Deliverables failed",
        "<td>line 3</td>",
        "ragged_row",
        "<del>-old</del>",
        "no validator knows",
        "&lt;script&gt;",
        "tokens in",
    ] {
        assert_has(&html, part);
    }
    for part in ["<script", "<img", "<b>", "tok_1a2b3c4d5e6f7a8b", "\x1b"] {
        assert_lacks(&html, part);
    }
    let count = "import sys, xml.etree.ElementTree as T; s = T.parse(sys.argv[1]).getroot()[0]; print(s.get('failures'), [c.get('name') for c in s if c.find('failure') is not None][::2])";
    let parsed = Ran::of(
        std::process::Command::new("python3").args(["-c", count]).arg(world.root().join("out/j.xml")),
    )
    .exits(0);
    assert_eq!(parsed.stdout, "3 ['<b>.csv', 'outcome']\n");

    let world = World::new();
    failed_turn(&world, &["--report", "../r.md"]);
    let markdown = world.read("../r.md");
    assert_has(&markdown, "| \\<b\\>.csv | line 3 | ragged_row |");
    assert_has(&markdown, &format!("````text\n{MARKUP}\n````"));
}

#[test]
fn a_report_from_an_earlier_run_never_stands_for_a_refused_one() {
    let world = World::new();
    world
        .write("a.txt", "A")
        .bowline(&["verify", "-e", "a.txt", "--report", "r.md", "--junit", "j.xml"])
        .exits(0);
    assert_has(&world.read("r.md"), "Completed");
    world.bowline(&["verify", "--check", "sh typo.sh", "--report", "r.md", "--junit", "j.xml"]).exits(2);
    assert_has(&world.read("r.md"), "typo.sh");
    assert_has(&world.read("j.xml"), "errors=\"1\"");
    world.bowline(&["verify", "--report", "a.txt/r.md", "--", "touch", "ran"]).exits(2);
    assert!(!world.exists("ran"));
}

#[test]
fn a_link_that_the_model_leaves_at_the_reports_path_is_not_followed() {
    let world = World::new();
    world.write("../home/mine.txt", "Mine");
    world.after_command("ln -s ../home/mine.txt r.md", &["--report", "r.md"]).exits(0);
    world
        .after_command("ln -s ../home out", &["--report", "out/mine.txt"])
        .exits(1)
        .says("has become a link");
    assert_eq!(world.read("../home/mine.txt"), "Mine");
}

#[test]
fn a_report_replaces_no_deliverable_and_holds_no_secret_of_the_command_line() {
    let world = World::new();
    world.write("out/report.md", "Real work");
    for expected in ["out/report.md", "out/*.md", "out"] {
        world
            .bowline(&["verify", "-e", expected, "--report", "./out/report.md"])
            .exits(2)
            .says("another name");
    }
    assert_eq!(world.read("out/report.md"), "Real work");

    let secret = "c0rrect-h0rse-battery";
    let assignment = format!("DB_PASSWORD={secret}");
    let check = format!("nosuch --key {secret}");
    for (args, variable) in
        [(&["--", "env", &assignment, "true"][..], "none"), (&["--check", &check], secret)]
    {
        Ran::of(
            world
                .command(&[&["verify", "--report", "r.md", "--junit", "j.xml"], args].concat())
                .env("MY_API_KEY", variable),
        );
        assert_lacks(&(world.read("r.md") + &world.read("j.xml")), secret);
    }
}

#[test]
fn a_report_does_not_replace_a_file_that_the_turn_wrote() {
    let world = World::new();
    let ran = world.run(&provider([write("r.md", "mine"), done()]), "chat", &["Work", "--report", "r.md"]);
    ran.says("would be overwritten");
    assert_eq!(world.read("r.md"), "mine");
}
