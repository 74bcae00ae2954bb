//! Names that every provider takes: up to 64 ASCII letters, digits, `_` and `-`.

pub(super) const MAX_NAME_BYTES: usize = 64;
/// Leaves room for a tool's name.
const MAX_SERVER_BYTES: usize = 44;
const DIGEST_DIGITS: usize = 6;

/// `mcp__server`. The server's part holds no `__`, so one server's tools cannot pass for another's.
pub fn server_prefix(server: &str) -> String {
    let plain = plain(server);
    let name = plain.split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let fits = !name.is_empty() && name.len() <= MAX_SERVER_BYTES && server.is_ascii();
    let name = if fits { name } else { with_digest(&name, server, MAX_SERVER_BYTES) };
    format!("mcp__{}", name.trim_start_matches('_').replace("__", "_"))
}

pub(super) fn plain(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

/// A name of at most `room` bytes for `name`, which differs from that of each of its `siblings`.
pub(super) fn fitted(name: &str, siblings: &[&str], room: usize) -> String {
    let fitted = plain(name);
    let is_shared = fitted != name && siblings.iter().any(|other| *other != name && plain(other) == fitted);
    if is_shared || fitted.is_empty() || fitted.len() > room {
        with_digest(&fitted, name, room)
    } else {
        fitted
    }
}

fn with_digest(plain: &str, original: &str, room: usize) -> String {
    let kept = &plain[..plain.len().min(room - DIGEST_DIGITS - 1)];
    format!("{kept}_{}", &blake3::hash(original.as_bytes()).to_hex()[..DIGEST_DIGITS])
}

/// Whether a name is the pattern, or begins like one that ends in `*`.
pub(super) fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
