//! Placeholders, and edits to documents.

use serde_json::json;

use crate::samples::{Book, docx, paragraphs};
use crate::{assert_has, fails, issues, listed, passes};

#[tokio::test]
async fn fields_and_filler_fail_in_every_kind_of_document() {
    for text in [
        "By {{author}}",
        "By {{ client.name }}.",
        "Cost: [TODO]",
        "[TBD: ask Ada]",
        "Dear [Client Name],",
        "[Insert chart]",
        "Variable costs, such as fuel, are [TODO].",
        "Total: {{sum}}(net)",
        "Lorem ipsum dolor sit",
        "Click to add title",
    ] {
        fails("a.md", format!("# Memo\r\n{text}\r\n"), json!({}), "placeholder", "is left").await;
        fails("a.docx", docx(&paragraphs(&format!("Memo\n{text}"))), json!({}), "placeholder", "is left")
            .await;
        fails("a.html", format!("<h1>Memo</h1><p>{text}</p>"), json!({}), "placeholder", "is left").await;
        fails("a.xlsx", Book::new("S", &format!("1|{text}")).bytes(), json!({}), "placeholder", "S!B1").await;
    }
    fails("a.md", "# Plan\n\nWe ship.\n\n## Risks\n\nTODO\n", json!({}), "placeholder", "TODO").await;
    for (path, text) in
        [("a.txt", "TODO"), ("a.md", "# todo\n"), ("a.py", "# TODO: implement this\n"), ("a.yaml", "TBD")]
    {
        fails(path, text, json!({}), "placeholder", "says only").await;
    }
}

#[tokio::test]
async fn prose_that_speaks_of_placeholders_passes() {
    for text in [
        "Write `{{name}}` for the customer.",
        "```\nHello {{name}}\n[TODO]\n```\nThat is all.",
        "We removed every \"[TODO]\" from the draft.",
        "Placeholders such as {{author}} are filled in later.",
        "The old site used lorem ipsum text, and its TODO list was long.",
        "# TODO\n- [ ] call Ada\n- [x] pay [1]",
        "See [your account](https://example.com) or [click here](x).",
        "Date: TBD. The set {{1}, {2}} has two members.",
        "TODO: call Ada about the lease",
    ] {
        passes("a.md", text, json!({})).await;
    }
    passes("letter-template.md", "Dear {{name}},", json!({})).await;
    passes("a.html", "<p>Hi</p><script>render('x {{name}}')</script>", json!({})).await;
    passes("a.xlsx", Book::new("S", "Task|Status\nPay|TODO").bytes(), json!({})).await;
}

#[tokio::test]
async fn only_editable_sections_may_change() {
    let text = "Preface\n# Terms\nPay in 30 days.\n# Notes\nNone.\n";
    let markdown = |text: &str| text.as_bytes().to_vec();
    let word = |text: &str| docx(&paragraphs(text));
    for (path, build) in [("a.md", &markdown as &dyn Fn(&str) -> Vec<u8>), ("a.docx", &word)] {
        let errors = async |after: String| {
            listed(
                &issues(path, build(&after), json!({"editable": ["notes"]}), &[(path, &build(text))]).await,
            )
        };
        assert_eq!(errors(text.replace("None.", "Some.\n## Detail\nMore.")).await, "");
        assert_has(
            &errors(text.replace("30", "60")).await,
            "outside_edit: the section \"Terms\" was changed",
        );
        assert_has(&errors(text.replace("Preface", "Hello")).await, "before the first heading");
        assert_has(&errors(format!("{text}# Extra\nx")).await, "\"Extra\" was added");
    }
}

#[tokio::test]
async fn a_document_must_keep_its_pictures_tables_and_text() {
    let text = paragraphs(&"Ten words are in this one line of the text.\n".repeat(6));
    let before = docx(&format!("{text}<w:tbl/><w:p><wp:inline><pic:pic/></wp:inline></w:p>"));
    let errors =
        async |body: &str| listed(&issues("a.docx", docx(body), json!({}), &[("a.docx", &before)]).await);
    assert_has(&errors(&text).await, "lost pictures: it had 1 and now has 0");
    assert_has(&errors(&text).await, "lost tables");
    assert_has(&errors(&paragraphs("Done.")).await, "lost words");
}

#[tokio::test]
async fn a_template_that_is_filled_in_place_must_be_filled_completely() {
    let text = "Dear {{name}}\nPay {{sum}} by [Date]\n[TODO]\n[TODO]";
    let word = |text: &str| docx(&paragraphs(text));
    let excel = |text: &str| Book::new("S", text).bytes();
    let plain = |text: &str| text.as_bytes().to_vec();
    let page = |text: &str| format!("<p>{}</p>", text.replace('\n', "<br>")).into_bytes();
    for (path, build) in [
        ("a.docx", &word as &dyn Fn(&str) -> Vec<u8>),
        ("a.xlsx", &excel),
        ("a.md", &plain),
        ("a.txt", &plain),
        ("a.html", &page),
    ] {
        let errors = async |after: String| {
            listed(&issues(path, build(&after), json!({}), &[(path, &build(text))]).await)
        };
        let half_filled = errors(text.replace("{{name}}", "Ada")).await;
        assert_has(&half_filled, "{{sum}}");
        assert_eq!(half_filled.lines().count(), 2, "{half_filled}");
        assert_eq!(errors(text.replace("Dear", "Hello").replacen("[TODO]", "Thanks", 1)).await, "");
    }
}

#[tokio::test]
async fn a_page_that_a_program_fills_in_may_lose_a_field() {
    for (before, after) in [
        ("<p>Hi {{name}}, pay {{sum}}</p>", "<p>Hi, pay {{sum}}</p>"),
        ("<p>{{name}}{% if due %} {{sum}}{% endif %}</p>", "<p>Friend{% if due %} {{sum}}{% endif %}</p>"),
    ] {
        assert_eq!(listed(&issues("a.html", after, json!({}), &[("a.html", before.as_bytes())]).await), "");
    }
}
