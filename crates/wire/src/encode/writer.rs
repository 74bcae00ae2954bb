//! Writes JSON straight into a request's body.

use serde::Serialize;

use crate::Image;

pub(super) struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
    }

    pub fn value<T: Serialize + ?Sized>(&mut self, value: &T) {
        self.separate();
        // Strings and JSON values always serialise, and a vector takes every write.
        let _ = serde_json::to_writer(&mut self.0, value);
    }

    /// Writes text that is known to be valid JSON.
    pub fn raw(&mut self, json: &str) {
        self.separate();
        self.0.extend_from_slice(json.as_bytes());
    }

    pub fn key(&mut self, key: &str) -> &mut Self {
        self.value(key);
        self.0.push(b':');
        self
    }

    pub fn field<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> &mut Self {
        self.key(key).value(value);
        self
    }

    pub fn object(&mut self, fields: impl FnOnce(&mut Self)) {
        self.enclose(*b"{}", fields);
    }

    /// An object whose first field is its `type`.
    pub fn typed(&mut self, kind: &str, fields: impl FnOnce(&mut Self)) {
        self.object(|out| fields(out.field("type", kind)));
    }

    /// An object whose first field is its `role`.
    pub fn message(&mut self, role: &str, fields: impl FnOnce(&mut Self)) {
        self.object(|out| fields(out.field("role", role)));
    }

    pub fn array(&mut self, elements: impl FnOnce(&mut Self)) {
        self.enclose(*b"[]", elements);
    }

    fn enclose(&mut self, [open, close]: [u8; 2], inside: impl FnOnce(&mut Self)) {
        self.separate();
        self.0.push(open);
        inside(self);
        self.0.push(close);
    }

    pub fn data_url(&mut self, image: &Image) {
        self.value(&format_args!("data:{};base64,{}", image.media_type, image.base64));
    }

    /// Anthropic's cache marker, which some Chat endpoints take too.
    pub fn cache_control(&mut self, marked: bool) {
        if marked {
            self.key("cache_control").raw(r#"{"type":"ephemeral"}"#);
        }
    }

    pub fn text_block(&mut self, text: &str, marked: bool) {
        self.typed("text", |out| out.field("text", text).cache_control(marked));
    }
}
