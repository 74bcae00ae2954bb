//! Decides where a workspace's snapshots are kept, and how large they may be.

use std::path::{Path, PathBuf};

use bowline_core::panics::blocking;
use bowline_core::store::SessionInfo;
use bowline_workspace::{SHARED_FOLDER, SizeLimits, Snapshots};
use bytesize::ByteSize;
use serde::Deserialize;

use crate::person::is_own_child;
use crate::settings::Settings;

/// The `[snapshots]` table of `config.toml`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SnapshotsConfig {
    /// The largest file that is recorded. The default is `"256 MiB"`.
    max_file_size: Option<ByteSize>,
    /// The most that is recorded of one workspace. The default is `"4 GiB"`.
    max_size: Option<ByteSize>,
    /// The size of all snapshots together. The default is `"10 GiB"`.
    keep: Option<ByteSize>,
}

impl Settings {
    pub fn snapshots(&self, workspace: &Path) -> Snapshots {
        let SnapshotsConfig { max_file_size, max_size, keep } = self.config.snapshots;
        let default = SizeLimits::default();
        let bytes = |size: Option<ByteSize>, default| size.map_or(default, |size| size.as_u64());
        let state = self.home.state.canonicalize().unwrap_or_else(|_| self.home.state.clone());
        let mut root = self.shared_snapshots_folder(workspace).unwrap_or_else(|| state.join("snapshots"));
        if is_own_child() {
            // The turn that started this process holds the workspace, and would never free it.
            root.push("nested");
        }
        let own_folders = [&self.home.state, &self.home.config, &self.home.cache];
        Snapshots {
            root,
            limits: SizeLimits {
                file: bytes(max_file_size, default.file),
                workspace: bytes(max_size, default.workspace),
                total: bytes(keep, default.total),
            },
            excluded: own_folders.into_iter().chain(self.store.folder()).cloned().collect(),
            is_scratch: false,
        }
    }

    /// Nodes on PostgreSQL keep snapshots in the folder that they serve, so that each finds the others'. A command that
    /// uses the same store finds that folder above the workspace.
    pub(crate) fn shared_snapshots_folder(&self, workspace: &Path) -> Option<PathBuf> {
        if self.store.folder().is_some() {
            return None;
        }
        match &self.served {
            Some(served) => Some(served.root.join(SHARED_FOLDER)),
            None => workspace
                .ancestors()
                .map(|folder| folder.join(SHARED_FOLDER))
                .filter(|folder| folder.is_dir())
                .last(),
        }
    }

    /// Deletes the snapshots of a session that has been deleted. If that fails, the size limit removes them in time.
    pub async fn forget_snapshots(&self, session: &SessionInfo) {
        let snapshots = self.snapshots(&session.workspace);
        let SessionInfo { id, workspace, .. } = session.clone();
        if let Err(error) = blocking(move || snapshots.forget_session(&workspace, &id)).await {
            tracing::warn!(session = session.id, %error, "could not delete a session's snapshots");
        }
    }
}
