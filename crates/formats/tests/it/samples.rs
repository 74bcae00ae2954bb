//! Builds minimal documents of each format. The end-to-end tests and the fuzz targets use them too.
#![allow(dead_code)]

use std::io::{Cursor, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

pub fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn links(kind: &str, targets: &[&str]) -> String {
    mixed_links(&targets.iter().map(|target| (kind, *target)).collect::<Vec<_>>())
}

/// Each link's id is its target.
fn mixed_links(links: &[(&str, &str)]) -> String {
    let link = |(kind, target): &(&str, &str)| {
        format!(r#"<Relationship Id="{target}" Type="{RELATIONS}/{kind}" Target="{target}"/>"#)
    };
    format!("<Relationships>{}</Relationships>", links.iter().map(link).collect::<String>())
}

/// The text of one part of a package.
pub fn part(bytes: &[u8], name: &str) -> String {
    std::io::read_to_string(zip::ZipArchive::new(Cursor::new(bytes)).unwrap().by_name(name).unwrap()).unwrap()
}

/// Builds an Office package whose main part is the first of `parts`.
fn package(parts: &[(&str, &str)]) -> Vec<u8> {
    let properties =
        parts.iter().filter(|(name, _)| *name == "core.xml").map(|(name, _)| ("core-properties", *name));
    let root =
        mixed_links(&[("officeDocument", parts[0].0)].into_iter().chain(properties).collect::<Vec<_>>());
    zip(&[&[("[Content_Types].xml", "<Types/>"), ("_rels/.rels", &root)], parts].concat())
}

/// Builds a workbook with an empty sheet named Cover, and a sheet named Data with these rows. Style 1 is a
/// date format.
pub fn xlsx(rows: &str) -> Vec<u8> {
    let sheets =
        r#"<sheet name="Cover" sheetId="1" r:id="a.xml"/><sheet name="Data" sheetId="2" r:id="b.xml"/>"#;
    package(&[
        (
            "xl/workbook.xml",
            &format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{sheets}</sheets></workbook>"#),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            &mixed_links(&[("worksheet", "a.xml"), ("worksheet", "b.xml"), ("styles", "styles.xml")]),
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#,
        ),
        ("xl/a.xml", "<worksheet><sheetData/></worksheet>"),
        ("xl/b.xml", &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ])
}

/// Builds a binary workbook whose own part and only sheet both hold these records.
pub fn xlsb(records: &str) -> Vec<u8> {
    let links = links("worksheet", &["sheet.bin"]);
    package(&[
        ("xl/workbook.bin", records),
        ("xl/_rels/workbook.bin.rels", &links),
        ("xl/sheet.bin", records),
    ])
}

pub fn row(cells: &[&str]) -> String {
    let cell = |text| format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#);
    format!("<row>{}</row>", cells.iter().map(cell).collect::<String>())
}

pub fn docx(body: &str) -> Vec<u8> {
    docx_with(body, &[])
}

/// Each of `parts` is the kind of its relationship, which is also its name, and its XML.
pub fn docx_with(body: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    let main = format!("<w:document><w:body>{body}</w:body></w:document>");
    let links = mixed_links(&parts.iter().map(|(kind, _)| (*kind, *kind)).collect::<Vec<_>>());
    let names: Vec<_> = parts.iter().map(|(kind, _)| format!("word/{kind}")).collect();
    let mut all = vec![("word/document.xml", main.as_str()), ("word/_rels/document.xml.rels", &links)];
    all.extend(names.iter().zip(parts).map(|(name, (_, xml))| (name.as_str(), *xml)));
    package(&all)
}

/// Paragraphs, one for each line. A line that starts with `# ` is a heading.
pub fn paragraphs(text: &str) -> String {
    let paragraph = |line: &str| match line.strip_prefix("# ") {
        Some(title) => {
            format!(r#"<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>{title}</w:t></w:r></w:p>"#)
        }
        None => format!("<w:p><w:r><w:t>{line}</w:t></w:r></w:p>"),
    };
    text.lines().map(paragraph).collect()
}

/// Builds a workbook from text. A sheet has a line for each row, with `|` between the cells. A formula's stored
/// result follows a `→`. A value may be followed by a style: `@1` for a date, `@2` for a percentage, `@3` for bold.
#[derive(Clone, Default)]
pub struct Book {
    sheets: Vec<(String, String)>,
    /// XML for the end of the workbook's part, and for the end of the first sheet's.
    settings: String,
    sheet_settings: String,
    /// The parts that the first sheet links to, by kind.
    attachments: Vec<(&'static str, String)>,
    chart: Option<String>,
    properties: Option<String>,
}

impl Book {
    pub fn new(name: &str, cells: &str) -> Self {
        Self::default().sheet(name, cells)
    }

    pub fn sheet(mut self, name: &str, cells: &str) -> Self {
        let row = |(number, line): (u32, &str)| {
            let cells = ('A'..)
                .zip(line.split('|'))
                .map(|(column, text)| cell(&format!("{column}{number}"), text.trim()));
            format!(r#"<row r="{number}">{}</row>"#, cells.collect::<String>())
        };
        self.sheets.push((name.into(), (1..).zip(cells.lines()).map(row).collect()));
        self
    }

    pub fn setting(mut self, xml: &str) -> Self {
        self.settings += xml;
        self
    }

    pub fn name(self, name: &str, formula: &str) -> Self {
        self.setting(&format!(
            r#"<definedNames><definedName name="{name}">{formula}</definedName></definedNames>"#
        ))
    }

    pub fn saved_on(mut self, date: &str) -> Self {
        self.properties =
            Some(format!("<coreProperties><modified>{date}T09:00:00Z</modified></coreProperties>"));
        self
    }

    pub fn sheet_setting(mut self, xml: &str) -> Self {
        self.sheet_settings += xml;
        self
    }

    pub fn attach(mut self, kind: &'static str, xml: &str) -> Self {
        self.attachments.push((kind, xml.into()));
        self
    }

    pub fn comment(self, cell: &str, text: &str) -> Self {
        self.attach(
            "comments",
            &format!(r#"<comments><comment ref="{cell}"><text><t>{text}</t></text></comment></comments>"#),
        )
    }

    pub fn chart(mut self, values: &str) -> Self {
        let series = format!("<ser><val><numRef><f>{values}</f><numCache/></numRef></val></ser>");
        self.chart = Some(format!(
            "<chartSpace><chart><plotArea><barChart>{series}</barChart></plotArea></chart></chartSpace>"
        ));
        self.attach("drawing", "<wsDr><twoCellAnchor><from><row>9</row></from></twoCellAnchor></wsDr>")
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut parts = Vec::new();
        let mut list = String::new();
        for (index, (name, rows)) in self.sheets.iter().enumerate() {
            let end = if index == 0 { self.sheet_settings.as_str() } else { "" };
            parts.push((
                format!("xl/{index}.xml"),
                format!("<worksheet><sheetData>{rows}</sheetData>{end}</worksheet>"),
            ));
            list += &format!(r#"<sheet name="{name}" sheetId="{}" r:id="{index}.xml"/>"#, index + 1);
        }
        let names: Vec<_> = (0..self.sheets.len()).map(|index| format!("{index}.xml")).collect();
        let mut links: Vec<_> = names.iter().map(|name| ("worksheet", name.as_str())).collect();
        links.push(("styles", "styles.xml"));
        let main =
            format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{list}</sheets>{}</workbook>"#, self.settings);
        parts.insert(0, ("xl/workbook.xml".into(), main));
        parts.push(("xl/_rels/workbook.xml.rels".into(), mixed_links(&links)));
        let styles = r#"<xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="9"/><xf fontId="1"/>"#;
        let fonts = "<fonts><font/><font><b/></font></fonts>";
        parts.push((
            "xl/styles.xml".into(),
            format!("<styleSheet>{fonts}<cellXfs>{styles}</cellXfs></styleSheet>"),
        ));
        let attached: Vec<_> = self.attachments.iter().map(|(kind, _)| (*kind, *kind)).collect();
        parts.push(("xl/_rels/0.xml.rels".into(), mixed_links(&attached)));
        parts.extend(self.attachments.iter().map(|(kind, xml)| (format!("xl/{kind}"), xml.clone())));
        parts.extend(self.properties.clone().map(|xml| ("core.xml".into(), xml)));
        if let Some(chart) = &self.chart {
            parts.push(("xl/_rels/drawing.rels".into(), mixed_links(&[("chart", "chart")])));
            parts.push(("xl/chart".into(), chart.clone()));
        }
        package(&parts.iter().map(|(name, xml)| (name.as_str(), xml.as_str())).collect::<Vec<_>>())
    }
}

fn cell(at: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    let (formula, value) = match text.strip_prefix('=').map(|rest| rest.split_once('→').unwrap_or((rest, "")))
    {
        Some((formula, stored)) => (format!("<f>{formula}</f>"), stored),
        None if text.is_empty() => return String::new(),
        None => (String::new(), text.as_str()),
    };
    let (value, style) = value.split_once('@').filter(|(_, style)| style.len() == 1).unwrap_or((value, "0"));
    let kind = match value {
        _ if value.is_empty() || value.parse::<f64>().is_ok() => "n",
        _ if value.starts_with('#') => "e",
        _ => "str",
    };
    format!(r#"<c r="{at}" s="{style}" t="{kind}">{formula}<v>{value}</v></c>"#)
}

/// Builds an OpenDocument file of this kind, such as `text`.
pub fn open_document(kind: &str, body: &str) -> Vec<u8> {
    let content =
        format!("<office:document-content><office:body>{body}</office:body></office:document-content>");
    let media_type = format!("application/vnd.oasis.opendocument.{kind}");
    zip(&[("mimetype", &media_type), ("META-INF/manifest.xml", "<manifest/>"), ("content.xml", &content)])
}

/// Builds a presentation of two slides. Their part names sort in the opposite order to the slides.
pub fn pptx(first: &str, second: &str) -> Vec<u8> {
    let slide = |text| format!("<p:sld><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:sld>");
    let list =
        r#"<p:presentation><p:sldId id="1" r:id="b.xml"/><p:sldId id="2" r:id="a.xml"/></p:presentation>"#;
    package(&[
        ("ppt/presentation.xml", list),
        ("ppt/_rels/presentation.xml.rels", &links("slide", &["a.xml", "b.xml"])),
        ("ppt/a.xml", &slide(second)),
        ("ppt/b.xml", &slide(first)),
    ])
}

/// Builds a PDF of one page, on which `/F` is Helvetica.
pub fn pdf(drawing: &str) -> Vec<u8> {
    pdf_with(drawing, "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>", "", "")
}

/// `page_entries` are added to the page's dictionary, and `stream` is the content of object 6.
pub fn pdf_with(drawing: &str, font: &str, page_entries: &str, stream: &str) -> Vec<u8> {
    let as_stream = |content: &str| format!("<</Length {}>>\nstream\n{content}\nendstream", content.len());
    let page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 400 400]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>";
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".to_owned(),
        format!("<<{page}{page_entries}>>"),
        as_stream(drawing),
        font.to_owned(),
        as_stream(stream),
    ];
    let mut file = "%PDF-1.4\n".to_owned();
    let mut index = "xref\n0 7\n0000000000 65535 f \n".to_owned();
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{index}trailer<</Size 7/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len()).into_bytes()
}
