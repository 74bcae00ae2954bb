//! All that the gateway asks of the runtime: the store, models, file permissions, and sessions that are ready to run.

use std::path::Path;
use std::sync::Arc;

use bowline_agent::Session;
use bowline_agent::consult::{Consent, Helper, HelperCaller};
use bowline_agent::schedule::Schedules;
use bowline_core::store::{Scope, SessionInfo, Store};
use bowline_core::{Approver, Limits, Observer};
use bowline_model::Model;
use bowline_runtime::internal::{NO_PERSON, RuntimeExt, SessionExt, SessionOptionsExt, is_own_child};
use bowline_runtime::{Permissions, Runtime, SessionOptions};
use bowline_tools::Access;
use serde::{Deserialize, Serialize};
use tracing::{debug, warn};

use crate::error::{HubError, first_line};

/// The runtime, in the gateway's terms and with its errors. Clones share everything.
#[derive(Clone)]
pub struct Backend(pub Runtime);

/// What a client wants to do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileUse {
    Download,
    Upload,
    /// Make it a session's workspace.
    Workspace,
}

/// How to open a stored session.
pub struct OpenOptions {
    /// The model's name. `None` is the runtime's default.
    pub model: Option<String>,
    pub is_isolated: bool,
    /// Limits what the session's tools may read, and which sessions it may consult.
    pub scope: Scope,
    pub approver: Arc<dyn Approver>,
    pub observer: Observer,
}

/// What was found while a session opened, for a person who connects to it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StartupInfo {
    pub warnings: Vec<String>,
    pub commands: Vec<SlashCommand>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SlashCommand {
    pub name: String,
    pub description: String,
    pub hint: Option<String>,
}

impl Backend {
    pub fn store(&self) -> &Arc<dyn Store> {
        self.0.store()
    }

    pub fn schedules(&self) -> Schedules {
        self.0.schedules()
    }

    /// The limits of a turn that sets none. They are also the most that a client may set.
    pub fn limits(&self) -> Limits {
        self.0.settings().config.limits.into()
    }

    /// The model with this name, or with `None` the default model.
    pub fn model(&self, name: Option<&str>) -> Result<Model, HubError> {
        let default = self.0.model();
        let bare_name = default.id().split_once('/').map(|(_provider, bare_name)| bare_name);
        match name {
            Some(name) if name != default.id() && Some(name) != bare_name => {
                self.0.settings().catalog.resolve(name).map_err(|error| HubError::invalid("model", error))
            }
            _ => Ok(default.clone()),
        }
    }

    /// Fails unless a client may use `path`, which lies in `workspace`. It reads files, so it blocks.
    pub fn check_file_use(&self, workspace: &Path, path: &Path, usage: FileUse) -> Result<(), HubError> {
        let settings = self.0.settings();
        // Without a server the client is the person's own editor, which may work in any folder, as `run` may.
        if usage == FileUse::Workspace && settings.served.is_none() {
            return Ok(());
        }
        if usage == FileUse::Upload && settings.config.permissions == Permissions::ReadOnly {
            return Err(HubError::forbidden("path", "this server is read-only, so it takes no uploads"));
        }
        let policy = settings.file_policy(workspace)?;
        let access = if usage == FileUse::Download { policy.may_read(path) } else { policy.may_write(path) };
        if access == Access::Allow {
            return Ok(());
        }
        let field = if usage == FileUse::Workspace { "workspace" } else { "path" };
        let shown = path.strip_prefix(workspace).unwrap_or(path);
        Err(HubError::forbidden(field, format!("{shown:?} is protected, or leads out of the served folder")))
    }

    pub async fn forget_snapshots(&self, deleted: &SessionInfo) {
        self.0.settings().forget_snapshots(deleted).await;
    }

    /// Sets the MCP servers that an editor has named for a session, by name and in the form of `.mcp.json`.
    pub fn set_editor_servers(&self, session: &str, servers: Vec<(String, serde_json::Value)>) {
        self.0.set_editor_servers(session, servers);
    }

    /// Makes this process the writer of a stored session.
    pub async fn open(
        &self,
        info: SessionInfo,
        options: OpenOptions,
    ) -> Result<(Session, StartupInfo), HubError> {
        let model =
            self.model(options.model.as_deref()).map_err(|error| HubError::CannotOpen(error.to_string()))?;
        let session_options = SessionOptions::new(&info.workspace)
            .stored(info)
            .model(model)
            .on_private_copy(options.is_isolated)
            .shared_approver(options.approver)
            .observer(options.observer);
        let session = self.0.for_scope(&options.scope).session(session_options).await?;
        for warning in session.warnings() {
            warn!(session = %session.id(), warning = without_quoted_values(warning), "the session opened with a warning");
            debug!(session = %session.id(), warning, "the whole warning");
        }
        let commands = session.commands().iter().cloned().map(|command| SlashCommand {
            name: command.name,
            description: command.description,
            hint: command.argument_hint,
        });
        let startup = StartupInfo { warnings: session.warnings().to_vec(), commands: commands.collect() };
        Ok((session.agent_session().clone(), startup))
    }

    /// The helper for a client's question. `allows_cost` says whether the client has agreed to pay for it.
    pub fn helper(
        &self,
        caller: HelperCaller,
        scope: &Scope,
        allows_cost: bool,
    ) -> Result<(Helper, Consent), HubError> {
        if allows_cost && is_own_child() {
            return Err(HubError::forbidden("allowCost", format!("allowCost {NO_PERSON}")));
        }
        let consent = if allows_cost {
            Consent::Given
        } else {
            Consent::Sought { session: None, approver: None, budget: 0 }
        };
        let helper =
            self.0.for_scope(scope).helper(caller).map_err(|error| HubError::Internal(error.to_string()))?;
        Ok((helper, consent))
    }
}

/// The first line of a warning, without what it has in double quotes or backticks. That may be a value from a
/// plugin's settings, such as a key, and the default log must not hold those.
fn without_quoted_values(warning: &str) -> String {
    let line = first_line(warning);
    match (line.find(['"', '`']), line.rfind(['"', '`'])) {
        (Some(first), Some(last)) if !line[first..].starts_with("`bowline ") => {
            format!("{}…{}", &line[..first], if last > first { &line[last + 1..] } else { "" })
        }
        _ => line.to_owned(),
    }
}
