//! The fuzz targets' checks, on their seeds and on seeded damage to those. `fuzz/run.sh` gives the same
//! checks to libFuzzer. An input that once failed is kept as a seed.

mod document;
mod framer;
mod hook;
mod recall;
mod request;

use std::fs;
use std::path::Path;

const DAMAGED_COPIES: usize = 20;

fn try_seeds(target: &str, check: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/fuzz/seeds").join(target);
    let seeds: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!seeds.is_empty());
    for path in seeds {
        println!("{}", path.display());
        let (seed, mut random) = (fs::read(path).unwrap(), fastrand::Rng::with_seed(1));
        check(&seed);
        for _ in 0..DAMAGED_COPIES {
            let mut stretch = || {
                let start = random.usize(..seed.len());
                start..seed.len().min(start + random.usize(..12))
            };
            let mut damaged = seed.clone();
            damaged.splice(stretch(), seed[stretch()].iter().copied());
            check(&damaged);
        }
    }
}

#[test]
fn no_document_makes_a_parser_panic_and_no_edit_damages_one() {
    try_seeds("document", document::check);
}

#[test]
fn a_stream_gives_the_same_events_however_it_is_cut() {
    try_seeds("framer", framer::check);
}

#[test]
fn a_hook_is_taken_at_its_word() {
    try_seeds("hook", |input| (0..21).for_each(|choice| hook::check(&[&[choice], &input[1..]].concat())));
}

#[test]
fn a_recall_gives_what_was_asked_for_or_an_error() {
    try_seeds("recall", recall::check);
}

#[test]
fn a_request_is_read_as_serde_json_reads_it() {
    try_seeds("request", request::check);
}
