//! Lays a page out as one HTML file, which has no script and loads nothing.

use super::{Block, Page};
use crate::output::printable;

const STYLE: &str = include_str!("page.css");

pub fn render(page: &Page) -> String {
    let title = escape(&page.title);
    let class = if page.has_passed { "passed" } else { "failed" };
    let body: String = page.blocks.iter().map(|block| block_html(block) + "\n").collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title} · Bowline</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n<main>\n\
         <p class=\"brand\">Bowline report</p>\n<h1 class=\"{class}\">{title}</h1>\n{body}</main>\n</body>\n</html>\n"
    )
}

fn escape(text: &str) -> String {
    quick_xml::escape::escape(printable(text)).into_owned()
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}

fn block_html(block: &Block) -> String {
    match block {
        Block::Heading(text) => element("h2", text),
        Block::Paragraph(text) => element("p", text),
        Block::Verbatim(text) => element("pre", text),
        Block::List(items) => {
            format!("<ul>{}</ul>", items.iter().map(|item| element("li", item)).collect::<String>())
        }
        Block::Table(rows) => {
            let row = |(number, cells): (usize, &Vec<String>)| {
                let cells: String =
                    cells.iter().map(|cell| element(if number == 0 { "th" } else { "td" }, cell)).collect();
                format!("<tr>{cells}</tr>\n")
            };
            format!(
                "<div class=\"table\"><table>\n{}</table></div>",
                rows.iter().enumerate().map(row).collect::<String>()
            )
        }
        Block::Diff { title, text } => {
            let line = |line: &str| match line.as_bytes().first() {
                Some(b'+') => element("ins", line),
                Some(b'-') => element("del", line),
                _ => element("span", line),
            };
            format!(
                "<details open>{}<pre class=\"diff\">{}</pre></details>",
                element("summary", title),
                text.lines().map(line).collect::<String>()
            )
        }
    }
}
