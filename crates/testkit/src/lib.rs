//! A scripted model provider on loopback that refuses what real providers refuse.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.
