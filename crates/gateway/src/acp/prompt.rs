//! Turns a client's prompt into a person's task. A `Task` has no origin field, so the client cannot make it anything else.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource, Error, PromptRequest};
use bowline_core::{ContractError, MAX_BATCH, Task};
use serde_json::Value;

use super::markdown::fenced;
use super::rpc::invalid_params;

pub fn task_of(request: &PromptRequest) -> Result<Task, Error> {
    let mut task = Task::new(text_of(&request.prompt)?);
    if request
        .meta
        .as_ref()
        .and_then(|meta| meta.get("bowline"))
        .is_some_and(|ours| ours["dropContracts"] == true)
    {
        task = task.drop_contracts();
    }
    let expected = expected_files(request)?;
    if expected.len() > MAX_BATCH {
        return Err(invalid_params(ContractError::BatchTooLarge(expected.len())));
    }
    Ok(expected.into_iter().fold(task, Task::expect_file))
}

/// Joins the blocks into one text. Editors send a mentioned file as a block in the middle of a sentence, so the file's
/// name takes the block's place and its content goes to the end.
fn text_of(blocks: &[ContentBlock]) -> Result<String, Error> {
    let mut words = String::new();
    let mut attached = String::new();
    for (index, block) in blocks.iter().enumerate() {
        let refused = |what| {
            invalid_params(format!(
                "prompt[{index}] is {what}, and a prompt takes only text, links and embedded text; \
                 save it in the workspace and name the file"
            ))
        };
        let piece = match block {
            ContentBlock::Text(text) => text.text.clone(),
            ContentBlock::ResourceLink(link) => location_of(&link.uri),
            ContentBlock::Resource(embedded) => match &embedded.resource {
                EmbeddedResourceResource::TextResourceContents(resource) => {
                    let location = location_of(&resource.uri);
                    attached += &format!("\n\nAttached, {location}:\n{}", fenced("", &resource.text));
                    location
                }
                _ => return Err(refused("a binary resource")),
            },
            ContentBlock::Image(_) => return Err(refused("an image")),
            ContentBlock::Audio(_) => return Err(refused("audio")),
            _ => return Err(refused("of an unknown kind")),
        };
        if words.ends_with(|last: char| !last.is_whitespace())
            && piece.starts_with(|first: char| !first.is_whitespace())
        {
            words.push(' ');
        }
        words += &piece;
    }
    Ok(words + &attached)
}

/// For a `file:` URI, the path in the form that tools take, with any range of lines. Otherwise the URI itself.
/// No file is opened.
fn location_of(uri: &str) -> String {
    let local = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| {
        let lines = url.fragment().map(|lines| format!(" ({lines})")).unwrap_or_default();
        Some(format!("`{}`{lines}", url.to_file_path().ok()?.display()))
    });
    local.unwrap_or_else(|| format!("`{uri}`"))
}

/// The paths in `_meta.bowline.expect`. A malformed list is refused, because ignoring it would let the turn pass
/// without its checks.
fn expected_files(request: &PromptRequest) -> Result<Vec<String>, Error> {
    let ours = request.meta.as_ref().and_then(|meta| meta.get("bowline"));
    match ours.map(|ours| &ours["expect"]) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(paths) => serde_json::from_value(paths.clone())
            .map_err(|_| invalid_params("_meta.bowline.expect must be a list of paths")),
    }
}
