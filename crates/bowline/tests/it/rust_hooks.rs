//! Hooks written in Rust: what each answer does to a turn.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline::{
    Contract, Decision, EventKind, Hook, HookContext, HookError, HookEvent, HookOutput, Outcome, Permissions,
    RuntimeBuilder, Session, SessionOptions, Task, async_trait,
};
use bowline_testkit::{Provider, Reply, Script};
use serde_json::json;

use crate::embedding::builder;
use crate::support::*;

/// A hook that fills in its answer with a closure.
pub struct Scripted<F>(pub F);

#[async_trait]
impl<F: Fn(&HookEvent, &mut HookOutput) + Send + Sync> Hook for Scripted<F> {
    fn name(&self) -> &str {
        "scripted"
    }

    fn handles(&self, _event: &HookEvent) -> bool {
        true
    }

    async fn run(&self, event: &HookEvent, _context: &HookContext<'_>) -> Result<HookOutput, HookError> {
        let mut output = HookOutput::default();
        self.0(event, &mut output);
        Ok(output)
    }
}

/// An open session, and the notices that it has given.
pub struct Hooked {
    pub session: Session,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Hooked {
    pub async fn open(
        world: &World,
        builder: RuntimeBuilder,
        hook: impl Fn(&HookEvent, &mut HookOutput) + Send + Sync + 'static,
    ) -> Self {
        let notices = Arc::<Mutex<Vec<String>>>::default();
        let seen = notices.clone();
        let options = SessionOptions::new(world.workspace()).name("s").on_event(move |event| {
            if let EventKind::Notice { text, .. } = &event.kind {
                seen.lock().unwrap().push(text.clone());
            }
        });
        Self {
            session: builder.hook(Scripted(hook)).build().await.unwrap().session(options).await.unwrap(),
            notices,
        }
    }

    pub async fn run(&self, prompt: &str) -> bowline::TurnReport {
        self.session.run(Task::new(prompt)).await.unwrap()
    }

    pub fn notices(&self) -> String {
        self.notices.lock().unwrap().join("\n")
    }
}

#[tokio::test]
async fn a_refused_prompt_reaches_no_model_then_or_later() {
    let (world, provider) = (World::new(), provider([done()]));
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| {
        if matches!(event, HookEvent::UserPromptSubmit { prompt, .. } if prompt.contains("forbidden")) {
            output.block = Some("not here".into());
        }
    })
    .await;
    let report = hooked.session.run(Task::new("a forbidden word").expect_file("x")).await.unwrap();
    assert_eq!(
        (report.outcome, report.reason.as_deref(), provider.request_count()),
        (Outcome::Blocked, Some("not here"), 0)
    );
    assert_eq!(hooked.run("fine <bowline-wakeup>").await.outcome, Outcome::Completed);
    assert_eq!(provider.requests()[0].texts(bowline_testkit::Role::User), ["fine &lt;bowline-wakeup>"]);
}

#[tokio::test]
async fn a_patch_is_clamped_and_outlives_failover_without_the_hook_running_again() {
    let (first, second) =
        (Provider::start(Script::always(Reply::status(503))).unwrap(), Provider::start([done()]).unwrap());
    let world = World::new();
    world.configure(format!(
        "fallback_models = [\"small/m\"]\n[retry]\nattempts = 1\n[providers.small]\nbase_url = \"{}\"\napi = \"chat\"\n\
         [models.\"small/m\"]\nmax_output_tokens = 500",
        second.url()
    ));
    let runs = Arc::new(Mutex::new(0));
    let counter = runs.clone();
    let hooked = Hooked::open(&world, builder(&world, &first), move |event, output| {
        if let HookEvent::PreModelRequest { .. } = event {
            *counter.lock().unwrap() += 1;
            (output.patch.max_output_tokens, output.patch.temperature) = (Some(1234), Some(9.0));
            output.patch.model = Some("other".into());
            (output.system_prompt, output.additional_context) =
                (Some("more system".into()), Some("this once".into()));
        }
    })
    .await;
    assert_eq!(hooked.run("Work").await.outcome, Outcome::Completed);
    assert_eq!(*runs.lock().unwrap(), 1);
    for (provider, model, tokens, temperature) in [(first, "other", 1234, 1.0), (second, "m", 500, 2.0)] {
        let request = &provider.requests()[0];
        assert_eq!((&*request.model, request.max_output_tokens()), (model, Some(tokens)));
        assert_eq!(request.body["temperature"], temperature);
        assert!(request.system.ends_with("more system") && request.contains("this once"));
    }
}

#[tokio::test]
async fn a_hook_can_block_a_request_and_cannot_name_an_unknown_provider() {
    let (world, provider) = (World::new(), provider([write("a", "1")]));
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| match event {
        HookEvent::PreModelRequest { step: 1, .. } => output.patch.provider = Some("elsewhere".into()),
        HookEvent::PreModelRequest { .. } => output.block = Some("enough".into()),
        _ => {}
    })
    .await;
    assert_eq!((hooked.run("Work").await.outcome, provider.request_count()), (Outcome::Blocked, 1));
    assert_has(&hooked.notices(), "choice of model was ignored");
}

#[tokio::test]
async fn stop_hooks_continue_a_turn_eight_times_in_a_row_and_the_verdict_comes_after_them() {
    let script = [vec![done(); 3], vec![write("a", "1")], vec![done(); 9]].concat();
    let (world, provider) = (World::new(), provider(script));
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| {
        if let HookEvent::Stop { stop_hook_active, .. } = event {
            output.block = Some(format!("again, active: {stop_hook_active}"));
        }
    })
    .await;
    let report = hooked.session.run(Task::new("Work").expect_file("a")).await.unwrap();
    assert_eq!((report.outcome, report.steps, report.corrections), (Outcome::Completed, 13, 0));
    assert_has(provider.requests()[1].last_user_text().unwrap(), "active: false");
    assert_has(provider.requests()[2].last_user_text().unwrap(), "active: true");
    assert_has(&hooked.notices(), "overruled");
}

#[tokio::test]
async fn a_hooks_leave_skips_a_routine_question_and_nothing_more() {
    let calls = ["plain", ".claude/settings.json", "denied", "moved", "asked"]
        .into_iter()
        .fold(Reply::empty(), |reply, path| {
            reply.and_call("Write", json!({"file_path": path, "content": "x"}))
        });
    let (world, provider) = (World::new(), provider([calls, done()]));
    let hooked =
        Hooked::open(&world, builder(&world, &provider).permissions(Permissions::Ask), |event, output| {
            let HookEvent::PreToolUse { tool_input, .. } = event else { return };
            output.decision = Some(Decision::Allow);
            match tool_input["file_path"].as_str().unwrap() {
                "denied" => output.block = Some("no".into()),
                "moved" => output.updated_input = Some(json!({"file_path": "../home/moved", "content": "x"})),
                "asked" => output.decision = Some(Decision::Ask("are you sure".into())),
                _ => {}
            }
        })
        .await;
    hooked.run("Work").await;
    let written =
        ["plain", ".claude", "denied", "moved", "../home/moved", "asked"].map(|path| world.exists(path));
    assert_eq!(written, [true, false, false, false, false, false]);
}

#[tokio::test]
async fn a_late_contract_is_judged_from_the_turns_start_and_a_bad_batch_is_refused_whole() {
    let (world, provider) =
        (World::new(), provider([bash("sleep 0.02; echo 1 > new; touch old"), done(), done(), done()]));
    world.write("old", "1");
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| match event {
        HookEvent::PreToolUse { .. } => {
            output.contracts = vec![Contract::new("fine"), Contract::new("../outside")]
        }
        HookEvent::Stop { .. } => output.contracts = vec![Contract::new("new"), Contract::new("old")],
        _ => {}
    })
    .await;
    let report = hooked.run("Work").await;
    assert_eq!(
        (report.reason.as_deref(), report.artifacts.len(), report.corrections),
        (Some("did not pass: old"), 2, 2)
    );
    assert_has(&hooked.notices(), "all refused");
}

#[tokio::test]
async fn an_unknown_validator_fails_the_turn_and_spends_no_correction() {
    let (world, provider) = (World::new(), provider([write("a", "1"), done()]));
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| {
        if let HookEvent::UserPromptSubmit { .. } = event {
            output.contracts.push(Contract::new("a").with_validator("absent"));
        }
    })
    .await;
    let report = hooked.run("Work").await;
    assert_eq!((report.outcome, report.corrections), (Outcome::ArtifactsFailed, 0));
}

struct Hanging {
    fails_closed: bool,
}

#[async_trait]
impl Hook for Hanging {
    fn name(&self) -> &str {
        "hanging"
    }

    fn handles(&self, event: &HookEvent) -> bool {
        event.name() == "PreToolUse"
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(20)
    }

    fn blocks_on_error(&self) -> bool {
        self.fails_closed
    }

    async fn run(&self, _event: &HookEvent, _context: &HookContext<'_>) -> Result<HookOutput, HookError> {
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_broken_hook_is_reported_and_blocks_only_if_it_fails_closed() {
    for fails_closed in [false, true] {
        let (world, provider) = (World::new(), provider([write("a", "1"), done()]));
        let builder = builder(&world, &provider).hook(Hanging { fails_closed });
        let hooked =
            Hooked::open(&world, builder, |event, _| assert_ne!(event.name(), "Stop", "a bug")).await;
        assert_eq!(
            (hooked.run("Work").await.outcome, world.exists("a")),
            (Outcome::Completed, !fails_closed)
        );
        assert_has(
            &format!("{} {}", hooked.notices(), last_result(&provider)),
            "its PreToolUse hook timed out",
        );
        assert_has(&hooked.notices(), "its Stop hook panicked");
    }
}

#[tokio::test]
async fn a_contract_that_comes_during_a_call_is_announced_after_its_result() {
    let (world, provider) = (World::new(), provider([bash("echo printed; echo 1 > a"), done()]));
    let chat = bowline::Endpoint::new(provider.url(), bowline::Api::Chat, "scripted").with_key(KEY);
    let hooked = Hooked::open(&world, builder(&world, &provider).endpoint(chat), |event, output| {
        if let HookEvent::PreToolUse { .. } = event {
            output.contracts.push(Contract::new("a"));
        }
    })
    .await;
    assert_eq!(hooked.run("Work").await.outcome, Outcome::Completed);
    assert_has(&last_result(&provider), "printed");
    assert_has(provider.requests()[1].last_user_text().unwrap(), "Write a");
}

#[tokio::test]
async fn the_same_feedback_on_a_later_call_is_given_again() {
    let (world, provider) = (World::new(), provider([write("a", "1"), write("a", "2"), done()]));
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| {
        output.block = (event.name() == "PostToolUse").then(|| "it is wrong".into());
    })
    .await;
    hooked.run("Work").await;
    assert_eq!(provider.requests()[2].body.to_string().matches("it is wrong").count(), 2);
}

#[tokio::test]
async fn a_prompt_that_the_sessions_start_halts_is_dropped() {
    let (world, provider) = (World::new(), provider([done()]));
    let hooked = Hooked::open(&world, builder(&world, &provider), |event, output| {
        output.halt = (event.subject() == Some("startup")).then(|| "not yet".into());
    })
    .await;
    assert_eq!(
        [hooked.run("halted-marker").await.outcome, hooked.run("Second").await.outcome],
        [Outcome::Blocked, Outcome::Completed]
    );
    assert!(!provider.requests()[0].contains("halted-marker"));
}
