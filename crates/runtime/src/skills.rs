//! Turns the plugins' skills, slash commands and domains into a session's tool, hooks and validators.

use std::sync::Arc;

use bowline_contracts::Validators;
use bowline_core::{DomainHook, DomainPlugin, Shell};
use bowline_plugins::Plugin;
use bowline_plugins::domain::Domains;
use bowline_plugins::skills::{Expander, Invoker, Shells, SkillTool, Skills, SlashCommands};
use bowline_tools::{Mode, Policy};

use crate::plugins::PluginAdditions;

/// Something that a person can type as a prompt, after a slash.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlashCommand {
    /// Its name without the slash, such as `plugin:name`.
    pub name: String,
    /// What it does, on one line.
    pub description: String,
    /// What may follow the name.
    pub argument_hint: Option<String>,
}

impl PluginAdditions {
    /// Loads the skills and domains of `plugins`. `known` holds the validators that the runtime already has, and
    /// `required` the ids of the domains that apply to every prompt.
    pub fn add_skills_and_domains(
        &mut self,
        plugins: &[Arc<Plugin>],
        known: &Validators,
        policy: &Arc<Policy>,
        shell: &Arc<dyn Shell>,
        required: &[String],
    ) {
        let skills = Skills::load(plugins);
        let domains = Domains::load(plugins, &skills, known.clone(), shell);
        let problems = skills.problems.iter().chain(&skills.warnings).chain(&domains.problems);
        self.warnings.extend(problems.map(ToString::to_string));
        self.commands.extend(skills.open_to(Invoker::Person).map(|skill| SlashCommand {
            name: skill.name.clone(),
            description: skill.description.clone(),
            argument_hint: skill.argument_hint.clone(),
        }));

        let shells =
            Shells { confined: shell.clone(), unconfined: bowline_tools::unconfined_shell(policy.clone()) };
        let expander = Expander::new(skills, shells);
        if let Some(mut tool) = SkillTool::new(expander.clone(), policy.mode() == Mode::Ask) {
            self.warnings.extend(tool.warning.take());
            self.tools.push(Arc::new(tool));
        }
        self.hooks.push(Arc::new(SlashCommands(expander)));
        self.errors.extend(domains.errors.iter().map(ToString::to_string));
        let known_ids: Vec<String> = domains.all.iter().map(|domain| domain.id().to_owned()).collect();
        for id in required.iter().filter(|id| !known_ids.contains(id)) {
            let known = if known_ids.is_empty() { "none".to_owned() } else { known_ids.join(", ") };
            self.errors
                .push(format!("--domain {id}: no plugin that is loaded has this domain; they have: {known}"));
        }
        for mut domain in domains.all {
            domain.is_required = required.iter().any(|id| id == domain.id());
            self.hooks.push(Arc::new(DomainHook(Arc::new(domain))));
        }
        self.validators.extend(domains.validators);
    }
}
