//! `bowline store`: migrates, backs up and prunes the store. It also has the retention task that a server runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::store::Store;
use bowline_runtime::StoreError;
use bowline_runtime::internal::{Settings, StoreLocation, parse_age};
use bowline_store::{Copied, InUse, SqliteStore, copy, retention};
use jiff::Timestamp;

use crate::Error;
use crate::output::{counted, printable, to_stderr, to_stdout, warn};

/// How often a server applies `[store] retention`.
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy every session and token into another store, as from SQLite to PostgreSQL
    Migrate {
        /// A postgres:// URL or a folder [default: the store in use]
        #[arg(long, value_name = "STORE", required_unless_present = "to")]
        from: Option<String>,
        /// A postgres:// URL or a folder [default: the store in use]
        #[arg(long, value_name = "STORE")]
        to: Option<String>,
    },
    /// Copy the store, while it is in use, into a new folder; `migrate --from` restores it
    Backup {
        /// The folder to make
        folder: PathBuf,
    },
    /// Delete the sessions in which nothing has happened for a time, and nothing is to come
    Prune {
        /// Such as 90d or 12h [default: retention, under [store] in config.toml]
        #[arg(long, value_name = "TIME", value_parser = parse_age)]
        older_than: Option<Duration>,
        /// Only name them
        #[arg(long)]
        dry_run: bool,
    },
}

pub async fn run(settings: Settings, command: Command) -> Result<u8, Error> {
    crate::approve::ensure_person("bowline store")?;
    match command {
        Command::Migrate { from, to } => {
            let locate = |text: Option<String>| {
                text.map_or(Ok(settings.store.clone()), |text| {
                    settings.config.store.parse(&text, Path::new(""))
                })
            };
            migrate(&locate(from)?, &locate(to)?).await
        }
        Command::Backup { folder } => backup(&settings.store, &folder).await,
        Command::Prune { older_than, dry_run } => {
            let age = older_than.or(settings.config.store.retention);
            let age = age.ok_or_else(|| Error::usage("say how old with --older-than, as in 90d"))?;
            let labels = prune(&settings, &*settings.store.open_existing().await?, age, dry_run).await?;
            labels.iter().try_for_each(|label| to_stdout(&printable(label)))?;
            let verb = if dry_run { "Would delete" } else { "Deleted" };
            to_stderr(&format!("{verb} {}", counted(labels.len() as u64, "session")));
            Ok(0)
        }
    }
}

async fn migrate(from: &StoreLocation, to: &StoreLocation) -> Result<u8, Error> {
    if from.folder().is_some() && from.folder() == to.folder() {
        return Err(Error::Usage(format!("--from and --to are both {from}")));
    }
    let copied = copy(&*from.open_existing().await?, &*to.open().await?, InUse::Leave).await?;
    print_copied(&copied, &format!("from {from} to {to}"));
    Ok(u8::from(!copied.left.is_empty()))
}

async fn backup(store: &StoreLocation, folder: &Path) -> Result<u8, Error> {
    let folder = std::path::absolute(folder).map_err(|error| Error::file(folder, error))?;
    let parent = match folder.parent() {
        Some(parent) if folder.symlink_metadata().is_err() => parent,
        _ => return Err(Error::file(&folder, "it exists; name a new folder")),
    };
    let source = store.open_existing().await?;
    // The backup gets its name only when it is complete, so a partial one cannot be mistaken for it.
    let partial = tempfile::Builder::new().prefix(".partial-backup-").tempdir_in(parent);
    let partial = partial.map_err(|error| Error::file(parent, error))?;
    let target = SqliteStore::open(partial.path())?;
    target.release_reserve();
    let copied = copy(&*source, &target, InUse::Copy).await?;
    drop(target);
    if !copied.left.is_empty() {
        return Err(std::io::Error::other(format!("no backup was made: {}", copied.left.join("; "))).into());
    }
    std::fs::rename(partial.path(), &folder).map_err(|error| Error::file(&folder, error))?;
    std::fs::File::open(parent)?.sync_all()?;
    print_copied(&copied, &format!("to {}", folder.display()));
    Ok(0)
}

fn print_copied(Copied { sessions, entries, tokens, present, left }: &Copied, places: &str) {
    let sessions = counted(*sessions as u64, "session");
    let tokens = counted(*tokens as u64, "token");
    let entries = if *entries == 1 { "1 entry".to_owned() } else { format!("{entries} entries") };
    to_stderr(&printable(&format!("Copied {sessions} ({entries}) and {tokens} {places}")));
    if *present > 0 {
        to_stderr(&format!("There already: {}", counted(*present as u64, "session")));
    }
    for cause in left {
        warn(&format!("not copied: {cause}"));
    }
}

/// Deletes the sessions that are older than `age`, and returns their labels. A dry run only returns them.
async fn prune(
    settings: &Settings,
    store: &dyn Store,
    age: Duration,
    is_dry_run: bool,
) -> Result<Vec<String>, StoreError> {
    let mut labels = Vec::new();
    for family in
        retention::expired(store, Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN)).await?
    {
        if is_dry_run || family.delete(store).await? {
            labels.push(family.head().label().to_owned());
            if !is_dry_run {
                settings.forget_snapshots(family.head()).await;
            }
        }
    }
    Ok(labels)
}

/// Applies `[store] retention` at once and then at every interval, for as long as the server runs.
pub async fn keep_pruning(settings: Settings, store: Arc<dyn Store>, age: Duration) {
    loop {
        match prune(&settings, &*store, age, false).await {
            Ok(labels) if labels.is_empty() => {}
            Ok(labels) => {
                to_stderr(&format!("Retention deleted {}", counted(labels.len() as u64, "session")))
            }
            Err(error) => warn(&format!("old sessions stay for now: {error}")),
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}
