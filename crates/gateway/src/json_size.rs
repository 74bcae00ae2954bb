//! Measures JSON from a client before it is parsed. A parsed value takes up to a hundred times the room of its text.

/// The most values in one request or message.
const MAX_VALUES: usize = 50_000;
/// Longer JSON is measured and parsed on a thread that may block.
const MAX_INLINE_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the JSON holds more than {MAX_VALUES} values")]
pub struct TooManyValues;

/// About how many values the text holds: one for each array, object and comma. It need not be valid JSON.
pub fn count_values(text: &[u8]) -> Result<usize, TooManyValues> {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' | b',' if !is_in_string => count += 1,
            _ => {}
        }
        if count > MAX_VALUES {
            return Err(TooManyValues);
        }
    }
    Ok(count)
}

/// Runs work on JSON of this length, away from the threads that serve unless it is short.
pub async fn work_on<T: Send + 'static>(length: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if length <= MAX_INLINE_BYTES { work() } else { bowline_core::panics::blocking(work).await }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_counts_only_outside_strings() {
        assert_eq!(count_values(br#"{"a": "[,\",{\\", "b": [1, 2]}"#).unwrap(), 4);
        assert!(count_values(format!("\"{}\"", ",".repeat(2 * MAX_VALUES)).as_bytes()).is_ok());
        assert!(count_values(format!("[{}0]", "0,".repeat(MAX_VALUES)).as_bytes()).is_err());
    }
}
