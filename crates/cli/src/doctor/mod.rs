//! `bowline doctor`: says what a run in this folder would use, and what to fix. It calls no model unless
//! `--live` is given.

mod live;
mod probes;

use std::sync::Arc;

use bowline_core::store::{Scope, SessionQuery};
use bowline_model::Model;
use bowline_runtime::Permissions;
use bowline_runtime::internal::{BuilderExt, Instructions, McpServerList, PluginSet, Sandbox, Settings};
use console::style;
use indicatif::HumanCount;

use crate::Error;
use crate::flags::RuntimeFlags;
use crate::output::{counted, printable, to_stdout};

#[derive(clap::Args)]
pub struct Args {
    /// Try the model with a few real requests, which cost a few cents, and print a table for a bug report
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Good,
    Warning,
    Broken,
}

/// The rows of the report: how healthy a topic is, its name, and the details.
#[derive(Default)]
struct Findings(Vec<(Health, &'static str, String)>);

pub async fn run(args: Args) -> Result<u8, Error> {
    if args.live {
        return live::run(&args.runtime.builder().settings()?).await;
    }
    let mut findings = Findings::default();
    match args.runtime.builder().settings() {
        Ok(settings) => {
            let file = settings.home.config_file();
            let absent = if file.exists() { "" } else { " (absent, so the defaults apply)" };
            findings.add(Health::Good, "Config", format!("{}{absent}", file.display()));
            findings.check_models(&settings).await;
            findings.check_sandbox(&settings);
            findings.check_store(&settings).await;
            findings.check_project(&settings)?;
            match settings.config.traces.describe() {
                Some(Ok(destination)) => findings.add(Health::Good, "Traces", destination),
                Some(Err(problem)) => findings.add(Health::Warning, "Traces", problem),
                None => {}
            }
        }
        Err(error) => findings.add(Health::Broken, "Config", error),
    }
    for (health, topic, text) in &findings.0 {
        let mark = match health {
            Health::Good => style("✓").green(),
            Health::Warning => style("!").yellow(),
            Health::Broken => style("✗").red(),
        };
        to_stdout(&format!(
            "{mark} {:13}{}",
            style(topic).bold(),
            printable(text).replace('\n', &format!("\n{:15}", ""))
        ))?;
    }
    Ok(findings.0.iter().any(|(health, ..)| *health == Health::Broken).into())
}

impl Findings {
    fn add(&mut self, health: Health, topic: &'static str, text: impl ToString) {
        self.0.push((health, topic, text.to_string()));
    }

    async fn check_models(&mut self, settings: &Settings) {
        match settings.choose_model().await {
            Ok(model) => {
                let window = settings.client.ollama_window(&model).await;
                self.add_model("Model", &model.within_window(window.unwrap_or(u32::MAX)));
            }
            Err(error) => self.add(Health::Broken, "Model", error),
        }
        match settings.fallbacks() {
            Ok(models) => {
                for model in &models {
                    self.add_model("Fallback", model);
                }
            }
            Err(error) => self.add(Health::Broken, "Fallback", error),
        }
    }

    fn add_model(&mut self, topic: &'static str, model: &Model) {
        let id = model.id();
        let info = model.info();
        let (health, price) = match &info.prices {
            Some(prices) => {
                (Health::Good, format!("${} in, ${} out per million tokens", prices.input, prices.output))
            }
            None => (
                Health::Warning,
                format!("price unknown: set input_price and output_price under [models.{id:?}]"),
            ),
        };
        let window = HumanCount(info.context_window.into());
        let output = HumanCount(info.max_output_tokens.into());
        let place = format!("{id}, through the {} API at {}", model.dialect(), model.base_url());
        let effort = model.effort().map(|effort| format!(", reasoning effort {effort}")).unwrap_or_default();
        self.add(
            health,
            topic,
            format!("{place}\n{window} tokens of context, {output} of output{effort}\n{price}"),
        );
    }

    fn check_sandbox(&mut self, settings: &Settings) {
        let config = &settings.config;
        let network = if config.allow_net { ", with the network" } else { "" };
        self.add(Health::Good, "Permissions", format!("{}{network}", config.permissions));
        if config.permissions == Permissions::Full {
            self.add(Health::Warning, "Sandbox", "none: full permissions run commands unconfined");
        } else if config.sandbox == Sandbox::External {
            self.add(Health::Warning, "Sandbox", "external: Bowline does not confine commands itself");
        } else {
            let status = bowline_tools::sandbox_status();
            let health =
                if status.available && status.fix.is_none() { Health::Good } else { Health::Warning };
            let fix = status.fix.map(|fix| format!("\nTo fix it: {fix}")).unwrap_or_default();
            self.add(health, "Sandbox", status.detail + &fix);
        }
    }

    async fn check_store(&mut self, settings: &Settings) {
        let everything = SessionQuery::new(Scope::unrestricted());
        match async { Ok::<_, Error>(settings.store.open().await?.count_sessions(&everything).await?) }.await
        {
            Ok(count) => {
                let count = counted(count as u64, "session");
                self.add(Health::Good, "State", format!("{} ({count})", settings.store));
            }
            Err(error) => self.add(
                Health::Broken,
                "State",
                format!("{error}\nBOWLINE_HOME chooses another folder, and --store another store"),
            ),
        }
    }

    fn check_project(&mut self, settings: &Settings) -> Result<(), Error> {
        let workspace = crate::workspace()?;
        let plugin_set = PluginSet::find(&settings.places(&workspace))?;
        match settings.policy(&workspace, &plugin_set).map(Arc::new) {
            Ok(policy) => {
                self.add(Health::Good, "Workspace", workspace.display());
                let Instructions { files, warnings } =
                    Instructions::load(&settings.home, &workspace, &policy);
                for (path, _) in &files {
                    self.add(Health::Good, "Instructions", path.display());
                }
                for warning in &warnings {
                    self.add(Health::Warning, "Instructions", warning);
                }
                for plugin in &plugin_set.found.plugins {
                    self.add(
                        Health::Good,
                        "Plugin",
                        format!("{} in {}", plugin.label(), plugin.root.display()),
                    );
                }
                let problems = plugin_set.problems(&policy)?;
                for problem in &problems {
                    self.add(Health::Warning, "Plugin", problem);
                }
                let server_list =
                    McpServerList::find(settings, Vec::new(), &plugin_set.found.plugins, &policy);
                let names: Vec<_> = server_list.specs.iter().map(|spec| spec.name.as_str()).collect();
                if !names.is_empty() {
                    self.add(Health::Good, "MCP", format!("{} (`bowline mcp` tries them)", names.join(", ")));
                }
                for problem in &server_list.problems {
                    self.add(Health::Warning, "MCP", problem);
                }
            }
            Err(error) => self.add(Health::Broken, "Workspace", error),
        }
        Ok(())
    }
}
