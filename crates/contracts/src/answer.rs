//! Judges a model's answer by an output schema, with the validator of JSON files.

use std::path::Path;

use bowline_core::{Artifact, CheckReport, Contract, Status, Verdict, text};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::Validators;
use crate::validation::run_validator;

/// The contract that the answer would have if it were a file.
pub(crate) fn contract(schema: &Value) -> Contract {
    let mut contract = Contract::new("answer.json").with_option("schema", schema.clone());
    contract.id = "the output schema".to_owned();
    contract
}

pub async fn judge_answer(
    answer: &str,
    schema: &Value,
    validators: &Validators,
    cancel: &CancellationToken,
) -> CheckReport {
    let report = |verdict| CheckReport::new("answer", verdict);
    let value = match text::answer_as_json(answer) {
        Ok(value) => value,
        Err(error) => {
            return report(Verdict::failed(
                "invalid_json",
                format!("the answer must be JSON and nothing else: {error}"),
            ));
        }
    };
    let contract = contract(schema);
    let artifact = Artifact::new(contract.clone(), Path::new(""), value.to_string().into_bytes());
    for validator in validators.for_contract(&contract).filter(|validator| validator.id() == "json") {
        let verdict = run_validator(validator.clone(), artifact.clone(), cancel).await;
        if verdict.status != Status::Passed {
            return report(verdict);
        }
    }
    report(Verdict::passed())
}
