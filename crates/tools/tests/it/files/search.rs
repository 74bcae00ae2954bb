//! Glob and Grep.

use bowline_formats::Encoding;
use bowline_tools::Mode;
use serde_json::json;

use super::Workspace;

#[tokio::test]
async fn glob_is_sorted_and_skips_what_git_ignores() {
    let workspace = Workspace::new(Mode::Workspace);
    for name in ["z.rs", "src/b.rs", "src/deep/a.rs", ".hidden/c.rs", ".git/d.rs", "out/e.rs", "src/f.md"] {
        workspace.put(name, "");
    }
    workspace.put(".gitignore", "out/\n");
    let absolute = workspace.path("src/*.rs");
    for (input, expected) in [
        (json!({"pattern": "*.rs"}), ".hidden/c.rs\nsrc/b.rs\nsrc/deep/a.rs\nz.rs"),
        (json!({"pattern": "./*.rs"}), "z.rs"),
        (json!({"pattern": absolute}), "src/b.rs"),
        (json!({"pattern": "**/*.{md,txt}", "path": "src"}), "src/f.md"),
        (json!({"pattern": "out/*"}), "out/e.rs"),
    ] {
        assert_eq!(workspace.text("Glob", input).await, expected);
    }
    std::fs::remove_dir_all(workspace.path(".git")).unwrap();
    assert!(workspace.text("Glob", json!({"pattern": "e.rs"})).await.contains("No matches"));
    workspace.fails("Glob", json!({"pattern": "*", "path": "nowhere"}), "no such folder").await;
}

#[tokio::test]
async fn grep_finds_text_in_every_encoding() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", "x\ncafé\n");
    workspace.put("b", b"x\r\ncaf\xE9\r\n");
    workspace.put("c", Encoding::Utf16Be.encode("\u{FEFF}x\r\ncafé").unwrap());
    workspace.put("d", "\0\0\0\nx\ncafé\n");
    let input = json!({"pattern": "^CAFÉ$", "-i": "true", "output_mode": "content"});
    assert_eq!(workspace.text("Grep", input).await, "a:2:café\nb:2:café\nc:2:café");
    let input = json!({"pattern": r"x\ncaf", "multiline": true, "output_mode": "count", "glob": "!a"});
    assert_eq!(workspace.text("Grep", input).await, "b:2\nc:2");
}

#[tokio::test]
async fn grep_finds_the_same_in_a_large_folder_as_in_each_file() {
    let workspace = Workspace::new(Mode::Workspace);
    (0..2500).for_each(|number| workspace.put(&format!("{}/{number}", number % 3), "nothing\n"));
    workspace.put("0/a", "\u{FEFF}word\r\nx\r\n");
    workspace.put("2/b", "x\nword");
    workspace.put("2/large", "x\n".repeat(600_000) + "word\nx\n");
    for pattern in ["^word$", r"\Aword\z", "(?-m)^word$", r"\bword\b", r"\w+ord$"] {
        assert_eq!(
            workspace.text("Grep", json!({"pattern": pattern})).await,
            "0/a\n2/b\n2/large",
            "{pattern}"
        );
    }
}

#[tokio::test]
async fn grep_shows_context_within_bounds() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", "1\nhit\n3\nhit\n5\n6\n7\nhit\n");
    let input = json!({"pattern": "hit", "output_mode": "content", "-C": 1, "-n": false});
    assert_eq!(workspace.text("Grep", input).await, "a-1\na:hit\na-3\na:hit\na-5\n--\na-7\na:hit");
    let input = json!({"pattern": "5", "output_mode": "content", "-C": 1, "-A": 0, "-n": false});
    assert_eq!(workspace.text("Grep", input).await, "a-hit\na:5");
    let text =
        workspace.text("Grep", json!({"pattern": "hit", "output_mode": "content", "head_limit": 1})).await;
    assert!(text.starts_with("a:2:hit\n[More matches"), "{text}");

    workspace.put("b", format!("{0}needle{0}\n", "é".repeat(1000)).repeat(300));
    let text = workspace
        .text("Grep", json!({"pattern": "needle", "output_mode": "content", "head_limit": 999}))
        .await;
    assert!(text.len() < 90 * 1024 && text.lines().next().unwrap().contains("needle") && text.ends_with(']'));
}

#[tokio::test]
async fn ignore_rules_nest_and_a_pipe_in_their_place_is_passed_over() {
    let workspace = Workspace::new(Mode::Workspace);
    for name in ["a/x.log", "a/keep.log", "b/x.log", "b/y.txt", "c/.git/HEAD", "c/x.log"] {
        workspace.put(name, "");
    }
    workspace.put(".gitignore", "\u{FEFF}*.log\r\n");
    workspace.put("a/.gitignore", "!keep.log\n");
    workspace.put_pipe("b/.gitignore");
    assert_eq!(
        workspace.text("Glob", json!({"pattern": "*.{log,txt}"})).await,
        "a/keep.log\nb/y.txt\nc/x.log"
    );
    assert_eq!(workspace.text("Glob", json!({"pattern": "b/*"})).await, "b/y.txt");
}

#[tokio::test]
async fn grep_matches_each_line_without_its_line_end() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", "one\r\n\r\ntwo \nx\ry\none");
    for (pattern, expected) in [
        (r"\Aone\z", "a:1:one\na:5:one"),
        (r"^$", "a:2:"),
        (r"\s$", "a:3:two "),
        (r"\r", "a:4:x\ry"),
        (r"^y", "[No matches.]"),
        (r"one\n", "[No matches.]"),
        (r"two|\n", "a:3:two "),
        (r"e[^a]", "[No matches.]"),
    ] {
        let input = json!({"pattern": pattern, "path": "a", "output_mode": "content"});
        assert_eq!(workspace.text("Grep", input).await, expected, "{pattern}");
    }
}

#[tokio::test]
async fn a_multiline_grep_shows_every_line_that_a_match_touches() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", "ab\r\nc\r\nd\r\ne\r\nf\r\n");
    for (pattern, expected) in [
        (r"b.*d", "a:1:ab\na:2:c\na:3:d\na-4-e"),
        (r"c\n", "a:2:c\na-3-d"),
        (r"b$|^f", "a:1:ab\na-2-c\n--\na:5:f"),
        (r"\A.", "a:1:ab\na-2-c"),
        (r"a|^b\nc", "a:1:ab\na-2-c"),
    ] {
        let input = json!({"pattern": pattern, "multiline": true, "output_mode": "content", "-A": 1});
        assert_eq!(workspace.text("Grep", input).await, expected, "{pattern}");
    }
    let input = json!({"pattern": "^$", "path": "a", "multiline": true, "output_mode": "content", "-B": 1});
    assert_eq!(workspace.text("Grep", input).await, "[No matches.]");
}

#[tokio::test]
async fn grep_separates_files_and_counts_lines() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", "x\nhit hit\n");
    workspace.put("b", format!("{}hit\r\nhit\r\n", "other\r\n".repeat(50_000)));
    let input = json!({"pattern": "hit$", "output_mode": "content", "-B": 1});
    assert_eq!(
        workspace.text("Grep", input).await,
        "a-1-x\na:2:hit hit\n--\nb-50000-other\nb:50001:hit\nb:50002:hit"
    );
    assert_eq!(
        workspace.text("Grep", json!({"pattern": "hit", "output_mode": "count", "-C": 2})).await,
        "a:1\nb:2"
    );
    assert_eq!(workspace.text("Grep", json!({"pattern": "hit", "-C": 2})).await, "a\nb");
    workspace.fails("Grep", json!({"pattern": "a)(b"}), "\n    a)(b\n     ^\nerror: unopened group").await;
}

#[tokio::test]
async fn grep_searches_a_huge_line_in_pieces_under_one_number() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", format!("hit\n{}hit\nhit\n", "x".repeat((16 << 20) + 1)));
    let input = json!({"pattern": "hit", "output_mode": "content"});
    assert_eq!(workspace.text("Grep", input).await, "a:1:hit\na:2:xhit\na:3:hit");
}

#[tokio::test]
async fn grep_shows_a_long_line_from_just_before_its_match() {
    let workspace = Workspace::new(Mode::Workspace);
    workspace.put("a", format!("{}hit\nend\n", "x".repeat(1000)));
    let shown = format!("a:1:…{}hit", "x".repeat(100));
    assert_eq!(workspace.text("Grep", json!({"pattern": "hit$", "output_mode": "content"})).await, shown);
    let input = json!({"pattern": r"hit\nend", "multiline": true, "output_mode": "content"});
    assert_eq!(workspace.text("Grep", input).await, shown + "\na:2:end");
}
