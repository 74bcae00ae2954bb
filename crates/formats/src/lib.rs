//! Reads users' files: text encodings, documents as text, and format validators.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod describe;
mod document;
mod small_file;
mod text;
mod validate;

pub use describe::{describe, excerpt};
pub use document::{DocumentError, Format};
pub use small_file::read_small_text;
pub use text::{Encoding, Text, TextReader, decode_text, text_of};
pub use validate::{Grid, grids, validators};
