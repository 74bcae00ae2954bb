//! The totals in Prometheus's text format.

use std::fmt::Display;

use crate::Totals;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Page(String);

impl Page {
    fn header(&mut self, name: &str, help: &str) {
        self.0
            .push_str(&format!("# HELP bowline_{name}_total {help}\n# TYPE bowline_{name}_total counter\n"));
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.header(name, help);
        self.0.push_str(&format!("bowline_{name}_total {value}\n"));
    }

    fn labelled<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (&'a str, impl Display)>,
    ) {
        self.header(name, help);
        for (key, value) in rows {
            self.0.push_str(&format!("bowline_{name}_total{{{label}=\"{key}\"}} {value}\n"));
        }
    }
}

pub(crate) fn render(totals: Totals) -> String {
    let mut page = Page(String::new());
    page.counter("requests", "Requests for a generation.", totals.requests);
    page.counter("errors", "Requests that ended in an error.", totals.errors);
    page.counter("hang_ups", "Requests whose client left first.", totals.hang_ups);
    page.counter("planned", "Requests that were planned and answered.", totals.planned);
    page.counter("folds", "Requests that began a fold.", totals.folds);
    page.counter("hidden_rounds", "Generations that recalled, or copied a receipt.", totals.hidden_rounds);
    page.counter("recalls", "Recall calls answered.", totals.recalls);
    page.counter("shrunk", "Requests sent again with receipts because they were too long.", totals.shrunk);
    page.labelled("passthroughs", "Requests sent exactly as they came.", "reason", totals.passthroughs);
    page.labelled("restarts", "Canonical restarts.", "reason", totals.restarts);
    let bytes = [("direct", totals.canonical_bytes), ("projected", totals.projected_bytes)];
    page.labelled("request_bytes", "Bytes of planned requests.", "form", bytes);
    let bill = [("direct", totals.bill.direct.round()), ("projected", totals.bill.projected.round())];
    page.labelled("estimated_bill", "Their input bill at cache prices, in uncached bytes.", "form", bill);
    let usage = totals.usage;
    let tokens = [
        ("input", usage.input),
        ("cache_read", usage.cache_read),
        ("cache_write", usage.cache_write),
        ("output", usage.output),
    ];
    page.labelled("tokens", "Tokens that the provider reported, over every round.", "kind", tokens);
    page.0
}
