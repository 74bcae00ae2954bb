//! `bowline schedules`: adds, lists and removes the prompts that wake a session at set times.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_agent::schedule::{Author, ScheduleError, ScheduleRequest, ScheduledTask, Schedules};
use bowline_core::store::{SessionInfo, Store};
use bowline_runtime::Task;
use bowline_runtime::internal::{Settings, Values};

use crate::Error;
use crate::output::{json_to_stdout, one_line, print_table, printable, to_stderr, to_stdout};
use crate::sessions::find;
use crate::task_flags::parse_assignment;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Wake a session with a prompt, once or repeatedly, while `bowline serve` runs
    Add(Box<AddArgs>),
    /// List schedules, the oldest first
    List {
        /// Only this session's
        session: Option<String>,
        /// Print one JSON object per line
        #[arg(long)]
        json: bool,
    },
    /// Remove a schedule
    Remove {
        /// Its id
        id: String,
    },
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// The session's name or id. Without one, the task runs in this folder, in a new session each time
    #[arg(required_unless_present = "task")]
    session: Option<String>,
    /// What to tell it
    #[arg(required_unless_present = "task")]
    prompt: Option<String>,
    /// A task file, whose contracts, checks and limits hold for each turn. It is read once, now
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// The value of the placeholder {NAME} in the task; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment, requires = "task")]
    set: Vec<(String, String)>,
    /// Start a new session each time, in the session's folder
    #[arg(long)]
    fresh: bool,
    /// Allow the task's attempts although each can have effects outside its folder
    #[arg(long, requires = "task")]
    repeat_effects: bool,
    #[command(flatten)]
    when: When,
    /// An IANA name, such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Print the schedule as JSON, in place of its id
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct When {
    /// Once, at a time such as 2030-01-31T09:00
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Once, after a time such as 90s, 10m or 48h
    #[arg(long, value_name = "TIME")]
    after: Option<String>,
    /// Repeatedly, by five fields such as "30 9 * * MON-FRI"
    #[arg(long, value_name = "PATTERN")]
    cron: Option<String>,
}

pub async fn run(settings: Settings, command: Command) -> Result<u8, Error> {
    crate::approve::ensure_person("bowline schedules")?;
    let needs_session = matches!(&command, Command::Add(args) if args.session.is_none());
    let store =
        if needs_session { settings.store.open().await? } else { settings.open_existing_store().await? };
    let schedules = Schedules::new(store.clone(), settings.secrets());
    match command {
        Command::Add(args) => add(&settings, store, &schedules, *args).await?,
        Command::List { session, json } => {
            let session = match session {
                Some(session) => Some(find(&*store, session).await?.id),
                None => None,
            };
            let all = schedules.list(session.as_deref()).await?;
            if json {
                all.iter().try_for_each(json_to_stdout)?;
            } else if all.is_empty() {
                to_stderr("No schedules. `bowline schedules add` makes one.");
            } else {
                let mut rows = vec![["ID", "SESSION", "REPEATS", "NEXT", "BY", "PROMPT"].map(str::to_owned)];
                for schedule in all {
                    rows.push([
                        schedule.id.clone(),
                        printable(find(&*store, schedule.session.clone()).await?.label()),
                        one_line(schedule.cron.as_deref().unwrap_or("no"), 40),
                        schedule.next_local(),
                        if schedule.author == Author::Person { "person" } else { "model" }.to_owned(),
                        one_line(&schedule.prompt, 60),
                    ]);
                }
                print_table(&rows)?;
            }
        }
        Command::Remove { id } => {
            schedules.remove(None, &id, Author::Person).await.map_err(usage_error)?;
            to_stderr(&format!("Removed {id}"));
        }
    }
    Ok(0)
}

async fn add(
    settings: &Settings,
    store: Arc<dyn Store>,
    schedules: &Schedules,
    args: AddArgs,
) -> Result<(), Error> {
    let is_new = args.session.is_none();
    let fresh = args.fresh || is_new;
    let session = match args.session.clone() {
        Some(name) => find(&*store, name).await?,
        None => draft_session(&*store, args.task.as_deref()).await?,
    };
    let Task { prompt, requirements, limits, .. } = task_of(settings, &session.workspace, &args)?;
    if requirements.attempts.limit() > 1 && !fresh {
        return Err(Error::usage("a task with several attempts needs --fresh"));
    }
    let When { at, after, cron } = args.when;
    let request =
        ScheduleRequest { prompt: prompt.unwrap_or_default(), at, after, cron, time_zone: args.time_zone };
    schedules.check(&session.id, &request).await.map_err(usage_error)?;
    if is_new {
        store.create(&session, &[]).await?;
    }
    if let Some(reason) = settings.objection_to_schedule(store.clone(), &session, &request.prompt).await? {
        if is_new {
            store.delete(&session.id).await?;
        }
        return Err(Error::Usage(format!("a hook blocked the prompt: {reason}")));
    }
    let schedule = schedules
        .add_task(&session.id, request, ScheduledTask { requirements, limits }, fresh)
        .await
        .map_err(usage_error)?;
    if args.json {
        json_to_stdout(&schedule)?
    } else {
        to_stdout(&schedule.id)?
    }
    let folder = printable(&session.workspace.to_string_lossy());
    to_stderr(&format!("Due {}. It fires while `bowline serve` serves {folder}", schedule.next_local()));
    Ok(())
}

/// A session in this folder to hold the schedule. It has the name of the task's file, if that is free.
async fn draft_session(store: &dyn Store, task: Option<&Path>) -> Result<SessionInfo, Error> {
    let name = task.and_then(Path::file_stem).unwrap_or_default().to_string_lossy().into_owned();
    let is_free = store.find(&name).await?.is_none();
    Ok(SessionInfo::new(is_free.then_some(name), crate::workspace()?)?)
}

fn task_of(settings: &Settings, workspace: &Path, args: &AddArgs) -> Result<Task, Error> {
    let Some(path) = &args.task else { return Ok(Task::new(args.prompt.clone().unwrap_or_default())) };
    let mut file = settings.task_file(workspace, path)?;
    file.prompt = args.prompt.clone().or(file.prompt);
    let mut values = Values::default();
    args.set.iter().for_each(|(name, value)| values.set(name, value));
    let mut task = file.filled(&values)?.into_task_with_model();
    task.requirements.attempts.repeats_effects = args.repeat_effects;
    settings.check_requirements(workspace, task.requirements.clone())?;
    Ok(task)
}

/// Rewords an error so that it names the flag, where the original names the field of the request.
fn usage_error(error: ScheduleError) -> Error {
    match error {
        ScheduleError::Store(error) => error.into(),
        ScheduleError::Invalid { field: "prompt", problem } => Error::Usage(format!("the prompt {problem}")),
        ScheduleError::Invalid { field: "timeZone", problem } => {
            Error::Usage(format!("--time-zone {problem}"))
        }
        ScheduleError::Invalid { field, problem } => Error::Usage(format!("--{field} {problem}")),
        error => Error::usage(error),
    }
}
