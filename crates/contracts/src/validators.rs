//! The set of known validators, and the tests of a contract that need no workspace.

use std::sync::Arc;

use bowline_core::{Contract, ContractError, MAX_BATCH, Validator};

use crate::{ACCEPT, ALLOW_EXISTING, BUILT_BY_CHECK, LITERAL, file, pattern};

/// The most that a contract may hold, as JSON. The model is shown all of it.
const MAX_CONTRACT_BYTES: usize = 64 * 1024;

/// The validators that contracts can use. Their ids are unique.
#[derive(Clone, Default)]
pub struct Validators(Vec<Arc<dyn Validator>>);

impl Validators {
    /// Adds all of the batch or none of it.
    pub fn register(&mut self, batch: Vec<Arc<dyn Validator>>) -> Result<(), ContractError> {
        if batch.len() > MAX_BATCH {
            return Err(ContractError::BatchTooLarge(batch.len()));
        }
        for (position, validator) in batch.iter().enumerate() {
            if self.0.iter().chain(&batch[..position]).any(|other| other.id() == validator.id()) {
                return Err(ContractError::DuplicateValidator(validator.id().to_owned()));
            }
        }
        self.0.extend(batch);
        Ok(())
    }

    /// The validators that the contract names, and those that apply to it without being named.
    pub(crate) fn for_contract<'a>(
        &'a self,
        contract: &'a Contract,
    ) -> impl Iterator<Item = &'a Arc<dyn Validator>> {
        let is_named = |id: &str| contract.validator_ids.iter().any(|named| named == id);
        self.0.iter().filter(move |validator| is_named(validator.id()) || validator.applies_to(contract))
    }

    /// The ids in the contract that no validator has.
    pub(crate) fn unknown_ids<'a>(&'a self, contract: &'a Contract) -> impl Iterator<Item = &'a String> {
        contract.validator_ids.iter().filter(|id| !self.ids().any(|known| known == *id))
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|validator| validator.id())
    }

    /// Finds what would keep a contract from being met in any workspace.
    pub fn check_contract(&self, contract: &Contract) -> Result<(), ContractError> {
        self.normalise(&mut contract.clone())?;
        self.check_validator_ids(contract)
    }

    pub(crate) fn check_validator_ids(&self, contract: &Contract) -> Result<(), ContractError> {
        let Some(id) = self.unknown_ids(contract).next() else { return Ok(()) };
        let known = self.ids().collect::<Vec<_>>().join(", ");
        Err(invalid(contract, format!("there is no validator {id:?}; these exist: {known}")))
    }

    /// Normalises the contract's path. Refuses a contract that no file could meet, or with an option that
    /// nothing would check.
    pub(crate) fn normalise(&self, contract: &mut Contract) -> Result<(), ContractError> {
        if contract.is_pattern() {
            if contract.path.ends_with('/') {
                contract.path = format!(
                    "{}**",
                    if contract.path.contains('*') {
                        contract.path.clone()
                    } else {
                        globset::escape(&contract.path)
                    }
                );
            }
            pattern::matcher(&contract.path)
                .map_err(|error| invalid(contract, format!("its path is not a glob: {}", error.kind())))?;
        }
        let path = file::normalise(&contract.path);
        contract.path =
            path.map_err(|cause| invalid(contract, format!("the path {:?} {cause}", contract.path)))?;
        if serde_json::to_vec(contract).is_ok_and(|json| json.len() > MAX_CONTRACT_BYTES) {
            return Err(invalid(contract, format!("it is larger than {MAX_CONTRACT_BYTES} bytes")));
        }
        let name = contract.path.to_lowercase();
        let extensions = &contract.expected_extensions;
        let ends_in = |extension: &String| {
            name.ends_with(&format!(".{}", extension.trim_start_matches('.').to_lowercase()))
        };
        if !extensions.is_empty() && !extensions.iter().any(ends_in) {
            let cause =
                format!("{} has none of its expectedExtensions ({})", contract.path, extensions.join(", "));
            return Err(invalid(contract, cause));
        }
        for option in [ALLOW_EXISTING, BUILT_BY_CHECK, LITERAL] {
            if contract.options.get(option).is_some_and(|value| !value.is_boolean()) {
                return Err(invalid(contract, format!("{option} must be true or false")));
            }
        }
        let is_list_of_codes = |value: &serde_json::Value| {
            value.as_array().is_some_and(|list| list.iter().all(|it| it.is_string()))
        };
        if !contract.options.get(ACCEPT).is_none_or(is_list_of_codes) {
            return Err(invalid(
                contract,
                format!("{ACCEPT} must be a list of codes, such as [\"no_rows\"]"),
            ));
        }
        self.check_options(contract)
    }

    fn check_options(&self, contract: &Contract) -> Result<(), ContractError> {
        let mut known = vec![ACCEPT, ALLOW_EXISTING, BUILT_BY_CHECK, LITERAL];
        let mut accepts_any_option = self.unknown_ids(contract).next().is_some();
        for validator in self.for_contract(contract) {
            validator.check_options(contract).map_err(|issue| invalid(contract, issue.message))?;
            match validator.option_names() {
                Some(names) => known.extend(names),
                None => accepts_any_option = true,
            }
        }
        match contract.options.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) if !accepts_any_option => {
                let cause =
                    format!("no validator of {} reads the option {name:?}; they read: ", contract.path);
                Err(invalid(contract, cause + &known.join(", ")))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn invalid(contract: &Contract, cause: String) -> ContractError {
    ContractError::Invalid { id: contract.id.clone(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::{FakeValidator, validators};

    #[test]
    fn a_batch_with_a_taken_id_adds_nothing() {
        let mut validators = validators();
        for ids in [["new", "csv"], ["new", "new"]] {
            let added = validators.register(ids.map(|id| Arc::new(FakeValidator(id)) as _).into());
            assert!(matches!(added, Err(ContractError::DuplicateValidator(id)) if id == ids[1]));
            assert!(!validators.ids().any(|id| id == "new"));
        }
    }

    #[test]
    fn a_contract_that_cannot_be_met_or_checked_is_refused() {
        let with_extensions = |path| {
            let mut contract = Contract::new(path);
            contract.expected_extensions = vec![".XLSX".into(), "csv".into()];
            contract
        };
        for (contract, cause) in [
            (Contract::new("../a"), "holds `..`"),
            (Contract::new("a".repeat(MAX_CONTRACT_BYTES)), "larger than"),
            (with_extensions("a.txt"), "none of its expectedExtensions"),
            (Contract::new("a").with_option(ALLOW_EXISTING, "yes"), "must be true or false"),
            (Contract::new("a.csv").with_option("minRows", "many"), "minRows must be a number"),
            (
                Contract::new("a.csv").with_option("minrows", 1),
                "they read: accept, allowExisting, builtByCheck, literal, minRows",
            ),
            (Contract::new("a.txt").with_option("minRows", 1), "no validator of a.txt reads"),
            (Contract::new("a").with_validator("cvs"), "there is no validator \"cvs\""),
        ] {
            let error = validators().check_contract(&contract).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        validators().check_contract(&with_extensions("a.xlsx")).unwrap();
        validators()
            .check_contract(&Contract::new("a").with_validator("csv").with_option("minRows", 1))
            .unwrap();
    }
}
