//! The one rule for tests that need a program which a machine may lack.

use std::io::Write;

/// Says that the calling test is skipped because `what` is missing; the caller then returns.
///
/// # Panics
///
/// Where `CI` is set, since nothing may be skipped there.
#[track_caller]
pub fn skip(what: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(std::env::var_os("CI").is_none(), "{test} needs {what}, and CI skips nothing");
    // Unlike `eprintln!`, this gets past the harness's capture.
    let _ = std::io::stderr().write_all(format!("SKIPPED {test}: it needs {what}\n").as_bytes());
}
