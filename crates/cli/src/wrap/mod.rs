//! `bowline wrap`: runs another agent through a proxy that lasts as long as it does, and can hold it to contracts.

mod claude;
mod codex;
mod corrections;
mod hook;
mod launch;
mod proxies;

use std::ffi::OsString;

use bowline_runtime::{CancellationToken, Runtime};
use clap::ValueEnum;

use self::corrections::Corrected;
use self::launch::Launch;
use self::proxies::Proxies;
use crate::proxy::{ProjectionFlags, summary};
use crate::verify::{Judging, Work, command_line};
use crate::{Error, child, output};

/// What a shell exits with when it cannot find a command.
const NOT_INSTALLED: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    projection: ProjectionFlags,
    #[command(flatten)]
    judging: Judging,
    /// claude, codex, opencode or pi, and then its own arguments
    #[arg(value_name = "CLIENT", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    Claude,
    Codex,
    Opencode,
    Pi,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let reports = args.judging.reports.clone();
    reports.around(wrap(args)).await
}

async fn wrap(args: Args) -> Result<u8, Error> {
    let line = command_line(&args.command);
    let mut words = args.command.into_iter().peekable();
    let name = words.next().unwrap_or_default().to_string_lossy().to_lowercase();
    let client = Client::from_str(&name, false)
        .map_err(|_| Error::usage(format!("cannot wrap {name:?}: choose claude, codex, opencode or pi")))?;
    words.next_if(|word| word == "--");
    let Ok(program) = which::which(&name) else {
        output::to_stderr(&format!("bowline: {name} is not installed, or not on the PATH"));
        return Ok(NOT_INSTALLED);
    };
    let options = args.projection.options()?;
    let mode = options.mode;
    let mut launch = Launch::new(program, words.collect());
    let mut proxies = Proxies::new(options);
    let prepared = match client {
        Client::Claude => claude::prepare(&mut launch, &mut proxies).await.map(|()| None),
        Client::Codex => codex::prepare(&mut launch, &mut proxies).await.map(|()| None),
        Client::Opencode => hook::prepare_opencode(&mut launch).map(Some),
        Client::Pi => hook::prepare_pi(&mut launch).map(Some),
    };
    let hook = prepared.map_err(|cause| Error::usage(format!("cannot wrap {name}: {cause}")))?;
    let running = async {
        if !args.judging.is_wanted() {
            return Ok(child::run(launch.command(&launch.args), None, &CancellationToken::new()).await?);
        }
        let program = Box::new(Corrected::new(client, launch));
        args.judging.judge(Runtime::builder(), Some(Work { line, program })).await
    };
    let status = tokio::select! {
        status = running => status?,
        never = hook::serve(hook, &mut proxies) => match never {},
    };
    let totals = proxies.shutdown().await;
    output::to_stderr(&match totals.requests {
        0 => format!("bowline: {name} sent no request through the proxy, so nothing was saved."),
        _ => format!("bowline: {}", summary(&totals, mode)),
    });
    Ok(status)
}
