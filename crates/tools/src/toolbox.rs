//! The set of built-in tools.

use std::sync::Arc;

use bowline_agent::{Shell, Tool};

use crate::Policy;
use crate::shell::{Bash, PolicyShell};

/// One session's tools.
pub struct Toolbox {
    pub tools: Vec<Arc<dyn Tool>>,
    /// Runs checks, confined like the Bash tool and with the same temporary folder.
    pub shell: Arc<dyn Shell>,
}

/// The built-in tools under a policy. Nothing is created or probed until a command runs.
pub fn builtin(policy: Arc<Policy>) -> Toolbox {
    let shell = PolicyShell(Arc::clone(&policy));
    let mut tools: Vec<Arc<dyn Tool>> = vec![Arc::new(Bash(shell.clone()))];
    tools.extend(crate::files::tools(policy));
    Toolbox { tools, shell: Arc::new(shell) }
}
