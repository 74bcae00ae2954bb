//! The tutorial and the guides, followed as a reader would, with the examples' scripted model.
//!
//! Every `sh` block is run. Each line of a `text` block must appear in the output, in order, with `…` for any text.

use std::path::Path;
use std::process::Command;

use crate::example_tasks::scripted_model;
use crate::support::*;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    page.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

fn follow(page: &str, example: &str) {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = std::fs::read_to_string(repository.join("docs").join(page)).unwrap();
    let world = World::new();
    let (examples, copy) = (repository.join("examples/tasks"), world.workspace().join("examples/tasks"));
    std::fs::create_dir(world.workspace().join("examples")).unwrap();
    Ran::of(Command::new("cp").arg("-R").args([&examples, &copy])).exits(0);
    // The tutorial starts in the repository, and each guide in its example's folder.
    let start = if page.starts_with("# Tutorial") { "../../.." } else { "." };
    assert_has(&page, example);
    let script = format!("exec 2>&1; cd {start}\n{}", blocks(&page, "sh").concat());
    let mut shell = scripted_model(&world);
    shell.current_dir(copy.join(example)).args(["sh", "-ec", &script]);
    let output = Ran::of(&mut shell).exits(0).stdout;

    let mut rest = output.as_str();
    for part in blocks(&page, "text").iter().flat_map(|block| block.split(['\n', '…'])).map(str::trim_end) {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is not in its place in:\n{output}")).1;
    }
}

#[test]
fn the_tutorial() {
    follow("tutorial.md", "first-steps");
}

#[test]
fn the_guide_to_documents() {
    follow("guides/documents.md", "add-a-month");
}

#[test]
fn the_guide_to_code_in_ci() {
    follow("guides/code-in-ci.md", "fix-a-test");
}

#[test]
fn the_guide_to_nightly_batches() {
    follow("guides/nightly-batches.md", "contracts-to-table");
}

#[test]
fn the_guide_to_another_agent() {
    follow("guides/another-agent.md", "fix-a-test");
}
