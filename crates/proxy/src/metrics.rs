//! Serves the totals as Prometheus counters.
//!
//! The counters are built from a copy of the totals at each scrape, so a request pays nothing for them.

use std::fmt;

use prometheus_client::encoding::prometheus_text;
pub(crate) use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::Totals;

/// The page for `/metrics`. The library adds `_total` to each name, and a full stop to each help text.
pub(crate) fn render(totals: Totals) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("bowline");
    for (name, help, value) in [
        ("requests", "Requests for a generation", totals.requests),
        ("errors", "Requests that ended in an error", totals.errors),
        ("hang_ups", "Requests whose client left first", totals.hang_ups),
        (
            "refused_bodies",
            "Requests whose body was too large, slow or cut off, or found no room",
            totals.refused_bodies,
        ),
        ("planned", "Requests that were planned and answered", totals.planned),
        ("folds", "Requests that began a fold", totals.folds),
        ("hidden_rounds", "Generations that recalled, or copied a receipt", totals.hidden_rounds),
        ("recalls", "Recall calls answered", totals.recalls),
        ("shrunk", "Requests sent again with receipts because they were too long", totals.shrunk),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    let bytes = [("direct", totals.canonical_bytes), ("projected", totals.projected_bytes)];
    let bill =
        [("direct", totals.bill.direct.round() as u64), ("projected", totals.bill.projected.round() as u64)];
    let tokens = [
        ("input", totals.usage.input),
        ("cache_read", totals.usage.cache_read),
        ("cache_write", totals.usage.cache_write),
        ("output", totals.usage.output),
    ];
    registry.register(
        "passthroughs",
        "Requests sent exactly as they came",
        by("reason", totals.passthroughs),
    );
    registry.register("restarts", "Canonical restarts", by("reason", totals.restarts));
    registry.register("request_bytes", "Bytes of planned requests", by("form", bytes));
    registry.register(
        "estimated_bill",
        "Their input bill at cache prices, in uncached bytes",
        by("form", bill),
    );
    registry.register("tokens", "Tokens that the provider reported, over every round", by("kind", tokens));

    let mut page = String::new();
    prometheus_text::encode(&mut page, &registry)?;
    Ok(page)
}

/// One counter for each value of `label`.
fn by(label: &'static str, counts: impl IntoIterator<Item = (&'static str, u64)>) -> Labelled {
    let family = Labelled::default();
    for (value, count) in counts {
        family.get_or_create(&[(label, value)]).inc_by(count);
    }
    family
}

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

#[cfg(test)]
mod tests {
    use bowline_projection::Bill;
    use bowline_wire::Usage;

    use super::*;

    #[test]
    fn the_released_names_labels_and_format_are_kept() {
        let totals = Totals {
            requests: 1,
            errors: 2,
            hang_ups: 3,
            refused_bodies: 20,
            planned: 4,
            with_bound_thinking: 0,
            folds: 5,
            canonical_bytes: 6,
            projected_bytes: 7,
            bill: Bill { direct: 7.6, projected: 9.4 },
            hidden_rounds: 10,
            recalls: 11,
            passthroughs: [("no_tools", 12), ("off", 13)].into(),
            restarts: [("refused", 14)].into(),
            shrunk: 15,
            usage: Usage::new(16, 17, 18, 19),
        };
        let page = render(totals).unwrap();
        let mut samples: Vec<_> = page.lines().filter(|line| !line.starts_with('#')).collect();
        samples.sort_unstable();
        assert_eq!(
            samples,
            [
                "bowline_errors_total 2",
                "bowline_estimated_bill_total{form=\"direct\"} 8",
                "bowline_estimated_bill_total{form=\"projected\"} 9",
                "bowline_folds_total 5",
                "bowline_hang_ups_total 3",
                "bowline_hidden_rounds_total 10",
                "bowline_passthroughs_total{reason=\"no_tools\"} 12",
                "bowline_passthroughs_total{reason=\"off\"} 13",
                "bowline_planned_total 4",
                "bowline_recalls_total 11",
                "bowline_refused_bodies_total 20",
                "bowline_request_bytes_total{form=\"direct\"} 6",
                "bowline_request_bytes_total{form=\"projected\"} 7",
                "bowline_requests_total 1",
                "bowline_restarts_total{reason=\"refused\"} 14",
                "bowline_shrunk_total 15",
                "bowline_tokens_total{kind=\"cache_read\"} 17",
                "bowline_tokens_total{kind=\"cache_write\"} 18",
                "bowline_tokens_total{kind=\"input\"} 16",
                "bowline_tokens_total{kind=\"output\"} 19",
            ]
        );
        for sample in samples {
            let name = sample.split(['{', ' ']).next().unwrap();
            assert!(page.contains(&format!("# TYPE {name} counter\n")), "{name}");
        }
        assert!(page.starts_with("# HELP bowline_requests_total Requests for a generation.\n"));
        assert_eq!(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    }
}
