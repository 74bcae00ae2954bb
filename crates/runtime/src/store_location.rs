//! Decides which store holds the sessions, and opens it.

use std::fmt;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bowline_store::{Portable, SqliteStore};
#[cfg(feature = "postgres")]
use bowline_store::{PostgresAddress, PostgresOptions, PostgresStore};
use serde::Deserialize;

use crate::home::Home;
use crate::{Error, user_file};

pub const STORE_VARIABLE: &str = "BOWLINE_STORE";
pub const PASSWORD_VARIABLE: &str = "PGPASSWORD";

/// Where a store is. It is displayed without credentials.
#[derive(Clone)]
pub enum StoreLocation {
    /// A folder that holds an SQLite database.
    Folder(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<PostgresAddress>, PostgresOptions),
}

impl StoreLocation {
    /// Opens the store, and creates it if it is missing.
    pub async fn open(&self) -> Result<Arc<dyn Portable>, Error> {
        tracing::debug!(store = %self, "opening the store");
        Ok(match self {
            Self::Folder(folder) => Arc::new(SqliteStore::open(folder)?),
            #[cfg(feature = "postgres")]
            Self::Postgres(address, options) => Arc::new(PostgresStore::open(address, *options).await?),
        })
    }

    /// Fails if the folder holds no store, so that a mistyped path is not taken for an empty store. It is for
    /// short commands, and works on a full or read-only disk too.
    pub async fn open_existing(&self) -> Result<Arc<dyn Portable>, Error> {
        match self.folder() {
            Some(folder) if !SqliteStore::is_in(folder) => {
                Err(Error::file(folder, "there is no store in this folder"))
            }
            Some(folder) => {
                tracing::debug!(store = %self, "opening the store");
                Ok(Arc::new(SqliteStore::open_existing(folder)?))
            }
            None => self.open().await,
        }
    }

    pub fn folder(&self) -> Option<&PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder),
            #[cfg(feature = "postgres")]
            Self::Postgres(..) => None,
        }
    }

    pub fn password(&self) -> Option<String> {
        match self {
            Self::Folder(_) => None,
            #[cfg(feature = "postgres")]
            Self::Postgres(address, _) => address.password(),
        }
    }
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            #[cfg(feature = "postgres")]
            Self::Postgres(address, _) => address.fmt(formatter),
        }
    }
}

/// The `[store]` table of `config.toml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// A `postgres://` URL or a folder. The default is SQLite in the state folder.
    url: Option<String>,
    /// PostgreSQL connections for queries, from 1 to 255. The default is 16.
    pool_size: Option<NonZeroU8>,
    /// How long a dead writer keeps its sessions on PostgreSQL, from 1 second to 10 minutes. The default is 15 seconds.
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    lease: Option<Duration>,
    /// How long a server keeps a session in which nothing happens, such as `"90d"`. The default is for ever.
    #[serde(deserialize_with = "user_file::deserialize_age")]
    pub retention: Option<Duration>,
}

impl StoreConfig {
    /// Takes the first of these that is set: `chosen`, `BOWLINE_STORE`, the table's `url`, the state folder.
    pub fn locate(&self, chosen: Option<&str>, home: &Home) -> Result<StoreLocation, Error> {
        let variable = std::env::var(STORE_VARIABLE).ok().filter(|text| !text.trim().is_empty());
        match (chosen.or(variable.as_deref()), &self.url) {
            (Some(text), _) => self.parse(text, Path::new("")),
            (None, Some(text)) => self.parse(text, &home.config),
            (None, None) => Ok(StoreLocation::Folder(home.state.clone())),
        }
    }

    /// Parses a `postgres://` URL or a folder's path. A relative path starts at `base`.
    pub fn parse(&self, text: &str, base: &Path) -> Result<StoreLocation, Error> {
        let text = text.trim();
        if is_postgres_url(text) {
            return self.parse_postgres(text);
        }
        // The error does not quote the text, since a mistyped address may hold a password.
        if text.is_empty() || text.contains([':', '=']) {
            return Err(Error::settings(
                "a store is a postgres:// URL, or a folder with no `:` or `=` in its path",
            ));
        }
        let in_home = text.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        Ok(StoreLocation::Folder(std::path::absolute(in_home.unwrap_or_else(|| base.join(text)))?))
    }

    #[cfg(feature = "postgres")]
    fn parse_postgres(&self, url: &str) -> Result<StoreLocation, Error> {
        let address: PostgresAddress = url.parse().map_err(Error::settings)?;
        let address = address.or_password(std::env::var(PASSWORD_VARIABLE).ok());
        let default = PostgresOptions::default();
        let lease_time = self.lease.unwrap_or(default.lease_time);
        if !(Duration::from_secs(1)..=Duration::from_secs(600)).contains(&lease_time) {
            return Err(Error::settings("[store] lease is from 1s to 10m"));
        }
        let pool_size = self.pool_size.map_or(default.pool_size, |size| size.get().into());
        Ok(StoreLocation::Postgres(Box::new(address), PostgresOptions { pool_size, lease_time }))
    }

    #[cfg(not(feature = "postgres"))]
    fn parse_postgres(&self, _url: &str) -> Result<StoreLocation, Error> {
        Err(Error::settings("a postgres:// store needs the `postgres` feature of the bowline crate"))
    }
}

fn is_postgres_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| {
        ["postgres", "postgresql"].iter().any(|name| scheme.eq_ignore_ascii_case(name))
    })
}
