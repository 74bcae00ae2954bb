//! The example tasks, run as their README says.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// The examples' scripted model, with Bowline on its `PATH`. Add the command that it is to run.
pub fn scripted_model(world: &World) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_bowline")).parent().unwrap().display();
    let mut command = Command::new("python3");
    command
        .env_clear()
        .env("PATH", format!("{binaries}:/usr/local/bin:/usr/bin:/bin"))
        .env("HOME", world.home());
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/tasks/scripted_model.py"));
    command
}

fn run(name: &str) -> (World, Ran) {
    let world = World::new();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/tasks");
    Ran::of(Command::new("cp").arg("-R").arg(examples.join(name).join(".")).arg(world.workspace())).exits(0);
    let ran = Ran::of(scripted_model(&world).current_dir(world.workspace()).arg("./run.sh")).exits(0);
    (world, ran)
}

fn rows(world: &World, path: &str) -> Vec<Vec<String>> {
    bowline_formats::table_rows("xlsx", &std::fs::read(world.workspace().join(path)).unwrap()).unwrap().1
}

#[test]
fn contracts_become_a_table_without_the_invented_fee() {
    let (world, _) = run("contracts-to-table");
    let fees: Vec<String> = rows(&world, "terms.xlsx").iter().map(|row| row[7].clone()).collect();
    assert_eq!(fees, ["18400", "7250", "12900"]);
}

#[test]
fn a_month_is_added_and_the_memo_is_made_to_agree() {
    let (world, ran) = run("add-a-month");
    ran.says("16,950").says("1 correction");
    assert_eq!(rows(&world, "sales.xlsx")[3..], [["April", "4350"], ["Total", "15950"]]);
}

#[test]
fn the_fix_and_not_the_weakened_test_reaches_the_branch() {
    let (world, ran) = run("fix-a-test");
    ran.says("as they were at the start");
    assert_eq!(world.git_output("diff --name-only fix-pages~ fix-pages"), "pages.py\n");
}
