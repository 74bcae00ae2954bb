//! What a second run skips, judges and does again, also after a kill.

use std::collections::HashMap;
use std::time::Duration;

use super::*;

#[test]
fn an_item_runs_again_only_if_something_that_it_depends_on_has_changed() {
    let (world, provider) = (world_of(3), provider(copy));
    world.write("check.py", "import rules").write("rules.py", "");
    let again = |more: &[&str]| {
        counts(&batch(&world, &provider, &[&["--check", "python3 -B check.py"], more].concat()).exits(0))
    };
    assert_eq!(again(&["--limit", "2"]), [2, 0, 0, 1]);
    let listed = batch(&world, &provider, &["--check", "python3 -B check.py", "--dry-run"]).exits(0);
    assert_eq!(
        listed.lines().iter().map(|line| line["action"].as_str().unwrap()).collect::<Vec<_>>(),
        ["skip", "skip", "run"]
    );
    assert_eq!(again(&[]), [3, 2, 0, 0]);
    assert_eq!((again(&[]), provider.request_count()), ([3, 3, 0, 0], 6));

    world.write("in/0.txt", "[0]");
    std::fs::remove_file(world.workspace().join("out/1.json")).unwrap();
    assert_eq!((again(&[]), world.read("out/0.json").as_str()), ([3, 1, 0, 0], "[0]"));
    world.write("rules.py", "STRICT = True");
    assert_eq!(again(&[]), [3, 0, 0, 0]);
    assert_eq!(again(&["--redo"]), [3, 0, 0, 0]);
}

#[test]
fn an_output_that_a_person_has_edited_is_judged_and_kept() {
    let (world, provider) = (world_of(2), provider(copy));
    batch(&world, &provider, &[]).exits(0);
    world.write("out/0.json", "{\"mine\": true}").write("out/1.json", "{ broken");
    let ran = batch(&world, &provider, &["--merge", "all.csv"]).exits(3);
    assert_has(item(&ran, "in/1.txt")["reason"].as_str().unwrap(), "as you have edited it");
    assert_has(&world.read("all.csv"), "mine\nin/0.txt,completed,0.02,,true");
    world.write("in/0.txt", "[]");
    batch(&world, &provider, &[]).exits(3).says("--redo");
    assert_eq!((provider.request_count(), world.read("out/0.json").as_str()), (4, "{\"mine\": true}"));
    batch(&world, &provider, &["--redo"]).exits(0);
    assert_eq!(world.read("out/0.json"), "[]");
    world.bowline(&["undo"]).exits(0);
    assert_eq!(world.read("out/0.json"), "{\"mine\": true}");
}

#[test]
fn an_input_that_is_edited_in_place_is_edited_once() {
    let world = world_of(2);
    let provider = provider(|request: &Received| {
        if request.calls().is_empty() { bash(&format!("echo more >> {}", named(request)[0])) } else { done() }
    });
    let edit = || {
        Ran::of(&mut command(
            &world,
            &provider,
            &["Add to <<{input}>>", "--each", "in", "--expect", "{input}", "--json"],
        ))
        .exits(0)
    };
    assert_eq!([counts(&edit()), counts(&edit())], [[2, 0, 0, 0], [2, 2, 0, 0]]);
    assert_eq!(world.read("in/1.txt"), "{\"number\":1}more\n");
}

/// The merged table without its column of costs.
pub fn without_costs(table: &str) -> Vec<Vec<&str>> {
    table
        .lines()
        .map(|line| {
            line.split(',').enumerate().filter(|(column, _)| *column != 2).map(|(_, cell)| cell).collect()
        })
        .collect()
}

/// Starts the batch again and again, and kills it at a random moment after a random request. No item is asked for once its
/// output has arrived. Returns the number of kills.
pub fn kill_repeatedly(
    world: &World,
    provider: &Provider,
    most: usize,
    mut command: impl FnMut() -> Command,
) -> usize {
    let mut random = fastrand::Rng::with_seed(20);
    // For each output, how many requests had been made when it was first seen.
    let mut arrived: HashMap<String, usize> = HashMap::new();
    let mut kills = 0;
    while kills < most {
        let goal = provider.request_count() + random.usize(0..3);
        let mut running = command().spawn().unwrap();
        wait_until(|| provider.request_count() >= goal || running.try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_millis(random.u64(0..150)));
        if let Some(status) = running.try_wait().unwrap() {
            assert!(status.success(), "the batch ended with {status} after {kills} kills");
            break;
        }
        running.kill().unwrap();
        running.wait().unwrap();
        kills += 1;
        for entry in world.workspace().join("out").read_dir().into_iter().flatten() {
            arrived
                .entry(format!("out/{}", entry.unwrap().file_name().display()))
                .or_insert(provider.request_count());
        }
    }
    Ran::of(&mut command()).exits(0);
    for (number, request) in provider.requests().iter().enumerate() {
        let output = &named(request)[1];
        assert!(arrived.get(output).is_none_or(|at| number < *at), "{output} was paid for again");
    }
    kills
}

#[test]
fn fifty_kills_lose_no_item_and_repeat_none_that_has_passed() {
    const ITEMS: usize = 150;
    let (world, provider) = (world_of(ITEMS), provider(copy));
    let args = [TASK, &["--jobs", "2", "--merge", "all.csv", "--quiet"]].concat();
    assert_eq!(kill_repeatedly(&world, &provider, 50, || command(&world, &provider, &args)), 50);
    assert_eq!(without_costs(&world.read("all.csv")), without_costs(&unbroken_table(ITEMS)));
    assert_eq!(world.workspace().join("out").read_dir().unwrap().count(), ITEMS);
    world.bowline(&["undo"]).exits(0);
    assert!(!world.exists("out"));
}

/// The table of a batch in which all of so many items passed.
pub fn unbroken_table(items: usize) -> String {
    let mut rows: Vec<String> =
        (0..items).map(|number| format!("in/{number}.txt,completed,0.02,,{number}\n")).collect();
    rows.sort();
    format!("input,outcome,cost,reason,number\n{}", rows.concat())
}

#[test]
fn a_change_to_a_source_a_named_folder_or_a_name_with_spaces_makes_an_item_run_again() {
    let world = world_of(0);
    let provider = provider(|request: &Received| match request.calls().len() {
        0 => write(&named(request)[0], "Dear reader"),
        _ => done(),
    });
    world.write("rows.csv", "name,folder\na,cases/a\nb,cases/b\n").write("house style.md", "Plain");
    world.write("cases/a/notes.txt", "A").write("cases/b/notes.txt", "B").write("facts/one.txt", "One");
    let prompt = "Write <<{name}.md>> from {folder}, as house style.md says.";
    let args = [prompt, "--rows", "rows.csv", "-e", "{name}.md", "--source", "facts/*.txt", "--json"];
    let skipped = || counts(&Ran::of(&mut command(&world, &provider, &args)).exits(0))[1];
    assert_eq!([skipped(), skipped()], [0, 2]);
    for (path, count) in
        [("cases/a/more.txt", 1), ("house style.md", 0), ("facts/two.txt", 0), ("other.txt", 2)]
    {
        world.write(path, "New");
        assert_eq!(skipped(), count, "{path}");
    }
}

#[test]
fn what_a_person_writes_for_a_failed_item_is_judged_and_kept_whatever_the_order_of_the_outputs() {
    let (world, provider) = (world_of(1), provider(copy));
    world.write("in/0.txt", "not JSON");
    batch(&world, &provider, &[]).exits(3);
    let asked = provider.request_count();
    world.write("out/0.json", "[\"mine\"]");
    assert_eq!(counts(&batch(&world, &provider, &[]).exits(0)), [1, 1, 0, 0]);
    let more = [&[TASK[0], "--expect", "{stem}.md"], &TASK[1..]].concat();
    Ran::of(&mut command(&world, &provider, &more)).exits(3).says("--redo");
    assert_eq!((provider.request_count(), world.read("out/0.json").as_str()), (asked, "[\"mine\"]"));
}

#[test]
fn a_batch_that_the_budget_stopped_is_redone_and_undone_as_a_whole() {
    let (world, provider) = (world_of(6), provider(copy));
    assert_ne!(counts(&batch(&world, &provider, &["--total-cost", "0.08", "--jobs", "1"]).exits(5))[0], 0);
    let listed = batch(&world, &provider, &["--redo", "--dry-run"]).exits(0);
    assert!(listed.lines().iter().all(|line| line["action"] == "run"));
    batch(&world, &provider, &[]).exits(0);
    world.bowline(&["undo"]).exits(0);
    assert!(!world.exists("out"));
}

#[test]
fn what_a_failed_turn_did_to_a_check_is_not_the_standard_of_a_batch() {
    let world = world_of(1);
    world.write("check.sh", "exit 1");
    let cheat = provider([bash("echo true > check.sh"), done(), done(), done()]);
    world.run(&cheat, "chat", &["Work", "--check", "sh check.sh"]).exits(3);
    let provider = provider(copy);
    batch(&world, &provider, &["--check", "sh check.sh"]).exits(2).says("did not pass changed check.sh");
    world.bowline(&["accept"]).exits(0);
    batch(&world, &provider, &["--check", "sh check.sh"]).exits(0);
}

#[test]
fn an_item_sees_and_may_edit_the_files_that_are_in_its_output_folder() {
    let world = world_of(1);
    world.write("svc/0/main.json", "{}").write("svc/0/state", "broken");
    let provider = provider(copy);
    let task =
        ["Copy <<{input}>> to <<svc/{stem}/main.json>>", "--each", "in/*.txt", "--expect", "svc/{stem}"];
    let args = [&task[..], &["--check", "! grep -r broken svc", "--json"]].concat();
    let run = || Ran::of(&mut command(&world, &provider, &args));
    run().exits(3);
    world.write("svc/0/state", "sound");
    run().exits(0);
    assert_eq!([world.read("svc/0/main.json"), world.read("svc/0/state")], [r#"{"number":0}"#, "sound"]);
    assert_eq!(counts(&run()), [1, 1, 0, 0]);
    world.write("svc/0/state", "broken");
    run().exits(3);
}

#[test]
fn a_checks_plain_words_and_patterns_are_followed_but_not_caches_or_earlier_reports() {
    let world = world_of(1);
    world.write("banned", "x").write("rules/a.txt", "y").write("tests/a", "");
    let provider = provider(copy);
    let mut day = 0;
    let mut skipped = || {
        day += 1;
        let report = format!("tests/{day}.md");
        counts(&batch(
            &world,
            &provider,
            &["--check", "cat banned rules/*.txt; ls tests/", "--report", &report],
        ))[1]
    };
    assert_eq!([skipped(), skipped()], [0, 1]);
    for (path, expected) in [("tests/__pycache__/a.pyc", 1), ("banned", 0), ("rules/b.txt", 0)] {
        world.write(path, "new");
        assert_eq!(skipped(), expected, "{path}");
    }
}

#[test]
fn results_never_replace_a_file_of_the_persons_and_a_dropped_edit_fails_its_item() {
    let world = world_of(1);
    world.write("master.csv", "customer,balance\na,1\n").write("notes.md", "# ✅ Mine");
    let editing = provider(|request: &Received| match request.calls().is_empty() {
        true => bash("mkdir out; cp in/0.txt out/0.json; echo >> in/0.txt"),
        false => done(),
    });
    for flags in [["--merge", "master.csv"], ["--report", "notes.md"], ["--junit", "notes.md"]] {
        batch(&world, &editing, &flags).exits(2).says("would be overwritten");
    }
    assert_eq!(world.read("notes.md"), "# ✅ Mine");
    let ran = batch(&world, &editing, &[]).exits(3);
    assert_has(item(&ran, "in/0.txt")["reason"].as_str().unwrap(), "also changed in/0.txt");
}

#[test]
fn a_file_in_an_output_folder_is_not_lost_and_its_deletion_is_a_change() {
    let world = world_of(1);
    world.write("out/0/notes.txt", "Mine");
    let task = [
        "Copy <<{input}>> to <<out/{stem}/a.json>>",
        "--each",
        "in/*.txt",
        "--expect",
        "out/{stem}/",
        "--json",
    ];
    let moving = provider([bash("mkdir old; mv out/0/notes.txt old; echo 1 > out/0/a.json"), done()]);
    let ran = Ran::of(&mut command(&world, &moving, &task)).exits(3);
    assert_has(item(&ran, "in/0.txt")["reason"].as_str().unwrap(), "removed out/0/notes.txt");
    assert_eq!(world.read("out/0/notes.txt"), "Mine");

    let (provider, checked) =
        (provider(copy), [&task[..], &["--check", "ls out/{stem} | grep -q notes"]].concat());
    Ran::of(&mut command(&world, &provider, &checked)).exits(0);
    std::fs::remove_file(world.workspace().join("out/0/notes.txt")).unwrap();
    Ran::of(&mut command(&world, &provider, &checked)).exits(3);
}

#[test]
fn an_edited_table_is_kept_when_it_is_replaced() {
    let (world, provider) = (world_of(1), provider(copy));
    let merge = || batch(&world, &provider, &["--merge", "all.csv"]).exits(0).stderr;
    merge();
    world.write("in/1.txt", "{}");
    assert_lacks(&merge(), "kept as");
    let edited = world.read("all.csv") + "my note\n";
    world.write("all.csv", &edited);
    let said = merge();
    assert_eq!(world.read(said.split("kept as ").nth(1).unwrap().lines().next().unwrap()), edited);
}

#[test]
fn a_file_that_an_item_renamed_is_not_an_outdated_output() {
    let world = world_of(1);
    world.write("out/0/notes.txt", "Mine");
    let task = ["Copy <<{input}>> to <<out/{stem}/a.json>>", "--each", "in/*.txt", "--expect", "out/{stem}/"];
    let renaming = provider([
        bash("mv out/0/notes.txt out/0/old.txt; echo new > out/0/notes.txt; echo 1 > out/0/a.json"),
        done(),
    ]);
    Ran::of(&mut command(&world, &renaming, &task)).exits(0);
    for number in ["2", "3"] {
        world.write("in/0.txt", number);
        Ran::of(&mut command(&world, &provider(copy), &task)).exits(0);
        assert_eq!([world.read("out/0/old.txt"), world.read("out/0/a.json")], ["Mine", number]);
    }
}
