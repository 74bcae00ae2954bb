//! Compares the words that are read from PDFs with those that Poppler's `pdftotext` reads.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use bowline_formats::Format;
use unicode_normalization::UnicodeNormalization;

pub fn measure(files: &[PathBuf]) {
    let mut shares = Vec::new();
    let mut all_found = 0;
    let mut all_expected = 0;
    for file in files.iter().filter(|file| file.extension().is_some_and(|it| it == "pdf")) {
        let reference = Command::new("pdftotext").arg("-layout").arg(file).arg("-").output().unwrap();
        let expected = words(&String::from_utf8_lossy(&reference.stdout));
        let total: usize = expected.values().sum();
        if total == 0 {
            continue;
        }
        let text = Format::Pdf.text(&std::fs::read(file).unwrap());
        let read = words(text.as_deref().unwrap_or_default());
        let found: usize =
            expected.iter().map(|(word, count)| *count.min(read.get(word).unwrap_or(&0))).sum();
        let share = 100.0 * found as f64 / total as f64;
        if share < 95.0 {
            println!("{share:.0}% of {total}\t{}\t{:?}", file.display(), text.err());
        }
        shares.push(share);
        all_found += found;
        all_expected += total;
    }
    let good = shares.iter().filter(|share| **share >= 95.0).count();
    println!("{all_found} of {all_expected} words found; 95% or more in {good} of {} files", shares.len());
}

/// How often each run of letters and digits occurs.
fn words(text: &str) -> HashMap<String, usize> {
    let text: String = text.nfkc().collect();
    let mut counts = HashMap::new();
    for word in text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
    counts
}
