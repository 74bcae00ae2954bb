//! A runtime's settings, and what is derived from them: the model, the secrets and the tools' policy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::Secrets;
use bowline_core::store::{Scope, SessionInfo, Store};
use bowline_model::{Catalog, Client, Model, is_placeholder_key};
use bowline_plugins::SearchPaths;
use bowline_tools::{Policy, PolicyOptions};

use crate::config::{Config, Sandbox};
use crate::home::Home;
use crate::models::{self, ModelChoice};
use crate::plugins::PluginSet;
use crate::store_location::{self, StoreLocation};
use crate::{Effort, Error, Permissions, traces};

/// `config.toml`, with the builder's choices laid over it.
#[derive(Clone)]
pub struct Settings {
    pub home: Home,
    pub config: Config,
    pub catalog: Arc<Catalog>,
    pub client: Client,
    /// The plugin folders that were named with `--plugin` or on the builder.
    pub plugins: Vec<PathBuf>,
    /// Whether a project's plugins are trusted without `bowline trust`.
    pub trust: bool,
    /// The ids of the domains that apply to every prompt.
    pub required_domains: Vec<String>,
    pub served: Option<Served>,
    pub store: StoreLocation,
    pub model_choice: Option<ModelChoice>,
    pub effort: Option<Effort>,
}

/// The limits that `bowline serve` puts on its sessions.
#[derive(Clone)]
pub struct Served {
    /// The folder and the sessions that they may see.
    pub scope: Scope,
    /// The server's whole folder. A named token's scope may be a part of it.
    pub root: PathBuf,
    /// The server's own token, which they must never see.
    pub token: String,
}

impl Settings {
    pub async fn choose_model(&self) -> Result<Model, Error> {
        let model =
            models::choose(self.model_choice.as_ref(), &self.catalog, &self.client, &self.home).await?;
        Ok(self.effort.map(|effort| model.with_effort(effort)).unwrap_or(model))
    }

    pub fn fallbacks(&self) -> Result<Vec<Model>, Error> {
        let resolve = |name: &String| {
            self.catalog
                .resolve(name)
                .map_err(|error| Error::Settings(format!("fallback model {name}: {error}")))
        };
        self.config.fallback_models.iter().map(resolve).collect()
    }

    /// The settings for the sessions of one named token.
    pub(crate) fn for_token(&self, scope: &Scope) -> Self {
        Self {
            // The operator's `--trust` does not extend to what a token's holder has written.
            trust: self.trust && self.scope().root == scope.root,
            served: self.served.clone().map(|served| Served { scope: scope.clone(), ..served }),
            ..self.clone()
        }
    }

    /// Where to look for the plugins that apply in `workspace`.
    pub fn places(&self, workspace: &Path) -> SearchPaths {
        SearchPaths {
            workspace: workspace.to_owned(),
            config: self.home.config.clone(),
            state: self.home.state.clone(),
            home: std::env::home_dir(),
            named: self.plugins.clone(),
            writable: self.config.allow_write.clone(),
            trust: self.trusts(workspace),
        }
    }

    /// A server's `--trust` covers its root alone, since a session can write the folders below it.
    fn trusts(&self, workspace: &Path) -> bool {
        self.trust
            && self.served.as_ref().is_none_or(|served| served.scope.root.as_deref() == Some(workspace))
    }

    /// The sessions that this runtime's own sessions may see. Outside a server, that is all of them.
    pub fn scope(&self) -> Scope {
        self.served.as_ref().map_or_else(Scope::unrestricted, |served| served.scope.clone())
    }

    /// Opens the store to work on what is already in it. The default store is created if it is missing, but a
    /// folder that was named must hold one.
    pub async fn open_existing_store(&self) -> Result<Arc<dyn Store>, Error> {
        let state = &self.home.state;
        let is_first_use = self.store.folder() == Some(state) && !bowline_store::SqliteStore::is_in(state);
        Ok(if is_first_use { self.store.open().await? } else { self.store.open_existing().await? })
    }

    /// Why the hooks of a session's plugins block a prompt that a person schedules, if they do. The session may be
    /// open in another process.
    pub async fn objection_to_schedule(
        &self,
        store: Arc<dyn Store>,
        session: &SessionInfo,
        prompt: &str,
    ) -> Result<Option<String>, Error> {
        let plugins = PluginSet::find(&self.places(&session.workspace))?;
        let policy = Arc::new(self.policy(&session.workspace, &plugins)?);
        let waker = bowline_agent::Gate::new(store, &session.id, self.secrets()).waker();
        let hooks = plugins.read_hooks(&[], &mut Vec::new())?.bind(&self.home.state, &policy, &waker);
        Ok(bowline_agent::objection_to_schedule(&hooks, session, &waker, prompt).await?)
    }

    /// Every credential that must be redacted from what is stored, shown or sent.
    pub fn secrets(&self) -> Secrets {
        bowline_tools::secrets_with_variables(self.secret_values())
    }

    fn secret_values(&self) -> Vec<String> {
        let mut values = self.catalog.secrets();
        values.extend(traces::header_secrets());
        values.extend(self.store.password());
        values.extend(self.served.as_ref().map(|served| served.token.clone()));
        if let Some(ModelChoice::Endpoint(endpoint)) = &self.model_choice {
            values.extend(endpoint.key().filter(|key| !is_placeholder_key(key)).map(str::to_owned));
        }
        values
    }

    /// What the tools of a session in `workspace` may do.
    pub fn policy(&self, workspace: &Path, plugins: &PluginSet) -> Result<Policy, Error> {
        Policy::new(self.policy_options(workspace, plugins)?).map_err(Error::settings)
    }

    /// The same for a session that works in `copy`, a private copy of `workspace`.
    pub(crate) fn isolated_policy(
        &self,
        workspace: &Path,
        copy: &Path,
        plugins: &PluginSet,
    ) -> Result<Policy, Error> {
        let mut options = self.policy_options(workspace, plugins)?;
        options.workspace = copy.to_owned();
        options.copy_of = Some(workspace.to_owned());
        Policy::new(options).map_err(Error::settings)
    }

    /// What a gateway's caller may upload and download. It protects the same paths in every permission mode.
    pub fn file_policy(&self, workspace: &Path) -> Result<Policy, Error> {
        let mut options = self.policy_options(workspace, &PluginSet::find(&self.places(workspace))?)?;
        options.mode = Permissions::Workspace;
        Policy::new(options).map_err(Error::settings)
    }

    fn policy_options(&self, workspace: &Path, plugins: &PluginSet) -> Result<PolicyOptions, Error> {
        let Self { home, config, .. } = self;
        let Scope { root, owner } = self.scope();
        // Each token has its own package cache, so that one cannot plant code for another.
        let cache = owner.map_or("shell".to_owned(), |owner| format!("shell-{owner}"));
        let mut options = PolicyOptions::new(workspace, home.cache.join(cache));
        options.mode = config.permissions;
        options.allow_net = config.allow_net;
        options.web = config.web_fetch.clone();
        options.allow_write.clone_from(&config.allow_write);
        options.external_sandbox = config.sandbox == Sandbox::External;
        options.home = std::env::home_dir();
        options.private = vec![home.config.clone(), home.state.clone()];
        options.private.extend(self.store.folder().filter(|folder| **folder != home.state).cloned());
        options.private.extend(self.shared_snapshots_folder(workspace));
        options.secret_variables = self.catalog.key_variables();
        options.secret_variables.push(store_location::STORE_VARIABLE.to_owned());
        if self.store.password().is_some() {
            options.secret_variables.push(store_location::PASSWORD_VARIABLE.to_owned());
        }
        options.secret_values = self.secret_values();
        options.read_root = root;
        options.allow_domains.clone_from(&config.allow_domains);
        options.limits = config.commands;
        options.allow_env.clone_from(&config.allow_env);
        options.rules = self.rules(workspace, plugins)?;
        plugins.grant_access(&mut options);
        Ok(options)
    }
}
