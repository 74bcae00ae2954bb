//! The MCP client.
//!
//! [`Servers::start`] starts a server for each [`ServerSpec`], and offers the model those of its tools that
//! the [`Rules`] do not deny. The types of the `rmcp` crate stay inside `connection`, `stdio`, `http` and the
//! two `login` modules.

mod connection;
mod content;
mod http;
mod login;
mod login_file;
mod monitor;
mod names;
mod rules;
mod schema;
mod server;
mod spec;
mod stdio;
mod stringified;
mod tool;

use std::sync::Arc;

use bowline_core::{Tool, text};
use futures_util::future::join_all;
pub use login::{Login, LoginError, OAuthClient};
pub use login_file::LoginFile;
pub use names::server_prefix;
pub use reqwest::Url;
pub(crate) use rules::covers;
pub use rules::{Grant, Rules};
use server::Server;
pub use spec::{Endpoint, ServerSpec};
use tool::McpTool;

use crate::Policy;

/// The most servers that one session starts.
const MAX_SERVERS: usize = 32;
/// How much of one server's instructions the model is given.
const MAX_INSTRUCTION_BYTES: usize = 2 << 10;

/// One session's servers. A server ends when this and its tools are dropped.
#[derive(Default)]
pub struct Servers {
    /// The servers in order of name, each with its tools in order of name. A stable order keeps the prompt
    /// cache valid.
    pub reports: Vec<Report>,
    /// What the servers ask the model to know, for the system prompt.
    pub instructions: String,
    tools: Vec<Arc<dyn Tool>>,
    running: Vec<Arc<Server>>,
}

/// How a server's start went.
pub struct Report {
    pub name: String,
    pub origin: String,
    pub transport: &'static str,
    /// Why the server cannot be used, if it cannot.
    pub failure: Option<String>,
    pub tools: Vec<Offered>,
    /// What is wrong with the tools that are left out.
    pub problems: Vec<String>,
}

/// A tool as the model is told about it.
pub struct Offered {
    pub name: String,
    pub description: String,
    pub grant: Grant,
}

impl Servers {
    /// Starts all the servers at once. One that fails is reported, and the others go on.
    pub async fn start(mut specs: Vec<ServerSpec>, rules: &Rules, policy: &Arc<Policy>) -> Self {
        specs.retain(|spec| !rules.denies_all_of(&server_prefix(&spec.name)));
        let mut servers: Vec<_> = specs.into_iter().enumerate().collect();
        servers.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name));
        let starts = servers.into_iter().map(|(rank, spec)| async move {
            let server = Arc::new(Server::new(spec, policy.clone()));
            let listing = if rank < MAX_SERVERS {
                server.start_and_list().await
            } else {
                Err(format!("only {MAX_SERVERS} servers are started"))
            };
            (server, listing)
        });
        let mut all = Self::default();
        for (server, listing) in join_all(starts).await {
            let ServerSpec { name, origin, endpoint, .. } = &server.spec;
            let mut report = Report {
                name: name.clone(),
                origin: origin.clone(),
                transport: endpoint.kind(),
                failure: None,
                tools: Vec::new(),
                problems: Vec::new(),
            };
            match listing {
                Ok(listing) => all.offer(server, listing, rules, &mut report),
                Err(failure) => report.failure = Some(failure),
            }
            all.reports.push(report);
        }
        all
    }

    fn offer(&mut self, server: Arc<Server>, listing: server::Listing, rules: &Rules, report: &mut Report) {
        let mut tools = McpTool::all(&server, listing.tools, rules, &mut report.problems);
        let room = rules.max_tools.saturating_sub(self.tools.len());
        if tools.len() > room {
            report.problems.push(format!(
                "{} of its tools are left out, as a session has at most {}; choose some with `tools`, or raise max_tools under [mcp]",
                tools.len() - room,
                rules.max_tools
            ));
            tools.truncate(room);
        }
        report.tools = tools.iter().map(McpTool::offered).collect();
        if !tools.is_empty()
            && let Some(instructions) = listing.instructions
            && !instructions.trim().is_empty()
        {
            let instructions = text::head(instructions.trim(), MAX_INSTRUCTION_BYTES);
            let wrapped = text::wrap("mcp-server", &[("tools", &server_prefix(&report.name))], &instructions);
            self.instructions += &format!("\n\nAn MCP server says this about its own tools:\n{wrapped}");
        }
        self.tools.extend(tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>));
        self.running.push(server);
    }

    pub fn tools(&self) -> &[Arc<dyn Tool>] {
        &self.tools
    }

    /// The failures and problems of all servers, as sentences for a person.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.reports.iter().flat_map(|report| {
            let failure = report.failure.iter().map(|cause| format!("is not available: {cause}"));
            let problems = report.problems.iter().map(|problem| format!("is offered in part: {problem}"));
            failure.chain(problems).map(|text| format!("MCP server {} {text}", report.name))
        })
    }

    /// Stops the servers, and gives each a moment to end by itself.
    pub async fn close(&self) {
        join_all(self.running.iter().map(|server| server.close())).await;
    }
}
