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
    if let Some(number) = rounded_number(&value, answer) {
        let message =
            format!("{number} has too many digits to be passed on as a number; give it as a string");
        return report(Verdict::failed("invalid_json", message));
    }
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

/// A whole number in `answer` that does not fit in 64 bits, so that `value` holds another.
fn rounded_number<'a>(value: &Value, answer: &'a str) -> Option<&'a str> {
    match value {
        Value::Number(number) if number.is_f64() && number.as_f64()?.abs() >= i64::MAX as f64 => {
            let words = answer.split(|letter: char| letter.is_whitespace() || ":,[]{}".contains(letter));
            let is_long = |word: &&str| word.parse::<u64>().is_err() && word.parse::<i64>().is_err();
            words.filter(|word| !word.contains(['.', 'e', 'E'])).filter(is_long).find(|word| {
                word.parse::<f64>()
                    .ok()
                    .zip(number.as_f64())
                    .is_some_and(|(one, other)| (one / other - 1.0).abs() < 1e-12)
            })
        }
        Value::Array(items) => items.iter().find_map(|item| rounded_number(item, answer)),
        Value::Object(fields) => fields.values().find_map(|field| rounded_number(field, answer)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_that_would_be_rounded_is_sent_back() {
        let found = |answer| rounded_number(&text::answer_as_json(answer).unwrap(), answer);
        assert_eq!(found(r#"{"ids": [1, 89014103211118510720]}"#), Some("89014103211118510720"));
        assert_eq!(found(r#"["89014103211118510720", 1e30, 18446744073709551615, 0.5]"#), None);
    }
}
