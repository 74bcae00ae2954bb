//! How much of the machine one command may take.

/// The limits of one command with all that it starts. Only Linux enforces them.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandLimits {
    /// A command's memory. The default is three quarters of the machine's, or of its container's.
    pub max_memory_mib: Option<std::num::NonZeroU64>,
    /// A command's processes. The default is 2,048.
    pub max_processes: Option<std::num::NonZeroU64>,
    /// The size of the session's private `/tmp`. The default is 16 GiB, or half of the free space if that is less.
    pub max_tmp_mib: Option<std::num::NonZeroU64>,
}

impl CommandLimits {
    const DEFAULT_PROCESSES: u64 = 2048;

    pub fn processes(&self) -> u64 {
        self.max_processes.map_or(Self::DEFAULT_PROCESSES, Into::into)
    }
}
