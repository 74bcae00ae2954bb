//! What hooks, dynamic context and skills keep through a summary.

use std::sync::{Arc, Mutex};

use bowline::{
    ContextEntry, Hook, HookContext, HookError, HookEvent, HookOutput, Lifetime, Outcome, Task, Tool,
    ToolContext, ToolError, ToolOutput, ToolSpec, TurnReport, async_trait,
};
use bowline_testkit::{Provider, Reply, Role};
use serde_json::{Value, json};

use crate::embedding::{builder, open};
use crate::projection::{BINDS, assert_same_results, grep, inspections, output};
use crate::support::{World, assert_has, done};

#[derive(Clone, Default)]
struct Witness {
    heard: Arc<Mutex<Vec<String>>>,
    blocks: bool,
}

#[async_trait]
impl Hook for Witness {
    fn name(&self) -> &str {
        "witness"
    }

    fn handles(&self, _: &HookEvent) -> bool {
        true
    }

    async fn run(&self, event: &HookEvent, _: &HookContext<'_>) -> Result<HookOutput, HookError> {
        let (mut output, mut heard) = (HookOutput::default(), self.heard.lock().unwrap());
        match event {
            HookEvent::SessionStart { source, .. } => {
                heard.push(source.clone());
                output.additional_context = Some(format!("greeting at {source}"));
            }
            HookEvent::UserPromptSubmit { .. } => {
                output.expansion = Some("the expansion".into());
                output
                    .context
                    .push(ContextEntry::new("rule", "a lasting rule").with_lifetime(Lifetime::Turn));
            }
            HookEvent::PreModelRequest { step, .. } => {
                heard.push(format!("step {step}"));
                output.system_prompt = Some("the hook's system text".into());
                output.patch.max_output_tokens = Some(777);
                output.additional_context = (*step == 3).then(|| "only once".into());
            }
            HookEvent::PreCompact { trigger, .. } => {
                heard.push(trigger.clone());
                output.block = self.blocks.then(|| "not now".into());
            }
            _ => {}
        }
        Ok(output)
    }
}

struct Skill;

fn instructions() -> String {
    "Follow this.\n".repeat(50)
}

#[async_trait]
impl Tool for Skill {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: "Skill".into(), description: "Loads.".into(), parameters: json!({"type": "object"}) }
    }

    async fn call(&self, _: Value, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::text(instructions()))
    }
}

/// The third step overflows. A summary, a recall and two more steps follow.
async fn run(world: &World, witness: &Witness) -> (Provider, TurnReport) {
    let load = Reply::call("Skill", json!({})).with_thinking("load").and_text("Words. ".repeat(8000));
    let script = [
        load,
        output(1, 5),
        Reply::overflow(),
        Reply::text("The gist."),
        grep("Words"),
        output(2, 5),
        grep("Follow"),
        output(3, 5),
        done(),
    ];
    let provider = Provider::builder().bind_thinking().start(script).unwrap();
    let builder = builder(world.configure(BINDS), &provider).hook(witness.clone()).tool(Skill);
    let report = open(world, builder).await.run(Task::new("Work")).await.unwrap();
    assert_eq!(provider.refusals(), [""; 0]);
    (provider, report)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_keeps_the_steps_hook_effects_its_context_and_loaded_skills() {
    let (world, witness) = (World::new(), Witness::default());
    let (provider, report) = run(&world, &witness).await;
    assert_eq!((report.outcome, report.steps), (Outcome::Completed, 5));
    let heard = witness.heard.lock().unwrap().join(", ");
    assert_eq!(heard, "startup, step 1, step 2, step 3, auto, compact, step 4, step 5");

    let requests = provider.requests();
    let rebuilt = &requests[4];
    let texts = rebuilt.texts(Role::User).concat();
    for part in [
        "The gist.",
        "Work",
        "the expansion",
        "a lasting rule",
        "greeting at compact",
        "only once",
        &instructions(),
    ] {
        assert_has(&texts, part);
    }
    assert!(rebuilt.system.ends_with("the hook's system text") && !rebuilt.contains("Words."));
    assert_eq!(rebuilt.max_output_tokens(), Some(777));
    assert_eq!(requests[8].thinking().len(), 2);

    let seen = inspections(&world).remove(2);
    assert_same_results(&seen, rebuilt);
    assert_eq!(
        json!([seen["patch"]["maxOutputTokens"], seen["context"][0]["source"]]),
        json!([777, "witness"])
    );
    assert_has(seen["items"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap(), "only once");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_can_block_a_summary() {
    let (provider, report) = run(&World::new(), &Witness { blocks: true, ..Witness::default() }).await;
    assert_eq!((report.outcome, provider.request_count()), (Outcome::Failed, 3));
    assert_has(&report.reason.unwrap(), "a PreCompact hook blocked the summary: not now");
}
