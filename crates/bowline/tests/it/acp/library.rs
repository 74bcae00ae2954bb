//! The official client library, on each transport.

use std::sync::{Arc, Mutex};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, InitializeRequest, ListSessionsRequest, LoadSessionRequest, NewSessionRequest,
    PermissionOptionKind, PromptRequest, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, SessionId, SessionNotification, StopReason,
};
use agent_client_protocol::{Agent, Client, Error, Lines, on_receive_notification, on_receive_request};
use bowline_testkit::{Provider, Reply};
use serde_json::{Value, json};

use super::link::{Link, soon, stdio, text_of};
use super::log_of;
use crate::serve::Server;
use crate::support::{World, assert_has, bash, done, provider, write};

const ASK: [&str; 2] = ["--permissions", "ask"];

/// Allows what touches `notes.txt`, cancels the turn at `never.txt` and rejects the rest. Gives the updates.
async fn drive<T>(
    link: Link,
    steps: impl AsyncFnOnce(ConnectionTo<Agent>) -> Result<T, Error>,
) -> (T, Vec<Value>) {
    let updates = Arc::new(Mutex::new(Vec::new()));
    let seen = updates.clone();
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                seen.lock().unwrap().push(json!(notification.update));
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, agent: ConnectionTo<Agent>| {
                let title = request.tool_call.fields.title.unwrap();
                if title.contains("never.txt") {
                    agent.send_notification(CancelNotification::new(request.session_id))?;
                    return responder
                        .respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled));
                }
                let kind = match title.contains("notes.txt") {
                    true => PermissionOptionKind::AllowOnce,
                    false => PermissionOptionKind::RejectOnce,
                };
                let option = request.options.into_iter().find(|option| option.kind == kind).unwrap();
                let chosen =
                    RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id));
                responder.respond(RequestPermissionResponse::new(chosen))
            },
            on_receive_request!(),
        );
    let result = soon(client.connect_with(
        Lines::new(link.outgoing, link.incoming),
        async |agent: ConnectionTo<Agent>| {
            let hello = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
            assert!(
                hello.agent_capabilities.load_session && !hello.agent_capabilities.prompt_capabilities.image
            );
            steps(agent).await
        },
    ))
    .await;
    (result.unwrap(), updates.lock().unwrap().clone())
}

fn script() -> Provider {
    let edit = json!({"file_path": "notes.txt", "old_string": "one", "new_string": "two"});
    provider([
        write("notes.txt", "one\n").with_thinking("A file first."),
        Reply::call("Edit", edit),
        write("other.txt", "no"),
        Reply::text("The notes are written."),
        bash("touch never.txt"),
        done(),
    ])
}

async fn ask(agent: &ConnectionTo<Agent>, session: &SessionId, text: &str) -> Result<StopReason, Error> {
    let request = PromptRequest::new(session.clone(), vec![text.into()]);
    Ok(agent.send_request(request).block_task().await?.stop_reason)
}

async fn first_visit(world: &World, link: Link) -> SessionId {
    let (session, updates) = drive(link, async |agent| {
        let session =
            agent.send_request(NewSessionRequest::new(world.workspace())).block_task().await?.session_id;
        assert_eq!(ask(&agent, &session, "Write notes.").await?, StopReason::EndTurn);
        assert_eq!(ask(&agent, &session, " Go on.").await?, StopReason::Cancelled);
        Ok(session)
    })
    .await;
    assert_eq!(world.read("notes.txt"), "two\n");
    assert!(!world.exists("other.txt") && !world.exists("never.txt"));
    assert_eq!(text_of(&updates, "user_message_chunk"), "", "a client's own prompt is not echoed");
    assert_eq!(text_of(&updates, "agent_thought_chunk"), "A file first.");
    assert_shows_both_turns(world, &updates);
    session
}

async fn second_visit(world: &World, link: Link, session: SessionId) {
    let ((), updates) = drive(link, async |agent| {
        let listed = agent.send_request(ListSessionsRequest::new()).block_task().await?.sessions;
        assert_eq!((listed.len(), &listed[0].session_id, &listed[0].cwd), (1, &session, &world.workspace()));
        agent.send_request(LoadSessionRequest::new(session.clone(), world.workspace())).block_task().await?;
        assert_eq!(ask(&agent, &session, "Finish.").await?, StopReason::EndTurn);
        Ok(())
    })
    .await;
    assert_eq!(text_of(&updates, "user_message_chunk"), "Write notes. Go on.");
    assert_shows_both_turns(world, &updates);
    assert_eq!(log_of(world, &session.to_string(), "turn_finished").len(), 3);
}

fn assert_shows_both_turns(world: &World, updates: &[Value]) {
    let said = text_of(updates, "agent_message_chunk");
    assert_eq!(said.matches("The notes are written.").count(), 1, "{said}");
    assert_has(&said, "the turn was stopped");

    let calls: Vec<_> = updates.iter().filter(|update| update["sessionUpdate"] == "tool_call").collect();
    let story: Vec<_> = calls
        .iter()
        .map(|call| {
            let last = updates.iter().rfind(|update| update["toolCallId"] == call["toolCallId"]).unwrap();
            json!([call["kind"], call["title"], last["status"], last["content"][0]["type"]])
        })
        .collect();
    let expected = json!([
        ["edit", "Write notes.txt", "completed", "diff"],
        ["edit", "Edit notes.txt", "completed", "diff"],
        ["edit", "Write other.txt", "failed", "content"],
        ["execute", "Bash touch never.txt", "failed", "content"],
    ]);
    assert_eq!(json!(story), expected);
    let path = world.workspace().join("notes.txt");
    assert_eq!(calls[1]["locations"], json!([{"path": path}]));
    assert_eq!(
        calls[1]["content"],
        json!([{"type": "diff", "path": path, "oldText": "one", "newText": "two"}])
    );
}

#[tokio::test]
async fn drives_turns_on_stdio() {
    let (world, provider) = (World::new(), script());
    let (link, mut first) = stdio(&world, &provider, &ASK);
    let session = first_visit(&world, link).await;
    assert!(soon(first.wait()).await.unwrap().success());
    let (link, _second) = stdio(&world, &provider, &ASK);
    second_visit(&world, link, session).await;
}

#[tokio::test]
async fn drives_turns_over_websocket() {
    let (world, provider) = (World::new(), script());
    let server = Server::start(&world, &provider, &ASK);
    let session = first_visit(&world, server.socket().await.into()).await;
    second_visit(&world, server.socket().await.into(), session).await;
}
