//! Opens, shows, switches and closes the chat's session.

use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::events_of;
use bowline_core::log::{OpenTurn, Record};
use bowline_core::store::{SessionInfo, Store, read_log};
use bowline_model::Model;
use bowline_runtime::internal::{RuntimeExt, SessionExt, SessionOptionsExt};
use bowline_runtime::{Runtime, Session, SessionOptions, StoreError};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::approval::Asker;
use super::question::AskUserTool;
use super::queue::EventSender;
use super::{Chat, SessionMessage};
use crate::output::{one_line, paint, printable};
use crate::sessions::{find, first_prompt, sessions_in, updated};
use crate::{Error, transcript};

const MAX_LISTED: usize = 20;
/// How much of its last turn a resumed session shows.
const RECAP_LINES: usize = 20;

pub struct SessionOpener {
    pub runtime: Runtime,
    pub workspace: PathBuf,
    /// The model that `/model` chose, in place of the runtime's.
    pub model: Option<Model>,
    pub messages: mpsc::Sender<SessionMessage>,
}

impl SessionOpener {
    pub fn model_id(&self) -> &str {
        self.model.as_ref().unwrap_or(self.runtime.model()).id()
    }

    pub async fn open(&self, name: Option<String>) -> Result<Session, Error> {
        let events = Mutex::new(EventSender::new(self.messages.clone()));
        let asker = Asker(Arc::new(self.messages.clone().into()));
        let mut options = SessionOptions::new(&self.workspace)
            .tool(Arc::new(AskUserTool(asker.clone())))
            .approver(asker)
            .on_event(move |event| events.lock().send(event));
        if let Some(name) = name {
            options = options.name(name);
        }
        if let Some(model) = &self.model {
            options = options.model(model.clone());
        }
        Ok(self.runtime.session(options).await?)
    }

    /// Closes the session, and returns whether it was kept. One that this chat created is deleted if it has
    /// neither a name nor a turn.
    pub async fn close(&self, session: Session, is_created_here: bool) -> bool {
        let info = session.agent_session().info().clone();
        let store = self.runtime.store();
        let is_disposable = is_created_here && info.name.is_none();
        session.close().await;
        if !is_disposable {
            return true;
        }
        match delete_if_empty(&**store, &info.id).await {
            Ok(is_deleted) => !is_deleted,
            Err(error) => {
                tracing::warn!(session = info.id, %error, "could not delete an unused session");
                true
            }
        }
    }
}

async fn delete_if_empty(store: &dyn Store, id: &str) -> Result<bool, StoreError> {
    let is_empty = store.head(id).await? == 0;
    if is_empty {
        store.delete(id).await?;
    }
    Ok(is_empty)
}

impl Chat {
    fn print_heading(&self) {
        let info = self.session.agent_session().info();
        let settings = self.opener.runtime.settings();
        let model = self.opener.model_id();
        let permissions = settings.config.permissions;
        let facts = format!("{model} · {permissions} permissions · session {}", info.label());
        self.screen.print(&format!("{} {}", paint("Bowline").bold(), paint(printable(&facts)).dim()));
    }

    /// Shows a session that has just been opened: its heading, its warnings and the end of its last turn.
    pub(super) async fn show_session(&mut self) -> Result<(), Error> {
        self.reader.set_commands(self.session.commands());
        self.print_heading();
        for warning in self.session.warnings() {
            self.screen.warn(warning);
        }
        let entries = read_log(&**self.opener.runtime.store(), self.session.id()).await?;
        let Some(last) = entries.iter().rposition(|entry| matches!(entry.record, Record::TurnStarted { .. }))
        else {
            return Ok(());
        };
        let events = events_of(&entries[last..], 0);
        let lines: Vec<_> = events.flat_map(|event| transcript::lines(&event, false)).collect();
        let skipped = lines.len().saturating_sub(RECAP_LINES);
        if skipped > 0 {
            self.screen.hint("… (`bowline sessions show` prints all of it)");
        }
        for line in &lines[skipped..] {
            self.screen.hint(line);
        }
        self.screen.print("");
        if OpenTurn::of(&entries).is_some() {
            self.screen.warn("This turn was interrupted. /continue goes on with it, and a prompt joins it.");
        }
        Ok(())
    }

    pub(super) async fn start_session(&mut self, name: Option<&str>) -> Result<(), Error> {
        match name {
            Some(name) if self.opener.runtime.store().find(name).await?.is_some() => {
                Err(StoreError::NameTaken(name.to_owned()).into())
            }
            name => self.switch(name.map(str::to_owned)).await,
        }
    }

    /// The folder's other sessions, as they are numbered.
    async fn others(&self) -> Result<Vec<SessionInfo>, Error> {
        let all = sessions_in(&**self.opener.runtime.store(), &self.opener.workspace, MAX_LISTED + 1).await?;
        Ok(all.into_iter().filter(|other| other.id != self.session.id()).take(MAX_LISTED).collect())
    }

    pub(super) async fn list_sessions(&mut self) -> Result<(), Error> {
        self.listed = self.others().await?;
        for (number, session) in (1..).zip(&self.listed) {
            let prompt = one_line(&first_prompt(&**self.opener.runtime.store(), session).await, 200);
            let label = paint(one_line(session.label(), 40)).cyan();
            let updated = paint(updated(session)).dim();
            let row = format!("{number:>3}  {label:<12}  {updated}  {prompt}");
            self.screen.print(&console::truncate_str(&row, self.screen.width(), "…"));
        }
        self.screen.hint(if self.listed.is_empty() {
            "This folder has no other session."
        } else {
            "/resume with a number or a name switches to one."
        });
        Ok(())
    }

    /// Switches to the session that has this number in the last list, or else this name or id.
    pub(super) async fn resume_session(&mut self, wanted: &str) -> Result<(), Error> {
        let numbered =
            wanted.parse::<usize>().ok().and_then(|number| self.listed.get(number.checked_sub(1)?));
        let wanted = numbered.map_or(wanted, |session| &session.id).to_owned();
        let found = find(&**self.opener.runtime.store(), wanted).await?;
        if found.id == self.session.id() {
            return Err(Error::usage("that session is the one that is open"));
        }
        self.switch(Some(found.label().to_owned())).await
    }

    /// Opens another session. If that fails, the present one stays open.
    async fn switch(&mut self, name: Option<String>) -> Result<(), Error> {
        self.ensure_idle()?;
        let opened = self.opener.open(name).await?;
        let was_created_here = std::mem::replace(&mut self.is_created_here, opened.is_new());
        self.opener.close(std::mem::replace(&mut self.session, opened), was_created_here).await;
        self.screen.print("");
        self.show_session().await
    }

    pub(super) async fn change_model(&mut self, name: &str) -> Result<(), Error> {
        let model = self.opener.runtime.settings().catalog.resolve(name).map_err(Error::usage)?;
        self.reopen(|opener| opener.model = Some(model)).await
    }

    pub(super) async fn change_permissions(&mut self, mode: &str) -> Result<(), Error> {
        let mode = mode.parse().map_err(Error::usage)?;
        self.reopen(|opener| opener.runtime = opener.runtime.with_permissions(mode)).await
    }

    /// Closes the session and opens it again, because its model and its permissions are fixed when it opens.
    async fn reopen(&mut self, change: impl FnOnce(&mut SessionOpener)) -> Result<(), Error> {
        self.ensure_idle()?;
        if !self.session.activity().await.background.is_empty() {
            return Err(Error::usage("that would stop the work in the background, which /jobs shows"));
        }
        change(&mut self.opener);
        let label = self.session.agent_session().info().label().to_owned();
        self.session.clone().close().await;
        let reopened = self.opener.open(Some(label)).await;
        self.is_leaving = reopened.is_err();
        let reopened = reopened?;
        if reopened.id() != self.session.id() {
            self.outputs.clear();
        }
        self.session = reopened;
        self.print_heading();
        Ok(())
    }

    pub(super) fn ensure_idle(&self) -> Result<(), Error> {
        if self.is_busy() {
            return Err(Error::usage("a turn is running; wait for it, or abort it with Ctrl-C"));
        }
        Ok(())
    }
}

/// The name as a shell reads it back.
pub fn shell_word(name: &str) -> String {
    let name = printable(name);
    if name.chars().all(|character| character.is_alphanumeric() || "-_./".contains(character)) {
        name
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}
