//! What the turn loop needs from a tool.
#![warn(missing_docs)]

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bowline_wire::{Image, ToolSpec};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::ApprovalRequest;

/// The name of the tool with which a model ends its turn as not done.
pub const GIVE_UP_TOOL: &str = "GiveUp";

/// Something that the model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// The tool's name, description and input schema. They must not change during a session, since that would
    /// invalidate the prompt cache.
    fn spec(&self) -> ToolSpec;

    /// Whether the model is told of the tool in a turn with this task, which is the prompt and the deliverables'
    /// paths. A tool that has been offered stays so for the rest of the session.
    #[doc(hidden)]
    async fn is_offered(&self, _task: &str) -> bool {
        true
    }

    /// Whether calls change nothing. Consecutive read-only calls in a reply run at the same time.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Whether calls can change files in the workspace. If so, it is recorded before and after each.
    fn may_write_files(&self) -> bool {
        !self.is_read_only()
    }

    /// A short description of the call for progress output, such as the path or the command.
    fn summary(&self, _input: &Value) -> String {
        String::new()
    }

    /// Decides, without acting, whether this call may run.
    async fn permission(&self, _input: &Value, _context: &ToolContext) -> Permission {
        Permission::Allow
    }

    /// Runs the call. Once [`ToolContext::cancel`] is cancelled, it should return promptly with any partial
    /// result. Two seconds after that, the future is dropped.
    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError>;
}

/// Whether a call may run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// It runs.
    Allow,
    /// It runs if a person agrees.
    Ask(ApprovalRequest),
    /// It never runs. The text says why, and which flag would allow it.
    Deny(String),
}

/// What a tool knows about one call: the workspace, cancellation and approval.
#[derive(Clone, Debug)]
pub struct ToolContext {
    workspace: PathBuf,
    cancel: CancellationToken,
    approved: bool,
    #[doc(hidden)]
    pub approved_for_session: bool,
    extension: Option<Arc<dyn Any + Send + Sync>>,
    /// While a clone of this lives, what changes in the workspace is credited to the turn. A background job keeps one.
    #[doc(hidden)]
    pub activity: Option<Arc<dyn Any + Send + Sync>>,
}

impl ToolContext {
    /// A context for a call that no person has approved.
    pub fn new(workspace: impl Into<PathBuf>, cancel: CancellationToken) -> Self {
        Self {
            workspace: workspace.into(),
            cancel,
            approved: false,
            approved_for_session: false,
            extension: None,
            activity: None,
        }
    }

    /// Marks the call as one that a person agreed to.
    #[must_use]
    pub fn with_approval(mut self) -> Self {
        self.approved = true;
        self
    }

    /// Attaches a value for one of the runtime's own tools, whose type this crate cannot name.
    #[doc(hidden)]
    #[must_use]
    pub fn with_extension(mut self, value: impl Any + Send + Sync) -> Self {
        self.extension = Some(Arc::new(value));
        self
    }

    #[doc(hidden)]
    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.extension.as_ref()?.downcast_ref()
    }

    /// The session's folder, absolute and with symlinks resolved.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// Cancelled when the turn is aborted or runs out of time.
    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Whether a person agreed to this call after [`Permission::Ask`].
    pub fn is_approved(&self) -> bool {
        self.approved
    }

    /// Whether the person also approved the later calls that [`ApprovalRequest::standing`] describes. The
    /// tool must remember this itself, and not ask again.
    pub fn is_approved_for_session(&self) -> bool {
        self.approved_for_session
    }
}

/// What a call gives the model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The result.
    pub text: String,
    /// Images to show with it.
    pub images: Vec<Image>,
    #[doc(hidden)]
    pub edit: Option<crate::Edit>,
}

impl ToolOutput {
    /// A result that is only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds an image.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}

/// Why a call did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The model is told, and the turn goes on.
    #[error("{0}")]
    Failed(String),
    /// A permission stopped it. The model is told `output` and then `reason`; the person sees
    /// `reason`, which names the flag that would allow it.
    #[error("{reason}")]
    Denied {
        /// What the call printed before it was stopped. It is empty if the call never ran.
        output: String,
        /// What was denied, and how to allow it.
        reason: String,
    },
    /// Nothing that the model does can help. The turn fails.
    #[error("{0}")]
    Fatal(String),
}
