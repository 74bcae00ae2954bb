//! `bowline` without a command: a chat in the terminal.
//!
//! One loop in [`Chat`] waits for typed lines (`input`), for the session's events (`view`) and for its requests
//! for approval (`approval`). All output goes through the `screen`. Input is read during turns too, so a wake-up
//! never takes the prompt away, and nothing that was typed ahead can answer an approval.

mod approval;
mod attachments;
mod commands;
mod complete;
mod editor;
mod history;
mod input;
mod markdown;
mod question;
mod queue;
mod requirements;
mod screen;
mod sessions;
mod view;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::store::SessionInfo;
use bowline_runtime::internal::{BuilderExt, RuntimeExt, SessionExt};
use bowline_runtime::{Event, Outcome, Session, Task, TurnReport};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::approval::PendingApproval;
use self::input::{Input, LineReader};
use self::requirements::NextTurnRequirements;
use self::screen::Screen;
use self::sessions::SessionOpener;
use self::view::TurnView;
use crate::flags::{LimitFlags, RuntimeFlags};
use crate::output::{one_line, paint, printable};
use crate::run::{self, OutputFlags, SessionFlags};
use crate::{Error, signals};

/// How often the spinner moves, and a waiting approval is checked.
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

/// What a session sends to the chat.
enum SessionMessage {
    Event(Event),
    Approval(PendingApproval),
}

struct Chat {
    opener: SessionOpener,
    session: Session,
    /// Whether this chat created the session. It stays true when `/model` opens the session again.
    is_created_here: bool,
    screen: Arc<Screen>,
    reader: LineReader,
    view: TurnView,
    messages: mpsc::Receiver<SessionMessage>,
    approval: Option<PendingApproval>,
    /// The person's running and queued turns. A refused turn returns its requirements, for the next one.
    turns: JoinSet<Result<TurnReport, (Error, NextTurnRequirements)>>,
    requirements: NextTurnRequirements,
    /// The person's `!` command, while it runs. It gives itself and its output.
    own_command: JoinSet<(String, io::Result<String>)>,
    /// The output of such commands, which goes with the next prompt.
    outputs: Vec<String>,
    /// Prompts that wait for the person's own command, whose output goes with them.
    held: Vec<(String, NextTurnRequirements)>,
    /// The sessions that `/resume` last listed, in the order of their numbers.
    listed: Vec<SessionInfo>,
    is_leaving: bool,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let workspace = std::env::current_dir()?;
    let builder = args.runtime.builder();
    // The limits go on the session rather than on each task, so that they bound wake-ups too.
    let mut settings = builder.settings()?;
    settings.config.limits = args.limits.over(settings.config.limits);
    let runtime = builder.build_with(settings).await?;
    let name = args.session.name(&runtime, &workspace).await?;
    if !io::stdin().is_terminal() {
        // Piped input is one prompt: its lines are data, never commands or consent.
        let prompt = crate::prompt_input::read_piped_prompt()?;
        if prompt.trim().is_empty() {
            return Err(Error::usage(
                "the chat needs a terminal, or a prompt on standard input; `bowline --help` lists the commands",
            ));
        }
        let task = Task::new(prompt);
        let output = OutputFlags { json: false, quiet: false };
        let run = run::TaskRun { runtime: &runtime, worker: runtime.model().id(), output };
        let task = task.abort_on(&crate::signals::abort_on_interrupt()?);
        return Ok(run
            .run(bowline_runtime::SessionOptions::new(workspace), name, task)
            .await?
            .outcome
            .exit_code());
    }

    let (sender, messages) = queue::channel();
    let opener = SessionOpener { runtime, workspace, model: None, messages: sender };
    let session = opener.open(name).await?;
    let screen = Arc::new(Screen::new());
    let reader = LineReader::new(&screen, opener.runtime.settings());
    let mut chat = Chat {
        view: TurnView::new(screen.clone()),
        is_created_here: session.is_new(),
        opener,
        session,
        screen,
        reader,
        messages,
        approval: None,
        turns: JoinSet::new(),
        requirements: NextTurnRequirements::default(),
        own_command: JoinSet::new(),
        outputs: Vec::new(),
        held: Vec::new(),
        listed: Vec::new(),
        is_leaving: false,
    };
    let ended = chat.run_loop().await;
    chat.leave().await;
    ended
}

impl Chat {
    async fn run_loop(&mut self) -> Result<u8, Error> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        self.show_session().await?;
        self.screen.hint("/help lists the commands and keys. Ctrl-D leaves.");
        while !self.is_leaving {
            self.update_approval().await?;
            let is_busy = self.is_busy();
            self.screen.refresh(!is_busy && self.approval.is_none(), self.requirements.to_string());
            tokio::select! {
                biased;
                _ = terminate.recv() => return Ok(Outcome::Aborted.exit_code()),
                _ = hang_up.recv() => return Ok(Outcome::Aborted.exit_code()),
                _ = interrupt.recv() => self.interrupt().await,
                input = self.reader.next() => match input? {
                    Input::Line(line) => self.handle_line(&line).await,
                    Input::Answer(line) => self.answer_approval(&line).await?,
                    Input::Interrupt => self.interrupt().await,
                    Input::End => break,
                },
                Some(message) = self.messages.recv() => match message {
                    SessionMessage::Event(event) => self.view.show(&event),
                    SessionMessage::Approval(approval) => self.queue_approval(approval).await?,
                },
                Some(ended) = self.turns.join_next() => {
                    if let Err((error, requirements)) = ended.map_err(io::Error::other)? {
                        self.screen.error(&error);
                        self.requirements.restore(requirements);
                    }
                }
                Some(ended) = self.own_command.join_next() => {
                    match ended {
                        Ok((command, Ok(output))) => self.keep_output(&command, &output),
                        Ok((_, Err(error))) => self.screen.error(&error.into()),
                        Err(_) => self.screen.hint("The command was stopped."),
                    }
                    self.send_held().await;
                }
                _ = tick.tick(), if is_busy || self.approval.is_some() => {}
            }
        }
        Ok(0)
    }

    fn is_busy(&self) -> bool {
        !self.turns.is_empty() || self.view.is_in_turn() || !self.own_command.is_empty()
    }

    async fn handle_line(&mut self, line: &str) {
        if line.trim().is_empty() {
            return;
        }
        let handled = match (commands::find(line), line.strip_prefix('!')) {
            (Some((command, argument)), _) => self.run_command(command, argument).await,
            (None, Some(command)) => self.start_own_command(command.trim()),
            (None, None) if commands::is_mistyped(line, self.session.commands()) => {
                let name = one_line(line.split_whitespace().next().unwrap_or_default(), 60);
                Err(Error::Usage(format!("there is no command {name}; /help lists them")))
            }
            (None, None) => self.send(line.trim()).await,
        };
        if let Err(error) = handled {
            self.screen.error(&error);
        }
    }

    async fn send(&mut self, line: &str) -> Result<(), Error> {
        if !self.own_command.is_empty() {
            self.screen.hint(&format!("Queued until your command ends: {}", one_line(line, 40)));
            self.held.push((line.to_owned(), std::mem::take(&mut self.requirements)));
            return Ok(());
        }
        let files = attachments::files_in(line, &self.session).await?;
        let mut task = Task::new(
            [vec![line.to_owned()], files, std::mem::take(&mut self.outputs)].concat().join("\n\n"),
        );
        if self.is_busy() {
            // Contracts need a turn of their own.
            task.interjects = self.requirements.is_empty();
            let when = if task.interjects {
                "Queued, to be read before the next call"
            } else {
                "Queued for the next turn"
            };
            self.screen.hint(&format!("{when}: {}", one_line(line, 40)));
        }
        self.start_turn(task);
        Ok(())
    }

    /// Sends the prompts that waited for the person's command, each with the requirements that were set before it.
    async fn send_held(&mut self) {
        let later = std::mem::take(&mut self.requirements);
        for (line, requirements) in std::mem::take(&mut self.held) {
            self.requirements.restore(requirements);
            if let Err(error) = self.send(&line).await {
                self.screen.error(&error);
            }
        }
        self.requirements.restore(later);
    }

    fn start_own_command(&mut self, command: &str) -> Result<(), Error> {
        self.ensure_idle()?;
        let command = command.to_owned();
        self.own_command.spawn(async move {
            let output = attachments::run_command(&command).await;
            (command, output)
        });
        Ok(())
    }

    fn keep_output(&mut self, command: &str, output: &str) {
        printable(output).lines().for_each(|line| self.screen.print_exactly(&format!("  {line}")));
        self.screen.hint("The model gets this output with your next prompt.");
        self.outputs.drain(..self.outputs.len().saturating_sub(attachments::MAX_WAITING_OUTPUTS - 1));
        self.outputs.push(attachments::quoted(&format!("The output of my command `{command}`"), output));
    }

    fn start_turn(&mut self, task: Task) {
        let session = self.session.clone();
        let requirements = std::mem::take(&mut self.requirements);
        let task = requirements.apply_to(task);
        self.turns
            .spawn(async move { session.run(task).await.map_err(|error| (error.into(), requirements)) });
    }

    async fn interrupt(&mut self) {
        if self.is_busy() || self.approval.is_some() {
            self.own_command.abort_all();
            self.held.drain(..).for_each(|(_, requirements)| self.requirements.restore(requirements));
            if let queued @ 1.. = self.session.activity().await.queued.len() {
                self.screen.hint(&format!("Queued prompts dropped: {queued}"));
            }
            self.session.abort().await;
        } else if !self.reader.clear() {
            self.screen.hint("Nothing is running. Ctrl-D or /exit leaves.");
        }
    }

    /// Shows the events that the session sent while it was closing.
    fn show_remaining_events(&mut self) {
        while let Ok(message) = self.messages.try_recv() {
            if let SessionMessage::Event(event) = message {
                self.view.show(&event);
            }
        }
    }

    async fn leave(mut self) {
        self.reader.close().await;
        self.screen.release();
        self.view.forget_open_row();
        // Closing waits for tools and hooks. With this handler, two more interrupts end the process.
        if let Err(error) = signals::abort_on_interrupt() {
            tracing::warn!(%error, "could not watch for interrupts while closing");
        }
        let label = self.session.agent_session().info().label().to_owned();
        let is_kept = self.opener.close(self.session.clone(), self.is_created_here).await;
        self.show_remaining_events();
        if is_kept {
            let command = format!("bowline --session {}", sessions::shell_word(&label));
            self.screen.print(&format!("{} {command}", paint("To go on:").dim()));
        }
    }
}
