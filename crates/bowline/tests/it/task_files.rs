//! `--task`, `--set`, `--output-schema`, and deliverables that are patterns.

use bowline_testkit::Reply;
use serde_json::json;

use crate::support::*;

#[test]
fn a_task_file_holds_the_prompt_and_a_value_stays_text() {
    let name = "a 'b' $(touch hacked) [1]*";
    let world = World::new();
    world.write("task.toml", "\u{feff}prompt = 'Greet {name} as {{name}}'\r\nmaxSteps = 1\r\nchecks = ['grep -qF -- \"{name}\" out/{name}.txt']\r\n[[artifacts]]\r\npath = 'out/{name}.txt'\r\noptions = { requiredPatterns = ['^Dear {name}$'] }\r\n");
    let flags = ["--task", "task.toml", "--set", &format!("name={name}")];
    let greet = || provider([write(&format!("out/{name}.txt"), &format!("Dear {name}\n")), done()]);
    let greeter = greet();
    world.run(&greeter, "chat", &[&flags[..], &["--max-steps", "5"]].concat()).exits(0);
    assert_has(greeter.requests()[0].last_user_text().unwrap(), &format!("Greet {name} as {{name}}"));
    assert!(!world.exists("hacked"));
    world.run(&greet(), "chat", &flags).exits(5);

    let unused = greet();
    world.run(&unused, "chat", &flags[..2]).exits(2).says("{name} has no value");
    world
        .run(&unused, "chat", &["--task", "task.toml", "--set", "name=../../away"])
        .exits(2)
        .says("holds `..`");
    world
        .write("wide.toml", "prompt = 'Go'\npermissions = 'full'")
        .run(&unused, "chat", &["--task", "wide.toml"])
        .exits(2)
        .says("line 2");
    assert_eq!(unused.request_count(), 0);
}

#[test]
fn a_schema_that_a_failed_turn_loosened_is_read_as_it_was() {
    let world = World::new();
    world
        .write("c.toml", "[[artifacts]]\npath = 'a.json'\noptions = { schema = 's.json' }")
        .write("s.json", r#"{"required": ["total"]}"#);
    world.after_command("echo {} | tee s.json > a.json", &["--contracts", "c.toml"]).exits(3);
    assert_eq!(
        world.after_command("echo '{\"a\": 1}' > a.json", &["--contracts", "c.toml"]).exits(3).issue_codes(),
        ["schema_mismatch"]
    );
    world.bowline(&["accept"]).exits(0);
    world.after_command("echo '{\"a\": 2}' > a.json", &["--contracts", "c.toml"]).exits(0);
}

#[test]
fn with_an_output_schema_standard_output_is_that_json_or_nothing() {
    let world = World::new();
    world.write(
        "s.json",
        r#"{"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}"#,
    );
    let flags = ["Add up", "--output-schema", "s.json", "--permissions", "read-only"];
    let answers = ["It is 7.", r#"{"total": "7"}"#, "```json\n{\"total\": 7}\n```"];
    let script = || provider(answers.map(Reply::text));
    assert_eq!(world.run(&script(), "chat", &flags).exits(0).stdout, "{\"total\":7}\n");
    assert_eq!(
        world.run(&script(), "chat", &[&flags[..], &["--json"]].concat()).report()["output"],
        json!({"total": 7})
    );
    assert_eq!(world.run(&provider([done(), done(), done()]), "chat", &flags).exits(3).stdout, "");
    world.write("s.json", r#"{"type": "thing"}"#).run(&script(), "chat", &flags).exits(2);
}

#[test]
fn a_pattern_or_a_folder_needs_one_file_of_the_turns_and_all_of_them_must_pass() {
    for path in ["out/*.json", "out/", "out"] {
        for (command, codes) in [
            ("true", &["missing"][..]),
            ("echo [1] > out/a.json; echo { > out/b.json", &["invalid_json"]),
            ("echo [1] | tee out/a.json > 'out/b*.json'", &[]),
        ] {
            let world = World::new();
            world.write("out/old.json", "An earlier file, and broken");
            let ran =
                world.after_command(command, &["--expect", path]).exits(if codes.is_empty() { 0 } else { 3 });
            assert_eq!(ran.issue_codes(), codes, "{path}: {command}");
        }
    }
}

#[test]
fn a_tables_rows_must_match_their_schema_and_be_unique() {
    let world = World::new();
    let schema = "schema = { required = ['zip', 'fee'], properties = { zip = { type = 'string' }, fee = { type = 'number', minimum = 0 } } }";
    for (name, content, codes) in [
        ("a.csv", "zip,fee\n01234,5\n1234,2.5\n", &[][..]),
        ("b.csv", "\u{feff}Fees;\r\n;\r\nZIP; Fee\r\n01234;5\r\n1234;2,5\r\n", &[]),
        ("c.csv", "zip,fee\n1,n/a\n2,-1\n3,\n", &["schema_mismatch"; 3]),
        ("d.csv", "zip,fee\n1,5\n2,5\n 1,6\n", &["duplicate_row"]),
        ("e.csv", "code,fee\n1,5\n", &["missing_column"]),
        ("f.jsonl", "{\"zip\": \"1\", \"fee\": 5}\n{\"zip\": \"1\", \"fee\": 6}\n", &["duplicate_row"]),
    ] {
        world.write(name, content).write(
            "c.toml",
            format!("[[artifacts]]\npath = '{name}'\noptions = {{ uniqueBy = 'zip', {schema} }}"),
        );
        assert_eq!(
            world.bowline(&["verify", "--json", "--contracts", "c.toml"]).issue_codes(),
            codes,
            "{name}"
        );
    }
    world.write("sales.xlsx", include_bytes!("../../../../examples/tasks/add-a-month/sales.xlsx"));
    world.write("c.toml", "[[artifacts]]\npath = 'sales.xlsx'\noptions = { schema = { properties = { sales = { maximum = 5000 } } } }");
    world
        .bowline(&["verify", "--contracts", "c.toml"])
        .exits(3)
        .says("sheet \"Sales\", row 5, at /sales: 11600");
}
