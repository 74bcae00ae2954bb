//! Runs items one after another in one copy of the workspace, and brings over the outputs of those that pass.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_contracts::{ALLOW_EXISTING, name_some, sha256_at};
use bowline_core::log::{OpenTurn, Record};
use bowline_core::panics::blocking;
use bowline_core::store::{SessionInfo, read_log};
use bowline_core::{Change, ChangeKind, Requirements};
use bowline_runtime::internal::{RuntimeExt, SessionOptionsExt};
use bowline_runtime::{ContractError, Outcome, SessionOptions, Status, Task, TaskError, TurnReport};
use bowline_workspace::Scratch;

use super::Batch;
use super::decision::Decision;
use super::items::Item;
use super::ledger::{Ended, Hashes, Started};
use super::pacer::{Stop, rounded};
use super::results::ItemResult;
use crate::Error;
use crate::report::failure_text;

pub struct Worker {
    pub(super) batch: Arc<Batch>,
    pub(super) number: usize,
    pub(super) scratch: Scratch,
    /// Whether the copy holds the shared files and nothing else.
    is_clean: bool,
}

/// Takes items from the queue until it is empty, or the batch has to stop.
pub async fn run(batch: Arc<Batch>, number: usize) -> Result<(), Error> {
    let mut worker = Worker { scratch: batch.scratch(number), batch: batch.clone(), number, is_clean: false };
    while !batch.abort.is_cancelled() && batch.pace.stop().is_none() {
        let Some((position, _)) = batch.queue.lock().pop_front() else { break };
        let item = &batch.items.all[position];
        // A person may have edited its output since the batch began.
        let decision = Decision::of(item, &batch.workspace, &batch.ledger, batch.is_redo);
        let result = match ItemResult::without_work(item, &decision, &batch.ledger) {
            Some(result) => Ok(Some(result)),
            None if decision == Decision::Edited => worker.judge(item).await,
            None => worker.work(item).await,
        };
        batch.report(position, result)?;
    }
    Ok(())
}

/// Goes on with an item that a kill interrupted, so that nothing is paid for twice. One that cannot go on stays in the queue.
pub async fn recover(batch: Arc<Batch>, started: Started) -> Result<(), Error> {
    let is_same = |(position, _): &(usize, Decision)| {
        let item = &batch.items.all[*position];
        (&item.key, &item.fingerprint) == (&started.key, &started.fingerprint)
    };
    let position = batch.queue.lock().iter().find(|entry| is_same(entry)).map(|(position, _)| *position);
    let worker = Worker {
        scratch: batch.scratch(started.copy),
        batch: batch.clone(),
        number: started.copy,
        is_clean: false,
    };
    let is_in_same_place = started.reserved_usd.is_some() == batch.remote.is_some();
    let Some(position) = position.filter(|_| is_in_same_place) else {
        return batch.ledger.drop_item(&started.key);
    };
    let item = &batch.items.all[position];
    let result = match &batch.remote {
        Some(remote) => worker.recover_remotely(remote, item, &started).await,
        None => worker.resume(item, &started).await,
    };
    if matches!(result, Ok(Some(_))) {
        batch.queue.lock().retain(|(other, _)| *other != position);
    }
    batch.report(position, result)
}

impl Batch {
    /// An error is one that every item would meet, so it stops the batch.
    fn report(&self, position: usize, result: Result<Option<ItemResult>, Error>) -> Result<(), Error> {
        let result = result.inspect_err(|error| self.pace.halt(Stop::Fault(error.to_string())))?;
        result.into_iter().for_each(|result| self.results.add(position, result));
        self.results.show_spend(self.pace.spent());
        Ok(())
    }
}

impl Worker {
    pub(super) fn task(&self, item: &Item) -> Result<Task, Error> {
        Ok(self.batch.flags.task_of(self.batch.items.template.clone().filled(&item.values)?))
    }

    /// Puts the item's own files in the copy. The inner error is the item's: one of them could not be read.
    async fn prepare(&mut self, files: Vec<PathBuf>) -> Result<Result<(), String>, Error> {
        let batch = self.batch.clone();
        let scratch = self.scratch.clone();
        let is_clean = std::mem::take(&mut self.is_clean);
        blocking(move || {
            if !is_clean {
                scratch
                    .fill(&|path| batch.items.is_left_out(&batch.workspace, path))
                    .map_err(Error::other)?;
            }
            Ok(files.iter().try_for_each(|path| scratch.add(path)).map_err(|error| error.to_string()))
        })
        .await
    }

    /// Returns `None` if the item got no verdict, through no fault of its own.
    async fn work(&mut self, item: &Item) -> Result<Option<ItemResult>, Error> {
        let batch = self.batch.clone();
        let earlier = batch.ledger.ended(&item.key);
        let outputs = item
            .plain_outputs()
            .map(PathBuf::from)
            .chain(item.own_files.iter().cloned())
            .chain(item.input.clone().filter(|input| item.writes(input)));
        let outputs = outputs.chain(earlier.iter().flat_map(|ended| ended.outputs.keys().cloned()));
        let existing: Hashes = outputs
            .filter_map(|path| sha256_at(&batch.workspace.join(&path)).map(|hash| (path, hash)))
            .collect();
        let in_place: Vec<PathBuf> =
            existing.keys().filter(|path| item.edits_in_place(path, earlier.as_ref())).cloned().collect();
        let mut added = batch.items.to_add(item, &batch.workspace);
        added.extend_from_slice(&in_place);
        let mut started = Started {
            key: item.key.clone(),
            fingerprint: item.fingerprint.clone(),
            session: String::new(),
            copy: self.number,
            existing,
            in_place,
            reserved_usd: None,
        };
        if let Some(remote) = &batch.remote {
            return self.work_remotely(remote, item, started).await;
        }
        if let Err(cause) = self.prepare(added.clone()).await? {
            return Ok(Some(ItemResult::refused(item, cause)));
        }
        let info = batch.session.new_child().await?;
        let id = info.id.clone();
        started.session.clone_from(&id);
        batch.ledger.start(started.clone())?;
        let result = self.run_turn(item, info, self.task(item)?.id(&id), &started).await?;

        added.retain(|path| batch.items.is_left_out(&batch.workspace, path));
        let scratch = self.scratch.clone();
        let cleared = blocking(move || scratch.clear(&id, &id, &added)).await;
        self.is_clean = cleared
            .inspect_err(|error| tracing::warn!(%error, "could not clear a copy, so it is made anew"))
            .unwrap_or(false);
        Ok(result)
    }

    /// Returns `None` if the item has to start afresh.
    async fn resume(&self, item: &Item, started: &Started) -> Result<Option<ItemResult>, Error> {
        let start_afresh = || self.batch.ledger.drop_item(&started.key).map(|()| None);
        let store = self.batch.runtime.store();
        let Some(info) = store.find(&started.session).await?.filter(|_| self.scratch.files.is_dir()) else {
            return start_afresh();
        };
        let log = read_log(&**store, &info.id).await?;
        // A call that was cut off may have done half of its work, so such an item starts afresh.
        if OpenTurn::of(&log).is_some_and(|turn| turn.unanswered.is_empty()) {
            return self.run_turn(item, info, Task::resume(), started).await;
        }
        let completed = log.into_iter().rev().find_map(|entry| match entry.record {
            Record::TurnFinished(report) if report.outcome == Outcome::Completed => Some(report),
            _ => None,
        });
        let Some(report) = completed else { return start_afresh() };
        self.conclude(item, &report, started).await.map(Some)
    }

    async fn run_turn(
        &self,
        item: &Item,
        info: SessionInfo,
        task: Task,
        started: &Started,
    ) -> Result<Option<ItemResult>, Error> {
        let batch = &self.batch;
        let abort = batch.abort.child_token();
        let (pacer, _running) = batch.pace.for_item(abort.clone());
        let client = batch.runtime.settings().client.paced_by(pacer.clone());
        let options =
            SessionOptions::new(&batch.workspace).stored(info).batch_item(self.scratch.clone(), client);
        let session = batch.runtime.session(options).await?;
        batch.results.warn_once(session.warnings());
        let finished = session.run(task.abort_on(&abort)).await;
        session.close().await;
        match finished {
            Ok(report)
                if report.outcome == Outcome::Aborted
                    || (report.outcome == Outcome::Failed && pacer.blames_provider()) =>
            {
                batch.ledger.drop_item(&item.key).map(|()| None)
            }
            Ok(report) => self.conclude(item, &report, started).await.map(Some),
            Err(error) => {
                batch.ledger.drop_item(&item.key)?;
                if is_about_item(&error, item) {
                    Ok(Some(ItemResult::refused(item, error.to_string())))
                } else {
                    Err(error.into())
                }
            }
        }
    }

    /// Delivers the outputs of a turn that passed, and only then notes in the ledger that the item has ended.
    pub(super) async fn conclude(
        &self,
        item: &Item,
        report: &TurnReport,
        started: &Started,
    ) -> Result<ItemResult, Error> {
        let batch = &self.batch;
        let earlier = batch.ledger.ended(&item.key);
        let passed = report.artifacts.iter().filter(|file| file.status == Status::Passed);
        let outputs: Hashes =
            passed.filter_map(|file| Some((PathBuf::from(&file.path), file.sha256.clone()?))).collect();
        let (outcome, reason) = match report.outcome {
            Outcome::Completed if let Some(cause) = self.missed_work(item, report).await? => {
                (Outcome::ArtifactsFailed, Some(cause))
            }
            Outcome::Completed if let Some(path) = self.lost_file(item, &outputs, started)? => (
                Outcome::ArtifactsFailed,
                Some(format!(
                    "it removed {}, and no output holds a copy; --allow-edit permits that",
                    path.display()
                )),
            ),
            Outcome::Completed => match self.deliver(&outputs, earlier.as_ref(), started).await? {
                None => (Outcome::Completed, None),
                Some(cause) => (Outcome::Failed, Some(cause)),
            },
            outcome => (outcome, Some(failure_text(report))),
        };
        let mut ended = Ended {
            fingerprint: item.fingerprint.clone(),
            outcome,
            session: report.session.clone(),
            cost_usd: report.cost_usd.map(rounded),
            outputs,
            replaced: started.existing.clone(),
            in_place: started.in_place.clone(),
            answer: report.output.clone(),
            is_redone: batch.is_redo,
        };
        if outcome != Outcome::Completed {
            // What an earlier run delivered is still there, and must still be told from a person's edit.
            ended.outputs.clear();
            if let Some(earlier) = earlier {
                ended.replaced.retain(|path, _| started.in_place.contains(path));
                ended.replaced.extend(earlier.replaced);
                ended.outputs = earlier.outputs;
            }
            ended.answer = None;
        } else {
            // A file of the person's stays theirs under a new name.
            let is_persons = |hash: &String| {
                started.in_place.iter().any(|path| {
                    started.existing.get(path) == Some(hash)
                        && sha256_at(&batch.workspace.join(path)).as_ref() != Some(hash)
                })
            };
            let renamed = ended.outputs.iter().filter(|(_, hash)| is_persons(hash));
            ended.in_place.extend(renamed.map(|(path, _)| path.clone()));
            // A file that it removed is from now on expected to be absent.
            ended
                .replaced
                .retain(|path, _| !started.in_place.contains(path) || batch.workspace.join(path).exists());
        }
        batch.ledger.end(&item.key, ended.clone())?;
        Ok(ItemResult { reason, ..ItemResult::of(item, ended) })
    }

    /// A file of the person's that delivering the item's outputs would delete.
    fn lost_file<'a>(
        &self,
        item: &Item,
        outputs: &Hashes,
        started: &'a Started,
    ) -> Result<Option<&'a PathBuf>, Error> {
        let is_lost = |path: &&PathBuf| {
            self.batch.remote.is_none()
                && !self.scratch.files.join(path).exists()
                && !outputs.values().any(|hash| Some(hash) == started.existing.get(*path))
        };
        let lost: Vec<&PathBuf> = started.in_place.iter().filter(is_lost).collect();
        if lost.is_empty() {
            return Ok(None);
        }
        let allowed = bowline_workspace::PathPatterns::new(&self.task(item)?.requirements.allow_edit)
            .map_err(Error::usage)?;
        Ok(lost.into_iter().find(|path| !allowed.matches(path)))
    }

    /// Only declared outputs arrive. Returns why the item is not done without its other changes, if it is not.
    async fn missed_work(&self, item: &Item, report: &TurnReport) -> Result<Option<String>, Error> {
        let batch = &self.batch;
        let others: Vec<&Change> =
            report.changes.iter().filter(|change| !item.writes(Path::new(&change.path))).collect();
        if others.is_empty() {
            return Ok(None);
        }
        let mut requirements = self.task(item)?.requirements;
        let names: Vec<String> = others.iter().map(|change| change.path.clone()).collect();
        let advice = format!("it also changed {}; only what --expect names arrives", name_some(&names));
        if item.outputs.is_empty() && requirements.output_schema.is_none() {
            return Ok(Some(advice.replacen("also ", "", 1)));
        }
        // Only checks can show that it is done without an edit, and a server's cannot run again here.
        if requirements.checks.is_empty() || batch.remote.is_some() {
            return Ok(others.iter().any(|change| change.kind != ChangeKind::Added).then_some(advice));
        }
        let scratch = self.scratch.clone();
        blocking(move || names.iter().try_for_each(|path| scratch.put_back(Path::new(path))))
            .await
            .map_err(Error::other)?;
        requirements.contracts.clear();
        requirements.protect.clear();
        let again = self.verify(requirements).await?;
        Ok((again.outcome != Outcome::Completed)
            .then(|| format!("{advice}, and with that alone it {}", failure_text(&again))))
    }

    /// Judges the copy as it is. It asks no model, so there is no review.
    async fn verify(&self, mut requirements: Requirements) -> Result<TurnReport, Error> {
        for contract in &mut requirements.contracts {
            contract.options.insert(ALLOW_EXISTING.to_owned(), true.into());
        }
        requirements.checks.iter_mut().for_each(|check| check.is_hidden = false);
        let Batch { runtime, workspace, abort, .. } = &*self.batch;
        Ok(runtime.settings().verify_copy(workspace, &self.scratch.files, requirements, abort).await?)
    }

    /// Returns why the outputs were not brought over, if they were not.
    async fn deliver(
        &self,
        outputs: &Hashes,
        earlier: Option<&Ended>,
        started: &Started,
    ) -> Result<Option<String>, Error> {
        let workspace = &self.batch.workspace;
        // What an earlier run wrote and this one did not would pass for this run's work.
        let outdated = earlier.iter().flat_map(|ended| ended.outputs.keys()).filter(|path| {
            !outputs.contains_key(*path)
                && started.existing.contains_key(*path)
                && !self.scratch.files.join(path).exists()
                && !started.in_place.contains(path)
        });
        let is_local = self.batch.remote.is_none();
        let moved =
            started.in_place.iter().filter(|path| is_local && !self.scratch.files.join(path).exists());
        let files: Vec<PathBuf> = outputs.keys().chain(outdated).chain(moved).cloned().collect();
        for path in &files {
            if sha256_at(&self.scratch.files.join(path)).as_ref() != outputs.get(path) {
                return Ok(Some(format!("{} changed after it was judged", path.display())));
            }
            let now = sha256_at(&workspace.join(path));
            if now.is_some()
                && now.as_ref() != started.existing.get(path)
                && now.as_ref() != outputs.get(path)
            {
                return Ok(Some(format!(
                    "it passed, but someone else has written {}, which is left alone",
                    path.display()
                )));
            }
        }
        let blocked = if files.is_empty() {
            Vec::new()
        } else {
            self.batch.session.deliver(&self.scratch, files).await?
        };
        Ok((!blocked.is_empty()).then(|| format!("it passed, but {} is in the way", blocked.join(", "))))
    }

    /// Judges the outputs as a person has left them.
    async fn judge(&mut self, item: &Item) -> Result<Option<ItemResult>, Error> {
        let batch = self.batch.clone();
        let Some(ended) = batch.ledger.ended(&item.key) else { return self.work(item).await };
        let mut outputs: BTreeSet<PathBuf> =
            ended.outputs.keys().cloned().chain(item.plain_outputs().map(PathBuf::from)).collect();
        outputs.extend(item.own_files.iter().cloned());
        outputs.retain(|path| batch.workspace.join(path).is_file());
        let outputs = Vec::from_iter(outputs);
        if let Err(cause) =
            self.prepare([batch.items.to_add(item, &batch.workspace), outputs.clone()].concat()).await?
        {
            return Ok(Some(ItemResult::refused(item, cause)));
        }
        let report = self.verify(self.task(item)?.requirements).await?;
        let reason = (report.outcome != Outcome::Completed)
            .then(|| format!("as you have edited it: {}", failure_text(&report)));
        let result = ItemResult {
            outcome: Some(report.outcome),
            reason,
            skipped: true,
            outputs,
            ..ItemResult::of(item, ended)
        };
        Ok((report.outcome != Outcome::Aborted).then_some(result))
    }
}

/// Whether a task was refused for something that came from the item's own values. Otherwise every item would be refused.
fn is_about_item(error: &bowline_runtime::Error, item: &Item) -> bool {
    let bowline_runtime::Error::Task(refusal) = error else { return false };
    let has_value =
        |text: &str| item.values.iter().any(|(_, value)| bowline_contracts::has_word(text, value));
    match refusal {
        TaskError::EmptyPrompt
        | TaskError::PromptTooLong
        | TaskError::Contract(ContractError::PassesAlready) => true,
        TaskError::Contract(
            ContractError::MissingProgram { name: text, .. } | ContractError::NothingProtected(text),
        ) => has_value(text),
        TaskError::Contract(ContractError::Invalid { cause, .. }) => {
            cause.starts_with("the path") || cause.contains("cannot be read")
        }
        _ => false,
    }
}
