//! The input's first byte says what the rest is: a sheet's rows, a sheet's cells as text, the body of a Word
//! document, a page of a PDF, a memo, or another format's main part. After a NUL comes the file as it was before the turn, which is also its source.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bowline_core::{Artifact, Contract, StartingFiles};
use bowline_formats::{Format, edit_workbook, workbook_cells};
use serde_json::json;

use crate::samples::{Book, docx, docx_with, open_document, pdf, pptx, xlsb, xlsx};

/// What is reported if a parser panics.
const PANIC: &str = "its structure could not be parsed";

#[derive(Debug)]
struct Source(Vec<u8>);

impl StartingFiles for Source {
    fn paths(&self) -> std::io::Result<Vec<PathBuf>> {
        Ok(vec!["source.txt".into()])
    }

    fn read(&self, _: &Path) -> std::io::Result<Option<Vec<u8>>> {
        Ok(Some(self.0.clone()))
    }
}

pub fn check(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else { return };
    let input = String::from_utf8_lossy(input);
    let (text, before) = input.split_once('\0').unwrap_or((&input, &input));
    let (extension, build): (_, fn(&str) -> Vec<u8>) = match choice % 12 {
        0 => ("xlsx", xlsx),
        1 => ("xlsx", |cells| Book::new("Data", cells).chart("Data!$B$2:$B$3").bytes()),
        2 => ("docx", docx),
        3 => ("pdf", pdf),
        4 => ("md", |text| text.into()),
        5 => ("csv", |text| text.into()),
        6 => ("html", |text| text.into()),
        7 => ("xlsb", xlsb),
        8 => ("pptx", |text| pptx(text, "last")),
        9 => ("odt", |body| open_document("text", body)),
        10 => ("ods", |body| open_document("spreadsheet", body)),
        _ => ("docx", |text| docx_with(text, &[("word/numbering.xml", text), ("word/styles.xml", text)])),
    };
    let bytes = build(text);
    let mut contract = Contract::new(format!("a.{extension}")).with_option("editable", json!(["Data!B:B"]));
    if extension == "md" {
        contract = contract.with_option("sources", json!(["source.txt"]));
    }
    let artifact = Artifact::new(contract, ".", bytes.clone())
        .with_start(Arc::new(Source(before.into())), Some(build(before)));
    for validator in bowline_formats::validators().iter().filter(|it| it.applies_to(artifact.contract())) {
        let Poll::Ready(verdict) =
            validator.validate(&artifact).as_mut().poll(&mut Context::from_waker(Waker::noop()))
        else {
            panic!("a built-in validator blocks, and never waits");
        };
        assert!(verdict.issues.iter().all(|issue| !issue.message.contains(PANIC)), "{verdict:?}");
    }
    if let Some(Err(error)) = Format::from_extension(extension).map(|format| format.text(&bytes)) {
        assert!(!error.to_string().contains(PANIC));
    } else if extension == "xlsx" {
        check_edit(&bytes);
    }
}

/// Inserting a row with one formula keeps every cell.
fn check_edit(bytes: &[u8]) {
    let edit = serde_json::from_value(json!({"insert_rows": [{"sheet": "Data", "before": 2}], "cells": [{"cell": "Data!A2", "value": "=SUM(A3:B9)"}]})).unwrap();
    match edit_workbook(bytes, edit, &|| false) {
        Ok(edited) => {
            assert_eq!(workbook_cells(&edited.bytes).unwrap().len(), workbook_cells(bytes).unwrap().len() + 1)
        }
        Err(error) => assert!(!error.to_string().contains(PANIC)),
    }
}
