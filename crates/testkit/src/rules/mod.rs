//! What providers refuse. The wording follows theirs, because clients match on it.

mod chat;
mod messages;
mod responses;

use std::collections::HashSet;

use crate::{
    Dialect, Endpoint, Received,
    options::Options,
    refusal::{Refusal, Verdict, require},
};

const MAX_TOOL_NAME: usize = 128;

pub(crate) fn check_key(request: &Received, options: &Options) -> Verdict {
    let Some(key) = options.key.as_deref() else { return Ok(()) };
    let anthropic = request.dialect == Dialect::Messages;
    let bearer = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
    if bearer == Some(key) || (anthropic && request.header("x-api-key") == Some(key)) {
        return Ok(());
    }
    Err(Refusal::new(401, if anthropic { "invalid x-api-key" } else { "Incorrect API key provided." }))
}

pub(crate) fn check(request: &Received, options: &Options) -> Verdict {
    require!(!request.model.is_empty(), "model: Field required");
    check_tools(request)?;
    match request.dialect {
        Dialect::Chat => chat::check(request, options)?,
        Dialect::Responses => responses::check(request)?,
        Dialect::Messages => messages::check(request, options)?,
    }
    let window = options.context_window.filter(|_| request.endpoint != Endpoint::CountTokens);
    match window.map(|window| (request.input_tokens(), window)) {
        Some((tokens, window)) if tokens > window => {
            Err(Refusal::overflow(request.dialect, options.loose, tokens, window))
        }
        _ => Ok(()),
    }
}

fn check_tools(request: &Received) -> Verdict {
    let mut seen = HashSet::new();
    for (n, tool) in request.tools.iter().enumerate() {
        require!(
            is_identifier(&tool.name) && tool.name.len() <= MAX_TOOL_NAME,
            "tools.{n}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,{MAX_TOOL_NAME}}}$'"
        );
        require!(seen.insert((&tool.namespace, &tool.name)), "tools: Tool names must be unique.");
    }
    Ok(())
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Takes one occurrence of `id` out of the calls that wait for a result.
fn answer(waiting: &mut Vec<&str>, id: &str) -> bool {
    waiting.iter().position(|call| *call == id).map(|at| waiting.remove(at)).is_some()
}
