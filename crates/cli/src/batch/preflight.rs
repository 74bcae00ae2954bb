//! What is checked before a batch runs its first item.

use std::path::{Path, PathBuf};

use bowline_core::Limits;
use bowline_runtime::Runtime;
use bowline_runtime::internal::{RuntimeExt, TaskFile};
use bowline_workspace::Snapshots;

use super::items::Items;
use crate::Error;

/// Refuses to start if a failed turn changed files that the items would be judged by.
pub fn ensure_undamaged(items: &Items, snapshots: &Snapshots, workspace: &Path) -> Result<(), Error> {
    let advice = "take it back with `bowline undo SESSION`, for the session that `bowline sessions list` shows as failed, or keep it with `bowline accept`";
    if let Some(cause) = snapshots.cause_of_distrust(workspace).map_err(Error::other)? {
        return Err(Error::usage(format!("{cause}; look the files over, and then run `bowline accept`")));
    }
    for (change, is_reference) in snapshots.left_by_failures(workspace).map_err(Error::other)? {
        let path = &change.path;
        let is_needed = || items.all.iter().any(|item| item.files().any(|file| file == path));
        // A test runner may read any file without naming it, though hardly prose.
        let is_prose = path.extension().is_some_and(|extension| extension == "md" || extension == "rst");
        if !items.is_output(path) && (is_reference || (change.before.is_some() && !is_prose) || is_needed()) {
            return Err(Error::usage(format!(
                "a turn that did not pass changed {}, and the items would be judged by that: {advice}",
                path.display()
            )));
        }
    }
    Ok(())
}

pub fn ensure_not_overwritten<'a>(
    files: impl Iterator<Item = &'a PathBuf>,
    reports: &[PathBuf],
) -> Result<(), Error> {
    for file in files {
        let real = file.canonicalize().map_err(|error| Error::file(file, error))?;
        if reports.iter().any(|report| report.canonicalize().is_ok_and(|report| report == real)) {
            return Err(Error::file(
                file,
                "is one of the batch's inputs, and would be overwritten by its results",
            ));
        }
    }
    Ok(())
}

pub fn ensure_priced(runtime: &Runtime, template: &TaskFile, total_cost: Option<f64>) -> Result<(), Error> {
    let settings = runtime.settings();
    let mut models = vec![runtime.model().clone()];
    for name in &template.escalate {
        models.push(settings.catalog.beside(&models[models.len() - 1], name).map_err(Error::usage)?);
    }
    models.extend(
        template
            .review_model
            .as_ref()
            .map(|name| settings.catalog.beside(runtime.model(), name))
            .transpose()
            .map_err(Error::usage)?,
    );
    models.extend(settings.fallbacks()?);
    Ok(bowline_agent::check_limits(Limits { cost_usd: total_cost, ..Limits::default() }, models.iter())?)
}
