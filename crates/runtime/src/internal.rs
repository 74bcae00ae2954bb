//! What Bowline's own command line and gateway need beyond the stable API.
//!
//! The `bowline` crate does not re-export this module. The extra methods of the stable types are therefore in
//! traits: an inherent `pub fn` would become part of the stable API together with its type.

use std::path::Path;
use std::sync::Arc;

use bowline_agent::OutsideAgent;
use bowline_agent::consult::{Helper, HelperCaller};
use bowline_agent::schedule::Schedules;
use bowline_core::Observer;
use bowline_core::store::{Scope, SessionInfo, Store};
use bowline_model::{Client, Model};
use bowline_plugins::mcp::ServerConfig;
use bowline_workspace::Scratch;
use serde_json::Value;

pub use bowline_contracts::{named_scripts, sha256, sha256_at};

pub use crate::changes::{TurnHistory, TurnName};
pub use crate::config::{Config, Limits, Sandbox};
pub use crate::home::Home;
pub use crate::instructions::Instructions;
pub use crate::mcp::McpServerList;
pub use crate::models::{ENDPOINT_KEY_VARIABLE, ModelChoice};
pub use crate::person::{NO_PERSON, is_own_child};
pub use crate::plugins::PluginSet;
use crate::settings::Served;
pub use crate::settings::Settings;
pub use crate::store_location::StoreLocation;
pub use crate::task_file::{CheckEntry, TaskFile, Values};
#[cfg(feature = "traces")]
pub use crate::traces::run_then_flush_traces;
pub use crate::user_file::{deserialize_duration, parse_age, parse_duration, parse_toml, read_text};
use crate::{Approver, Error, Runtime, RuntimeBuilder, Session, SessionOptions};

pub trait RuntimeExt {
    fn settings(&self) -> &Settings;
    fn store(&self) -> &Arc<dyn Store>;
    /// The model of every session that does not name its own.
    fn model(&self) -> &Model;
    fn schedules(&self) -> Schedules;

    fn history(&self) -> TurnHistory;
    /// The same server's runtime, confined to the sessions and the root of one named token.
    fn for_scope(&self, scope: &Scope) -> Runtime;
    /// The same runtime, with another permission mode for the sessions that it opens.
    fn with_permissions(&self, permissions: crate::Permissions) -> Runtime;
    /// A line for each allow, ask and deny rule that holds in a folder.
    fn describe_rules(&self, workspace: &Path) -> Result<Vec<String>, Error>;
    /// A helper that sees the sessions below a server's root, or all sessions outside a server.
    fn helper(&self, caller: HelperCaller) -> Result<Helper, Error>;
    /// Sets the MCP servers that an editor has named for a session. They start when it is next opened.
    fn set_editor_servers(&self, session: &str, servers: Vec<(String, Value)>);
    /// Fails on a setting that would make every session in `workspace` fail, so that a server can refuse to
    /// start instead.
    fn check_settings(&self, workspace: &Path) -> Result<(), Error>;
}

impl RuntimeExt for Runtime {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn store(&self) -> &Arc<dyn Store> {
        &self.services.store
    }

    fn model(&self) -> &Model {
        &self.services.model
    }

    fn schedules(&self) -> Schedules {
        self.new_schedules()
    }

    fn history(&self) -> TurnHistory {
        self.turn_history()
    }

    fn for_scope(&self, scope: &Scope) -> Runtime {
        if scope.owner.is_none() {
            return self.clone();
        }
        Runtime { settings: Arc::new(self.settings.for_token(scope)), services: self.services.clone() }
    }

    fn with_permissions(&self, permissions: crate::Permissions) -> Runtime {
        let mut settings = Settings::clone(&self.settings);
        settings.config.permissions = permissions;
        Runtime { settings: Arc::new(settings), services: self.services.clone() }
    }

    fn describe_rules(&self, workspace: &Path) -> Result<Vec<String>, Error> {
        let rules = self.settings.rules(workspace, &PluginSet::find(&self.settings.places(workspace))?)?;
        Ok(rules.iter().map(|rule| rule.describe()).collect())
    }

    fn helper(&self, caller: HelperCaller) -> Result<Helper, Error> {
        self.new_helper(caller)
    }

    fn set_editor_servers(&self, session: &str, servers: Vec<(String, Value)>) {
        self.services.editor_servers.set(session, servers);
    }

    fn check_settings(&self, workspace: &Path) -> Result<(), Error> {
        self.settings.policy(workspace, &PluginSet::find(&self.settings.places(workspace))?)?;
        let models = std::iter::once(&self.services.model).chain(&self.services.fallbacks);
        Ok(bowline_agent::check_limits(self.settings.config.limits.into(), models)?)
    }
}

pub trait BuilderExt {
    /// Marks the runtime as a server's. Tools may read only below `root`, and `token` is kept from them and
    /// from the sessions' logs.
    fn served(self, root: &Path, token: &str) -> RuntimeBuilder;
    fn sandbox(self, sandbox: Sandbox) -> RuntimeBuilder;
    /// Adds an MCP server as if it were in `config.toml`.
    fn mcp_server(self, name: String, server: ServerConfig) -> RuntimeBuilder;
    /// Reads the configuration, without choosing a model or opening the store.
    fn settings(&self) -> Result<Settings, Error>;
    /// Builds the runtime with settings that the caller took from [`Self::settings`] and changed.
    fn build_with(self, settings: Settings) -> impl Future<Output = Result<Runtime, Error>> + Send;
}

impl BuilderExt for RuntimeBuilder {
    fn served(mut self, root: &Path, token: &str) -> Self {
        let scope = Scope { root: Some(root.to_owned()), owner: None };
        self.served = Some(Served { scope, root: root.to_owned(), token: token.to_owned() });
        self
    }

    fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = Some(sandbox);
        self
    }

    fn mcp_server(mut self, name: String, server: ServerConfig) -> Self {
        self.mcp_servers.push((name, server));
        self
    }

    fn settings(&self) -> Result<Settings, Error> {
        self.load_settings()
    }

    async fn build_with(self, settings: Settings) -> Result<Runtime, Error> {
        self.start(settings).await
    }
}

pub trait SessionOptionsExt {
    /// Opens exactly this stored session, and never creates one.
    fn stored(self, info: SessionInfo) -> SessionOptions;
    /// Uses this model in place of the runtime's.
    fn model(self, model: Model) -> SessionOptions;
    fn shared_approver(self, approver: Arc<dyn Approver>) -> SessionOptions;
    fn observer(self, observer: Observer) -> SessionOptions;
    fn tool(self, tool: Arc<dyn bowline_core::Tool>) -> SessionOptions;
    /// Makes the session an item of a batch, which works in this copy and sends its requests through this client.
    fn batch_item(self, scratch: Scratch, client: Client) -> SessionOptions;
    /// Like [`SessionOptions::isolate`], for a session that can still be woken.
    fn on_private_copy(self, is_isolated: bool) -> SessionOptions;
    /// Has this program do the work of each turn, in place of the model.
    fn outside_agent(self, agent: Arc<dyn OutsideAgent>) -> SessionOptions;
}

impl SessionOptionsExt for SessionOptions {
    fn stored(self, info: SessionInfo) -> Self {
        Self { stored: Some(info), ..self }
    }

    fn model(self, model: Model) -> Self {
        Self { model: Some(model), ..self }
    }

    fn shared_approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    fn observer(self, observer: Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }

    fn tool(mut self, tool: Arc<dyn bowline_core::Tool>) -> Self {
        self.tools.push(tool);
        self
    }

    fn batch_item(self, scratch: Scratch, client: Client) -> Self {
        Self { batch_item: Some((scratch, client)), ..self.without_wake_ups() }
    }

    fn on_private_copy(self, is_isolated: bool) -> Self {
        Self { is_isolated, ..self }
    }

    fn outside_agent(self, agent: Arc<dyn OutsideAgent>) -> Self {
        Self { outside_agent: Some(agent), ..self }
    }
}

pub trait SessionExt {
    fn agent_session(&self) -> &bowline_agent::Session;
    /// Whether opening the session created it.
    fn is_new(&self) -> bool;
}

impl SessionExt for Session {
    fn agent_session(&self) -> &bowline_agent::Session {
        &self.inner
    }

    fn is_new(&self) -> bool {
        self.is_new
    }
}
