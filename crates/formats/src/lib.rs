//! Reads users' files: text encodings, documents as text, and format validators.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.
