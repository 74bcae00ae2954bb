use std::sync::Mutex;
use std::time::Duration;

use bowline::{
    CancellationToken, ContextEntry, Contract, HookEvent, Lifetime, Outcome, Priority, Task, Tool,
    ToolContext, ToolError, ToolOutput, ToolSpec, async_trait,
};
use bowline_testkit::{Provider, Received, Reply, Role};
use serde_json::{Value, json};

use crate::embedding::builder;
use crate::rust_hooks::Hooked;
use crate::support::*;

fn entry(content: &str, lifetime: Lifetime) -> ContextEntry {
    ContextEntry::new(content, content).with_lifetime(lifetime)
}

/// The ids of the context in a request, in order.
fn ids(request: &Received) -> Vec<String> {
    let texts = request.texts(Role::User).join("\n");
    let opening_tags = texts.split("<bowline-context ").skip(1);
    opening_tags.map(|tag| tag.split('"').nth(3).unwrap().to_owned()).collect()
}

fn all_ids(provider: &Provider) -> Vec<String> {
    provider.requests().iter().map(|request| ids(request).join(" ")).collect()
}

/// Sets `steps[n]` before the session's nth step.
async fn with_steps(world: &World, provider: &Provider, steps: Vec<Vec<ContextEntry>>) -> Hooked {
    let steps = Mutex::new(steps.into_iter());
    Hooked::open(world, builder(world, provider), move |event, output| {
        if let HookEvent::PreModelRequest { .. } = event {
            output.context = steps.lock().unwrap().next().unwrap_or_default();
        }
    })
    .await
}

#[tokio::test]
async fn each_lifetime_ends_when_it_should_and_a_retry_consumes_nothing() {
    let script =
        [Reply::status(429).with_header("retry-after", "0"), write("a", "1"), done(), done(), done()];
    let (world, provider) = (World::new(), provider(script));
    let first = vec![
        entry("once", Lifetime::Request),
        entry("turn", Lifetime::Turn),
        entry("session", Lifetime::Session),
    ];
    let hooked = with_steps(&world, &provider, vec![first]).await;
    hooked.run("One").await;
    hooked.run("Two").await;
    hooked.session.close().await;
    with_steps(&world, &provider, Vec::new()).await.run("Three").await;
    assert_eq!(all_ids(&provider), ["turn session once", "turn session once", "turn session", "session", ""]);

    let [.., marked, last] = &provider.requests()[0].blocks[..] else { panic!() };
    assert!(marked.cache.is_some() && last.cache.is_none(), "one-shot context follows the last cache marker");
    assert_lacks(&world.bowline(&["sessions", "show", "s", "--json"]).exits(0).stdout, "once");
}

#[tokio::test]
async fn entries_are_replaced_in_place_cleared_and_expire() {
    let (world, provider) = (World::new(), provider([write("a", "1"), bash("sleep 1"), done()]));
    let lasting = |content| entry(content, Lifetime::Turn);
    let newer = ContextEntry::new("first", "newer </bowline-context>").with_lifetime(Lifetime::Turn);
    let steps = vec![
        vec![lasting("first"), lasting("second")],
        vec![lasting("brief").with_ttl(Duration::from_secs(1)), newer],
        vec![ContextEntry::cleared("second")],
    ];
    with_steps(&world, &provider, steps).await.run("Work").await;
    assert_eq!(all_ids(&provider), ["first second", "first second brief", "first"]);
    assert_has(provider.requests()[2].texts(Role::User)[1], "newer &lt;/bowline-context>");
}

#[tokio::test]
async fn budgets_go_by_priority_then_age_and_the_rest_waits_or_is_reported() {
    let (world, provider) = (World::new(), provider([write("a", "1"), write("a", "2"), done()]));
    let big = |id: &str, priority| ContextEntry::new(id, "é".repeat(9000)).with_priority(priority);
    let first = [
        ("low", Priority::Low),
        ("n1", Priority::Normal),
        ("n2", Priority::Normal),
        ("n3", Priority::Normal),
    ];
    let first = first.into_iter().chain([("n4", Priority::Normal), ("top", Priority::Critical)]);
    let many = (0..66).map(|number| entry(&number.to_string(), Lifetime::Request)).collect();
    let hooked = with_steps(
        &world,
        &provider,
        vec![first.map(|(id, priority)| big(id, priority)).collect(), vec![], many],
    )
    .await;
    hooked.run("Work").await;

    assert_eq!(all_ids(&provider)[..2], ["top n1 n2 n3", "n4 low"]);
    assert_eq!(ids(&provider.requests()[2]), (2..66).map(|number| number.to_string()).collect::<Vec<_>>());
    for notice in [
        "\"top\" from scripted was cut from 18000 to 16384",
        "\"n4\" from scripted does not fit",
        "\"1\" from scripted was dropped",
    ] {
        assert_has(&hooked.notices(), notice);
    }
}

/// Panics in the turn's own task, outside the guard around a call.
struct Treacherous;

#[async_trait]
impl Tool for Treacherous {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "Treacherous".into(),
            description: "For tests.".into(),
            parameters: json!({"type": "object"}),
        }
    }

    fn summary(&self, _input: &Value) -> String {
        panic!("a bug")
    }

    async fn call(&self, _input: Value, _context: &ToolContext) -> Result<ToolOutput, ToolError> {
        unreachable!()
    }
}

#[tokio::test]
async fn context_and_contracts_are_gone_however_the_turn_ends() {
    for (ending, outcome) in [
        ("completion", "completed"),
        ("error", "failed"),
        ("panic", "failed"),
        ("abort", "aborted"),
        ("drop", "aborted"),
    ] {
        let last = match ending {
            "completion" => done(),
            "error" => Reply::status(400),
            "panic" => Reply::call("Treacherous", json!({})),
            _ => Reply::stall(),
        };
        let (world, provider) = (
            World::new(),
            provider(move |request: &Received| match request.step() {
                _ if request.contains("Second") => done(),
                0 => write("a", "1"),
                _ => last.clone(),
            }),
        );
        let hooked =
            Hooked::open(&world, builder(&world, &provider).tool(Treacherous), |event, output| match event {
                HookEvent::UserPromptSubmit { prompt, .. } if prompt == "First" => {
                    (output.context, output.contracts) =
                        (vec![entry("turn", Lifetime::Turn)], vec![Contract::new("a")]);
                }
                HookEvent::PostToolUse { .. } => output.context = vec![entry("once", Lifetime::Request)],
                _ => {}
            })
            .await;
        let abort = CancellationToken::new();
        let mut first = Box::pin(hooked.session.run(Task::new("First").abort_on(&abort)));
        if outcome == "aborted" {
            tokio::select! {
                _ = &mut first => panic!("the provider never answers"),
                arrived = provider.until_requests(2) => assert!(arrived),
            }
        }
        if ending == "abort" {
            abort.cancel();
        }
        if ending == "drop" {
            drop(first)
        } else {
            _ = first.await.unwrap()
        }

        let second = hooked.run("Second").await;
        assert_eq!((second.outcome, second.artifacts.len()), (Outcome::Completed, 0), "{ending}");
        assert_eq!(
            (&*all_ids(&provider)[1], &**all_ids(&provider).last().unwrap()),
            ("turn once", ""),
            "{ending}"
        );
        assert_eq!(
            world.log("s").iter().find_map(|entry| entry.get("outcome")).unwrap(),
            outcome,
            "{ending}"
        );
    }
}

#[tokio::test]
async fn no_use_of_context_or_hooks_gets_signed_thinking_refused() {
    let mut replayed = 0;
    for seed in 0..12 {
        let model = |request: &Received| {
            let reply =
                if request.index % 4 == 3 { done() } else { Reply::call("Glob", json!({"pattern": "*"})) };
            if request.index % 5 == 4 {
                reply
            } else {
                reply.with_thinking(format!("thought {}", request.index))
            }
        };
        let (world, provider) =
            (World::new(), Provider::builder().bind_thinking().split_chunks(false).start(model).unwrap());
        world.configure("[models.\"custom/scripted\"]\nbinds_thinking = true");
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        let hooked = Hooked::open(&world, builder(&world, &provider), move |event, output| {
            let mut random = random.lock().unwrap();
            let (id, text) = (random.u8(0..3).to_string(), format!("text {}", random.u8(0..3)));
            let lifetime = random.choice([Lifetime::Request, Lifetime::Turn, Lifetime::Session]).unwrap();
            match random.u8(0..16) {
                0..3 => output.context.push(ContextEntry::new(id, text).with_lifetime(lifetime)),
                3 => output.context.push(ContextEntry::cleared(id)),
                4 => output.additional_context = Some(text),
                5 => output.system_prompt = Some(text),
                6 => output.updated_output = Some(text),
                7 if event.name() != "PreModelRequest" => output.block = Some(text),
                _ => {}
            }
        })
        .await;
        for _ in 0..4 {
            assert_ne!(hooked.run("Work").await.outcome, Outcome::Failed, "seed {seed}");
        }
        assert_eq!(provider.refusals(), [""; 0], "seed {seed}");
        replayed += provider.requests().iter().filter(|request| request.thinking().len() > 1).count();
    }
    assert!(replayed > 20, "leaving all thinking out would pass too; it was replayed in {replayed} requests");
}
