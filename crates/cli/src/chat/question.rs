//! The `AskUser` tool, with which the model puts a question to the person in the chat.

use bowline_core::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec};
use bowline_runtime::async_trait;
use serde_json::{Value, json};

use super::approval::{Asker, Request};
use crate::output::{one_line, paint, printable};

const MAX_QUESTION_BYTES: usize = 2000;
const MAX_CHOICES: usize = 9;

pub struct AskUserTool(pub Asker);

pub struct Question {
    text: String,
    choices: Vec<String>,
}

impl Question {
    /// Each line is marked as the model's, so that none can pass for an approval.
    pub fn lines(&self) -> Vec<String> {
        let heading = paint("◇ The model asks").cyan().bold().to_string();
        let text = printable(&self.text);
        let choices =
            (1..).zip(&self.choices).map(|(number, choice)| format!("{number}. {}", one_line(choice, 200)));
        let lines = text.lines().map(str::to_owned).chain(choices);
        [heading].into_iter().chain(lines.map(|line| format!("{} {line}", paint("│").cyan()))).collect()
    }

    /// A choice's number stands for its words.
    fn answer_in<'a>(&'a self, line: &'a str) -> &'a str {
        let chosen =
            line.trim().parse::<usize>().ok().and_then(|number| self.choices.get(number.checked_sub(1)?));
        chosen.map_or(line.trim(), String::as_str)
    }
}

#[async_trait]
impl Tool for AskUserTool {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"question": {"type": "string"}, "choices": {"type": "array", "items": {"type": "string"}}});
        ToolSpec {
            name: "AskUser".into(),
            description: "Asks the user one question, and waits for the answer. Use it only for what you cannot find out.".into(),
            parameters: json!({"type": "object", "properties": properties, "required": ["question"]}),
        }
    }

    fn may_write_files(&self) -> bool {
        false
    }

    fn summary(&self, input: &Value) -> String {
        input["question"].as_str().unwrap_or_default().to_owned()
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let text = self.summary(&input);
        let choices: Vec<String> = input["choices"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect();
        if text.trim().is_empty() || text.len() > MAX_QUESTION_BYTES || choices.len() > MAX_CHOICES {
            return Err(ToolError::Failed(format!(
                "Give a `question` of up to {MAX_QUESTION_BYTES} bytes, and up to {MAX_CHOICES} `choices`."
            )));
        }
        let question = std::sync::Arc::new(Question { text, choices });
        let line = context
            .cancel()
            .run_until_cancelled(self.0.ask(Request::Question(question.clone())))
            .await
            .flatten();
        match line.as_deref().map(|line| question.answer_in(line)) {
            None | Some("") => Ok(ToolOutput::text("The user gave no answer.")),
            Some(answer) => Ok(ToolOutput::text(format!("The user answered: {answer}"))),
        }
    }
}
