use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use bowline_formats::Encoding;
use bowline_tools::Mode;
use serde_json::{Value, json};

use super::Bench;

fn edit(old: &str, new: &str) -> Value {
    json!({"file_path": "a", "old_string": old, "new_string": new})
}

#[tokio::test]
async fn write_makes_folders_and_keeps_modes_and_links() {
    let bench = Bench::new(Mode::Workspace);
    let mode = |name| fs::metadata(bench.path(name)).unwrap().permissions().mode() & 0o7777;
    bench.text("Write", json!({"file_path": "x/y/new", "content": "one"})).await;
    bench.put("plain", "");
    assert_eq!(mode("x/y/new"), mode("plain"));

    fs::set_permissions(bench.path("x/y/new"), fs::Permissions::from_mode(0o751)).unwrap();
    symlink("x/y/new", bench.path("link")).unwrap();
    bench.text("Write", json!({"file_path": "link", "content": "two"})).await;
    assert_eq!((bench.get("x/y/new"), mode("x/y/new")), (b"two".to_vec(), 0o751));
    assert!(bench.path("link").is_symlink());
    assert_eq!(fs::read_dir(bench.path("x/y")).unwrap().count(), 1);
    bench.fails("Write", json!({"file_path": "x", "content": ""}), "is a folder").await;
}

#[tokio::test]
async fn edit_follows_the_files_line_ends() {
    let bench = Bench::new(Mode::Workspace);
    for (before, old, new, after) in [
        ("a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc\n", "a\nB\nc\n", "a\r\nB\nc\r\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("", "", "new", "new"),
    ] {
        bench.put("a", before);
        bench.text("Edit", edit(old, new)).await;
        assert_eq!(String::from_utf8(bench.get("a")).unwrap(), after);
    }
    bench.put("a", "aaa\r\naa");
    bench
        .text(
            "Edit",
            json!({"file_path": "a", "old_string": "aa", "new_string": "$0", "replace_all": "true"}),
        )
        .await;
    assert_eq!(bench.get("a"), b"$0a\r\n$0");
}

#[tokio::test]
async fn a_refused_edit_says_why_and_changes_nothing() {
    let bench = Bench::new(Mode::Ask);
    let bytes = b"caf\xE9\n\tlet total = 1;\nxxx\n";
    bench.put("a", bytes);
    bench.fails("Edit", edit("café", "→"), "Windows-1252, which cannot hold '→'").await;
    bench.fails("Edit", edit("  let total = 2;", ""), "\n2\t\tlet total = 1;").await;
    bench.fails("Edit", edit("xx", ""), "2 times, first on lines [3, 3]").await;
    bench.fails("Edit", edit("", "x"), "is empty").await;
    assert_eq!(bench.get("a"), bytes);
    bench.put("a", b"x\0\0\0y");
    bench.fails("Edit", edit("x", "z"), "not text").await;
}

#[tokio::test]
async fn edit_leaves_every_other_byte_alone() {
    let bench = Bench::new(Mode::Workspace);
    let mut random = fastrand::Rng::with_seed(2);
    // With bytes that decoding and encoding again would change: strays and lone surrogates.
    let kinds: [(Encoding, &str, &[u8]); 5] = [
        (Encoding::Utf8, "", b""),
        (Encoding::Utf8, "\u{FEFF}", b"\xFF"),
        (Encoding::Utf16Le, "\u{FEFF}", b"\x00\xD8"),
        (Encoding::Utf16Be, "\u{FEFF}", b"\xD8\x00"),
        (Encoding::Windows1252, "", b"\x81"),
    ];
    for (encoding, bom, oddity) in kinds.into_iter().cycle().take(200) {
        let encode = |text: &str| encoding.encode(text).unwrap();
        let mut pieces = ["a", " ", "\t", "é ", "€ ", "\n", "\r\n", "\r", "\r\r\n"].map(encode).to_vec();
        // In UTF-16 this pair holds the bytes of a line end across two characters.
        pieces.extend([oddity.to_vec(), encoding.encode("\u{0A0D}\u{0100}\u{0A0D}").unwrap_or_default()]);
        let mut noise =
            || (0..random.usize(..30)).flat_map(|_| pieces[random.usize(..pieces.len())].clone()).collect();
        let (before, after): (Vec<u8>, Vec<u8>) = (noise(), noise());
        let file = |span: &str| [encode(bom), before.clone(), encode(span), after.clone()].concat();
        let end = ["\n", "\r\n"][random.usize(..2)];
        bench.put("a", file(&format!("<é{end}old>")));
        bench.text("Edit", edit("<é\nold>", "[€\nnew\nlines]")).await;
        assert_eq!(bench.get("a"), file(&format!("[€{end}new{end}lines]")), "{encoding:?}");
    }
}
