//! Turns a cell's value into text, with or without its number format.

use std::sync::LazyLock;

use ironcalc_base::formatter::dates::{date_to_serial_number, from_excel_date};
use ironcalc_base::number_format::{format_number, to_excel_precision};
use regex::Regex;

use super::{Cell, Value, Workbook, formula};
use crate::fixed_regex;

const DAYS_FROM_1900_TO_1904: f64 = 1462.0;
const SECONDS_IN_A_DAY: f64 = 86_400.0;
/// Spreadsheets count 29 February 1900, which did not exist, as day 60.
const FALSE_LEAP_DAY: i64 = 60;

impl Value {
    /// The value with no number format.
    pub fn text(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Number(number) => number_text(*number),
            Self::Text(text) | Self::Error(text) => text.to_string(),
            Self::Boolean(value) => if *value { "TRUE" } else { "FALSE" }.to_owned(),
        }
    }
}

impl Workbook {
    /// The cell's value, with dates in ISO 8601 and numbers unformatted. A formula that has no result is given
    /// as it is written.
    pub fn plain_text(&self, cell: &Cell) -> String {
        match (&cell.value, cell.formula_text()) {
            (Value::Empty, Some(text)) => formula::display(text),
            (value, _) => self.date_text(cell).unwrap_or_else(|| value.text()),
        }
    }

    /// The cell's value as its number format shows it, except that dates are in ISO 8601.
    pub fn shown_text(&self, cell: &Cell) -> String {
        let format = &self.style(cell).format;
        if let Value::Number(number) = cell.value
            && !matches!(format.as_str(), "" | "@")
            && date_kind(format).is_none()
            // The engine cannot write a fraction.
            && !["?/", "#/"].iter().any(|it| format.contains(it))
        {
            let rounded = decimals(format).map_or(number, |decimals| round(number, decimals));
            let formatted = format_number(rounded, format, "en");
            if formatted.error.is_none() {
                return formatted.text.split_whitespace().collect::<Vec<_>>().join(" ");
            }
        }
        self.plain_text(cell)
    }

    /// The cell's date or time, if its format makes it one.
    pub fn date_text(&self, cell: &Cell) -> Option<String> {
        let Value::Number(days) = cell.value else { return None };
        date_text(days, &self.style(cell).format, self.counts_from_1904)
    }
}

/// The date or time that a number stands for, if its format makes it one.
pub(crate) fn date_text(days: f64, format: &str, counts_from_1904: bool) -> Option<String> {
    let kind = date_kind(format).filter(|_| (0.0..3e6).contains(&days))?;
    let clock = |seconds: i64| format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let seconds = (days * SECONDS_IN_A_DAY).round() as i64;
    if kind == DateKind::Duration || days < 1.0 {
        return Some(clock(seconds));
    }
    let mut day = seconds / SECONDS_IN_A_DAY as i64;
    if counts_from_1904 {
        day += DAYS_FROM_1900_TO_1904 as i64;
    }
    let date = from_excel_date(day + i64::from(day < FALSE_LEAP_DAY)).ok()?;
    Some(match seconds % SECONDS_IN_A_DAY as i64 {
        0 => date.to_string(),
        seconds => format!("{date} {}", clock(seconds)),
    })
}

/// Spreadsheets show 15 digits, which hides binary noise such as 0.30000000000000004.
pub(crate) fn number_text(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return (number as i64).to_string();
    }
    let rounded = format!("{number:.14e}").parse().unwrap_or(number);
    if (1e-9..1e21).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:E}") }
}

#[derive(PartialEq)]
pub(crate) enum DateKind {
    Calendar,
    Duration,
}

/// Whether a number format shows a date or a time. Letters in quotes, in brackets or after a `\` are not codes.
pub(crate) fn date_kind(format: &str) -> Option<DateKind> {
    let mut characters = format.chars().map(|it| it.to_ascii_lowercase());
    while let Some(character) = characters.next() {
        match character {
            '"' => _ = characters.find(|it| *it == '"'),
            '\\' | '_' | '*' => _ = characters.next(),
            '[' => {
                let inside: String = characters.by_ref().take_while(|it| *it != ']').collect();
                if matches!(inside.as_str(), "h" | "hh" | "m" | "mm" | "s" | "ss") {
                    return Some(DateKind::Duration);
                }
            }
            'y' | 'm' | 'd' | 'h' | 's' => return Some(DateKind::Calendar),
            ';' | '0' | '#' => return None,
            _ => {}
        }
    }
    None
}

/// The number that stands for `2024-02-29` or `2024-02-29T13:30:00` in a workbook.
pub(crate) fn parse_date(text: &str, counts_from_1904: bool) -> Option<f64> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "0"));
    let [year, month, day] = date.split('-').collect::<Vec<_>>()[..] else { return None };
    let days = date_to_serial_number(day.parse().ok()?, month.parse().ok()?, year.parse().ok()?).ok()?;
    let mut seconds = 0.0;
    for (part, unit) in time.trim_end_matches('Z').split(':').zip([3600.0, 60.0, 1.0]) {
        seconds += part.parse::<f64>().ok().filter(|it| (0.0..60.0).contains(it))? * unit;
    }
    let start = if counts_from_1904 { DAYS_FROM_1900_TO_1904 } else { 0.0 };
    Some(f64::from(days) - start + seconds / SECONDS_IN_A_DAY)
}

/// The decimals that a plain number format shows. A number is rounded to them before the engine formats it, because
/// the engine rounds twice, and a half to an even digit.
pub(crate) fn decimals(format: &str) -> Option<i32> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r#""[^"]*"|\[[^\]]*\]|[\\_*]."#));
    let codes = LITERAL.replace_all(format, "");
    let of_section = |section: &str| {
        let fraction = section.split_once('.').map_or("", |(_, fraction)| fraction);
        (fraction.matches(['0', '#', '?']).count() + 2 * section.matches('%').count()) as i32
    };
    let is_plain = !codes.contains(|it: char| it.is_ascii_alphabetic() || it == '/');
    codes.split(';').filter(|section| is_plain && section.contains(['0', '#'])).map(of_section).max()
}

fn round(number: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    Some(to_excel_precision(number * scale, 15).round() / scale).filter(|it| it.is_finite()).unwrap_or(number)
}
