//! `bowline serve`: runs the gateway's HTTP server until a signal stops it.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bowline_contracts::{named_scripts, sha256_at};
use bowline_core::store::Store;
use bowline_gateway::http::{self, Access, Token};
use bowline_gateway::{Hub, HubOptions};
use bowline_runtime::internal::{BuilderExt, Home, RuntimeExt, parse_duration};
use bowline_sandbox::Supervised;

use crate::flags::{LimitFlags, RuntimeFlags};
use crate::output::{text_to_stdout, warn};
use crate::task_flags::parse_assignment;
use crate::{Error, open_files, signals};

pub const TOKEN_VARIABLE: &str = "BOWLINE_TOKEN";
/// The limit on open files that the server asks for. It is no higher because child processes inherit it, and some
/// programs close every descriptor up to the limit when they start.
const OPEN_FILES: u64 = 65_536;
/// How often the end of the lease is passed on to the supervisors of commands.
const DEADLINE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(
    after_help = "Callers send the token in BOWLINE_TOKEN, or else the one in the file named at start."
)]
pub struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7420", value_parser = parse_address)]
    listen: SocketAddr,
    /// The folder that every workspace lies in
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// A further name that callers know this server by, as behind a reverse proxy; repeatable
    #[arg(long, value_name = "NAME", value_parser = parse_host)]
    allow_host: Vec<String>,
    /// A task file that callers may run by this name, with its checks; repeatable
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_assignment)]
    task: Vec<(String, String)>,
    /// Open the web console in a browser, signed in
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    limits: LimitFlags,
    /// The most sessions open at once [default: 2048]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_sessions: Option<NonZeroU16>,
    /// Close a session that has been idle for this long [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    idle_timeout: Option<Duration>,
    /// Deny a call that nobody has approved after this long [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Limits")]
    approval_timeout: Option<Duration>,
    /// How long running turns have to finish at shutdown. The rest are aborted, or on PostgreSQL handed to another node
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = parse_duration, help_heading = "Limits")]
    drain_timeout: Duration,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| "give a host and a port, as in 127.0.0.1:7420".to_owned())
}

fn parse_host(text: &str) -> Result<String, String> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if is_name {
        Ok(text.to_owned())
    } else {
        Err("give a host name alone, as in agents.example.com".to_owned())
    }
}

pub fn main(args: Args) -> Result<u8, Error> {
    // Each open session holds a lock file, a connection to its provider and one from its client.
    open_files::raise(OPEN_FILES);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(serve(args));
    runtime.shutdown_background();
    result
}

async fn serve(args: Args) -> Result<u8, Error> {
    let root = args.root.canonicalize().map_err(|error| Error::file(&args.root, error))?;
    let (token, token_place) = load_token()?;
    let builder = args.runtime.builder().served(&root, token.expose());
    let mut settings = builder.settings()?;
    settings.config.limits = args.limits.over(settings.config.limits);
    let mut tasks = BTreeMap::new();
    let mut task_scripts: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
    for (name, path) in &args.task {
        let file = settings.task_file(&root, Path::new(path))?;
        for check in file.clone().into_task().requirements.checks {
            for script in named_scripts(&check.command) {
                let copies = [Path::new(path).with_file_name(&script), root.join(&script)];
                if let Some(hash) = copies.iter().find_map(|copy| sha256_at(copy)) {
                    task_scripts.entry(script).or_default().push(hash);
                }
            }
        }
        if tasks.insert(name.clone(), file).is_some() {
            return Err(Error::usage(format!("two tasks have the name {name:?}")));
        }
    }
    let runtime = builder.build_with(settings).await?;
    // Refuse to start if the settings would make every session fail.
    runtime.check_settings(&root)?;
    let listener = http::listen(args.listen)
        .map_err(|error| Error::Usage(format!("cannot listen on {}: {error}", args.listen)))?;
    let address = listener.local_addr()?;
    let stop = signals::abort_on_interrupt()?;

    let mut options = HubOptions::new(&root);
    options.tasks = Arc::new(tasks);
    options.task_scripts = Arc::new(task_scripts);
    options.max_open = args.max_sessions.map_or(options.max_open, |most| most.get().into());
    options.idle_time = args.idle_timeout.unwrap_or(options.idle_time);
    options.approval_time = args.approval_timeout.unwrap_or(options.approval_time);
    let model = runtime.model().id().to_owned();
    if let Some(age) = runtime.settings().config.store.retention {
        tokio::spawn(super::store::keep_pruning(runtime.settings().clone(), runtime.store().clone(), age));
    }
    if runtime.store().cluster().has_peers() {
        end_commands_with_lease(runtime.store().clone())?;
    }
    let hub = Hub::join_cluster(runtime, options).await.map_err(std::io::Error::other)?;

    tracing::info!(%address, model, root = %root.display(), token_in = token_place, "the server started");
    if !address.ip().is_loopback() {
        warn("other machines can reach this address, and the token travels unencrypted; put TLS in front");
    }
    text_to_stdout(&format!("listening on http://{address}"))?;
    let access =
        Access { token, bound: address.ip(), hosts: args.allow_host, invitation: Default::default() };
    // The browser signs in through a temporary file, which must last until the server stops.
    let _sign_in_file = args.open.then(|| super::browser::open(address, &access.invitation));
    http::serve(listener, hub, access, stop, args.drain_timeout).await;
    Ok(0)
}

/// Has every command killed when this node's lease ends, even if the node is paused and cannot do that itself.
/// Otherwise a command could overwrite what the session's next writer has delivered.
fn end_commands_with_lease(store: Arc<dyn Store>) -> std::io::Result<()> {
    let lease_end = move || {
        let cluster = store.cluster();
        cluster.lease_deadline().unwrap_or_else(|| Instant::now() + cluster.lease_time())
    };
    Supervised::set_deadline(lease_end())?;
    let keep_setting = move || {
        // Only the first call can fail.
        while Supervised::set_deadline(lease_end()).is_ok() {
            std::thread::sleep(DEADLINE_INTERVAL);
        }
    };
    std::thread::Builder::new().name("command-deadline".to_owned()).spawn(keep_setting)?;
    Ok(())
}

/// The server's token, and the name of the variable or the file that holds it.
fn load_token() -> Result<(Token, String), Error> {
    if let Some(text) = std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty()) {
        let token = Token::new(&text.to_string_lossy());
        let token = token.map_err(|error| Error::Usage(format!("{TOKEN_VARIABLE}: {error}")))?;
        return Ok((token, TOKEN_VARIABLE.to_owned()));
    }
    let path = Home::find()?.state.join("token");
    Ok((Token::stored(&path).map_err(|error| Error::file(&path, error))?, path.display().to_string()))
}
