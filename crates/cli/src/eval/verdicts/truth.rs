//! Says whether a run's work is right. The work is copied into a folder that has the hidden checks, as an outside agent's,
//! so that those checks are as safe from it as any others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_agent::OutsideAgent;
use bowline_runtime::internal::{SessionOptionsExt, TaskFile};
use bowline_runtime::{CancellationToken, Outcome, Runtime, SessionOptions};

use super::tasks::{EvalTask, Files, read_work, write_files};
use crate::Error;

struct Copier {
    work: Files,
    deleted: Vec<PathBuf>,
    target: PathBuf,
}

#[async_trait::async_trait]
impl OutsideAgent for Copier {
    async fn run(&self, _correction: Option<&str>, _stop: &CancellationToken) -> std::io::Result<u8> {
        self.deleted.iter().try_for_each(|path| std::fs::remove_file(self.target.join(path)))?;
        write_files(&self.work, &self.target).map(|()| 0).map_err(std::io::Error::other)
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }
}

pub async fn is_right(
    runtime: &Runtime,
    task: &EvalTask,
    workspace: &Path,
    abort: &CancellationToken,
) -> Result<bool, Error> {
    let folder = tempfile::Builder::new().prefix("bowline-truth-").tempdir()?;
    let target = folder.path().canonicalize()?;
    write_files(&task.workspace, &target)?;
    write_files(&task.hidden, &target)?;
    let mut work = read_work(workspace)?;
    let is_deleted = |path: &&PathBuf| !work.contains_key(*path) && !task.hidden.contains_key(*path);
    let deleted = task.workspace.keys().filter(is_deleted).cloned().collect();
    work.retain(|path, file| !task.hidden.contains_key(path) && task.workspace.get(path) != Some(file));

    let outputs = task.file.artifacts.iter().map(|contract| contract.path.clone());
    let hidden = TaskFile {
        prompt: Some("Run the hidden checks".to_owned()),
        checks: task.file.hidden_checks.clone(),
        allow_edit: task.file.allow_edit.iter().cloned().chain(outputs).collect(),
        ..TaskFile::default()
    };
    let mut judging = hidden.into_task().abort_on(abort);
    judging.limits.corrections = Some(0);
    let session = runtime
        .session(SessionOptions::new(&target).outside_agent(Arc::new(Copier { work, deleted, target })))
        .await?;
    let id = session.id().to_owned();
    let finished = session.run(judging).await;
    session.close().await;
    // Its log and its snapshot hold the hidden checks.
    runtime.delete_session(&id).await?;
    Ok(finished?.outcome == Outcome::Completed)
}
