//! Signatures that need no memory, so a conversation can go on with another provider instance.

use serde_json::{Value, json};

use crate::{Block, Content, Received};

const DIGEST_CHARS: usize = 16;
const NO_EARLIER_THINKING: &str = "first";

fn short(hash: blake3::Hash) -> String {
    hash.to_hex().chars().take(DIGEST_CHARS).collect()
}

/// An opaque token that carries `payload` and vouches for `subject`.
pub(crate) fn seal(payload: &str, subject: &str) -> String {
    format!("{payload}/{}", short(blake3::hash(format!("{payload}\0{subject}").as_bytes())))
}

/// The payload of a token that was made for `subject`.
pub(crate) fn unseal<'a>(token: &'a str, subject: &str) -> Option<&'a str> {
    let (payload, _) = token.rsplit_once('/')?;
    (seal(payload, subject) == token).then_some(payload)
}

pub(crate) enum Flaw {
    Forged,
    Unbound,
}

/// Follows a Messages conversation. Thinking is bound to all else before it, and to the thinking it followed.
pub(crate) struct Chain {
    prefix: blake3::Hasher,
    previous: Option<String>,
}

impl Chain {
    /// Walks the whole request. The error has the position of the first flawed block.
    pub fn follow(request: &Received, bound: bool) -> Result<Self, (usize, Flaw)> {
        let mut chain = Self { prefix: blake3::Hasher::new(), previous: None };
        for tool in request.tools.iter().filter(|tool| tool.definition["defer_loading"] != true) {
            chain.absorb(tool.definition.clone());
        }
        for (position, block) in request.blocks.iter().enumerate() {
            chain.pass(block, bound).map_err(|flaw| (position, flaw))?;
        }
        Ok(chain)
    }

    /// Signs the next thinking block.
    pub fn sign(&mut self, text: &str) -> String {
        let followed = self.previous.as_deref().unwrap_or(NO_EARLIER_THINKING);
        let signature = seal(&format!("{}+{followed}", short(self.prefix.finalize())), text);
        self.remember(&signature);
        signature
    }

    fn pass(&mut self, block: &Block, bound: bool) -> Result<(), Flaw> {
        let content = match &block.content {
            Content::Thinking(thinking) => {
                let payload = unseal(&thinking.signature, &thinking.text).and_then(|p| p.split_once('+'));
                let (prefix, followed) = payload.ok_or(Flaw::Forged)?;
                let gap = self.previous.as_ref().is_some_and(|previous| previous != followed);
                if bound && (gap || prefix != short(self.prefix.finalize())) {
                    return Err(Flaw::Unbound);
                }
                self.remember(&thinking.signature);
                return Ok(());
            }
            Content::Text(text) => json!(text),
            Content::Call(call) => json!(["call", call.id, call.name, call.arguments]),
            Content::Result(result) => {
                let images: Vec<_> = result.images.iter().map(|image| &image.data).collect();
                json!(["result", result.call_id, result.text, result.is_error, images])
            }
            Content::Image(image) => json!(["image", image.data]),
            Content::Other(value) => value.clone(),
        };
        self.absorb(json!([block.role as u8, content]));
        Ok(())
    }

    fn absorb(&mut self, mut value: Value) {
        value.sort_all_objects();
        self.prefix.update(value.to_string().as_bytes());
    }

    fn remember(&mut self, signature: &str) {
        self.previous = Some(short(blake3::hash(signature.as_bytes())));
    }
}
