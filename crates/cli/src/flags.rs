//! Flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use bowline_plugins::mcp::ServerConfig;
use bowline_runtime::internal::{
    BuilderExt, ENDPOINT_KEY_VARIABLE, Limits, Sandbox, Settings, parse_duration,
};
use bowline_runtime::{
    Api, ContextMode, ContextPolicy, Effort, Endpoint, Permissions, Runtime, RuntimeBuilder, Task,
};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::Error;
use crate::task_flags::parse_assignment;

#[derive(clap::Args)]
pub struct ModelFlags {
    /// The model, as provider/name; with --base-url, the endpoint's own name for it
    #[arg(long, short, value_name = "MODEL", help_heading = "Model")]
    model: Option<String>,
    /// Any endpoint; its key, if it needs one, is read from BOWLINE_API_KEY
    #[arg(long, value_name = "URL", requires = "model", help_heading = "Model")]
    base_url: Option<String>,
    /// The API that --base-url speaks: OpenAI's Chat Completions or Responses, or Anthropic's Messages [default: chat]
    #[arg(long, value_parser = api_parser(), ignore_case = true, requires = "base_url", help_heading = "Model")]
    api: Option<Api>,
    /// How much the model reasons: none, minimal, low, medium, high, xhigh or max; also written MODEL:EFFORT
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    effort: Option<Effort>,
    /// A model to turn to when those before it fail; repeatable
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    fallback_model: Vec<String>,
}

/// The library does not depend on clap, so its enums have their parsers here.
fn sandbox_parser() -> impl TypedValueParser<Value = Sandbox> {
    PossibleValuesParser::new([
        PossibleValue::new("kernel").help("Bowline does, through the kernel"),
        PossibleValue::new("external").help("The container or machine that Bowline runs in is the sandbox"),
    ])
    .map(|name| if name == "external" { Sandbox::External } else { Sandbox::Kernel })
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && !text.contains(['=', ' ', '*']);
    if is_name { Ok(text.to_owned()) } else { Err("give the variable's name alone, as in GITHUB_TOKEN") }
}

fn mcp_server(text: &str) -> Result<(String, ServerConfig), String> {
    let (name, entry) = parse_assignment(text)?;
    Ok((name, serde_json::from_str(&entry).map_err(|error| error.to_string())?))
}

fn api_parser() -> impl TypedValueParser<Value = Api> {
    PossibleValuesParser::new(["chat", "responses", "messages"]).map(|name| match &*name.to_lowercase() {
        "responses" => Api::Responses,
        "messages" => Api::Messages,
        _ => Api::Chat,
    })
}

#[derive(Clone, clap::Args)]
pub struct StoreFlag {
    /// Where sessions are kept: a postgres:// URL or a folder [default: BOWLINE_STORE, else the state folder]
    #[arg(long, global = true, value_name = "STORE", help_heading = "Store")]
    store: Option<String>,
}

/// A command that has subcommands and takes `--store`.
#[derive(clap::Args)]
pub struct StoreCommand<Command: clap::Subcommand> {
    #[command(flatten)]
    pub store: StoreFlag,
    #[command(subcommand)]
    pub command: Command,
}

/// The flags that bear on checks and validators, and so on every command that judges.
#[derive(clap::Args)]
pub struct CheckFlags {
    /// Let the shell and WebFetch use the network
    #[arg(long, help_heading = "Permissions")]
    allow_net: bool,
    /// Let commands reach this host, such as example.org or '*.example.org'; repeatable
    #[arg(long, value_name = "HOST", value_delimiter = ',', help_heading = "Permissions")]
    allow_domain: Vec<String>,
    /// Let tools write in this folder too; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Permissions")]
    allow_write: Vec<PathBuf>,
    /// Pass this variable to commands, though it holds a secret; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = variable_name, help_heading = "Permissions")]
    allow_env: Vec<String>,
    /// Who confines the shell [default: kernel]
    #[arg(long, value_parser = sandbox_parser(), value_name = "KIND", help_heading = "Permissions")]
    sandbox: Option<Sandbox>,
    /// Load the plugin in this folder; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Plugins")]
    plugin: Vec<PathBuf>,
    /// Trust this project's plugins and settings, as they are now, for this run
    #[arg(long, help_heading = "Plugins")]
    trust: bool,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(clap::Args)]
pub struct RuntimeFlags {
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    checks: CheckFlags,
    /// What tools may do: read-only, workspace, ask or full [default: workspace]
    #[arg(long, value_name = "MODE", help_heading = "Permissions")]
    permissions: Option<Permissions>,
    /// Let an MCP server's tools (mcp__server) or one tool (mcp__server__tool) run unasked; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Permissions")]
    allow_mcp: Vec<String>,
    /// Run what this rule matches unasked, such as 'Bash(npm test *)'; repeatable
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    allow: Vec<String>,
    /// Refuse what this rule matches, such as 'Read(./secrets/**)'; repeatable
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    deny: Vec<String>,
    /// How tool output is shortened for the model: on, duplicates, shadow or off [default: on]
    #[arg(long, value_name = "MODE", help_heading = "Context")]
    context: Option<ContextMode>,
    /// The projection policy of a new session: v1 or lean [default: v1]
    #[arg(long, value_name = "ID", help_heading = "Context")]
    policy: Option<ContextPolicy>,
    /// An MCP server for this run, with JSON as in .mcp.json; repeatable
    #[arg(long, value_name = "NAME=JSON", value_parser = mcp_server, help_heading = "Plugins")]
    mcp_server: Vec<(String, ServerConfig)>,
    /// Apply the domain with this id, whether or not its patterns match the prompt; repeatable
    #[arg(long, value_name = "ID", help_heading = "Plugins")]
    domain: Vec<String>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct LimitFlags {
    /// The most replies from the model [default: 200]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_steps: Option<u32>,
    /// Send no further request once the turn has cost this many US dollars
    #[arg(long, value_name = "USD", help_heading = "Limits")]
    max_cost: Option<f64>,
    /// The most time: seconds, or such as 90s, 10m, 1h
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    timeout: Option<Duration>,
}

impl LimitFlags {
    /// Returns `others`, with each limit that was given as a flag in place of its own.
    pub fn over(self, others: Limits) -> Limits {
        Limits {
            max_steps: self.max_steps.or(others.max_steps),
            max_cost: self.max_cost.or(others.max_cost),
            timeout: self.timeout.or(others.timeout),
            ..others
        }
    }

    /// Sets the limits that were given on one task, and leaves its others.
    pub fn apply_to(self, mut task: Task) -> Task {
        if let Some(steps) = self.max_steps {
            task = task.max_steps(steps);
        }
        if let Some(usd) = self.max_cost {
            task = task.max_cost(usd);
        }
        if let Some(time) = self.timeout {
            task = task.timeout(time);
        }
        task
    }
}

impl StoreFlag {
    pub fn apply_to(self, builder: RuntimeBuilder) -> RuntimeBuilder {
        match self.store {
            Some(store) => builder.store(store),
            None => builder,
        }
    }

    pub fn settings(self) -> Result<Settings, Error> {
        Ok(self.apply_to(Runtime::builder()).settings()?)
    }
}

impl<Command: clap::Subcommand> StoreCommand<Command> {
    pub async fn run(
        self,
        run: impl AsyncFnOnce(Settings, Command) -> Result<u8, Error>,
    ) -> Result<u8, Error> {
        run(self.store.settings()?, self.command).await
    }
}

impl ModelFlags {
    pub fn is_chosen(&self) -> bool {
        self.model.is_some()
    }

    pub fn builder(self) -> RuntimeBuilder {
        let builder =
            self.fallback_model.into_iter().fold(Runtime::builder(), RuntimeBuilder::fallback_model);
        let builder = self.effort.into_iter().fold(builder, RuntimeBuilder::effort);
        match (self.model, self.base_url) {
            (Some(model), Some(base_url)) => {
                let endpoint = Endpoint::new(base_url, self.api.unwrap_or_default(), model);
                builder.endpoint(match std::env::var(ENDPOINT_KEY_VARIABLE) {
                    Ok(key) if !key.trim().is_empty() => endpoint.with_key(key.trim()),
                    _ => endpoint,
                })
            }
            (Some(model), None) => builder.model(model),
            (None, _) => builder,
        }
    }
}

impl CheckFlags {
    pub fn apply_to(self, builder: RuntimeBuilder) -> RuntimeBuilder {
        let mut builder = self.store.apply_to(builder);
        if let Some(sandbox) = self.sandbox {
            builder = builder.sandbox(sandbox);
        }
        if self.allow_net {
            builder = builder.allow_net();
        }
        if self.trust {
            builder = builder.trust();
        }
        builder = self.allow_write.into_iter().fold(builder, RuntimeBuilder::allow_write);
        builder = self.allow_domain.into_iter().fold(builder, RuntimeBuilder::allow_domain);
        builder = self.allow_env.into_iter().fold(builder, RuntimeBuilder::allow_env);
        self.plugin.into_iter().fold(builder, RuntimeBuilder::plugin)
    }
}

impl RuntimeFlags {
    pub fn names_model(&self) -> bool {
        self.model.is_chosen()
    }

    pub fn builder(self) -> RuntimeBuilder {
        let mut builder = self.checks.apply_to(self.model.builder());
        if let Some(permissions) = self.permissions {
            builder = builder.permissions(permissions);
        }
        if let Some(mode) = self.context {
            builder = builder.context_mode(mode);
        }
        if let Some(policy) = self.policy {
            builder = builder.context_policy(policy);
        }
        builder = self
            .mcp_server
            .into_iter()
            .fold(builder, |builder, (name, server)| builder.mcp_server(name, server));
        builder = self.allow_mcp.into_iter().fold(builder, RuntimeBuilder::allow_mcp);
        builder = self.allow.into_iter().fold(builder, RuntimeBuilder::allow);
        builder = self.deny.into_iter().fold(builder, RuntimeBuilder::deny);
        self.domain.into_iter().fold(builder, RuntimeBuilder::require_domain)
    }
}
