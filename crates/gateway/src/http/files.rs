//! Routes for a session's files: its deliverables, downloads and uploads.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use bowline_core::ArtifactReport;
use bowline_core::log::Record;
use bowline_core::store::SessionInfo;
use bowline_runtime::internal::sha256;
use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{BoundedBody, Params, PathSession};
use super::workspace::{Workspace, file_error};
use crate::hub::Hub;

const MAX_UPLOAD_BYTES: u64 = 100 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// Runs `work` on the session's workspace, on a thread that may block.
pub(super) async fn in_workspace<T: Send + 'static>(
    hub: &Hub,
    info: &SessionInfo,
    work: impl FnOnce(Workspace) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let (folder, _) = hub.directory.workspace(info).await?;
    let hub = hub.clone();
    spawn_blocking(move || work(Workspace::open(hub, folder)?)).await?
}

/// A file's bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "files are streamed, so only the schema is used")]
struct Binary(Vec<u8>);

#[derive(Serialize, ToSchema)]
pub struct Artifacts {
    artifacts: Vec<Deliverable>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Deliverable {
    #[serde(flatten)]
    report: ArtifactReport,
    /// True if the file no longer has the bytes that were judged. The verdict then says nothing about it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    changed_since: bool,
}

/// List a session's deliverables
#[utoipa::path(get, path = "/v1/sessions/{id}/artifacts", tag = "files",
    responses((status = 200, description = "The last verdict on each contract", body = Artifacts)))]
pub async fn list_artifacts(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<Artifacts>, ApiError> {
    let mut entries = std::pin::pin!(hub.directory.entries(&info.id, 0));
    let mut latest = BTreeMap::new();
    while let Some(entry) = entries.try_next().await? {
        if let Record::TurnFinished(report) = entry.record {
            latest.extend(
                report.artifacts.into_iter().map(|file| ((file.path.clone(), file.id.clone()), file)),
            );
        }
    }
    let reports: Vec<_> = latest.into_values().collect();
    let judged = reports.clone();
    let compare = move |workspace| Ok(judged.iter().map(|report| has_changed(&workspace, report)).collect());
    let changed: Vec<bool> = match in_workspace(&hub, &info, compare).await {
        Err(error) if error.is_server_error() => return Err(error),
        // The verdicts outlast the workspace.
        Err(_) => reports.iter().map(|report| report.size.is_some()).collect(),
        Ok(changed) => changed,
    };
    let deliverable = |(report, changed_since)| Deliverable { report, changed_since };
    Ok(Json(Artifacts { artifacts: reports.into_iter().zip(changed).map(deliverable).collect() }))
}

/// Nothing is said about a file that the client may not read.
fn has_changed(workspace: &Workspace, report: &ArtifactReport) -> bool {
    let (file, size) = match workspace.read(&report.path) {
        Ok(opened) => opened,
        Err(error) => return report.size.is_some() && !error.is_forbidden(),
    };
    let has_other_bytes = |judged: &String| !sha256(file).is_ok_and(|now| now == *judged);
    report.size != Some(size) || report.sha256.as_ref().is_some_and(has_other_bytes)
}

/// Download a file from the workspace, as it is now
#[utoipa::path(get, path = "/v1/sessions/{id}/artifacts/{*path}", tag = "files",
    responses((status = 200, description = "An attachment", body = Binary, content_type = "application/octet-stream")))]
pub async fn download_artifact(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, path)): Params<(String, String)>,
) -> Result<impl IntoResponse, ApiError> {
    let disposition = content_disposition(path.rsplit('/').next().unwrap_or_default());
    let (file, length) = in_workspace(&hub, &info, move |workspace| workspace.read(&path)).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, disposition),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    let bytes = ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(length), CHUNK_BYTES);
    Ok((headers, Body::from_stream(bytes)))
}

/// The header that has a browser save the file. The ASCII name is for clients that cannot read the encoded one.
fn content_disposition(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-. ".contains(letter), "_");
    format!(
        "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
        utf8_percent_encode(name, NON_ALPHANUMERIC)
    )
}

#[derive(Serialize, ToSchema)]
pub struct Uploaded {
    path: String,
    size: u64,
}

/// Put a file of up to 100 MiB in the workspace
///
/// It appears whole or not at all. Missing folders are made.
#[utoipa::path(put, path = "/v1/sessions/{id}/uploads/{*path}", tag = "files",
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 200, description = "It replaced a file", body = Uploaded), (status = 201, description = "It is new", body = Uploaded)))]
pub async fn upload_file(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, path)): Params<(String, String)>,
    request: Request,
) -> Result<impl IntoResponse, ApiError> {
    let mut body = BoundedBody::new(request, MAX_UPLOAD_BYTES);
    let replaced = receive_upload(&hub, &info, path.clone(), &mut body).await;
    body.discard().await;
    let status = if replaced? { StatusCode::OK } else { StatusCode::CREATED };
    Ok((status, Json(Uploaded { path, size: body.received })))
}

/// Writes the body to `path`, and returns whether that replaced a file.
async fn receive_upload(
    hub: &Hub,
    info: &SessionInfo,
    path: String,
    body: &mut BoundedBody,
) -> Result<bool, ApiError> {
    // This fails if a process such as `bowline run` is working in the session.
    let _open = hub.router.open(info).await?;
    let (staged, file) = in_workspace(hub, info, move |workspace| workspace.stage(&path)).await?;
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = body.next().await? {
        file.write_all(&chunk).await.map_err(file_error)?;
    }
    file.flush().await.map_err(file_error)?;
    file.sync_all().await.map_err(file_error)?;
    spawn_blocking(move || staged.commit()).await?
}
