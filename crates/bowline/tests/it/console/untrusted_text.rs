use bowline_testkit::Reply;
use serde_json::json;

use super::browser::*;
use crate::serve::Server;
use crate::support::*;

const MARKUP: &str = "<img class=ran src=x onerror=ran=1><script>ran=1</script>";
const PICTURE: &str =
    r#"<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>top.ran=1</script></svg>"#;

/// Markdown, and the elements that it must become.
const MARKDOWN: &[(&str, &str)] = &[
    ("**a** *b* ~~c~~ `*d*`", "<p><strong>a</strong> <em>b</em> <del>c</del> <code>*d*</code></p>"),
    ("**a *b* c** ***d***", "<p><strong>a <em>b</em> c</strong> <strong><em>d</em></strong></p>"),
    ("snake_case_name, 2 * 3 * 4, \\*x\\*", "<p>snake_case_name, 2 * 3 * 4, *x*</p>"),
    ("# A\r\nb\r\n\r\n> c\r\n---", "<h2>A</h2><p>b</p><blockquote><p>c</p></blockquote><hr>"),
    (
        "3. a\n   - b\n\n4. c\nd",
        "<ol><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol><p>d</p>",
    ),
    (
        "a|b\n-|-\n1\\|2|3",
        "<div><table><thead><tr><th>a</th><th>b</th></tr></thead><tbody><tr><td>1|2</td><td>3</td></tr></tbody></table></div>",
    ),
    (
        "[a](https://example.com/a_(b)) https://example.com/c_d_e.",
        "<p><a>a</a> <a>https://example.com/c_d_e</a>.</p>",
    ),
    ("![a](https://example.com/a.png)", "<p><a>a</a></p>"),
    (
        "[a](javascript:ran=1) [b](/v1/sessions) [c](data:text/html,x)",
        "<p>[a](javascript:ran=1) [b](/v1/sessions) [c](data:text/html,x)</p>",
    ),
    ("<b>a</b>", "<p>&lt;b&gt;a&lt;/b&gt;</p>"),
];

#[test]
fn text_from_models_tools_and_files_stays_text() {
    let Some(browser) = Browser::start() else { return };
    let world = World::new();
    let files = [
        ("page.html", MARKUP.to_owned()),
        ("notes.md", format!("# Notes\n{MARKUP}")),
        ("table.csv", format!("a,b\n{MARKUP},1\n")),
        ("data.json", format!(r#"{{"id":12345678901234567891,"text":"{MARKUP}"}}"#)),
        ("picture.svg", PICTURE.to_owned()),
    ];
    for (name, content) in &files {
        world.write(name, content);
    }
    let first = Reply::text(MARKUP).and_call("Read", json!({"file_path": "page.html"}));
    let mut replies =
        vec![first.and_call("Publish", json!({"objective": MARKUP})), write("a.txt", "safe\u{202e}txt")];
    replies.extend([done()].into_iter().chain(MARKDOWN.iter().map(|(text, _)| Reply::text(*text))));
    let provider = provider(replies);
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    let session = server.session(json!({"name": MARKUP}));
    let contracts: Vec<_> =
        files.iter().map(|(path, _)| json!({"path": path, "options": {"allowExisting": true}})).collect();
    server.submit(&session, json!({"prompt": MARKUP, "contracts": contracts}));
    let nothing_ran =
        || assert_eq!(browser.value("[window.ran, document.querySelector('.ran')]"), json!([null, null]));

    browser.sign_in(&server, "");
    browser.shows(".cards dd", MARKUP);
    nothing_ran();
    browser.click(".session-link", MARKUP);
    browser.shows(".approval", "safe\\u{202e}txt");
    browser.click(".allow", "");
    browser.shows(".outcome", "Completed");
    browser.click(".call summary", "Read");
    for place in ["h1", ".bubble", ".markdown", ".call .output"] {
        browser.shows(place, MARKUP);
    }
    for (name, _) in files {
        browser.click(".outcome .chip", name);
        match name {
            "picture.svg" => browser.until("document.querySelector('dialog img')?.naturalWidth === 7"),
            "data.json" => browser.shows("dialog", "{\n  \"id\": 12345678901234567891,\n"),
            _ => browser.shows("dialog", MARKUP),
        }
        nothing_ran();
        browser.press(ESCAPE);
    }

    for _ in MARKDOWN {
        server.ask(&session, "Next");
    }
    browser.shows(".markdown", "<b>a</b>");
    let made = browser.value(r"[...document.querySelectorAll('.reply .markdown')].slice(2).map(it => it.innerHTML.replace(/<(\w+) [^>]*>/g, '<$1>'))");
    assert_eq!(made, json!(MARKDOWN.iter().map(|(_, elements)| elements).collect::<Vec<_>>()));
    browser.assert_no_faults();

    // The policy is in force, and a violation of it would have been seen.
    browser.value("(() => { try { document.body.innerHTML = '<p>' } catch {} })()");
    browser.shows("h1", MARKUP);
    assert_has(&browser.faults().concat(), "TrustedHTML");
}
