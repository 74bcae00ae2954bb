//! The preview route. It gives a file's content as data that a page can show without running any of it.

use std::io::Read;
use std::path::Path;

use axum::Json;
use axum::extract::State;
use bowline_formats::{Format, describe, grids, text_of};
use serde::Serialize;
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{Params, PathSession};
use super::files::in_workspace;
use super::workspace::file_error;
use crate::hub::Hub;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TEXT_BYTES: usize = 256 << 10;

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Preview {
    /// A text file, or the words of a document. `cut` says that there is more.
    Text {
        text: String,
        cut: bool,
    },
    /// A CSV or TSV file, or a workbook.
    Tables {
        tables: Vec<Table>,
    },
    /// An image, which must be downloaded to be seen.
    #[serde(rename_all = "camelCase")]
    Image {
        media_type: &'static str,
    },
    Unavailable {
        reason: String,
    },
}

#[derive(Serialize, ToSchema)]
pub struct Table {
    /// The sheet's name.
    name: Option<String>,
    /// Up to 500 rows of up to 50 cells. Blank rows are left out.
    rows: Vec<Vec<String>>,
    /// The number of each row on its sheet, or of its first line in a text file.
    numbers: Vec<usize>,
    /// The position of the header in `rows`. The rows before it are a title.
    header: usize,
    /// Whether the table has more rows or columns.
    cut: bool,
}

/// Preview a file of the workspace, as it is now
#[utoipa::path(get, path = "/v1/sessions/{id}/previews/{*path}", tag = "files",
    responses((status = 200, description = "Its start, as text or as tables", body = Preview)))]
pub async fn preview_file(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, path)): Params<(String, String)>,
) -> Result<Json<Preview>, ApiError> {
    in_workspace(&hub, &info, move |workspace| {
        let (file, length) = workspace.read(&path)?;
        if length > MAX_FILE_BYTES {
            return Ok(Json(unavailable(format_args!("is larger than {} MiB", MAX_FILE_BYTES >> 20))));
        }
        let mut bytes = Vec::new();
        file.take(length).read_to_end(&mut bytes).map_err(file_error)?;
        let extension = Path::new(&path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(Json(preview(&extension, &bytes)))
    })
    .await
}

fn preview(extension: &str, bytes: &[u8]) -> Preview {
    if let Some(media_type) = image_type(extension) {
        return Preview::Image { media_type };
    }
    if let Some(grids) = grids(extension, bytes) {
        let tables = grids.into_iter().map(|grid| Table {
            header: grid.header(),
            numbers: grid.numbers,
            name: grid.name,
            rows: grid.rows,
            cut: grid.is_cut,
        });
        return Preview::Tables { tables: tables.collect() };
    }
    let mut text = match Format::from_extension(extension).map(|format| format.text(bytes)) {
        Some(Ok(text)) => text,
        Some(Err(error)) => return unavailable(error),
        None => match text_of(bytes) {
            Some(text) => text,
            None => return unavailable(format_args!("is {}", describe(bytes))),
        },
    };
    let cut = text.len() > MAX_TEXT_BYTES;
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    Preview::Text { text, cut }
}

fn image_type(extension: &str) -> Option<&'static str> {
    match extension {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}

fn unavailable(predicate: impl std::fmt::Display) -> Preview {
    Preview::Unavailable { reason: format!("the file {predicate}") }
}
