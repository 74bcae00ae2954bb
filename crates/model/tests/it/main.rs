//! The client against a strict scripted provider, over real sockets.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod catalog;
mod failures;
mod histories;
mod loose_servers;
mod network;
mod projection;
mod requests;
mod support;
