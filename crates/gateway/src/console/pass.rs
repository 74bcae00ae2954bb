//! What a browser holds in place of a token.
//!
//! A pass is an expiry and a hash of it that is keyed by the token. So nothing is stored, every server
//! with that token takes it, and changing the token ends it. It travels in `Authorization`, never in a
//! cookie, which other ports of the same host would be sent and other sites could have sent.

use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::http::Token;

const PREFIX: &str = "pass.";
const PASS_SECONDS: i64 = 24 * 60 * 60;
const KEY_CONTEXT: &str = "bowline console pass 1";

fn seal(token: &Token, expiry: i64) -> blake3::Hash {
    blake3::keyed_hash(&blake3::derive_key(KEY_CONTEXT, token.expose().as_bytes()), &expiry.to_be_bytes())
}

pub fn issue(token: &Token, now: Timestamp) -> String {
    let expiry = now.as_second() + PASS_SECONDS;
    format!("{PREFIX}{expiry}.{}", seal(token, expiry))
}

/// Whether `offered` is a pass that was issued for this token and has not expired.
pub fn admits(token: &Token, offered: &str, now: Timestamp) -> bool {
    let parts = offered.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.'));
    let parts = parts.and_then(|(expiry, hash)| expiry.parse().ok().zip(blake3::Hash::from_hex(hash).ok()));
    // A hash's `==` takes constant time.
    parts.is_some_and(|(expiry, hash)| now.as_second() < expiry && seal(token, expiry) == hash)
}

/// A code that signs one browser in, at the server that made it. The default has none.
#[derive(Default)]
pub struct Invitation(Mutex<Option<(blake3::Hash, Instant)>>);

impl Invitation {
    /// How long a code can be used.
    pub const LIFETIME: Duration = Duration::from_secs(2 * 60);

    /// Makes a code, which replaces any earlier one, and gives the path and fragment that use it.
    pub fn link(&self) -> io::Result<String> {
        let code = Token::random()?;
        *self.0.lock() = Some((blake3::hash(code.expose().as_bytes()), Instant::now() + Self::LIFETIME));
        Ok(format!("/#code={}", code.expose()))
    }

    pub(crate) fn redeem(&self, offered: &str, now: Instant) -> bool {
        let offered = blake3::hash(offered.as_bytes());
        self.0.lock().take_if(|(code, expiry)| *code == offered && now < *expiry).is_some()
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_pass_lasts_a_day_and_cannot_be_extended() {
        let (token, now) = (Token::new("one").unwrap(), Timestamp::from_second(1_000_000).unwrap());
        let (pass, after) = (issue(&token, now), |hours| now + SignedDuration::from_hours(hours));
        assert!(admits(&token, &pass, after(23)) && !admits(&token, &pass, after(24)));
        assert!(!admits(&token, &pass.replace(".1086400.", ".2086400."), now));
    }

    #[test]
    fn a_code_expires() {
        let invitation = Invitation::default();
        let code = invitation.link().unwrap().replace("/#code=", "");
        assert!(!invitation.redeem(&code, Instant::now() + Invitation::LIFETIME));
        assert!(invitation.redeem(&code, Instant::now()));
    }
}
