//! Ordinary jobs, inside the sandbox.

use std::fs;

use crate::session::{Session, put};

#[tokio::test]
async fn git_from_nothing() {
    let session = Session::new();
    for command in [
        "git init -q",
        "git config user.name Someone",
        "echo a > a; git add -A",
        "git commit -qm one",
        "git checkout -qb topic",
        "git remote add origin ../other",
        "git clone -q . copy",
        "cd copy && git commit -q --allow-empty -m two",
        "rm -r copy",
        "git clone -q . /tmp/copy",
    ] {
        session.ok(command).await;
    }
    assert_eq!(session.ok("git status --short --ignored; git log --format=%an").await, "Someone\n");

    let empty = Session::new();
    assert_eq!(empty.ok(&format!("git clone -q {} . && cat a", session.path("").display())).await, "a\n");
}

#[tokio::test]
async fn python_writes_a_workbook() {
    let session = Session::new();
    let script = r#"python3 - <<'END'
import shutil, tempfile, zipfile
with tempfile.TemporaryDirectory() as folder:
    with zipfile.ZipFile(f"{folder}/book", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    shutil.move(f"{folder}/book", "report.xlsx")
print(zipfile.ZipFile("report.xlsx").namelist())
END"#;
    assert_eq!(session.ok(script).await, "['xl/workbook.xml']\n");
    assert!(fs::read(session.path("report.xlsx")).unwrap().starts_with(b"PK"));
}

#[tokio::test]
async fn cargo_builds_offline_from_the_users_registry() {
    let session = Session::with(|options, _| options.home = std::env::home_dir());
    // This crate depends on the same one, so it has been downloaded.
    let manifest =
        "[package]\nname = 'trial'\nedition = '2021'\n[dependencies]\nfastrand = '2'\n[workspace]\n";
    put(&session.path("Cargo.toml"), manifest);
    put(&session.path("src/main.rs"), "fn main() { print!(\"{}\", fastrand::u8(7..8)) }");
    // The wrapper that these tests were built with may lie where the sandbox does not see it.
    let run = "RUSTC_WORKSPACE_WRAPPER= cargo run --quiet --offline --target-dir target";
    assert_eq!(session.ok(run).await, "7");
}
