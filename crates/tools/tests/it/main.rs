//! The tools, on real files and processes.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod files;
