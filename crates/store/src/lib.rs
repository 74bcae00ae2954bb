//! Stores session logs.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.
