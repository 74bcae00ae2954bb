//! `bowline plugins`: lists, installs, removes, checks and creates plugins.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_plugins::agents::Agents;
use bowline_plugins::hooks::HookSet;
use bowline_plugins::install::{self, InstallRequest, Template};
use bowline_plugins::mcp::PluginServers;
use bowline_plugins::skills::{SkillKind, Skills};
use bowline_plugins::{Discovery, Plugin, PluginScope, Problem};
use bowline_runtime::internal::{BuilderExt, PluginSet};
use bowline_runtime::{Runtime, RuntimeBuilder};
use serde::Serialize;

use crate::approve::ensure_person;
use crate::output::{counted, json_to_stdout, one_line, printable, to_stdout};
use crate::{Error, workspace};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the plugins that apply in this folder, and what is wrong with them
    List {
        /// Include the plugin in this folder; repeatable
        #[arg(long, value_name = "DIR")]
        plugin: Vec<PathBuf>,
        /// Show them as a run with --trust would load them
        #[arg(long)]
        trust: bool,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Copy a plugin from a folder or a git URL
    Install {
        /// A folder or a git URL, of a plugin or a marketplace
        source: String,
        /// Which of a marketplace's plugins
        name: Option<String>,
        /// The git branch or tag
        #[arg(long = "ref", value_name = "REF")]
        reference: Option<String>,
        /// Replace a plugin of the same name
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Delete an installed plugin; its data stays
    Remove {
        name: String,
        #[command(flatten)]
        target: Target,
    },
    /// Report what is wrong with a plugin, without running it
    Check {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Write a small working plugin in a new folder
    New {
        name: PathBuf,
        /// Start with a domain: a kind of task with its own contract and validator
        #[arg(long)]
        domain: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// In this project's .bowline/plugins, not among your own
    #[arg(long)]
    project: bool,
}

impl Target {
    fn folder(&self, action: &str) -> Result<PathBuf, Error> {
        ensure_person(action)?;
        let parent = if self.project {
            workspace()?.join(".bowline")
        } else {
            Runtime::builder().settings()?.home.config
        };
        Ok(parent.join("plugins"))
    }
}

pub async fn run(command: Command) -> Result<u8, Error> {
    let message = match command {
        Command::List { plugin, trust, json } => {
            let builder = plugin.into_iter().fold(Runtime::builder(), RuntimeBuilder::plugin);
            return list(if trust { builder.trust() } else { builder }, json);
        }
        Command::Check { folder } => return check(folder),
        Command::Install { source, name, reference, force, target } => {
            let request = InstallRequest {
                source: &source,
                entry: name.as_deref(),
                reference: reference.as_deref(),
                replace: force,
            };
            let plugins = target.folder("bowline plugins install")?;
            let folder = install::install(&request, &plugins).await.map_err(Error::usage)?;
            let scope = if target.project { PluginScope::Project } else { PluginScope::User };
            let plugin =
                Plugin::read(&folder, scope, &workspace()?, &mut Vec::new()).map_err(Error::usage)?;
            PluginSummary::new(&plugin, !target.project).print()?;
            format!(
                "Installed.{}",
                if target.project { " It takes effect after `bowline trust`." } else { "" }
            )
        }
        Command::Remove { name, target } => {
            let folder = install::remove(&name, &target.folder("bowline plugins remove")?);
            format!("Removed {}.", folder.map_err(Error::usage)?.display())
        }
        Command::New { name, domain } => {
            let template = if domain { Template::Domain } else { Template::Basic };
            let path = workspace()?.join(&name);
            let (parent, last) = path.parent().zip(path.file_name()).unwrap_or((&path, "".as_ref()));
            install::create(template, &last.to_string_lossy(), parent).map_err(Error::usage)?;
            format!(
                "Wrote {0}. Try it: bowline run --plugin {0} {1:?}",
                name.display(),
                template.sample_prompt()
            )
        }
    };
    to_stdout(&printable(&message))?;
    Ok(0)
}

fn list(builder: RuntimeBuilder, json: bool) -> Result<u8, Error> {
    let settings = builder.settings()?;
    let workspace = workspace()?;
    let plugin_set = PluginSet::find(&settings.places(&workspace))?;
    let problems = plugin_set.problems(&Arc::new(settings.policy(&workspace, &plugin_set)?))?;
    let loaded = plugin_set.found.plugins.iter().map(|plugin| PluginSummary::new(plugin, true));
    let plugins: Vec<_> =
        loaded.chain(plugin_set.found.untrusted.iter().map(|it| PluginSummary::new(it, false))).collect();
    if json {
        json_to_stdout(&serde_json::json!({"plugins": plugins, "problems": problems}))?;
        return Ok(0);
    }
    if plugins.is_empty() {
        to_stdout("No plugins. `bowline plugins install` adds one, and `bowline plugins new` starts one.")?;
    }
    plugins.iter().try_for_each(PluginSummary::print)?;
    print_problems(&problems)?;
    Ok(0)
}

fn check(folder: PathBuf) -> Result<u8, Error> {
    if !folder.is_dir() {
        return Err(Error::file(folder, "is not a folder"));
    }
    let settings = Runtime::builder().settings()?;
    let workspace = workspace()?;
    let mut found = Discovery::default();
    let mut left_out = 0;
    match Plugin::read(&folder, PluginScope::Flag, &workspace, &mut found.problems) {
        Ok(plugin) => {
            let summary = PluginSummary::new(&plugin, true);
            summary.print()?;
            left_out = summary.unsupported.len();
            found.problems.extend(plugin.ensure_content().err());
            found.problems.extend(PluginServers::read(&plugin).problems);
            found.plugins.push(Arc::new(plugin));
        }
        Err(problem) => found.problems.push(problem),
    }
    let plugin_set = PluginSet { found };
    let problems = plugin_set.problems(&Arc::new(settings.policy(&workspace, &plugin_set)?))?;
    print_problems(&problems)?;
    if problems.is_empty() {
        to_stdout(&match left_out {
            0 => "No problems.".to_owned(),
            count => format!("The plugin loads without {}, shown above.", counted(count as u64, "part")),
        })?;
    }
    Ok((!problems.is_empty()).into())
}

fn print_problems(problems: &[String]) -> io::Result<()> {
    problems.iter().try_for_each(|problem| to_stdout(&printable(&format!("problem: {problem}"))))
}

/// What `plugins list` shows of one plugin, as text or as JSON.
#[derive(Serialize)]
pub(super) struct PluginSummary<'a> {
    name: String,
    version: Option<&'a str>,
    description: Option<&'a str>,
    scope: PluginScope,
    trusted: bool,
    root: String,
    hooks: Vec<HookSummary>,
    unsupported: Vec<Problem>,
    skills: Vec<String>,
    commands: Vec<String>,
    agents: Vec<String>,
    ignored: Vec<Problem>,
    #[serde(skip)]
    plugin: &'a Plugin,
}

#[derive(Serialize)]
struct HookSummary {
    event: &'static str,
    runs: String,
}

impl<'a> PluginSummary<'a> {
    pub fn new(plugin: &'a Plugin, trusted: bool) -> Self {
        let HookSet { handlers, unsupported, .. } = HookSet::read(plugin);
        let plugins = [Arc::new(plugin.clone())];
        let Skills { all, ignored, .. } = Skills::load(&plugins);
        let unsupported =
            [unsupported, plugin.unsupported.clone(), PluginServers::read(plugin).unsupported()].concat();
        let names = |kind| all.iter().filter(|it| it.kind == kind).map(|it| it.name.clone()).collect();
        Self {
            name: plugin.label(),
            version: plugin.version.as_deref(),
            description: plugin.description.as_deref(),
            scope: plugin.scope,
            trusted,
            root: plugin.root.display().to_string(),
            hooks: handlers.iter().map(|it| HookSummary { event: it.event, runs: it.describe() }).collect(),
            unsupported,
            skills: names(SkillKind::Skill),
            commands: names(SkillKind::Command),
            agents: Agents::load(&plugins).kinds.into_iter().map(|kind| kind.name).collect(),
            ignored,
            plugin,
        }
    }

    pub fn print(&self) -> io::Result<()> {
        let Self { name, root, plugin, .. } = self;
        let version = self.version.map(|version| format!(" {}", one_line(version, 40))).unwrap_or_default();
        let scope =
            format!("{:?}{}", self.scope, if self.trusted { "" } else { ", untrusted" }).to_lowercase();
        to_stdout(&printable(&format!("{name}{version} ({scope})  {root}")))?;
        let mut lines: Vec<_> = self.description.iter().map(|text| one_line(text, 100)).collect();
        let bin = plugin.bin.iter().cloned().collect();
        let domain = Vec::from_iter(bowline_plugins::domain_file(&plugin.root));
        lines.extend(self.skills.iter().map(|name| format!("skill: {name}")));
        lines.extend(self.commands.iter().map(|name| format!("command: /{name}")));
        lines.extend(self.agents.iter().map(|name| format!("agent: {name}")));
        for (kind, paths) in [("domain", &domain), ("programs", &bin)] {
            let inner = paths.iter().map(|path| path.strip_prefix(&plugin.root).unwrap_or(path));
            lines.extend(inner.map(|path| format!("{kind}: ./{}", path.display())));
        }
        lines.extend(PluginServers::read(plugin).summaries().map(|server| format!("MCP server {server}")));
        lines.extend(self.hooks.iter().map(|hook| format!("{} hook: {}", hook.event, hook.runs)));
        lines.extend(self.unsupported.iter().map(|problem| format!("never runs: {problem}")));
        lines.extend(self.ignored.iter().map(|field| format!("ignored: {field}")));
        lines
            .iter()
            .try_for_each(|line| to_stdout(&format!("  {}", printable(line).replace('\n', "\n      "))))
    }
}
