//! Keeps a caller from running a script of its own as the check of an operator's task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bowline_core::Task;
use bowline_core::store::SessionInfo;

use super::ApiError;
use super::files::in_workspace;
use crate::hub::Hub;

/// The SHA-256 of each script that a named task's checks run, by its path in a workspace.
pub type TaskScripts = BTreeMap<PathBuf, Vec<String>>;

/// Fails if the file would replace one of the operator's scripts with something else.
pub fn check_upload(
    hub: &Hub,
    path: &Path,
    content: impl FnOnce() -> std::io::Result<String>,
) -> Result<(), ApiError> {
    match hub.task_scripts.get(path) {
        Some(hashes) if !content().is_ok_and(|hash| hashes.contains(&hash)) => Err(ApiError::forbidden(
            "path",
            format!("a named task's check runs {}, so it must be the same as the operator's", path.display()),
        )),
        _ => Ok(()),
    }
}

/// Fails if one of the task's checks would run another script than the operator's.
pub async fn check_workspace(hub: &Hub, info: &SessionInfo, task: &Task) -> Result<(), ApiError> {
    let scripts: Vec<PathBuf> = task
        .requirements
        .checks
        .iter()
        .flat_map(|check| bowline_runtime::internal::named_scripts(&check.command))
        .collect();
    if !scripts.iter().any(|path| hub.task_scripts.contains_key(path)) {
        return Ok(());
    }
    let server = hub.clone();
    in_workspace(hub, info, move |workspace| {
        // A missing script is refused when the turn starts.
        scripts.iter().try_for_each(|path| match workspace.read(&path.to_string_lossy()) {
            Ok((file, _)) => check_upload(&server, path, || bowline_runtime::internal::sha256(file))
                .map_err(|error| error.at("task")),
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) => Err(error.at("task")),
        })
    })
    .await
}
