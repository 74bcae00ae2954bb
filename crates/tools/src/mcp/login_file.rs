//! The file that keeps a person's OAuth tokens for one server.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bowline_core::Secrets;
use bowline_core::panics::blocking;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde_json::Value;
use tempfile::NamedTempFile;

/// A file that only its owner can read. It is named after the server's URL, so a server that takes another's
/// name does not get its tokens.
#[derive(Clone)]
pub struct LoginFile {
    folder: PathBuf,
    path: PathBuf,
    /// Learns each token that is read or written.
    secrets: Secrets,
}

impl LoginFile {
    pub fn new(folder: &Path, url: &Url) -> Self {
        let path = folder.join(format!("{}.json", blake3::hash(url.as_str().as_bytes())));
        Self { folder: folder.to_owned(), path, secrets: Secrets::default() }
    }

    pub(super) fn masking(&self, secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), ..self.clone() }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Forgets the sign-in, if there is one.
    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn read(&self) -> io::Result<Option<StoredCredentials>> {
        let stored: Value = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        self.learn_tokens(&stored);
        Ok(Some(serde_json::from_value(stored)?))
    }

    fn write(&self, credentials: &StoredCredentials) -> io::Result<()> {
        let stored = serde_json::to_value(credentials)?;
        self.learn_tokens(&stored);
        self.create_folder()?;
        let mut draft = NamedTempFile::new_in(&self.folder)?;
        write!(draft, "{stored}")?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }

    fn learn_tokens(&self, stored: &Value) {
        let token = |key| stored["token_response"][key].as_str().map(str::to_owned);
        self.secrets.learn_values(["access_token", "refresh_token"].into_iter().filter_map(token).collect());
    }

    /// A refresh token may work only once, so sessions take turns to use it.
    fn lock(&self) -> io::Result<File> {
        self.create_folder()?;
        let file = File::create(self.path.with_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }

    fn create_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let file = self.clone();
        let done = blocking(move || work(&file)).await;
        done.map_err(|error| AuthError::CredentialStoreError(format!("{}: {error}", self.path.display())))
    }
}

#[async_trait::async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        self.off_thread(Self::read).await
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.off_thread(move |file| file.write(&credentials)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.off_thread(Self::remove).await
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.off_thread(Self::lock).await?)))
    }
}
