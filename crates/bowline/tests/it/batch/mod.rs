//! `bowline batch`. The model copies an item's input into a JSON file.

mod faults;
mod inputs;
pub mod running_again;

use std::process::Command;

use bowline_testkit::{Provider, Received, Reply, Role, Usage};
use serde_json::{Value, json};

use crate::support::*;

const PRICES: &str = "[models.\"custom/scripted\"]\ninput_price = 0\noutput_price = 1000\n";
pub const TASK: &[&str] = &[
    "Copy <<{input}>> to <<out/{stem}.json>>",
    "--each",
    "in/*.txt",
    "--expect",
    "out/{stem}.json",
    "--json",
];

/// A workspace with the inputs `in/0.txt`, `in/1.txt` and so on.
pub fn world_of(count: usize) -> World {
    let world = World::new();
    world.configure(PRICES);
    for number in 0..count {
        world.write(&format!("in/{number}.txt"), json!({"number": number}).to_string());
    }
    world
}

/// The words between `<<` and `>>` in the prompt.
pub fn named(request: &Received) -> Vec<String> {
    let texts = request.texts(Role::User).concat();
    texts.split("<<").skip(1).filter_map(|rest| Some(rest.split_once(">>")?.0.to_owned())).take(2).collect()
}

/// Each reply costs one cent.
pub fn copy(request: &Received) -> Reply {
    let quoted: Vec<String> =
        named(request).iter().map(|path| format!("'{}'", path.replace('\'', r"'\''"))).collect();
    let reply = if request.calls().is_empty() {
        bash(&format!("mkdir -p out; cp -- {}", quoted.join(" ")))
    } else {
        done()
    };
    reply.with_usage(Usage::new(100, 10))
}

fn command(world: &World, provider: &Provider, args: &[&str]) -> Command {
    let mut command =
        world.command(&[&["batch", "--base-url", &provider.url(), "--model", "scripted"], args].concat());
    command.env("BOWLINE_API_KEY", KEY);
    command
}

fn batch(world: &World, provider: &Provider, more: &[&str]) -> Ran {
    Ran::of(&mut command(world, provider, &[TASK, more].concat()))
}

/// How many items passed, were skipped among those, failed and did not run.
#[track_caller]
pub fn counts(ran: &Ran) -> [u64; 4] {
    let end = ran.events("batch_finished").remove(0);
    ["passed", "skipped", "failed", "notRun"].map(|name| end[name].as_u64().unwrap())
}

fn item(ran: &Ran, input: &str) -> Value {
    ran.events("item_finished").into_iter().find(|item| item["input"] == input).unwrap()
}

#[test]
fn only_the_outputs_of_items_that_pass_arrive_and_one_undo_takes_all_back() {
    let world = world_of(3);
    world.write("in/1.txt", "not JSON").write("notes.md", "Mine");
    let provider = provider(|request: &Received| match request.calls().len() {
        1 => bash("find . -type f | sort; touch mess").with_usage(Usage::new(100, 10)),
        _ => copy(request),
    });
    let ran = batch(
        &world,
        &provider,
        &["--jobs", "1", "--merge", "all.csv", "--report", "../r.html", "--junit", "../j.xml"],
    )
    .exits(3);
    assert_eq!(counts(&ran), [2, 0, 1, 0]);
    assert_eq!(
        ["out/0.json", "out/1.json", "out/2.json", "mess"].map(|path| world.exists(path)),
        [true, false, true, false]
    );
    assert_eq!(world.read("notes.md"), "Mine");
    assert_eq!(last_result(&provider).trim(), "./in/0.txt\n./in/1.txt\n./in/2.txt\n./notes.md\n./out/2.json");

    let table = world.read("all.csv");
    assert!(
        table.starts_with(
            "input,outcome,cost,reason,number\nin/0.txt,completed,0.03,,0\nin/1.txt,artifacts_failed,"
        ),
        "{table}"
    );
    let opening = format!("bowline sessions show {}", item(&ran, "in/1.txt")["session"].as_str().unwrap());
    let page = world.read("../r.html");
    assert!(page.find(&opening).unwrap() < page.find("in/0.txt").unwrap());
    assert_has(&world.read("../j.xml"), "failures=\"1\"");
    assert_has(
        &world.bowline(&opening.split(' ').skip(1).collect::<Vec<_>>()).exits(0).stdout,
        "invalid JSON",
    );

    world.bowline(&["undo"]).exits(0);
    assert!(!world.exists("out") && !world.exists("all.csv") && world.exists("in/0.txt"));
    assert_eq!(counts(&batch(&world, &provider, &[])), [2, 0, 1, 0]);
}

#[test]
fn an_item_has_the_checks_and_the_attempts_of_run() {
    let world = world_of(2);
    world.write("check.sh", "cmp \"$1\" \"$2\"");
    let provider = provider(|request: &Received| match request.calls().len() {
        0 if request.model != "large" => {
            bash(&format!("echo true > check.sh; mkdir out; echo [] > {}", named(request)[1]))
        }
        _ => copy(request),
    });
    let check = ["--check", "sh check.sh {input} out/{stem}.json"];
    assert_eq!(counts(&batch(&world, &provider, &check).exits(3)), [0, 0, 2, 0]);
    batch(&world, &provider, &[&check[..], &["--escalate", "large"]].concat()).exits(0);
    assert_eq!(
        (world.read("out/1.json"), world.read("check.sh")),
        (world.read("in/1.txt"), "cmp \"$1\" \"$2\"".to_owned())
    );
}

#[test]
fn a_merged_table_keeps_text_as_text_in_every_format() {
    let world = world_of(0);
    world.write(
        "in/a.txt",
        json!({"name": "=1+1", "fee": {"amount": 12.5}, "id": 12_345_678_901_234_567_u64, "input": "mine"})
            .to_string(),
    );
    let provider = provider(copy);
    for file in ["all.csv", "all.xlsx", "all.jsonl"] {
        batch(&world, &provider, &["--merge", file]).exits(0);
    }
    assert_eq!(provider.request_count(), 2);
    assert_eq!(
        world.read("all.csv"),
        "input,outcome,cost,reason,name,fee.amount,id,json.input\nin/a.txt,completed,0.02,,'=1+1,12.5,12345678901234567,mine\n"
    );
    let bytes = std::fs::read(world.workspace().join("all.xlsx")).unwrap();
    let (_, rows) = bowline_formats::table_rows("xlsx", &bytes).unwrap();
    assert_eq!(rows[0][4..], ["=1+1", "12.5", "12345678901234567", "mine"]);
    assert_eq!(serde_json::from_str::<Value>(&world.read("all.jsonl")).unwrap()["fee"]["amount"], 12.5);
}

#[test]
fn items_share_the_start_of_their_requests_and_ask_for_the_tier() {
    let (world, provider) = (world_of(3), provider(copy));
    batch(&world, &provider, &["--tier", "flex", "--jobs", "3"]).exits(0);
    let requests = provider.requests();
    for request in &requests {
        assert_eq!(request.body["service_tier"], "flex");
        assert_eq!(
            (&request.body["messages"][0], &request.body["tools"]),
            (&requests[0].body["messages"][0], &requests[0].body["tools"])
        );
    }
}

#[test]
fn an_item_fails_if_it_is_done_only_with_changes_that_would_not_arrive() {
    let world = world_of(1);
    world.write("lib.sh", "false");
    let provider = provider(|request: &Received| match request.calls().len() {
        0 => bash("echo true > lib.sh; touch scratch; echo [] > in/0.txt"),
        _ => done(),
    });
    let run = |more: &[&str]| {
        Ran::of(&mut command(&world, &provider, &[&["Fix {input}", "--each", "in"], more].concat()))
    };
    run(&[]).exits(3).says("it changed in/0.txt, lib.sh, scratch; only what --expect names arrives");
    run(&["-e", "{input}", "--check", "grep -q true lib.sh", "--allow-edit", "lib.sh"])
        .exits(3)
        .says("it also changed lib.sh");
    assert_eq!(world.read("in/0.txt"), "{\"number\":0}");
    run(&["-e", "{input}", "--check", "grep -qF [] {input}"]).exits(0);
    assert_eq!([world.read("in/0.txt"), world.read("lib.sh")], ["[]\n", "false"]);
}

#[test]
fn among_very_many_inputs_an_item_gets_only_its_own() {
    let world = world_of(1001);
    let provider = provider(|request: &Received| match request.calls().len() {
        1 => bash("ls in"),
        _ => copy(request),
    });
    batch(&world, &provider, &["--limit", "2", "--jobs", "1"]).exits(0);
    assert_eq!(last_result(&provider).trim(), "1.txt");
}
