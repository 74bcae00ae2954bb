//! The files and rows that make a batch's items, good and bad.

use super::*;

#[test]
fn a_fault_of_the_task_is_refused_before_any_cost() {
    let (world, provider) = (world_of(2), provider(copy));
    world
        .write("rows.csv", "name,city\nAda,Oslo\n")
        .write("wide.csv", "name,city\nAda,Oslo\nBo,Rome\nCy,Bern,extra\n");
    for (args, cause) in [
        (&["Do {imput}", "--each", "in/*.txt"][..], "{imput} has no value"),
        (&["Do {input}", "--each", "in/*.pdf"], "matches no file"),
        (&["Do {town}", "--rows", "rows.csv"], "{town} has no value"),
        (&["Do {name}", "--rows", "wide.csv"], "row 4 has more values"),
        (&["Do {input}", "--each", "in/*", "-e", "out.json"], "would both be written"),
        (&["Do {input}", "--each", "in/*", "-e", "../{stem}.json"], "`..`"),
        (&["Do {input}", "--each", "in/*", "--check", "sh verfy.sh {input}"], "verfy.sh"),
        (&["Do {name}", "--rows", "rows.csv", "--merge", "rows.csv"], "overwritten"),
        (&["Do {name}", "--rows", "rows.csv", "--junit", "rows.csv"], "overwritten"),
        (&["Do {input}", "--each", "*.csv", "--merge", "wide.csv"], "overwritten"),
        (&["Do {input} as in rows.csv", "--each", "in/*", "--report", "rows.csv"], "overwritten"),
        (&["Do {input}", "--each", "in/*", "--merge", "all.pdf"], "must end in"),
    ] {
        Ran::of(&mut command(&world, &provider, args)).exits(2).says(cause);
    }
    assert_eq!(provider.request_count(), 0);
}

#[test]
fn a_name_stays_text_and_an_unreadable_input_fails_alone() {
    let (world, provider) = (world_of(0), provider(copy));
    let stems = ["a b", "it's \"so\"", "$(touch hacked)", "[x]*", "-rf", "{stem}"];
    for stem in stems {
        world.write(&format!("in/{stem}.txt"), json!([stem]).to_string());
    }
    std::os::unix::fs::symlink("gone", world.workspace().join("in/lost.txt")).unwrap();
    let ran = batch(&world, &provider, &["--check", "cmp {input} \"out/{stem}.json\""]).exits(3);
    assert_eq!(counts(&ran), [6, 0, 1, 0], "{}", ran.stderr);
    assert_has(item(&ran, "in/lost.txt")["reason"].as_str().unwrap(), "cannot be read");
    for stem in stems {
        assert_eq!(world.read(&format!("out/{stem}.json")), json!([stem]).to_string());
    }
}

#[test]
fn outputs_are_never_items() {
    let (world, provider) = (world_of(0), provider(copy));
    world.write("a.json", "[1]");
    let args = [
        "Copy <<{input}>> to <<{stem}.copy.json>>",
        "--each",
        "*",
        "--expect",
        "{stem}.copy.json",
        "--merge",
        "all.csv",
        "--json",
    ];
    for skipped in [0, 1] {
        assert_eq!(counts(&Ran::of(&mut command(&world, &provider, &args)).exits(0)), [1, skipped, 0, 0]);
    }
}

#[test]
fn rows_are_the_same_however_they_were_saved_and_an_answer_is_merged() {
    let provider =
        provider(|request: &Received| Reply::text(json!({"said": named(request).join("/")}).to_string()));
    let world = World::new();
    world.write("schema.json", r#"{"required": ["said"]}"#);
    world.write("clean.csv", "customer name,city\nAda,\"Oslo, NO\"\nBjörn,Malmö\n");
    world.write(
        "saved.CSV",
        b"Customers;\r\n;\r\n Customer Name ;CITY\r\nAda;Oslo, NO\r\n;\r\nBj\xf6rn;Malm\xf6\r\nTotal;2\r\n",
    );
    world.write("lines.jsonl", "{\"customer_name\": \"Ada\", \"city\": \"Oslo, NO\"}\n\n{\"city\": \"Malmö\", \"customer_name\": \"Björn\"}\n");
    let run = |prompt: &str, rows: &str, merged: &str| {
        let args = [prompt, "--rows", rows, "--output-schema", "schema.json", "--merge", merged, "--redo"];
        Ran::of(&mut command(&world, &provider, &args)).exits(0);
    };
    for rows in ["clean.csv", "saved.CSV", "lines.jsonl"] {
        run("Greet <<{customer_name}>> in <<{city}>>", rows, "all.csv");
        assert_eq!(
            world.read("all.csv"),
            "input,outcome,cost,reason,said\nAda,completed,,,\"Ada/Oslo, NO\"\nBjörn,completed,,,Björn/Malmö\n",
            "{rows}"
        );
    }
    run("Greet <<{customer_name}>> in <<{city}>>", "clean.csv", "all.xlsx");
    run("Repeat <<{said}>>", "all.xlsx", "again.csv");
    assert_eq!(world.read("again.csv"), world.read("all.csv"));
}
