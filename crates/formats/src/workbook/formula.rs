//! Finds the references, functions and names in a formula's text, and rewrites them in place.
//!
//! The engine's parser is not used for this. It prints a formula anew, and loses what it does not know, such
//! as a link to another workbook.

use std::fmt::{self, Write};

use super::address::{
    LAST_COLUMN, LAST_ROW, Position, Range, column_name, column_number, row_number, unquote,
};

pub(crate) const ERRORS: [&str; 9] =
    ["#REF!", "#DIV/0!", "#NAME?", "#VALUE!", "#N/A", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"];

/// What makes a formula [`Kind::Malformed`], for messages.
pub(crate) const SYNTAX_ERRORS: &str = "brackets or quotation marks that do not match, an operator without a value, \
     too few or too many arguments, ; in place of a comma, \
     == or != in place of = or <>, or text that is not in straight double quotes";

/// A piece of a formula that is more than a constant or an operator.
pub(crate) struct Token<'a> {
    pub kind: Kind<'a>,
    /// The sheet's name that stands before it, as it is written.
    qualifier: Option<&'a str>,
    /// Where the token is in the formula, without its qualifier.
    pub span: std::ops::Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind<'a> {
    Area(Area),
    Function(&'a str),
    Name(&'a str),
    /// A structured reference, such as `Sales[Amount]`. Inside a table, the table's name may be empty.
    Table(&'a str),
    Error(&'a str),
    /// One of the [`SYNTAX_ERRORS`].
    Malformed,
}

impl Token<'_> {
    /// The name of the sheet that the token names, if it names one.
    pub fn sheet(&self) -> Option<String> {
        self.qualifier.map(unquote)
    }

    /// Whether it is in another workbook.
    pub fn is_external(&self) -> bool {
        self.qualifier.is_some_and(|it| it.contains('[') || it.to_lowercase().contains(".xls"))
    }

    /// Whether it spans several sheets, as `Jan:Dec!B2` does.
    pub fn spans_sheets(&self) -> bool {
        self.qualifier.is_some_and(|it| it.contains(':'))
    }

    /// Where the token is in the formula, with its qualifier.
    pub fn full_span(&self) -> std::ops::Range<usize> {
        self.span.start - self.qualifier.map_or(0, |it| it.len() + 1)..self.span.end
    }
}

/// A row or a column in a reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Line {
    pub number: u32,
    /// Whether it has a `$`.
    pub is_absolute: bool,
}

/// A cell or a range as it is written. Whole columns have no `rows`, and whole rows have no `columns`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Area {
    pub rows: Option<[Line; 2]>,
    pub columns: Option<[Line; 2]>,
    pub is_range: bool,
}

impl Area {
    /// Parses the area at the start of `text`, and returns it with its length.
    pub fn parse(text: &str) -> Option<(Self, usize)> {
        let ends_at = |at: usize| !text[at..].starts_with(|it| is_word(it) || "([!".contains(it));
        let (column, row, length) = corner(text);
        if text[length..].starts_with(':') {
            let (last_column, last_row, more) = corner(&text[length + 1..]);
            let is_alike = column.is_some() == last_column.is_some() && row.is_some() == last_row.is_some();
            if is_alike && more > 0 && ends_at(length + 1 + more) {
                let rows = row.zip(last_row).map(<[Line; 2]>::from);
                let columns = column.zip(last_column).map(<[Line; 2]>::from);
                return Some((Self { rows, columns, is_range: true }, length + 1 + more));
            }
        }
        let cell = Self { rows: Some([row?; 2]), columns: Some([column?; 2]), is_range: false };
        ends_at(length).then_some((cell, length))
    }

    pub fn range(&self) -> Range {
        let ends = |lines: Option<[Line; 2]>, last| {
            lines.map_or((1, last), |[one, other]| {
                (one.number.min(other.number), one.number.max(other.number))
            })
        };
        let (top, bottom) = ends(self.rows, LAST_ROW);
        let (left, right) = ends(self.columns, LAST_COLUMN);
        Range { first: Position { row: top, column: left }, last: Position { row: bottom, column: right } }
    }

    /// The area with these first and last rows. Whole columns stay whole.
    pub fn with_rows(mut self, first: u32, last: u32) -> Self {
        if let Some([one, other]) = &mut self.rows {
            (one.number, other.number) =
                if one.number <= other.number { (first, last) } else { (last, first) };
            self.is_range |= first != last;
        }
        self
    }
}

impl fmt::Display for Area {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollar = |line: Line| if line.is_absolute { "$" } else { "" };
        for end in 0..=usize::from(self.is_range) {
            if end == 1 {
                formatter.write_char(':')?;
            }
            if let Some(columns) = self.columns {
                write!(formatter, "{}{}", dollar(columns[end]), column_name(columns[end].number))?;
            }
            if let Some(rows) = self.rows {
                write!(formatter, "{}{}", dollar(rows[end]), rows[end].number)?;
            }
        }
        Ok(())
    }
}

/// Parses the column and the row at the start of `text`, either of which may be missing.
fn corner(text: &str) -> (Option<Line>, Option<Line>, usize) {
    let line = |text: &str, is_part: fn(&u8) -> bool, parse: fn(&str) -> Option<u32>| {
        let is_absolute = text.starts_with('$');
        let start = usize::from(is_absolute);
        let end = start + text.bytes().skip(start).take_while(is_part).count();
        parse(&text[start..end]).map_or((None, 0), |number| (Some(Line { number, is_absolute }), end))
    };
    let (column, middle) = line(text, u8::is_ascii_alphabetic, column_number);
    let (row, length) = line(&text[middle..], u8::is_ascii_digit, row_number);
    (column, row, middle + length)
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || matches!(character, '_' | '.' | '\\' | '$' | '?')
        || !character.is_ascii()
}

fn word_length(text: &str) -> usize {
    text.find(|it| !is_word(it)).unwrap_or(text.len())
}

/// The length of the quoted text at the start of `text`, in which a doubled `quote` stands for itself.
fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut end = 0;
    while text[end..].starts_with(quote) {
        end += 2 + text[end + 1..].find(quote)?;
    }
    Some(end)
}

/// The length of the square brackets at the start of `text`, in which `'` escapes the next character.
fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\'' => _ = bytes.next(),
            b'[' => depth += 1,
            b']' if depth == 1 => return Some(at + 1),
            b']' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The length of the sheet's name at the start of `text`, if a `!` follows it.
fn qualifier_length(text: &str) -> Option<usize> {
    let mut length = match text.as_bytes().first()? {
        b'\'' => quoted_length(text, '\'')?,
        b'[' => bracketed_length(text).map(|book| book + word_length(&text[book..]))?,
        _ => word_length(text),
    };
    if text[length..].starts_with(':') && Position::parse(&text[..length]).is_none() {
        length += 1 + word_length(&text[length + 1..]);
    }
    (length > 0 && text[length..].starts_with('!')).then_some(length)
}

/// Lists the tokens of a formula, which has no leading `=`.
pub(crate) fn tokens(formula: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::with_capacity(8);
    let has_qualifiers = formula.contains('!');
    let mut open_parentheses = 0i32;
    let mut is_in_braces = false;
    let mut awaits_value = false;
    let mut is_malformed = false;
    let mut at = 0;
    while let Some(&byte) = formula.as_bytes().get(at) {
        if byte.is_ascii() && !is_word(char::from(byte)) && !b"\"'[#".contains(&byte) {
            open_parentheses += i32::from(byte == b'(') - i32::from(byte == b')');
            is_in_braces = byte == b'{' || is_in_braces && byte != b'}';
            is_malformed |= byte == b';' && !is_in_braces || awaits_value && b"*/^&),".contains(&byte);
            let is_operators_second_half = ["<=", ">=", "<>"].iter().any(|it| formula[..=at].ends_with(it));
            is_malformed |= awaits_value && b"=<>".contains(&byte) && !is_operators_second_half
                || formula[at..].starts_with("!=");
            awaits_value = b"+-*/^&=<>".contains(&byte) || awaits_value && byte.is_ascii_whitespace();
            at += 1;
            continue;
        }
        awaits_value = false;
        let qualifier = has_qualifiers.then(|| qualifier_length(&formula[at..])).flatten();
        let qualifier = qualifier.map(|length| &formula[at..at + length]);
        at += qualifier.map_or(0, |it| it.len() + 1);
        let (kind, length) = next_token(&formula[at..]);
        let rest = &formula[at + length..];
        is_malformed |= match qualifier {
            Some(_) => length == 0 && rest.starts_with('='),
            None => {
                byte == b'\'' && !rest.starts_with(':') || formula[at..].starts_with(['“', '”', '‘', '„'])
            }
        };
        tokens.extend(kind.map(|kind| Token { kind, qualifier, span: at..at + length }));
        at += length;
    }
    if open_parentheses != 0 || awaits_value || is_malformed {
        tokens.push(Token { kind: Kind::Malformed, qualifier: None, span: at..at });
    }
    tokens
}

/// The token at the start of `text`, or `None` for a constant, with its length.
fn next_token(text: &str) -> (Option<Kind<'_>>, usize) {
    let unbalanced = (Some(Kind::Malformed), text.len());
    if let Some(quote) = text.chars().next().filter(|it| matches!(it, '"' | '\'')) {
        return quoted_length(text, quote).map_or(unbalanced, |length| (None, length));
    }
    if text.starts_with('#') {
        let error = ERRORS.into_iter().find(|error| text.starts_with(error));
        return error.map_or((None, 1), |error| (Some(Kind::Error(error)), error.len()));
    }
    if let Some((area, length)) = Area::parse(text) {
        return (Some(Kind::Area(area)), length);
    }
    let (word, rest) = text.split_at(word_length(text));
    if rest.starts_with('[') {
        return bracketed_length(rest)
            .map_or(unbalanced, |more| (Some(Kind::Table(word)), word.len() + more));
    }
    let kind = if word.is_empty() || word.starts_with(|it: char| it.is_ascii_digit() || it == '.') {
        None
    } else if rest.starts_with('(') {
        Some(Kind::Function(word))
    } else {
        Some(Kind::Name(word))
    };
    (kind, word.len())
}

/// Returns the formula with each token for which `replacement` gives a text replaced. Qualifiers are kept.
pub(crate) fn rewrite(formula: &str, mut replacement: impl FnMut(&Token) -> Option<String>) -> String {
    let mut rewritten = String::with_capacity(formula.len());
    let mut copied = 0;
    for token in tokens(formula) {
        if let Some(text) = replacement(&token) {
            rewritten.extend([&formula[copied..token.span.start], &text]);
            copied = token.span.end;
        }
    }
    rewritten + &formula[copied..]
}

/// The formula as it reads after being copied from one cell to another.
pub(crate) fn copy(formula: &str, from: Position, to: Position) -> String {
    let moved = |line: Line, from: u32, to: u32, last: u32| {
        // A reference that is moved past the sheet's edge comes back at the other edge.
        let number = (line.number + to + last - from - 1) % last + 1;
        if line.is_absolute { line } else { Line { number, ..line } }
    };
    rewrite(formula, |token| {
        let Kind::Area(area) = token.kind else { return None };
        let rows = area.rows.map(|it| it.map(|line| moved(line, from.row, to.row, LAST_ROW)));
        let columns = area.columns.map(|it| it.map(|line| moved(line, from.column, to.column, LAST_COLUMN)));
        Some(Area { rows, columns, ..area }.to_string())
    })
}

/// A key that is the same for all copies of a formula, wherever they are.
pub(crate) fn copy_key(formula: &str, at: Position) -> Vec<u8> {
    let mut key = Vec::with_capacity(formula.len() * 4);
    let mut copied = 0;
    for token in tokens(formula) {
        let Kind::Area(area) = token.kind else { continue };
        key.extend(formula[copied..token.span.start].bytes());
        // UTF-8 never has these bytes, so a reference cannot be taken for text.
        key.push(0xFE + u8::from(area.is_range));
        for (lines, own) in [(area.rows, at.row), (area.columns, at.column)] {
            key.push(u8::from(lines.is_some()));
            for line in lines.iter().flatten() {
                key.push(u8::from(line.is_absolute));
                key.extend(line.number.wrapping_sub(if line.is_absolute { 0 } else { own }).to_le_bytes());
            }
        }
        copied = token.span.end;
    }
    key.extend(formula[copied..].bytes());
    key
}

/// The formula without its cell references.
pub(crate) fn without_areas(formula: &str) -> String {
    rewrite(formula, |token| matches!(token.kind, Kind::Area(_)).then(String::new))
}

/// A function's name in capitals, without the prefixes that newer functions have in a file.
pub(crate) fn function_name(written: &str) -> String {
    written.trim_start_matches("_xlfn.").trim_start_matches("_xlws.").to_ascii_uppercase()
}

/// Whether the formula calls one of these functions.
pub(crate) fn calls(formula: &str, functions: &[&str]) -> bool {
    let is_call =
        |token: &Token| matches!(token.kind, Kind::Function(it) if functions.contains(&&*function_name(it)));
    tokens(formula).iter().any(is_call)
}

/// The formula as a spreadsheet program shows it.
pub(crate) fn display(formula: &str) -> String {
    if !formula.contains("_xl") {
        return format!("={formula}");
    }
    let shown = rewrite(formula, |token| match token.kind {
        Kind::Function(name) | Kind::Name(name) => {
            Some(["_xlfn.", "_xlws.", "_xlpm."].into_iter().fold(name, str::trim_start_matches).to_owned())
        }
        _ => None,
    });
    format!("={shown}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Position {
        Position::parse(text).unwrap()
    }

    #[test]
    fn copying_moves_relative_references_and_nothing_else() {
        for (formula, copied) in [
            ("A1+$A1+A$1+$A$1", "B3+$A3+B$1+$A$1"),
            ("SUM(A:A,1:2,'Q1 ''24'!A1:b2)", "SUM(B:B,3:4,'Q1 ''24'!B3:C4)"),
            ("LOG10(A1)&\"A1 \"\"B2\"\"\"&1E5&Tax_A1", "LOG10(B3)&\"A1 \"\"B2\"\"\"&1E5&Tax_A1"),
            ("T1[[#This Row],[A1]]+Q1!A1+[1]Q2!A1", "T1[[#This Row],[A1]]+Q1!B3+[1]Q2!B3"),
            ("Jan:Dec!A1+A1:INDEX(B:B,2)+Übersicht!A1#", "Jan:Dec!B3+B3:INDEX(C:C,2)+Übersicht!B3#"),
        ] {
            assert_eq!(copy(formula, at("A1"), at("B3")), copied);
            assert_eq!(copy_key(formula, at("A1")), copy_key(copied, at("B3")));
        }
        assert_ne!(copy_key("A1", at("B1")), copy_key("A1", at("B2")));
    }

    #[test]
    fn tokens_know_their_sheet() {
        let found = tokens("'It''s'!A1+[2]Other!Rate+Jan:Dec!B2+Gone!#REF!");
        assert_eq!(found[0].sheet().unwrap(), "It's");
        assert!(found[1].is_external() && found[1].kind == Kind::Name("Rate"));
        assert!(found[2].spans_sheets());
        assert_eq!(found[3].kind, Kind::Error("#REF!"));
    }

    #[test]
    fn bad_syntax_is_reported() {
        for formula in ["A1<=-1", "A1<>\"==\"", "'a b':'c d'!A1", "[1]!'a b'", "A1%=1", "!A1>=1"] {
            assert!(tokens(formula).iter().all(|token| token.kind != Kind::Malformed), "{formula}");
        }
        for formula in [
            "SUM(A1",
            "A1)",
            "\"open",
            "'Sheet!A1",
            "T[a",
            "A1==1",
            "A1!=1",
            "(A1) != 1",
            "A1=>1",
            "A1='a'",
            "A1=“a”",
        ] {
            assert!(tokens(formula).iter().any(|token| token.kind == Kind::Malformed), "{formula}");
        }
    }
}
