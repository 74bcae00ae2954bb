use bowline_formats::Encoding;
use bowline_tools::Mode;
use serde_json::json;

use super::Bench;

#[tokio::test]
async fn glob_is_sorted_and_skips_what_git_ignores() {
    let bench = Bench::new(Mode::Workspace);
    for name in ["z.rs", "src/b.rs", "src/deep/a.rs", ".hidden/c.rs", ".git/d.rs", "out/e.rs", "src/f.md"] {
        bench.put(name, "");
    }
    bench.put(".gitignore", "out/\n");
    let absolute = bench.path("src/*.rs");
    for (input, expected) in [
        (json!({"pattern": "*.rs"}), ".hidden/c.rs\nsrc/b.rs\nsrc/deep/a.rs\nz.rs"),
        (json!({"pattern": "./*.rs"}), "z.rs"),
        (json!({"pattern": absolute}), "src/b.rs"),
        (json!({"pattern": "**/*.{md,txt}", "path": "src"}), "src/f.md"),
        (json!({"pattern": "out/*"}), "out/e.rs"),
    ] {
        assert_eq!(bench.text("Glob", input).await, expected);
    }
    std::fs::remove_dir_all(bench.path(".git")).unwrap();
    assert!(bench.text("Glob", json!({"pattern": "e.rs"})).await.contains("No matches"));
    bench.fails("Glob", json!({"pattern": "*", "path": "nowhere"}), "no such folder").await;
}

#[tokio::test]
async fn grep_finds_text_in_every_encoding() {
    let bench = Bench::new(Mode::Workspace);
    bench.put("a", "x\ncafé\n");
    bench.put("b", b"x\r\ncaf\xE9\r\n");
    bench.put("c", Encoding::Utf16Be.encode("\u{FEFF}x\r\ncafé").unwrap());
    bench.put("d", "\0\0\0\nx\ncafé\n");
    let input = json!({"pattern": "^CAFÉ$", "-i": "true", "output_mode": "content"});
    assert_eq!(bench.text("Grep", input).await, "a:2:café\nb:2:café\nc:2:café");
    let input = json!({"pattern": r"x\ncaf", "multiline": true, "output_mode": "count", "glob": "!a"});
    assert_eq!(bench.text("Grep", input).await, "b:2\nc:2");
}

#[tokio::test]
async fn grep_shows_context_within_bounds() {
    let bench = Bench::new(Mode::Workspace);
    bench.put("a", "1\nhit\n3\nhit\n5\n6\n7\nhit\n");
    let input = json!({"pattern": "hit", "output_mode": "content", "-C": 1, "-n": false});
    assert_eq!(bench.text("Grep", input).await, "a-1\na:hit\na-3\na:hit\na-5\n--\na-7\na:hit");
    let input = json!({"pattern": "5", "output_mode": "content", "-C": 1, "-A": 0, "-n": false});
    assert_eq!(bench.text("Grep", input).await, "a-hit\na:5");
    let text = bench.text("Grep", json!({"pattern": "hit", "output_mode": "content", "head_limit": 1})).await;
    assert!(text.starts_with("a:2:hit\n[More matches"), "{text}");

    bench.put("b", format!("{0}needle{0}\n", "é".repeat(1000)).repeat(300));
    let text =
        bench.text("Grep", json!({"pattern": "needle", "output_mode": "content", "head_limit": 999})).await;
    assert!(text.len() < 90 * 1024 && text.lines().next().unwrap().contains("needle") && text.ends_with(']'));
}

#[tokio::test]
async fn ignore_rules_nest_and_a_pipe_in_their_place_is_passed_over() {
    let bench = Bench::new(Mode::Workspace);
    for name in ["a/x.log", "a/keep.log", "b/x.log", "b/y.txt", "c/.git/HEAD", "c/x.log"] {
        bench.put(name, "");
    }
    bench.put(".gitignore", "\u{FEFF}*.log\r\n");
    bench.put("a/.gitignore", "!keep.log\n");
    bench.put_pipe("b/.gitignore");
    assert_eq!(bench.text("Glob", json!({"pattern": "*.{log,txt}"})).await, "a/keep.log\nb/y.txt\nc/x.log");
    assert_eq!(bench.text("Glob", json!({"pattern": "b/*"})).await, "b/y.txt");
}
