//! Shows in plain text what only the formatting of a run of letters says.

/// The letters that the Symbol font draws for A to Z, and for a to z.
const GREEK_CAPITALS: &str = "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ";
const GREEK_LETTERS: &str = "αβχδεφγηιϕκλμνοπθρστυϖωξψζ";
/// Office may write a symbol font's characters as those of this private range.
const PRIVATE_START: u32 = 0xF000;

/// What goes before raised text. Without it, 10 to the power of 6 would read as 106.
pub(crate) fn raised_mark(words: &str) -> &'static str {
    if words.starts_with(|it: char| it.is_ascii_digit() || matches!(it, '-' | '−' | '–')) {
        "^"
    } else {
        ""
    }
}

/// The text that is seen when `text` is set in `font`. Of Wingdings, only the ticks and boxes are known.
pub(crate) fn in_font(text: &str, font: Option<&str>) -> String {
    let draw = |letter: char| {
        let code = u32::from(letter);
        match (font, u8::try_from(code.checked_sub(PRIVATE_START).unwrap_or(code))) {
            (Some("Symbol"), Ok(code)) => symbol(code),
            (Some("Wingdings"), Ok(code)) => wingding(code),
            _ => Some(letter),
        }
    };
    text.chars().map(|letter| draw(letter).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

fn symbol(code: u8) -> Option<char> {
    Some(match code {
        b'A'..=b'Z' => GREEK_CAPITALS.chars().nth(usize::from(code - b'A'))?,
        b'a'..=b'z' => GREEK_LETTERS.chars().nth(usize::from(code - b'a'))?,
        b' ' | b'!' | b'#' | b'%' | b'&' | b'('..=b'?' | b'[' | b']' | b'_' | b'{'..=b'~' | 0xB0 | 0xB1 => {
            code.into()
        }
        0xA0 => ' ',
        0xA2 => '′',
        0xA3 => '≤',
        0xA5 => '∞',
        0xAB..=0xAF => ['↔', '←', '↑', '→', '↓'][usize::from(code - 0xAB)],
        0xB3..=0xBB => ['≥', '×', '∝', '∂', '•', '÷', '≠', '≡', '≈'][usize::from(code - 0xB3)],
        0xD2..=0xD7 => ['®', '©', '™', '∏', '√', '⋅'][usize::from(code - 0xD2)],
        0xDE => '⇒',
        0xE5 => '∑',
        _ => return None,
    })
}

fn wingding(code: u8) -> Option<char> {
    Some(match code {
        b' ' => ' ',
        0xFC => '✓',
        0xFB => '✗',
        0xFE => '☑',
        0xFD | 0x78 => '☒',
        0xA8 | 0x6F => '☐',
        _ => return None,
    })
}
