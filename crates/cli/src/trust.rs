//! `bowline trust`: lets this project's plugins, hooks and skills take effect.

use std::io::{self, IsTerminal, Write};

use bowline_plugins::{Project, TrustStatus};
use bowline_runtime::Runtime;
use bowline_runtime::internal::BuilderExt;

use crate::output::{counted, printable, to_stdout};
use crate::plugins::PluginSummary;
use crate::{Error, workspace};

/// How many files are listed by name.
const MAX_LISTED: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
    /// Only show what would be trusted
    #[arg(long, conflicts_with = "revoke")]
    dry_run: bool,
    /// Do not ask, even at a terminal
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args) -> Result<u8, Error> {
    if !args.dry_run {
        crate::approve::ensure_person("bowline trust")?;
    }
    let places = Runtime::builder().settings()?.places(&workspace()?);
    let mut project = Project::find(&places);
    let folder = places.workspace.display();
    let print = |text: &str| to_stdout(&printable(text));
    if args.revoke {
        let was = if project.revoke().map_err(Error::usage)? { "is no longer" } else { "was not" };
        print(&format!("{folder} {was} trusted."))?;
        return Ok(0);
    }
    project.problems.iter().try_for_each(|problem| print(&format!("problem: {problem}")))?;
    if project.plugins.is_empty() {
        print(&format!("{folder} has no plugins, hooks, skills or MCP servers to trust."))?;
        return Ok(0);
    }
    let status = project.trust_status(false).map_err(Error::usage)?;
    let files = project.files().map_err(Error::usage)?;
    project
        .plugins
        .iter()
        .try_for_each(|plugin| PluginSummary::new(plugin, status == TrustStatus::Trusted).print())?;
    let (heading, listed) = match &status {
        TrustStatus::Changed(changed) => ("Changed since you trusted it:", changed),
        _ => ("Files:", &files),
    };
    print(heading)?;
    listed.iter().take(MAX_LISTED).try_for_each(|file| print(&format!("  {}", file.replace('\n', "\\n"))))?;
    if listed.len() > MAX_LISTED {
        print(&format!("  and {} more", listed.len() - MAX_LISTED))?;
    }
    if args.dry_run {
        return Ok(0);
    }
    if status != TrustStatus::Trusted && !args.yes && !confirm()? {
        print("Nothing was trusted.")?;
        return Ok(1);
    }
    project.trust().map_err(Error::usage)?;
    print(&format!("Trusted {} in {folder}, until one changes.", counted(files.len() as u64, "file")))?;
    Ok(0)
}

/// Asks the person to confirm. Without a terminal, running the command counts as consent.
fn confirm() -> io::Result<bool> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Ok(true);
    }
    write!(io::stdout(), "Hooks and servers run outside the sandbox. Trust these? [y/N] ")?;
    io::stdout().flush()?;
    super::approve::read_yes_or_no()
}
