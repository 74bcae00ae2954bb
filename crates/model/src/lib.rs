//! Talks to model providers: transport, retry, failover, limits and prices.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.
