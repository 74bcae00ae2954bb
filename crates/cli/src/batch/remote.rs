//! `--server`: runs an item on a gateway. Its files are uploaded to a folder of its own, and its outputs come back into the
//! worker's copy, from where they are delivered like any other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bowline_core::store::fresh_id;
use bowline_gateway::http::BATCH_ITEM_INFIX;
use bowline_model::{ModelError, Pacer};
use bowline_runtime::internal::RuntimeExt;
use bowline_runtime::{Outcome, Status, Task, TurnReport};
use bowline_tools::{Access, holds_secrets};
use http::StatusCode;
use serde_json::{Value, json};
use url::Url;

use super::gateway::{Gateway, GatewayError, RemoteSession};
use super::items::Item;
use super::ledger::Started;
use super::pacer::Stop;
use super::results::ItemResult;
use super::sources;
use super::worker::Worker;
use crate::Error;
use crate::report::replace_file;

const MAX_UPLOADS: usize = 1000;
const MAX_UPLOAD_BYTES: u64 = 100 << 20;
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

pub struct Remote {
    gateway: Gateway,
    /// The operator's task that equals the batch's, if there is one.
    task_name: Option<String>,
    model: Option<String>,
    /// What is set aside for each item, if the batch has a total cost.
    reserved_usd: f64,
}

impl Remote {
    /// Fails before any cost if the server cannot run `template`, which still has its placeholders.
    pub async fn connect(
        nodes: Vec<Url>,
        template: &Task,
        model: Option<String>,
        has_total_cost: bool,
    ) -> Result<Self, Error> {
        let reserved_usd = match template.limits.cost_usd {
            _ if !has_total_cost => 0.0,
            Some(usd) => usd,
            None => {
                return Err(Error::usage(
                    "with --server, --total-cost needs --max-cost, which it sets aside for each item",
                ));
            }
        };
        let gateway = Gateway::new(nodes).map_err(Error::usage)?;
        let task_name = gateway.task_with(&bowline_gateway::digest(template)).await.map_err(Error::usage)?;
        let asked = &template.requirements;
        let lists = [&asked.allow_edit, &asked.hide, &asked.review.criteria];
        let needs_operator = !asked.checks.is_empty()
            || asked.attempts.limit() > 1
            || lists.iter().any(|list| !list.is_empty());
        if needs_operator && task_name.is_none() {
            return Err(Error::usage(
                "checks, reviews, attempts and --allow-edit must come from the server's operator, and no task there is the same as \
                 this one; put them all in a file, and give it to both `bowline serve --task NAME=FILE` and --task",
            ));
        }
        Ok(Self { gateway, task_name, model, reserved_usd })
    }

    fn turn(&self, item: &Item, task: &Task) -> Value {
        let Task { prompt, requirements, limits, .. } = task;
        let timeout = limits.time.map(|time| time.as_millis());
        let limits = json!({"maxSteps": limits.steps, "maxCostUsd": limits.cost_usd, "timeoutMs": timeout});
        let mut turn =
            json!({"prompt": prompt, "limits": limits, "metadata": {"input": item.label}, "wait": true});
        if let Some(name) = &self.task_name {
            turn["task"] = json!(name);
            turn["set"] = item.values.iter().collect();
        } else {
            turn["contracts"] = json!(requirements.contracts);
            turn["protect"] = json!(requirements.protect);
            turn["outputSchema"] = json!(requirements.output_schema);
        }
        turn
    }
}

impl Worker {
    /// Returns `None` if the item got no verdict, through no fault of its own. `started` gets its session here.
    pub(super) async fn work_remotely(
        &self,
        remote: &Remote,
        item: &Item,
        mut started: Started,
    ) -> Result<Option<ItemResult>, Error> {
        let batch = &self.batch;
        let task = self.task(item)?;
        let abort = batch.abort.child_token();
        let (pacer, _running) = batch.pace.for_item(abort.clone());
        started.session = format!("{}{BATCH_ITEM_INFIX}{}", batch.session.id().await?, fresh_id());
        started.reserved_usd = Some(remote.reserved_usd);
        let session = RemoteSession { gateway: &remote.gateway, name: &started.session, node: self.number };
        let files = match self.files_to_upload(item, &task, &started.in_place) {
            Ok(files) => files,
            Err(cause) => return Ok(Some(ItemResult::refused(item, cause))),
        };
        let Some(admission) = abort.run_until_cancelled(pacer.admit(Some(remote.reserved_usd))).await else {
            return Ok(None);
        };
        let uploading = async {
            session.create(remote.model.as_deref(), task.requirements.attempts.limit() > 1).await?;
            for (path, content) in files {
                session.upload(&path, content).await?;
            }
            Ok(())
        };
        match abort.run_until_cancelled(uploading).await {
            Some(Ok(())) => {}
            stopped => {
                admission.settle(Some(0.0), false);
                return stopped.and_then(Result::err).map_or(Ok(None), |error| refusal(item, error));
            }
        }
        // From here on, a run after a kill only has to send the same turn again.
        batch.ledger.start(started.clone())?;
        self.follow(remote, item, &started, |cost_usd, has_run| {
            admission.settle(cost_usd, has_run);
            Ok(())
        })
        .await
    }

    /// Goes on with an item that a kill interrupted. The ledger still counts what was set aside for it.
    pub(super) async fn recover_remotely(
        &self,
        remote: &Remote,
        item: &Item,
        started: &Started,
    ) -> Result<Option<ItemResult>, Error> {
        let reserved = started.reserved_usd.unwrap_or_default();
        self.follow(remote, item, started, |cost_usd, _| {
            self.batch.ledger.spend(cost_usd.unwrap_or(reserved) - reserved)
        })
        .await
    }

    /// `settle` gets the item's cost, and whether the model answered.
    async fn follow(
        &self,
        remote: &Remote,
        item: &Item,
        started: &Started,
        settle: impl FnOnce(Option<f64>, bool) -> Result<(), Error>,
    ) -> Result<Option<ItemResult>, Error> {
        let batch = &self.batch;
        let session = RemoteSession { gateway: &remote.gateway, name: &started.session, node: self.number };
        let turn = remote.turn(item, &self.task(item)?);
        let report = match batch.abort.run_until_cancelled(session.finish_turn(&turn)).await {
            Some(Ok(report)) => report,
            // The item stays in the ledger, so the next run learns how it ended.
            None => return session.abort().await.map(|()| None).map_err(Error::other),
            Some(Err(error @ GatewayError::Refused { status, .. })) => {
                settle(Some(0.0), false)?;
                batch.ledger.drop_item(&item.key)?;
                // After a kill, the session may be gone, or the limits may differ. Then the item starts afresh.
                return if matches!(status, StatusCode::NOT_FOUND | StatusCode::CONFLICT) {
                    Ok(None)
                } else {
                    refusal(item, error)
                };
            }
            Some(Err(error)) => return Err(Error::other(error)),
        };
        let fetched = self.fetch_outputs(&session, item, &report).await?;
        settle(report.cost_usd, report.steps > 0)?;
        // If the model never answered, and not because of this request, every item would fail, as with a bad key.
        let is_common_fault = report.outcome == Outcome::Failed
            && report.steps == 0
            && !report.reason.as_deref().is_some_and(ModelError::blames_request);
        if is_common_fault {
            batch.pace.halt(Stop::Fault(report.reason.clone().unwrap_or_default()));
        }
        match fetched {
            Ok(()) if !is_common_fault && report.outcome != Outcome::Aborted => {
                self.conclude(item, &report, started).await.map(Some)
            }
            fetched => batch
                .ledger
                .drop_item(&item.key)
                .map(|()| fetched.err().map(|cause| ItemResult::refused(item, cause))),
        }
    }

    /// The inner error is the item's.
    async fn fetch_outputs(
        &self,
        session: &RemoteSession<'_>,
        item: &Item,
        report: &TurnReport,
    ) -> Result<Result<(), String>, Error> {
        self.scratch.remove().map_err(Error::other)?;
        let passed = report
            .artifacts
            .iter()
            .filter(|file| file.status == Status::Passed && report.outcome == Outcome::Completed);
        for path in passed.map(|file| &file.path) {
            if !bowline_workspace::inside_workspace(path)
                .is_ok_and(|inner| inner == *path && item.writes(Path::new(path)))
            {
                return Ok(Err(format!("the server delivered {path}, which is not one of its outputs")));
            }
            match session.download(Path::new(path)).await {
                Ok(content) => replace_file(&self.scratch.files.join(path), &content)?,
                Err(error @ GatewayError::Refused { .. }) => return Ok(Err(error.to_string())),
                Err(error) => return Err(Error::other(error)),
            }
        }
        Ok(Ok(()))
    }

    /// The files that the task names, with their content. The error says why the item cannot run.
    fn files_to_upload(
        &self,
        item: &Item,
        task: &Task,
        in_place: &[PathBuf],
    ) -> Result<Vec<(PathBuf, Vec<u8>)>, String> {
        let batch = &self.batch;
        if item.input.as_ref().is_some_and(|input| input.is_absolute()) {
            return Err("with --server, an input must be in this folder".to_owned());
        }
        let globs = task.requirements.protect.iter().map(String::as_str);
        let mut paths: BTreeSet<PathBuf> =
            item.files().chain(in_place).filter(|path| path.is_relative()).cloned().collect();
        for glob in globs.chain(INSTRUCTIONS) {
            let matched = sources::matching(glob, &batch.workspace).map_err(|error| error.to_string())?;
            paths.extend(
                matched
                    .into_iter()
                    .filter(|path| path.is_relative() && !batch.items.is_left_out(&batch.workspace, path)),
            );
        }
        let policy =
            batch.runtime.settings().file_policy(&batch.workspace).map_err(|error| error.to_string())?;
        // A prompt may name a file only to say that it must be left alone.
        let is_withheld = |path: &PathBuf| {
            let is_worked_on = item.input.as_ref() == Some(path) || in_place.contains(path);
            policy.may_read(path) != Access::Allow || (holds_secrets(path) && !is_worked_on)
        };
        for path in paths.extract_if(.., is_withheld) {
            tracing::warn!(?path, "a file that is denied or holds secrets is not uploaded");
        }
        let bytes: u64 = paths
            .iter()
            .filter_map(|path| batch.workspace.join(path).metadata().ok())
            .map(|metadata| metadata.len())
            .sum();
        if paths.len() > MAX_UPLOADS || bytes > MAX_UPLOAD_BYTES {
            return Err(format!(
                "with --server, an item has at most {MAX_UPLOADS} files, of {MAX_UPLOAD_BYTES} bytes in all"
            ));
        }
        let with_content = |path: PathBuf| match std::fs::read(batch.workspace.join(&path)) {
            Ok(content) => Ok((path, content)),
            Err(error) => Err(format!("{} cannot be read: {error}", path.display())),
        };
        paths.into_iter().map(with_content).collect()
    }
}

/// A refusal of something in the request fails the item. Any other stops the batch.
fn refusal(item: &Item, error: GatewayError) -> Result<Option<ItemResult>, Error> {
    match error {
        GatewayError::Refused {
            status: StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::PAYLOAD_TOO_LARGE,
            ..
        } => Ok(Some(ItemResult::refused(item, error.to_string()))),
        _ => Err(Error::other(error)),
    }
}
