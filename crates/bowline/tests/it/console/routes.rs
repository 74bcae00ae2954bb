use serde_json::{Value, json};

use super::store_long_session;
use crate::serve::Server;
use crate::support::*;

#[test]
fn the_page_needs_no_token_and_has_a_strict_policy() {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &[]);
    let stranger = server.with("Authorization", "");
    let page = stranger.get("/");
    for rule in ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types 'none'"]
    {
        assert_has(page.header("content-security-policy"), rule);
    }
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../gateway/console")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let is_served = !name.ends_with(".ts") && !name.ends_with(".html");
        assert_eq!(
            stranger.get(&format!("/console/{name}")).status,
            if is_served { 200 } else { 404 },
            "{name}"
        );
    }
    stranger.with("Host", "other.example").get("/").refused(403, "Host");
}

#[test]
fn the_pages_of_a_history_make_up_its_transcript() {
    let (world, provider) = (World::new(), provider([]));
    store_long_session(&world, 250);
    let server = Server::start(&world, &provider, &[]);
    let (mut pages, mut query) = (Vec::new(), Some(String::new()));
    while let Some(position) = query {
        let page = server.get(&format!("/v1/sessions/long/history{position}")).json(200);
        assert_ne!(page["events"][0]["type"], "tool_finished");
        query = page["earlier"].as_u64().map(|before| format!("?before={before}"));
        pages.insert(0, page["events"].as_array().unwrap().clone());
    }
    assert_eq!((pages.len(), pages.concat()), (3, server.transcript("/v1/sessions/long")));
    for none in
        [format!("{}/history", server.session(json!({}))), "/v1/sessions/long/history?before=0".to_owned()]
    {
        assert_eq!(server.get(&none).json(200), json!({"events": [], "earlier": null}));
    }
    server.get("/v1/sessions/long/history?before=x").refused(400, "before");
    for seq in [0, 1, 99_999] {
        server.get(&format!("/v1/sessions/long/requests/{seq}")).refused(404, "reply");
        server.get(&format!("/v1/sessions/long/results/{seq}")).refused(404, "result");
    }
}

#[test]
fn previews_read_files_as_people_save_them() {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let preview = |name: &str, content: &[u8]| -> Value {
        world.write(name, content);
        server.get(&format!("{session}/previews/{name}")).json(200)
    };
    let table = json!({"kind": "tables", "tables": [{"name": null, "rows": [["a", "b"], ["1", "x\ny"]], "numbers": [1, 2], "header": 0, "cut": false}]});
    assert_eq!(preview("a.csv", b"a,b\n1,\"x\ny\"\n"), table);
    assert_eq!(preview("b.CSV", b"\xef\xbb\xbfa;b\r\n1;\"x\r\ny\"\r\n"), table);
    assert_eq!(preview("broken.csv", b"a,\"b"), json!({"kind": "text", "text": "a,\"b", "cut": false}));
    let long = &preview("long.tsv", "1\t2\n".repeat(501).as_bytes())["tables"][0];
    assert_eq!((long["rows"].as_array().unwrap().len(), &long["cut"]), (500, &json!(true)));
    assert_eq!(preview("long.txt", "€".repeat(100_000).as_bytes())["cut"], true);
    assert_eq!(preview("wide.txt", b"\xff\xfeh\0i\0")["text"], "hi");
    assert_has(
        &preview("a.docx", include_bytes!("../../../../tools/tests/it/files/hello.docx"))["text"].to_string(),
        "Hello",
    );
    assert_has(&preview("a.xlsx", b"words")["reason"].to_string(), "is plain text");
    assert_has(&preview("a.bin", b"\x7fELF\0\0\0\x01")["reason"].to_string(), "ELF");
    assert_has(&preview("huge.txt", &vec![b'a'; (16 << 20) + 1])["reason"].to_string(), "16 MiB");

    world.write("book.py", crate::plugins::shaping::WRITE_WORKBOOK);
    assert!(
        std::process::Command::new("python3")
            .arg("book.py")
            .current_dir(world.workspace())
            .status()
            .unwrap()
            .success()
    );
    let sheets = server.get(&format!("{session}/previews/final.xlsx")).json(200);
    assert_eq!(
        sheets["tables"],
        json!([{"name": "S", "rows": [["1"]], "numbers": [1], "header": 0, "cut": false}])
    );
    server.get(&format!("{session}/previews/..%2Fstate%2Fsessions.db")).refused(403, "path");
    server.get(&format!("{session}/previews/missing")).refused(404, "path");
}
