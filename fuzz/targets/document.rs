//! Runs the `document` check of the end-to-end tests under libFuzzer.
#![no_main]

#[path = "../../crates/bowline/tests/it/fuzz/document.rs"]
mod document;
#[path = "../../crates/formats/tests/it/samples.rs"]
mod samples;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    bowline_formats::parse_in_this_process();
    document::check(input);
});
