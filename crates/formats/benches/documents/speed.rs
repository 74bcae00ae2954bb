//! Times the check of a workbook beside LibreOffice's headless recalculation of it, and the check of a JSON file.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::parts::{self, Parts};

const RUNS: usize = 5;
const FORMULAS_IN_A_ROW: usize = 4;

pub fn measure() {
    let folder = tempfile::tempdir().unwrap();
    println!("formulas\tBowline s\tBowline MB\tLibreOffice s\tLibreOffice MB");
    for formulas in [1000, 10_000, 100_000] {
        let file = folder.path().join("orders.xlsx");
        std::fs::write(&file, workbook(formulas / FORMULAS_IN_A_ROW)).unwrap();
        let issues = crate::validate("a.xlsx", &std::fs::read(&file).unwrap(), None);
        assert!(issues.iter().all(|issue| issue.code == "no_stored_results"), "{issues:?}");

        let own = std::env::current_exe().unwrap();
        let profile = format!("-env:UserInstallation=file://{}/profile", folder.path().display());
        let bowline = [own.to_str().unwrap(), "check", "orders.xlsx"];
        let office = ["soffice", &profile, "--headless", "--convert-to", "csv", "orders.xlsx"];
        let [ours, theirs] = [&bowline[..], &office].map(|command| median(command, folder.path()));
        println!("{formulas}\t{:.2}\t{}\t{:.2}\t{}", ours.0, ours.1, theirs.0, theirs.1);
    }
}

pub fn measure_json() {
    let folder = tempfile::tempdir().unwrap();
    let record = r#"{"id":12345,"name":"Ada Lovelace","tags":[1,2,3]},"#;
    let records = record.repeat(50_000_000 / record.len());
    std::fs::write(folder.path().join("rows.json"), format!("[{records}{{}}]")).unwrap();
    let own = std::env::current_exe().unwrap();
    let (seconds, megabytes) = median(&[own.to_str().unwrap(), "check", "rows.json"], folder.path());
    println!("50 MB of JSON: {seconds:.2} s, {megabytes} MB in the largest process");
}

/// The median seconds of processor time of a command and its children, and the peak megabytes of its largest
/// process. The first run only warms up.
fn median(command: &[&str], folder: &Path) -> (f64, u64) {
    let run = |_| {
        let mut timed = Command::new("/usr/bin/time");
        let output = timed
            .args(["-f", "%U %S %M"])
            .args(command)
            .current_dir(folder)
            .stdout(Stdio::null())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{report}");
        let figures: Vec<f64> =
            report.lines().last().unwrap().split(' ').map(|it| it.parse().unwrap()).collect();
        (figures[0] + figures[1], figures[2] as u64 / 1024)
    };
    let mut runs: Vec<_> = (0..=RUNS).map(run).collect();
    runs[1..].sort_by(|one, other| one.0.total_cmp(&other.0));
    runs[1 + RUNS / 2]
}

/// A list of orders with a product, a rounding, a condition and a running total in each row. No result is stored,
/// so both programs have to calculate.
fn workbook(rows: usize) -> Vec<u8> {
    const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
    const LINKS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
    const TYPES: &str = "application/vnd.openxmlformats";
    let mut data = String::new();
    for row in 2..rows + 2 {
        let formulas = [
            format!("A{row}*B{row}"),
            format!("ROUND(C{row}*1.19,2)"),
            format!("IF(D{row}&gt;500,\"large\",\"small\")"),
            format!("F{}+D{row}", row - 1),
        ];
        write!(
            data,
            r#"<row r="{row}"><c r="A{row}"><v>{}</v></c><c r="B{row}"><v>{}.25</v></c>"#,
            row % 17,
            row % 89
        )
        .unwrap();
        for (column, formula) in "CDEF".chars().zip(formulas) {
            write!(data, r#"<c r="{column}{row}"><f>{formula}</f></c>"#).unwrap();
        }
        data += "</row>";
    }
    let link = |kind: &str, target: &str| {
        format!(
            r#"<Relationships xmlns="{PACKAGE}/relationships"><Relationship Id="a" Type="{LINKS}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let types = format!(
        r#"<Types xmlns="{PACKAGE}/content-types"><Default Extension="rels" ContentType="{TYPES}-package.relationships+xml"/>
        <Override PartName="/xl/workbook.xml" ContentType="{TYPES}-officedocument.spreadsheetml.sheet.main+xml"/>
        <Override PartName="/xl/sheet.xml" ContentType="{TYPES}-officedocument.spreadsheetml.worksheet+xml"/></Types>"#
    );
    let book = format!(
        r#"<workbook xmlns="{MAIN}" xmlns:r="{LINKS}"><sheets><sheet name="Orders" sheetId="1" r:id="a"/></sheets></workbook>"#
    );
    let parts = [
        ("[Content_Types].xml", types),
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", book),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "sheet.xml")),
        ("xl/sheet.xml", format!(r#"<worksheet xmlns="{MAIN}"><sheetData>{data}</sheetData></worksheet>"#)),
    ];
    parts::pack(&parts.into_iter().map(|(name, xml)| (name.to_owned(), xml.into_bytes())).collect::<Parts>())
}
