//! The stored sessions that are served, whether or not they are open, and the folders that they work in.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bowline_core::log::Entry;
use bowline_core::store::{
    Document, DocumentKind, Relation, Scope, SessionInfo, SessionQuery, StoreError, stored_name,
};
use bowline_runtime::internal::{RuntimeExt, TurnHistory};
use cap_std::fs::Dir;
use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::clients::{Client, Clients};
use crate::backend::{Backend, FileUse};
use crate::error::HubError;

/// How many entries a reader of a log holds at a time, and the size at which it takes no further one.
pub(super) const PAGE_ENTRIES: usize = 32;
pub(super) const PAGE_BYTES: usize = 256 << 10;

/// Creates, finds and reads sessions in the store. Nothing here needs the session's writer.
pub struct SessionDirectory {
    backend: Backend,
    clients: Arc<Clients>,
}

#[derive(Clone, Debug, Default)]
pub struct NewSession {
    pub name: Option<String>,
    /// An absolute path, or one relative to the client's root. The default is that root. A missing folder is made.
    pub workspace: Option<PathBuf>,
    /// Without one, the session uses whichever model is the default when it opens.
    pub model: Option<String>,
    /// Whether each turn works on a private copy.
    pub is_isolated: bool,
}

/// The id of the model that a session's creator chose.
#[derive(Serialize, Deserialize)]
struct ChosenModel(String);

impl ChosenModel {
    const KEY: &str = "model";
}

impl Document for ChosenModel {
    const KIND: DocumentKind = DocumentKind::Settings;
}

/// Marks a session whose turns work on a private copy.
#[derive(Serialize, Deserialize)]
struct Isolated;

impl Isolated {
    const KEY: &str = "isolated";
}

impl Document for Isolated {
    const KIND: DocumentKind = DocumentKind::Settings;
}

impl SessionDirectory {
    pub(super) fn new(backend: Backend, clients: Arc<Clients>) -> Self {
        Self { backend, clients }
    }

    /// Stores a new session, without opening it.
    pub async fn create(&self, client: &Client, new: NewSession) -> Result<SessionInfo, HubError> {
        let model = new.model.map(|name| self.backend.model(Some(&name))).transpose()?;
        let mut info = SessionInfo::new(new.name, PathBuf::new())?;
        let backend = self.backend.clone();
        let root = client.root().to_owned();
        let requested = new.workspace.unwrap_or_default();
        info.workspace = spawn_blocking(move || prepare_workspace(&backend, &root, &requested)).await??;
        info.owner.clone_from(&client.scope().owner);
        let store = self.backend.store();
        store.create(&info, &[]).await?;
        if let Err(error) =
            self.store_choices(&info.id, model.map(|model| model.id().to_owned()), new.is_isolated).await
        {
            // Delete the session, or it would run in a way that nobody chose.
            if let Err(error) = store.delete(&info.id).await {
                warn!(session = %info.id, %error, "could not delete a session whose settings were not stored");
            }
            return Err(error.into());
        }
        Ok(info)
    }

    async fn store_choices(
        &self,
        id: &str,
        model: Option<String>,
        is_isolated: bool,
    ) -> Result<(), StoreError> {
        let store = self.backend.store();
        if let Some(model) = model {
            store.put_document(id, ChosenModel::KEY, &ChosenModel(model)).await?;
        }
        if is_isolated { store.put_document(id, Isolated::KEY, &Isolated).await } else { Ok(()) }
    }

    /// Finds or stores the session of this name, with the folder, the owner and the model of `like`.
    pub(super) async fn sibling(
        &self,
        like: &SessionInfo,
        name: String,
        is_isolated: bool,
    ) -> Result<SessionInfo, HubError> {
        let store = self.backend.store();
        let info = match store.find(&stored_name(like.owner.as_deref(), &name)).await? {
            Some(found) if found.workspace == like.workspace => found,
            _ => {
                let mut info = SessionInfo::new(Some(name), &like.workspace)?;
                info.owner.clone_from(&like.owner);
                store.create(&info, &[]).await?;
                info
            }
        };
        let is_isolated = is_isolated || self.is_isolated(&like.id).await?;
        self.store_choices(&info.id, self.chosen_model(&like.id).await?, is_isolated).await?;
        Ok(info)
    }

    pub async fn is_isolated(&self, id: &str) -> Result<bool, HubError> {
        Ok(self.backend.store().document::<Isolated>(id, Isolated::KEY).await?.is_some())
    }

    /// The client's session with this id or name.
    pub async fn find(&self, client: &Client, id_or_name: &str) -> Result<SessionInfo, HubError> {
        let found = client.scope().find(&**self.backend.store(), id_or_name).await?;
        found.ok_or_else(|| HubError::NoSession(id_or_name.to_owned()))
    }

    /// Selects the client's sessions, without their subagents.
    pub fn query(&self, client: &Client) -> SessionQuery {
        SessionQuery { relation: Relation::TopLevel, ..SessionQuery::new(client.scope().clone()) }
    }

    /// The served session with this id, whichever client it belongs to.
    pub(super) async fn find_any(&self, id: &str) -> Result<SessionInfo, HubError> {
        self.find(&self.clients.operator(), id).await
    }

    /// The entries of a session's log that follow the entry `after`, read a page at a time.
    pub fn entries(&self, id: &str, after: u64) -> impl Stream<Item = Result<Entry, StoreError>> {
        let pages = stream::try_unfold(after, move |after| async move {
            let page = self.backend.store().read_page(id, after, PAGE_ENTRIES, PAGE_BYTES).await?.entries;
            let last = page.last().map(|entry| entry.seq);
            Ok::<_, StoreError>(last.map(|last| (stream::iter(page.into_iter().map(Ok)), last)))
        });
        pages.try_flatten()
    }

    /// The model that a session was created with, if its creator chose one.
    pub async fn chosen_model(&self, id: &str) -> Result<Option<String>, HubError> {
        let stored = self.backend.store().document::<ChosenModel>(id, ChosenModel::KEY).await?;
        match stored.map(|stored| stored.value) {
            Some(Ok(ChosenModel(model))) => Ok(Some(model)),
            Some(Err(error)) => Err(HubError::CannotOpen(format!("its model cannot be read: {error}"))),
            None => Ok(None),
        }
    }

    /// Gives access to the changes of a session's turns, once its workspace has been checked.
    pub async fn history(&self, info: &SessionInfo) -> Result<TurnHistory, HubError> {
        let (_, scope) = self.workspace(info).await?;
        Ok(self.backend.0.for_scope(&scope).history())
    }

    /// A session's workspace, and the scope of the session's owner, in whose root the workspace lies. That is checked
    /// each time, because another session may have put a symlink in the folder's place.
    pub async fn workspace(&self, info: &SessionInfo) -> Result<(PathBuf, Scope), HubError> {
        let owner = self.clients.owner_of(info).await?;
        let scope = owner.scope().clone();
        let backend = self.backend.clone();
        let folder = info.workspace.clone();
        let checked = spawn_blocking(move || check_workspace(&backend, owner.root(), &folder)).await?;
        Ok((checked.map_err(|error| HubError::CannotOpen(error.to_string()))?, scope))
    }
}

/// Makes the requested folder if it is missing, checks it, and returns its real path.
fn prepare_workspace(backend: &Backend, root: &Path, requested: &Path) -> Result<PathBuf, HubError> {
    let folder = root.join(requested);
    if !folder.exists() {
        let below = folder.strip_prefix(root).map_err(|_| outside(requested))?;
        if below.components().any(|part| part == Component::ParentDir) {
            return Err(outside(requested));
        }
        backend.check_file_use(root, &folder, FileUse::Workspace)?;
        Dir::open_ambient_dir(root, cap_std::ambient_authority())
            .and_then(|root| root.create_dir_all(below))
            .map_err(|error| unusable(requested, error))?;
    }
    check_workspace(backend, root, &folder)
}

/// Returns the real path of `folder`, if that is an unprotected folder in `root`.
fn check_workspace(backend: &Backend, root: &Path, folder: &Path) -> Result<PathBuf, HubError> {
    let real = folder.canonicalize().map_err(|error| unusable(folder, error))?;
    if !real.starts_with(root) {
        return Err(outside(folder));
    }
    if !real.is_dir() {
        return Err(unusable(folder, std::io::ErrorKind::NotADirectory.into()));
    }
    if real != root {
        backend.check_file_use(root, &real, FileUse::Workspace)?;
    }
    Ok(real)
}

fn outside(folder: &Path) -> HubError {
    HubError::forbidden("workspace", format!("the workspace {folder:?} is outside the served folder"))
}

fn unusable(folder: &Path, error: std::io::Error) -> HubError {
    HubError::invalid("workspace", format!("the workspace {folder:?} cannot be used: {error}"))
}
