//! `bowline mcp`: starts the servers that a run here would, shows their state and tools, and signs in to them.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_formats::excerpt;
use bowline_runtime::internal::{BuilderExt, McpServerList, PluginSet};
use bowline_runtime::{Runtime, RuntimeBuilder};
use bowline_tools::mcp::{Endpoint, Login, Offered, Report, ServerSpec};
use bowline_tools::{Access, Policy};
use console::style;
use serde_json::json;

use crate::approve::ensure_person;
use crate::flags::RuntimeFlags;
use crate::output::{counted, printable, to_stderr, to_stdout, warn};
use crate::{Error, browser};

const MAX_DESCRIPTION_CHARS: usize = 70;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON object for each server
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Sign in to a server with OAuth, in your browser
    Login(ServerArgs),
    /// Forget your sign-in to a server
    Logout(ServerArgs),
}

#[derive(clap::Args)]
struct ServerArgs {
    /// The server's name. That of a plugin's server can be given without `plugin:NAME:`
    server: String,
    /// Include the plugin in this folder; repeatable
    #[arg(long, value_name = "DIR")]
    plugin: Vec<PathBuf>,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let builder = match &args.action {
        Some(Action::Login(named) | Action::Logout(named)) => {
            named.plugin.iter().cloned().fold(Runtime::builder(), RuntimeBuilder::plugin)
        }
        None => args.runtime.builder(),
    };
    let settings = builder.settings()?;
    let workspace = crate::workspace()?;
    let plugin_set = PluginSet::find(&settings.places(&workspace))?;
    let policy = Arc::new(settings.policy(&workspace, &plugin_set)?);
    let server_list = McpServerList::find(&settings, Vec::new(), &plugin_set.found.plugins, &policy);
    let has_untrusted = plugin_set.found.untrusted.iter().any(|plugin| !plugin.mcp.is_empty());
    let untrusted = if has_untrusted { plugin_set.untrusted_warning() } else { None };
    for problem in untrusted.iter().chain(&server_list.problems) {
        warn(problem);
    }
    match &args.action {
        Some(Action::Login(named)) => return login(find(&server_list.specs, &named.server)?).await,
        Some(Action::Logout(named)) => return logout(find(&server_list.specs, &named.server)?),
        None => {}
    }

    let servers = server_list.start(&settings.config.mcp, &policy).await;
    servers.close().await;
    for report in &servers.reports {
        to_stdout(&if args.json { as_json(report, &policy) } else { as_text(report, &policy) })?;
    }
    let is_healthy =
        untrusted.is_none() && server_list.problems.is_empty() && servers.warnings().next().is_none();
    if is_healthy && servers.reports.is_empty() && !args.json {
        to_stdout("No MCP servers. Add one to .mcp.json, or under [mcp.servers] in config.toml.")?;
    }
    Ok((!is_healthy).into())
}

/// The server with this name, or else those of plugins that have it as their own name and share one URL.
fn find<'a>(specs: &'a [ServerSpec], name: &str) -> Result<&'a ServerSpec, Error> {
    if let Some(spec) = specs.iter().find(|spec| spec.name == name) {
        return Ok(spec);
    }
    let url = |spec: &'a ServerSpec| match &spec.endpoint {
        Endpoint::Http { url, .. } => Some(url),
        Endpoint::Stdio { .. } => None,
    };
    let near: Vec<_> = specs.iter().filter(|spec| spec.name.ends_with(&format!(":{name}"))).collect();
    match near.split_first() {
        Some((first, others)) if others.iter().all(|other| url(other) == url(first)) => Ok(first),
        _ => {
            let choices = if near.is_empty() { specs.iter().collect() } else { near };
            let names: Vec<_> = choices.iter().map(|spec| spec.name.as_str()).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            Err(Error::Usage(format!("{name:?} does not name one MCP server. Those here are: {names}")))
        }
    }
}

async fn login(spec: &ServerSpec) -> Result<u8, Error> {
    ensure_person("bowline mcp login")?;
    let name = &spec.name;
    let Endpoint::Http { url, headers, oauth, login: Some(file) } = &spec.endpoint else {
        return Err(Error::Usage(format!("MCP server {name} is a program, which has no sign-in")));
    };
    if headers.contains_key("authorization") {
        return Err(Error::Usage(format!(
            "MCP server {name} has an Authorization header, which is used in place of a sign-in"
        )));
    }
    let signed_in = async {
        let login = Login::begin(url, oauth, file.clone()).await?;
        to_stderr(&printable(&format!("Sign in to {name} at\n{}", login.page())));
        browser::show(login.page().as_ref(), "open the address yourself".to_owned());
        login.finish(pasted_address()).await
    };
    match signed_in.await {
        Ok(()) => to_stdout(&printable(&format!("Signed in to {name}.")))?,
        Err(error) => {
            to_stderr(&printable(&format!("error: MCP server {name}: {error}")));
            return Ok(1);
        }
    }
    Ok(0)
}

/// The first address that is typed. A browser on another machine cannot reach this one's loopback.
async fn pasted_address() -> bowline_tools::mcp::Url {
    if std::io::stdin().is_terminal() {
        to_stderr("If the browser is on another machine, paste the address that it ends at.");
    }
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // The runtime would wait for a read on one of its own threads before it ends.
    std::thread::spawn(move || {
        let mut lines = std::io::stdin().lines().map_while(Result::ok);
        lines.find_map(|line| line.trim().parse().ok()).map(|address| sender.send(address))
    });
    match receiver.await {
        Ok(address) => address,
        Err(_) => std::future::pending().await,
    }
}

fn logout(spec: &ServerSpec) -> Result<u8, Error> {
    let name = &spec.name;
    let message = match &spec.endpoint {
        Endpoint::Http { login: Some(file), .. } if file.exists() => {
            file.remove()?;
            format!("Signed out of {name}.")
        }
        _ => format!("You are not signed in to {name}."),
    };
    to_stdout(&printable(&message))?;
    Ok(0)
}

fn permission(tool: &Offered, policy: &Policy) -> &'static str {
    match tool.grant.access(&tool.name, policy) {
        Access::Allow => "runs",
        Access::Ask(_) => "asks",
        Access::Deny(_) => "denied",
    }
}

fn as_json(report: &Report, policy: &Policy) -> String {
    let Report { name, origin, transport, failure, tools, problems } = report;
    let tool = |it: &Offered| json!({"name": it.name, "description": it.description, "permission": permission(it, policy)});
    let tools: Vec<_> = tools.iter().map(tool).collect();
    json!({"name": name, "origin": origin, "transport": transport, "error": failure, "tools": tools, "problems": problems})
        .to_string()
}

fn as_text(report: &Report, policy: &Policy) -> String {
    let Report { name, origin, transport, failure, tools, problems } = report;
    let (mark, state) = match failure {
        Some(cause) => (style("✗").red(), cause.clone()),
        None if problems.is_empty() => (style("✓").green(), counted(tools.len() as u64, "tool")),
        None => (style("!").yellow(), counted(tools.len() as u64, "tool")),
    };
    let width = tools.iter().map(|tool| tool.name.len()).max().unwrap_or_default();
    let tools = tools.iter().map(|tool| {
        let about = excerpt(tool.description.lines().next().unwrap_or_default(), MAX_DESCRIPTION_CHARS);
        format!("{:width$}  {:6}  {about}", tool.name, permission(tool, policy))
    });
    let heading = format!("{name} ({transport}, from {origin}): {state}");
    let lines: Vec<_> = [heading].into_iter().chain(tools).chain(problems.iter().cloned()).collect();
    format!("{mark} {}", printable(&lines.join("\n")).replace('\n', "\n    "))
}
