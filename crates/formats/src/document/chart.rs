//! Reads the chart parts that workbooks, documents and presentations share.

use super::xml::Element;
use crate::workbook::display::date_text;

/// The most points of one series that are described.
const MAX_POINTS: usize = 100;

pub(crate) struct Chart {
    /// The kind and the title, such as `bar chart "Sales"`.
    pub name: String,
    /// The formulas that say which cells it shows.
    pub references: Vec<String>,
    /// A line for each series, with the values that the chart has stored.
    pub series: Vec<String>,
}

impl Chart {
    pub fn new(part: &Element) -> Self {
        let plots = part.find("plotArea").into_iter().flat_map(Element::children);
        let kinds: Vec<_> = plots.filter_map(|plot| plot.name().strip_suffix("Chart")).collect();
        let mut name = format!("{} chart", kinds.join(" and ")).trim().to_owned();
        let title = part.child("chart").and_then(|chart| chart.child("title")).map(label);
        if let Some(title) = title.filter(|title| !title.is_empty()) {
            name += &format!(" \"{title}\"");
        }
        let references = part.find_all("f").into_iter().map(Element::text).collect();
        let counts_from_1904 = matches!(part.property("date1904"), Some("1" | "true"));
        let series =
            part.find_all("ser").into_iter().map(|it| describe_series(it, counts_from_1904)).collect();
        Self { name, references, series }
    }
}

/// The text of a title, which is either typed in or taken from a cell.
fn label(element: &Element) -> String {
    element.words() + &element.find("v").map(Element::text).unwrap_or_default()
}

fn describe_series(series: &Element, counts_from_1904: bool) -> String {
    let points = |names: [&str; 2]| {
        let data = names.iter().find_map(|name| series.child(name));
        data.map(|data| data.find_all("pt")).unwrap_or_default()
    };
    let categories = points(["cat", "xVal"]);
    let values = points(["val", "yVal"]);
    let format =
        ["cat", "xVal"].iter().find_map(|name| series.child(name)?.find("formatCode")).map(Element::text);
    let category_text = |category: &Element| {
        let text = category.text().trim().to_owned();
        let days = text.parse().ok().zip(format.as_deref());
        days.and_then(|(days, format)| date_text(days, format, counts_from_1904)).unwrap_or(text)
    };
    let describe_point =
        |point: &&Element| match categories.iter().find(|it| it.get("idx") == point.get("idx")) {
            Some(category) => format!("{} = {}", category_text(category), point.text().trim()),
            None => point.text().trim().to_owned(),
        };
    let mut shown: Vec<_> = values.iter().take(MAX_POINTS).map(describe_point).collect();
    if values.len() > MAX_POINTS {
        shown.push(format!("and {} more", values.len() - MAX_POINTS));
    }
    let name = series.child("tx").map(label).filter(|name| !name.is_empty());
    format!("{}: {}", name.as_deref().unwrap_or("series"), shown.join(", "))
}
