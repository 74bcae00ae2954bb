//! Recognises the keys that people make up for local servers, which need a key and ignore it.
//!
//! Redacting `not-needed` or `placeholder` would corrupt every file and result in which those words appear.

/// A key that consists of nothing but these words protects nothing.
const WORDS: [&str; 36] = [
    "a",
    "any",
    "anything",
    "api",
    "apikey",
    "cpp",
    "dummy",
    "empty",
    "fake",
    "here",
    "ignored",
    "is",
    "key",
    "llama",
    "lm",
    "lmstudio",
    "local",
    "localhost",
    "n",
    "needed",
    "no",
    "none",
    "not",
    "ollama",
    "placeholder",
    "required",
    "sk",
    "studio",
    "test",
    "token",
    "unused",
    "used",
    "vllm",
    "whatever",
    "xxx",
    "your",
];

/// Whether `key` is a stand-in such as `not-needed`, `lm-studio` or `sk-no-key-required`.
pub fn is_placeholder_key(key: &str) -> bool {
    let mut words = key.split(['-', '_', ' ', '.', '/']);
    words.all(|word| WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unusual_word_makes_a_key_real() {
        for key in ["not-needed", "NOT_NEEDED", "lm-studio", "sk-no-key-required", "placeholder", "dummy-key"]
        {
            assert!(is_placeholder_key(key), "{key}");
        }
        for key in ["sk-dummy-4f9a", "correct-horse-battery", "not-needed2", "password"] {
            assert!(!is_placeholder_key(key), "{key}");
        }
    }
}
