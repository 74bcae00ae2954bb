//! What a session sets up for its commands when the first one needs it.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::OnceLock;

use bowline_sandbox::fallback_identity;
use parking_lot::Mutex;

use super::domain_proxy::DomainProxy;
use super::local_ports::LocalPorts;
use crate::Policy;

#[derive(Debug, Default)]
pub(crate) struct ShellSetup {
    proxy: Mutex<Option<DomainProxy>>,
    local_ports: Mutex<LocalPorts>,
    /// The file that names git's author, if the person has not.
    git_identity: OnceLock<Option<PathBuf>>,
}

impl ShellSetup {
    /// The variables that lead a command to what has been set up.
    pub(super) fn variables(&self, policy: &Policy, sandboxed: bool) -> io::Result<Vec<(String, String)>> {
        let mut variables = Vec::new();
        let profile = policy.sandbox.profile();
        if sandboxed && profile.has_proxy {
            self.local_ports.lock().refresh(policy);
            let mut slot = self.proxy.lock();
            if slot.is_none() {
                let listener = policy.sandbox.listen_inside((Ipv4Addr::LOCALHOST, 0).into())?;
                *slot = Some(DomainProxy::start(listener, policy.domains.clone())?);
            }
            variables.extend(slot.iter().flat_map(DomainProxy::variables));
        }
        let identity = self.git_identity.get_or_init(|| {
            let home = profile.home.as_deref().filter(|home| profile.may_read(home));
            let written = fallback_identity(&profile.cache_dir, home);
            written.inspect_err(|error| tracing::warn!(%error, "could not give git an author")).ok().flatten()
        });
        variables.extend(
            identity.iter().map(|file| ("GIT_CONFIG_SYSTEM".into(), file.to_string_lossy().into_owned())),
        );
        Ok(variables)
    }

    /// Why the proxy has refused connections since the last call.
    pub(super) fn take_refusals(&self) -> BTreeSet<String> {
        self.proxy.lock().as_ref().map(DomainProxy::take_refusals).unwrap_or_default()
    }
}
